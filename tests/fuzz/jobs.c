/* The daemon's checks of a job, with stand-ins for its arrays: every ref is the same matrix. */
#include "daemon/document.h"
#include "proto/csr.h"
#include "proto/procedure.h"
#include "proto/value.h"
#include "scheduler/plans/director.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

#define MOST_INLINE_BYTES MIB
#define REF_ARRAY UINT64_MAX

static bool fill_inline(const struct array_spec *spec, struct error *error)
{
    uint64_t size = view_bytes(&spec->view);
    void *elements = size <= MOST_INLINE_BYTES ? malloc(MAX(size, 1)) : NULL;
    bool filled = elements ? array_fill(spec, elements, error) : error_no_memory(error);

    free(elements);
    return filled;
}

static bool view_of(const struct array_spec *spec, struct view *view, struct error *error)
{
    static const struct view matrix = {DTYPE_FLOAT32, 2, 0, {4, 4}, {4, 1}};

    *view = spec->view;
    if (spec->form == ARRAY_REF)
        return array_ref_view(spec, &matrix, view_bytes(&matrix), view, error);
    if (spec->form == ARRAY_FD)
        return view_check(view, LIMIT_ARRAY_BYTES, error);
    if (spec->form == ARRAY_INLINE)
        return fill_inline(spec, error);
    return error_set(error, ERROR_BAD_ARGUMENT, "the daemon takes no such array");
}

static bool take_argument(struct call *call, const msgpack_object_kv *argument, struct error *error)
{
    const struct op *op = op_get(call->op);
    const msgpack_object_str *name = &argument->key.via.str;
    int index = op_operand_index(op, name->ptr, name->size);
    struct array_spec spec;

    if (index < 0) {
        const struct param_spec *param = op_param(op, name->ptr, name->size, error);

        return param && call_set_param(call, param, &argument->val, error);
    }
    if (!array_parse(&argument->val, &spec, error))
        return false;
    call->operands[index].array = spec.form == ARRAY_REF ? REF_ARRAY : (uint64_t)index + 1;
    return view_of(&spec, &call->operands[index].view, error);
}

static bool check_call(enum op_id op, const msgpack_object_map *args, struct error *error)
{
    struct call call;

    call_init(&call, op);
    for (uint32_t i = 0; i < args->size; i++)
        if (args->ptr[i].val.type != MSGPACK_OBJECT_NIL &&
            !take_argument(&call, &args->ptr[i], error))
            return false;
    return call_check(&call, error);
}

static bool add_operand(struct procedure *procedure, struct procedure_operand *operand,
                        const struct array_spec *spec, struct error *error)
{
    operand->array = spec->form == ARRAY_REF ? REF_ARRAY : procedure->operand_count + 1;
    return view_of(spec, &operand->view, error) && procedure_add(procedure, operand, error) >= 0;
}

static bool add_sparse(struct procedure *procedure, struct procedure_operand *operand,
                       const struct csr_spec *spec, struct error *error)
{
    struct csr csr = {.rows = spec->rows, .columns = spec->columns};

    operand->rows = spec->rows;
    operand->columns = spec->columns;
    for (int i = 0; i < CSR_PARTS; i++) {
        operand->part = CSR_INDPTR + i;
        if (!add_operand(procedure, operand, &spec->parts[i], error))
            return false;
        csr.parts[i] = operand->view;
    }
    return csr_check(&csr, error);
}

static bool bind_array(void *context, struct procedure *procedure, const char *path,
                       const msgpack_object *array, struct error *error)
{
    struct procedure_operand operand = {.source = OPERAND_GIVEN};
    struct array_spec dense;
    struct csr_spec sparse;

    (void)context;
    text_append(operand.path, sizeof operand.path, "%s", path);
    if (csr_is_meant(array))
        return csr_parse(array, &sparse, error) && add_sparse(procedure, &operand, &sparse, error);
    return array_parse(array, &dense, error) && add_operand(procedure, &operand, &dense, error);
}

static bool check_procedure(enum procedure_id id, const msgpack_object *args, struct error *error)
{
    struct procedure *procedure = procedure_read(id, args, bind_array, NULL, error);
    bool is_sound = procedure && procedure_check(procedure, error);

    procedure_free(procedure);
    return is_sound;
}

static bool check_job(const msgpack_object *job, struct error *error)
{
    static const struct devices devices = {
        .all = {{.id = "cpu0", .class = CLASS_CPU}, {.id = "gpu0", .class = CLASS_GPU}},
        .count = 2};
    struct document document;

    if (!document_parse(&document, job, &devices, error))
        return false;
    return document.is_procedure ? check_procedure(document.procedure, document.args, error)
                                 : check_call(document.op, &document.args->via.map, error);
}

void fuzz_job(const msgpack_object *job)
{
    struct error error = {0};

    fuzz_expect(check_job(job, &error), &error);
}
