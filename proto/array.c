#include "proto/array.h"

#include "proto/half.h"
#include "proto/value.h"

#include <inttypes.h>
#include <string.h>

static bool is_list(const msgpack_object *value)
{
    return value->type == MSGPACK_OBJECT_ARRAY;
}

static bool parse_order(const msgpack_object *map, enum array_order *order, struct error *error)
{
    const msgpack_object *value = value_get(map, "order");
    int index = 0;

    if (value && !value_choice(value, "order", (const char *[]){"C", "F", NULL}, &index, error))
        return false;
    *order = index ? ORDER_F : ORDER_C;
    return true;
}

static bool parse_shape(const msgpack_object *map, enum dtype dtype, struct view *view,
                        struct error *error)
{
    int64_t shape[LIMIT_RANK];
    enum array_order order;
    int rank;

    return value_dimensions(value_get(map, "shape"), "shape", shape, &rank, error) &&
           parse_order(map, &order, error) && view_dense(view, dtype, rank, shape, order, error);
}

bool array_parse_layout(const msgpack_object *map, struct view *view, struct error *error)
{
    enum dtype dtype;

    return value_dtype(value_get(map, "dtype"), &dtype, error) &&
           parse_shape(map, dtype, view, error);
}

static bool parse_placement(const msgpack_object *map, struct view *view, struct error *error)
{
    const msgpack_object *offset = value_get(map, "offset");
    const msgpack_object *strides = value_get(map, "strides");
    int rank = view->rank;

    if (offset && !value_int(offset, "offset", &view->offset, error))
        return false;
    if (strides && !value_dimensions(strides, "strides", view->strides, &rank, error))
        return false;
    if (rank != view->rank)
        return error_set(error, ERROR_BAD_SHAPE, "there are %d strides for the shape %s", rank,
                         view_shape_text(view).text);
    return true;
}

static bool check_list(const msgpack_object *value, const struct view *view, int depth,
                       struct error *error)
{
    if (!is_list(value))
        return error_set(error, ERROR_BAD_SHAPE, "there is %s where the shape %s needs a list",
                         value_type_name(value), view_shape_text(view).text);
    if (value->via.array.size != view->shape[depth])
        return error_set(error, ERROR_BAD_SHAPE,
                         "a list has %u items where the shape %s needs %" PRId64,
                         value->via.array.size, view_shape_text(view).text, view->shape[depth]);
    return true;
}

/* Or else a slip in a typed matrix's first row would be blamed on the operation's other arrays. */
static bool check_first_rows(const struct array_spec *spec, struct error *error)
{
    const uint32_t most_rows = 256;
    const msgpack_object_array *rows = &spec->data->via.array;

    for (uint32_t i = 1; i < MIN(rows->size, most_rows); i++)
        if (!check_list(&rows->ptr[i], &spec->view, 1, error))
            return false;
    return true;
}

/* The first item at each depth gives the shape; array_fill checks the others against it. */
static bool parse_nested(const msgpack_object *value, struct array_spec *spec, struct error *error)
{
    int64_t shape[LIMIT_RANK];
    int rank = 0;

    spec->data = value;
    for (; value && is_list(value); rank++) {
        if (rank == LIMIT_RANK)
            return error_set(error, ERROR_BAD_SHAPE, "the lists nest deeper than %d dimensions",
                             LIMIT_RANK);
        shape[rank] = value->via.array.size;
        value = shape[rank] > 0 ? value->via.array.ptr : NULL;
    }
    return view_dense(&spec->view, DTYPE_FLOAT64, rank, shape, ORDER_C, error) &&
           (rank < 2 || check_first_rows(spec, error));
}

bool array_check_data(const struct array_spec *spec, struct error *error)
{
    const struct view *view = &spec->view;
    const msgpack_object *data = spec->data;

    if (!data || (data->type != MSGPACK_OBJECT_BIN && !is_list(data)))
        return error_set(error, ERROR_BAD_ARGUMENT, "data must be binary or a list, not %s",
                         value_type_name(data));
    if (data->type == MSGPACK_OBJECT_BIN && data->via.bin.size != view_bytes(view))
        return error_set(error, ERROR_BAD_SHAPE,
                         "data has %u bytes, but %s of shape %s needs %" PRIu64, data->via.bin.size,
                         dtype_name(view->dtype), view_shape_text(view).text, view_bytes(view));
    return true;
}

static bool parse_inline(const msgpack_object *map, struct array_spec *spec, struct error *error)
{
    static const char *const keys[] = {"dtype", "shape", "data", "order", NULL};

    spec->data = value_get(map, "data");
    return value_map(map, "an inline array", keys, error) &&
           array_parse_layout(map, &spec->view, error) && array_check_data(spec, error);
}

static bool parse_fd(const msgpack_object *map, struct array_spec *spec, struct error *error)
{
    static const char *const keys[] = {"fd", "dtype", "shape", "order", "offset", "strides", NULL};
    const msgpack_object *mark = value_get(map, "fd");

    if (mark->type != MSGPACK_OBJECT_BOOLEAN || !mark->via.boolean)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "fd must be true; the descriptor itself goes with the message");
    return value_map(map, "a shared array", keys, error) &&
           array_parse_layout(map, &spec->view, error) && parse_placement(map, &spec->view, error);
}

static bool parse_ref(const msgpack_object *map, const msgpack_object *ref, struct error *error)
{
    static const char *const keys[] = {"ref",     "dtype",  "shape", "order", "offset",
                                       "strides", "format", "copy",  NULL};

    if (ref->type != MSGPACK_OBJECT_STR && ref->type != MSGPACK_OBJECT_POSITIVE_INTEGER)
        return error_set(error, ERROR_BAD_ARGUMENT, "ref must be a name or an id, not %s",
                         value_type_name(ref));
    return value_map(map, "a ref", keys, error);
}

bool array_parse(const msgpack_object *value, struct array_spec *spec, struct error *error)
{
    *spec = (struct array_spec){.form = ARRAY_INLINE, .map = value};
    if (value && is_list(value))
        return parse_nested(value, spec, error);
    if (!value || value->type != MSGPACK_OBJECT_MAP)
        return error_set(error, ERROR_BAD_ARGUMENT, "an array is a map or a list, not %s",
                         value_type_name(value));

    if ((spec->data = value_get(value, "ref"))) {
        spec->form = ARRAY_REF;
        return parse_ref(value, spec->data, error);
    }
    if ((spec->data = value_get(value, "file"))) {
        spec->form = ARRAY_FILE;
        if (spec->data->type != MSGPACK_OBJECT_STR)
            return error_set(error, ERROR_BAD_ARGUMENT, "file must be a path, not %s",
                             value_type_name(spec->data));
        return value_map(value, "a file array", (const char *[]){"file", NULL}, error);
    }
    if (value_get(value, "format"))
        return error_set(error, ERROR_BAD_TYPE, "it must be a dense array, not a sparse one");
    if (value_get(value, "fd")) {
        spec->form = ARRAY_FD;
        return parse_fd(value, spec, error);
    }
    return parse_inline(value, spec, error);
}

bool array_ref_view(const struct array_spec *spec, const struct view *whole, uint64_t bytes,
                    struct view *view, struct error *error)
{
    const msgpack_object *stated = value_get(spec->map, "dtype");
    enum dtype dtype = whole->dtype;

    if (stated && !value_dtype(stated, &dtype, error))
        return false;
    if (dtype != whole->dtype)
        return error_set(error, ERROR_BAD_TYPE, "the array is %s, not %s", dtype_name(whole->dtype),
                         dtype_name(dtype));
    *view = *whole;
    if (value_get(spec->map, "shape") && !parse_shape(spec->map, dtype, view, error))
        return false;
    return parse_placement(spec->map, view, error) && view_check(view, bytes, error);
}

/* Elements given as lists */

static bool store_real(const msgpack_object *value, enum dtype dtype, void *element,
                       struct error *error)
{
    double number;

    if (!value_number(value, "it", &number, error))
        return false;
    if (dtype == DTYPE_FLOAT64)
        *(double *)element = number;
    else if (dtype == DTYPE_FLOAT32)
        *(float *)element = (float)number;
    else
        *(uint16_t *)element = half_encode(dtype, number);
    return true;
}

static bool is_pair(const msgpack_object *value)
{
    return is_list(value) && value->via.array.size == 2 && !is_list(value->via.array.ptr);
}

static bool store_complex(const msgpack_object *value, enum dtype dtype, char *element,
                          struct error *error)
{
    enum dtype part = dtype_real(dtype);
    char *imaginary = element + dtype_size(part);

    if (is_pair(value))
        return store_real(&value->via.array.ptr[0], part, element, error) &&
               store_real(&value->via.array.ptr[1], part, imaginary, error);
    memset(imaginary, 0, dtype_size(part));
    return store_real(value, part, element, error);
}

static bool store_integer(const msgpack_object *value, enum dtype dtype, void *element,
                          struct error *error)
{
    bool is_signed = dtype_kind(dtype) == KIND_INT;
    uint64_t largest = UINT64_MAX >> (64 - 8 * dtype_size(dtype) + is_signed);
    bool fits = false;
    uint64_t bits = value->via.u64;

    if (value->type == MSGPACK_OBJECT_BOOLEAN) {
        bits = value->via.boolean;
        fits = true;
    } else if (value->type == MSGPACK_OBJECT_POSITIVE_INTEGER) {
        fits = bits <= (dtype == DTYPE_BOOL ? 1 : largest);
    } else if (value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER) {
        fits = is_signed && ~bits <= largest;
    }
    if (!fits)
        return error_set(error, ERROR_BAD_TYPE, "it is %s that %s cannot hold",
                         value_type_name(value), dtype_name(dtype));
    memcpy(element, &bits, dtype_size(dtype));
    return true;
}

static bool store_element(const msgpack_object *value, enum dtype dtype, char *elements,
                          int64_t index, struct error *error)
{
    char *element = elements + index * dtype_size(dtype);
    bool stored = dtype_kind(dtype) == KIND_FLOAT ? store_real(value, dtype, element, error)
                  : dtype_is_complex(dtype)       ? store_complex(value, dtype, element, error)
                                                  : store_integer(value, dtype, element, error);

    return stored || error_context(error, "element %" PRId64, index);
}

static bool fill_nested(const msgpack_object *value, const struct view *view, int depth,
                        char *elements, int64_t index, struct error *error)
{
    if (depth == view->rank)
        return store_element(value, view->dtype, elements, index, error);
    if (!check_list(value, view, depth, error))
        return false;
    for (uint32_t i = 0; i < value->via.array.size; i++)
        if (!fill_nested(&value->via.array.ptr[i], view, depth + 1, elements,
                         index + i * view->strides[depth], error))
            return false;
    return true;
}

static bool is_flat(const msgpack_object_array *list, const struct view *view)
{
    if (list->size == 0 || !is_list(list->ptr))
        return true;
    return dtype_is_complex(view->dtype) && list->size == view_count(view) && is_pair(list->ptr);
}

bool array_fill(const struct array_spec *spec, void *elements, struct error *error)
{
    const struct view *view = &spec->view;
    const msgpack_object_array *list = &spec->data->via.array;

    if (spec->data->type == MSGPACK_OBJECT_BIN) {
        if (spec->data->via.bin.size > 0)
            memcpy(elements, spec->data->via.bin.ptr, spec->data->via.bin.size);
        return true;
    }
    if (!is_flat(list, view))
        return fill_nested(spec->data, view, 0, elements, 0, error);
    if (list->size != view_count(view))
        return error_set(error, ERROR_BAD_SHAPE,
                         "data has %u elements, but the shape %s needs %" PRId64, list->size,
                         view_shape_text(view).text, view_count(view));
    for (uint32_t i = 0; i < list->size; i++)
        if (!store_element(&list->ptr[i], view->dtype, elements, i, error))
            return false;
    return true;
}

/* Packing */

static bool is_plain(const struct view *view)
{
    return view->offset == 0 && (view_is_dense(view, ORDER_C) || view_is_dense(view, ORDER_F));
}

size_t array_layout_fields(const struct view *view)
{
    return is_plain(view) ? 3 : 4;
}

void array_pack_layout(msgpack_packer *packer, const struct view *view)
{
    pack_text_field(packer, "dtype", dtype_name(view->dtype));
    pack_text(packer, "shape");
    pack_dimensions(packer, view->shape, view->rank);
    if (is_plain(view)) {
        pack_text_field(packer, "order", view_is_dense(view, ORDER_C) ? "C" : "F");
        return;
    }
    pack_int_field(packer, "offset", view->offset);
    pack_text(packer, "strides");
    pack_dimensions(packer, view->strides, view->rank);
}
