/* Enough of C's tokens to find pragmas and functions. Comments are passed over. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A run of letters, digits and underscores, a quoted literal, or any one other character. */
struct token {
    const char *text;
    size_t length; /* 0 at the end */
    int line;
    bool starts_line;
};

/* Copy it to look ahead. */
struct tokens {
    struct token next;
    const char *end;
    int line;
};

struct tokens tokens_of(const char *text, size_t size);
struct token tokens_take(struct tokens *tokens);

/* Takes the next token if it is that word. */
bool tokens_accept(struct tokens *tokens, const char *word);

/* Takes what is left of the line, as tokens that end there. */
struct tokens tokens_take_line(struct tokens *tokens);

bool token_is(struct token token, const char *word);
bool token_is_name(struct token token);
