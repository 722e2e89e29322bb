#include "client/cli/held.h"

#include "client/formats/element.h"
#include "client/lib/views.h"

#include <stdio.h>
#include <stdlib.h>

#define CORNER ((int64_t)3) /* rows and columns shown at each end of a long dimension */
#define LONGEST_WHOLE 8

static enum array_order order_of(const struct view *view)
{
    return view_is_dense(view, ORDER_F) && !view_is_dense(view, ORDER_C) ? ORDER_F : ORDER_C;
}

bool held_allocate(struct held *held, struct client *client, const struct view *view,
                   enum place place, struct error *error)
{
    uint64_t size = view_bytes(view);
    struct hcd_error cause;

    *held = (struct held){.view = *view};
    if (place == PLACE_PLAIN || (place == PLACE_BY_SIZE && size <= LIMIT_SMALL_ARRAY_BYTES)) {
        held->memory = calloc(MAX(size, 1), 1);
        return held->memory || error_set(error, ERROR_OUT_OF_MEMORY, "no memory for an array of %s",
                                         text_bytes(size).text);
    }
    if (!client_connect(client, error))
        return false;
    held->array = hcd_array_create(client->hcd, (enum hcd_dtype)view->dtype, view->rank,
                                   view->shape, (enum hcd_order)order_of(view), &cause);
    held->memory = hcd_array_view(held->array).data;
    return held->array || client_failed(&cause, error);
}

void held_flatten(struct held *held)
{
    struct view *view = &held->view;

    if (view->rank == 2 && view->shape[1] != 1 && view->shape[0] == 1)
        *view = view_transposed(view);
    if (view->rank == 2 && view->shape[1] == 1)
        view->rank = 1;
}

bool held_copy(struct held *copy, struct client *client, const struct held *held, enum dtype dtype,
               enum place place, struct error *error)
{
    enum array_order order = order_of(&held->view);
    struct hcd_lease *lease;
    struct view dense;

    if (!view_dense(&dense, dtype, held->view.rank, held->view.shape, order, error) ||
        !held_allocate(copy, client, &dense, place, error) || !held_lock(held, &lease, error))
        return false;

    bool copied = element_convert(&held->view, held->memory, dtype, order, copy->memory, error);
    hcd_release(lease, NULL);
    return copied;
}

bool held_convert(struct held *held, struct client *client, enum dtype dtype, enum place place,
                  struct error *error)
{
    struct held copy = {0};
    bool copied = held_copy(&copy, client, held, dtype, place, error);
    struct held old = *held;

    *held = copy;
    held_close(&old);
    return copied;
}

void held_close(struct held *held)
{
    if (held->array)
        hcd_array_close(held->array);
    else
        free(held->memory);
    *held = (struct held){0};
}

struct hcd_view held_export(const struct held *held)
{
    return view_export(&held->view, held->memory, held->array);
}

struct held held_borrow(const struct hcd_view *view)
{
    struct held held = {
        .view = {.dtype = (enum dtype)view->dtype, .rank = view->rank, .offset = view->offset},
        .memory = view->data,
        .array = view->array,
        .is_named = view->array != NULL,
    };

    memcpy(held.view.shape, view->shape, sizeof view->shape);
    memcpy(held.view.strides, view->strides, sizeof view->strides);
    return held;
}

bool held_lock(const struct held *held, struct hcd_lease **lease, struct error *error)
{
    struct hcd_error cause;

    *lease = held->is_named ? hcd_acquire(held_export(held), HCD_READ, &cause) : NULL;
    return *lease || !held->is_named || client_failed(&cause, error);
}

bool held_add_value(struct held *held, struct client *client, bool is_stored, struct hcd_job *job,
                    const char *name, struct error *error)
{
    if (held->is_named && !held_convert(held, client, held->view.dtype, PLACE_BY_SIZE, error))
        return false;

    struct hcd_view value = held_export(held);
    if (is_stored)
        value.array = NULL; /* a stored job writes no array but a persistent one */
    hcd_job_input(job, name, value);
    return true;
}

/* Printing */

static bool is_elided(int64_t index, int64_t length)
{
    return length > LONGEST_WHOLE && index == CORNER;
}

static int64_t next_shown(int64_t index, int64_t length)
{
    return is_elided(index, length) ? length - CORNER : index + 1;
}

static struct phrase cell_text(const struct view *matrix, const char *memory, int64_t row,
                               int64_t column)
{
    int64_t index = matrix->offset + row * matrix->strides[0] + column * matrix->strides[1];
    struct phrase cell = {"..."};

    if (is_elided(row, matrix->shape[0]) || is_elided(column, matrix->shape[1]))
        return cell;

    long double complex value = element_get(matrix->dtype, memory, index);
    if (dtype_is_complex(matrix->dtype))
        snprintf(cell.text, sizeof cell.text, "%.6Lg%+.6Lgj", creall(value), cimagl(value));
    else if (dtype_kind(matrix->dtype) == KIND_FLOAT)
        snprintf(cell.text, sizeof cell.text, "%.6Lg", creall(value));
    else
        cell = element_text(matrix->dtype, memory, index);
    return cell;
}

void held_print(const struct held *held, const char *name)
{
    struct view matrix = held->view;
    int width = 0;

    printf("%s: %s %s\n", name, dtype_name(matrix.dtype), view_shape_text(&matrix).text);
    if (matrix.rank > 2 || view_count(&matrix) == 0)
        return;
    for (; matrix.rank < 2; matrix.rank++)
        matrix.shape[matrix.rank] = matrix.strides[matrix.rank] = 1;
    if (held->view.rank == 1)
        matrix = view_transposed(&matrix);

    int64_t rows = matrix.shape[0], columns = matrix.shape[1];
    for (int64_t i = 0; i < rows; i = next_shown(i, rows))
        for (int64_t j = 0; j < columns; j = next_shown(j, columns))
            width = MAX(width, (int)strlen(cell_text(&matrix, held->memory, i, j).text));
    for (int64_t i = 0; i < rows; i = next_shown(i, rows)) {
        for (int64_t j = 0; j < columns; j = next_shown(j, columns))
            printf("  %*s", width, cell_text(&matrix, held->memory, i, j).text);
        putchar('\n');
    }
}
