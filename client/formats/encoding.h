/* Text that starts with a byte order mark, brought to UTF-8. Text without one is left as it is. */
#pragma once

#include "proto/error.h"

#include <stdio.h>

#define ENCODING_MARK_BYTES 4 /* the longest mark */

struct encoding {
    size_t mark_size; /* 0 if there is no mark */
    const char *name; /* for iconv; NULL if there is nothing to convert */
};

struct encoding encoding_of(const char *start, size_t size);

/* Copies what is left of `from`. The caller checks both streams for failure. */
bool encoding_convert(struct encoding encoding, FILE *from, FILE *to, struct error *error);

/* The same in memory, without the mark. `*text` is malloc'd, and terminated too. */
bool encoding_decode(const char *bytes, size_t size, char **text, size_t *length,
                     struct error *error);
