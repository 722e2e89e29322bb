#include "proto/op.h"

#include "proto/ops/ops.h"
#include "proto/value.h"

#include <stdio.h>
#include <string.h>

static const struct op *const ops[OP_COUNT] = {
    [OP_GEMM] = &gemm_op,
    [OP_TRANSPOSE] = &transpose_op,
};

const char *const precision_names[] = {
    [PRECISION_AUTO] = "auto", [PRECISION_IEEE] = "ieee", [PRECISION_FAST] = "fast", NULL};

const struct op *op_get(enum op_id id)
{
    return ops[id];
}

bool op_find(const char *name, size_t length, enum op_id *id, struct error *error)
{
    for (*id = 0; *id < OP_COUNT; ++*id)
        if (text_equals(name, length, ops[*id]->name))
            return true;

    char known[LIMIT_ERROR_BYTES / 2] = "";
    for (size_t i = 0; i < OP_COUNT; i++)
        text_append(known, sizeof known, "%s%s", i ? ", " : "", ops[i]->name);
    return error_set(error, ERROR_UNKNOWN_OP, "unknown operation \"%.*s\"; the operations are %s",
                     (int)MIN(length, 64), name, known);
}

int op_operand_index(const struct op *op, const char *name, size_t length)
{
    for (int i = 0; i < op->operand_count; i++)
        if (text_equals(name, length, op->operands[i].name))
            return i;
    return -1;
}

const struct param_spec *op_param(const struct op *op, const char *name, size_t length,
                                  struct error *error)
{
    for (size_t i = 0; op->params[i]; i++)
        if (text_equals(name, length, op->params[i]->name))
            return op->params[i];

    char known[LIMIT_ERROR_BYTES / 2] = "";
    for (int i = 0; i < op->operand_count; i++)
        text_append(known, sizeof known, "%s%s", i ? ", " : "", op->operands[i].name);
    for (size_t i = 0; op->params[i]; i++)
        text_append(known, sizeof known, ", %s", op->params[i]->name);
    error_format(error, ERROR_BAD_ARGUMENT, "%s has no argument \"%.*s\"; it takes %s", op->name,
                 (int)MIN(length, 64), name, known);
    return NULL;
}

int op_axis(const struct op *op, int operand, int dimension)
{
    return (int)(strchr(op->axes, op->operands[operand].axes[dimension]) - op->axes);
}

static void *param_field(struct call *call, const struct param_spec *param)
{
    return (char *)&call->params + param->offset;
}

void call_init(struct call *call, enum op_id op)
{
    memset(call, 0, sizeof *call);
    call->op = op;
    for (const struct param_spec *const *param = ops[op]->params; *param; param++)
        if ((*param)->kind == PARAM_SCALAR)
            ((struct scalar *)param_field(call, *param))->re = (*param)->default_scalar;
}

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

bool call_set_param(struct call *call, const struct param_spec *param, const msgpack_object *value,
                    struct error *error)
{
    void *field = param_field(call, param);

    if (param->kind == PARAM_SCALAR)
        return read_scalar(value, param->name, field, error);
    if (param->kind == PARAM_CHOICE)
        return value_choice(value, param->name, param->choices, field, error);
    return value_bool(value, param->name, field, error);
}

/* The size of each axis, as the operands have it. */
static void measure_axes(const struct call *call, int64_t *extents)
{
    const struct op *op = ops[call->op];

    for (int i = 0; i < op->operand_count; i++)
        for (int dimension = 0; dimension < call->operands[i].view.rank; dimension++)
            extents[op_axis(op, i, dimension)] = call->operands[i].view.shape[dimension];
}

bool call_check(struct call *call, struct error *error)
{
    if (!ops[call->op]->check(call, error))
        return error_context(error, "%s", ops[call->op]->name);
    measure_axes(call, call->extents);
    return true;
}

double call_work(const struct call *call)
{
    const struct op *op = ops[call->op];
    int64_t extents[LIMIT_AXES] = {0};
    double work = 2.0 * (double)dtype_size(call->dtype);

    if (op->computes)
        work = dtype_is_complex(call->dtype) ? 8 : 2;
    measure_axes(call, extents);
    for (size_t axis = 0; op->axes[axis]; axis++)
        work *= (double)MAX(extents[axis], 1); /* an empty sum still scales its output */
    return work;
}

int call_kind(const struct call *call)
{
    return ((int)call->op * DTYPE_COUNT + (int)call->dtype) * PRECISION_COUNT +
           call->params.precision;
}

struct phrase call_kind_name(int kind)
{
    struct phrase name;

    snprintf(
        name.text, sizeof name.text, "%s/%s/%s", ops[kind / PRECISION_COUNT / DTYPE_COUNT]->name,
        dtype_name(kind / PRECISION_COUNT % DTYPE_COUNT), precision_names[kind % PRECISION_COUNT]);
    return name;
}
