#include "client/lib/result.h"

#include "client/lib/shared.h"
#include "client/lib/sparse.h"
#include "client/lib/views.h"
#include "proto/array.h"
#include "proto/value.h"

#include <stdlib.h>

/* A dense output, a number, or one vector of a sparse output. */
struct part {
    const msgpack_object *descriptor; /* NULL if there is no such part */
    uint64_t made;                    /* the id of an array that the daemon made for it, or 0 */
    bool has_view;
    struct hcd_view view;
    struct hcd_array *mapped;
    union {
        uint64_t integer;
        double parts[2];
    } number; /* what a number's view points at */
};

struct result_output {
    const char *name;
    enum hcd_kind kind;
    const msgpack_object *descriptor;
    struct part parts[CSR_PARTS];
};

/* Whatever it points at, but for the targets and mappings, lives in the reply's zone. */
struct hcd_result {
    struct hcd *hcd;
    struct reply reply;
    struct targets targets;
    struct result_output *outputs;
    const char **devices;
    size_t output_count, device_count;
    const char *path;
};

static void *allocate(struct hcd_result *result, size_t size)
{
    return msgpack_zone_malloc(result->reply.message.zone, size);
}

/* A terminated, printable copy. What is no string reads as "". */
static const char *copy_text(struct hcd_result *result, const msgpack_object *value)
{
    if (!value || value->type != MSGPACK_OBJECT_STR || value->via.str.size == 0)
        return "";

    char *text = allocate(result, (size_t)value->via.str.size + 1);
    if (!text)
        return NULL;
    memcpy(text, value->via.str.ptr, value->via.str.size);
    text[value->via.str.size] = '\0';
    text_sanitize(text);
    return text;
}

/* A ref that was passed in comes back without an order. */
static uint64_t id_if_made(const msgpack_object *descriptor)
{
    const msgpack_object *ref = value_get(descriptor, "ref");

    if (!ref || ref->type != MSGPACK_OBJECT_POSITIVE_INTEGER || !value_get(descriptor, "order"))
        return 0;
    return ref->via.u64;
}

static struct result_output describe(const char *name, const msgpack_object *descriptor)
{
    struct result_output output = {name, HCD_DENSE, descriptor, {{.descriptor = descriptor}}};

    if (descriptor->type != MSGPACK_OBJECT_MAP)
        output.kind = HCD_NUMBER;
    else if (csr_is_meant(descriptor))
        output.kind = HCD_SPARSE;
    for (size_t i = 0; i < CSR_PARTS; i++) {
        if (output.kind == HCD_SPARSE)
            output.parts[i].descriptor = value_get(descriptor, csr_part_names[i]);
        output.parts[i].made = id_if_made(output.parts[i].descriptor);
    }
    return output;
}

static bool index_outputs(struct hcd_result *result)
{
    const msgpack_object *map = value_get(result->reply.value, "outputs");

    if (!map || map->type != MSGPACK_OBJECT_MAP)
        return true;
    if (!(result->outputs = allocate(result, map->via.map.size * sizeof *result->outputs)))
        return false;
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        const char *name = copy_text(result, &pair->key);

        if (!name)
            return false;
        result->outputs[result->output_count++] = describe(name, &pair->val);
    }
    return true;
}

static bool index_placement(struct hcd_result *result)
{
    const msgpack_object *list = value_get(result->reply.value, "devices");

    if (!(result->path = copy_text(result, value_get(result->reply.value, "path"))))
        return false;
    if (!list || list->type != MSGPACK_OBJECT_ARRAY)
        return true;
    if (!(result->devices = allocate(result, list->via.array.size * sizeof(const char *))))
        return false;
    for (uint32_t i = 0; i < list->via.array.size; i++)
        if (!(result->devices[result->device_count++] = copy_text(result, &list->via.array.ptr[i])))
            return false;
    return true;
}

struct hcd_result *result_new(struct hcd *hcd, struct reply *reply, struct targets *targets,
                              bool is_job, struct error *error)
{
    struct hcd_result *result = malloc(sizeof *result);

    if (result) {
        *result = (struct hcd_result){.hcd = connection_hold(hcd), .reply = *reply, .path = ""};
        targets_move(&result->targets, targets);
        if (!is_job || (index_outputs(result) && index_placement(result)))
            return result;
        hcd_result_free(result);
    } else {
        message_close(&reply->message);
    }
    error_format(error, ERROR_OUT_OF_MEMORY, "no memory for the result");
    return NULL;
}

bool result_deliver(struct hcd_result *result, struct error *error)
{
    const msgpack_object *outputs = value_get(result->reply.value, "outputs");

    list_for_each (target, &result->targets.list, struct target, link)
        if (target->name[0] && !target->given.array &&
            !target_fill(target, value_get(outputs, target->name), error))
            return error_context(error, "%s", target->name);
    return true;
}

void hcd_result_free(struct hcd_result *result)
{
    if (!result)
        return;
    for (size_t i = 0; i < result->output_count; i++) {
        for (size_t j = 0; j < CSR_PARTS; j++) {
            const struct part *part = &result->outputs[i].parts[j];

            hcd_array_close(part->mapped);
            if (part->made)
                shared_discard(result->hcd, part->made);
        }
    }
    targets_close(&result->targets);
    message_close(&result->reply.message);
    connection_drop(result->hcd);
    free(result);
}

uint64_t hcd_result_id(const struct hcd_result *result)
{
    const msgpack_object *id = result ? result->reply.value : NULL;

    if (id && id->type == MSGPACK_OBJECT_MAP)
        id = value_get(id, "id");
    return id && id->type == MSGPACK_OBJECT_POSITIVE_INTEGER ? id->via.u64 : 0;
}

const char *hcd_result_output_name(const struct hcd_result *result, size_t index)
{
    return result && index < result->output_count ? result->outputs[index].name : NULL;
}

const char *hcd_result_device(const struct hcd_result *result, size_t index)
{
    return result && index < result->device_count ? result->devices[index] : NULL;
}

const char *hcd_result_path(const struct hcd_result *result)
{
    return result ? result->path : "";
}

double hcd_result_seconds(const struct hcd_result *result, const char *stage)
{
    struct error absent;
    double seconds;

    if (result && stage &&
        value_number(value_get(value_get(result->reply.value, "seconds"), stage), stage, &seconds,
                     &absent))
        return seconds;
    return 0;
}

/* Passes the head of the reply's list, and its first three items. */
const void *hcd_result_packed(const struct hcd_result *result, size_t *size)
{
    if (!result || !size)
        return NULL;

    const struct message *message = &result->reply.message;
    unsigned char head = message->bytes[0];
    size_t start = head == 0xdd ? 5 : head == 0xdc ? 3 : 1;

    for (int i = 0; i < 3; i++) {
        struct scan scan = {0};
        struct error impossible;

        scan_message(&scan, message->bytes + start, message->size - start, &impossible);
        start += scan.position;
    }
    *size = message->size - start;
    return message->bytes + start;
}

static struct result_output *find_output(const struct hcd_result *result, const char *name,
                                         struct error *error)
{
    if (!status_require(result, error) || !status_require(name, error))
        return NULL;
    for (size_t i = 0; i < result->output_count; i++)
        if (strcmp(result->outputs[i].name, name) == 0)
            return &result->outputs[i];
    error_format(error, ERROR_NOT_FOUND, "the result has no output \"%s\"", name);
    return NULL;
}

/* Whether the outputs in shared arrays can be read as they are. */
static bool is_at_hand(const struct hcd_result *result)
{
    return !result->targets.are_kept && !connection_is_over_tcp(result->hcd);
}

static bool view_target(struct hcd_result *result, const struct job_array *given,
                        struct hcd_view *view, struct error *error)
{
    *view = view_export(&given->view, given->memory, given->array);
    return !given->array || is_at_hand(result) ||
           shared_bring_home(result->hcd, given->id, &given->view, error);
}

static bool view_ref(struct hcd_result *result, struct part *part, const struct array_spec *spec,
                     struct error *error)
{
    struct view view;

    if (!part->mapped && !(part->mapped = shared_open(result->hcd, spec->data, error)))
        return false;

    struct hcd_array *array = part->mapped;
    if (!array_ref_view(spec, &array->whole, view_bytes(&array->whole), &view, error))
        return false;
    part->view = view_export(&view, array->memory, array);
    return is_at_hand(result) || shared_bring_home(result->hcd, array->id, &view, error);
}

/* Inline data lies at any address, so it is copied to where its type may be read. */
static bool view_inline(struct hcd_result *result, struct part *part, const struct array_spec *spec,
                        struct error *error)
{
    const size_t alignment = _Alignof(max_align_t);
    char *memory = allocate(result, view_bytes(&spec->view) + alignment);

    if (!memory)
        return error_no_memory(error);
    memory += -(uintptr_t)memory % alignment;
    part->view = view_export(&spec->view, memory, NULL);
    return array_fill(spec, memory, error);
}

/* A number, or [re, im]. */
static bool read_number(const msgpack_object *value, double parts[2], struct error *error)
{
    parts[1] = 0;
    if (value->type == MSGPACK_OBJECT_BOOLEAN) {
        parts[0] = value->via.boolean;
        return true;
    }
    if (value->type != MSGPACK_OBJECT_ARRAY || value->via.array.size != 2)
        return value_number(value, "the value", &parts[0], error);
    return value_number(&value->via.array.ptr[0], "the value", &parts[0], error) &&
           value_number(&value->via.array.ptr[1], "the value", &parts[1], error);
}

static bool view_number(struct part *part, struct error *error)
{
    const msgpack_object *value = part->descriptor;
    bool is_positive = value->type == MSGPACK_OBJECT_POSITIVE_INTEGER;

    part->view = (struct hcd_view){
        .dtype = value->type == MSGPACK_OBJECT_ARRAY ? HCD_COMPLEX128 : HCD_FLOAT64,
        .data = &part->number,
    };
    if (value->type == MSGPACK_OBJECT_BOOLEAN) {
        part->number.integer = value->via.boolean;
        part->view.dtype = HCD_BOOL;
        return true;
    }
    if (!is_positive && value->type != MSGPACK_OBJECT_NEGATIVE_INTEGER)
        return read_number(value, part->number.parts, error);
    part->number.integer = value->via.u64;
    part->view.dtype = is_positive && value->via.u64 > INT64_MAX ? HCD_UINT64 : HCD_INT64;
    return true;
}

static bool make_view(struct hcd_result *result, struct part *part, struct error *error)
{
    struct array_spec spec;

    if (part->descriptor && part->descriptor->type != MSGPACK_OBJECT_MAP)
        return view_number(part, error);
    if (value_get(part->descriptor, "shared"))
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "it was written over a copy of an input; pass that with hcd_job_update");
    if (!array_parse(part->descriptor, &spec, error))
        return false;
    if (spec.form == ARRAY_REF)
        return view_ref(result, part, &spec, error);
    if (spec.form == ARRAY_INLINE)
        return view_inline(result, part, &spec, error);
    return error_set(error, ERROR_BAD_MESSAGE, "it came neither inline nor as a ref");
}

static const struct target *find_target(const struct hcd_result *result, const char *name)
{
    list_for_each (target, &result->targets.list, struct target, link)
        if (target->name[0] && strcmp(target->name, name) == 0)
            return target;
    return NULL;
}

static bool view_part(struct hcd_result *result, struct result_output *output, size_t index,
                      struct hcd_view *view, struct error *error)
{
    const struct target *target = find_target(result, output->name);
    struct part *part = &output->parts[index];

    if (!part->has_view && !(target ? view_target(result, &target->given, &part->view, error)
                                    : make_view(result, part, error)))
        return error_context(error, "%s", output->name);
    part->has_view = true;
    *view = part->view;
    return true;
}

enum hcd_kind hcd_result_kind(const struct hcd_result *result, const char *name)
{
    struct error absent;
    const struct result_output *output = find_output(result, name, &absent);

    return output ? output->kind : HCD_ABSENT;
}

static bool check_kind(const struct result_output *output, bool is_right, struct error *error)
{
    static const char *const kinds[] = {[HCD_NUMBER] = "a number; use hcd_result_number",
                                        [HCD_DENSE] = "a dense array; use hcd_result_output",
                                        [HCD_SPARSE] = "sparse; use hcd_result_sparse"};

    return is_right ||
           error_set(error, ERROR_BAD_TYPE, "\"%s\" is %s", output->name, kinds[output->kind]);
}

enum hcd_status hcd_result_number(const struct hcd_result *result, const char *name, double *real,
                                  double *imaginary, struct hcd_error *error)
{
    struct error cause;
    struct result_output *output = find_output(result, name, &cause);
    double parts[2];

    if (!output || !check_kind(output, output->kind == HCD_NUMBER, &cause) ||
        !status_require(real, &cause) || !read_number(output->descriptor, parts, &cause))
        return status_fail(&cause, error);
    *real = parts[0];
    if (imaginary)
        *imaginary = parts[1];
    return HCD_OK;
}

enum hcd_status hcd_result_output(struct hcd_result *result, const char *name,
                                  struct hcd_view *view, struct hcd_error *error)
{
    struct error cause;
    struct result_output *output = find_output(result, name, &cause);

    return status_of(output && check_kind(output, output->kind != HCD_SPARSE, &cause) &&
                         status_require(view, &cause) && view_part(result, output, 0, view, &cause),
                     &cause, error);
}

enum hcd_status hcd_result_sparse(struct hcd_result *result, const char *name,
                                  struct hcd_csr *matrix, struct hcd_error *error)
{
    struct error cause;
    struct result_output *output = find_output(result, name, &cause);

    return status_of(output && check_kind(output, output->kind == HCD_SPARSE, &cause) &&
                         status_require(matrix, &cause) &&
                         sparse_parse_shape(output->descriptor, matrix, &cause) &&
                         view_part(result, output, 0, &matrix->indptr, &cause) &&
                         view_part(result, output, 1, &matrix->indices, &cause) &&
                         view_part(result, output, 2, &matrix->values, &cause),
                     &cause, error);
}

struct hcd_array *hcd_result_array(struct hcd_result *result, const char *name,
                                   struct hcd_error *error)
{
    struct error cause;
    struct result_output *output = find_output(result, name, &cause);

    if (!output || !check_kind(output, output->kind == HCD_DENSE, &cause))
        return status_handle(NULL, &cause, error);

    const msgpack_object *ref = value_get(output->descriptor, "ref");
    if (!ref) {
        error_format(&cause, ERROR_BAD_ARGUMENT,
                     "\"%s\" did not stay in the daemon; ask for that with hcd_job_keep", name);
        return status_handle(NULL, &cause, error);
    }

    struct hcd_array *array = shared_open(result->hcd, ref, &cause);
    if (array) {
        array->is_temporary = output->parts[0].made != 0;
        output->parts[0].made = 0;
    }
    return status_handle(array, &cause, error);
}
