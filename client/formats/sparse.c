#include "client/formats/sparse.h"

#include "client/formats/element.h"
#include "client/formats/walk.h"

#include <inttypes.h>

bool sparse_allocate(struct sparse *sparse, int64_t rows, int64_t columns, int64_t entries,
                     enum dtype dtype, array_allocator *allocate, void *context,
                     struct error *error)
{
    enum dtype index = MAX(MAX(rows, columns), entries) < INT32_MAX ? DTYPE_INT32 : DTYPE_INT64;

    *sparse = (struct sparse){.csr = {.rows = rows, .columns = columns}};
    for (int part = 0; part < CSR_PARTS; part++) {
        struct view *view = &sparse->csr.parts[part];
        int64_t count = part == SPARSE_INDPTR ? rows + 1 : entries;

        if (!view_dense(view, part == SPARSE_VALUES ? dtype : index, 1, &count, ORDER_C, error) ||
            !allocate(context, view, &sparse->memory[part], error))
            return false;
    }
    return true;
}

bool sparse_check(const struct sparse *sparse, struct error *error)
{
    const struct csr *csr = &sparse->csr;
    int64_t entries = csr->parts[SPARSE_VALUES].shape[0], previous = 0;

    if (!csr_check(csr, error))
        return false;
    for (int64_t row = 0; row <= csr->rows; row++) {
        int64_t start = sparse_row_start(sparse, row);

        if (start < previous || start > (row == 0 ? 0 : entries))
            return error_set(error, ERROR_BAD_INDEX,
                             "indptr[%" PRId64 "] is %" PRId64
                             ", but must rise from 0 to at most the %" PRId64 " entries",
                             row, start, entries);
        previous = start;
    }
    for (int64_t at = 0; at < previous; at++) {
        int64_t column = sparse_index(sparse, SPARSE_INDICES, at);

        if (column < 0 || column >= csr->columns)
            return error_set(error, ERROR_BAD_INDEX,
                             "indices[%" PRId64 "] is %" PRId64 ", but there are %" PRId64
                             " columns",
                             at, column, csr->columns);
    }
    return true;
}

bool sparse_scatter(const struct sparse *sparse, void *dense, struct error *error)
{
    enum dtype dtype = sparse_dtype(sparse);

    for (int64_t row = 0, at = 0; row < sparse->csr.rows; row++) {
        for (; at < sparse_row_start(sparse, row + 1); at++) {
            int64_t place = row * sparse->csr.columns + sparse_index(sparse, SPARSE_INDICES, at);
            long double complex value = element_get(dtype, sparse_values(sparse), at);
            long double complex previous = element_get(dtype, dense, place);

            if (!element_set(dtype, dense, place, previous == 0 ? value : previous + value, error))
                return error_context(error, "summing duplicate entries");
        }
    }
    return true;
}

bool sparse_gather(struct sparse *sparse, const struct view *matrix, const void *memory,
                   array_allocator *allocate, void *context, struct error *error)
{
    int64_t entries = 0, at = 0;

    for (struct walk walk = walk_start(matrix, ORDER_C); walk.remaining > 0; walk_step(&walk))
        entries += element_get(matrix->dtype, memory, walk.offset) != 0;
    if (!sparse_allocate(sparse, matrix->shape[0], matrix->shape[1], entries, matrix->dtype,
                         allocate, context, error))
        return false;
    for (struct walk walk = walk_start(matrix, ORDER_C); walk.remaining > 0; walk_step(&walk)) {
        long double complex value = element_get(matrix->dtype, memory, walk.offset);

        if (value != 0 && at < entries) {
            sparse_set_index(sparse, SPARSE_INDICES, at, walk.index[1]);
            if (!element_set(matrix->dtype, sparse_values(sparse), at++, value, error))
                return false;
        }
        sparse_set_index(sparse, SPARSE_INDPTR, walk.index[0] + 1, at);
    }
    return true;
}
