#include "kernels/mapreduce/elements.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define PACKED_BYTES (4 * MIB)

union element {
    int8_t int8;
    int16_t int16;
    int32_t int32;
    int64_t int64;
    uint64_t unsigned_bits;
    float float32;
    double float64;
};

static long double read_number(const char *from, enum dtype dtype, size_t size)
{
    union element element = {.unsigned_bits = 0};

    memcpy(&element, from, size);
    switch (dtype) {
    case DTYPE_INT8:
        return element.int8;
    case DTYPE_INT16:
        return element.int16;
    case DTYPE_INT32:
        return element.int32;
    case DTYPE_INT64:
        return element.int64;
    case DTYPE_FLOAT32:
        return element.float32;
    case DTYPE_FLOAT64:
        return element.float64;
    default:
        return element.unsigned_bits;
    }
}

static bool write_number(char *to, enum dtype dtype, size_t size, long double number,
                         struct error *error)
{
    union element element;

    if (dtype == DTYPE_FLOAT32)
        element.float32 = (float)number;
    else if (dtype == DTYPE_FLOAT64)
        element.float64 = (double)number;
    else if (number < 0)
        element.int64 = number >= -0x1p63L ? (int64_t)number : 0;
    else
        element.unsigned_bits = number < 0x1p64L ? (uint64_t)number : 0;
    memcpy(to, &element, size);
    return dtype == DTYPE_FLOAT32 || dtype == DTYPE_FLOAT64 ||
           (read_number(to, dtype, size) == number && (dtype != DTYPE_BOOL || number <= 1)) ||
           error_set(error, ERROR_BAD_TYPE, "%.20Lg does not fit %s", number, dtype_name(dtype));
}

/* Packs the next `count` elements from `index`, which it advances. */
static bool pack(char *to, enum dtype dtype, const char *bytes, const struct view *view,
                 int64_t *index, uint64_t count, struct error *error)
{
    size_t to_size = dtype_size(dtype), from_size = dtype_size(view->dtype);
    int64_t at = view->offset;

    for (int axis = 0; axis < view->rank; axis++)
        at += index[axis] * view->strides[axis];
    for (; count > 0; count--, to += to_size) {
        const char *from = bytes + at * (int64_t)from_size;

        if (dtype == view->dtype)
            memcpy(to, from, to_size);
        else if (!write_number(to, dtype, to_size, read_number(from, view->dtype, from_size),
                               error))
            return false;
        for (int axis = view->rank - 1; axis >= 0; axis--) {
            if (++index[axis] < view->shape[axis]) {
                at += view->strides[axis];
                break;
            }
            at -= (view->shape[axis] - 1) * view->strides[axis];
            index[axis] = 0;
        }
    }
    return true;
}

const char *elements_in_place(const char *bytes, const struct view *view, enum dtype dtype)
{
    return view->dtype == dtype && view_is_dense(view, ORDER_C)
               ? bytes + view->offset * (int64_t)dtype_size(dtype)
               : NULL;
}

bool elements_upload(struct engine_call *call, cl_mem to, uint64_t offset, const char *bytes,
                     const struct view *view, enum dtype dtype, bool is_ahead, struct error *error)
{
    __typeof__(engine_upload) *upload = is_ahead ? engine_upload_ahead : engine_upload;
    uint64_t total = (uint64_t)view_count(view) * dtype_size(dtype);
    int64_t index[LIMIT_RANK] = {0};

    if (total == 0)
        return true;

    const char *first = elements_in_place(bytes, view, dtype);
    if (first)
        return upload(call, to, offset, first, total, error);

    char *packed = malloc(MIN(total, PACKED_BYTES));
    bool succeeded = packed || error_no_memory(error);
    for (uint64_t done = 0; succeeded && done < total; done += PACKED_BYTES) {
        uint64_t size = MIN(total - done, PACKED_BYTES);

        succeeded = pack(packed, dtype, bytes, view, index, size / dtype_size(dtype), error) &&
                    upload(call, to, offset + done, packed, size, error);
    }
    free(packed);
    return succeeded;
}
