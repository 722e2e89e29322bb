#include "proto/value.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

/* How much of a stranger's string an error quotes. */
#define QUOTED(string) (int)MIN((string).size, 64), (string).size ? (string).ptr : ""

const char *value_type_name(const msgpack_object *value)
{
    switch (value ? value->type : MSGPACK_OBJECT_NIL) {
    case MSGPACK_OBJECT_NIL:
        return "nothing";
    case MSGPACK_OBJECT_BOOLEAN:
        return "a boolean";
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return "an integer";
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return "a negative integer";
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return "a float";
    case MSGPACK_OBJECT_STR:
        return "a string";
    case MSGPACK_OBJECT_ARRAY:
        return "a list";
    case MSGPACK_OBJECT_MAP:
        return "a map";
    case MSGPACK_OBJECT_BIN:
        return "binary data";
    default:
        return "an extension value";
    }
}

static bool has_type(const msgpack_object *value, msgpack_object_type type)
{
    return value && value->type == type;
}

static bool wrong_type(const msgpack_object *value, const char *what, const char *wanted,
                       struct error *error)
{
    if (!value)
        return error_set(error, ERROR_BAD_ARGUMENT, "%s is missing", what);
    if (value->type == MSGPACK_OBJECT_STR)
        return error_set(error, ERROR_BAD_ARGUMENT, "%s must be %s, not \"%.*s\"", what, wanted,
                         QUOTED(value->via.str));
    return error_set(error, ERROR_BAD_ARGUMENT, "%s must be %s, not %s", what, wanted,
                     value_type_name(value));
}

static void list_words(char *text, size_t size, const char *const *words)
{
    for (size_t i = 0; words[i]; i++)
        text_append(text, size, "%s%s", i ? ", " : "", words[i]);
}

bool value_is(const msgpack_object *value, const char *word)
{
    return has_type(value, MSGPACK_OBJECT_STR) &&
           text_equals(value->via.str.ptr, value->via.str.size, word);
}

const msgpack_object *value_get(const msgpack_object *map, const char *key)
{
    if (!has_type(map, MSGPACK_OBJECT_MAP))
        return NULL;
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        if (value_is(&pair->key, key))
            return pair->val.type == MSGPACK_OBJECT_NIL ? NULL : &pair->val;
    }
    return NULL;
}

static bool check_key(const msgpack_object_map *map, uint32_t index, const char *what,
                      const char *const *keys, struct error *error)
{
    const msgpack_object *key = &map->ptr[index].key;
    size_t known = 0;

    if (key->type != MSGPACK_OBJECT_STR)
        return error_set(error, ERROR_BAD_ARGUMENT, "the keys of %s must be strings, not %s", what,
                         value_type_name(key));
    while (keys && keys[known] && !value_is(key, keys[known]))
        known++;
    if (keys && !keys[known]) {
        char list[LIMIT_ERROR_BYTES / 2] = "";

        list_words(list, sizeof list, keys);
        return error_set(error, ERROR_BAD_ARGUMENT, "unknown key \"%.*s\" in %s; its keys are %s",
                         QUOTED(key->via.str), what, list);
    }
    for (uint32_t i = 0; i < index; i++)
        if (msgpack_object_equal(map->ptr[i].key, *key))
            return error_set(error, ERROR_BAD_ARGUMENT, "%s has the key \"%.*s\" twice", what,
                             QUOTED(key->via.str));
    return true;
}

bool value_map(const msgpack_object *value, const char *what, const char *const *keys,
               struct error *error)
{
    const uint32_t most_keys = 256; /* the search for repeats is quadratic */

    if (!has_type(value, MSGPACK_OBJECT_MAP))
        return wrong_type(value, what, "a map", error);
    if (value->via.map.size > most_keys)
        return error_set(error, ERROR_TOO_LARGE, "%s has %u keys; the limit is %u", what,
                         value->via.map.size, most_keys);
    for (uint32_t i = 0; i < value->via.map.size; i++)
        if (!check_key(&value->via.map, i, what, keys, error))
            return false;
    return true;
}

bool value_bool(const msgpack_object *value, const char *what, bool *result, struct error *error)
{
    if (!has_type(value, MSGPACK_OBJECT_BOOLEAN))
        return wrong_type(value, what, "true or false", error);
    *result = value->via.boolean;
    return true;
}

bool value_int(const msgpack_object *value, const char *what, int64_t *result, struct error *error)
{
    if (has_type(value, MSGPACK_OBJECT_POSITIVE_INTEGER) && value->via.u64 > INT64_MAX)
        return error_set(error, ERROR_BAD_ARGUMENT, "%s is too large: %" PRIu64, what,
                         value->via.u64);
    if (!has_type(value, MSGPACK_OBJECT_POSITIVE_INTEGER) &&
        !has_type(value, MSGPACK_OBJECT_NEGATIVE_INTEGER))
        return wrong_type(value, what, "an integer", error);
    *result = value->via.i64;
    return true;
}

bool value_uint(const msgpack_object *value, const char *what, uint64_t *result,
                struct error *error)
{
    if (!has_type(value, MSGPACK_OBJECT_POSITIVE_INTEGER))
        return wrong_type(value, what, "an integer of 0 or more", error);
    *result = value->via.u64;
    return true;
}

bool value_number(const msgpack_object *value, const char *what, double *result,
                  struct error *error)
{
    if (has_type(value, MSGPACK_OBJECT_FLOAT64) || has_type(value, MSGPACK_OBJECT_FLOAT32))
        *result = value->via.f64;
    else if (has_type(value, MSGPACK_OBJECT_POSITIVE_INTEGER))
        *result = (double)value->via.u64;
    else if (has_type(value, MSGPACK_OBJECT_NEGATIVE_INTEGER))
        *result = (double)value->via.i64;
    else if (value_is(value, "inf"))
        *result = INFINITY;
    else if (value_is(value, "-inf"))
        *result = -INFINITY;
    else if (value_is(value, "nan"))
        *result = NAN;
    else
        return wrong_type(value, what, "a number", error);
    return true;
}

bool value_text(const msgpack_object *value, const char *what, char *text, size_t size,
                struct error *error)
{
    if (!has_type(value, MSGPACK_OBJECT_STR))
        return wrong_type(value, what, "a string", error);

    msgpack_object_str string = value->via.str;
    if (string.size >= size)
        return error_set(error, ERROR_BAD_ARGUMENT, "%s has %u bytes; the limit is %zu", what,
                         string.size, size - 1);
    if (!text_is_printable(string.ptr, string.size))
        return wrong_type(value, what, "UTF-8 without control characters", error);
    if (string.size > 0)
        memcpy(text, string.ptr, string.size);
    text[string.size] = '\0';
    return true;
}

bool value_choice(const msgpack_object *value, const char *what, const char *const *choices,
                  int *result, struct error *error)
{
    for (int i = 0; choices[i] && has_type(value, MSGPACK_OBJECT_STR); i++) {
        msgpack_object_str string = value->via.str;

        if (strlen(choices[i]) == string.size &&
            strncasecmp(choices[i], string.ptr, string.size) == 0) {
            *result = i;
            return true;
        }
    }

    char wanted[LIMIT_ERROR_BYTES / 2] = "one of ";
    list_words(wanted, sizeof wanted, choices);
    return wrong_type(value, what, wanted, error);
}

bool value_dimensions(const msgpack_object *value, const char *what, int64_t *dimensions, int *rank,
                      struct error *error)
{
    if (!has_type(value, MSGPACK_OBJECT_ARRAY))
        return wrong_type(value, what, "a list of integers", error);
    if (value->via.array.size > LIMIT_RANK)
        return error_set(error, ERROR_BAD_SHAPE, "%s has %u dimensions; the limit is %d", what,
                         value->via.array.size, LIMIT_RANK);
    *rank = (int)value->via.array.size;
    for (int i = 0; i < *rank; i++)
        if (!value_int(&value->via.array.ptr[i], "each entry", &dimensions[i], error))
            return error_context(error, "%s", what);
    return true;
}

bool value_dtype(const msgpack_object *value, enum dtype *dtype, struct error *error)
{
    if (!has_type(value, MSGPACK_OBJECT_STR))
        return wrong_type(value, "dtype", "a name such as \"float32\"", error);
    return dtype_parse(value->via.str.ptr, value->via.str.size, dtype, error);
}

void value_error(const msgpack_object *value, struct error *error)
{
    const msgpack_object *code = value_get(value, "code");
    const msgpack_object *message = value_get(value, "message");

    if (has_type(code, MSGPACK_OBJECT_STR) && has_type(message, MSGPACK_OBJECT_STR))
        error_format(error, error_code_parse(code->via.str.ptr, code->via.str.size), "%.*s",
                     (int)message->via.str.size, message->via.str.ptr);
    else
        error_format(error, ERROR_BAD_MESSAGE, "an error came without its code or message");
}

void pack_text(msgpack_packer *packer, const char *text)
{
    if (text)
        msgpack_pack_str_with_body(packer, text, strlen(text));
    else
        msgpack_pack_nil(packer);
}

void pack_bool(msgpack_packer *packer, bool value)
{
    (value ? msgpack_pack_true : msgpack_pack_false)(packer);
}

void pack_bytes(msgpack_packer *packer, const void *bytes, size_t size)
{
    msgpack_pack_bin(packer, size);
    if (size > 0)
        msgpack_pack_bin_body(packer, bytes, size);
}

void pack_dimensions(msgpack_packer *packer, const int64_t *dimensions, int rank)
{
    msgpack_pack_array(packer, rank);
    for (int i = 0; i < rank; i++)
        msgpack_pack_int64(packer, dimensions[i]);
}

void pack_error(msgpack_packer *packer, const struct error *error)
{
    msgpack_pack_map(packer, 2);
    pack_text_field(packer, "code", error_code_name(error->code));
    pack_text_field(packer, "message", error->message);
}

void pack_text_field(msgpack_packer *packer, const char *key, const char *text)
{
    pack_text(packer, key);
    pack_text(packer, text);
}

void pack_bool_field(msgpack_packer *packer, const char *key, bool value)
{
    pack_text(packer, key);
    pack_bool(packer, value);
}

void pack_int_field(msgpack_packer *packer, const char *key, int64_t value)
{
    pack_text(packer, key);
    msgpack_pack_int64(packer, value);
}

void pack_uint_field(msgpack_packer *packer, const char *key, uint64_t value)
{
    pack_text(packer, key);
    msgpack_pack_uint64(packer, value);
}

void pack_double_field(msgpack_packer *packer, const char *key, double value)
{
    pack_text(packer, key);
    msgpack_pack_double(packer, value);
}

void pack_copied_field(msgpack_packer *packer, const msgpack_object *map, const char *key)
{
    const msgpack_object *value = value_get(map, key);

    pack_text(packer, key);
    msgpack_pack_object(packer, value ? *value : (msgpack_object){.type = MSGPACK_OBJECT_NIL});
}

void pack_map_field(msgpack_packer *packer, const char *key, size_t count)
{
    pack_text(packer, key);
    msgpack_pack_map(packer, count);
}

void pack_list_field(msgpack_packer *packer, const char *key, size_t count)
{
    pack_text(packer, key);
    msgpack_pack_array(packer, count);
}
