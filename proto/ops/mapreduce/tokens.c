#include "proto/ops/mapreduce/tokens.h"

#include "proto/text.h"

#include <string.h>

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static bool is_in_word(char c)
{
    return is_letter(c) || (c >= '0' && c <= '9');
}

static bool begins_with(const char *at, const char *end, const char *text)
{
    return at < end && *at == *text && (size_t)(end - at) >= strlen(text) &&
           memcmp(at, text, strlen(text)) == 0;
}

static const char *skip_until(struct tokens *tokens, const char *at, const char *text)
{
    for (; at < tokens->end && !begins_with(at, tokens->end, text); at++)
        tokens->line += *at == '\n';
    return at;
}

static const char *skip_blanks(struct tokens *tokens, const char *at, bool *starts_line)
{
    const char *end = tokens->end;

    while (at < end) {
        if (begins_with(at, end, "//")) {
            at = skip_until(tokens, at, "\n");
        } else if (begins_with(at, end, "/*")) {
            at = skip_until(tokens, at + 2, "*/");
            at += at < end ? 2 : 0;
        } else if (begins_with(at, end, "\\\n") || begins_with(at, end, "\\\r\n")) {
            at = skip_until(tokens, at, "\n") + 1;
            tokens->line++;
        } else if (*at == ' ' || (*at >= '\t' && *at <= '\r')) {
            *starts_line |= *at == '\n';
            tokens->line += *at++ == '\n';
        } else {
            break;
        }
    }
    return at;
}

static const char *skip_token(const char *at, const char *end)
{
    char first = *at++;

    if (first == '"' || first == '\'') {
        while (at < end && *at != first && *at != '\n')
            at += *at == '\\' && at + 1 < end && at[1] != '\n' ? 2 : 1;
        return at + (at < end && *at == first);
    }
    while (is_in_word(first) && at < end && is_in_word(*at))
        at++;
    return at;
}

struct token tokens_take(struct tokens *tokens)
{
    struct token taken = tokens->next;
    struct token next = {0};

    next.text = skip_blanks(tokens, taken.text + taken.length, &next.starts_line);
    next.line = tokens->line;
    if (next.text < tokens->end)
        next.length = (size_t)(skip_token(next.text, tokens->end) - next.text);
    tokens->next = next;
    return taken;
}

struct tokens tokens_of(const char *text, size_t size)
{
    struct tokens tokens = {.next.text = text, .end = text + size, .line = 1};

    tokens_take(&tokens);
    tokens.next.starts_line = true;
    return tokens;
}

bool tokens_accept(struct tokens *tokens, const char *word)
{
    if (!token_is(tokens->next, word))
        return false;
    tokens_take(tokens);
    return true;
}

struct tokens tokens_take_line(struct tokens *tokens)
{
    struct tokens line = *tokens;

    line.end = line.next.text;
    while (tokens->next.length > 0 && !tokens->next.starts_line) {
        struct token taken = tokens_take(tokens);
        line.end = taken.text + taken.length;
    }
    if (line.end == line.next.text)
        line.next.length = 0;
    return line;
}

bool token_is(struct token token, const char *word)
{
    return text_equals(token.text, token.length, word);
}

bool token_is_name(struct token token)
{
    return token.length > 0 && is_letter(token.text[0]);
}
