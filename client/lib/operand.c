#include "client/lib/operand.h"

#include "client/lib/shared.h"
#include "client/lib/views.h"
#include "proto/array.h"
#include "proto/value.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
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

bool operand_is_sent(const struct job_array *operand, bool is_stored)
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

    if (request->fd_count == LIMIT_MESSAGE_FDS)
        return error_set(error, ERROR_TOO_LARGE,
                         "a job takes at most %d large arrays in plain memory", LIMIT_MESSAGE_FDS);

    /* Growing a memfd past this limit would raise SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        return error_set(error, ERROR_TOO_LARGE, "%s is past this process's file size limit of %s",
                         text_bytes(size).text, text_bytes(limit.rlim_cur).text);

    int fd = memfd_create("hcd-staging", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return error_errno(error, ERROR_SYSTEM, "making shared memory");
    request->fds[request->fd_count++] = fd;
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

bool operand_pack(const struct job_array *operand, const char *name, struct request *request,
                  struct targets *targets, struct error *error)
{
    msgpack_packer *packer = &request->params.packer;
    struct target *target = NULL;

    if (targets && (operand->access & HCD_WRITE)) {
        size_t name_size = strlen(name) + 1;

        if (!(target = malloc(sizeof *target + name_size)))
            return error_no_memory(error);
        *target = (struct target){.given = *operand};
        memcpy(target->name, name, name_size);
        list_append(&targets->list, &target->link);
    }
    if (!operand_is_sent(operand, !targets))
        return true;
    pack_text(packer, name);
    if (operand->array) {
        pack_ref(operand, packer);
        return true;
    }
    return is_small(operand) ? view_pack_inline(&operand->view, operand->memory, packer, error)
                             : pack_staged(operand, request, target, error);
}

static void drop_staging(struct target *target)
{
    if (target->staging)
        munmap(target->staging, view_bytes(&target->given.view));
    target->staging = NULL;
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
    targets->are_kept = false;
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
