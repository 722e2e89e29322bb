#include "scheduler/plans/sparse/lexer.h"

#include "proto/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BUCKETS 256

struct dictionary {
    struct word *buckets[BUCKETS];
    int count;
};

static char peek(const struct lexer *lexer, int ahead)
{
    const struct source *source = &lexer->context->source;
    size_t at = (size_t)lexer->offset + (size_t)ahead;

    return (char)(at < source->size ? source->text[at] : 0);
}

static bool is_at_end(const struct lexer *lexer)
{
    return (size_t)lexer->offset == lexer->context->source.size;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static const char *token_text(const struct lexer *lexer)
{
    return lexer->context->source.text + lexer->token.place.offset;
}

static struct place close_token(struct lexer *lexer, enum token_kind kind)
{
    lexer->token.kind = kind;
    lexer->token.place.length = lexer->offset - lexer->token.place.offset;
    return lexer->token.place;
}

static void skip_blanks(struct lexer *lexer)
{
    for (bool is_comment = false; !is_at_end(lexer); lexer->offset++) {
        char c = peek(lexer, 0);

        is_comment = c != '\n' && (is_comment || c == '#');
        if (c == '\n')
            lexer->line++;
        else if (!is_comment && c != ' ' && c != '\t' && c != '\r')
            return;
    }
}

static struct word *intern(struct lexer *lexer, struct place place)
{
    const char *text = token_text(lexer);
    unsigned hash = 0;

    for (int i = 0; i < place.length; i++)
        hash = hash * 31 + (unsigned char)text[i];

    struct word **bucket = &lexer->dictionary->buckets[hash % BUCKETS];
    for (struct word *word = *bucket; word; word = word->next)
        if (text_equals(text, place.length, word->text))
            return word;
    if (lexer->dictionary->count++ == HSP_NAMES)
        context_fail(lexer->context, place, "a program has at most %d different names", HSP_NAMES);

    struct word *word = NEW(lexer->context, struct word, 1);
    word->text = memcpy(NEW(lexer->context, char, place.length + 1), text, place.length);
    word->next = *bucket;
    return *bucket = word;
}

static void read_name(struct lexer *lexer)
{
    while (is_letter(peek(lexer, 0)) || is_digit(peek(lexer, 0)))
        lexer->offset++;

    struct place place = close_token(lexer, TOKEN_NAME);
    if (place.length > HSP_NAME_BYTES)
        context_fail(lexer->context, place, "a name has at most %d characters", HSP_NAME_BYTES);
    lexer->token.word = intern(lexer, place);
}

/* Takes all that could be meant as part of the number, so that `2x` and `1.2.3` are faults. */
static void read_number(struct lexer *lexer)
{
    for (char c, last = 0; (c = peek(lexer, 0)); last = c, lexer->offset++)
        if (!is_digit(c) && !is_letter(c) && c != '.' &&
            !((c == '+' || c == '-') && (last == 'e' || last == 'E')))
            break;

    struct place place = close_token(lexer, TOKEN_NUMBER);
    char *text = NEW(lexer->context, char, place.length + 1), *end;
    lexer->token.number = strtod(memcpy(text, token_text(lexer), place.length), &end);
    if (*end || strpbrk(text, "xX")) {
        context_advise(lexer->context, "write numbers like 2, 0.5 or 1e-3, and products with *");
        context_fail(lexer->context, place, "%.40s is not a number", text);
    }
    if (isinf(lexer->token.number)) {
        context_advise(lexer->context, "write inf for infinity");
        context_fail(lexer->context, place, "this number is too large for float64");
    }
}

/* A backslash makes the next character plain. */
static void read_string(struct lexer *lexer)
{
    bool is_escaped = true;

    for (; is_escaped || peek(lexer, 0) != '"'; lexer->offset++) {
        if (is_at_end(lexer) || peek(lexer, 0) == '\n')
            context_fail(lexer->context, close_token(lexer, TOKEN_STRING),
                         "this text lacks its closing \"");
        is_escaped = !is_escaped && peek(lexer, 0) == '\\';
    }
    lexer->offset++;
    close_token(lexer, TOKEN_STRING);
}

static void read_mark(struct lexer *lexer)
{
    /* Those with a fix belong to other languages. */
    static const struct {
        const char *spelling, *fix;
    } marks[] = {
        {"<=", NULL},
        {">=", NULL},
        {"==", NULL},
        {"!=", NULL},
        {"&&", "write and"},
        {"||", "write or"},
        {"!", "write not"},
        {"**", "write pow(a, b)"},
        {"^", "write pow(a, b)"},
        {"+=", "write x = x + y"},
        {"-=", "write x = x - y"},
        {"*=", "write x = x * y"},
        {"/=", "write x = x / y"},
        {"//", "a comment begins with #"},
        {"/*", "a comment begins with #"},
        {"@", "write a product with indices, as in sum(A[i, j] * x[j])"},
    };
    char first = peek(lexer, 0);

    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        const char *spelling = marks[i].spelling;

        if (first != spelling[0] || (spelling[1] && peek(lexer, 1) != spelling[1]))
            continue;
        lexer->offset += (int)strlen(spelling);
        struct place place = close_token(lexer, TOKEN_MARK);
        if (!marks[i].fix)
            return;
        context_advise(lexer->context, "%s", marks[i].fix);
        context_fail(lexer->context, place, "there is no operator %s", spelling);
    }
    lexer->offset++;

    struct place place = close_token(lexer, TOKEN_MARK);
    if (first <= ' ' || first > '~')
        context_fail(lexer->context, place, "unexpected byte 0x%02x", (unsigned char)first);
    if (!strchr("+-*/<>=?:,;()[]{}", first))
        context_fail(lexer->context, place, "unexpected character %c", first);
}

void lexer_advance(struct lexer *lexer)
{
    lexer->previous = lexer->token.place;
    skip_blanks(lexer);
    lexer->token = (struct token){
        .place = {lexer->line, lexer->offset, 0},
        .starts_line = lexer->line > lexer->previous.line,
    };

    char first = peek(lexer, 0);
    if (is_at_end(lexer))
        lexer->token.starts_line = true;
    else if (is_letter(first))
        read_name(lexer);
    else if (is_digit(first) || (first == '.' && is_digit(peek(lexer, 1))))
        read_number(lexer);
    else if (first == '"')
        read_string(lexer);
    else
        read_mark(lexer);
}

void lexer_start(struct lexer *lexer, struct context *context)
{
    const struct source *source = &context->source;

    if (source->size > HSP_SOURCE_BYTES)
        context_fail(context, (struct place){.line = 1},
                     "the program is too large: the limit is %zu bytes", HSP_SOURCE_BYTES);
    *lexer = (struct lexer){context, NEW(context, struct dictionary, 1), .line = 1};
    if (source->size >= 3 && memcmp(source->text, "\xef\xbb\xbf", 3) == 0)
        lexer->offset = 3; /* a byte order mark */
    lexer_advance(lexer);
}

bool lexer_sees(const struct lexer *lexer, const char *spelling)
{
    return lexer->token.kind != TOKEN_END && *token_text(lexer) == *spelling &&
           text_equals(token_text(lexer), lexer->token.place.length, spelling);
}

bool lexer_accept(struct lexer *lexer, const char *spelling)
{
    if (!lexer_sees(lexer, spelling))
        return false;
    lexer_advance(lexer);
    return true;
}

void lexer_miss(struct lexer *lexer, const char *wanted)
{
    struct place end = {lexer->previous.line, lexer->previous.offset + lexer->previous.length, 0};

    if (lexer->token.starts_line)
        context_fail(lexer->context, end, "expected %s before the end of the line", wanted);
    context_fail(lexer->context, lexer->token.place, "expected %s, but found '%s'", wanted,
                 context_quote(lexer->context, lexer->token.place));
}

void lexer_expect(struct lexer *lexer, const char *spelling)
{
    if (!lexer_accept(lexer, spelling))
        lexer_miss(lexer, context_format(lexer->context, "'%s'", spelling));
}

struct name lexer_name(struct lexer *lexer, const char *wanted)
{
    static const char *const keywords[] = {"and",  "or",    "not",    "inf",   "where", "if",
                                           "else", "while", "repeat", "break", "fail"};
    struct name name = {lexer->token.word, lexer->token.place};

    if (lexer->token.kind != TOKEN_NAME)
        lexer_miss(lexer, wanted);
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (lexer_sees(lexer, keywords[i]))
            lexer_miss(lexer, wanted);
    lexer_advance(lexer);
    return name;
}
