#include "scheduler/plans/sparse/bind.h"

#include "proto/value.h"
#include "scheduler/plans/spmv/matrix.h"

#include <inttypes.h>
#include <stdio.h>

struct binding {
    struct procedure *procedure;
    const struct syntax *syntax;
    struct facts *facts;
    const msgpack_object *inputs, *params;
    const char *binders[HSP_NAMES]; /* the input that set each size */
    bool has_float32, has_other_floats;
};

static const char *name_of(const struct symbol *symbol)
{
    return symbol->name.word->text;
}

/* A command line cannot tell a number for a scalar input from one for a param. */
static bool takes(const struct symbol *symbol, enum role role)
{
    return symbol->role == role ||
           (role == ROLE_PARAM && symbol->role == ROLE_INPUT && symbol->type == TYPE_SCALAR);
}

static bool check_key(const struct syntax *syntax, const msgpack_object *key, enum role role,
                      struct error *error)
{
    char known[LIMIT_ERROR_BYTES / 2] = "";

    for (int i = 0; i < syntax->symbol_count; i++)
        if (takes(syntax->symbols[i], role) && value_is(key, name_of(syntax->symbols[i])))
            return true;
    for (int i = 0; i < syntax->symbol_count; i++)
        if (syntax->symbols[i]->role == role)
            text_append(known, sizeof known, "%s%s", known[0] ? ", " : "",
                        name_of(syntax->symbols[i]));
    return error_set(error, ERROR_BAD_ARGUMENT, "the program has no %s \"%.*s\"; it has %s",
                     role == ROLE_INPUT ? "input" : "param",
                     (int)MIN(key->via.str.size, HSP_NAME_BYTES), key->via.str.ptr,
                     known[0] ? known : "none");
}

static bool check_keys(const struct syntax *syntax, const msgpack_object *map, const char *what,
                       enum role role, struct error *error)
{
    if (!map)
        return true;
    if (!value_map(map, what, NULL, error))
        return false;
    for (uint32_t i = 0; i < map->via.map.size; i++)
        if (!check_key(syntax, &map->via.map.ptr[i].key, role, error))
            return false;
    return true;
}

static bool bind_size(struct binding *binding, const struct symbol *input, int dimension,
                      int64_t found, struct error *error)
{
    const struct size *size = input->sizes[dimension];
    const char *unit = input->type == TYPE_VECTOR ? "elements"
                       : dimension == 0           ? "rows"
                                                  : "columns";
    int64_t *known = &binding->facts->sizes[size->number];

    if (size->literal < 0 && !binding->binders[size->number]) {
        binding->binders[size->number] = name_of(input);
        *known = found;
    }
    if (*known == found)
        return true;
    if (size->literal >= 0)
        return error_set(error, ERROR_BAD_SHAPE, "%s has %" PRId64 " %s, but line %d declares %s",
                         name_of(input), found, unit, input->name.place.line, size->name);
    return error_set(error, ERROR_BAD_SHAPE,
                     "mismatched sizes: %s has %" PRId64 " %s, but line %d declares %s, which %s"
                     " makes %" PRId64,
                     name_of(input), found, unit, input->name.place.line, size->name,
                     binding->binders[size->number], *known);
}

static bool bind_type(struct binding *binding, const struct symbol *input, enum dtype dtype,
                      struct error *error)
{
    if (dtype_is_complex(dtype))
        return error_set(error, ERROR_BAD_TYPE, "%s is %s, but programs are real-valued",
                         name_of(input), dtype_name(dtype));
    binding->has_float32 |= dtype == DTYPE_FLOAT32;
    binding->has_other_floats |= dtype != DTYPE_FLOAT32 && dtype_kind(dtype) == KIND_FLOAT;
    return true;
}

static bool bind_sparse(struct binding *binding, const struct symbol *input, int first,
                        struct error *error)
{
    const struct procedure_operand *parts = &binding->procedure->operands[first];

    if (!matrix_operands_check(binding->procedure, first, name_of(input), error))
        return false;

    int64_t entries = binding->facts->entries[input->number] = parts[2].view.shape[0];
    if (MAX(entries, MAX(parts->rows, parts->columns)) > LIMIT_FORM_ENTRIES)
        return error_set(error, ERROR_TOO_LARGE,
                         "%s is too large: in a program, a sparse matrix has at most %" PRId64
                         " rows, columns and entries",
                         name_of(input), LIMIT_FORM_ENTRIES);
    return bind_type(binding, input, parts[2].view.dtype, error) &&
           bind_size(binding, input, 0, parts->rows, error) &&
           bind_size(binding, input, 1, parts->columns, error);
}

/* Some files hold only matrices, so a single row or column will do for a vector. */
static bool bind_dense(struct binding *binding, const struct symbol *input,
                       const struct procedure_operand *operand, struct error *error)
{
    static const char *const kinds[] = {"a scalar", "a vector", "a dense matrix"};
    const struct view *view = &operand->view;
    bool is_line =
        view->rank == 1 || (view->rank == 2 && (view->shape[0] == 1 || view->shape[1] == 1));
    bool fits = input->type == TYPE_SCALAR   ? view->rank <= 2 && view_count(view) == 1
                : input->type == TYPE_VECTOR ? is_line
                                             : view->rank == 2;

    if (operand->part != CSR_NONE)
        return error_set(error, ERROR_BAD_TYPE, "%s is sparse, but line %d declares %s",
                         name_of(input), input->name.place.line, kinds[input->type]);
    if (!fits)
        return error_set(error, ERROR_BAD_SHAPE, "%s has the shape %s, but line %d declares %s",
                         name_of(input), view_shape_text(view).text, input->name.place.line,
                         kinds[input->type]);
    for (int i = 0; i < type_rank(input->type); i++)
        if (!bind_size(binding, input, i,
                       input->type == TYPE_VECTOR ? view_count(view) : view->shape[i], error))
            return false;
    return bind_type(binding, input, view->dtype, error);
}

static bool bind_input(struct binding *binding, const struct symbol *input, struct error *error)
{
    const msgpack_object *value = value_get(binding->inputs, name_of(input));
    const msgpack_object *as_param = value_get(binding->params, name_of(input));
    int operand = binding->facts->operands[input->number] = procedure_marked(value);

    if (!value == !as_param)
        return error_set(error, ERROR_BAD_ARGUMENT, "the input %s, declared in line %d, is %s",
                         name_of(input), input->name.place.line, value ? "given twice" : "missing");
    if (operand < 0 && input->type == TYPE_SCALAR)
        return value_number(value ? value : as_param, name_of(input),
                            &binding->facts->params[input->number], error);
    if (operand < 0)
        return error_set(error, ERROR_BAD_ARGUMENT, "the input %s must be an array, not %s",
                         name_of(input), value_type_name(value));
    if (input->type == TYPE_SPARSE)
        return bind_sparse(binding, input, operand, error);
    return bind_dense(binding, input, &binding->procedure->operands[operand], error);
}

static bool bind_param(struct binding *binding, const struct symbol *param, struct error *error)
{
    const msgpack_object *value = value_get(binding->params, name_of(param));
    double *number = &binding->facts->params[param->number];

    *number = param->default_value;
    if (value)
        return value_number(value, name_of(param), number, error);
    return param->has_default ||
           error_set(error, ERROR_BAD_ARGUMENT, "the param %s, declared in line %d, needs a value",
                     name_of(param), param->name.place.line);
}

/* How many entries a sparse output has is known once its pattern's duplicates are summed. */
static bool add_output(struct binding *binding, const struct symbol *output, struct error *error)
{
    struct procedure_operand operand = {.source = OPERAND_NEW,
                                        .is_value = output->type == TYPE_SCALAR};
    struct facts *facts = binding->facts;
    int64_t shape[2] = {0};

    for (int i = 0; i < type_rank(output->type); i++)
        shape[i] = facts->sizes[output->sizes[i]->number];
    snprintf(operand.output, sizeof operand.output, "%s", name_of(output));
    facts->operands[output->number] = (int)binding->procedure->operand_count;
    if (output->type != TYPE_SPARSE)
        return (view_dense(&operand.view, facts->dtype, type_rank(output->type), shape, ORDER_C,
                           error) ||
                error_context(error, "%s", name_of(output))) &&
               procedure_add(binding->procedure, &operand, error) >= 0;

    operand.rows = shape[0];
    operand.columns = shape[1];
    if (!view_dense(&operand.view, DTYPE_INT32, 1, &(int64_t){shape[0] + 1}, ORDER_C, error))
        return false;
    for (operand.part = CSR_INDPTR; operand.part <= CSR_VALUES; operand.part++) {
        if (procedure_add(binding->procedure, &operand, error) < 0)
            return false;
        operand.source = OPERAND_LATE;
        operand.output[0] = '\0';
        operand.view = (struct view){0};
    }
    return true;
}

bool bind_arguments(struct procedure *procedure, const struct syntax *syntax, struct facts *facts,
                    struct error *error)
{
    struct binding binding = {procedure, syntax, facts, value_get(procedure->args, "inputs"),
                              .params = value_get(procedure->args, "params")};

    if (!check_keys(syntax, binding.inputs, "inputs", ROLE_INPUT, error) ||
        !check_keys(syntax, binding.params, "params", ROLE_PARAM, error))
        return false;
    for (int i = 0; i < syntax->size_count; i++)
        facts->sizes[i] = syntax->sizes[i]->literal;
    for (int i = 0; i < syntax->symbol_count; i++) {
        const struct symbol *symbol = syntax->symbols[i];

        facts->operands[i] = -1;
        if ((symbol->role == ROLE_INPUT && !bind_input(&binding, symbol, error)) ||
            (symbol->role == ROLE_PARAM && !bind_param(&binding, symbol, error)))
            return false;
    }
    facts->dtype = binding.has_float32 && !binding.has_other_floats ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
    for (const struct declaration *each = syntax->declarations; each; each = each->next)
        if (each->role == ROLE_OUTPUT && !add_output(&binding, each->name.word->symbol, error))
            return false;
    return true;
}
