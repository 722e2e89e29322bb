/* The methods that report on the daemon: its devices, memory, queue, users and clients. */
#include "daemon/connection.h"
#include "daemon/methods/methods.h"
#include "daemon/metrics.h"
#include "daemon/server.h"
#include "daemon/user.h"
#include "proto/value.h"

#include <stdlib.h>
#include <unistd.h>

/* devices */

static void pack_optional_field(msgpack_packer *packer, const char *key, const char *text)
{
    pack_text_field(packer, key, text[0] ? text : NULL);
}

static void pack_pid_field(msgpack_packer *packer, pid_t pid)
{
    if (pid)
        pack_int_field(packer, "pid", pid);
    else
        pack_text_field(packer, "pid", NULL);
}

static void pack_bytes_by_mode(msgpack_packer *packer, const uint64_t *bytes)
{
    pack_map_field(packer, "bytes_by_mode", MEMORY_MODE_COUNT);
    for (enum memory_mode mode = 0; mode < MEMORY_MODE_COUNT; mode++)
        pack_uint_field(packer, memory_mode_name(mode), bytes[mode]);
}

static void pack_sandboxes(msgpack_packer *packer, const struct worker_status *worker,
                           const struct user *asker)
{
    size_t count = 0;

    for (size_t i = 0; i < worker->sandbox_count; i++)
        count += user_oversees(asker, worker->sandboxes[i].user);
    pack_list_field(packer, "sandboxes", count);
    for (size_t i = 0; i < worker->sandbox_count; i++) {
        const struct sandbox_status *sandbox = &worker->sandboxes[i];

        if (!user_oversees(asker, sandbox->user))
            continue;
        msgpack_pack_map(packer, 7);
        pack_pid_field(packer, sandbox->pid);
        pack_uint_field(packer, "uid", sandbox->user);
        pack_bool_field(packer, "busy", sandbox->is_busy);
        pack_uint_field(packer, "host_bytes", sandbox->host_bytes);
        pack_uint_field(packer, "device_bytes", sandbox->device_bytes);
        pack_uint_field(packer, "programs_built", sandbox->programs_built);
        pack_uint_field(packer, "programs_loaded", sandbox->programs_loaded);
    }
}

static void pack_device(msgpack_packer *packer, const struct request *request, int device)
{
    const struct server *server = request->server;
    const struct device_info *info = fleet_info(server->fleet, device);
    const struct worker_status *worker = fleet_status(server->fleet, device);
    struct device_facts facts = scheduler_device_facts(server->scheduler, device);

    msgpack_pack_map(packer, 32);
    pack_text_field(packer, "id", info->id);
    pack_text_field(packer, "class", device_class_name(info->class));
    pack_text_field(packer, "name", info->name);
    pack_text_field(packer, "vendor", info->vendor);
    pack_text_field(packer, "platform", info->platform);
    pack_text_field(packer, "driver", info->driver);
    pack_optional_field(packer, "pci", info->pci);
    pack_optional_field(packer, "uuid", info->uuid);
    pack_text_field(packer, "state", device_state_name(facts.state));
    pack_text_field(packer, "memory_mode", memory_mode_name(info->memory_mode));
    pack_uint_field(packer, "memory_bytes", info->memory_bytes);
    pack_uint_field(packer, "max_allocation", info->max_allocation);
    pack_uint_field(packer, "used_bytes", facts.used_bytes);
    pack_uint_field(packer, "peak_bytes", facts.peak_bytes);
    pack_bytes_by_mode(packer, worker->bytes);
    pack_int_field(packer, "compute_units", info->compute_units);
    pack_bool_field(packer, "doubles", info->has_doubles);
    pack_bool_field(packer, "svm", info->has_svm);
    pack_pid_field(packer, worker->pid);
    pack_uint_field(packer, "restarts", worker->restarts);
    pack_optional_field(packer, "last_failure", worker->last_failure);
    pack_uint_field(packer, "queued_jobs", facts.queued_jobs);
    pack_double_field(packer, "backlog_seconds", facts.backlog_seconds);
    pack_double_field(packer, "busy_seconds", facts.busy_seconds);
    pack_uint_field(packer, "tasks", facts.tasks);
    pack_uint_field(packer, "evictions", facts.evictions);
    pack_uint_field(packer, "uploaded_bytes", facts.uploaded_bytes);
    pack_uint_field(packer, "downloaded_bytes", facts.downloaded_bytes);
    pack_uint_field(packer, "programs_built", worker->programs_built);
    pack_uint_field(packer, "programs_loaded", worker->programs_loaded);
    pack_text(packer, "tuning");
    tuning_pack(&server->devices.all[device].tuning, packer);
    pack_sandboxes(packer, worker, request->user);
}

bool method_devices(struct request *request, struct error *error)
{
    const struct server *server = request->server;
    msgpack_packer *packer = request_reply(request);

    (void)error;
    msgpack_pack_array(packer, server->devices.count);
    for (int i = 0; i < server->devices.count; i++)
        pack_device(packer, request, i);
    return true;
}

/* status */

static void pack_memory(msgpack_packer *packer, const struct server *server)
{
    uint64_t bytes[MEMORY_MODE_COUNT] = {0};
    uint64_t pinned = 0;

    for (int i = 0; i < server->devices.count; i++) {
        const struct worker_status *worker = fleet_status(server->fleet, i);

        pinned += worker->pinned_bytes;
        for (enum memory_mode mode = 0; mode < MEMORY_MODE_COUNT; mode++)
            bytes[mode] += worker->bytes[mode];
    }
    pack_map_field(packer, "memory", 4);
    pack_uint_field(packer, "host_bytes", memory_used(server));
    pack_uint_field(packer, "host_limit", server->config->host_memory);
    pack_uint_field(packer, "pinned_bytes", pinned);
    pack_bytes_by_mode(packer, bytes);
}

static void pack_client(msgpack_packer *packer, const struct connection *connection)
{
    uint64_t jobs = 0, running = 0;

    list_for_each (job, &connection->jobs, struct job, link) {
        jobs++;
        running += job->state == JOB_RUNNING;
    }
    msgpack_pack_map(packer, 9);
    pack_uint_field(packer, "id", connection->id);
    pack_optional_field(packer, "name", connection->name);
    pack_text_field(packer, "user", connection->user->name);
    pack_pid_field(packer, connection->peer.pid);
    pack_optional_field(packer, "peer", connection->peer.address.text);
    pack_uint_field(packer, "jobs", jobs);
    pack_uint_field(packer, "queued", jobs - running);
    pack_uint_field(packer, "running", running);
    pack_double_field(packer, "device_seconds", scheduler_client_seconds(connection->client));
}

static bool is_shown(const struct connection *connection, const struct user *viewer)
{
    return !connection->is_closed && user_oversees(viewer, connection->user->uid);
}

static void pack_connections(msgpack_packer *packer, const struct server *server,
                             const struct user *viewer)
{
    size_t shown = 0;

    list_for_each (connection, &server->connections, struct connection, link)
        shown += is_shown(connection, viewer);
    pack_uint_field(packer, "connections", server->connection_count);
    pack_list_field(packer, "clients", shown);
    list_for_each (connection, &server->connections, struct connection, link)
        if (is_shown(connection, viewer))
            pack_client(packer, connection);
}

static void pack_user(msgpack_packer *packer, const struct user *user)
{
    msgpack_pack_map(packer, 7);
    pack_text_field(packer, "name", user->name);
    pack_double_field(packer, "weight", user->limits.weight);
    pack_uint_field(packer, "connections", user->connection_count);
    pack_uint_field(packer, "jobs", user->open_jobs);
    pack_uint_field(packer, "memory_bytes", user->memory_bytes);
    pack_double_field(packer, "device_seconds", user_device_seconds(user));
    pack_double_field(packer, "stored_device_seconds", scheduler_client_seconds(user->client));
}

static void pack_users(msgpack_packer *packer, const struct server *server,
                       const struct user *viewer)
{
    size_t shown = 0;

    list_for_each (user, &server->users, struct user, link)
        shown += user_oversees(viewer, user->uid);
    pack_list_field(packer, "users", shown);
    list_for_each (user, &server->users, struct user, link)
        if (user_oversees(viewer, user->uid))
            pack_user(packer, user);
}

static void pack_addresses(msgpack_packer *packer, const struct network *network)
{
    size_t count = 0;

    list_for_each (listener, &network->listeners, struct listener, link)
        count++;
    pack_list_field(packer, "addresses", count);
    list_for_each (listener, &network->listeners, struct listener, link)
        pack_text(packer, listener->address);
}

bool method_status(struct request *request, struct error *error)
{
    struct server *server = request->server;
    struct store_usage usage = store_usage(server->store);
    msgpack_packer *packer = request_reply(request);
    uint64_t arrays = 0;

    (void)error;
    list_for_each (user, &server->users, struct user, link)
        arrays += HASH_CNT(by_id, user->arrays.by_id);
    msgpack_pack_map(packer, 11);
    pack_text_field(packer, "version", HCD_VERSION);
    pack_int_field(packer, "pid", getpid());
    pack_double_field(packer, "uptime", server_now(server) - server->started);
    pack_map_field(packer, "jobs", JOB_STATE_COUNT);
    for (enum job_state state = 0; state < JOB_STATE_COUNT; state++)
        pack_uint_field(packer, job_state_names[state], server->jobs.counts[state]);
    pack_uint_field(packer, "arrays", arrays);
    pack_memory(packer, server);
    pack_map_field(packer, "store", 3);
    pack_uint_field(packer, "database_bytes", usage.database_bytes);
    pack_uint_field(packer, "spool_bytes", usage.spool_bytes);
    pack_uint_field(packer, "limit", usage.max_bytes);
    pack_addresses(packer, &server->network);
    pack_users(packer, server, request->user);
    pack_connections(packer, server, request->user);
    return true;
}

/* metrics */

bool method_metrics(struct request *request, struct error *error)
{
    char *text = metrics_text(request->server, request->user);

    if (!text)
        return error_no_memory(error);
    pack_text(request_reply(request), text);
    free(text);
    return true;
}
