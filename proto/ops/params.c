/* The numbers that go into a call and come out: defaults, reading and writing. */
#include "proto/ops/ops.h"
#include "proto/value.h"

#include <inttypes.h>
#include <string.h>

static void *field_of(struct call *call, const struct param_spec *param)
{
    return (char *)&call->params + param->offset;
}

static const void *value_of(const struct call *call, const struct param_spec *param)
{
    return (const char *)&call->params + param->offset;
}

static void set_default(struct call *call, const struct param_spec *param)
{
    void *field = field_of(call, param);

    if (param->kind == PARAM_SCALAR)
        ((struct scalar *)field)->re = param->default_scalar;
    else if (param->kind == PARAM_SIZE)
        *(int64_t *)field = PARAM_UNSET;
    else if (param->kind == PARAM_CHOICE && param->is_required)
        *(int *)field = PARAM_UNSET;
    else if (param->kind == PARAM_REALS && param->is_required)
        *(double *)field = PARAM_UNSET;
}

static bool is_unset(const struct call *call, const struct param_spec *param)
{
    const void *field = value_of(call, param);

    if (param->kind == PARAM_SIZE)
        return *(const int64_t *)field == PARAM_UNSET;
    if (param->kind == PARAM_CHOICE)
        return *(const int *)field == PARAM_UNSET;
    return param->kind == PARAM_REALS && param->is_required &&
           *(const double *)field == PARAM_UNSET;
}

void call_init(struct call *call, enum op_id op)
{
    memset(call, 0, sizeof *call);
    call->op = op;
    for (const struct param_spec *const *param = op_get(op)->params; *param; param++)
        set_default(call, *param);
}

bool check_params(const struct call *call, struct error *error)
{
    for (const struct param_spec *const *each = op_get(call->op)->params; *each; each++) {
        const struct param_spec *param = *each;

        if (param->is_required && is_unset(call, param))
            return error_set(error, ERROR_BAD_ARGUMENT, "\"%s\" is required: %s", param->name,
                             param->help);
        if (param->kind == PARAM_SCALAR && !dtype_is_complex(call->dtype) &&
            ((const struct scalar *)value_of(call, param))->im != 0)
            return error_set(error, ERROR_BAD_TYPE, "%s is complex, but the arrays are %s",
                             param->name, dtype_name(call->dtype));
    }
    return true;
}

/* Reading */

static bool read_scalar(const msgpack_object *value, const char *name, struct scalar *scalar,
                        struct error *error)
{
    *scalar = (struct scalar){0};
    if (value->type != MSGPACK_OBJECT_ARRAY)
        return value_number(value, name, &scalar->re, error);
    if (value->via.array.size != 2)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "%s must be a number or [re, im], not a list of %u", name,
                         value->via.array.size);
    return value_number(&value->via.array.ptr[0], name, &scalar->re, error) &&
           value_number(&value->via.array.ptr[1], name, &scalar->im, error);
}

static bool read_size(const msgpack_object *value, const char *name, int64_t *size,
                      struct error *error)
{
    if (!value_int(value, name, size, error))
        return false;
    return (*size >= 0 && *size <= LIMIT_ARRAY_BYTES) ||
           error_set(error, ERROR_BAD_ARGUMENT, "%s must be from 0 to %lld, not %" PRId64, name,
                     LIMIT_ARRAY_BYTES, *size);
}

static bool read_reals(const msgpack_object *value, const struct param_spec *param, double *reals,
                       struct error *error)
{
    if (param->count == 1)
        return value_number(value, param->name, reals, error);
    if (value->type != MSGPACK_OBJECT_ARRAY || value->via.array.size != (uint32_t)param->count)
        return error_set(error, ERROR_BAD_ARGUMENT, "%s must be a list of %d numbers: %s",
                         param->name, param->count, param->help);
    for (int i = 0; i < param->count; i++)
        if (!value_number(&value->via.array.ptr[i], param->name, &reals[i], error))
            return false;
    return true;
}

static bool read_param(const msgpack_object *value, const struct param_spec *param, void *field,
                       struct error *error)
{
    if (param->kind == PARAM_SCALAR)
        return read_scalar(value, param->name, field, error);
    if (param->kind == PARAM_CHOICE)
        return value_choice(value, param->name, param->choices, field, error);
    if (param->kind == PARAM_SIZE)
        return read_size(value, param->name, field, error);
    if (param->kind == PARAM_REALS)
        return read_reals(value, param, field, error);
    return value_bool(value, param->name, field, error);
}

bool call_set_param(struct call *call, const struct param_spec *param, const msgpack_object *value,
                    struct error *error)
{
    return read_param(value, param, field_of(call, param), error) ||
           error_context(error, "%s", op_get(call->op)->name);
}

/* Writing */

static void pack_reals(msgpack_packer *packer, const double *reals, int count)
{
    if (count > 1)
        msgpack_pack_array(packer, count);
    for (int i = 0; i < count; i++)
        msgpack_pack_double(packer, reals[i]);
}

void call_pack_param(const struct call *call, const struct param_spec *param,
                     msgpack_packer *packer)
{
    const void *field = value_of(call, param);
    const struct scalar *scalar = field;

    if (is_unset(call, param))
        msgpack_pack_nil(packer);
    else if (param->kind == PARAM_SCALAR)
        pack_reals(packer, (double[]){scalar->re, scalar->im}, scalar->im == 0 ? 1 : 2);
    else if (param->kind == PARAM_CHOICE)
        pack_text(packer, param->choices[*(const int *)field]);
    else if (param->kind == PARAM_SIZE)
        msgpack_pack_int64(packer, *(const int64_t *)field);
    else if (param->kind == PARAM_REALS)
        pack_reals(packer, field, param->count);
    else
        pack_bool(packer, *(const bool *)field);
}

void op_pack_value(enum dtype dtype, const void *value, msgpack_packer *packer)
{
    union {
        int64_t index;
        float floats[2];
        double doubles[2];
    } read = {0};
    int count = dtype_is_complex(dtype) ? 2 : 1;

    memcpy(&read, value, dtype_size(dtype));
    if (dtype == DTYPE_INT64)
        msgpack_pack_int64(packer, read.index);
    else if (dtype_is_double(dtype))
        pack_reals(packer, read.doubles, count);
    else
        pack_reals(packer, (double[]){read.floats[0], read.floats[1]}, count);
}
