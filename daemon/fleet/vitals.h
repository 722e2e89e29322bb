/* What the kernel says of a process of ours. All zeros where it says nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct vitals {
    bool is_known;
    double processor_seconds;
    bool is_stopped;
    bool is_active; /* some thread wants a processor or waits for a disk, or it has a child */
};

struct vitals vitals_take(int pid);

/* Host memory that is the process's own, so without arrays and libraries. */
uint64_t vitals_private_bytes(int pid);
