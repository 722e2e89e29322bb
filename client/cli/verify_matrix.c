#include "client/cli/verify_matrix.h"

#include <inttypes.h>
#include <stdio.h>

struct matrix matrix_of(const struct view *view, const struct form *form, const char *memory)
{
    struct view plane = view->rank == 3 ? view_matrix(view) : *view;
    struct matrix matrix = {.dtype = view->dtype, .memory = memory, .rank = view->rank};

    for (; plane.rank < 2; plane.rank++)
        plane.shape[plane.rank] = plane.strides[plane.rank] = 1;
    matrix.form = form ? *form : form_general(plane.shape[0], plane.shape[1]);
    matrix.layout = form_layout(&matrix.form, &plane);
    return matrix;
}

struct matrix matrix_filled(int64_t rows, int64_t columns, const double *value)
{
    return (struct matrix){
        .form = form_general(rows, columns), .dtype = DTYPE_FLOAT64, .memory = (const char *)value};
}

struct matrix matrix_transposed(struct matrix matrix, bool conjugates)
{
    struct layout old = matrix.layout;

    matrix.form = form_general(matrix.form.columns, matrix.form.rows);
    matrix.layout = (struct layout){old.offset, old.column_stride, old.row_stride, 0, 0};
    matrix.is_conjugated ^= conjugates;
    return matrix;
}

struct range matrix_span(const struct matrix *matrix, int64_t row)
{
    const struct form *form = &matrix->form;
    int64_t mirrored = matrix_is_mirrored(matrix) ? MAX(form->below, form->above) : -1;
    int64_t start = MAX(row - MAX(form->below, mirrored), 0);
    int64_t end = MIN(row + MAX(form->above, mirrored) + 1, form->columns);

    return (struct range){start, MAX(end - start, 0)};
}

struct phrase matrix_place(const struct matrix *matrix, int64_t i, int64_t j)
{
    bool is_image = matrix_is_mirrored(matrix) && !form_references(&matrix->form, i, j);
    bool swaps = matrix->is_transposed != is_image;
    struct phrase place;

    snprintf(place.text, sizeof place.text, "%s", matrix->name);
    if (matrix->rank == 1)
        text_append(place.text, sizeof place.text, "[%" PRId64 "]", i);
    else if (matrix->rank > 1)
        text_append(place.text, sizeof place.text, "[%" PRId64 ", %" PRId64 "]", swaps ? j : i,
                    swaps ? i : j);
    return place;
}
