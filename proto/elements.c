#include "proto/elements.h"

#include <stdlib.h>
#include <string.h>

/* Keeps the strides descending. */
static void insert_dimension(struct view *view, int64_t length, int64_t stride)
{
    int at = view->rank++;

    for (; at > 0 && view->strides[at - 1] < stride; at--) {
        view->shape[at] = view->shape[at - 1];
        view->strides[at] = view->strides[at - 1];
    }
    view->shape[at] = length;
    view->strides[at] = stride;
}

struct view elements_in_order(const struct view *view)
{
    struct view sorted = {.dtype = view->dtype, .offset = view->offset};

    if (view_count(view) == 0)
        return (struct view){.dtype = view->dtype, .rank = 1, .strides = {1}};
    for (int i = 0; i < view->rank; i++) {
        if (view->shape[i] == 1 || view->strides[i] == 0)
            continue;
        sorted.offset += MIN(0, (view->shape[i] - 1) * view->strides[i]);
        insert_dimension(&sorted, view->shape[i], llabs(view->strides[i]));
    }

    struct view merged = {view->dtype, 1, sorted.offset, {1}, {1}};
    for (int i = 0; i < sorted.rank; i++) {
        bool goes_on = i == 0 || sorted.strides[i - 1] == sorted.shape[i] * sorted.strides[i];

        if (!goes_on)
            merged.shape[merged.rank++] = 1;
        merged.shape[merged.rank - 1] *= sorted.shape[i];
        merged.strides[merged.rank - 1] = sorted.strides[i];
    }
    return merged;
}

/* The part of the view's innermost dimension that begins with some element. */
struct row {
    int64_t offset, stride, count;
};

static struct row row_at(const struct view *view, int64_t index, int64_t most)
{
    struct row row = {view->offset, 1, 1};

    for (int i = view->rank - 1; i >= 0; index /= view->shape[i--]) {
        int64_t place = index % view->shape[i];

        row.offset += place * view->strides[i];
        if (i == view->rank - 1) {
            row.stride = view->strides[i];
            row.count = MIN(view->shape[i] - place, most);
        }
    }
    return row;
}

static void copy_row(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                     int64_t count, int64_t width)
{
    if (to_stride == 1 && from_stride == 1) {
        memcpy(to, from, count * width);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride * width, from + i * from_stride * width, width);
}

void elements_gather(const struct view *view, const char *memory, uint64_t start, size_t size,
                     char *run)
{
    int64_t width = (int64_t)dtype_size(view->dtype), count = (int64_t)size / width;

    for (int64_t done = 0; done < count;) {
        struct row row = row_at(view, (int64_t)start / width + done, count - done);

        copy_row(run + done * width, 1, memory + row.offset * width, row.stride, row.count, width);
        done += row.count;
    }
}

void elements_scatter(const struct view *view, char *memory, uint64_t start, size_t size,
                      const char *run)
{
    int64_t width = (int64_t)dtype_size(view->dtype), count = (int64_t)size / width;

    for (int64_t done = 0; done < count;) {
        struct row row = row_at(view, (int64_t)start / width + done, count - done);

        copy_row(memory + row.offset * width, row.stride, run + done * width, 1, row.count, width);
        done += row.count;
    }
}
