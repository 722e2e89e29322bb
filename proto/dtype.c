#include "proto/dtype.h"

#include "proto/text.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "arrays are shared as little-endian");

static const struct {
    const char *name;
    size_t size;
    enum dtype_kind kind;
} dtypes[DTYPE_COUNT] = {
    [DTYPE_BOOL] = {"bool", 1, KIND_BOOL},
    [DTYPE_INT8] = {"int8", 1, KIND_INT},
    [DTYPE_INT16] = {"int16", 2, KIND_INT},
    [DTYPE_INT32] = {"int32", 4, KIND_INT},
    [DTYPE_INT64] = {"int64", 8, KIND_INT},
    [DTYPE_UINT8] = {"uint8", 1, KIND_UINT},
    [DTYPE_UINT16] = {"uint16", 2, KIND_UINT},
    [DTYPE_UINT32] = {"uint32", 4, KIND_UINT},
    [DTYPE_UINT64] = {"uint64", 8, KIND_UINT},
    [DTYPE_FLOAT16] = {"float16", 2, KIND_FLOAT},
    [DTYPE_FLOAT32] = {"float32", 4, KIND_FLOAT},
    [DTYPE_FLOAT64] = {"float64", 8, KIND_FLOAT},
    [DTYPE_COMPLEX64] = {"complex64", 8, KIND_COMPLEX},
    [DTYPE_COMPLEX128] = {"complex128", 16, KIND_COMPLEX},
    [DTYPE_BFLOAT16] = {"bfloat16", 2, KIND_FLOAT},
};

const char *dtype_name(enum dtype dtype)
{
    return dtypes[dtype].name;
}

size_t dtype_size(enum dtype dtype)
{
    return dtypes[dtype].size;
}

enum dtype_kind dtype_kind(enum dtype dtype)
{
    return dtypes[dtype].kind;
}

bool dtype_parse(const char *name, size_t length, enum dtype *dtype, struct error *error)
{
    char known[LIMIT_ERROR_BYTES / 2];

    for (*dtype = 0; *dtype < DTYPE_COUNT; ++*dtype)
        if (text_equals(name, length, dtypes[*dtype].name))
            return true;

    known[0] = '\0';
    for (size_t i = 0; i < DTYPE_COUNT; i++)
        text_append(known, sizeof known, "%s%s", i ? ", " : "", dtypes[i].name);
    return error_set(error, ERROR_BAD_TYPE, "unknown dtype \"%.*s\"; the types are %s",
                     (int)MIN(length, 64), name, known);
}
