#include "daemon/user.h"

#include "daemon/connection.h"
#include "daemon/server.h"

#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct phrase user_name(uid_t uid)
{
    struct passwd entry, *found = NULL;
    char strings[4 * KIB];
    struct phrase name;

    getpwuid_r(uid, &entry, strings, sizeof strings, &found);
    if (found)
        snprintf(name.text, sizeof name.text, "%.63s", found->pw_name);
    else
        snprintf(name.text, sizeof name.text, "%u", uid);
    text_sanitize(name.text);
    return name;
}

struct user *user_get(struct server *server, uid_t uid, struct error *error)
{
    list_for_each (known, &server->users, struct user, link)
        if (known->uid == uid)
            return known;

    struct user *user = malloc(sizeof *user);
    if (!user) {
        (void)error_no_memory(error);
        return NULL;
    }
    *user = (struct user){.server = server, .uid = uid, .limits = config_user(server->config, uid)};
    user->client = scheduler_client_open(server->scheduler, uid, user->limits.weight, error);
    if (!user->client) {
        free(user);
        return NULL;
    }
    text_append(user->name, sizeof user->name, "%s", user_name(uid).text);
    arena_init(&user->arena, server);
    list_init(&user->arrays.lingering);
    list_init(&user->arrays.in_demand);
    loader_init(&user->loader);
    list_append(&server->users, &user->link);
    return user;
}

void user_free(struct user *user)
{
    arena_close(&user->arena);
    list_remove(&user->link);
    free(user);
}

double user_device_seconds(const struct user *user)
{
    double seconds = user->past_seconds + scheduler_client_seconds(user->client);

    list_for_each (connection, &user->server->connections, struct connection, link)
        if (connection->user == user && !connection->is_closed)
            seconds += scheduler_client_seconds(connection->client);
    return seconds;
}

bool user_is_admin(const struct user *user)
{
    return user->uid == 0 || user->uid == geteuid();
}

bool user_oversees(const struct user *user, uid_t owner)
{
    return user->uid == owner || user_is_admin(user);
}

bool user_check_job_quota(const struct user *user, struct error *error)
{
    if (user->open_jobs >= user->limits.queued_jobs)
        return error_set(error, ERROR_QUOTA,
                         "%s has %" PRIu64 " unfinished jobs, and the quota is %" PRIu64,
                         user->name, user->open_jobs, user->limits.queued_jobs);
    return true;
}
