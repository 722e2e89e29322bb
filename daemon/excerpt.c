#include "daemon/excerpt.h"

#include "proto/limits.h"
#include "proto/text.h"

#include <stdlib.h>
#include <string.h>

/* Thousands of finished jobs are remembered, and a log's first lines say the most. */
#define EXCERPT_BYTES (16 * KIB)

char *excerpt_log(const char *log)
{
    static const char cut[] = "\n[the rest is left out]";
    size_t length = log ? strnlen(log, EXCERPT_BYTES) : 0;
    char *excerpt = length > 0 ? malloc(length + sizeof cut) : NULL;

    if (!excerpt)
        return NULL;
    memcpy(excerpt, log, length);
    excerpt[length] = '\0';
    for (char *line = excerpt, *end; line < excerpt + length; line = end + 1) {
        for (end = line; *end && *end != '\n'; end++)
            if (*end == '\t' || *end == '\r')
                *end = ' ';

        char ending = *end;
        *end = '\0';
        text_sanitize(line);
        *end = ending;
    }
    if (log[length])
        memcpy(excerpt + length, cut, sizeof cut);
    return excerpt;
}
