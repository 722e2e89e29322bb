#include "daemon/log.h"

#include "proto/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <uv.h>

#define BURST_LINES 20
#define NANOSECONDS 1000000000

static void write_line(const char *format, va_list arguments)
{
    char line[1024];

    vsnprintf(line, sizeof line, format, arguments);
    text_sanitize(line);
    fprintf(stderr, "hcd: %s\n", line); /* one write, since the workers share the stream */
}

void log_line(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line(format, arguments);
    va_end(arguments);
}

void log_sparingly(const char *format, ...)
{
    static uint64_t paid_until; /* each line costs a second */
    static size_t left_out;
    uint64_t now = uv_hrtime() / NANOSECONDS;
    va_list arguments;

    if (paid_until >= now + BURST_LINES) {
        left_out++;
        return;
    }
    paid_until = MAX(paid_until, now) + 1;
    if (left_out > 0)
        log_line("%zu lines about clients were left out", left_out);
    left_out = 0;
    va_start(arguments, format);
    write_line(format, arguments);
    va_end(arguments);
}
