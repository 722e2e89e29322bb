#include "proto/ops/mapreduce/pragmas.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_SCRATCH_BYTES ((int64_t)MIB)
#define MOST_RECORD_BYTES ((int64_t)GIB)

static bool expected(const struct tokens *words, const char *what, struct error *error)
{
    if (words->next.length == 0)
        return error_set(error, ERROR_BAD_PROGRAM, "expected %s before the line's end", what);
    return error_set(error, ERROR_BAD_PROGRAM, "expected %s, not \"%.*s\"", what,
                     (int)MIN(words->next.length, MAPREDUCE_NAME_BYTES), words->next.text);
}

static bool copy_text(char *text, size_t size, const char *begin, const char *end,
                      struct error *error)
{
    if ((size_t)(end - begin) >= size)
        return error_set(error, ERROR_BAD_PROGRAM, "\"%.20s...\" is longer than %zu bytes", begin,
                         size - 1);
    snprintf(text, size, "%.*s", (int)(end - begin), begin);
    return true;
}

static bool read_count(struct tokens *words, int64_t least, int64_t most, int64_t *count,
                       struct error *error)
{
    char text[24], what[64];
    char *end;

    snprintf(text, sizeof text, "%.*s", (int)MIN(words->next.length, sizeof text - 1),
             words->next.text);
    *count = strtoll(text, &end, 0);
    if (end > text && !*end && *count >= least && *count <= most) {
        tokens_take(words);
        return true;
    }
    snprintf(what, sizeof what, "a number from %lld to %lld", (long long)least, (long long)most);
    return expected(words, what, error);
}

static bool read_scalar(struct tokens *words, struct mapreduce_type *type, struct error *error)
{
    type->line = words->next.line;
    for (type->dtype = 0; type->dtype < DTYPE_COUNT; type->dtype++)
        if (mapreduce_scalar_name(type->dtype) && tokens_accept(words, dtype_name(type->dtype)))
            return true;
    return expected(words, "a type such as bytes, int32, uint64 or float32", error);
}

static bool read_type(struct tokens *words, struct mapreduce_type *type, struct error *error)
{
    if (token_is(words->next, "bytes")) {
        *type = (struct mapreduce_type){tokens_take(words).line, true, .dtype = DTYPE_UINT8};
        return true;
    }
    if (!read_scalar(words, type, error))
        return false;
    type->is_array = tokens_accept(words, "[");
    if (!type->is_array)
        return true;

    const char *begin = words->next.text;
    while (words->next.length > 0 && !token_is(words->next, "]"))
        tokens_take(words);
    const char *end = words->next.text;
    return (tokens_accept(words, "]") || expected(words, "\"]\"", error)) &&
           copy_text(type->sizes, sizeof type->sizes, begin, end, error);
}

static bool read_key(struct pragma_reading *reading, struct tokens *words, struct error *error)
{
    return read_type(words, &reading->program->key, error);
}

static bool read_value(struct pragma_reading *reading, struct tokens *words, struct error *error)
{
    return read_type(words, &reading->program->value, error);
}

static bool read_result(struct pragma_reading *reading, struct tokens *words, struct error *error)
{
    return read_type(words, &reading->program->result, error);
}

static bool read_input(struct pragma_reading *reading, struct tokens *words, struct error *error)
{
    struct mapreduce_program *program = reading->program;

    if (tokens_accept(words, "records")) {
        program->input = INPUT_RECORDS;
        return read_count(words, 1, MOST_RECORD_BYTES, &program->record_bytes, error);
    }
    if (tokens_accept(words, "rows")) {
        program->input = INPUT_ROWS;
        return words->next.length == 0 || read_scalar(words, &program->element, error);
    }
    if (tokens_accept(words, "words")) {
        program->input = INPUT_WORDS;
        return true;
    }
    if (!tokens_accept(words, "lines"))
        return expected(words, "lines, words, records or rows", error);
    if (!tokens_accept(words, "ending"))
        return true;
    if (words->next.length == 3 && words->next.text[0] == '\'') {
        program->delimiter = (unsigned char)tokens_take(words).text[1];
        return true;
    }

    int64_t delimiter;
    bool succeeded = read_count(words, 0, UINT8_MAX, &delimiter, error);
    program->delimiter = (unsigned char)delimiter;
    return succeeded;
}

static bool read_mode(struct pragma_reading *reading, struct tokens *words, struct error *error)
{
    int line = words->next.line;

    if (tokens_accept(words, "map")) {
        reading->map_line = line;
    } else if (tokens_accept(words, "reduce")) {
        reading->reduce_line = line;
    } else if (tokens_accept(words, "group")) {
        reading->program->is_grouped = true;
        reading->program->is_distinct = tokens_accept(words, "distinct");
    } else {
        return expected(words, "map, group or reduce", error);
    }
    return true;
}

static bool read_order(struct pragma_reading *reading, struct tokens *words, struct error *error)
{
    if (tokens_accept(words, "descending"))
        reading->program->order = KEYS_DESCENDING;
    else if (tokens_accept(words, "none"))
        reading->program->order = KEYS_UNSORTED;
    else if (!tokens_accept(words, "ascending"))
        return expected(words, "ascending, descending or none", error);
    return true;
}

static bool read_scratch(struct pragma_reading *reading, struct tokens *words, struct error *error)
{
    return read_count(words, 1, MOST_SCRATCH_BYTES, &reading->program->scratch_bytes, error);
}

static bool read_default(struct tokens *words, struct mapreduce_param *param, struct error *error)
{
    struct token first = words->next;
    bool is_quoted =
        first.length >= 2 && first.text[0] == '"' && first.text[first.length - 1] == '"';
    const char *end = is_quoted ? first.text + first.length - 1 : words->end;

    if (param->type.is_bytes ? !is_quoted : first.length == 0)
        return expected(words, param->type.is_bytes ? "text in double quotes" : "a number", error);
    if (is_quoted && memchr(first.text, '\\', first.length))
        return error_set(error, ERROR_BAD_PROGRAM, "a default cannot hold a backslash");
    while (words->next.length > 0 && words->next.text < end)
        tokens_take(words);
    param->has_default = true;
    return copy_text(param->default_text, sizeof param->default_text, first.text + is_quoted, end,
                     error);
}

static bool read_param(struct pragma_reading *reading, struct tokens *words, struct error *error)
{
    struct mapreduce_program *program = reading->program;
    struct token name = words->next;

    if (!token_is_name(name) || token_is(name, "columns"))
        return expected(words, "a name", error);
    if (mapreduce_find_param(program, name.text, name.length) >= 0)
        return error_set(error, ERROR_BAD_PROGRAM, "%.*s is declared twice", (int)name.length,
                         name.text);
    if (program->param_count == MAPREDUCE_PARAMS)
        return error_set(error, ERROR_BAD_PROGRAM, "a program has at most %d params and states",
                         MAPREDUCE_PARAMS);
    tokens_take(words);

    struct mapreduce_param *param = &program->params[program->param_count++];
    return copy_text(param->name, sizeof param->name, name.text, name.text + name.length, error) &&
           read_type(words, &param->type, error) &&
           (!tokens_accept(words, "=") || read_default(words, param, error));
}

static bool read_state(struct pragma_reading *reading, struct tokens *words, struct error *error)
{
    static const char *const outputs[] = {"keys", "values", "key_offsets", "value_offsets",
                                          "group_offsets"};

    if (!read_param(reading, words, error))
        return false;

    struct mapreduce_param *state = &reading->program->params[reading->program->param_count - 1];
    state->is_state = true;
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        if (strcmp(state->name, outputs[i]) == 0)
            return error_set(error, ERROR_BAD_PROGRAM, "%s is the name of another output",
                             state->name);
    return !state->type.is_bytes ||
           error_set(error, ERROR_BAD_PROGRAM, "a state is a number or an array, not bytes");
}

bool pragma_read(struct pragma_reading *reading, struct tokens *words, struct error *error)
{
    static const struct {
        const char *name;
        bool (*read)(struct pragma_reading *reading, struct tokens *words, struct error *error);
        bool may_repeat;
    } pragmas[] = {
        {"key", read_key, false},         {"value", read_value, false},
        {"result", read_result, false},   {"input", read_input, false},
        {"mode", read_mode, false},       {"order", read_order, false},
        {"scratch", read_scratch, false}, {"param", read_param, true},
        {"state", read_state, true},
    };

    for (size_t i = 0; i < COUNT_OF(pragmas); i++) {
        if (!tokens_accept(words, pragmas[i].name))
            continue;
        if ((reading->seen & 1U << i) && !pragmas[i].may_repeat)
            return error_set(error, ERROR_BAD_PROGRAM, "a second #pragma hcd %s", pragmas[i].name);
        reading->seen |= 1U << i;
        return pragmas[i].read(reading, words, error) &&
               (words->next.length == 0 || expected(words, "the line's end", error));
    }
    return expected(words, "key, value, result, input, mode, order, scratch, param or state",
                    error);
}
