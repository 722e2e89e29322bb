#include "kernels/sparse/fetch.h"

#include "proto/half.h"

#include <string.h>

#define BATCH 512

static const char *address_of(const struct host_operand *vector, uint64_t index)
{
    const struct view *view = &vector->view;

    return vector->bytes +
           (view->offset + (int64_t)index * view->strides[0]) * (int64_t)dtype_size(view->dtype);
}

#define COPY(type, convert)            \
    for (size_t i = 0; i < count; i++) \
    to[i] = convert(((const volatile type *)bytes)[(int64_t)i * stride])

void fetch_integers(int64_t *to, const struct host_operand *from, uint64_t first, size_t count)
{
    const char *bytes = address_of(from, first);
    int64_t stride = from->view.strides[0];

    switch (from->view.dtype) {
    case DTYPE_BOOL:
        COPY(uint8_t, (bool));
        break;
    case DTYPE_INT8:
        COPY(int8_t, (int64_t));
        break;
    case DTYPE_INT16:
        COPY(int16_t, (int64_t));
        break;
    case DTYPE_INT32:
        COPY(int32_t, (int64_t));
        break;
    case DTYPE_UINT8:
        COPY(uint8_t, (int64_t));
        break;
    case DTYPE_UINT16:
        COPY(uint16_t, (int64_t));
        break;
    case DTYPE_UINT32:
        COPY(uint32_t, (int64_t));
        break;
    default:
        COPY(int64_t, (int64_t));
    }
}

/* Part 0 is the real one, and part 1 the imaginary one of a complex vector. */
static void fetch_parts(double to[BATCH], const struct host_operand *from, int part, uint64_t first,
                        size_t count)
{
    enum dtype dtype = dtype_real(from->view.dtype);
    const char *bytes = address_of(from, first) + part * dtype_size(dtype);
    int64_t stride = from->view.strides[0] * (dtype_is_complex(from->view.dtype) ? 2 : 1);

    if (dtype == DTYPE_FLOAT32) {
        COPY(float, (double));
    } else if (dtype == DTYPE_FLOAT64) {
        COPY(double, (double));
    } else if (dtype == DTYPE_UINT64) {
        COPY(uint64_t, (double));
    } else if (dtype_is_half(dtype)) {
        for (size_t i = 0; i < count; i++)
            to[i] = half_decode(dtype, ((const uint16_t *)bytes)[(int64_t)i * stride]);
    } else {
        int64_t integers[BATCH];

        fetch_integers(integers, from, first, count);
        for (size_t i = 0; i < count; i++)
            to[i] = (double)integers[i];
    }
}

static void store_parts(void *to, enum dtype dtype, int part, const double *from, size_t count)
{
    size_t stride = dtype_is_complex(dtype) ? 2 : 1;

    if (dtype_is_double(dtype))
        for (size_t i = 0; i < count; i++)
            ((double *)to)[i * stride + part] = from[i];
    else
        for (size_t i = 0; i < count; i++)
            ((float *)to)[i * stride + part] = (float)from[i];
}

void fetch_values(void *to, enum dtype dtype, const struct host_operand *from, uint64_t first,
                  uint64_t count)
{
    size_t size = dtype_size(dtype);
    double parts[BATCH];

    if (count > 0 && dtype == from->view.dtype && from->view.strides[0] == 1) {
        memcpy(to, address_of(from, first), count * size);
        return;
    }
    for (uint64_t done = 0; done < count; done += BATCH) {
        size_t batch = MIN(BATCH, count - done);
        void *target = (char *)to + done * size;

        fetch_parts(parts, from, 0, first + done, batch);
        store_parts(target, dtype, 0, parts, batch);
        if (!dtype_is_complex(dtype))
            continue;
        if (dtype_is_complex(from->view.dtype))
            fetch_parts(parts, from, 1, first + done, batch);
        else
            memset(parts, 0, sizeof parts);
        store_parts(target, dtype, 1, parts, batch);
    }
}
