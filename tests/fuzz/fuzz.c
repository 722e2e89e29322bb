#include "tests/fuzz/fuzz.h"

#include "client/formats/array_file.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MOST_ARRAY_BYTES MIB

static char path[64];

void fuzz_expect(bool succeeded, const struct error *error)
{
    if (succeeded)
        return;
    assert(error->code > ERROR_NONE && error->code < ERROR_CODE_COUNT);
    assert(error->message[0] && text_is_printable(error->message, strlen(error->message)));
}

static void remove_file(void)
{
    unlink(path);
}

const char *fuzz_file(const uint8_t *data, size_t size, const char *extension)
{
    static int fd = -1;

    if (fd < 0) {
        snprintf(path, sizeof path, "/tmp/hcd-fuzz-XXXXXX%s", extension);
        fd = mkstemps(path, (int)strlen(extension));
        atexit(remove_file);
    }
    if (pwrite(fd, data, size, 0) != (ssize_t)size || ftruncate(fd, (off_t)size) < 0) {
        perror(path);
        abort();
    }
    return path;
}

struct allocations {
    void *memory[CSR_PARTS];
    uint64_t sizes[CSR_PARTS];
    int count;
};

static bool allocate(void *context, const struct view *view, void **memory, struct error *error)
{
    struct allocations *made = context;
    uint64_t size = view_bytes(view);

    assert(made->count < CSR_PARTS);
    *memory = size <= MOST_ARRAY_BYTES ? calloc(MAX(size, 1), 1) : NULL;
    made->memory[made->count] = *memory;
    made->sizes[made->count++] = size;
    return *memory || error_no_memory(error);
}

static void read_array(const char *file, const enum dtype *dtype, struct sparse *sparse)
{
    struct allocations made = {0};
    struct array_request request = {
        .allocate = allocate, .context = &made, .dtype = dtype, .sparse = sparse};
    struct error error = {0};
    struct view view;
    bool was_read = array_file_read(file, &request, &view, &error);

    fuzz_expect(was_read, &error);
    if (was_read && view.rank == ARRAY_FILE_SPARSE)
        assert(sparse_check(sparse, &error));
    else if (was_read)
        assert(made.count <= 1 && view_check(&view, made.sizes[0], &error));
    while (made.count > 0)
        free(made.memory[--made.count]);
}

void fuzz_array_file(const uint8_t *data, size_t size, const char *extension)
{
    const char *file = fuzz_file(data, size, extension);
    enum dtype dtype = size % DTYPE_COUNT;
    struct sparse sparse;

    read_array(file, NULL, size % 2 ? &sparse : NULL);
    read_array(file, &dtype, size % 2 ? NULL : &sparse);
}
