#include "proto/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Most words differ in their first letter, and keys are looked up for every job. */
bool text_equals(const char *text, size_t length, const char *word)
{
    for (size_t i = 0; i < length; i++)
        if (word[i] != text[i] || !word[i])
            return false;
    return !word[length];
}

void text_append(char *text, size_t size, const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text + used, size - used, format, arguments);
    va_end(arguments);
}

/* The length of the printable UTF-8 character at `text`, or 0 if there is none. */
static size_t printable_length(const char *text, size_t available)
{
    static const uint32_t smallest[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;

    if (bytes[0] < 0x80)
        return bytes[0] >= ' ' && bytes[0] != 0x7f;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > available)
        return 0;

    uint32_t point = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point >= smallest[length] && point <= 0x10ffff && !surrogate ? length : 0;
}

bool text_is_printable(const char *text, size_t length)
{
    for (size_t at = 0, step; at < length; at += step) {
        step = printable_length(text + at, length - at);
        if (step == 0)
            return false;
    }
    return true;
}

void text_sanitize(char *text)
{
    size_t length = strlen(text);

    for (size_t at = 0; at < length;) {
        size_t step = printable_length(text + at, length - at);
        if (step == 0)
            text[at++] = '?';
        at += step;
    }
}

struct phrase text_bytes(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct phrase phrase;
    double value = (double)bytes;
    size_t unit = 0;

    for (; value >= 1024; unit++)
        value /= 1024;
    snprintf(phrase.text, sizeof phrase.text, "%.*f %s", unit > 0, value, units[unit]);
    return phrase;
}
