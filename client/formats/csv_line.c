#include "client/formats/csv_line.h"

#include "proto/text.h"

#include <stdlib.h>
#include <string.h>

#define NO_BREAK_SPACE "\xc2\xa0"

static bool make_room(struct line *line, size_t length, struct error *error)
{
    if (length < line->capacity)
        return true;

    char *text = realloc(line->text, 2 * length + 256);
    if (!text)
        return error_no_memory(error);
    line->text = text;
    line->capacity = 2 * length + 256;
    return true;
}

static bool is_in_failure_name(char c)
{
    return (c >= 'A' && c <= 'Z') || (unsigned char)c >= 0x80 || c == '/' || c == '0' || c == '_';
}

/*
 * A spreadsheet's failed cell, in any language: "#N/A", "#NV", "#DIV/0!" or "#¿NOMBRE?", or the
 * "####" of a narrow column. "#ID,X" is a comment, but not "#ID,3".
 */
static bool is_failed_cell(const char *text)
{
    const char *past_marks = text + strspn(text, "#"), *end = text + 1;

    if (past_marks > text + 2)
        return *past_marks && strchr(",;\t", *past_marks);
    while (is_in_failure_name(*end))
        end++;
    if (end == text + 1 || text[1] == '0')
        return false;
    if (*end == '!' || *end == '?' || strncmp(text, "#N/A", 4) == 0)
        return true;
    return strchr(",;\t", *end) &&
           (memchr(text, '/', end - text) || text_equals(text, end - text, "#NV") ||
            (*end && end[1] && strchr("0123456789-#", end[1])));
}

static bool is_comment(const char *text)
{
    text += strspn(text, " ");
    if (*text == '#')
        return !is_failed_cell(text);
    return (text[0] == '%' && text[1] != ',') || strncmp(text, "//", 2) == 0 ||
           strncmp(text, "```", 3) == 0;
}

/* The separator is not known yet, so a quote counts wherever a cell might start. */
static bool read_any(struct line *line, struct input *input, struct error *error)
{
    bool is_quoted = false;
    size_t length = 0;

    line->number = input->line;
    for (; make_room(line, length, error); input_advance(input)) {
        int c = input->current;

        if (c == '\n' || c == EOF) {
            line->text[length] = '\0';
            if (c == EOF || !is_quoted || is_comment(line->text)) {
                input_advance(input);
                return true;
            }
        } else if (c == '\0') {
            return input_fail(input, error, INPUT_ZERO_BYTE);
        } else if (c == '"') {
            is_quoted = !is_quoted && (length == 0 || strchr(",;|\t \"", line->text[length - 1]));
        }
        line->text[length++] = (char)c;
    }
    return false;
}

bool line_read(struct line *line, struct input *input, struct error *error)
{
    while (input->current != EOF) {
        if (!read_any(line, input, error))
            return false;
        if (!is_comment(line->text))
            return true;
    }
    line->number = 0;
    return true;
}

static bool is_padding(char c, char separator)
{
    return c == ' ' || (c == '\t' && separator != '\t');
}

static const char *skip_padding(const char *text, char separator)
{
    for (;;) {
        if (is_padding(*text, separator))
            text++;
        else if (text[0] == NO_BREAK_SPACE[0] && text[1] == NO_BREAK_SPACE[1])
            text += 2;
        else
            return text;
    }
}

static size_t trimmed_length(const char *text, size_t length, char separator)
{
    for (;;) {
        if (length > 0 && is_padding(text[length - 1], separator))
            length--;
        else if (length > 1 && memcmp(text + length - 2, NO_BREAK_SPACE, 2) == 0)
            length -= 2;
        else
            return length;
    }
}

/* Two quotes stand for one. */
static const char *closing_quote(const char *text)
{
    while (*(text = strchrnul(text, '"')) && text[1] == '"')
        text += 2;
    return text;
}

bool splitter_next(struct splitter *splitter, struct field *field)
{
    char separator = splitter->separator;

    if (!splitter->rest)
        return false;

    const char *start = skip_padding(splitter->rest, separator);
    bool is_quoted = *start == '"';
    const char *end = is_quoted ? closing_quote(start + 1) : strchrnul(start, separator);
    const char *next = end;

    *field = (struct field){.is_quoted = is_quoted};
    if (is_quoted) {
        const char *after = end + (*end == '"');

        start = skip_padding(start + 1, separator);
        next = strchrnul(after, separator);
        field->is_broken = *end != '"' || trimmed_length(after, next - after, separator) > 0;
    }
    field->text = start;
    field->length = trimmed_length(start, end - start, separator);
    splitter->rest = *next ? next + 1 : NULL;
    return true;
}
