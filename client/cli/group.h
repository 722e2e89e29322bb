/* The descriptions of some jobs: those named by their ids, or those that a filter matches. */
#pragma once

#include "client/cli/subcommands.h"

/* It must be zeroed before it is filled, and closed also when that fails. */
struct group {
    msgpack_zone *zone; /* owns the answers that the list points into */
    msgpack_object list;
};

/* Up to `limit` jobs that match --state and --label, the newest first. */
bool group_list(struct group *group, struct client *client, uint64_t limit, struct error *error);

/* The jobs whose ids are the words, or else all with --label, the oldest first. At least one. */
bool group_select(struct group *group, struct client *client, struct words words,
                  struct error *error);

void group_close(struct group *group);

/* 0 if the description has none. */
uint64_t group_job_id(const msgpack_object *job);
