#include "client/cli/operands.h"

#include "proto/value.h"

#include <inttypes.h>
#include <limits.h>

/* What the types of a computation's arrays ask of a common one, by NumPy's rules. */
struct demands {
    bool is_inexact, is_double, is_complex;
};

static void demand(struct demands *demands, enum dtype dtype)
{
    bool is_inexact = dtype_kind(dtype) == KIND_FLOAT || dtype_is_complex(dtype);

    demands->is_inexact |= is_inexact;
    demands->is_double |= is_inexact ? dtype_is_double(dtype) : dtype_size(dtype) > 2;
    demands->is_complex |= dtype_is_complex(dtype);
}

static enum dtype common_dtype(const struct demands *demands)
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

static bool open_ref(struct held *held, struct client *client, const struct array_spec *spec,
                     struct error *error)
{
    char name[LIMIT_NAME_BYTES + 2] = "@";

    if (spec->data->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        text_append(name, sizeof name, "%" PRIu64, spec->data->via.u64);
    else if (!value_text(spec->data, "the name", name + 1, sizeof name - 1, error))
        return false;
    if (!held_open(held, client, name, error))
        return false;

    struct view whole = held->view;
    return array_ref_view(spec, &whole, view_bytes(&whole), &held->view, error);
}

static bool load_unless_file(struct held *held, struct client *client,
                             const struct array_spec *spec, enum place place, struct error *error)
{
    if (spec->form == ARRAY_FD)
        return error_set(error, ERROR_BAD_ARGUMENT, "a document cannot carry a descriptor");
    if (spec->form == ARRAY_REF)
        return open_ref(held, client, spec, error);
    return spec->form == ARRAY_FILE || held_inline(held, client, spec, place, error);
}

static bool join_path(const char *folder, msgpack_object_str name, char *path, struct error *error)
{
    if (name.size == 0 || memchr(name.ptr, '\0', name.size))
        return error_set(error, ERROR_BAD_FILE, "a file's name is empty or has a zero byte");
    if (snprintf(path, PATH_MAX, "%s%.*s", name.ptr[0] == '/' ? "" : folder, (int)name.size,
                 name.ptr) >= PATH_MAX)
        return error_set(error, ERROR_BAD_FILE, "a file's path is too long: %s", path);
    return true;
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
                        const struct array_spec *specs, enum place place, struct error *error)
{
    struct demands demands = {.is_complex = has_complex_scalar(draft)};

    if (is_half_product(operands, draft))
        return true;
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        if (operands->is_given[i])
            demand(&demands, operands->held[i].view.dtype);

    enum dtype common = common_dtype(&demands);
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        if (operands->is_given[i] && specs[i].form != ARRAY_FILE &&
            operands->held[i].view.dtype != common)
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
    struct array_spec specs[LIMIT_OPERANDS] = {0};
    const enum dtype single = DTYPE_FLOAT32;
    const enum dtype *text_dtype = takes(draft->op, DTYPE_FLOAT64) ? NULL : &single;

    for (int i = 0; i < draft->op->operand_count; i++) {
        if (!(operands->is_given[i] = draft_has_operand(draft, i)))
            continue;
        if (!array_parse(&draft->operands[i].descriptor, &specs[i], error) ||
            !load_unless_file(&operands->held[i], client, &specs[i], place, error))
            return error_context(error, "%s", draft->op->operands[i].name);
        if (!text_dtype && specs[i].form != ARRAY_FILE)
            text_dtype = &operands->held[i].view.dtype;
    }
    for (int i = 0; i < draft->op->operand_count; i++) {
        char path[PATH_MAX];

        if (specs[i].form == ARRAY_FILE &&
            !(join_path(draft->operands[i].folder, specs[i].data->via.str, path, error) &&
              held_read(&operands->held[i], client, path, text_dtype, place, error)))
            return false;
    }
    return (call_family(&draft->call) == FAMILY_TRANSPOSE ||
            widen_files(operands, client, draft, specs, place, error)) &&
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
