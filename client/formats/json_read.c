/* JSON text to MessagePack, through Jansson. */
#include "client/formats/json.h"

#include "client/formats/encoding.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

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

/* What people and Python write beyond the standard. The text is terminated. */

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* 0 if no comment, or fence of a code block, starts here. */
static size_t comment_length(const char *text)
{
    const char *end = starts_with(text, "/*") ? strstr(text + 2, "*/") : NULL;

    if (end)
        return end + 2 - text;
    if (*text == '#' || starts_with(text, "//") || starts_with(text, "```"))
        return strcspn(text, "\r\n");
    return 0;
}

static size_t string_length(const char *text)
{
    size_t length = 1;

    while (text[length] && text[length] != '"')
        length += text[length] == '\\' && text[length + 1] ? 2 : 1;
    return length + (text[length] == '"');
}

static bool is_last_comma(const char *text)
{
    size_t skipped = 1;

    while (skipped > 0) {
        text += skipped;
        skipped = strspn(text, " \t\r\n");
        skipped += comment_length(text + skipped);
    }
    return *text == ']' || *text == '}';
}

/* Copies the token that starts the text, made standard, and returns its length. */
static size_t standardize_token(const char *text, bool follows_value, FILE *stream)
{
    static const char *const names[][2] = {
        {"NaN", "\"nan\""}, {"Infinity", "\"inf\""}, {"-Infinity", "\"-inf\""}};
    size_t length = *text == ',' ? follows_value && is_last_comma(text) : comment_length(text);

    /* Blanks keep the lines and columns of what follows. */
    for (size_t i = 0; i < length; i++)
        putc_unlocked(text[i] == '\n' ? '\n' : ' ', stream);
    if (length > 0)
        return length;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (*text == names[i][0][0] && starts_with(text, names[i][0])) {
            fputs(names[i][1], stream);
            return strlen(names[i][0]);
        }
    }
    length = *text == '"' ? string_length(text) : 1 + strspn(text + 1, "0123456789.");
    fwrite_unlocked(text, 1, length, stream);
    return length;
}

/* Replaces the text. */
static bool standardize(char **text, size_t *length, struct error *error)
{
    char *given = *text, *end = given + *length;
    FILE *stream = open_memstream(text, length);
    bool follows_value = false;

    if (!stream)
        return error_no_memory(error);
    for (const char *at = given; at < end;) {
        bool is_blank = strchr(" \t\r\n", *at) || comment_length(at) > 0;
        bool is_value = !strchr("[{,:", *at);

        at += standardize_token(at, follows_value, stream);
        follows_value = is_blank ? follows_value : is_value;
    }
    free(given);

    bool is_whole = !ferror(stream);
    return (fclose(stream) == 0 && is_whole) || error_no_memory(error);
}

static bool load(const char *name, char **text, size_t *length, json_t **root, struct error *error)
{
    const size_t flags = JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL;
    json_error_t fault;

    if (*length == 0)
        return error_set(error, ERROR_BAD_FILE, "%s:1:1: the document is empty", name);
    if (memchr(*text, '\0', *length))
        return error_set(error, ERROR_BAD_FILE,
                         "%s: a zero byte; text must be UTF-8, or UTF-16 with a byte order mark",
                         name);
    if ((*root = json_loadb(*text, *length, flags, &fault)))
        return true;
    return standardize(text, length, error) &&
           ((*root = json_loadb(*text, *length, flags, &fault)) ||
            error_set(error, ERROR_BAD_FILE, "%s:%d:%d: %s", name, fault.line, fault.column,
                      fault.text));
}

bool json_to_msgpack(const char *name, const char *bytes, size_t size, msgpack_sbuffer *buffer,
                     struct error *error)
{
    msgpack_packer packer;
    json_t *root = NULL;
    size_t length;
    char *text;

    if (!encoding_decode(bytes, size, &text, &length, error))
        return error_context(error, "%s", name);
    msgpack_packer_init(&packer, buffer, msgpack_sbuffer_write);

    bool packed = load(name, &text, &length, &root, error) &&
                  (pack_value(&packer, root) || error_no_memory(error));
    json_decref(root);
    free(text);
    return packed;
}
