/* Sizes in pragmas: whole numbers, integer params and `columns`, with + - * / and parentheses. */
#include "proto/ops/mapreduce/tokens.h"
#include "scheduler/plans/mapreduce/job.h"

#include <stdlib.h>
#include <string.h>

#define MOST_SIZE INT32_MAX

struct sizing {
    struct mapreduce_job *job;
    struct tokens tokens;
};

static bool read_sum(struct sizing *sizing, int64_t *value, struct error *error);

static bool check_range(int64_t value, struct error *error)
{
    return (value >= -MOST_SIZE && value <= MOST_SIZE) ||
           error_set(error, ERROR_TOO_LARGE, "a size is at most %d", MOST_SIZE);
}

static int find_integer(const struct mapreduce_job *job, struct token name)
{
    const struct mapreduce_program *program = &job->setup->program;
    int index = mapreduce_find_param(program, name.text, name.length);
    const struct mapreduce_param *param = &program->params[MAX(index, 0)];
    bool is_number = !param->is_state && !param->type.is_bytes && !param->type.is_array;

    return is_number && dtype_kind(param->type.dtype) != KIND_FLOAT ? index : -1;
}

static bool read_name(struct sizing *sizing, int64_t *value, struct error *error)
{
    const struct mapreduce_setup *setup = sizing->job->setup;
    struct token name = tokens_take(&sizing->tokens);
    int index = find_integer(sizing->job, name);

    if (token_is(name, "columns") && setup->program.input == INPUT_ROWS)
        *value = setup->columns;
    else if (index < 0)
        return error_set(error, ERROR_BAD_PROGRAM,
                         "%.*s is no integer param, nor the columns of input rows",
                         (int)name.length, name.text);
    else if (!sizing->job->is_bound[index])
        return error_set(error, ERROR_BAD_ARGUMENT, "the param %.*s is needed, as a number",
                         (int)name.length, name.text);
    else
        *value = (int64_t)setup->bindings[index].bits;
    return check_range(*value, error);
}

static bool read_factor(struct sizing *sizing, int64_t *value, struct error *error)
{
    struct token next = sizing->tokens.next;
    char *end;

    if (token_is_name(next))
        return read_name(sizing, value, error);
    if (tokens_accept(&sizing->tokens, "("))
        return read_sum(sizing, value, error) &&
               (tokens_accept(&sizing->tokens, ")") ||
                error_set(error, ERROR_BAD_PROGRAM, "expected \")\""));
    *value = strtoll(next.text, &end, 10);
    if (next.length == 0 || end != next.text + next.length)
        return error_set(error, ERROR_BAD_PROGRAM, "expected a size");
    tokens_take(&sizing->tokens);
    return check_range(*value, error);
}

static bool read_product(struct sizing *sizing, int64_t *value, struct error *error)
{
    if (!read_factor(sizing, value, error))
        return false;
    while (token_is(sizing->tokens.next, "*") || token_is(sizing->tokens.next, "/")) {
        bool divides = token_is(tokens_take(&sizing->tokens), "/");
        int64_t factor;

        if (!read_factor(sizing, &factor, error))
            return false;
        if (divides && factor == 0)
            return error_set(error, ERROR_BAD_SHAPE, "a size is divided by 0");
        *value = divides ? *value / factor : *value * factor;
        if (!check_range(*value, error))
            return false;
    }
    return true;
}

static bool read_sum(struct sizing *sizing, int64_t *value, struct error *error)
{
    if (!read_product(sizing, value, error))
        return false;
    while (token_is(sizing->tokens.next, "+") || token_is(sizing->tokens.next, "-")) {
        int sign = token_is(tokens_take(&sizing->tokens), "+") ? 1 : -1;
        int64_t term;

        if (!read_product(sizing, &term, error))
            return false;
        *value += sign * term;
    }
    return check_range(*value, error);
}

static void bind_lone_name(struct sizing *sizing, int64_t size)
{
    struct tokens ahead = sizing->tokens;
    int index = find_integer(sizing->job, tokens_take(&ahead));

    if (index < 0 || sizing->job->is_bound[index] ||
        (ahead.next.length > 0 && !token_is(ahead.next, ",")))
        return;

    size_t bits = 8 * dtype_size(sizing->job->setup->program.params[index].type.dtype);
    sizing->job->setup->bindings[index].bits = (uint64_t)size;
    sizing->job->is_bound[index] = size >> (bits - 1) == 0;
}

static bool read_shape(struct sizing *sizing, enum dtype dtype, const struct view *given,
                       struct view *shape, struct error *error)
{
    int64_t sizes[2];
    int rank = 0;

    do {
        if (given && rank < given->rank)
            bind_lone_name(sizing, given->shape[rank]);
        if (!read_sum(sizing, &sizes[rank], error))
            return false;
        if (sizes[rank] < 1)
            return error_set(error, ERROR_BAD_SHAPE, "a size is %lld, and must be at least 1",
                             (long long)sizes[rank]);
    } while (++rank < (int)COUNT_OF(sizes) && tokens_accept(&sizing->tokens, ","));
    if (sizing->tokens.next.length > 0)
        return error_set(error, ERROR_BAD_PROGRAM, "expected one size or two");
    return view_dense(shape, dtype, rank, sizes, ORDER_C, error);
}

bool mapreduce_shape(struct mapreduce_job *job, const struct mapreduce_type *type,
                     const struct view *given, struct view *shape, struct error *error)
{
    struct sizing sizing = {job, tokens_of(type->sizes, strlen(type->sizes))};

    if (!type->is_array) {
        *shape = (struct view){.dtype = type->dtype};
        return true;
    }
    return read_shape(&sizing, type->dtype, given, shape, error) ||
           error_context(error, "%s:%d: [%s]", job->setup->program.file, type->line, type->sizes);
}
