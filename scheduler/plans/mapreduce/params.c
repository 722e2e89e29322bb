/* Binding a job's `params` to those that its program declares. */
#include "proto/value.h"
#include "scheduler/plans/mapreduce/job.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define ARRAY_ALIGNMENT 128

/* A command line cannot tell a number from text, so a number may come as a string. */
static bool parse_number(const char *text, msgpack_object *number)
{
    char *end;

    if (strcmp(text, "true") == 0 || strcmp(text, "false") == 0) {
        *number = (msgpack_object){MSGPACK_OBJECT_BOOLEAN, .via.boolean = text[0] == 't'};
        return true;
    }
    errno = 0;
    if (strchr(text, '-'))
        *number =
            (msgpack_object){MSGPACK_OBJECT_NEGATIVE_INTEGER, .via.i64 = strtoll(text, &end, 10)};
    else
        *number =
            (msgpack_object){MSGPACK_OBJECT_POSITIVE_INTEGER, .via.u64 = strtoull(text, &end, 10)};
    if (*end || errno != 0)
        *number = (msgpack_object){MSGPACK_OBJECT_FLOAT64, .via.f64 = strtod(text, &end)};
    return end > text && !*end;
}

static bool widen(const msgpack_object *value, long double *number)
{
    char text[MAPREDUCE_PHRASE_BYTES];
    msgpack_object parsed;
    struct error ignored;

    switch (value->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        *number = value->via.boolean;
        return true;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        *number = value->via.u64;
        return true;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        *number = value->via.i64;
        return true;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        *number = value->via.f64;
        return true;
    default:
        return value_text(value, "", text, sizeof text, &ignored) && parse_number(text, &parsed) &&
               widen(&parsed, number);
    }
}

/* An integer's sign is extended, so its bits read the same at every width. */
static bool encode(const msgpack_object *value, enum dtype dtype, uint64_t *bits,
                   struct error *error)
{
    long double number;

    if (!widen(value, &number))
        return value->type == MSGPACK_OBJECT_STR
                   ? error_set(error, ERROR_BAD_ARGUMENT, "\"%.*s\" is not a number",
                               (int)MIN(value->via.str.size, MAPREDUCE_NAME_BYTES),
                               value->via.str.ptr)
                   : error_set(error, ERROR_BAD_ARGUMENT, "%s is not a number",
                               value_type_name(value));
    if (dtype_kind(dtype) == KIND_FLOAT) {
        float narrow = (float)number;
        double wide = (double)number;

        *bits = 0;
        memcpy(bits, dtype == DTYPE_FLOAT32 ? (void *)&narrow : (void *)&wide, dtype_size(dtype));
        return true;
    }

    bool is_signed = dtype_kind(dtype) == KIND_INT;
    long double end = dtype == DTYPE_BOOL ? 2 : ldexpl(1, 8 * (int)dtype_size(dtype) - is_signed);
    if (number != truncl(number) || number >= end || number < (is_signed ? -end : 0))
        return error_set(error, ERROR_BAD_ARGUMENT, "%.20Lg does not fit %s", number,
                         dtype_name(dtype));
    *bits = number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number;
    return true;
}

static bool bind_text(struct mapreduce_job *job, int index, const msgpack_object *value,
                      struct error *error)
{
    if (value->type != MSGPACK_OBJECT_STR && value->type != MSGPACK_OBJECT_BIN)
        return error_set(error, ERROR_BAD_ARGUMENT, "it takes a string, not %s",
                         value_type_name(value));

    size_t size = value->via.str.size;
    if (job->setup_size + size > LIMIT_BRIEF_BYTES)
        return error_set(error, ERROR_TOO_LARGE, "pass text of %s as a uint8 array",
                         text_bytes(size).text);
    struct mapreduce_setup *setup = realloc(job->setup, job->setup_size + size);
    if (!setup)
        return error_no_memory(error);
    memcpy((char *)setup + job->setup_size, value->via.str.ptr, size);
    setup->bindings[index].text_offset = job->setup_size - sizeof *setup;
    setup->bindings[index].count = size;
    job->setup = setup;
    job->setup_size += size;
    return true;
}

static bool bind_array(struct mapreduce_job *job, int index, const struct procedure_operand *array,
                       struct error *error)
{
    const struct mapreduce_type *type = &job->setup->program.params[index].type;

    if (array->part != CSR_NONE)
        return error_set(error, ERROR_BAD_TYPE, "it must not be sparse");
    if (type->is_bytes ? array->view.dtype != DTYPE_UINT8
                       : !mapreduce_scalar_name(array->view.dtype))
        return error_set(error, ERROR_BAD_TYPE, "%s cannot be taken as %s",
                         dtype_name(array->view.dtype),
                         type->is_bytes ? "bytes" : dtype_name(type->dtype));
    if (type->is_bytes && view_bytes(&array->view) > MAPREDUCE_PIECE_BYTES)
        return error_set(error, ERROR_TOO_LARGE, "bytes must be under 2 GiB");
    job->setup->bindings[index].is_visited = true;
    job->setup->bindings[index].count = (uint64_t)view_count(&array->view);
    return true;
}

/* Leaves a param that has no value for later, when a shape may give it one. */
static bool bind_value(struct mapreduce_job *job, const struct procedure *procedure, int index,
                       const msgpack_object *given, struct error *error)
{
    struct mapreduce_param param = job->setup->program.params[index];
    msgpack_object fallback = {
        MSGPACK_OBJECT_STR, .via.str = {(uint32_t)strlen(param.default_text), param.default_text}};

    job->params[index] = procedure_marked(given);
    if (job->params[index] >= 0)
        return bind_array(job, index, &procedure->operands[job->params[index]], error);
    if (given && param.type.is_array)
        return error_set(error, ERROR_BAD_ARGUMENT, "it takes an array, not %s",
                         value_type_name(given));
    job->is_bound[index] = given || param.has_default || param.is_state;
    if (!given && !param.has_default)
        return true;
    return param.type.is_bytes ? bind_text(job, index, given ? given : &fallback, error)
                               : encode(given ? given : &fallback, param.type.dtype,
                                        &job->setup->bindings[index].bits, error);
}

static bool has_shape(const struct view *view, const struct view *shape)
{
    if (shape->rank < 2 || view->rank < 2)
        return view_count(view) == view_count(shape);
    return view->rank == 2 && view->shape[0] == shape->shape[0] &&
           view->shape[1] == shape->shape[1];
}

static bool bind_shape(struct mapreduce_job *job, const struct procedure *procedure, int index,
                       struct error *error)
{
    const struct mapreduce_param *param = &job->setup->program.params[index];
    const struct view *given =
        job->params[index] >= 0 ? &procedure->operands[job->params[index]].view : NULL;
    struct view *shape = &job->state_views[index];

    if (!given && !job->is_bound[index])
        return error_set(error, ERROR_BAD_ARGUMENT, "%s needs the param %s",
                         job->setup->program.file, param->name);
    if (param->type.is_bytes)
        return true;
    if (param->type.is_array && !param->type.sizes[0]) {
        int64_t none = 0;

        return view_dense(shape, param->type.dtype, given ? given->rank : 1,
                          given ? given->shape : &none, ORDER_C, error);
    }
    if (!mapreduce_shape(job, &param->type, given, shape, error))
        return false;
    job->setup->bindings[index].count = (uint64_t)view_count(shape);
    return !given || has_shape(given, shape) ||
           error_set(error, ERROR_BAD_SHAPE, "params.%s is %s, and must be %s", param->name,
                     view_shape_text(given).text, view_shape_text(shape).text);
}

static bool check_names(const struct mapreduce_program *program, const msgpack_object *params,
                        struct error *error)
{
    char names[LIMIT_ERROR_BYTES] = "";

    if (!value_map(params, "params", NULL, error))
        return false;
    for (int i = 0; i < program->param_count; i++)
        text_append(names, sizeof names, "%s%s", i > 0 ? ", " : "", program->params[i].name);
    for (uint32_t i = 0; i < params->via.map.size; i++) {
        msgpack_object_str name = params->via.map.ptr[i].key.via.str;

        if (mapreduce_find_param(program, name.ptr, name.size) < 0)
            return error_set(error, ERROR_BAD_ARGUMENT, "%s has no param \"%.*s\"; it takes %s",
                             program->file, (int)MIN(name.size, MAPREDUCE_NAME_BYTES), name.ptr,
                             names[0] ? names : "none");
    }
    return true;
}

static void lay_out(struct mapreduce_setup *setup)
{
    setup->params_bytes = MAPREDUCE_PARAMS * MAPREDUCE_CELL_BYTES;
    for (int i = 0; i < setup->program.param_count; i++) {
        const struct mapreduce_type *type = &setup->program.params[i].type;
        struct mapreduce_binding *binding = &setup->bindings[i];

        binding->offset = (uint64_t)i * MAPREDUCE_CELL_BYTES;
        if (type->is_array || type->is_bytes) {
            binding->offset = setup->params_bytes;
            setup->params_bytes +=
                ROUND_UP(binding->count * dtype_size(type->dtype), ARRAY_ALIGNMENT);
        }
    }
}

bool mapreduce_bind_params(struct mapreduce_job *job, const struct procedure *procedure,
                           struct error *error)
{
    const msgpack_object *params = value_get(procedure->args, "params");
    int count = job->setup->program.param_count;

    if (params && !check_names(&job->setup->program, params, error))
        return false;
    for (int i = 0; i < count; i++)
        if (!bind_value(job, procedure, i, value_get(params, job->setup->program.params[i].name),
                        error))
            return error_context(error, "params.%s", job->setup->program.params[i].name);

    /* Given arrays go first, since their shapes may give the numbers that the rest need. */
    for (int i = 0; i < count; i++)
        if (job->params[i] >= 0 && !bind_shape(job, procedure, i, error))
            return false;
    for (int i = 0; i < count; i++)
        if (job->params[i] < 0 && !bind_shape(job, procedure, i, error))
            return false;
    lay_out(job->setup);
    return true;
}
