/* Text for people: bounded formatting, sizes, and making strangers' bytes safe to show. */
#pragma once

#include "proto/macros.h"

#include <stdbool.h>
#include <stdint.h>

/* A short string by value, for use as a printf argument: `text_bytes(n).text`. */
struct phrase {
    char text[96];
};

/* Whether `length` bytes, which need no terminator, spell `word`. */
bool text_equals(const char *text, size_t length, const char *word);

/* Appends to a terminated string, cutting what does not fit in `size`. */
void text_append(char *text, size_t size, const char *format, ...) PRINTF_LIKE(3);

/* Whether the bytes are valid UTF-8 without control characters. */
bool text_is_printable(const char *text, size_t length);

/* Replaces each byte that would fail text_is_printable with '?'. */
void text_sanitize(char *text);

/* "512 B", "1.5 GiB". */
struct phrase text_bytes(uint64_t bytes);
