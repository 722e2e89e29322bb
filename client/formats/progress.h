/* How reading or writing a file tells how far it is. */
#pragma once

#include <stdint.h>

struct progress {
    /* Optional. Called now and then; `total` is 0 while it is unknown. */
    void (*report)(void *context, uint64_t done, uint64_t total);
    void *context;
};
