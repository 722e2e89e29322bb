/* MessagePack to JSON text. Jansson will not do: it has no uint64, and builds a tree first. */
#include "client/formats/json.h"

#include "client/formats/decimal.h"
#include "client/formats/element.h"
#include "proto/value.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static void print_value(FILE *stream, const msgpack_object *value);

/* Prints the character that starts `text`, and returns its length. */
static size_t print_character(FILE *stream, const char *text, size_t available)
{
    const unsigned char *bytes = (const unsigned char *)text;

    if (*text == '"' || *text == '\\' || *text == '\n') {
        fprintf(stream, "\\%c", *text == '\n' ? 'n' : *text);
        return 1;
    }
    for (size_t length = 1; length <= MIN(available, 4); length++) {
        if (text_is_printable(text, length)) {
            fwrite(text, 1, length, stream);
            return length;
        }
    }

    /* What remains is a control character of one or two bytes, or not UTF-8 at all. */
    if (bytes[0] == 0xc2 && available > 1 && (bytes[1] & 0xc0) == 0x80) {
        fprintf(stream, "\\u%04x", bytes[1]);
        return 2;
    }
    fprintf(stream, "\\u%04x", bytes[0] < 0x80 ? bytes[0] : 0xfffd);
    return 1;
}

static void print_string(FILE *stream, const msgpack_object_str *string)
{
    putc('"', stream);
    for (size_t at = 0; at < string->size;)
        at += print_character(stream, string->ptr + at, string->size - at);
    putc('"', stream);
}

static void print_float(FILE *stream, double value, enum dtype dtype)
{
    if (!isfinite(value)) {
        fputs(isnan(value) ? "\"nan\"" : value < 0 ? "\"-inf\"" : "\"inf\"", stream);
        return;
    }

    /* Without a point, readers would make it an integer, and -0 would lose its sign. */
    struct phrase phrase = decimal_text(value, dtype);
    fputs(phrase.text, stream);
    if (!strpbrk(phrase.text, ".e"))
        fputs(".0", stream);
}

static void print_element(FILE *stream, enum dtype dtype, const void *memory, int64_t index)
{
    long double complex value = element_get(dtype, memory, index);

    if (dtype_is_complex(dtype)) {
        putc('[', stream);
        print_float(stream, (double)creall(value), dtype);
        fputs(", ", stream);
        print_float(stream, (double)cimagl(value), dtype);
        putc(']', stream);
    } else if (dtype_kind(dtype) == KIND_FLOAT) {
        print_float(stream, (double)creall(value), dtype);
    } else {
        fputs(element_text(dtype, memory, index).text, stream);
    }
}

static void print_elements(FILE *stream, enum dtype dtype, const void *memory, size_t bytes)
{
    int64_t count = (int64_t)(bytes / dtype_size(dtype));

    putc('[', stream);
    for (int64_t i = 0; i < count; i++) {
        fputs(i ? ", " : "", stream);
        print_element(stream, dtype, memory, i);
    }
    putc(']', stream);
}

/* The binary data of a map that is an inline array, or NULL. */
static const msgpack_object *inline_data(const msgpack_object *map, enum dtype *dtype)
{
    const msgpack_object *data = value_get(map, "data");
    struct error ignored;

    if (!data || data->type != MSGPACK_OBJECT_BIN || !value_get(map, "shape") ||
        !value_dtype(value_get(map, "dtype"), dtype, &ignored))
        return NULL;
    return data->via.bin.size % dtype_size(*dtype) == 0 ? data : NULL;
}

static void print_key(FILE *stream, const msgpack_object *key)
{
    if (key->type == MSGPACK_OBJECT_STR)
        print_string(stream, &key->via.str);
    else if (key->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        fprintf(stream, "\"%" PRIu64 "\"", key->via.u64);
    else if (key->type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        fprintf(stream, "\"%" PRId64 "\"", key->via.i64);
    else
        fprintf(stream, "\"%s\"", value_type_name(key));
}

static void print_map(FILE *stream, const msgpack_object *map)
{
    enum dtype dtype = DTYPE_UINT8;
    const msgpack_object *data = inline_data(map, &dtype);

    putc('{', stream);
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object_kv *member = &map->via.map.ptr[i];

        fputs(i ? ", " : "", stream);
        print_key(stream, &member->key);
        fputs(": ", stream);
        if (data && &member->val == data)
            print_elements(stream, dtype, data->via.bin.ptr, data->via.bin.size);
        else
            print_value(stream, &member->val);
    }
    putc('}', stream);
}

static void print_list(FILE *stream, const msgpack_object_array *list)
{
    putc('[', stream);
    for (uint32_t i = 0; i < list->size; i++) {
        fputs(i ? ", " : "", stream);
        print_value(stream, &list->ptr[i]);
    }
    putc(']', stream);
}

static void print_value(FILE *stream, const msgpack_object *value)
{
    switch (value->type) {
    case MSGPACK_OBJECT_NIL:
        fputs("null", stream);
        break;
    case MSGPACK_OBJECT_BOOLEAN:
        fputs(value->via.boolean ? "true" : "false", stream);
        break;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        fprintf(stream, "%" PRIu64, value->via.u64);
        break;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        fprintf(stream, "%" PRId64, value->via.i64);
        break;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        print_float(stream, value->via.f64, DTYPE_FLOAT64);
        break;
    case MSGPACK_OBJECT_STR:
        print_string(stream, &value->via.str);
        break;
    case MSGPACK_OBJECT_BIN:
        print_elements(stream, DTYPE_UINT8, value->via.bin.ptr, value->via.bin.size);
        break;
    case MSGPACK_OBJECT_EXT:
        print_elements(stream, DTYPE_UINT8, value->via.ext.ptr, value->via.ext.size);
        break;
    case MSGPACK_OBJECT_ARRAY:
        print_list(stream, &value->via.array);
        break;
    case MSGPACK_OBJECT_MAP:
        print_map(stream, value);
        break;
    }
}

void json_print(FILE *stream, const msgpack_object *value)
{
    print_value(stream, value);
    putc('\n', stream);
}
