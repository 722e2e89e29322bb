#include "daemon/methods/methods.h"

#include "daemon/connection.h"
#include "daemon/durable/fetch.h"
#include "daemon/server.h"
#include "daemon/user.h"
#include "proto/value.h"

/* Which params may name arrays that are in the store. Jobs fetch their own. */
enum refs { REFS_NONE, REFS_FIRST_PARAM };

struct method {
    const char *name;
    const char *params; /* as shown in errors */
    uint32_t least, most;
    method_handler *handle;
    enum refs refs;
    bool needs_bytes; /* of those arrays */
    bool is_for_admins;
    bool adds_jobs;
};

static const struct method methods[] = {
    {"run", "job", 1, 1, .handle = method_run, .adds_jobs = true},
    {"submit", "job", 1, 1, .handle = method_submit, .adds_jobs = true},
    {"wait", "id", 1, 1, .handle = method_wait},
    {"cancel", "id", 1, 1, .handle = method_cancel},
    {"retry", "id", 1, 1, .handle = method_retry, .adds_jobs = true},
    {"job", "id", 1, 1, .handle = method_job},
    {"jobs", "options", 0, 1, .handle = method_jobs},
    {"array.acquire", "ref, options", 1, 2, .handle = method_array_acquire,
     .refs = REFS_FIRST_PARAM, .needs_bytes = true},
    {"array.release", "lease", 1, 1, .handle = method_array_release},
    {"array.read", "ref, offset, size", 3, 3, .handle = method_array_read, .refs = REFS_FIRST_PARAM,
     .needs_bytes = true},
    {"array.write", "ref, offset, bytes", 3, 3, .handle = method_array_write,
     .refs = REFS_FIRST_PARAM},
    {"array.create", "array", 1, 1, .handle = method_array_create},
    {"array.name", "ref, options", 2, 2, .handle = method_array_name, .refs = REFS_FIRST_PARAM,
     .needs_bytes = true},
    {"array.info", "ref, options", 1, 2, .handle = method_array_info, .refs = REFS_FIRST_PARAM},
    {"array.remove", "ref", 1, 1, .handle = method_array_remove, .refs = REFS_FIRST_PARAM},
    {"array.list", "", 0, 0, .handle = method_array_list},
    {"hello", "options", 0, 1, .handle = method_hello},
    {"ops", "", 0, 0, .handle = method_ops},
    {"devices", "", 0, 0, .handle = method_devices},
    {"status", "", 0, 0, .handle = method_status},
    {"drain", "device", 1, 1, .handle = method_drain, .is_for_admins = true},
    {"resume", "device", 1, 1, .handle = method_resume, .is_for_admins = true},
    {"tune", "device, tuning", 2, 2, .handle = method_tune, .is_for_admins = true},
    {"stop", "", 0, 0, .handle = method_stop, .is_for_admins = true},
    {"lease.read", "lease, offset, size", 3, 3, .handle = method_lease_read},
    {"lease.write", "lease, offset, bytes", 3, 3, .handle = method_lease_write},
    {"metrics", "", 0, 0, .handle = method_metrics},
    {"token.create", "user", 1, 1, .handle = method_token_create, .is_for_admins = true},
    {"token.list", "user", 0, 1, .handle = method_token_list, .is_for_admins = true},
    {"token.revoke", "user", 1, 1, .handle = method_token_revoke, .is_for_admins = true},
};

static bool find_method(struct request *request, const msgpack_object *name, struct error *error)
{
    char known[LIMIT_ERROR_BYTES] = "";

    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (value_is(name, methods[i].name)) {
            request->method = &methods[i];
            return true;
        }
    }
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        text_append(known, sizeof known, "%s%s", i ? ", " : "", methods[i].name);
    return error_set(error, ERROR_UNKNOWN_METHOD, "unknown method \"%.*s\"; the methods are %s",
                     (int)MIN(name->via.str.size, 64), name->via.str.size ? name->via.str.ptr : "",
                     known);
}

/* Whether a client may need it before it can let go of a lease. */
static bool helps_release(const struct method *method)
{
    return method->handle == method_array_release || method->handle == method_lease_read ||
           method->handle == method_lease_write;
}

static bool asks_for_descriptor(const struct request *request)
{
    for (uint32_t i = 0; i < request->params->via.array.size; i++) {
        const msgpack_object *map = value_get(request_param(request, i), "map");

        if (map && map->type == MSGPACK_OBJECT_BOOLEAN && map->via.boolean)
            return true;
    }
    return false;
}

static bool admit(const struct request *request, struct error *error)
{
    const struct method *method = request->method;
    const struct connection *connection = request->connection;
    uint32_t count = request->params->via.array.size;

    if (count < method->least || count > method->most)
        return error_set(error, ERROR_BAD_ARGUMENT, "%s takes the params [%s], but got %u",
                         method->name, method->params, count);
    if (method->is_for_admins && !user_is_admin(request->user))
        return error_set(error, ERROR_DENIED, "%s is for root and the daemon's owner, not %s",
                         method->name, request->user->name);
    if (method->adds_jobs && request->server->phase == SERVER_DRAINING)
        return error_set(error, ERROR_STOPPING, "the daemon is stopping, and takes no more jobs");
    if (connection_is_remote(connection) && asks_for_descriptor(request))
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "no array can be mapped over TCP; move its bytes in chunks");
    if (!list_empty(&connection->held_leases) && connection_is_full(connection) &&
        !helps_release(method))
        return error_set(error, ERROR_QUOTA,
                         "the connection has %zu unanswered requests of %s; release a lease first",
                         connection->request_count, text_bytes(connection->request_bytes).text);
    return true;
}

static void run_method(struct request *request);

/* Returns false if it has to wait for the store, and will then come back to run_method. */
static bool has_arrays(struct request *request)
{
    const struct method *method = request->method;

    request_drop_fetched(request);
    if (method->refs == REFS_NONE)
        return true;

    bool needs_bytes = method->needs_bytes || value_get(request_param(request, 1), "map");
    return fetch_array(request, request_param(request, 0), needs_bytes, run_method);
}

static void run_method(struct request *request)
{
    struct error error;

    if (!request_is_wanted(request, &error)) {
        request_fail(request, &error);
        return;
    }
    if (!has_arrays(request))
        return;
    request_resume(request);
    server_now(request->server);
    if (!request->method->handle(request, &error))
        request_fail(request, &error);
}

void methods_dispatch(struct request *request, const msgpack_object *name)
{
    struct error error;

    if (find_method(request, name, &error) && admit(request, &error))
        run_method(request);
    else
        request_fail(request, &error);
}
