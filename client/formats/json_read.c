/* JSON text to MessagePack, through Jansson. */
#include "client/formats/json.h"

#include <jansson.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The pack functions fail only for lack of memory. Jansson bounds the depth. */
static bool pack_value(msgpack_packer *packer, json_t *value);

static bool pack_string(msgpack_packer *packer, const char *text, size_t length)
{
    return msgpack_pack_str(packer, length) == 0 &&
           msgpack_pack_str_body(packer, text, length) == 0;
}

static bool pack_object(msgpack_packer *packer, json_t *object)
{
    const char *key;
    json_t *member;

    if (msgpack_pack_map(packer, json_object_size(object)) != 0)
        return false;
    json_object_foreach (object, key, member)
        if (!pack_string(packer, key, strlen(key)) || !pack_value(packer, member))
            return false;
    return true;
}

static bool pack_array(msgpack_packer *packer, json_t *array)
{
    if (msgpack_pack_array(packer, json_array_size(array)) != 0)
        return false;
    for (size_t i = 0; i < json_array_size(array); i++)
        if (!pack_value(packer, json_array_get(array, i)))
            return false;
    return true;
}

static bool pack_value(msgpack_packer *packer, json_t *value)
{
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        return pack_object(packer, value);
    case JSON_ARRAY:
        return pack_array(packer, value);
    case JSON_STRING:
        return pack_string(packer, json_string_value(value), json_string_length(value));
    case JSON_INTEGER:
        return msgpack_pack_int64(packer, json_integer_value(value)) == 0;
    case JSON_REAL:
        return msgpack_pack_double(packer, json_real_value(value)) == 0;
    case JSON_TRUE:
        return msgpack_pack_true(packer) == 0;
    case JSON_FALSE:
        return msgpack_pack_false(packer) == 0;
    default:
        return msgpack_pack_nil(packer) == 0;
    }
}

bool json_to_msgpack(const char *name, const char *text, size_t length, msgpack_sbuffer *buffer,
                     struct error *error)
{
    const size_t mark = sizeof BYTE_ORDER_MARK - 1;
    size_t start = length >= mark && memcmp(text, BYTE_ORDER_MARK, mark) == 0 ? mark : 0;
    json_error_t fault;
    msgpack_packer packer;

    if (length == start)
        return error_set(error, ERROR_BAD_FILE, "%s:1:1: the document is empty", name);
    if (length >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0))
        return error_set(error, ERROR_BAD_FILE,
                         "%s:1:1: this looks like UTF-16 text; save it as UTF-8", name);

    json_t *root = json_loadb(text + start, length - start,
                              JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &fault);
    if (!root)
        return error_set(error, ERROR_BAD_FILE, "%s:%d:%d: %s", name, fault.line, fault.column,
                         fault.text);
    msgpack_packer_init(&packer, buffer, msgpack_sbuffer_write);
    bool packed = pack_value(&packer, root);
    json_decref(root);
    return packed || error_no_memory(error);
}
