#include "proto/op.h"

#include "proto/ops/ops.h"
#include "proto/procedure.h"

#include <stdio.h>
#include <string.h>

const struct op *op_get(enum op_id id)
{
    return &op_table[id];
}

bool op_find(const char *name, size_t length, enum op_id *id, struct error *error)
{
    for (*id = 0; *id < OP_COUNT; ++*id)
        if (text_equals(name, length, op_table[*id].name))
            return true;

    char known[LIMIT_ERROR_BYTES] = "";
    for (size_t i = 0; i < OP_COUNT; i++)
        text_append(known, sizeof known, "%s%s", i ? ", " : "", op_table[i].name);
    for (enum procedure_id procedure = 0; procedure < PROCEDURE_COUNT; procedure++)
        if (procedure != PROCEDURE_SPMV) /* BLAS has that name too */
            text_append(known, sizeof known, ", %s", procedure_get(procedure)->name);
    return error_set(error, ERROR_UNKNOWN_OP, "unknown operation \"%.*s\"; the operations are %s",
                     (int)MIN(length, 64), name, known);
}

int op_operand_index(const struct op *op, const char *name, size_t length)
{
    for (int i = 0; i < op->operand_count; i++)
        if (!op->operands[i].is_value && text_equals(name, length, op->operands[i].name))
            return i;
    return -1;
}

const struct param_spec *op_param(const struct op *op, const char *name, size_t length,
                                  struct error *error)
{
    for (size_t i = 0; op->params[i]; i++)
        if (text_equals(name, length, op->params[i]->name))
            return op->params[i];

    char known[LIMIT_ERROR_BYTES / 2] = "";
    for (int i = 0; i < op->operand_count && !op->operands[i].is_value; i++)
        text_append(known, sizeof known, "%s%s", i ? ", " : "", op->operands[i].name);
    for (size_t i = 0; op->params[i]; i++)
        text_append(known, sizeof known, ", %s", op->params[i]->name);
    error_format(error, ERROR_BAD_ARGUMENT, "%s has no argument \"%.*s\"; it takes %s", op->name,
                 (int)MIN(length, 64), name, known);
    return NULL;
}

int op_axis(const struct op *op, int operand, int dimension)
{
    return (int)(strchr(op->axes, op->operands[operand].axes[dimension]) - op->axes);
}

int call_matrix(const struct call *call)
{
    const struct op *op = op_get(call->op);

    for (int i = 0; i < op->operand_count; i++)
        if (!op->operands[i].axes[0] && !op->operands[i].is_value)
            return i;
    return -1;
}

bool call_is_level3(const struct call *call)
{
    const struct op *op = op_get(call->op);

    return op->computes && op->operand_count > 1 &&
           (strlen(op->operands[0].axes) > 1 || strlen(op->operands[1].axes) > 1);
}

void call_measure(const struct call *call, int64_t *extents)
{
    const struct op *op = op_get(call->op);

    for (int i = 0; i < op->operand_count; i++)
        for (int dimension = 0; op->operands[i].axes[dimension]; dimension++)
            extents[op_axis(op, i, dimension)] = call->operands[i].view.shape[dimension];
}

/* Checking */

static bool check_dtype(const struct call *call, struct error *error)
{
    const struct op *op = op_get(call->op);
    char known[LIMIT_ERROR_BYTES / 2] = "";

    if (op->dtypes & 1U << call->dtype)
        return true;
    for (enum dtype dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (op->dtypes & 1U << dtype)
            text_append(known, sizeof known, "%s%s", known[0] ? ", " : "", dtype_name(dtype));
    if (dtype_is_complex(call->dtype) && op->for_complex)
        text_append(known, sizeof known, "; for complex arrays, use %s", op->for_complex);
    return error_set(error, ERROR_BAD_TYPE, "%s is %s, but the types are %s", op->operands[0].name,
                     dtype_name(call->dtype), known);
}

static bool check_call(struct call *call, struct error *error)
{
    static bool (*const checks[FAMILY_COUNT])(struct call *, struct error *) = {
        [FAMILY_GEMM] = check_gemm,
        [FAMILY_BATCH] = check_gemm,
        [FAMILY_TRANSPOSE] = check_transpose,
        [FAMILY_MAP] = check_map,
        [FAMILY_REDUCE] = check_reduce,
        [FAMILY_GEMV] = check_gemv,
        [FAMILY_TRMV] = check_triangular_vector,
        [FAMILY_TRSV] = check_triangular_vector,
        [FAMILY_GER] = check_ger,
        [FAMILY_SYMM] = check_symm,
        [FAMILY_SYRK] = check_syrk,
        [FAMILY_TRMM] = check_triangular_matrix,
        [FAMILY_TRSM] = check_triangular_matrix,
    };

    call->dtype = call->operands[0].view.dtype;
    return check_given(call, 0, error) && check_dtype(call, error) && check_params(call, error) &&
           checks[call_family(call)](call, error);
}

bool call_check(struct call *call, struct error *error)
{
    if (!check_call(call, error))
        return error_context(error, "%s", op_get(call->op)->name);
    call_measure(call, call->extents);
    call->is_idle |= view_count(&call->operands[call_output(call)].view) == 0;
    return true;
}

/* Costs */

/* An empty sum counts too, as it still scales its output. */
static double multiply_adds(const struct call *call)
{
    const struct op *op = op_get(call->op);
    const struct form *form = &call->form;
    int64_t extents[LIMIT_AXES] = {0};
    double count = 1;

    call_measure(call, extents);
    if (call_matrix(call) < 0) {
        for (size_t axis = 0; op->axes[axis]; axis++)
            count *= (double)MAX(extents[axis], 1);
        return count;
    }

    /* For each stored element: how many factors or triangles, and how many columns of them. */
    bool is_mirrored =
        form->structure == STRUCTURE_SYMMETRIC || form->structure == STRUCTURE_HERMITIAN;
    if (is_mirrored && op->operand_count == 3)
        count = 2;
    if (call_is_level3(call))
        count *= (double)MAX(extents[1], 1);
    return count * MAX(form_count(form), (double)MAX(form->rows, 1));
}

double call_work(const struct call *call)
{
    if (!op_get(call->op)->computes)
        return 2.0 * (double)dtype_size(call->dtype) * multiply_adds(call);
    return (dtype_is_complex(call->dtype) ? 8 : 2) * multiply_adds(call);
}

double call_traffic(const struct call *call)
{
    int matrix = call_matrix(call);
    double bytes = 0;

    for (int i = 0; i <= call_output(call); i++) {
        const struct operand *operand = &call->operands[i];
        double count = i == matrix ? form_count(&call->form) : (double)view_count(&operand->view);

        bytes += (operand->access == ACCESS_UPDATE ? 2 : 1) * count *
                 (double)dtype_size(operand->view.dtype);
    }
    return bytes;
}

bool call_needs_doubles(const struct call *call)
{
    return (call->op != OP_TRANSPOSE && dtype_is_double(call->dtype)) || call->op == OP_DSDOT ||
           call->op == OP_SDSDOT;
}

int call_kind(const struct call *call)
{
    return ((int)call->op * DTYPE_COUNT + (int)call->dtype) * PRECISION_COUNT +
           call->params.precision;
}

struct phrase call_kind_name(int kind)
{
    struct phrase name;

    snprintf(name.text, sizeof name.text, "%s/%s/%s",
             op_table[kind / PRECISION_COUNT / DTYPE_COUNT].name,
             dtype_name(kind / PRECISION_COUNT % DTYPE_COUNT),
             precision_names[kind % PRECISION_COUNT]);
    return name;
}
