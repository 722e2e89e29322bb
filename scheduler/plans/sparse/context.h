/*
 * What every stage of the compiler has: memory that is freed all at once, and a way out.
 *
 * The first fault ends a compilation, by a jump to context_try. Stages hold nothing but the
 * context's memory, so they have nothing to unwind and no errors to pass up.
 */
#pragma once

#include "proto/error.h"

#include <msgpack.h>
#include <setjmp.h>
#include <stdarg.h>

struct source {
    const char *file;
    const char *text;
    size_t size;
};

struct place {
    int line; /* from 1 */
    int offset, length;
};

struct diagnostic {
    enum error_code code;
    int line, column; /* from 1; both 0 if it is about no place in the text */
    char message[256];
    char fix[256];
    char excerpt[384]; /* the source line, and a line with a caret */
};

struct context {
    struct source source;
    msgpack_zone *zone;
    struct diagnostic *diagnostic;
    jmp_buf way_out;
};

/* Runs a stage with a fresh zone, which is the caller's to free if this succeeds. */
bool context_try(struct context *context, void (*stage)(struct context *context, void *data),
                 void *data);

/* Zeroed. */
void *context_allocate(struct context *context, size_t bytes);
#define NEW(context, type, count) ((type *)context_allocate(context, (count) * sizeof(type)))

char *context_format(struct context *context, const char *format, ...) PRINTF_LIKE(2);
char *context_format_list(struct context *context, const char *format, va_list arguments);

/* The likely fix for the fault that is about to be reported. */
void context_advise(struct context *context, const char *format, ...) PRINTF_LIKE(2);

_Noreturn void context_fail(struct context *context, struct place place, const char *format, ...)
    PRINTF_LIKE(3);

/* From the start of one to the end of the other. */
struct place place_span(struct place first, struct place last);

/* Counted in characters, from 1. */
int place_column(const struct source *source, struct place place);

/* The place's text within its first line, cut short if it is long. */
const char *context_quote(struct context *context, struct place place);

/* The search for a known name that is like an unknown one. */
struct suggestion {
    const char *unknown;
    const char *best; /* or NULL */
    int distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *known);

/* One line, with the fix. */
void diagnostic_to_error(const struct diagnostic *diagnostic, const char *file,
                         struct error *error);

/* The lines that a person reads. The caller frees them. NULL if memory is short. */
char *diagnostic_lines(const struct diagnostic *diagnostic, const char *file);
