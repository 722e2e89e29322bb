/* Element types, under NumPy's names. Elements are little-endian everywhere. */
#pragma once

#include "proto/error.h"

/* The numbers are part of the C API: add only at the end. */
enum dtype {
    DTYPE_BOOL,
    DTYPE_INT8,
    DTYPE_INT16,
    DTYPE_INT32,
    DTYPE_INT64,
    DTYPE_UINT8,
    DTYPE_UINT16,
    DTYPE_UINT32,
    DTYPE_UINT64,
    DTYPE_FLOAT16,
    DTYPE_FLOAT32,
    DTYPE_FLOAT64,
    DTYPE_COMPLEX64,
    DTYPE_COMPLEX128,
    DTYPE_BFLOAT16, /* the upper half of a float32; NumPy has no such type of its own */
    DTYPE_COUNT
};

/* The values are NumPy's kind characters. */
enum dtype_kind {
    KIND_BOOL = 'b',
    KIND_INT = 'i',
    KIND_UINT = 'u',
    KIND_FLOAT = 'f',
    KIND_COMPLEX = 'c',
};

const char *dtype_name(enum dtype dtype);
size_t dtype_size(enum dtype dtype);
enum dtype_kind dtype_kind(enum dtype dtype);
bool dtype_parse(const char *name, size_t length, enum dtype *dtype, struct error *error);

static inline bool dtype_is_complex(enum dtype dtype)
{
    return dtype_kind(dtype) == KIND_COMPLEX;
}

static inline bool dtype_is_half(enum dtype dtype)
{
    return dtype == DTYPE_FLOAT16 || dtype == DTYPE_BFLOAT16;
}

/* The type of a complex number's parts. Any other type is its own. */
static inline enum dtype dtype_real(enum dtype dtype)
{
    if (!dtype_is_complex(dtype))
        return dtype;
    return dtype == DTYPE_COMPLEX64 ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
}

/* Whether arithmetic on the type needs double precision. */
static inline bool dtype_is_double(enum dtype dtype)
{
    return dtype == DTYPE_FLOAT64 || dtype == DTYPE_COMPLEX128;
}
