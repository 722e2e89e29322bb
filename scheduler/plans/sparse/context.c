#include "scheduler/plans/sparse/context.h"

#include "proto/text.h"
#include "scheduler/plans/sparse/limits.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXCERPT_BEFORE 100 /* bytes of a long line that are shown, before and after the caret */
#define EXCERPT_AFTER 60
#define QUOTE_BYTES 80

static _Noreturn void leave(struct context *context, enum error_code code)
{
    context->diagnostic->code = code;
    longjmp(context->way_out, 1);
}

bool context_try(struct context *context, void (*stage)(struct context *context, void *data),
                 void *data)
{
    *context->diagnostic = (struct diagnostic){.message = "out of memory"};
    context->zone = msgpack_zone_new(16 * KIB);
    if (setjmp(context->way_out)) {
        msgpack_zone_free(context->zone);
        context->zone = NULL;
        return false;
    }
    if (!context->zone)
        leave(context, ERROR_OUT_OF_MEMORY);
    stage(context, data);
    return true;
}

void *context_allocate(struct context *context, size_t bytes)
{
    void *memory = msgpack_zone_malloc(context->zone, MAX(bytes, 1));

    if (!memory)
        leave(context, ERROR_OUT_OF_MEMORY);
    return memset(memory, 0, bytes);
}

char *context_format_list(struct context *context, const char *format, va_list arguments)
{
    char brief[256];
    va_list again;

    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(brief, sizeof brief, format, again) + 1;
    va_end(again);

    char *text = context_allocate(context, size);
    if (size <= sizeof brief)
        return memcpy(text, brief, size);
    vsnprintf(text, size, format, arguments);
    return text;
}

char *context_format(struct context *context, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = context_format_list(context, format, arguments);
    va_end(arguments);
    return text;
}

void context_advise(struct context *context, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(context->diagnostic->fix, sizeof context->diagnostic->fix, format, arguments);
    va_end(arguments);
    text_sanitize(context->diagnostic->fix);
}

struct place place_span(struct place first, struct place last)
{
    first.length = last.offset + last.length - first.offset;
    return first;
}

static int line_start(const struct source *source, int offset)
{
    while (offset > 0 && source->text[offset - 1] != '\n')
        offset--;
    return offset;
}

/* At the line's end, or at `most`. */
static int line_stop(const struct source *source, int offset, int most)
{
    while (offset < most && (size_t)offset < source->size && source->text[offset] != '\n' &&
           source->text[offset] != '\r')
        offset++;
    return offset;
}

static int count_characters(const struct source *source, int from, int to)
{
    int count = 0;

    for (; from < to; from++)
        count += (source->text[from] & 0xc0) != 0x80;
    return count;
}

int place_column(const struct source *source, struct place place)
{
    return 1 + count_characters(source, line_start(source, place.offset), place.offset);
}

/* `text` has room for the bytes and a terminator. */
static void copy_printable(char *text, const struct source *source, int from, int to)
{
    for (int i = from; i < to; i++)
        text[i - from] =
            (char)(source->text[i] == '\t' || !source->text[i] ? ' ' : source->text[i]);
    text[to - from] = '\0';
    text_sanitize(text);
}

const char *context_quote(struct context *context, struct place place)
{
    char text[QUOTE_BYTES + 1];
    int stop =
        line_stop(&context->source, place.offset, place.offset + MIN(place.length, QUOTE_BYTES));

    copy_printable(text, &context->source, place.offset, stop);
    text[strcspn(text, "#")] = '\0';
    return context_format(context, "%s%s", text, (int)strlen(text) < place.length ? " ..." : "");
}

static void draw_excerpt(const struct source *source, struct place place, char *excerpt)
{
    int from = MAX(line_start(source, place.offset), place.offset - EXCERPT_BEFORE);
    int to = line_stop(source, place.offset, place.offset + EXCERPT_AFTER);
    int before = count_characters(source, from, place.offset);
    int marked = count_characters(source, place.offset, MIN(to, place.offset + place.length));

    copy_printable(excerpt, source, from, to);
    char *marks = excerpt + (to - from);
    *marks++ = '\n';
    memset(marks, ' ', before);
    memset(marks + before, '~', marked);
    marks[before] = '^';
    marks[before + MAX(marked, 1)] = '\0';
}

void context_fail(struct context *context, struct place place, const char *format, ...)
{
    struct diagnostic *diagnostic = context->diagnostic;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(diagnostic->message, sizeof diagnostic->message, format, arguments);
    va_end(arguments);
    text_sanitize(diagnostic->message);
    if (place.line > 0) {
        diagnostic->line = place.line;
        diagnostic->column = place_column(&context->source, place);
        draw_excerpt(&context->source, place, diagnostic->excerpt);
    }
    leave(context, ERROR_BAD_PROGRAM);
}

/* Insertions, deletions, changes and swaps of neighbours. Case does not count. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length)
{
    unsigned char cost[HSP_NAME_BYTES + 1][HSP_NAME_BYTES + 1];

    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            int best = MAX(i, j);

            if (i > 0 && j > 0) {
                best = cost[i - 1][j - 1] + (tolower(a[i - 1]) != tolower(b[j - 1]));
                best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (unsigned char)best;
        }
    }
    return cost[a_length][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *known)
{
    int length = (int)strnlen(suggestion->unknown, HSP_NAME_BYTES);
    int known_length = (int)strnlen(known, HSP_NAME_BYTES);
    int most = MIN(3, (MAX(length, known_length) + 1) / 3);

    if (abs(length - known_length) > most)
        return;

    int distance = edit_distance(suggestion->unknown, length, known, known_length);
    if (distance <= most && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = known;
        suggestion->distance = distance;
    }
}

static struct phrase position(const struct diagnostic *diagnostic)
{
    struct phrase phrase = {""};

    if (diagnostic->line > 0)
        snprintf(phrase.text, sizeof phrase.text, ":%d:%d", diagnostic->line, diagnostic->column);
    return phrase;
}

void diagnostic_to_error(const struct diagnostic *diagnostic, const char *file, struct error *error)
{
    error_format(error, diagnostic->code, "%s%s: %s%s%s", file, position(diagnostic).text,
                 diagnostic->message, diagnostic->fix[0] ? "; " : "", diagnostic->fix);
}

char *diagnostic_lines(const struct diagnostic *diagnostic, const char *file)
{
    size_t size = sizeof *diagnostic + strlen(file) + sizeof(struct phrase);
    char *lines = calloc(size, 1);

    if (!lines)
        return NULL;
    text_append(lines, size, "%s%s: error: %s\n", file, position(diagnostic).text,
                diagnostic->message);
    if (diagnostic->excerpt[0])
        text_append(lines, size, "%s\n", diagnostic->excerpt);
    if (diagnostic->fix[0])
        text_append(lines, size, "hint: %s\n", diagnostic->fix);
    return lines;
}
