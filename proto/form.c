#include "proto/form.h"

#include "proto/macros.h"

struct layout form_layout(const struct form *form, const struct view *view)
{
    int64_t step = view->strides[0];
    struct layout layout = {view->offset, step, view->strides[1], 0, 0};

    if (form->storage == STORAGE_BAND) {
        layout.offset += form->anchor * step;
        layout.column_stride -= step;
    } else if (form->storage == STORAGE_PACKED) {
        layout.column_stride = form->anchor * step;
        layout.column_bend = form->growth * step;
    }
    if (form->is_transposed)
        return (struct layout){layout.offset, layout.column_stride, step, layout.column_bend, 0};
    return layout;
}

struct form form_general(int64_t rows, int64_t columns)
{
    return (struct form){.rows = rows, .columns = columns, .below = rows - 1, .above = columns - 1};
}

static double triangle(int64_t side)
{
    return side > 0 ? (double)side * (double)(side + 1) / 2 : 0;
}

/* How many elements have j - i > limit. */
static double count_above(int64_t rows, int64_t columns, int64_t limit)
{
    int64_t side = columns - 1 - limit;

    return triangle(side) - triangle(side - rows) - triangle(side - columns) +
           triangle(side - rows - columns);
}

double form_count(const struct form *form)
{
    return (double)form->rows * (double)form->columns -
           count_above(form->rows, form->columns, form->above) -
           count_above(form->columns, form->rows, form->below);
}

void form_transpose(struct form *form, struct view *view)
{
    struct form old = *form;

    form->rows = old.columns;
    form->columns = old.rows;
    form->below = old.above;
    form->above = old.below;
    form->is_upper = !old.is_upper;
    if (form->storage == STORAGE_FULL)
        *view = view_transposed(view);
    else
        form->is_transposed = !old.is_transposed;
}

/* `form` is narrowed already. Keeps the block's columns, and the diagonals that cross it. */
static void narrow_band(struct form *form, struct view *view, struct range rows,
                        struct range columns)
{
    int64_t top = form->anchor + rows.start - columns.start - form->above;
    int64_t diagonals = MAX(form->below + form->above + 1, 0);

    view_narrow(view, 0, diagonals > 0 ? top : 0, diagonals);
    view_narrow(view, 1, columns.start, columns.count);
    form->anchor = form->above;
}

/* Keeps everything from the block's first element to its last. */
static void narrow_packed(struct form *form, struct view *view, struct range rows,
                          struct range columns)
{
    struct layout layout = {0, 1, form->anchor, 0, form->growth};
    int64_t first = layout_at(&layout, rows.start, columns.start);
    int64_t last =
        layout_at(&layout, rows.start + rows.count - 1, columns.start + columns.count - 1);

    view_narrow(view, 0, first, rows.count > 0 && columns.count > 0 ? last - first + 1 : 0);
    form->anchor += columns.start * form->growth;
}

static void narrow_as_stored(struct form *form, struct view *view, struct range rows,
                             struct range columns)
{
    int64_t shift = columns.start - rows.start;

    if (shift != 0 || rows.count != columns.count) {
        form->structure = STRUCTURE_GENERAL;
        form->is_unit = false;
    }
    form->rows = rows.count;
    form->columns = columns.count;
    form->below = MIN(form->below + shift, rows.count - 1);
    form->above = MIN(form->above - shift, columns.count - 1);
    if (form->storage == STORAGE_BAND) {
        narrow_band(form, view, rows, columns);
    } else if (form->storage == STORAGE_PACKED) {
        narrow_packed(form, view, rows, columns);
    } else {
        view_narrow(view, 0, rows.start, rows.count);
        view_narrow(view, 1, columns.start, columns.count);
    }
}

void form_narrow(struct form *form, struct view *view, struct range rows, struct range columns)
{
    bool is_transposed = form->is_transposed;

    if (is_transposed)
        form_transpose(form, view);
    narrow_as_stored(form, view, is_transposed ? columns : rows, is_transposed ? rows : columns);
    if (is_transposed)
        form_transpose(form, view);
}

struct view form_largest_view(const struct form *form, const struct view *view, int64_t rows,
                              int64_t columns)
{
    int64_t height = form->is_transposed ? columns : rows;
    int64_t width = form->is_transposed ? rows : columns;
    int64_t all = form->is_transposed ? form->rows : form->columns;
    int64_t pitch = form->anchor + MAX(form->growth, 0) * all;
    struct view largest = *view;

    if (form->storage == STORAGE_PACKED) {
        largest.shape[0] = MIN(view->shape[0], (width - 1) * pitch + height);
        return largest;
    }
    largest.shape[0] = form->storage == STORAGE_BAND ? MIN(view->shape[0], height + width) : height;
    largest.shape[1] = width;
    return largest;
}
