#include "daemon/metrics.h"

#include "daemon/connection.h"
#include "daemon/server.h"
#include "daemon/user.h"

#include <stdio.h>
#include <stdlib.h>

/* A family's name tells its type: counters end in _total. */
struct metric {
    const char *name, *help;
};

struct page {
    FILE *stream;
    const char *name; /* of the family being written */
};

static void begin_family(struct page *page, const char *name, const char *help)
{
    const char *suffix = strrchr(name, '_');

    page->name = name;
    fprintf(page->stream, "# HELP hcd_%s %s\n# TYPE hcd_%s %s\n", name, help, name,
            suffix && strcmp(suffix, "_total") == 0 ? "counter" : "gauge");
}

/* `labels` are names and values in turn, and end with NULL. Values hold no line break. */
static void write_sample(struct page *page, double value, const char *const *labels)
{
    fprintf(page->stream, "hcd_%s", page->name);
    for (size_t i = 0; labels[i]; i += 2) {
        fprintf(page->stream, "%c%s=\"", i ? ',' : '{', labels[i]);
        for (const char *at = labels[i + 1]; *at; at++)
            fprintf(page->stream, *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
        fputc('"', page->stream);
    }
    fprintf(page->stream, "%s %.15g\n", labels[0] ? "}" : "", value);
}

#define sample(page, value, ...) \
    write_sample(page, (double)(value), (const char *const[]){__VA_ARGS__, NULL})

#define single(page, name, help, value) (begin_family(page, name, help), sample(page, value, NULL))

static void write_daemon(struct page *page, struct server *server)
{
    struct store_usage store = store_usage(server->store);

    begin_family(page, "build_info", "The daemon's version.");
    sample(page, 1, "version", HCD_VERSION);
    single(page, "start_time_seconds", "When the daemon started, in Unix time.",
           (int64_t)server_wall_time(server->started));
    begin_family(page, "jobs", "Unfinished jobs.");
    for (enum job_state state = 0; state < JOB_DONE; state++)
        sample(page, server->jobs.counts[state], "state", job_state_names[state]);
    begin_family(page, "jobs_finished_total", "Jobs that have ended.");
    for (enum job_state state = JOB_DONE; state < JOB_STATE_COUNT; state++)
        sample(page, server->jobs.counts[state], "state", job_state_names[state]);
    single(page, "connections", "Open connections.", server->connection_count);
    single(page, "unauthenticated_connections", "TCP clients that have yet to show a token.",
           server->network.lobby.count);
    single(page, "refused_connections_total", "TCP clients that were turned away.",
           server->network.lobby.refusals);
    single(page, "host_memory_bytes", "Host memory for arrays and SVM.", memory_used(server));
    single(page, "host_memory_limit_bytes", "The bound on that.", server->config->host_memory);
    begin_family(page, "store_bytes", "Disk space for stored jobs and arrays.");
    sample(page, store.database_bytes, "part", "database");
    sample(page, store.spool_bytes, "part", "spool");
    single(page, "store_limit_bytes", "The bound on that, or 0.", store.max_bytes);
}

static const struct metric device_families[] = {
    {"device_up", "Whether the device is ready for work."},
    {"device_memory_bytes", "Device memory in use."},
    {"device_memory_limit_bytes", "Device memory that hcd may use."},
    {"device_queued_jobs", "Jobs that have a place on the device."},
    {"device_backlog_seconds", "The predicted time to finish those."},
    {"device_busy_seconds_total", "Time spent on tasks."},
    {"device_tasks_total", "Tasks that have run."},
    {"device_evictions_total", "Copies that were dropped to make room."},
    {"device_uploaded_bytes_total", "Data sent to the device."},
    {"device_downloaded_bytes_total", "Data brought home from the device."},
    {"device_restarts_total", "Workers that had to be replaced."},
    {"device_programs_built_total", "Programs that were built from source."},
};

static double device_value(const struct server *server, int device, size_t family)
{
    const struct worker_status *worker = fleet_status(server->fleet, device);
    struct device_facts facts = scheduler_device_facts(server->scheduler, device);
    const double values[] = {
        facts.state == DEVICE_READY,
        (double)facts.used_bytes,
        (double)fleet_info(server->fleet, device)->memory_bytes,
        (double)facts.queued_jobs,
        facts.backlog_seconds,
        facts.busy_seconds,
        (double)facts.tasks,
        (double)facts.evictions,
        (double)facts.uploaded_bytes,
        (double)facts.downloaded_bytes,
        worker->restarts,
        (double)worker->programs_built,
    };

    static_assert(COUNT_OF(values) == COUNT_OF(device_families), "one for each family");
    return values[family];
}

static void write_devices(struct page *page, const struct server *server)
{
    begin_family(page, "device_info", "What each device is, and its state.");
    for (int i = 0; i < server->devices.count; i++) {
        const struct device_info *info = fleet_info(server->fleet, i);

        sample(page, 1, "device", info->id, "class", device_class_name(info->class), "name",
               info->name, "memory_mode", memory_mode_name(info->memory_mode), "state",
               device_state_name(scheduler_device_facts(server->scheduler, i).state));
    }
    for (size_t family = 0; family < COUNT_OF(device_families); family++) {
        begin_family(page, device_families[family].name, device_families[family].help);
        for (int i = 0; i < server->devices.count; i++)
            sample(page, device_value(server, i, family), "device", server->devices.all[i].id);
    }
}

static const struct metric user_families[] = {
    {"user_device_seconds_total", "Device time that the user's jobs took."},
    {"user_jobs", "The user's unfinished jobs."},
    {"user_memory_bytes", "Host memory for the user's arrays."},
    {"user_connections", "The user's open connections."},
};

static double user_value(const struct user *user, size_t family)
{
    const double values[] = {user_device_seconds(user), (double)user->open_jobs,
                             (double)user->memory_bytes, (double)user->connection_count};

    static_assert(COUNT_OF(values) == COUNT_OF(user_families), "one for each family");
    return values[family];
}

static void write_users(struct page *page, const struct server *server, const struct user *viewer)
{
    for (size_t family = 0; family < COUNT_OF(user_families); family++) {
        begin_family(page, user_families[family].name, user_families[family].help);
        list_for_each (user, &server->users, struct user, link)
            if (user_oversees(viewer, user->uid))
                sample(page, user_value(user, family), "user", user->name);
    }
}

char *metrics_text(struct server *server, const struct user *viewer)
{
    char *text = NULL;
    size_t size;
    struct page page = {.stream = open_memstream(&text, &size)};

    if (!page.stream)
        return NULL;
    write_daemon(&page, server);
    write_devices(&page, server);
    if (viewer)
        write_users(&page, server, viewer);

    bool has_failed = ferror(page.stream);
    if (fclose(page.stream) == 0 && !has_failed)
        return text;
    free(text);
    return NULL;
}
