#include "client/lib/result.h"

#include "client/lib/shared.h"
#include "client/lib/views.h"
#include "proto/array.h"
#include "proto/value.h"

#include <stdlib.h>

struct result_output {
    const char *name;
    const msgpack_object *descriptor;
    uint64_t made; /* the id of an array that the daemon made for this result, or 0 */
    bool has_view;
    struct hcd_view view;
    struct hcd_array *mapped;
    union {
        int64_t integer;
        double parts[2];
    } number; /* what a scalar result's view points at */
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
        result->outputs[result->output_count++] = (struct result_output){
            .name = name, .descriptor = &pair->val, .made = id_if_made(&pair->val)};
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
        if (!target->given.array && !target_fill(target, value_get(outputs, target->name), error))
            return error_context(error, "%s", target->name);
    return true;
}

void hcd_result_free(struct hcd_result *result)
{
    if (!result)
        return;
    for (size_t i = 0; i < result->output_count; i++) {
        hcd_array_close(result->outputs[i].mapped);
        if (result->outputs[i].made)
            shared_discard(result->hcd, result->outputs[i].made);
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

static bool view_target(struct hcd_result *result, const struct job_array *given,
                        struct hcd_view *view, struct error *error)
{
    *view = view_export(&given->view, given->memory, given->array);
    return !given->array || !result->targets.are_kept ||
           shared_bring_home(result->hcd, given->id, &given->view, error);
}

static bool view_ref(struct hcd_result *result, struct result_output *output,
                     const struct array_spec *spec, struct error *error)
{
    struct view view;

    if (!output->mapped && !(output->mapped = shared_open(result->hcd, spec->data, error)))
        return false;

    struct hcd_array *array = output->mapped;
    if (!array_ref_view(spec, &array->whole, view_bytes(&array->whole), &view, error))
        return false;
    output->view = view_export(&view, array->memory, array);
    return !result->targets.are_kept || shared_bring_home(result->hcd, array->id, &view, error);
}

/* Inline data lies at any address, so it is copied to where its type may be read. */
static bool view_inline(struct hcd_result *result, struct result_output *output,
                        const struct array_spec *spec, struct error *error)
{
    const size_t alignment = _Alignof(max_align_t);
    char *memory = allocate(result, view_bytes(&spec->view) + alignment);

    if (!memory)
        return error_no_memory(error);
    memory += -(uintptr_t)memory % alignment;
    output->view = view_export(&spec->view, memory, NULL);
    return array_fill(spec, memory, error);
}

/* A number, or [re, im]. */
static bool read_number(const msgpack_object *value, double parts[2], struct error *error)
{
    parts[1] = 0;
    if (value->type != MSGPACK_OBJECT_ARRAY || value->via.array.size != 2)
        return value_number(value, "the value", &parts[0], error);
    return value_number(&value->via.array.ptr[0], "the value", &parts[0], error) &&
           value_number(&value->via.array.ptr[1], "the value", &parts[1], error);
}

static bool view_number(struct result_output *output, struct error *error)
{
    msgpack_object_type type = output->descriptor->type;

    output->view = (struct hcd_view){
        .dtype = type == MSGPACK_OBJECT_ARRAY ? HCD_COMPLEX128 : HCD_FLOAT64,
        .data = &output->number,
    };
    if (type != MSGPACK_OBJECT_POSITIVE_INTEGER && type != MSGPACK_OBJECT_NEGATIVE_INTEGER)
        return read_number(output->descriptor, output->number.parts, error);
    output->view.dtype = HCD_INT64;
    return value_int(output->descriptor, "the value", &output->number.integer, error);
}

static bool make_view(struct hcd_result *result, struct result_output *output, struct error *error)
{
    struct array_spec spec;

    list_for_each (target, &result->targets.list, struct target, link)
        if (strcmp(target->name, output->name) == 0)
            return view_target(result, &target->given, &output->view, error);
    if (output->descriptor->type != MSGPACK_OBJECT_MAP)
        return view_number(output, error);
    if (value_get(output->descriptor, "shared"))
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "it was written over a copy of an input; pass that with hcd_job_update");
    if (!array_parse(output->descriptor, &spec, error))
        return false;
    if (spec.form == ARRAY_REF)
        return view_ref(result, output, &spec, error);
    if (spec.form == ARRAY_INLINE)
        return view_inline(result, output, &spec, error);
    return error_set(error, ERROR_BAD_MESSAGE, "it came neither inline nor as a ref");
}

enum hcd_status hcd_result_value(const struct hcd_result *result, double *real, double *imaginary,
                                 struct hcd_error *error)
{
    struct error cause;
    struct result_output *output = find_output(result, "value", &cause);
    double parts[2];

    if (!output || !status_require(real, &cause) || !read_number(output->descriptor, parts, &cause))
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

    if (!output || !status_require(view, &cause))
        return status_fail(&cause, error);
    if (!output->has_view && !make_view(result, output, &cause)) {
        error_format_context(&cause, "%s", name);
        return status_fail(&cause, error);
    }
    output->has_view = true;
    *view = output->view;
    return HCD_OK;
}

struct hcd_array *hcd_result_array(struct hcd_result *result, const char *name,
                                   struct hcd_error *error)
{
    struct error cause;
    struct result_output *output = find_output(result, name, &cause);

    if (!output)
        return status_handle(NULL, &cause, error);

    const msgpack_object *ref = value_get(output->descriptor, "ref");
    if (!ref) {
        error_format(&cause, ERROR_BAD_ARGUMENT,
                     "\"%s\" did not stay in the daemon; ask for that with hcd_job_keep", name);
        return status_handle(NULL, &cause, error);
    }

    struct hcd_array *array = shared_open(result->hcd, ref, &cause);
    if (array) {
        array->is_temporary = output->made != 0;
        output->made = 0;
    }
    return status_handle(array, &cause, error);
}
