#include "kernels/sparse/matrix.h"

#include "kernels/sparse/layout.h"
#include "kernels/sparse/turn.h"

#include <stdlib.h>

/* PoCL compiles a kernel again for a wider grid. */
#define SOLO_GRID_ITEMS 65534

/* Numbers of one width, so that it has no padding. */
struct matrix_key {
    struct csr_key source;
    int64_t dtype, format, partition, group_items, most_groups, is_transposed, holds_places;
    int64_t has_hubs;
    int64_t first_row, row_count;
};

/* Sliced ELL is the choice for every matrix, since it adapts to the rows slice by slice. */
static struct matrix_form settle(const struct device *device, const struct matrix_form *wish,
                                 int64_t rows)
{
    struct matrix_form form = *wish;

    if (form.format == FORMAT_AUTO)
        form.format = FORMAT_ELL;
    if (form.partition == PARTITION_AUTO)
        form.partition = PARTITION_NONZEROS;
    form.has_hubs &= form.format == FORMAT_ELL && form.group_items == 0 && walk_takes_hubs(device);
    form.group_items = (int)walk_group_items(device, form.group_items);
    if (form.most_groups == 0)
        form.most_groups = MATRIX_GROUPS;
    if (walk_is_solo(device))
        form.most_groups = MIN(form.most_groups, SOLO_GRID_ITEMS / form.group_items);
    if (form.row_count == 0)
        form.row_count = rows - form.first_row;
    return form;
}

static int64_t rows_of(const struct csr_source *source, const struct matrix_form *form)
{
    return form->is_transposed ? source->columns : source->rows;
}

static struct matrix_key key_of(const struct device *device, const struct csr_source *source,
                                const struct matrix_form *wish)
{
    struct matrix_form form = settle(device, wish, rows_of(source, wish));

    return (struct matrix_key){
        csr_key(source),  form.dtype,       form.format,        form.partition,
        form.group_items, form.most_groups, form.is_transposed, form.holds_places,
        form.has_hubs,    form.first_row,   form.row_count,
    };
}

const struct sparse_matrix *sparse_matrix_find(struct stay *stay, const struct csr_source *source,
                                               const struct matrix_form *form)
{
    struct matrix_key key = key_of(stay->device, source, form);

    return shelf_take(stay, &key, sizeof key);
}

const struct sparse_matrix *sparse_matrix_shelve(struct stay *stay, const struct csr_source *source,
                                                 const struct matrix_form *form,
                                                 struct sparse_matrix *matrix, struct error *error)
{
    struct matrix_key key = key_of(stay->device, source, form);
    cl_mem buffers[MATRIX_BUFFERS];
    struct goods goods = {.data = matrix, .free = free, .buffers = buffers};

    for (int i = 0; i < MATRIX_BUFFERS; i++)
        if (matrix->buffers[i])
            buffers[goods.buffer_count++] = matrix->buffers[i];
    return shelf_put(stay, &key, sizeof key, &goods, error);
}

void sparse_matrix_free(struct stay *stay, struct sparse_matrix *matrix)
{
    for (int i = 0; matrix && i < MATRIX_BUFFERS; i++)
        if (matrix->buffers[i])
            stay_free(stay, matrix->buffers[i]);
    free(matrix);
}

static bool upload(struct engine_call *call, const struct matrix_layout *layout,
                   struct sparse_matrix *matrix, struct error *error)
{
    for (int i = 0; i < MATRIX_BUFFERS; i++) {
        if (layout->bytes[i] == 0)
            continue;
        if (!(matrix->buffers[i] = stay_allocate(call->stay, layout->bytes[i], error)))
            return false;
        matrix->bytes += layout->bytes[i];
        if (layout->contents[i] && !engine_upload(call, matrix->buffers[i], 0, layout->contents[i],
                                                  layout->bytes[i], error))
            return false;
    }

    /* Other queues may use it as soon as it is on the shelf. */
    return engine_wait(call, error);
}

/* One allocation, which `free` frees. */
static struct sparse_matrix *describe(const struct matrix_layout *layout, size_t group_items,
                                      struct error *error)
{
    size_t work_bytes = layout->work.count * sizeof(uint64_t);
    struct sparse_matrix *matrix = malloc(sizeof *matrix + work_bytes);

    if (!matrix) {
        error_no_memory(error);
        return NULL;
    }
    *matrix = (struct sparse_matrix){
        .rows = layout->csr.rows,
        .columns = layout->csr.columns,
        .statistics = csr_statistics(&layout->csr),
        .format = layout->format,
        .partition = layout->partition,
        .group_items = group_items,
        .groups = layout->groups,
        .partial_bytes = layout->bytes[BUFFER_PARTIALS],
        .piece_groups = layout->piece_groups,
        .header = layout->header,
        .work = work_bytes > 0 ? memcpy(matrix + 1, layout->work.items, work_bytes) : NULL,
    };
    return matrix;
}

struct sparse_matrix *sparse_matrix_make(struct engine_call *call, const struct csr *csr,
                                         int64_t first_row, const struct matrix_form *form,
                                         struct error *error)
{
    const struct device *device = call->stay->device;
    struct matrix_form settled = settle(device, form, first_row + csr->rows);
    size_t items = (size_t)settled.group_items;
    struct matrix_layout layout = {
        .csr = *csr,
        .first_row = settled.first_row,
        .format = settled.format,
        .partition = settled.partition,
        .has_hubs = settled.has_hubs,
        .height = walk_is_solo(device) ? SOLO_HEIGHT : TEAM_HEIGHT,
        .teams = walk_is_solo(device) ? items : items / TEAM_HEIGHT,
        .most_groups = (size_t)settled.most_groups,
    };

    layout.csr.starts += settled.first_row - first_row;
    layout.csr.rows = settled.row_count;

    struct sparse_matrix *matrix =
        layout_make(&layout, error) ? describe(&layout, items, error) : NULL;
    if (matrix && !upload(call, &layout, matrix, error)) {
        sparse_matrix_free(call->stay, matrix);
        matrix = NULL;
    }
    layout_free(&layout);
    return matrix;
}

bool csr_read_form(struct csr *csr, int64_t *first_row, const struct csr_source *source,
                   const struct matrix_form *form, struct error *error)
{
    bool is_whole = form->is_transposed || form->holds_places;
    struct csr plain;

    *first_row = is_whole ? 0 : form->first_row;

    int64_t count = is_whole || form->row_count == 0 ? source->rows - *first_row : form->row_count;
    if (!csr_read(&plain, source, *first_row, count, form->dtype, error))
        return false;
    if (form->holds_places)
        csr_number_entries(&plain);
    if (!form->is_transposed) {
        *csr = plain;
        return true;
    }

    bool is_read = csr_transpose(csr, &plain, error);
    csr_free(&plain);
    return is_read;
}

const struct sparse_matrix *sparse_matrix_get(struct engine_call *call,
                                              const struct csr_source *source,
                                              const struct matrix_form *form, struct error *error)
{
    struct turn turn;
    int64_t first_row;
    struct csr csr;

    turn_take(&turn, source);

    const struct sparse_matrix *matrix = sparse_matrix_find(call->stay, source, form);
    if (!matrix && csr_read_form(&csr, &first_row, source, form, error)) {
        struct sparse_matrix *made = sparse_matrix_make(call, &csr, first_row, form, error);

        csr_free(&csr);
        matrix = made ? sparse_matrix_shelve(call->stay, source, form, made, error) : NULL;
    }
    turn_end(&turn);
    return matrix;
}
