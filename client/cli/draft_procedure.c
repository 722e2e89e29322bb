/* What the words of a command line mean to each procedure. */
#include "client/cli/cargo.h"
#include "client/cli/declared.h"
#include "client/cli/draft.h"
#include "client/cli/values.h"
#include "client/formats/array_file.h"
#include "proto/value.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* NAME=TEXT; or a positional word, which has no name. */
struct word {
    msgpack_object name;
    const char *text;
};

static bool is_positional(struct word word)
{
    return word.name.via.str.size == 0;
}

static bool has_argument(const struct draft *draft, const char *name)
{
    return value_get(&draft->args, name);
}

static bool set_argument(struct draft *draft, const char *name, msgpack_object value,
                         struct error *error)
{
    return map_set(draft->zone, &draft->args, word_value(name), value, error);
}

static bool set_source(struct draft *draft, const char *path, struct error *error)
{
    msgpack_object file;

    return file_value(draft->zone, path, &file, error) &&
           set_argument(draft, "source", file, error);
}

/* Sets an entry of an argument that is a map. */
static bool set_entry(struct draft *draft, const char *argument, msgpack_object name,
                      msgpack_object value, struct error *error)
{
    const msgpack_object *given = value_get(&draft->args, argument);
    msgpack_object map = given ? *given : (msgpack_object){0};

    return (!given || value_map(given, argument, NULL, error)) &&
           map_set(draft->zone, &map, name, value, error) &&
           set_argument(draft, argument, map, error);
}

static bool fail_extra(const struct draft *draft, const char *word, const char *advice,
                       struct error *error)
{
    return error_set(error, ERROR_BAD_ARGUMENT, "%s has no place for \"%s\"; %s", draft->name, word,
                     advice);
}

static bool take_for_product(struct draft *draft, struct word word, struct error *error)
{
    const struct procedure_argument *argument = procedure_get(draft->procedure)->arguments;
    msgpack_object value = word_value(word.text);

    while (argument->name &&
           (is_positional(word) ? !argument->arrays || has_argument(draft, argument->name)
                                : !value_is(&word.name, argument->name)))
        argument++;
    if (!argument->name && is_positional(word))
        return fail_extra(draft, word.text, "its arrays are a, x and y", error);
    if (argument->arrays && !array_value(draft->zone, word.text, &value, error))
        return false;
    if ((value_is(&word.name, "alpha") || value_is(&word.name, "beta")) &&
        !scalar_value(draft->zone, argument->name, word.text, &value, error))
        return false;
    return map_set(draft->zone, &draft->args,
                   argument->name ? word_value(argument->name) : word.name, value, error);
}

static bool add_input(struct draft *draft, const char *word, struct error *error)
{
    const msgpack_object *given = value_get(&draft->args, "inputs");
    msgpack_object_array old = {0};
    msgpack_object inputs, input;

    if (given && given->type != MSGPACK_OBJECT_ARRAY)
        return error_set(error, ERROR_BAD_ARGUMENT, "inputs must be a list, not %s",
                         value_type_name(given));
    if (given)
        old = given->via.array;
    if (!array_value(draft->zone, word, &input, error))
        return false;
    if (given && old.size < draft->input_room) {
        inputs = *given;
    } else {
        draft->input_room = 2 * old.size + 1;
        if (!list_new(draft->zone, draft->input_room, &inputs, error))
            return false;
        for (uint32_t i = 0; i < old.size; i++)
            list_add(&inputs, old.ptr[i]);
    }
    list_add(&inputs, input);
    return set_argument(draft, "inputs", inputs, error);
}

/* A parameter stays text until the program tells its kind. */
static bool take_for_mapreduce(struct draft *draft, struct word word, struct error *error)
{
    if (!is_positional(word))
        return set_entry(draft, "params", word.name, word_value(word.text), error);
    if (has_argument(draft, "source") || has_argument(draft, "app"))
        return add_input(draft, word.text, error);
    if (strpbrk(word.text, "./"))
        return set_source(draft, word.text, error);
    return set_argument(draft, "app", word_value(word.text), error);
}

/* Positional arrays follow the order of the program's `input` lines. */
static bool take_next_input(struct draft *draft, const char *word, struct error *error)
{
    struct declaration input;
    msgpack_object value;
    char name[256];

    if (!cargo_read_source(draft, error))
        return false;

    const msgpack_object *source = value_get(&draft->args, "source");
    msgpack_object_str text =
        source->type == MSGPACK_OBJECT_STR ? source->via.str : (msgpack_object_str){0};
    while (declared_next(&text, "input", &input)) {
        snprintf(name, sizeof name, "%.*s", (int)input.name.size, input.name.ptr);
        if (!value_get(value_get(&draft->args, "inputs"), name) &&
            !value_get(value_get(&draft->args, "params"), name))
            return array_value(draft->zone, word, &value, error) &&
                   set_entry(draft, "inputs", text_value(input.name.ptr, input.name.size), value,
                             error);
    }
    return fail_extra(draft, word, "the program has no further input", error);
}

static bool take_for_sparse(struct draft *draft, struct word word, struct error *error)
{
    const char *rest = word.text;
    msgpack_object value;
    double number;

    if (is_positional(word))
        return has_argument(draft, "source") ? take_next_input(draft, word.text, error)
                                             : set_source(draft, word.text, error);
    if (text_scan_number(&rest, &number) && !*rest)
        return set_entry(draft, "params", word.name, number_value(number), error);
    if (word.text[0] != '@' && strcmp(word.text, "-") != 0 && !strchr(word.text, '/') &&
        !array_file_has_extension(word.text) && access(word.text, F_OK) != 0)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "%.*s must be a number, a file or @NAME, not \"%s\"",
                         (int)word.name.via.str.size, word.name.via.str.ptr, word.text);
    return array_value(draft->zone, word.text, &value, error) &&
           set_entry(draft, "inputs", word.name, value, error);
}

/* 1024 or 32,32. */
static bool sizes_value(struct draft *draft, const char *text, msgpack_object *list,
                        struct error *error)
{
    if (!list_new(draft->zone, strlen(text) + 1, list, error))
        return false;
    for (const char *at = text; at;) {
        size_t length = strcspn(at, ",");
        uint64_t size;

        if (!arguments_count(at, length, "a size", &size, error))
            return false;
        list_add(list, (msgpack_object){MSGPACK_OBJECT_POSITIVE_INTEGER, .via.u64 = size});
        at = at[length] ? at + length + 1 : NULL;
    }
    return true;
}

static msgpack_object *find_param(const struct draft *draft, msgpack_object name)
{
    const msgpack_object *params = value_get(&draft->args, "params");

    for (uint32_t i = 0;
         params && params->type == MSGPACK_OBJECT_ARRAY && i < params->via.array.size; i++) {
        const msgpack_object *given = value_get(&params->via.array.ptr[i], "name");

        if (given && msgpack_object_equal(*given, name))
            return &params->via.array.ptr[i];
    }
    return NULL;
}

/* An integer keeps all its digits. */
static bool exact_value(struct draft *draft, const char *text, msgpack_object *value,
                        struct error *error)
{
    bool is_negative = text[0] == '-';
    size_t digits = strspn(text + is_negative, "0123456789");

    if (digits == 0 || digits > 18 || text[is_negative + digits])
        return scalar_value(draft->zone, "a value", text, value, error);
    value->via.i64 = strtoll(text, NULL, 10);
    value->type =
        value->via.i64 < 0 ? MSGPACK_OBJECT_NEGATIVE_INTEGER : MSGPACK_OBJECT_POSITIVE_INTEGER;
    return true;
}

static bool take_for_kernel(struct draft *draft, struct word word, struct error *error)
{
    msgpack_object *param = is_positional(word) ? NULL : find_param(draft, word.name);
    msgpack_object value = word_value(word.text);

    if (param && value_get(param, "value"))
        return exact_value(draft, word.text, &value, error) &&
               map_set(draft->zone, param, word_value("value"), value, error);
    if (param)
        return array_value(draft->zone, word.text, &value, error) &&
               map_set(draft->zone, param, word_value("array"), value, error);
    if (is_positional(word) || value_is(&word.name, "source"))
        return set_source(draft, word.text, error);
    if ((value_is(&word.name, "global") || value_is(&word.name, "local")) &&
        !sizes_value(draft, word.text, &value, error))
        return false;
    return map_set(draft->zone, &draft->args, word.name, value, error);
}

bool draft_take_for_procedure(struct draft *draft, const char *word, struct error *error)
{
    static bool (*const takers[PROCEDURE_COUNT])(struct draft *, struct word, struct error *) = {
        [PROCEDURE_KERNEL] = take_for_kernel, [PROCEDURE_MAPREDUCE] = take_for_mapreduce,
        [PROCEDURE_SPMV] = take_for_product,  [PROCEDURE_SPMM] = take_for_product,
        [PROCEDURE_SPARSE] = take_for_sparse,
    };
    size_t length = arguments_name_length(word);

    return takers[draft->procedure](
        draft, (struct word){text_value(word, length), word + length + (length > 0)}, error);
}
