/* Work that the main thread hands to others, which last for the life of the process. */
#pragma once

#include "proto/error.h"
#include "proto/list.h"

struct chores;

struct chore {
    struct list link;
    void (*run)(struct chore *chore);
};

/*
 * Threads are added as they are needed. With a limit of 0, a chore is done as it is submitted.
 * Writes to the eventfd `wake` whenever one is done.
 */
struct chores *chores_open(int thread_limit, int wake, struct error *error);

void chores_submit(struct chores *chores, struct chore *chore);

/* Takes a chore that is done, if there is one. */
struct chore *chores_collect(struct chores *chores);
