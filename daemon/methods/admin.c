/* The methods that describe and control the daemon itself. */
#include "daemon/connection.h"
#include "daemon/methods/methods.h"
#include "daemon/server.h"
#include "daemon/user.h"
#include "proto/procedure.h"
#include "proto/value.h"

#include <inttypes.h>
#include <unistd.h>

#define LEAST_WEIGHT 0.001
#define MOST_WEIGHT 1000.0

/* hello */

static bool parse_weight(const msgpack_object *value, double *weight, struct error *error)
{
    if (!value_number(value, "weight", weight, error))
        return false;
    if (*weight >= LEAST_WEIGHT && *weight <= MOST_WEIGHT)
        return true;
    return error_set(error, ERROR_BAD_ARGUMENT, "weight must be from %g to %g, not %g",
                     LEAST_WEIGHT, MOST_WEIGHT, *weight);
}

/* Changes nothing unless all is well. The Unix socket has no use for a token. */
static bool greet(struct connection *connection, const msgpack_object *options, struct error *error)
{
    static const char *const keys[] = {"protocol", "name", "token", "weight", "inline_bytes", NULL};
    const msgpack_object *name = value_get(options, "name");
    const msgpack_object *weight = value_get(options, "weight");
    uint64_t protocol = PROTOCOL_VERSION, inline_bytes = connection->inline_bytes;
    char new_name[sizeof connection->name];
    double new_weight;

    if (!value_map(options, "the options", keys, error) ||
        !option_uint(options, "protocol", &protocol, error) ||
        !option_uint(options, "inline_bytes", &inline_bytes, error) ||
        (name && !value_text(name, "name", new_name, sizeof new_name, error)) ||
        (weight && !parse_weight(weight, &new_weight, error)))
        return false;
    if (protocol != PROTOCOL_VERSION)
        return error_set(error, ERROR_BAD_ARGUMENT, "the daemon speaks protocol %d, not %" PRIu64,
                         PROTOCOL_VERSION, protocol);
    connection->inline_bytes = MIN(inline_bytes, CONNECTION_INLINE_BYTES);
    if (name)
        memcpy(connection->name, new_name, strlen(new_name) + 1);
    if (weight)
        scheduler_client_set_weight(connection->client, new_weight);
    return true;
}

bool method_hello(struct request *request, struct error *error)
{
    const msgpack_object *options = request_param(request, 0);

    if (options && !greet(request->connection, options, error))
        return false;

    msgpack_packer *packer = request_reply(request);
    msgpack_pack_map(packer, 4);
    pack_int_field(packer, "protocol", PROTOCOL_VERSION);
    pack_text_field(packer, "version", HCD_VERSION);
    pack_int_field(packer, "pid", getpid());
    pack_map_field(packer, "limits", 7);
    pack_uint_field(packer, "message_bytes", LIMIT_MESSAGE_BYTES);
    pack_uint_field(packer, "message_values", LIMIT_MESSAGE_VALUES);
    pack_uint_field(packer, "message_depth", LIMIT_MESSAGE_DEPTH);
    pack_uint_field(packer, "message_fds", LIMIT_MESSAGE_FDS);
    pack_uint_field(packer, "rank", LIMIT_RANK);
    pack_uint_field(packer, "name_bytes", LIMIT_NAME_BYTES);
    pack_uint_field(packer, "inline_bytes", request->connection->inline_bytes);
    return true;
}

/* ops */

static void pack_param(msgpack_packer *packer, const struct call *defaults,
                       const struct param_spec *param)
{
    size_t count = 0;

    msgpack_pack_map(packer, 5);
    pack_text_field(packer, "name", param->name);
    pack_text_field(packer, "help", param->help);
    pack_bool_field(packer, "required", param->is_required);
    pack_text(packer, "default");
    call_pack_param(defaults, param, packer);
    if (!param->choices) {
        pack_text_field(packer, "choices", NULL);
        return;
    }
    while (param->choices[count])
        count++;
    pack_list_field(packer, "choices", count);
    for (size_t i = 0; i < count; i++)
        pack_text(packer, param->choices[i]);
}

static void pack_op(msgpack_packer *packer, enum op_id id)
{
    const struct op *op = op_get(id);
    bool has_value = op->operands[op->operand_count - 1].is_value;
    struct call defaults;
    size_t count = 0;

    msgpack_pack_map(packer, 5);
    pack_text_field(packer, "name", op->name);
    pack_text_field(packer, "help", op->help);
    pack_bool_field(packer, "value", has_value);
    pack_list_field(packer, "operands", op->operand_count - has_value);
    for (int i = 0; i < op->operand_count - has_value; i++) {
        msgpack_pack_map(packer, 3);
        pack_text_field(packer, "name", op->operands[i].name);
        pack_text_field(packer, "help", op->operands[i].help);
        pack_bool_field(packer, "output", op->operands[i].is_output);
    }
    while (op->params[count])
        count++;
    call_init(&defaults, id);
    pack_list_field(packer, "params", count);
    for (size_t i = 0; i < count; i++)
        pack_param(packer, &defaults, op->params[i]);
}

static void pack_procedure(msgpack_packer *packer, enum procedure_id id)
{
    const struct procedure_spec *spec = procedure_get(id);
    size_t count = 0;

    while (spec->arguments[count].name)
        count++;
    msgpack_pack_map(packer, 6);
    pack_text_field(packer, "name", spec->name);
    pack_text_field(packer, "help", spec->help);
    pack_bool_field(packer, "value", false);
    pack_list_field(packer, "operands", 0);
    pack_list_field(packer, "params", 0);
    pack_list_field(packer, "arguments", count);
    for (size_t i = 0; i < count; i++) {
        msgpack_pack_map(packer, 3);
        pack_text_field(packer, "name", spec->arguments[i].name);
        pack_text_field(packer, "help", spec->arguments[i].help);
        pack_text_field(packer, "arrays", spec->arguments[i].arrays);
    }
}

bool method_ops(struct request *request, struct error *error)
{
    msgpack_packer *packer = request_reply(request);

    (void)error;
    msgpack_pack_array(packer, OP_COUNT + PROCEDURE_COUNT);
    for (enum op_id id = 0; id < OP_COUNT; id++)
        pack_op(packer, id);
    for (enum procedure_id id = 0; id < PROCEDURE_COUNT; id++)
        pack_procedure(packer, id);
    return true;
}

/* devices */

static void pack_optional_field(msgpack_packer *packer, const char *key, const char *text)
{
    pack_text_field(packer, key, text[0] ? text : NULL);
}

static void pack_bytes_by_mode(msgpack_packer *packer, const uint64_t *bytes)
{
    pack_map_field(packer, "bytes_by_mode", MEMORY_MODE_COUNT);
    for (enum memory_mode mode = 0; mode < MEMORY_MODE_COUNT; mode++)
        pack_uint_field(packer, memory_mode_name(mode), bytes[mode]);
}

static void pack_device(msgpack_packer *packer, const struct server *server, int device)
{
    const struct device_info *info = fleet_info(server->fleet, device);
    const struct worker_status *worker = fleet_status(server->fleet, device);
    struct device_facts facts = scheduler_device_facts(server->scheduler, device);

    msgpack_pack_map(packer, 30);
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
    if (worker->pid)
        pack_int_field(packer, "pid", worker->pid);
    else
        pack_text_field(packer, "pid", NULL);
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
}

bool method_devices(struct request *request, struct error *error)
{
    const struct server *server = request->server;
    msgpack_packer *packer = request_reply(request);

    (void)error;
    msgpack_pack_array(packer, server->devices.count);
    for (int i = 0; i < server->devices.count; i++)
        pack_device(packer, server, i);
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
    uint64_t jobs = 0;

    list_for_each (job, &connection->jobs, struct job, link)
        jobs++;
    msgpack_pack_map(packer, 5);
    pack_optional_field(packer, "name", connection->name);
    pack_text_field(packer, "user", connection->user->name);
    pack_int_field(packer, "pid", connection->pid);
    pack_uint_field(packer, "jobs", jobs);
    pack_double_field(packer, "device_seconds", scheduler_client_seconds(connection->client));
}

static bool is_shown(const struct connection *connection, const struct user *viewer)
{
    return !connection->is_closed && user_oversees(viewer, connection->user->uid);
}

static void pack_connections(msgpack_packer *packer, const struct server *server,
                             const struct user *viewer)
{
    size_t open = 0, shown = 0;

    list_for_each (connection, &server->connections, struct connection, link) {
        open += !connection->is_closed;
        shown += is_shown(connection, viewer);
    }
    pack_uint_field(packer, "connections", open);
    pack_list_field(packer, "clients", shown);
    list_for_each (connection, &server->connections, struct connection, link)
        if (is_shown(connection, viewer))
            pack_client(packer, connection);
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
    msgpack_pack_map(packer, 9);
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
    pack_connections(packer, server, request->user);
    return true;
}

/* drain, resume and stop */

static bool find_device(const struct request *request, int *device, struct error *error)
{
    uint64_t matches;

    if (!devices_match(&request->server->devices, request_param(request, 0), &matches, error))
        return false;
    *device = __builtin_ctzll(matches);
    if (matches != DEVICE_BIT(*device))
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "that class has %d devices; name one, such as %s",
                         __builtin_popcountll(matches), request->server->devices.all[*device].id);
    return true;
}

bool method_drain(struct request *request, struct error *error)
{
    int device;

    return find_device(request, &device, error) && devices_drain(request, device, error);
}

bool method_resume(struct request *request, struct error *error)
{
    int device;

    return find_device(request, &device, error) && devices_resume(request, device, error);
}

bool method_stop(struct request *request, struct error *error)
{
    (void)error;
    request_finish(request, NULL);
    server_stop(request->server);
    return true;
}
