/* The words of one `#pragma hcd` line. */
#pragma once

#include "proto/ops/mapreduce/program.h"
#include "proto/ops/mapreduce/tokens.h"

struct pragma_reading {
    struct mapreduce_program *program;
    unsigned seen;   /* a bit for each kind of pragma */
    int reduce_line; /* of `mode reduce` */
    int map_line;    /* of `mode map` */
};

/* `words` are those after `hcd`. */
bool pragma_read(struct pragma_reading *reading, struct tokens *words, struct error *error);
