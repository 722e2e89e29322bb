#include "daemon/durable/record.h"

#include "daemon/server.h"
#include "daemon/user.h"
#include "proto/value.h"

#include <inttypes.h>

/* Parcels */

static int append(void *context, const char *bytes, size_t size)
{
    struct parcel *parcel = context;

    parcel->is_incomplete |= msgpack_sbuffer_write(&parcel->buffer, bytes, size) != 0;
    return 0;
}

void parcel_init(struct parcel *parcel)
{
    *parcel = (struct parcel){0};
    msgpack_packer_init(&parcel->packer, parcel, append);
}

bool parcel_bytes(const struct parcel *parcel, struct store_bytes *bytes, struct error *error)
{
    *bytes = (struct store_bytes){parcel->buffer.data, parcel->buffer.size};
    return !parcel->is_incomplete || error_no_memory(error);
}

void parcel_free(struct parcel *parcel)
{
    msgpack_sbuffer_destroy(&parcel->buffer);
}

/* Writing */

void record_pack_call(const struct call *call, msgpack_packer *packer)
{
    const struct op *op = op_get(call->op);
    size_t count = 0;

    while (op->params[count])
        count++;
    pack_text_field(packer, "op", op->name);
    pack_map_field(packer, "args", count);
    for (size_t i = 0; i < count; i++) {
        pack_text(packer, op->params[i]->name);
        call_pack_param(call, op->params[i], packer);
    }
}

static void pack_job(const struct draft *draft, msgpack_packer *packer)
{
    const struct document *document = &draft->document;

    pack_map_field(packer, "job", 8);
    record_pack_call(&document->call, packer);
    pack_copied_field(packer, document->map, "device");
    pack_copied_field(packer, document->map, "timeout");
    pack_text_field(packer, "priority", priority_names[document->priority]);
    pack_bool_field(packer, "explain", document->explain);
    pack_bool_field(packer, "trace", document->trace);
    pack_list_field(packer, "after", draft->after.count);
    for (size_t i = 0; i < draft->after.count; i++)
        msgpack_pack_uint64(packer, draft->after.ids[i]);
}

static void pack_operand(const struct draft *draft, int operand, msgpack_packer *packer)
{
    const struct array *array = draft->arrays[operand];
    const struct view *view = &draft->views[operand];

    msgpack_pack_map(packer, 8);
    pack_text_field(packer, "dtype", dtype_name(view->dtype));
    pack_text(packer, "shape");
    pack_dimensions(packer, view->shape, view->rank);
    pack_int_field(packer, "offset", view->offset);
    pack_text(packer, "strides");
    pack_dimensions(packer, view->strides, view->rank);
    pack_int_field(packer, "same_as", draft_first_use(draft, operand));
    pack_uint_field(packer, "bytes", array->backing->size);
    pack_uint_field(packer, "persistent", array->kind == ARRAY_PERSISTENT ? array->id : 0);
    pack_bool_field(packer, "by_name", draft->origins[operand] == ORIGIN_NAME);
}

void record_pack_document(const struct draft *draft, msgpack_packer *packer)
{
    int count = draft_op(draft)->operand_count;

    msgpack_pack_map(packer, 2);
    pack_job(draft, packer);
    pack_list_field(packer, "operands", count);
    for (int i = 0; i < count; i++) {
        if (draft->document.operands[i].spec.map)
            pack_operand(draft, i, packer);
        else
            msgpack_pack_nil(packer);
    }
}

/* Reading */

static bool damaged(struct error *error)
{
    return error_set(error, ERROR_DATA_LOST, "the job's stored record is damaged");
}

static bool unpack(msgpack_zone *zone, struct store_bytes bytes, const msgpack_object **value,
                   struct error *error)
{
    msgpack_object *root = msgpack_zone_malloc(zone, sizeof *root + bytes.size);

    if (!root)
        return error_no_memory(error);
    if (bytes.size == 0)
        return true;
    if (msgpack_unpack(memcpy(root + 1, bytes.data, bytes.size), bytes.size, NULL, zone, root) !=
        MSGPACK_UNPACK_SUCCESS)
        return damaged(error);
    *value = root;
    return true;
}

bool record_open(struct record *record, const struct store_job *job, struct error *error)
{
    const msgpack_object *stored = NULL;

    *record = (struct record){.zone = msgpack_zone_new(4 * KIB)};
    if (!record->zone)
        return error_no_memory(error);
    if (job->document_version != RECORD_VERSION)
        return error_set(error, ERROR_STORE_FAILED,
                         "the job was stored in format %d, but this version reads format %d",
                         job->document_version, RECORD_VERSION);
    if (!unpack(record->zone, job->document, &stored, error) ||
        !unpack(record->zone, job->result, &record->result, error))
        return false;
    record->document = value_get(stored, "job");
    record->operands = value_get(stored, "operands");
    return true;
}

void record_close(struct record *record)
{
    msgpack_zone_free(record->zone);
}

/* With a reference. */
static struct array *find_array(const msgpack_object *map, const struct store_input *input,
                                const struct view *view, struct user *user, struct error *error)
{
    uint64_t bytes, id;

    if (!value_uint(value_get(map, "bytes"), "bytes", &bytes, error) ||
        !value_uint(value_get(map, "persistent"), "persistent", &id, error))
        return NULL;
    if (id) {
        struct array *array = array_find(user, value_get(map, "persistent"), error);

        return array ? array_hold(array) : NULL;
    }

    struct array *array = array_new(user, view, bytes, error);
    if (array) {
        array->blob = input->content.blob;
        array->needs_load = array->blob != 0;
    }
    return array;
}

static bool bind_operand(struct draft *draft, int operand, const msgpack_object *map,
                         const struct store_input *input, struct user *user, struct error *error)
{
    const struct array_spec spec = {.form = ARRAY_REF, .map = map};
    struct view layout, view;
    uint64_t first;
    bool by_name;

    if (!array_parse_layout(map, &layout, error) ||
        !value_uint(value_get(map, "same_as"), "same_as", &first, error) ||
        !value_bool(value_get(map, "by_name"), "by_name", &by_name, error))
        return false;

    struct array *array = first < (uint64_t)operand && draft->arrays[first]
                              ? array_hold(draft->arrays[first])
                              : find_array(map, input, &layout, user, error);
    if (!array)
        return false;
    if (!array_ref_view(&spec, &layout, array->backing->size, &view, error)) {
        array_drop(array);
        return false;
    }
    if (array->kind == ARRAY_PERSISTENT)
        draft_bind(draft, operand, array, &view, by_name ? ORIGIN_NAME : ORIGIN_ID);
    else
        draft_bind(draft, operand, array, &view, ORIGIN_PRIVATE);
    return true;
}

bool record_read_draft(const struct record *record, const struct store_job *job, struct user *user,
                       struct draft *draft, struct error *error)
{
    struct document *document = &draft->document;
    const msgpack_object *operands = record->operands;

    if (!document_parse(document, record->document, &user->server->devices, error) ||
        !after_parse(&draft->after, user, document->after, error))
        return false;
    if (!operands || operands->type != MSGPACK_OBJECT_ARRAY ||
        operands->via.array.size != (uint32_t)draft_op(draft)->operand_count)
        return damaged(error);
    text_append(document->key, sizeof document->key, "%s", job->key ? job->key : "");
    text_append(document->label, sizeof document->label, "%s", job->label ? job->label : "");
    for (int i = 0; i < draft_op(draft)->operand_count; i++) {
        const msgpack_object *map = &operands->via.array.ptr[i];

        if (map->type != MSGPACK_OBJECT_NIL &&
            !bind_operand(draft, i, map, &job->inputs[i], user, error))
            return error_context(error, "%s", draft_op(draft)->operands[i].name);
    }
    return draft_complete(draft, user, error);
}

static const msgpack_object *find_output(const struct record *record, uint64_t id)
{
    const msgpack_object *outputs = value_get(record->result, "outputs");
    uint32_t count = outputs && outputs->type == MSGPACK_OBJECT_MAP ? outputs->via.map.size : 0;

    for (uint32_t i = 0; i < count; i++)
        if (record_output_id(&outputs->via.map.ptr[i].val) == id)
            return &outputs->via.map.ptr[i].val;
    return NULL;
}

uint64_t record_output_id(const msgpack_object *output)
{
    const msgpack_object *ref = value_get(output, "ref");

    return ref && ref->type == MSGPACK_OBJECT_POSITIVE_INTEGER ? ref->via.u64 : 0;
}

struct array *record_output(const struct record *record, const struct store_output *output,
                            struct user *user, struct error *error)
{
    struct view view;

    if (!array_parse_layout(find_output(record, output->array), &view, error)) {
        damaged(error);
        return NULL;
    }

    struct array *array = array_new(user, &view, view_bytes(&view), error);
    if (array) {
        array->kind = ARRAY_RESULT;
        array->id = output->array;
        array->blob = output->content.blob;
        array->needs_load = true;
    }
    return array;
}
