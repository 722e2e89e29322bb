#include "client/lib/operand.h"

#include "client/lib/shared.h"
#include "client/lib/views.h"
#include "proto/array.h"
#include "proto/value.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

bool operand_import(struct job_array *operand, const struct hcd_view *view, enum hcd_access access,
                    struct error *error)
{
    *operand = (struct job_array){.access = access, .array = view->array};
    if (!view_import(view, &operand->view, &operand->memory, error))
        return false;
    if ((access & HCD_WRITE) && !view_is_writable(&operand->view))
        return error_set(error, ERROR_BAD_SHAPE,
                         "it is written, so its strides must not overlap or interleave");
    if (view->array) {
        operand->hcd = view->array->hcd;
        operand->id = view->array->id;
        operand->is_whole = view_equals(&operand->view, &view->array->whole);
    }
    return true;
}

static bool is_small(const struct job_array *operand)
{
    return view_bytes(&operand->view) <= LIMIT_SMALL_ARRAY_BYTES;
}

bool operand_is_needed(const struct job_array *operand, bool is_stored)
{
    return operand->array || (operand->access & HCD_READ) || (!is_small(operand) && !is_stored);
}

static void pack_ref(const struct job_array *operand, msgpack_packer *packer)
{
    msgpack_pack_map(packer, operand->is_whole ? 1 : 4);
    pack_uint_field(packer, "ref", operand->id);
    if (!operand->is_whole)
        shared_pack_placement(packer, &operand->view);
}

/* Adds a sealed memfd to the request, and maps it. */
static bool add_staging(struct request *request, size_t size, char **staging, struct error *error)
{
    struct rlimit limit;

    /* Growing a memfd past this limit would raise SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        return error_set(error, ERROR_TOO_LARGE, "%s is past this process's file size limit of %s",
                         text_bytes(size).text, text_bytes(limit.rlim_cur).text);

    int fd = memfd_create("hcd-staging", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return error_errno(error, ERROR_SYSTEM, "making shared memory");
    request->fds[request->fd_count++] = fd;
    fchmod(fd, 0444); /* so that a sandbox cannot open it again for writing */
    if (ftruncate(fd, (off_t)size) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) < 0 ||
        (*staging = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED)
        return error_errno(error, ERROR_OUT_OF_MEMORY, "making %s of shared memory",
                           text_bytes(size).text);
    return true;
}

static bool pack_staged(const struct job_array *operand, struct request *request,
                        struct target *target, struct error *error)
{
    msgpack_packer *packer = &request->params.packer;
    struct view dense = view_compacted(&operand->view);
    size_t size = view_bytes(&dense);
    char *staging;

    if (!add_staging(request, size, &staging, error))
        return false;
    if (operand->access & HCD_READ) {
        madvise(staging, size, MADV_POPULATE_WRITE); /* where it works, it beats a fault a page */
        view_copy(&dense, staging, &operand->view, operand->memory);
    }
    if (target)
        target->staging = staging;
    else
        munmap(staging, size);
    msgpack_pack_map(packer, array_layout_fields(&dense) + 1);
    array_pack_layout(packer, &dense);
    pack_bool_field(packer, "fd", true);
    return true;
}

/* Copies between plain memory and the array that it is spilled to, as `access` is to that array. */
static bool copy_spill(const struct target *target, enum hcd_access access, struct error *error)
{
    const struct job_array *given = &target->given;
    struct hcd_array *spill = target->spill;
    struct hcd_error cause;
    struct hcd_lease *lease = hcd_acquire(hcd_array_view(spill), access, &cause);

    if (lease && access == HCD_WRITE)
        view_copy(&spill->whole, spill->memory, &given->view, given->memory);
    else if (lease)
        view_copy(&given->view, given->memory, &spill->whole, spill->memory);
    return (lease && hcd_release(lease, &cause) == HCD_OK) || status_take(&cause, error);
}

static bool pack_spilled(struct target *target, const struct shipment *shipment,
                         struct error *error)
{
    msgpack_packer *packer = &shipment->request->params.packer;
    struct view dense = view_compacted(&target->given.view);
    enum hcd_order order = view_is_dense(&dense, ORDER_C) ? HCD_ROW_MAJOR : HCD_COLUMN_MAJOR;
    bool is_value = shipment->targets->is_stored;
    struct hcd_error cause;

    target->spill = hcd_array_create(shipment->hcd, (enum hcd_dtype)dense.dtype, dense.rank,
                                     dense.shape, order, &cause);
    if (!target->spill)
        return status_take(&cause, error);
    msgpack_pack_map(packer, 1 + is_value);
    pack_uint_field(packer, "ref", target->spill->id);
    if (is_value)
        pack_bool_field(packer, "copy", true);
    return !(target->given.access & HCD_READ) || copy_spill(target, HCD_WRITE, error);
}

/* An output that is only written goes as zeros, not as whatever the memory holds. */
static bool pack_small(const struct job_array *operand, msgpack_packer *packer, struct error *error)
{
    static const char zero[2 * sizeof(double)];
    struct view repeated = operand->view;

    if (operand->access & HCD_READ)
        return view_pack_inline(&operand->view, operand->memory, packer, error);
    memset(repeated.strides, 0, sizeof repeated.strides);
    return view_pack_inline(&repeated, zero, packer, error);
}

static struct target *add_target(const struct job_array *operand, const char *output,
                                 struct targets *targets, struct error *error)
{
    const char *name = targets->is_stored ? "" : output;
    size_t name_size = strlen(name) + 1;
    struct target *target = malloc(sizeof *target + name_size);

    if (!target) {
        error_no_memory(error);
        return NULL;
    }
    *target = (struct target){.given = *operand};
    memcpy(target->name, name, name_size);
    list_append(&targets->list, &target->link);
    return target;
}

bool operand_expect(const struct job_array *operand, const char *output, struct targets *targets,
                    struct error *error)
{
    return add_target(operand, output, targets, error);
}

static bool has_room(const struct shipment *shipment)
{
    return !connection_is_over_tcp(shipment->hcd) &&
           shipment->request->fd_count < LIMIT_MESSAGE_FDS;
}

bool operand_pack(const struct job_array *operand, const char *output,
                  const struct shipment *shipment, struct error *error)
{
    msgpack_packer *packer = &shipment->request->params.packer;
    bool spills = !operand->array && !is_small(operand) && !has_room(shipment);
    struct target *target = NULL;

    if (operand->array && operand->hcd != shipment->hcd)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "the array belongs to another connection; open it on this one");
    if ((spills || (output[0] && !shipment->targets->is_stored)) &&
        !(target = add_target(operand, output, shipment->targets, error)))
        return false;
    if (operand->array) {
        pack_ref(operand, packer);
        return shared_publish(shipment->hcd, operand->id, error);
    }
    if (spills)
        return pack_spilled(target, shipment, error);
    return is_small(operand) ? pack_small(operand, packer, error)
                             : pack_staged(operand, shipment->request, target, error);
}

static void drop_staging(struct target *target)
{
    if (target->staging)
        munmap(target->staging, view_bytes(&target->given.view));
    hcd_array_close(target->spill);
    target->staging = NULL;
    target->spill = NULL;
}

static bool check_fit(const struct view *given, const struct view *output, struct error *error)
{
    if (given->dtype != output->dtype)
        return error_set(error, ERROR_BAD_TYPE, "it is %s, but the result is %s",
                         dtype_name(given->dtype), dtype_name(output->dtype));
    if (given->rank != output->rank ||
        memcmp(given->shape, output->shape, given->rank * sizeof given->shape[0]) != 0)
        return error_set(error, ERROR_BAD_SHAPE, "it has shape %s, but the result has shape %s",
                         view_shape_text(given).text, view_shape_text(output).text);
    return true;
}

bool target_fill(struct target *target, const msgpack_object *output, struct error *error)
{
    const struct job_array *given = &target->given;
    const msgpack_object *data = value_get(output, "data");
    struct view view;

    if (!output)
        return error_set(error, ERROR_BAD_ARGUMENT, "the job has no such output");
    if (!array_parse_layout(output, &view, error) || !check_fit(&given->view, &view, error))
        return false;
    if (target->spill) {
        bool copied = copy_spill(target, HCD_READ, error);

        drop_staging(target);
        return copied;
    }
    if (target->staging) {
        view = view_compacted(&given->view);
        madvise(target->staging, view_bytes(&view), MADV_POPULATE_READ);
        view_copy(&given->view, given->memory, &view, target->staging);
        drop_staging(target);
        return true;
    }
    if (!data || data->type != MSGPACK_OBJECT_BIN || data->via.bin.size != view_bytes(&view))
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "it stayed in the daemon; an output to keep needs a shared array");
    view_copy(&given->view, given->memory, &view, data->via.bin.ptr);
    return true;
}

void targets_init(struct targets *targets)
{
    list_init(&targets->list);
    targets->is_stored = targets->are_kept = false;
}

void targets_move(struct targets *to, struct targets *from)
{
    targets_init(to);
    to->are_kept = from->are_kept;
    list_for_each (target, &from->list, struct target, link) {
        list_remove(&target->link);
        list_append(&to->list, &target->link);
    }
}

void targets_close(struct targets *targets)
{
    list_for_each (target, &targets->list, struct target, link) {
        drop_staging(target);
        free(target);
    }
    targets_init(targets);
}
