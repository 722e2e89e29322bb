#include "proto/ops/mapreduce/program.h"

#include "proto/ops/mapreduce/pragmas.h"

#include <stdio.h>
#include <string.h>

#define DEFAULT_SCRATCH_BYTES KIB
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct survey {
    struct pragma_reading pragmas;
    int depth;        /* of braces */
    int hidden_depth; /* of conditionals, from an `#if 0` */
    bool has_map, builds_text;
    struct token addend; /* the type that `combine` adds, if that is all it does */
};

const char *mapreduce_scalar_name(enum dtype dtype)
{
    static const char *const names[DTYPE_COUNT] = {
        [DTYPE_BOOL] = "uchar",    [DTYPE_INT8] = "char",      [DTYPE_INT16] = "short",
        [DTYPE_INT32] = "int",     [DTYPE_INT64] = "long",     [DTYPE_UINT8] = "uchar",
        [DTYPE_UINT16] = "ushort", [DTYPE_UINT32] = "uint",    [DTYPE_UINT64] = "ulong",
        [DTYPE_FLOAT32] = "float", [DTYPE_FLOAT64] = "double",
    };

    return names[dtype];
}

int mapreduce_find_param(const struct mapreduce_program *program, const char *name, size_t length)
{
    for (int i = 0; i < program->param_count; i++)
        if (text_equals(name, length, program->params[i].name))
            return i;
    return -1;
}

static bool accept_same(struct tokens *tokens, struct token token)
{
    struct token taken = tokens_take(tokens);

    return taken.length == token.length && memcmp(taken.text, token.text, token.length) == 0;
}

/* T, if the tokens are `(T a, T b) { return a + b; }`. A GPU has an instruction for that. */
static struct token find_addend(struct tokens tokens)
{
    tokens_take(&tokens);
    struct token type = tokens_take(&tokens);
    struct token a = tokens_take(&tokens);

    if (!tokens_accept(&tokens, ",") || !accept_same(&tokens, type))
        return (struct token){0};

    struct token b = tokens_take(&tokens);
    bool adds = tokens_accept(&tokens, ")") && tokens_accept(&tokens, "{") &&
                tokens_accept(&tokens, "return") && accept_same(&tokens, a) &&
                tokens_accept(&tokens, "+") && accept_same(&tokens, b) &&
                tokens_accept(&tokens, ";");
    return adds ? type : (struct token){0};
}

static void note_function(struct survey *survey, struct token name, const struct tokens *rest)
{
    struct mapreduce_program *program = survey->pragmas.program;

    survey->has_map |= token_is(name, "map");
    program->has_reduce |= token_is(name, "reduce");
    program->has_compare |= token_is(name, "compare");
    program->has_iterate |= token_is(name, "iterate");
    if (token_is(name, "combine")) {
        /* Of two, a conditional picks one. */
        survey->addend = program->has_combine ? (struct token){0} : find_addend(*rest);
        program->has_combine = true;
    }
}

static void note_use(struct survey *survey, struct token name)
{
    static const char *const builders[] = {"hcd_new", "hcd_text", "hcd_join", "hcd_lower",
                                           "hcd_decimal"};

    survey->pragmas.program->wants_numbers |= token_is(name, "hcd_record_number");
    for (size_t i = 0; i < COUNT_OF(builders); i++)
        survey->builds_text |= token_is(name, builders[i]);
}

static bool read_directive(struct survey *survey, struct tokens words, struct error *error)
{
    struct token directive = tokens_take(&words);

    if (survey->hidden_depth > 0) {
        bool is_else = token_is(directive, "else") || token_is(directive, "elif");

        if (directive.length >= 2 && memcmp(directive.text, "if", 2) == 0)
            survey->hidden_depth++;
        else if (token_is(directive, "endif") || (is_else && survey->hidden_depth == 1))
            survey->hidden_depth--;
        return true;
    }
    if (token_is(directive, "if") && tokens_accept(&words, "0") && words.next.length == 0)
        survey->hidden_depth = 1;
    if (token_is(directive, "pragma") && tokens_accept(&words, "hcd"))
        return pragma_read(&survey->pragmas, &words, error);
    while (words.next.length > 0)
        note_use(survey, tokens_take(&words));
    return true;
}

static bool survey_source(struct survey *survey, struct tokens tokens, struct error *error)
{
    while (tokens.next.length > 0) {
        struct token token = tokens_take(&tokens);

        if (token.starts_line && token_is(token, "#")) {
            if (!read_directive(survey, tokens_take_line(&tokens), error))
                return error_context(error, "%s:%d", survey->pragmas.program->file, token.line);
        } else if (survey->hidden_depth == 0) {
            survey->depth += token_is(token, "{") - token_is(token, "}");
            if (!token_is(tokens.next, "("))
                continue;
            if (survey->depth <= 0)
                note_function(survey, token, &tokens);
            note_use(survey, token);
        }
    }
    return true;
}

/* What is wrong with the whole, or NULL. `line` is left alone where no one line is at fault. */
static const char *find_fault(const struct survey *survey, int *line)
{
    const struct mapreduce_program *program = survey->pragmas.program;
    bool reduces = program->has_combine || program->has_reduce;

    if (!program->key.line)
        return "the keys need a type, such as #pragma hcd key bytes";
    if (!program->value.line)
        return "the values need a type, such as #pragma hcd value uint64";
    /* With unbalanced braces the functions cannot be told, and the compiler says it better. */
    if (survey->depth != 0)
        return NULL;
    if (!survey->has_map)
        return "there is no function map";
    if (program->has_iterate && !program->has_combine)
        return "iterate needs a function combine";
    if (program->order == KEYS_UNSORTED && (reduces || program->is_grouped || program->has_compare))
        return "order none is for a program with only a map, and no groups";
    if (program->is_distinct && program->has_combine)
        return "combine leaves a key one value, so distinct does not go with it";
    if (program->wants_numbers && program->input == INPUT_WORDS)
        return "words have no hcd_record_number; use hcd_offset, or input lines";
    if (reduces && (*line = survey->pragmas.map_line))
        return "mode map takes no combine or reduce";
    if (!reduces && (*line = survey->pragmas.reduce_line))
        return "mode reduce needs a function combine or reduce";
    if (!program->has_reduce && (*line = program->result.line))
        return "result is the type that reduce yields, and there is no function reduce";
    for (int i = 0; i < program->param_count; i++)
        if (program->params[i].is_state && !program->has_iterate) {
            *line = program->params[i].type.line;
            return "a state needs a function iterate";
        }
    return NULL;
}

static bool is_integer_sum(const struct survey *survey)
{
    const struct mapreduce_type *value = &survey->pragmas.program->value;

    return !value->is_bytes && !value->is_array && dtype_kind(value->dtype) != KIND_FLOAT &&
           (token_is(survey->addend, "hcd_value") ||
            token_is(survey->addend, mapreduce_scalar_name(value->dtype)));
}

bool mapreduce_read(struct mapreduce_program *program, const char *source, size_t size,
                    const char *file, struct error *error)
{
    struct survey survey = {.pragmas.program = program};
    size_t mark = size >= 3 && memcmp(source, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    int line = 0;

    memset(program, 0, sizeof *program);
    program->delimiter = '\n';
    snprintf(program->file, sizeof program->file, "%s", file);
    if (size > MAPREDUCE_SOURCE_BYTES)
        return error_set(error, ERROR_TOO_LARGE, "%s is %s, and a program is at most %s", file,
                         text_bytes(size).text, text_bytes(MAPREDUCE_SOURCE_BYTES).text);
    if (memchr(source, '\0', size))
        return error_set(error, ERROR_BAD_PROGRAM, "%s holds a NUL byte, so it is no text", file);
    if (!survey_source(&survey, tokens_of(source + mark, size - mark), error))
        return false;

    const char *fault = find_fault(&survey, &line);
    if (fault && line > 0)
        return error_set(error, ERROR_BAD_PROGRAM, "%s:%d: %s", file, line, fault);
    if (fault)
        return error_set(error, ERROR_BAD_PROGRAM, "%s: %s", file, fault);

    if (!program->result.line)
        program->result = program->value;
    if (survey.builds_text && program->scratch_bytes == 0)
        program->scratch_bytes = DEFAULT_SCRATCH_BYTES;
    program->combine_adds = is_integer_sum(&survey);
    return true;
}
