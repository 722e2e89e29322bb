#include "scheduler/plans/kernel/arguments.h"

#include "proto/array.h"
#include "proto/ops/kernel.h"
#include "proto/value.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_WORK_ITEMS ((int64_t)1 << 48)

/* The program */

static bool has_suffix(const char *text, const char *suffix)
{
    return strlen(text) >= strlen(suffix) &&
           strcasecmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

static enum kernel_language guess_language(const struct kernel_brief *brief)
{
    static const char spirv_magic[] = {0x03, 0x02, 0x23, 0x07};

    if (brief->source_size >= sizeof spirv_magic &&
        memcmp(kernel_source(brief), spirv_magic, sizeof spirv_magic) == 0)
        return LANGUAGE_SPIRV;
    if (has_suffix(brief->file, ".clcpp") || has_suffix(brief->file, ".cpp") ||
        strstr(brief->options, "-cl-std=CLC++") || strstr(brief->options, "-cl-std=clc++"))
        return LANGUAGE_CXX;
    return LANGUAGE_OPENCL;
}

static bool read_optional_text(const msgpack_object *map, const char *key, char *text, size_t size,
                               struct error *error)
{
    return !value_get(map, key) || value_text(value_get(map, key), key, text, size, error);
}

static bool read_program(struct kernel_brief *brief, const msgpack_object *args,
                         struct error *error)
{
    static const char *const languages[] = {"opencl", "c++", "spir-v", "binary", NULL};
    const msgpack_object *stated = value_get(args, "language");

    snprintf(brief->file, sizeof brief->file, "source");
    if (!value_text(value_get(args, "entry"), "entry", brief->entry, sizeof brief->entry, error) ||
        !read_optional_text(args, "file", brief->file, sizeof brief->file, error) ||
        !read_optional_text(args, "options", brief->options, sizeof brief->options, error))
        return false;

    int language = guess_language(brief);
    if (language != LANGUAGE_SPIRV && stated && value_is(stated, "spir-v"))
        return error_set(error, ERROR_BAD_ARGUMENT, "source lacks the magic number of SPIR-V");
    if (stated && !value_choice(stated, "language", languages, &language, error))
        return false;
    brief->language = language;
    if (language <= LANGUAGE_CXX && strlen(kernel_source(brief)) < brief->source_size)
        return error_set(error, ERROR_BAD_ARGUMENT, "source has a zero byte at offset %zu",
                         strlen(kernel_source(brief)));
    return true;
}

/* The grid */

static bool read_sizes(const msgpack_object *value, const char *what, size_t *sizes, int *rank,
                       struct error *error)
{
    bool is_list = value && value->type == MSGPACK_OBJECT_ARRAY;
    int64_t given[LIMIT_RANK];
    int64_t count = 1;

    *rank = 1;
    if (!(is_list ? value_dimensions(value, what, given, rank, error)
                  : value_int(value, what, given, error)))
        return false;
    if (*rank < 1 || *rank > KERNEL_MOST_DIMENSIONS)
        return error_set(error, ERROR_BAD_SHAPE, "%s must have 1 to %d sizes, not %d", what,
                         KERNEL_MOST_DIMENSIONS, *rank);
    for (int i = 0; i < *rank; i++) {
        if (given[i] < 0 || __builtin_mul_overflow(count, given[i], &count) ||
            count > MOST_WORK_ITEMS)
            return error_set(error, ERROR_BAD_SHAPE,
                             "%s has a negative size, or over 2^48 work-items", what);
        sizes[i] = (size_t)given[i];
    }
    return true;
}

static bool read_grid(struct kernel_brief *brief, const msgpack_object *args, struct error *error)
{
    int rank;

    if (!read_sizes(value_get(args, "global"), "global", brief->global, &brief->rank, error))
        return false;
    if (!value_get(args, "local"))
        return true;
    if (!read_sizes(value_get(args, "local"), "local", brief->local, &rank, error))
        return false;
    if (rank != brief->rank)
        return error_set(error, ERROR_BAD_SHAPE, "local has %d sizes, but global has %d", rank,
                         brief->rank);
    for (int i = 0; i < rank; i++)
        if (brief->local[i] == 0 || brief->global[i] % brief->local[i] != 0)
            return error_set(error, ERROR_BAD_SHAPE,
                             "the local size %zu does not divide the global size %zu",
                             brief->local[i], brief->global[i]);
    return true;
}

/* Parameters */

/* A number, the elements of a vector, or the bytes of a structure. */
static bool read_value(struct kernel_param *param, const msgpack_object *map, struct error *error)
{
    static const char *const keys[] = {"name", "dtype", "value", NULL};
    const msgpack_object *value = value_get(map, "value");
    msgpack_object single = {MSGPACK_OBJECT_ARRAY, .via.array = {1, (msgpack_object *)value}};
    bool is_bytes = value->type == MSGPACK_OBJECT_BIN;

    param->kind = KERNEL_VALUE;
    param->dtype = DTYPE_UINT8;
    if (!value_map(map, "a value", keys, error) ||
        (!is_bytes && !value_dtype(value_get(map, "dtype"), &param->dtype, error)))
        return false;

    bool is_list = value->type == MSGPACK_OBJECT_ARRAY && !dtype_is_complex(param->dtype);
    struct array_spec spec = {.data = is_bytes || is_list ? value : &single};
    int64_t count = is_bytes ? value->via.bin.size : spec.data->via.array.size;
    param->size = (uint64_t)(count + (is_list && count == 3)) * dtype_size(param->dtype);
    if (param->size == 0 || param->size > KERNEL_MOST_VALUE_BYTES)
        return error_set(error, ERROR_BAD_ARGUMENT, "a value has 1 to %d bytes, not %" PRIu64,
                         KERNEL_MOST_VALUE_BYTES, param->size);
    return view_dense(&spec.view, param->dtype, 1, &count, ORDER_C, error) &&
           array_fill(&spec, param->value, error);
}

static bool read_local(struct kernel_param *param, const msgpack_object *map, struct error *error)
{
    static const char *const keys[] = {"name", "local", NULL};

    param->kind = KERNEL_LOCAL;
    return value_map(map, "local memory", keys, error) &&
           value_uint(value_get(map, "local"), "local", &param->size, error) &&
           (param->size > 0 || error_set(error, ERROR_BAD_ARGUMENT, "local must not be 0 bytes"));
}

static bool find_operand(struct procedure *procedure, struct kernel_param *param,
                         const msgpack_object *map, enum access access, struct error *error)
{
    const msgpack_object *array = value_get(map, "array");
    struct procedure_operand made = {.source = OPERAND_NEW};

    if (array) {
        param->operand = procedure_marked(array);
        if (value_get(map, "dtype") || value_get(map, "shape") || value_get(map, "order"))
            return error_set(error, ERROR_BAD_ARGUMENT, "dtype and shape belong inside its array");
        return param->operand >= 0 ||
               error_set(error, ERROR_BAD_ARGUMENT, "array must be an array, not %s",
                         value_type_name(array));
    }
    if (access != ACCESS_WRITE)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "it needs an array, a value or local; or the mode out and a shape");
    return array_parse_layout(map, &made.view, error) &&
           (param->operand = procedure_add(procedure, &made, error)) >= 0;
}

static bool name_output(const struct procedure *procedure, struct procedure_operand *operand,
                        const msgpack_object *map, struct error *error)
{
    if (!value_text(value_get(map, "name"), "the name of an array that is written", operand->output,
                    sizeof operand->output, error))
        return false;
    if (!operand->output[0])
        return error_set(error, ERROR_BAD_ARGUMENT, "name must not be empty");
    for (size_t i = 0; i < procedure->operand_count; i++)
        if (&procedure->operands[i] != operand &&
            strcmp(procedure->operands[i].output, operand->output) == 0)
            return error_set(error, ERROR_BAD_ARGUMENT, "two outputs are named %s",
                             operand->output);
    return true;
}

static bool read_array(struct procedure *procedure, struct kernel_param *param,
                       const msgpack_object *map, struct error *error)
{
    static const char *const keys[] = {"name",  "mode",  "array", "address",
                                       "dtype", "shape", "order", NULL};
    static const char *const modes[] = {"in", "out", "inout", NULL};
    static const enum access accesses[] = {ACCESS_READ, ACCESS_WRITE, ACCESS_UPDATE};
    const msgpack_object *address = value_get(map, "address");
    int mode = 0;

    if (!value_map(map, "a parameter", keys, error) ||
        (value_get(map, "mode") &&
         !value_choice(value_get(map, "mode"), "mode", modes, &mode, error)) ||
        (address && !value_uint(address, "address", &param->address, error)) ||
        !find_operand(procedure, param, map, accesses[mode], error))
        return false;

    struct procedure_operand *operand = &procedure->operands[param->operand];
    if (operand->part != CSR_NONE)
        return error_set(error, ERROR_BAD_TYPE, "pass a sparse array as its three vectors");
    if (!view_is_dense(&operand->view, ORDER_C) && !view_is_dense(&operand->view, ORDER_F))
        return error_set(error, ERROR_BAD_SHAPE,
                         "a kernel sees plain memory, so the view must have no gaps");
    operand->access = accesses[mode];
    param->kind = KERNEL_ARRAY;
    param->has_address = address;
    param->dtype = operand->view.dtype;
    param->size = view_bytes(&operand->view);
    return operand->access == ACCESS_READ || name_output(procedure, operand, map, error);
}

static bool read_param(struct procedure *procedure, struct kernel_param *param,
                       const msgpack_object *map, struct error *error)
{
    if (value_get(map, "value"))
        return read_value(param, map, error);
    if (value_get(map, "local"))
        return read_local(param, map, error);
    return read_array(procedure, param, map, error);
}

static struct kernel_brief *make_brief(const msgpack_object *source, const msgpack_object *params,
                                       struct error *error)
{
    bool is_text = source && source->type == MSGPACK_OBJECT_STR;
    size_t count = params ? params->via.array.size : 0;
    struct kernel_brief *brief = NULL;

    if (!is_text && (!source || source->type != MSGPACK_OBJECT_BIN)) {
        error_format(error, ERROR_BAD_ARGUMENT, "source must be a string or binary, not %s",
                     value_type_name(source));
        return NULL;
    }

    size_t size = is_text ? source->via.str.size : source->via.bin.size;
    if (params && params->type != MSGPACK_OBJECT_ARRAY)
        error_format(error, ERROR_BAD_ARGUMENT, "params must be a list, not %s",
                     value_type_name(params));
    else if (size > KERNEL_MOST_SOURCE_BYTES || count > KERNEL_MOST_PARAMS)
        error_format(error, ERROR_TOO_LARGE, "a kernel has at most %s of source and %d parameters",
                     text_bytes(KERNEL_MOST_SOURCE_BYTES).text, KERNEL_MOST_PARAMS);
    else if (!(brief = calloc(1, kernel_brief_size(count, size))))
        error_no_memory(error);
    if (!brief)
        return NULL;
    brief->param_count = count;
    brief->source_size = size;
    memcpy(&brief->params[count], is_text ? source->via.str.ptr : source->via.bin.ptr, size);
    return brief;
}

bool kernel_read_arguments(struct procedure *procedure, struct error *error)
{
    const msgpack_object *args = procedure->args;
    const msgpack_object *params = value_get(args, "params");
    struct kernel_brief *brief = make_brief(value_get(args, "source"), params, error);

    procedure->detail = brief;
    procedure->free_detail = free;
    if (!brief || !read_program(brief, args, error) || !read_grid(brief, args, error))
        return false;
    for (size_t i = 0; params && i < brief->param_count; i++)
        if (!read_param(procedure, &brief->params[i], &params->via.array.ptr[i], error))
            return error_context(error, "params.%zu", i);
    return true;
}
