#include "scheduler/plans/spmv/matrix.h"

#include <inttypes.h>

static bool check_part(const struct view *view, const char *name, const char *part,
                       bool holds_indices, struct error *error)
{
    enum dtype_kind kind = dtype_kind(view->dtype);

    if (view->rank != 1)
        return error_set(error, ERROR_BAD_SHAPE, "%s.%s must be a vector, not %s", name, part,
                         view_shape_text(view).text);
    /* An empty list in a document reads as float64. */
    if (holds_indices && kind != KIND_INT && kind != KIND_UINT && view->shape[0] > 0)
        return error_set(error, ERROR_BAD_TYPE, "%s.%s must hold integers, not %s", name, part,
                         dtype_name(view->dtype));
    return true;
}

bool matrix_operands_check(struct procedure *procedure, int first, const char *name,
                           struct error *error)
{
    struct procedure_operand *parts = &procedure->operands[first];

    if (parts->part != CSR_INDPTR)
        return error_set(error, ERROR_BAD_TYPE, "%s must be a sparse matrix, not a dense array",
                         name);

    const struct view *indptr = &parts[0].view, *indices = &parts[1].view, *values = &parts[2].view;
    if (!check_part(indptr, name, "indptr", true, error) ||
        !check_part(indices, name, "indices", true, error) ||
        !check_part(values, name, "values", false, error))
        return false;
    if (MAX(parts->rows, parts->columns) > LIMIT_SPARSE_SIZE)
        return error_set(error, ERROR_TOO_LARGE,
                         "%s is %" PRId64 "x%" PRId64 ", but a sparse matrix has at most %" PRId64
                         " rows and columns",
                         name, parts->rows, parts->columns, LIMIT_SPARSE_SIZE);
    if (indptr->shape[0] != parts->rows + 1)
        return error_set(error, ERROR_BAD_SHAPE,
                         "%s.indptr has %" PRId64 " elements, but %" PRId64 " rows need %" PRId64,
                         name, indptr->shape[0], parts->rows, parts->rows + 1);
    if (indices->shape[0] != values->shape[0])
        return error_set(error, ERROR_BAD_SHAPE,
                         "%s.indices has %" PRId64 " elements, but %s.values has %" PRId64, name,
                         indices->shape[0], name, values->shape[0]);
    for (int i = 0; i < 3; i++)
        parts[i].is_shelved = true;
    return true;
}

/* The terms follow from the rules by which kernels/sparse/ lays a matrix out. */
uint64_t matrix_demand(const struct matrix_form *form, int64_t rows, int64_t entries,
                       uint64_t *largest_bytes)
{
    uint64_t word = sizeof(uint32_t);
    uint64_t value = form->holds_places ? word : dtype_size(form->dtype);
    uint64_t count = (uint64_t)entries, lines = (uint64_t)rows + 1;
    uint64_t padding = MIN(32 * count, count / 4 + lines / 4 + 8192);
    uint64_t values = count * value, columns = count * word, starts = 0;
    uint64_t hubs = form->has_hubs ? count / MATRIX_ENTRIES_FOR_A_HUB : 0;
    uint64_t plan = KIB + count / 4, partials = count / 2;

    if (form->format == FORMAT_DIAGONAL) {
        values = lines * value;
        columns = plan = partials = 0;
    } else if (form->format == FORMAT_CSR || form->format == FORMAT_COO) {
        starts = (form->format == FORMAT_CSR ? lines : count) * word;
        plan += 4 * count + 2 * lines;
    } else {
        /* A slice of diagonals has more in the plan, but saves more than that in columns. */
        values += padding * value;
        columns += padding * word;
        plan += 7 * lines + hubs * word;
        partials += hubs * value;
    }
    if (largest_bytes)
        *largest_bytes = MAX(MAX(values, starts), plan + columns);
    return values + columns + starts + plan + partials;
}
