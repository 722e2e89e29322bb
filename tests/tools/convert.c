/*
 * Runs the file formats for tests, without a daemon.
 *
 *     convert IN OUT [DTYPE]     an array file to another; text is parsed to DTYPE
 *     convert --pack IN          JSON to MessagePack, on standard output
 *     convert --print IN         MessagePack to JSON, on standard output
 */
#include "client/formats/array_file.h"
#include "client/formats/json.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

#define ARRAY_LIMIT GIB

static bool allocate(void *context, const struct view *view, void **memory, struct error *error)
{
    void **owner = context;

    if (view_bytes(view) > ARRAY_LIMIT)
        return error_set(error, ERROR_TOO_LARGE, "%s is too much",
                         text_bytes(view_bytes(view)).text);
    *memory = *owner = calloc(MAX(view_bytes(view), 1), 1);
    return *memory || error_no_memory(error);
}

static bool convert_array(const char *from, const char *to, const char *dtype_text,
                          struct error *error)
{
    void *memory = NULL;
    enum dtype dtype;
    struct view view;
    struct array_request request = {
        .allocate = allocate,
        .context = &memory,
        .dtype = dtype_text ? &dtype : NULL,
    };

    if (dtype_text && !dtype_parse(dtype_text, strlen(dtype_text), &dtype, error))
        return false;
    bool done = array_file_check_output(to, error) &&
                array_file_read(from, &request, &view, error) &&
                array_file_write(to, &view, memory, NULL, error);
    free(memory);
    return done;
}

static bool load(const char *path, msgpack_sbuffer *contents, struct error *error)
{
    FILE *stream = fopen(path, "rbe");
    char block[4096];
    bool loaded = true;

    if (!stream)
        return error_errno(error, ERROR_BAD_FILE, "cannot read %s", path);
    for (size_t size; loaded && (size = fread(block, 1, sizeof block, stream)) > 0;)
        loaded = msgpack_sbuffer_write(contents, block, size) == 0;
    fclose(stream);
    return loaded || error_no_memory(error);
}

static bool pack_document(const char *path, struct error *error)
{
    msgpack_sbuffer text = {0};
    msgpack_sbuffer packed = {0};
    bool done =
        load(path, &text, error) && json_to_msgpack(path, text.data, text.size, &packed, error);

    if (done)
        fwrite(packed.data, 1, packed.size, stdout);
    msgpack_sbuffer_destroy(&packed);
    msgpack_sbuffer_destroy(&text);
    return done;
}

static bool print_document(const char *path, struct error *error)
{
    msgpack_sbuffer packed = {0};
    msgpack_unpacked document = {0};
    bool done = load(path, &packed, error);

    if (done && msgpack_unpack_next(&document, packed.data, packed.size, NULL) <= 0)
        done = error_set(error, ERROR_BAD_FILE, "%s is not MessagePack", path);
    if (done)
        json_print(stdout, &document.data);
    msgpack_unpacked_destroy(&document);
    msgpack_sbuffer_destroy(&packed);
    return done;
}

static bool run(int argc, char **argv, struct error *error)
{
    if (argc < 3 || argc > 4)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "usage: convert IN OUT [DTYPE] | --pack IN | --print IN");
    if (strcmp(argv[1], "--pack") == 0)
        return pack_document(argv[2], error);
    if (strcmp(argv[1], "--print") == 0)
        return print_document(argv[2], error);
    return convert_array(argv[1], argv[2], argv[3], error);
}

int main(int argc, char **argv)
{
    struct error error;

    setlocale(LC_ALL, ""); /* lets tests show that it makes no difference */
    if (run(argc, argv, &error))
        return 0;
    fprintf(stderr, "%s: %s\n", error_code_name(error.code), error.message);
    return 2;
}
