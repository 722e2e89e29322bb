/*
 * Finds where a MessagePack message ends, as its bytes arrive, without decoding it.
 *
 * msgpack-c allocates whatever a header declares, so nothing reaches it that has not passed here.
 */
#pragma once

#include "proto/error.h"

#include <stdint.h>

/* Zeroed for each message. */
struct scan {
    size_t position; /* past the last value read, so perhaps past the bytes at hand */
    size_t values;   /* declared so far */
    int depth;
    uint32_t remaining[LIMIT_MESSAGE_DEPTH]; /* in each open list or map */
};

enum scan_status { SCAN_COMPLETE, SCAN_PARTIAL, SCAN_INVALID };

/* `bytes` start at the message's first. When it is complete, `position` is its size. */
enum scan_status scan_message(struct scan *scan, const char *bytes, size_t size,
                              struct error *error);
