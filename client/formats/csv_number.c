#include "client/formats/csv_number.h"

#include <string.h>
#include <strings.h>

#define MINUS_SIGN "\xe2\x88\x92"

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_imaginary_unit(char c)
{
    return c == 'j' || c == 'i' || c == 'J' || c == 'I';
}

/* Reads "1", "2j" or "1+2j", and returns where that ends, or NULL. */
static const char *scan_number(const char *text, struct cell_number *number)
{
    const char *end = decimal_scan(text, &number->real);

    number->is_complex = end && (is_imaginary_unit(*end) || *end == '+' || *end == '-');
    if (!number->is_complex)
        return end;
    if (is_imaginary_unit(*end)) {
        decimal_scan("0", &number->real);
        end = text;
    } else if (end[0] == '+' && end[1] == '-') {
        end++; /* as older versions of numpy.savetxt write */
    }
    end = decimal_scan(end, &number->imaginary);
    return end && is_imaginary_unit(*end) ? end + 1 : NULL;
}

/* Only complex numbers may have parentheses: in accounts, "(5)" is negative. */
static bool scan_plain(const char *text, struct cell_number *number)
{
    bool enclosed = text[0] == '(';
    const char *end = scan_number(text + enclosed, number);

    if (!end)
        return false;
    return enclosed ? number->is_complex && strcmp(end, ")") == 0 : *end == '\0';
}

/* The bytes of what stands between thousands, if just three digits follow it; or 0. */
static size_t group_mark_size(const char *text, char punctuation)
{
    /* Apostrophes, and no-break spaces in UTF-8 and Latin-1. */
    static const char *const marks[] = {"'", "\xe2\x80\x99", "\xc2\xa0", "\xe2\x80\xaf", "\xa0"};
    size_t size = *text == punctuation;

    for (size_t i = 0; !size && i < COUNT_OF(marks); i++)
        if (strncmp(text, marks[i], strlen(marks[i])) == 0)
            size = strlen(marks[i]);
    return size && strspn(text + size, "0123456789") == 3 ? size : 0;
}

/* Rewrites the text, in place, as decimal_scan reads it. */
static bool respell(char *text, enum notation notation)
{
    const char mark = notation == NOTATION_POINT ? '.' : ',';
    const char punctuation = notation == NOTATION_POINT ? ',' : '.';
    char *out = text;
    bool is_fraction = false;

    for (const char *at = text; *at;) {
        size_t digits = strspn(at, "0123456789");

        if (digits > 0) {
            bool may_group = !is_fraction && digits <= 3 && *at != '0';

            out = (char *)memmove(out, at, digits) + digits;
            at += digits;
            for (size_t size; may_group && (size = group_mark_size(at, punctuation));
                 at += size + 3)
                out = (char *)memmove(out, at + size, 3) + 3;
        } else if (strncmp(at, MINUS_SIGN, strlen(MINUS_SIGN)) == 0) {
            *out++ = '-';
            at += strlen(MINUS_SIGN);
            is_fraction = false;
        } else if (*at == punctuation || (*at == ',' && (at == text || !is_digit(at[1])))) {
            return false;
        } else {
            is_fraction = *at == mark;
            *out++ = (char)(is_fraction ? '.' : *at);
            at++;
        }
    }
    *out = '\0';
    return true;
}

bool number_read(const struct field *field, enum notation notation, struct cell_number *number)
{
    char text[DECIMAL_CHARACTERS + 1];

    if (field->is_broken || field->length > DECIMAL_CHARACTERS)
        return false;
    memcpy(text, field->text, field->length);
    text[field->length] = '\0';
    return (notation == NOTATION_POINT && scan_plain(text, number)) ||
           (respell(text, notation) && scan_plain(text, number));
}

bool number_fits(const struct field *field)
{
    struct cell_number number;

    return number_read(field, NOTATION_POINT, &number) ||
           number_read(field, NOTATION_COMMA, &number);
}

static bool is_missing(const struct field *field)
{
    static const char *const words[] = {"na",   "n/a",  "n.a.", "n.d.", "#n/a", "null",
                                        "none", "<na>", "-",    "?",    "."};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (field->length == strlen(words[i]) &&
            strncasecmp(field->text, words[i], field->length) == 0)
            return true;
    return false;
}

/* As Excel and LibreOffice write a formula's failure. */
static bool is_failed(const struct field *field)
{
    return field->length > 0 && (field->text[0] == '#' || strncmp(field->text, "Err:", 4) == 0);
}

/* U+FF10 to U+FF19, as East Asian keyboards type them. */
static bool is_wide_digit(const char *text, size_t length)
{
    return length >= 3 && memcmp(text, "\xef\xbc", 2) == 0 && (unsigned char)text[2] - 0x90U < 10;
}

bool number_is_damaged(const struct field *field)
{
    bool has_digit = false, has_fraction = false, has_letter = false;

    for (size_t i = 0; i < field->length; i++) {
        char c = field->text[i];

        has_digit |= is_digit(c) || is_wide_digit(field->text + i, field->length - i);
        has_fraction |=
            is_digit(c) && i > 1 && field->text[i - 1] == '.' && is_digit(field->text[i - 2]);
        has_letter |= (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
    }
    return is_missing(field) || has_fraction || (has_digit && !has_letter) || is_failed(field) ||
           (field->length > 0 && (is_digit(field->text[0]) || field->text[0] == '<'));
}

const char *number_advice(const struct field *field)
{
    char last = field->text[field->length - 1];

    if (field->is_broken)
        return "; its quote is not closed, or something follows the closing one";
    if (field->length > DECIMAL_CHARACTERS)
        return "; it is too long";
    if (is_missing(field))
        return "; write nan or 0 for a missing value";
    if (is_failed(field))
        return "; the spreadsheet could not show or work out this cell";
    if ((field->text[0] == '(' && last == ')') || last == '-')
        return "; a negative number has a minus sign in front";
    for (size_t i = 0; i < field->length; i++)
        if ((unsigned char)field->text[i] >= 0x80)
            return "; only ASCII digits are read, with no unit or currency";
    return "";
}
