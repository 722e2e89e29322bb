/*
 * One hcd-worker process and the link to it. Runs on its loop, and trusts nothing that it reads.
 *
 * A child ends with exactly one on_exit, after it is reaped and its last messages are delivered.
 * It then frees itself. No callback is made from inside a child_ call.
 */
#pragma once

#include "daemon/worker/link.h"

#include <uv.h>

struct child;

struct child_options {
    const char *program;
    const char *mode;      /* "--list", "--serve" or "--sandbox" */
    const char *cache_dir; /* or NULL */
    void *context;

    /* The body has been through sanitize_message. Failing kills the child. */
    bool (*on_message)(void *context, const struct link_message *received, struct error *error);

    /* `failure` is NULL if it exited of its own accord and without complaint. */
    void (*on_exit)(void *context, const struct error *failure);

    /* A sandbox gets these in place of ours, and a process group that ends with it. */
    bool is_sandbox;
    char **environment;
    int output;
};

struct child_death {
    int signal; /* or 0 */
    bool was_killed_by_us, was_overdue;
};

struct child *child_spawn(uv_loop_t *loop, const struct child_options *options,
                          struct error *error);

int child_pid(const struct child *child);

/* For use in on_exit. */
struct child_death child_death(const struct child *child);

/* What is queued here leaves before the loop next sleeps. */
struct channel *child_channel(struct child *child);

/* Kills it unless it exits, or this is called again, within that time. 0 is no limit. */
void child_set_deadline(struct child *child, double seconds);

void child_kill(struct child *child, const struct error *reason);

/* Hangs up, which makes a worker exit. One that does not is killed. */
void child_stop(struct child *child);
