/* The briefs of the puppet: an engine that takes the place of all others in a worker for tests. */
#pragma once

#include <stdint.h>

enum act {
    ACT_COUNT,    /* answers how many errands its stay has had */
    ACT_FAIL,     /* with the code `number`, and `text` as its log */
    ACT_ALLOCATE, /* `number` bytes, which the stay keeps; answers with what is spare */
    ACT_RELAY,    /* visit 0 through the device to visit 1; with uploads ahead if `number` is set */
    ACT_UPLOAD,   /* visit 0, in pieces of `number` bytes; answers with the microseconds taken */
    ACT_BUILD,    /* `text` */
    ACT_LAUNCH,   /* kernel `go` of `text`, over `number` items, on placed or wrapped operands */
    ACT_SHELVE,   /* `number` bytes under visit 0's stamp; answers whether they were there */
    ACT_LINGER,   /* until the stay is abandoned */
    ACT_ATTEMPT,  /* the attempt `number` on `text` or `target`; answers with errno */
};

struct script {
    enum act act;
    uint64_t number;
    int target;
    char text[1024];
};
