#include "client/formats/npy_header.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct parser {
    const char *at;
    enum dtype dtype;
    bool big_endian;
    enum array_order order;
    int rank;
    int64_t shape[LIMIT_RANK];
};

static void skip_spaces(struct parser *parser)
{
    parser->at += strspn(parser->at, " \t\r\n");
}

static bool take(struct parser *parser, const char *token)
{
    skip_spaces(parser);
    if (strncmp(parser->at, token, strlen(token)) != 0)
        return false;
    parser->at += strlen(token);
    return true;
}

static bool unexpected(const struct parser *parser, const char *wanted, struct error *error)
{
    return error_set(error, ERROR_BAD_FILE, "expected %s in the header, not \"%.16s\"", wanted,
                     parser->at);
}

static bool expect(struct parser *parser, const char *token, struct error *error)
{
    return take(parser, token) || unexpected(parser, token, error);
}

static bool parse_string(struct parser *parser, struct phrase *string, struct error *error)
{
    skip_spaces(parser);
    char quote = *parser->at;
    const char *end = quote == '\'' || quote == '"' ? strchr(parser->at + 1, quote) : NULL;

    if (!end)
        return unexpected(parser, "a string", error);
    snprintf(string->text, sizeof string->text, "%.*s", (int)(end - parser->at - 1),
             parser->at + 1);
    parser->at = end + 1;
    return true;
}

/* "f8", "c16". */
static struct phrase type_code(enum dtype dtype)
{
    struct phrase code;

    snprintf(code.text, sizeof code.text, "%c%zu", dtype_kind(dtype), dtype_size(dtype));
    return code;
}

static const char *describe_foreign_kind(char kind)
{
    switch (kind) {
    case 'O':
        return "Python objects";
    case 'S':
    case 'U':
        return "strings";
    case 'M':
    case 'm':
        return "dates or times";
    default:
        return "an unsupported type";
    }
}

static bool parse_type(struct parser *parser, struct error *error)
{
    struct phrase name;

    if (take(parser, "[") || take(parser, "{") || take(parser, "("))
        return error_set(error, ERROR_BAD_FILE,
                         "the array has a structured type; save each field as a plain array");
    if (!parse_string(parser, &name, error))
        return false;

    const char *code = name.text + (name.text[0] && strchr("<>|=", name.text[0]));
    parser->big_endian = name.text[0] == '>';
    for (parser->dtype = 0; parser->dtype < DTYPE_COUNT; parser->dtype++)
        if (strcmp(code, type_code(parser->dtype).text) == 0)
            return true;
    return error_set(error, ERROR_BAD_FILE,
                     "the array holds %s ('%s'); convert it to a type such as float64",
                     describe_foreign_kind(code[0]), name.text);
}

static bool parse_order(struct parser *parser, struct error *error)
{
    parser->order = take(parser, "True") ? ORDER_F : ORDER_C;
    return parser->order == ORDER_F || take(parser, "False") ||
           unexpected(parser, "True or False", error);
}

static bool parse_size(struct parser *parser, int64_t *size, struct error *error)
{
    char *end;

    errno = 0;
    *size = strtoll(parser->at, &end, 10);
    if (end == parser->at || errno != 0)
        return unexpected(parser, "a size", error);
    parser->at = end + (*end == 'L'); /* Python 2 marks long integers */
    return true;
}

static bool parse_shape(struct parser *parser, struct error *error)
{
    if (!expect(parser, "(", error))
        return false;
    while (!take(parser, ")")) {
        if (parser->rank == LIMIT_RANK)
            return error_set(error, ERROR_BAD_FILE, "the array has more than %d dimensions",
                             LIMIT_RANK);
        if (!parse_size(parser, &parser->shape[parser->rank++], error))
            return false;
        if (!take(parser, ","))
            return expect(parser, ")", error);
    }
    return true;
}

static const struct {
    const char *key;
    bool (*parse)(struct parser *parser, struct error *error);
} fields[] = {
    {"descr", parse_type},
    {"fortran_order", parse_order},
    {"shape", parse_shape},
};

static bool parse_field(struct parser *parser, bool *seen, struct error *error)
{
    struct phrase key;

    if (!parse_string(parser, &key, error) || !expect(parser, ":", error))
        return false;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (strcmp(key.text, fields[i].key) != 0)
            continue;
        if (seen[i])
            return error_set(error, ERROR_BAD_FILE, "the header has '%s' twice", key.text);
        seen[i] = true;
        return fields[i].parse(parser, error);
    }
    return error_set(error, ERROR_BAD_FILE, "the header has the unknown key '%s'", key.text);
}

static bool parse_dictionary(struct parser *parser, const char *end, struct error *error)
{
    bool seen[COUNT_OF(fields)] = {false};

    if (!expect(parser, "{", error))
        return false;
    for (bool comma = true; !take(parser, "}"); comma = take(parser, ",")) {
        if (!comma)
            return unexpected(parser, ", or }", error);
        if (!parse_field(parser, seen, error))
            return false;
    }
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (!seen[i])
            return error_set(error, ERROR_BAD_FILE, "the header lacks '%s'", fields[i].key);
    skip_spaces(parser);
    return parser->at == end || unexpected(parser, "only padding", error);
}

bool npy_header_parse(const char *text, size_t length, struct npy_header *header, size_t *fault,
                      struct error *error)
{
    struct parser parser = {.at = text};
    bool parsed =
        parse_dictionary(&parser, text + length, error) &&
        view_dense(&header->view, parser.dtype, parser.rank, parser.shape, parser.order, error);

    header->big_endian = parser.big_endian;
    *fault = parser.at - text;
    return parsed;
}

void npy_header_append(char *text, size_t size, const struct view *view, enum array_order order)
{
    text_append(text, size, "{'descr': '%c%s', 'fortran_order': %s, 'shape': (",
                dtype_size(view->dtype) == 1 ? '|' : '<', type_code(view->dtype).text,
                order == ORDER_F ? "True" : "False");
    for (int i = 0; i < view->rank; i++)
        text_append(text, size, "%s%" PRId64, i ? ", " : "", view->shape[i]);
    text_append(text, size, "%s), }", view->rank == 1 ? "," : "");
}
