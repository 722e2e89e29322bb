/* The methods that greet a client, list the operations, and control the daemon. */
#include "daemon/connection.h"
#include "daemon/methods/methods.h"
#include "daemon/server.h"
#include "daemon/tuning.h"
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

/* Changes nothing unless all is well. Only the lobby has a use for the token. */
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
    msgpack_pack_map(packer, 5);
    pack_int_field(packer, "protocol", PROTOCOL_VERSION);
    pack_text_field(packer, "version", HCD_VERSION);
    if (connection_is_remote(request->connection))
        pack_text_field(packer, "pid", NULL);
    else
        pack_int_field(packer, "pid", getpid());
    pack_text_field(packer, "user", request->user->name);
    pack_map_field(packer, "limits", 7);
    pack_uint_field(packer, "message_bytes", LIMIT_MESSAGE_BYTES);
    pack_uint_field(packer, "message_values", LIMIT_MESSAGE_VALUES);
    pack_uint_field(packer, "message_depth", LIMIT_MESSAGE_DEPTH);
    pack_uint_field(packer, "message_fds",
                    connection_is_remote(request->connection) ? 0 : LIMIT_MESSAGE_FDS);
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

/* drain, resume, tune and stop */

static bool find_device(const struct request *request, int *device, struct error *error)
{
    uint64_t matches;

    if (!devices_match(&request->server->devices, request_param(request, 0), false, &matches,
                       error)) {
        if (error->code == ERROR_NO_DEVICE)
            error->code = ERROR_NOT_FOUND;
        return false;
    }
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

bool method_tune(struct request *request, struct error *error)
{
    struct tuning tuning;
    int device;

    return find_device(request, &device, error) &&
           tuning_read(&tuning, request_param(request, 1), error) &&
           tuning_keep(request, device, &tuning, error);
}

bool method_stop(struct request *request, struct error *error)
{
    (void)error;
    request_finish(request, NULL);
    server_drain(request->server);
    return true;
}
