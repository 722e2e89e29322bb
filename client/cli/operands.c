#include "client/cli/operands.h"

#include "proto/value.h"

void demands_add(struct demands *demands, enum dtype dtype)
{
    bool is_inexact = dtype_kind(dtype) == KIND_FLOAT || dtype_is_complex(dtype);

    demands->is_inexact |= is_inexact;
    demands->is_double |= is_inexact ? dtype_is_double(dtype) : dtype_size(dtype) > 2;
    demands->is_complex |= dtype_is_complex(dtype);
}

enum dtype demands_dtype(const struct demands *demands)
{
    if (demands->is_double || !demands->is_inexact)
        return demands->is_complex ? DTYPE_COMPLEX128 : DTYPE_FLOAT64;
    return demands->is_complex ? DTYPE_COMPLEX64 : DTYPE_FLOAT32;
}

static bool has_complex_scalar(const struct draft *draft)
{
    for (const struct param_spec *const *param = draft->op->params; *param; param++) {
        const void *field = (const char *)&draft->call.params + (*param)->offset;

        if ((*param)->kind == PARAM_SCALAR && ((const struct scalar *)field)->im != 0)
            return true;
    }
    return false;
}

static bool is_file(const struct draft *draft, int operand)
{
    return value_get(&draft->operands[operand], "file");
}

static bool load(struct operands *operands, int operand, struct client *client,
                 const struct draft *draft, struct item_request request, struct error *error)
{
    struct item item = {0};
    bool loaded = item_load(&item, client, &draft->operands[operand], request, error);

    operands->held[operand] = item.held;
    item.held = (struct held){0};
    item_close(&item);
    return loaded;
}

static bool takes(const struct op *op, enum dtype dtype)
{
    return op->dtypes & 1U << dtype;
}

/* Factors of one 16-bit type, which need no widening. */
static bool is_half_product(const struct operands *operands, const struct draft *draft)
{
    enum dtype dtype = operands->held[GEMM_A].view.dtype;
    enum dtype c = operands->is_given[GEMM_C] ? operands->held[GEMM_C].view.dtype : dtype;

    return dtype_is_half(dtype) && takes(draft->op, dtype) && !has_complex_scalar(draft) &&
           operands->held[GEMM_B].view.dtype == dtype && (c == dtype || c == DTYPE_FLOAT32);
}

/* Widens the files. An array that is no file keeps its type, and the check names any conflict. */
static bool widen_files(struct operands *operands, struct client *client, const struct draft *draft,
                        enum place place, struct error *error)
{
    struct demands demands = {.is_complex = has_complex_scalar(draft)};

    if (is_half_product(operands, draft))
        return true;
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        if (operands->is_given[i])
            demands_add(&demands, operands->held[i].view.dtype);

    enum dtype common = demands_dtype(&demands);
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        if (operands->is_given[i] && !is_file(draft, i) && operands->held[i].view.dtype != common)
            return true;
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        if (operands->is_given[i] && operands->held[i].view.dtype != common &&
            !held_convert(&operands->held[i], client, common, place, error))
            return false;
    return true;
}

bool operands_load(struct operands *operands, struct client *client, const struct draft *draft,
                   enum place place, struct error *error)
{
    const enum dtype single = DTYPE_FLOAT32;
    struct item_request request = {place, WANT_DENSE,
                                   takes(draft->op, DTYPE_FLOAT64) ? NULL : &single};

    for (int i = 0; i < draft->op->operand_count; i++) {
        if (!(operands->is_given[i] = draft_has_operand(draft, i)) || is_file(draft, i))
            continue;
        if (!load(operands, i, client, draft, request, error))
            return error_context(error, "%s", draft->op->operands[i].name);
        if (!request.text_dtype)
            request.text_dtype = &operands->held[i].view.dtype;
    }
    for (int i = 0; i < draft->op->operand_count; i++)
        if (is_file(draft, i) && !load(operands, i, client, draft, request, error))
            return false;
    return (call_family(&draft->call) == FAMILY_TRANSPOSE ||
            widen_files(operands, client, draft, place, error)) &&
           operands_check(operands, draft, error);
}

bool operands_check(struct operands *operands, const struct draft *draft, struct error *error)
{
    struct operand *checked = operands->call.operands;

    operands->call = draft->call;
    for (int i = 0; i < draft->op->operand_count; i++) {
        const struct held *held = &operands->held[i];

        if (operands->is_given[i])
            checked[i] =
                (struct operand){.view = held->view,
                                 .array = held->array ? hcd_array_id(held->array) : UINT64_MAX - i};
    }
    if (!call_check(&operands->call, error))
        return false;
    for (int i = 0; i < draft->op->operand_count; i++) {
        operands->is_written[i] = operands->is_given[i] && (checked[i].access & ACCESS_WRITE);
        for (int output = 0; output < draft->op->operand_count; output++)
            operands->is_written[i] |= operands->is_given[i] && !operands->is_given[output] &&
                                       checked[output].array == checked[i].array;
    }
    return true;
}

void operands_close(struct operands *operands)
{
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        held_close(&operands->held[i]);
}
