#include "client/cli/document.h"

#include "client/cli/bar.h"
#include "client/formats/encoding.h"
#include "client/formats/json.h"
#include "client/formats/output.h"
#include "proto/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');

    return dot && strcasecmp(dot, extension) == 0;
}

bool document_has_extension(const char *path)
{
    return has_extension(path, ".msgpack") || has_extension(path, ".json");
}

bool document_decode(const void *bytes, size_t size, msgpack_zone *zone, msgpack_object *value,
                     struct error *error)
{
    if (!zone || msgpack_unpack(bytes, size, NULL, zone, value) != MSGPACK_UNPACK_SUCCESS)
        return error_no_memory(error);
    return true;
}

static bool read_all(int fd, const char *name, struct buffer *buffer, struct error *error)
{
    const size_t limit = 8 * LIMIT_MESSAGE_BYTES; /* JSON is wordier than a message */
    char block[64 * KIB];
    ssize_t size;

    while ((size = TEMP_FAILURE_RETRY(read(fd, block, sizeof block))) > 0) {
        pack_verbatim(&buffer->packer, block, size);
        if (!buffer_check(buffer, error))
            return false;
        if (buffer->size > limit)
            return error_set(error, ERROR_TOO_LARGE,
                             "%s is past %s; keep large arrays in files of their own", name,
                             text_bytes(limit).text);
    }
    if (size < 0)
        return error_errno(error, ERROR_BAD_FILE, "%s", name);
    return buffer->size > 0 || error_set(error, ERROR_BAD_FILE, "%s is empty", name);
}

static bool read_file(const char *path, const char *name, struct buffer *buffer,
                      struct error *error)
{
    if (strcmp(path, "-") == 0)
        return read_all(STDIN_FILENO, name, buffer, error);

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, ERROR_BAD_FILE, "%s", name);

    bool was_read = read_all(fd, name, buffer, error);
    close(fd);
    return was_read;
}

/* Gives the bytes to the zone. */
static bool adopt(msgpack_zone *zone, char *bytes, struct error *error)
{
    if (msgpack_zone_push_finalizer(zone, free, bytes))
        return true;
    free(bytes);
    return error_no_memory(error);
}

static bool is_json(const char *path, const struct buffer *file)
{
    return has_extension(path, ".json") || (unsigned char)file->bytes[0] < 0x80 ||
           encoding_of(file->bytes, file->size).mark_size > 0;
}

bool document_read(const char *path, msgpack_zone *zone, msgpack_object *value, struct error *error)
{
    const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
    msgpack_sbuffer packed = {0};
    struct buffer file;

    buffer_init(&file);

    bool was_read = read_file(path, name, &file, error);
    if (was_read && !is_json(path, &file)) {
        packed = (msgpack_sbuffer){.data = file.bytes, .size = file.size};
    } else {
        was_read = was_read && json_to_msgpack(name, file.bytes, file.size, &packed, error);
        buffer_close(&file);
    }
    if (!adopt(zone, packed.data, error) || !was_read)
        return false;
    if (!packed_check(packed.data, packed.size, error))
        return error_context(error, "%s", name);
    return document_decode(packed.data, packed.size, zone, value, error);
}

bool document_read_source(const char *path, msgpack_zone *zone, msgpack_object *source,
                          struct error *error)
{
    static const char spir_v[] = {0x03, 0x02, 0x23, 0x07};
    struct buffer file;
    size_t length;
    char *text;

    buffer_init(&file);

    bool was_read = read_file(path, path, &file, error);
    if (!adopt(zone, file.bytes, error) || !was_read)
        return false;
    if (file.size >= sizeof spir_v && memcmp(file.bytes, spir_v, sizeof spir_v) == 0) {
        *source = (msgpack_object){MSGPACK_OBJECT_BIN, .via.bin = {file.size, file.bytes}};
        return true;
    }
    if (!encoding_decode(file.bytes, file.size, &text, &length, error))
        return error_context(error, "%s", path);
    *source = (msgpack_object){MSGPACK_OBJECT_STR, .via.str = {length, text}};
    return adopt(zone, text, error);
}

bool document_check_output(const char *path, struct error *error)
{
    if (!document_has_extension(path))
        return error_set(error, ERROR_BAD_FILE, "%s: the name must end in .msgpack or .json", path);
    return output_check(path, error);
}

static bool print_json(FILE *stream, struct buffer *buffer, struct error *error)
{
    msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    msgpack_object value;
    bool decoded = buffer_check(buffer, error) &&
                   document_decode(buffer->bytes, buffer->size, zone, &value, error);

    if (decoded)
        json_print(stream, &value);
    msgpack_zone_free(zone);
    buffer_close(buffer);
    return decoded;
}

bool document_print(struct buffer *buffer, struct error *error)
{
    return print_json(stdout, buffer, error);
}

bool document_print_list(const struct buffer *items, size_t count, struct error *error)
{
    struct buffer list;
    msgpack_packer *packer = buffer_init(&list);

    if (!buffer_check(items, error))
        return false;
    msgpack_pack_array(packer, count);
    pack_verbatim(packer, items->bytes, items->size);
    return document_print(&list, error);
}

bool document_write_json(const char *path, struct buffer *buffer, struct error *error)
{
    struct output output;

    if (!output_open(&output, path, error)) {
        buffer_close(buffer);
        return false;
    }

    struct file_bar bar = {bar_begin(), path};
    output.progress = (struct progress){bar_report, &bar};

    bool printed = print_json(output.stream, buffer, error);
    output.progress.report = NULL;
    bar_clear(&bar.bar);
    if (printed)
        return output_commit(&output, error);
    output_discard(&output);
    return false;
}

bool document_write(const char *path, struct buffer *buffer, struct error *error)
{
    if (has_extension(path, ".json"))
        return document_write_json(path, buffer, error);

    bool saved =
        buffer_check(buffer, error) && output_save(path, buffer->bytes, buffer->size, error);
    buffer_close(buffer);
    return saved;
}
