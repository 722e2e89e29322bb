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

size_t record_param_count(const struct call *call)
{
    size_t count = 0;

    while (op_get(call->op)->params[count])
        count++;
    return count;
}

void record_pack_params(const struct call *call, msgpack_packer *packer)
{
    for (const struct param_spec *const *param = op_get(call->op)->params; *param; param++) {
        pack_text(packer, (*param)->name);
        call_pack_param(call, *param, packer);
    }
}

/* A procedure's arguments have marks already. A call's are plain numbers. */
static void pack_arguments(const struct draft *draft, msgpack_packer *packer)
{
    const struct operands *operands = &draft->operands;
    size_t given = 0;

    if (operands->procedure) {
        msgpack_pack_object(packer, *operands->procedure->args);
        return;
    }
    operands_for_each (operand, operands)
        given += operand->descriptor != NULL;
    msgpack_pack_map(packer, given + record_param_count(&draft->call));
    operands_for_each (operand, operands)
        if (operand->descriptor)
            pack_int_field(packer, operand->name, operands_index(operands, operand));
    record_pack_params(&draft->call, packer);
}

static void pack_job(const struct draft *draft, msgpack_packer *packer)
{
    const struct document *document = &draft->document;

    pack_map_field(packer, "job", 8);
    pack_text_field(packer, "op", document->name);
    pack_text(packer, "args");
    pack_arguments(draft, packer);
    pack_copied_field(packer, document->map, "device");
    pack_copied_field(packer, document->map, "timeout");
    pack_text_field(packer, "priority", priority_names[document->priority]);
    pack_bool_field(packer, "explain", document->explain);
    pack_bool_field(packer, "trace", document->trace);
    pack_list_field(packer, "after", draft->after.count);
    for (size_t i = 0; i < draft->after.count; i++)
        msgpack_pack_uint64(packer, draft->after.ids[i]);
}

bool record_set_literal(struct array *array, const void *bytes, struct error *error)
{
    if (!(array->literal = malloc(array->backing->size)))
        return error_no_memory(error);
    memcpy(array->literal, bytes, array->backing->size);
    array->needs_load = true;
    return true;
}

static void pack_operand(const struct operands *operands, const struct job_operand *operand,
                         msgpack_packer *packer)
{
    const struct array *array = operand->array;
    const struct view *view = &operand->view;
    const struct job_operand *first = operands_first_use(operands, operand);
    bool has_literal = array->literal && operand == first;

    msgpack_pack_map(packer, 8 + has_literal + (operand->part != CSR_NONE));
    pack_text_field(packer, "dtype", dtype_name(view->dtype));
    pack_text(packer, "shape");
    pack_dimensions(packer, view->shape, view->rank);
    pack_int_field(packer, "offset", view->offset);
    pack_text(packer, "strides");
    pack_dimensions(packer, view->strides, view->rank);
    pack_int_field(packer, "same_as", operands_index(operands, first));
    pack_uint_field(packer, "bytes", array->backing->size);
    pack_uint_field(packer, "persistent", array->kind == ARRAY_PERSISTENT ? array->id : 0);
    pack_bool_field(packer, "by_name", operand->origin == ORIGIN_NAME);
    if (has_literal) {
        pack_text(packer, "literal");
        pack_bytes(packer, array->literal, array->backing->size);
    }
    if (operand->part == CSR_NONE)
        return;

    const struct procedure_operand *part =
        &operands->procedure->operands[operands_index(operands, operand)];
    pack_text(packer, "matrix");
    pack_dimensions(packer, (int64_t[]){part->rows, part->columns}, 2);
}

void record_pack_document(const struct draft *draft, msgpack_packer *packer)
{
    msgpack_pack_map(packer, 2);
    pack_job(draft, packer);
    pack_list_field(packer, "operands", draft->operands.count);
    operands_for_each (operand, &draft->operands) {
        if (operand->descriptor)
            pack_operand(&draft->operands, operand, packer);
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

static bool read_log(struct record *record, struct error *error)
{
    const msgpack_object *log = value_get(record->result, "log");

    if (!log || log->type != MSGPACK_OBJECT_STR)
        return true;

    char *text = msgpack_zone_malloc(record->zone, log->via.str.size + 1);
    if (!text)
        return error_no_memory(error);
    text[log->via.str.size] = '\0';
    record->log = memcpy(text, log->via.str.ptr, log->via.str.size);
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
    return read_log(record, error);
}

void record_close(struct record *record)
{
    msgpack_zone_free(record->zone);
}

struct binder {
    const msgpack_object_array *operands;
    const struct store_job *job;
    struct array *const *persistent;
    struct user *user;
    struct array *arrays[LIMIT_PROCEDURE_OPERANDS]; /* of the operands so far, which are in order */
    size_t bound;
};

/* With a reference. */
static struct array *find_array(const struct binder *binder, size_t index, const struct view *view,
                                struct error *error)
{
    const msgpack_object *map = &binder->operands->ptr[index];
    uint64_t first, bytes, id;

    if (!value_uint(value_get(map, "same_as"), "same_as", &first, error) ||
        !value_uint(value_get(map, "bytes"), "bytes", &bytes, error) ||
        !value_uint(value_get(map, "persistent"), "persistent", &id, error))
        return NULL;
    if (first < index && binder->arrays[first])
        return array_hold(binder->arrays[first]);
    if (id) {
        struct array *array =
            binder->persistent ? binder->persistent[index] : array_by_id(binder->user, id);

        if (array)
            return array_hold(array);
        error_format(error, ERROR_NOT_FOUND, "its persistent array has been removed or replaced");
        return NULL;
    }

    const msgpack_object *literal = value_get(map, "literal");
    if (literal && (literal->type != MSGPACK_OBJECT_BIN || literal->via.bin.size != bytes)) {
        damaged(error);
        return NULL;
    }

    struct array *array = array_new(binder->user, view, bytes, error);
    if (array && literal && !record_set_literal(array, literal->via.bin.ptr, error)) {
        array_drop(array);
        return NULL;
    }
    if (array && !literal && index < binder->job->input_count) {
        array->blob = binder->job->inputs[index].blob;
        array->needs_load = array->blob != 0;
    }
    return array;
}

static bool bind_operand(struct binder *binder, size_t index, struct job_operand *operand,
                         struct error *error)
{
    if (index < binder->bound || index >= MIN(binder->operands->size, COUNT_OF(binder->arrays)))
        return damaged(error);
    while (binder->bound <= index)
        binder->arrays[binder->bound++] = NULL;

    const struct array_spec spec = {.form = ARRAY_REF, .map = &binder->operands->ptr[index]};
    struct view layout;
    bool by_name;

    if (!array_parse_layout(spec.map, &layout, error) ||
        !value_bool(value_get(spec.map, "by_name"), "by_name", &by_name, error) ||
        !(binder->arrays[index] = operand->array = find_array(binder, index, &layout, error)))
        return false;
    operand->descriptor = spec.map;
    if (operand->array->kind == ARRAY_PERSISTENT)
        operand->origin = by_name ? ORIGIN_NAME : ORIGIN_ID;
    return array_ref_view(&spec, &layout, operand->array->backing->size, &operand->view, error);
}

static bool bind_marked(void *context, const msgpack_object *mark, struct given *given,
                        struct error *error)
{
    size_t index = mark->type == MSGPACK_OBJECT_POSITIVE_INTEGER ? mark->via.u64
                                                                 : (size_t)procedure_marked(mark);
    int64_t shape[LIMIT_RANK] = {0};
    int rank;

    if (!bind_operand(context, index, &given->parts[0], error))
        return false;

    const msgpack_object *matrix = value_get(given->parts[0].descriptor, "matrix");
    if (!matrix)
        return true;
    if (!value_dimensions(matrix, "matrix", shape, &rank, error))
        return false;
    given->is_sparse = true;
    given->rows = shape[0];
    given->columns = shape[1];
    return bind_operand(context, index + 1, &given->parts[1], error) &&
           bind_operand(context, index + 2, &given->parts[2], error);
}

bool record_read_draft(const struct record *record, const struct store_job *job,
                       struct array *const *persistent, struct user *user, struct draft *draft,
                       struct error *error)
{
    struct document *document = &draft->document;
    struct binder binder;

    if (!record->operands || record->operands->type != MSGPACK_OBJECT_ARRAY)
        return damaged(error);
    binder.operands = &record->operands->via.array;
    binder.job = job;
    binder.persistent = persistent;
    binder.user = user;
    binder.bound = 0;
    if (!draft_read(draft, record->document, user, bind_marked, &binder, error))
        return false;
    text_append(document->key, sizeof document->key, "%s", job->key ? job->key : "");
    text_append(document->label, sizeof document->label, "%s", job->label ? job->label : "");
    return true;
}

/* Among a result's outputs, or the parts of a sparse one. */
static const msgpack_object *find_output(const msgpack_object *outputs, uint64_t id)
{
    uint32_t count = outputs && outputs->type == MSGPACK_OBJECT_MAP ? outputs->via.map.size : 0;

    for (uint32_t i = 0; i < count; i++) {
        const msgpack_object *output = &outputs->via.map.ptr[i].val;

        if (csr_is_meant(output))
            output = find_output(output, id);
        if (record_output_id(output) == id)
            return output;
    }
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

    if (!array_parse_layout(find_output(value_get(record->result, "outputs"), output->array), &view,
                            error)) {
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
