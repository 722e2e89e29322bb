#include "proto/procedure.h"

#include "proto/value.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MARK_TYPE 0x68

struct reading {
    struct procedure *procedure;
    procedure_binder *bind;
    void *context;
    char path[OPERAND_NAME_BYTES];
};

int procedure_add(struct procedure *procedure, const struct procedure_operand *operand,
                  struct error *error)
{
    size_t count = procedure->operand_count;

    if (count == LIMIT_PROCEDURE_OPERANDS) {
        error_format(error, ERROR_TOO_LARGE, "a job has at most %d arrays, its outputs included",
                     LIMIT_PROCEDURE_OPERANDS);
        return -1;
    }

    struct procedure_operand added = *operand;
    struct procedure_operand *operands = realloc(procedure->operands, (count + 1) * sizeof added);
    if (!operands) {
        error_no_memory(error);
        return -1;
    }
    if (added.access == ACCESS_NONE)
        added.access = added.source == OPERAND_GIVEN ? ACCESS_READ : ACCESS_WRITE;
    operands[count] = added;
    procedure->operands = operands;
    return (int)procedure->operand_count++;
}

int procedure_marked(const msgpack_object *value)
{
    if (!value || value->type != MSGPACK_OBJECT_EXT || value->via.ext.type != MARK_TYPE ||
        value->via.ext.size != 1)
        return -1;
    return (unsigned char)value->via.ext.ptr[0];
}

static void *allocate(struct reading *reading, size_t size, struct error *error)
{
    void *memory = msgpack_zone_malloc(reading->procedure->zone, MAX(size, 1));

    if (!memory)
        error_no_memory(error);
    return memory;
}

static bool copy_bytes(struct reading *reading, const char **bytes, size_t size,
                       struct error *error)
{
    char *copy = allocate(reading, size, error);

    if (copy && size > 0)
        memcpy(copy, *bytes, size);
    *bytes = copy;
    return copy;
}

static bool take_array(struct reading *reading, msgpack_object *value, struct error *error)
{
    size_t first = reading->procedure->operand_count;
    unsigned char *mark = allocate(reading, 1, error);

    if (!mark)
        return false;
    if (!reading->bind(reading->context, reading->procedure, reading->path, value, error))
        return error_context(error, "%s", reading->path);
    *mark = (unsigned char)first;
    *value = (msgpack_object){MSGPACK_OBJECT_EXT, .via.ext = {MARK_TYPE, 1, (const char *)mark}};
    return true;
}

/* What is left of a pattern below the entry with that key, or NULL if no array lies there. */
static const char *pattern_below(const char *pattern, const msgpack_object *key)
{
    if (!pattern)
        return NULL;

    size_t length = strcspn(pattern, ".");
    bool matches = pattern[0] == '*' || (key && key->via.str.size == length &&
                                         memcmp(key->via.str.ptr, pattern, length) == 0);
    return matches ? pattern + length + (pattern[length] == '.') : NULL;
}

static bool take_value(struct reading *reading, msgpack_object *value, const char *pattern,
                       struct error *error);

/* `key` is NULL in a list. */
static bool take_entry(struct reading *reading, const msgpack_object *key, uint32_t index,
                       msgpack_object *value, const char *pattern, struct error *error)
{
    size_t length = strlen(reading->path);
    const char *dot = length > 0 ? "." : "";

    if (key)
        text_append(reading->path, sizeof reading->path, "%s%.*s", dot, (int)key->via.str.size,
                    key->via.str.ptr);
    else
        text_append(reading->path, sizeof reading->path, "%s%u", dot, index);

    bool succeeded = take_value(reading, value, pattern, error);
    reading->path[length] = '\0';
    return succeeded;
}

static bool take_list(struct reading *reading, msgpack_object_array *list, const char *pattern,
                      struct error *error)
{
    const char *entries = (const char *)list->ptr;

    if (!copy_bytes(reading, &entries, list->size * sizeof *list->ptr, error))
        return false;
    list->ptr = (msgpack_object *)entries;
    for (uint32_t i = 0; i < list->size; i++)
        if (!take_entry(reading, NULL, i, &list->ptr[i], pattern_below(pattern, NULL), error))
            return false;
    return true;
}

static bool copy_keys(struct reading *reading, msgpack_object *value, struct error *error)
{
    msgpack_object_map *map = &value->via.map;
    const char *entries = (const char *)map->ptr;

    if (!value_map(value, reading->path[0] ? reading->path : "args", NULL, error) ||
        !copy_bytes(reading, &entries, map->size * sizeof *map->ptr, error))
        return false;
    map->ptr = (msgpack_object_kv *)entries;
    for (uint32_t i = 0; i < map->size; i++)
        if (!copy_bytes(reading, &map->ptr[i].key.via.str.ptr, map->ptr[i].key.via.str.size, error))
            return false;
    return true;
}

static bool take_map(struct reading *reading, msgpack_object *value, const char *pattern,
                     struct error *error)
{
    if (!copy_keys(reading, value, error))
        return false;
    for (uint32_t i = 0; i < value->via.map.size; i++) {
        msgpack_object_kv *entry = &value->via.map.ptr[i];

        if (!take_entry(reading, &entry->key, i, &entry->val, pattern_below(pattern, &entry->key),
                        error))
            return false;
    }
    return true;
}

/* Makes the value, a shallow copy so far, the procedure's own. */
static bool take_value(struct reading *reading, msgpack_object *value, const char *pattern,
                       struct error *error)
{
    bool holds_array = pattern && !pattern[0];

    switch (value->type) {
    case MSGPACK_OBJECT_STR:
        return copy_bytes(reading, &value->via.str.ptr, value->via.str.size, error);
    case MSGPACK_OBJECT_BIN:
        return copy_bytes(reading, &value->via.bin.ptr, value->via.bin.size, error);
    case MSGPACK_OBJECT_ARRAY:
        return holds_array ? take_array(reading, value, error)
                           : take_list(reading, &value->via.array, pattern, error);
    case MSGPACK_OBJECT_MAP:
        return holds_array ? take_array(reading, value, error)
                           : take_map(reading, value, pattern, error);
    case MSGPACK_OBJECT_EXT:
        return holds_array ? take_array(reading, value, error)
                           : error_set(error, ERROR_BAD_ARGUMENT, "%s is of an extension type",
                                       reading->path);
    default:
        return true;
    }
}

static const struct procedure_argument *
find_argument(const struct procedure_spec *spec, const msgpack_object *key, struct error *error)
{
    char names[LIMIT_ERROR_BYTES] = "";

    for (const struct procedure_argument *argument = spec->arguments; argument->name; argument++) {
        if (value_is(key, argument->name))
            return argument;
        text_append(names, sizeof names, "%s%s", names[0] ? ", " : "", argument->name);
    }
    error_format(error, ERROR_BAD_ARGUMENT, "%s has no argument \"%.*s\"; it takes %s", spec->name,
                 (int)MIN(key->via.str.size, OPERAND_NAME_BYTES), key->via.str.ptr, names);
    return NULL;
}

static bool take_arguments(struct reading *reading, const msgpack_object *given,
                           struct error *error)
{
    msgpack_object *args = allocate(reading, sizeof *args, error);

    if (!args || !value_map(given, "args", NULL, error))
        return false;
    *args = *given;
    reading->procedure->args = args;
    if (!copy_keys(reading, args, error))
        return false;
    for (uint32_t i = 0; i < args->via.map.size; i++) {
        msgpack_object_kv *entry = &args->via.map.ptr[i];
        const struct procedure_argument *argument =
            find_argument(procedure_get(reading->procedure->id), &entry->key, error);

        if (!argument || !take_entry(reading, &entry->key, i, &entry->val, argument->arrays, error))
            return false;
    }
    return true;
}

struct procedure *procedure_read(enum procedure_id id, const msgpack_object *args,
                                 procedure_binder *bind, void *context, struct error *error)
{
    struct procedure *procedure = calloc(1, sizeof *procedure);
    struct reading reading = {.procedure = procedure, .bind = bind, .context = context};

    if (!procedure || !(procedure->zone = msgpack_zone_new(KIB))) {
        free(procedure);
        error_no_memory(error);
        return NULL;
    }
    procedure->id = id;
    if (take_arguments(&reading, args, error))
        return procedure;
    procedure_free(procedure);
    return NULL;
}

void procedure_free(struct procedure *procedure)
{
    if (!procedure)
        return;
    if (procedure->free_detail)
        procedure->free_detail(procedure->detail);
    msgpack_zone_free(procedure->zone);
    free(procedure->operands);
    free(procedure->log);
    free(procedure);
}
