/*
 * Staying awake through a brisk exchange of messages. Waking a core that sleeps takes as long as a
 * small job does, so while messages follow each other within a millisecond, their
 * reader polls for the next one, and yields its core between polls. A zeroed vigil is ready.
 */
#pragma once

#include <stdbool.h>

struct vigil {
    double renewed, end, barred_until;
};

/* An answer is awaited from now on. Returns whether to poll for it. */
bool vigil_renew(struct vigil *vigil);

void vigil_end(struct vigil *vigil);

/* Yields after a fruitless poll. Returns false when it is time to sleep. */
bool vigil_holds(struct vigil *vigil);
