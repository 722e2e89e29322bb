#include "daemon/document.h"

#include "proto/value.h"

#include <math.h>

const char *const priority_names[] = {
    [PRIORITY_LOW] = "low", [PRIORITY_NORMAL] = "normal", [PRIORITY_HIGH] = "high", NULL};

bool option_flag(const msgpack_object *map, const char *key, bool *flag, struct error *error)
{
    const msgpack_object *value = value_get(map, key);

    return !value || value_bool(value, key, flag, error);
}

bool option_uint(const msgpack_object *map, const char *key, uint64_t *number, struct error *error)
{
    const msgpack_object *value = value_get(map, key);

    return !value || value_uint(value, key, number, error);
}

bool option_name(const msgpack_object *map, const char *key, char name[LIMIT_NAME_BYTES + 1],
                 struct error *error)
{
    const msgpack_object *value = value_get(map, key);

    if (!value)
        return true;
    if (!value_text(value, key, name, LIMIT_NAME_BYTES + 1, error))
        return false;
    return name[0] || error_set(error, ERROR_BAD_ARGUMENT, "%s must not be empty", key);
}

static bool parse_operation(struct document *document, struct error *error)
{
    char name[LIMIT_NAME_BYTES + 1];

    document->args = value_get(document->map, "args");
    if (!value_text(value_get(document->map, "op"), "op", name, sizeof name, error))
        return false;
    document->is_procedure =
        procedure_find(name, strlen(name), document->args, &document->procedure);
    if (!document->is_procedure && !op_find(name, strlen(name), &document->op, error))
        return false;
    document->name = document->is_procedure ? procedure_get(document->procedure)->name
                                            : op_get(document->op)->name;
    return value_map(document->args, "args", NULL, error);
}

static bool parse_device(struct document *document, const struct devices *devices,
                         struct error *error)
{
    const msgpack_object *value = value_get(document->map, "device");

    document->force_split = value_is(value, "all");
    if (!value || value_is(value, "auto") || document->force_split) {
        document->devices = devices_all(devices);
        return true;
    }
    if (value->type != MSGPACK_OBJECT_ARRAY)
        return devices_match(devices, value, false, &document->devices, error);
    if (value->via.array.size == 0)
        return error_set(error, ERROR_BAD_ARGUMENT, "the list of devices is empty");
    for (uint32_t i = 0; i < value->via.array.size; i++) {
        bool has_others = document->devices || i + 1 < value->via.array.size;
        uint64_t matches;

        if (!devices_match(devices, &value->via.array.ptr[i], has_others, &matches, error))
            return false;
        document->devices |= matches;
    }
    return true;
}

static bool parse_priority(struct document *document, struct error *error)
{
    const msgpack_object *value = value_get(document->map, "priority");
    int priority = PRIORITY_NORMAL;

    if (value && !value_choice(value, "priority", priority_names, &priority, error))
        return false;
    document->priority = priority;
    return true;
}

static bool parse_timeout(struct document *document, struct error *error)
{
    const msgpack_object *value = value_get(document->map, "timeout");

    if (!value)
        return true;
    if (!value_number(value, "timeout", &document->timeout, error))
        return false;
    if (isnan(document->timeout) || document->timeout <= 0)
        return error_set(error, ERROR_BAD_ARGUMENT, "timeout must be above 0 seconds, not %g",
                         document->timeout);
    return true;
}

bool document_parse(struct document *document, const msgpack_object *map,
                    const struct devices *devices, struct error *error)
{
    static const char *const keys[] = {"op",    "args",   "device", "priority", "timeout",
                                       "key",   "label",  "after",  "keep",     "explain",
                                       "trace", "tuning", NULL};

    *document = (struct document){.map = map, .after = value_get(map, "after")};
    return value_map(map, "a job", keys, error) && parse_operation(document, error) &&
           parse_device(document, devices, error) && parse_priority(document, error) &&
           parse_timeout(document, error) && option_name(map, "key", document->key, error) &&
           option_name(map, "label", document->label, error) &&
           option_flag(map, "keep", &document->keep, error) &&
           option_flag(map, "explain", &document->explain, error) &&
           option_flag(map, "trace", &document->trace, error);
}
