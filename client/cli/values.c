#include "client/cli/values.h"

#include "proto/op.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

bool list_new(msgpack_zone *zone, size_t count, msgpack_object *list, struct error *error)
{
    msgpack_object *items = msgpack_zone_malloc(zone, count * sizeof *items);

    *list = (msgpack_object){MSGPACK_OBJECT_ARRAY, .via.array = {0, items}};
    return items || error_no_memory(error);
}

bool map_set(msgpack_zone *zone, msgpack_object *map, msgpack_object key, msgpack_object value,
             struct error *error)
{
    msgpack_object_map old =
        map->type == MSGPACK_OBJECT_MAP ? map->via.map : (msgpack_object_map){0};

    for (uint32_t i = 0; i < old.size; i++) {
        if (msgpack_object_equal(old.ptr[i].key, key)) {
            old.ptr[i].val = value;
            return true;
        }
    }

    msgpack_object_kv *pairs = msgpack_zone_malloc(zone, (old.size + 1) * sizeof *pairs);
    if (!pairs)
        return error_no_memory(error);
    for (uint32_t i = 0; i < old.size; i++)
        pairs[i] = old.ptr[i];
    pairs[old.size] = (msgpack_object_kv){key, value};
    *map = (msgpack_object){MSGPACK_OBJECT_MAP, .via.map = {old.size + 1, pairs}};
    return true;
}

bool text_scan_number(const char **text, double *number)
{
    char *end;

    errno = 0;
    *number = strtod(*text, &end);
    if (end == *text || (errno == ERANGE && isinf(*number)))
        return false;
    *text = end + strspn(end, " ");
    return true;
}

static bool scan_scalar(const char *text, struct scalar *scalar)
{
    bool is_list = text[0] == '[';

    *scalar = (struct scalar){0};
    text += is_list;
    if (!text_scan_number(&text, &scalar->re))
        return false;
    if (is_list)
        return *text++ == ',' && text_scan_number(&text, &scalar->im) && strcmp(text, "]") == 0;
    if (*text == '+' || *text == '-')
        return text_scan_number(&text, &scalar->im) && strcasecmp(text, "j") == 0;
    if (strcasecmp(text, "j") == 0)
        *scalar = (struct scalar){0, scalar->re};
    return !*text || strcasecmp(text, "j") == 0;
}

bool scalar_value(msgpack_zone *zone, const char *name, const char *text, msgpack_object *value,
                  struct error *error)
{
    struct scalar scalar;

    if (!scan_scalar(text, &scalar))
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "%s must be a number, such as 2, 1+2j or [1,2], not \"%s\"", name, text);
    *value = number_value(scalar.re);
    if (scalar.im == 0)
        return true;
    if (!list_new(zone, 2, value, error))
        return false;
    list_add(value, number_value(scalar.re));
    list_add(value, number_value(scalar.im));
    return true;
}

bool file_value(msgpack_zone *zone, const char *path, msgpack_object *value, struct error *error)
{
    *value = (msgpack_object){0};
    return map_set(zone, value, word_value("file"), word_value(path), error);
}

bool array_value(msgpack_zone *zone, const char *word, msgpack_object *value, struct error *error)
{
    if (word[0] != '@')
        return file_value(zone, word, value, error);
    *value = (msgpack_object){0};
    return map_set(zone, value, word_value("ref"), word_value(word + 1), error);
}
