/* Cuts a program into tokens, one at a time. A copy of a lexer may look ahead. */
#pragma once

#include "scheduler/plans/sparse/syntax.h"

enum token_kind { TOKEN_END, TOKEN_NAME, TOKEN_NUMBER, TOKEN_STRING, TOKEN_MARK };

struct token {
    enum token_kind kind;
    struct place place;
    bool starts_line;
    struct word *word;
    double number;
};

struct lexer {
    struct context *context;
    struct dictionary *dictionary;
    int offset, line;
    struct token token;
    struct place previous;
};

/* Reads the first token. */
void lexer_start(struct lexer *lexer, struct context *context);
void lexer_advance(struct lexer *lexer);

/* Whether the token is that name or mark. */
bool lexer_sees(const struct lexer *lexer, const char *spelling);

/* Advances if it is. */
bool lexer_accept(struct lexer *lexer, const char *spelling);

/* Fails, at the token or at the end of the line before it. */
_Noreturn void lexer_miss(struct lexer *lexer, const char *wanted);
void lexer_expect(struct lexer *lexer, const char *spelling);

/* Takes a name that is not a keyword. */
struct name lexer_name(struct lexer *lexer, const char *wanted);
