/* Users: the owners of arrays and jobs, each with its quotas. They last as long as the server. */
#pragma once

#include "daemon/arena.h"
#include "daemon/array.h"
#include "daemon/config.h"
#include "daemon/durable/loader.h"

struct user {
    struct list link;
    struct server *server;
    uid_t uid;
    char name[64];
    struct config_user limits;
    uint64_t memory_bytes;
    uint64_t open_jobs;
    size_t connection_count;
    uint64_t partial_bytes; /* of messages that are still arriving */
    double past_seconds;    /* of device time, for connections that have closed */
    struct arena arena;
    struct array_table arrays;
    struct sched_client *client; /* runs its durable jobs, which belong to no connection */
    struct loader loader;
};

/* Made on first sight. */
struct user *user_get(struct server *server, uid_t uid, struct error *error);
void user_free(struct user *user);

/* The account's name, or else its number. */
struct phrase user_name(uid_t uid);

/* Since the daemon started. */
double user_device_seconds(const struct user *user);

/* Root, or the daemon's owner. */
bool user_is_admin(const struct user *user);

/* Whether the user may list and cancel the jobs of that owner. */
bool user_oversees(const struct user *user, uid_t owner);

bool user_check_job_quota(const struct user *user, struct error *error);
