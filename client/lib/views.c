#include "client/lib/views.h"

#include "client/lib/shared.h"
#include "proto/array.h"
#include "proto/value.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#define SAME(name) ((int)HCD_##name == (int)DTYPE_##name)
static_assert(SAME(BOOL) && SAME(INT8) && SAME(INT16) && SAME(INT32) && SAME(INT64) &&
                  SAME(UINT8) && SAME(UINT16) && SAME(UINT32) && SAME(UINT64) && SAME(FLOAT16) &&
                  SAME(FLOAT32) && SAME(FLOAT64) && SAME(COMPLEX64) && SAME(COMPLEX128) &&
                  SAME(BFLOAT16) && HCD_BFLOAT16 + 1 == DTYPE_COUNT,
              "enum hcd_dtype must mirror enum dtype");
static_assert(HCD_MAX_RANK == LIMIT_RANK, "a public view must hold every dimension");

#define RANK_OF_BAD_SLICE (-1)

static bool is_dtype(enum hcd_dtype dtype)
{
    return (unsigned)dtype < DTYPE_COUNT;
}

const char *hcd_dtype_name(enum hcd_dtype dtype)
{
    return is_dtype(dtype) ? dtype_name((enum dtype)dtype) : NULL;
}

size_t hcd_dtype_size(enum hcd_dtype dtype)
{
    return is_dtype(dtype) ? dtype_size((enum dtype)dtype) : 0;
}

struct hcd_view hcd_vector(enum hcd_dtype dtype, int64_t length, const void *data)
{
    return (struct hcd_view){
        .dtype = dtype, .rank = 1, .shape = {length}, .strides = {1}, .data = (void *)data};
}

struct hcd_view hcd_matrix(enum hcd_dtype dtype, int64_t rows, int64_t columns, const void *data)
{
    return (struct hcd_view){.dtype = dtype,
                             .rank = 2,
                             .shape = {rows, columns},
                             .strides = {MAX(columns, 1), 1},
                             .data = (void *)data};
}

struct hcd_view hcd_transposed(struct hcd_view view)
{
    struct hcd_view transposed = view;

    for (int i = 0; i < view.rank && view.rank <= HCD_MAX_RANK; i++) {
        transposed.shape[i] = view.shape[view.rank - 1 - i];
        transposed.strides[i] = view.strides[view.rank - 1 - i];
    }
    return transposed;
}

struct hcd_view hcd_slice(struct hcd_view view, int dimension, int64_t start, int64_t count)
{
    int64_t shift;

    if (dimension < 0 || dimension >= MIN(view.rank, HCD_MAX_RANK) || start < 0 || count < 0 ||
        start > view.shape[dimension] || count > view.shape[dimension] - start ||
        __builtin_mul_overflow(count ? start : 0, view.strides[dimension], &shift) ||
        __builtin_add_overflow(view.offset, shift, &view.offset))
        view.rank = RANK_OF_BAD_SLICE;
    else
        view.shape[dimension] = count;
    return view;
}

/* Plain memory has no known ends, so the view is checked as if amid the largest array. */
static bool import_plain(const struct hcd_view *given, struct view *view, char **memory,
                         struct error *error)
{
    int64_t size = (int64_t)dtype_size(view->dtype);

    view->offset = LIMIT_ARRAY_BYTES / 2 / size;
    if (!view_check(view, LIMIT_ARRAY_BYTES, error))
        return false;
    if (given->offset < -view->offset || given->offset > view->offset)
        return error_set(error, ERROR_BAD_SHAPE, "the offset %lld is out of range",
                         (long long)given->offset);
    if (!given->data && view_count(view) > 0)
        return error_set(error, ERROR_BAD_ARGUMENT, "the view's data is NULL");
    view->offset = 0;
    *memory = given->data ? (char *)given->data + given->offset * size : NULL;
    return true;
}

bool view_import(const struct hcd_view *given, struct view *view, char **memory,
                 struct error *error)
{
    if (!is_dtype(given->dtype))
        return error_set(error, ERROR_BAD_TYPE, "there is no type numbered %d", given->dtype);
    if (given->rank == RANK_OF_BAD_SLICE)
        return error_set(error, ERROR_BAD_SHAPE, "the view is a slice that was out of range");
    *view = (struct view){
        .dtype = (enum dtype)given->dtype, .rank = given->rank, .offset = given->offset};
    memcpy(view->shape, given->shape, sizeof view->shape);
    memcpy(view->strides, given->strides, sizeof view->strides);
    if (!given->array)
        return import_plain(given, view, memory, error);

    const struct view *whole = &given->array->whole;
    if (view->dtype != whole->dtype)
        return error_set(error, ERROR_BAD_TYPE, "the array is %s, not %s", dtype_name(whole->dtype),
                         dtype_name(view->dtype));
    *memory = given->array->memory;
    return view_check(view, view_bytes(whole), error);
}

struct hcd_view view_export(const struct view *view, void *memory, struct hcd_array *array)
{
    struct hcd_view exported = {.dtype = (enum hcd_dtype)view->dtype,
                                .rank = view->rank,
                                .offset = view->offset,
                                .data = memory,
                                .array = array};

    memcpy(exported.shape, view->shape, sizeof exported.shape);
    memcpy(exported.strides, view->strides, sizeof exported.strides);
    return exported;
}

static bool leans_to_columns(const struct view *view)
{
    return view->rank > 1 && llabs(view->strides[0]) < llabs(view->strides[view->rank - 1]);
}

struct view view_compacted(const struct view *view)
{
    struct view dense;
    struct error impossible;
    bool fits = view_dense(&dense, view->dtype, view->rank, view->shape,
                           leans_to_columns(view) ? ORDER_F : ORDER_C, &impossible);

    assert(fits);
    return dense;
}

static void copy_from_depth(const struct view *to, char *target, const struct view *from,
                            const char *source, int depth, int64_t size)
{
    if (depth == to->rank) {
        memcpy(target, source, size);
    } else if (depth == to->rank - 1 && to->strides[depth] == 1 && from->strides[depth] == 1) {
        memcpy(target, source, to->shape[depth] * size);
    } else {
        for (int64_t i = 0; i < to->shape[depth]; i++)
            copy_from_depth(to, target + i * to->strides[depth] * size, from,
                            source + i * from->strides[depth] * size, depth + 1, size);
    }
}

void view_copy(const struct view *to, char *target, const struct view *from, const char *source)
{
    int64_t size = (int64_t)dtype_size(to->dtype);
    bool flips = leans_to_columns(to);
    struct view into = flips ? view_transposed(to) : *to;
    struct view out_of = flips ? view_transposed(from) : *from;

    if (view_count(to) == 0)
        return;
    target += to->offset * size;
    source += from->offset * size;
    if (view_is_dense(&into, ORDER_C) && view_is_dense(&out_of, ORDER_C))
        memcpy(target, source, view_bytes(to));
    else
        copy_from_depth(&into, target, &out_of, source, 0, size);
}

bool view_pack_inline(const struct view *view, const char *memory, msgpack_packer *packer,
                      struct error *error)
{
    struct view dense = view_compacted(view);
    uint64_t size = view_bytes(&dense);
    char *gathered = NULL;

    if (size > UINT32_MAX)
        return error_set(error, ERROR_TOO_LARGE, "an array of %s is too large to go inline",
                         text_bytes(size).text);
    if (size > 0 && !view_equals(&dense, view)) {
        if (!(gathered = malloc(size)))
            return error_no_memory(error);
        view_copy(&dense, gathered, view, memory);
    }
    msgpack_pack_map(packer, array_layout_fields(&dense) + 1);
    array_pack_layout(packer, &dense);
    pack_text(packer, "data");
    pack_bytes(packer, gathered ? gathered : memory, size);
    free(gathered);
    return true;
}
