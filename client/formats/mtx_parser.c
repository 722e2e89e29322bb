#include "client/formats/mtx_parser.h"

#include "client/formats/decimal.h"
#include "client/formats/element.h"

#include <inttypes.h>
#include <string.h>

struct word {
    char text[DECIMAL_CHARACTERS + 1];
};

struct keyword {
    const char *name;
    int value;
};

struct parser {
    struct input *input;
    const struct mtx_header *header;
    struct mtx_sink *sink;
    int64_t row;
    int64_t column;
    int64_t first_line[2]; /* with an entry below, and above, the diagonal */
};

static const struct keyword banners[] = {{"%%matrixmarket", 0}, {"%matrixmarket", 0}, {NULL, 0}};
static const struct keyword objects[] = {{"matrix", 0}, {NULL, 0}};
static const struct keyword layouts[] = {
    {"array", MTX_ARRAY},
    {"coordinate", MTX_COORDINATE},
    {NULL, 0},
};
static const struct keyword fields[] = {
    {"real", MTX_REAL},
    {"double", MTX_REAL},
    {"complex", MTX_COMPLEX},
    {"integer", MTX_INTEGER},
    {"unsigned-integer", MTX_INTEGER},
    {"pattern", MTX_PATTERN},
    {NULL, 0},
};
static const struct keyword symmetries[] = {
    {"general", MTX_GENERAL},
    {"symmetric", MTX_SYMMETRIC},
    {"skew-symmetric", MTX_SKEW_SYMMETRIC},
    {"hermitian", MTX_HERMITIAN},
    {NULL, 0},
};

static bool at_space(const struct input *input)
{
    return input->current == ' ' || input->current == '\t';
}

static void skip_spaces(struct input *input)
{
    while (at_space(input))
        input_advance(input);
}

/* Skips blank lines and comments, and tells whether anything else follows. */
static bool find_content(struct input *input)
{
    for (skip_spaces(input); input->current == '\n' || input->current == '%'; skip_spaces(input))
        input_skip_line(input);
    return input->current != EOF;
}

static bool read_word(struct input *input, const char *what, struct word *word, struct error *error)
{
    size_t length = 0;

    skip_spaces(input);
    for (; !at_space(input) && !input_at_line_end(input); input_advance(input)) {
        if (input->current == '\0')
            return input_fail(input, error, INPUT_ZERO_BYTE);
        if (length == DECIMAL_CHARACTERS)
            return input_fail(input, error, "\"%.40s...\" is longer than %d characters", word->text,
                              DECIMAL_CHARACTERS);
        word->text[length++] = (char)input->current;
    }
    word->text[length] = '\0';
    return length > 0 || input_fail(input, error, "the %s is missing", what);
}

static bool expect_line_end(struct input *input, const char *after, struct error *error)
{
    struct word word;

    skip_spaces(input);
    if (input_at_line_end(input))
        return true;
    return read_word(input, "line's end", &word, error) &&
           input_fail(input, error, "unexpected \"%.40s\" after the %s", word.text, after);
}

static bool read_keyword(struct input *input, const char *what, const struct keyword *keywords,
                         int *value, struct error *error)
{
    struct word word;
    struct phrase known = {""};

    if (!read_word(input, what, &word, error))
        return false;
    for (char *c = word.text; *c; c++)
        if (*c >= 'A' && *c <= 'Z')
            *c += 'a' - 'A';
    for (; keywords->name; keywords++) {
        *value = keywords->value;
        if (strcmp(word.text, keywords->name) == 0)
            return true;
        text_append(known.text, sizeof known.text, "%s%s", *known.text ? ", " : "", keywords->name);
    }
    return input_fail(input, error, "the %s \"%.40s\" is not one of: %s", what, word.text,
                      known.text);
}

static bool read_banner(struct input *input, struct mtx_header *header, struct error *error)
{
    int ignored;
    int layout;
    int field;
    int symmetry;

    while (at_space(input) || input->current == '\n')
        input_advance(input);
    if (!read_keyword(input, "banner", banners, &ignored, error))
        return input_fail(input, error, "the file does not start with %%%%MatrixMarket");
    if (!read_keyword(input, "object", objects, &ignored, error) ||
        !read_keyword(input, "format", layouts, &layout, error) ||
        !read_keyword(input, "field", fields, &field, error) ||
        !read_keyword(input, "symmetry", symmetries, &symmetry, error))
        return false;
    if (layout == MTX_ARRAY && field == MTX_PATTERN)
        return input_fail(input, error, "a pattern needs the coordinate format, not array");
    *header = (struct mtx_header){.layout = layout, .field = field, .symmetry = symmetry};
    return expect_line_end(input, "symmetry", error);
}

static bool read_integer(struct input *input, const char *what, int64_t smallest, int64_t largest,
                         int64_t *integer, struct error *error)
{
    struct word word;
    struct decimal decimal;
    long double value;

    if (!read_word(input, what, &word, error))
        return false;
    const char *end = decimal_scan(word.text, &decimal);
    if (!end || *end || decimal.form != DECIMAL_INTEGER)
        return input_fail(input, error, "the %s \"%.40s\" is not an integer", what, word.text);
    if (!decimal_to_integer(&decimal, &value) || value < smallest || value > largest)
        return input_fail(input, error, "the %s %.40s is not between %" PRId64 " and %" PRId64,
                          what, word.text, smallest, largest);
    *integer = (int64_t)value;
    return true;
}

static bool read_size(struct input *input, const char *what, int64_t *size, struct error *error)
{
    return read_integer(input, what, 0, LIMIT_ARRAY_BYTES, size, error);
}

/* The array format lists whole columns, or their parts from the diagonal or just below it. */
static int64_t first_listed_row(const struct mtx_header *header, int64_t column)
{
    if (header->symmetry == MTX_GENERAL)
        return 0;
    return column + (header->symmetry == MTX_SKEW_SYMMETRIC);
}

static bool count_array_entries(struct input *input, struct mtx_header *header, struct error *error)
{
    int64_t rows = header->rows;

    if (rows > 0 && header->columns > LIMIT_ARRAY_BYTES / rows)
        return input_fail(input, error, "a %" PRId64 "x%" PRId64 " array is too large", rows,
                          header->columns);
    int64_t longest = rows - first_listed_row(header, 0);
    header->entries =
        header->symmetry == MTX_GENERAL ? rows * header->columns : longest * (longest + 1) / 2;
    return true;
}

/* Each number takes at least a digit and the space or line ending before it. */
static bool check_file_size(struct input *input, const struct mtx_header *header,
                            struct error *error)
{
    int64_t indices = header->layout == MTX_COORDINATE ? 2 : 0;
    int64_t values = header->field == MTX_COMPLEX ? 2 : header->field != MTX_PATTERN;
    int64_t left = input->size - input->position + 1;

    if (input->size >= 0 && header->entries * 2 * (indices + values) > MAX(left, 0))
        return input_fail(input, error,
                          "the file declares %" PRId64 " entries, but is too short to hold them",
                          header->entries);
    return true;
}

bool mtx_parse_header(struct input *input, struct mtx_header *header, struct error *error)
{
    if (!input_start_text(input, error) || !read_banner(input, header, error))
        return false;
    if (!find_content(input))
        return input_fail(input, error, "the file ends before the matrix's size");
    header->line = input->line;
    if (!read_size(input, "number of rows", &header->rows, error) ||
        !read_size(input, "number of columns", &header->columns, error))
        return false;
    if (header->symmetry != MTX_GENERAL && header->rows != header->columns)
        return input_fail(input, error, "a %s matrix must be square, not %" PRId64 "x%" PRId64,
                          symmetries[header->symmetry].name, header->rows, header->columns);

    bool counted = header->layout == MTX_ARRAY
                       ? count_array_entries(input, header, error)
                       : read_size(input, "number of entries", &header->entries, error);
    return counted && expect_line_end(input, "size", error) &&
           check_file_size(input, header, error);
}

static bool read_number(struct parser *parser, const char *what, long double *value,
                        struct error *error)
{
    struct input *input = parser->input;
    struct word word;
    struct decimal decimal;

    if (!read_word(input, what, &word, error))
        return false;
    const char *end = decimal_scan(word.text, &decimal);
    if (!end || *end)
        return input_fail(input, error, "the %s \"%.40s\" is not a number", what, word.text);
    if (parser->header->field == MTX_INTEGER && !decimal_to_integer(&decimal, value))
        return input_fail(input, error, "the field is integer, but %.40s is no 64-bit integer",
                          word.text);
    if (!decimal_to_value(&decimal, parser->sink->dtype, value))
        return input_fail(input, error, "%.40s does not fit %s", word.text,
                          dtype_name(parser->sink->dtype));
    return true;
}

static bool read_value(struct parser *parser, long double complex *value, struct error *error)
{
    enum mtx_field field = parser->header->field;
    long double real = 1;
    long double imaginary = 0;

    if (field != MTX_PATTERN && !read_number(parser, "value", &real, error))
        return false;
    if (field == MTX_COMPLEX && !read_number(parser, "imaginary part", &imaginary, error))
        return false;
    *value = element_complex(real, imaginary);
    return expect_line_end(parser->input, "entry", error);
}

/* Mirroring a file that already lists both triangles would double its entries. */
static bool check_triangle(struct parser *parser, struct error *error)
{
    bool above = parser->row < parser->column;

    if (parser->header->symmetry == MTX_GENERAL || parser->row == parser->column)
        return true;
    if (parser->first_line[!above])
        return input_fail(parser->input, error,
                          "this entry and the one on line %" PRId64 " lie on opposite sides of "
                          "the diagonal; list one triangle, or declare the matrix general",
                          parser->first_line[!above]);
    if (!parser->first_line[above])
        parser->first_line[above] = parser->input->line;
    return true;
}

static bool next_position(struct parser *parser, struct error *error)
{
    const struct mtx_header *header = parser->header;

    if (header->layout == MTX_ARRAY) {
        if (++parser->row == header->rows)
            parser->row = first_listed_row(header, ++parser->column);
        return true;
    }
    if (!read_integer(parser->input, "row", 1, header->rows, &parser->row, error) ||
        !read_integer(parser->input, "column", 1, header->columns, &parser->column, error))
        return false;
    parser->row--;
    parser->column--;
    return check_triangle(parser, error);
}

/* Only a part that the file states changes sign, so that no -0 appears from nowhere. */
static long double complex mirror(const struct mtx_header *header, long double complex value)
{
    if (header->symmetry == MTX_SKEW_SYMMETRIC)
        return header->field == MTX_COMPLEX ? -value : -creall(value);
    if (header->symmetry == MTX_HERMITIAN && header->field == MTX_COMPLEX)
        return conjl(value);
    return value;
}

static bool read_entry(struct parser *parser, struct error *error)
{
    const struct mtx_header *header = parser->header;
    struct mtx_sink *sink = parser->sink;
    long double complex value;

    if (!next_position(parser, error) || !read_value(parser, &value, error))
        return false;

    bool added = sink->add(sink, parser->row, parser->column, value, error);
    if (added && header->symmetry != MTX_GENERAL && parser->row != parser->column)
        added = sink->add(sink, parser->column, parser->row, mirror(header, value), error);
    if (!added)
        input_locate(parser->input, error);
    return added;
}

bool mtx_parse_entries(struct input *input, const struct mtx_header *header, struct mtx_sink *sink,
                       struct error *error)
{
    struct parser parser = {
        .input = input,
        .header = header,
        .sink = sink,
        .row = first_listed_row(header, 0) - 1,
    };

    for (int64_t count = 0; count < header->entries; count++) {
        if (!find_content(input))
            return input_fail(input, error,
                              "the file ends after %" PRId64 " of the %" PRId64
                              " entries that line %" PRId64 " declares",
                              count, header->entries, header->line);
        if (!read_entry(&parser, error))
            return false;
    }
    if (find_content(input))
        return input_fail(input, error,
                          "the file holds more than the %" PRId64 " entries that line %" PRId64
                          " declares",
                          header->entries, header->line);
    return true;
}
