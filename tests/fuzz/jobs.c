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

static bool check_call(const msgpack_object *job, struct error *error)
{
    static const struct devices devices = {
        .all = {{.id = "cpu0", .class = CLASS_CPU}, {.id = "gpu0", .class = CLASS_GPU}},
        .count = 2};
    struct document document;

    if (!document_parse(&document, job, &devices, error))
        return false;
    for (int i = 0; i < op_get(document.call.op)->operand_count; i++) {
        const struct array_spec *spec = &document.operands[i].spec;
        struct operand *operand = &document.call.operands[i];

        if (!spec->map)
            continue;
        if (!view_of(spec, &operand->view, error))
            return false;
        operand->array = spec->form == ARRAY_REF ? REF_ARRAY : (uint64_t)i + 1;
    }
    return call_check(&document.call, error);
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

void fuzz_job(const msgpack_object *job)
{
    const msgpack_object *op = value_get(job, "op"), *args = value_get(job, "args");
    struct error error = {0};
    enum procedure_id id;

    if (op && op->type == MSGPACK_OBJECT_STR &&
        procedure_find(op->via.str.ptr, op->via.str.size, args, &id))
        fuzz_expect(check_procedure(id, args, &error), &error);
    else
        fuzz_expect(check_call(job, &error), &error);
}
