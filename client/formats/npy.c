#include "client/formats/npy.h"

#include "client/formats/npy_header.h"
#include "client/formats/walk.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC_BYTES (sizeof NPY_MAGIC - 1)
#define DATA_ALIGNMENT 64
#define PIECE_ELEMENTS ((int64_t)1 << 20) /* written between reports of progress */

/* A plain array's header is under 300 bytes, but a writer may pad it to a page or more. */
#define HEADER_LIMIT MIB

static bool locate(const struct input *input, int64_t byte, struct error *error)
{
    error->code = ERROR_BAD_FILE;
    return error_context(error, "%s: byte %" PRId64, input->path, byte);
}

#define fail_at(input, byte, error, ...) \
    (error_format(error, ERROR_BAD_FILE, __VA_ARGS__), locate(input, byte, error))

static bool read_header_bytes(struct input *input, void *bytes, size_t size, struct error *error)
{
    return input_read(input, bytes, size) == size ||
           fail_at(input, input->position, error, "the file is truncated inside its header");
}

static bool read_preamble(struct input *input, uint32_t *header_length, struct error *error)
{
    char magic[MAGIC_BYTES] = "";
    unsigned char version[2];

    if (input_read(input, magic, sizeof magic) == 0)
        return fail_at(input, 0, error, "the file is empty");
    if (memcmp(magic, "PK", 2) == 0)
        return fail_at(input, 0, error, "this is a zip archive, such as .npz; unpack it first");
    if (memcmp(magic, NPY_MAGIC, sizeof magic) != 0)
        return fail_at(input, 0, error, "this is not a .npy file: it lacks the \\x93NUMPY mark");
    if (!read_header_bytes(input, version, sizeof version, error))
        return false;
    if (version[0] < 1 || version[0] > 3 || version[1] != 0)
        return fail_at(input, MAGIC_BYTES, error, "version %d.%d is not 1.0, 2.0 or 3.0",
                       version[0], version[1]);

    *header_length = 0;
    if (!read_header_bytes(input, header_length, version[0] == 1 ? 2 : 4, error))
        return false;
    if (*header_length > HEADER_LIMIT)
        return fail_at(input, MAGIC_BYTES + sizeof version, error,
                       "a header of %" PRIu32 " bytes is past the limit of %s", *header_length,
                       text_bytes(HEADER_LIMIT).text);
    return true;
}

static bool read_header(struct input *input, struct npy_header *header, struct error *error)
{
    uint32_t length = 0;
    size_t fault;

    if (!read_preamble(input, &length, error))
        return false;
    int64_t start = input->position;
    char *text = calloc(length + 1, 1);
    if (!text)
        return error_no_memory(error);

    bool done = read_header_bytes(input, text, length, error);
    if (done && !npy_header_parse(text, length, header, &fault, error))
        done = locate(input, start + (int64_t)fault, error);
    free(text);
    return done;
}

/* Compares the data that the header declares with what lies between `start` and `end`. */
static bool check_extent(const struct input *input, const struct view *view, int64_t start,
                         int64_t end, struct error *error)
{
    int64_t needed = (int64_t)view_bytes(view);

    if (end - start < needed)
        return fail_at(input, end, error,
                       "the file is truncated: a %s %s array takes %" PRId64
                       " bytes, but only %" PRId64 " follow the header",
                       view_shape_text(view).text, dtype_name(view->dtype), needed, end - start);
    if (end - start > needed)
        return fail_at(input, start + needed, error, "the file goes on after its %s %s array",
                       view_shape_text(view).text, dtype_name(view->dtype));
    return true;
}

static void swap_bytes(const struct view *view, char *memory)
{
    size_t part = dtype_size(view->dtype) / (dtype_is_complex(view->dtype) ? 2 : 1);
    uint64_t bytes = view_bytes(view);

    for (uint64_t at = 0; at < bytes; at += part) {
        for (uint64_t low = at, high = at + part - 1; low < high; low++, high--) {
            char byte = memory[low];
            memory[low] = memory[high];
            memory[high] = byte;
        }
    }
}

bool npy_read(struct input *input, struct view *view, struct error *error)
{
    struct npy_header header;
    void *memory;

    if (!read_header(input, &header, error))
        return false;
    *view = header.view;
    int64_t start = input->position;
    if (input->size >= 0 && !check_extent(input, view, start, input->size, error))
        return false;
    if (!input_allocate(input, view, &memory, error))
        return false;

    input_read(input, memory, view_bytes(view));
    if (!check_extent(input, view, start, input->position + (input_peek(input) != EOF), error))
        return false;
    if (header.big_endian)
        swap_bytes(view, memory);
    return true;
}

void npy_write_header(FILE *stream, const char *text)
{
    const size_t preamble_bytes = MAGIC_BYTES + 4;
    size_t length = ROUND_UP(preamble_bytes + strlen(text) + 1, DATA_ALIGNMENT) - preamble_bytes;
    const unsigned char version_and_length[] = {1, 0, length % 256, length / 256};

    fputs(NPY_MAGIC, stream);
    fwrite(version_and_length, 1, sizeof version_and_length, stream);
    fprintf(stream, "%-*s\n", (int)length - 1, text);
}

static void write_header(FILE *stream, const struct view *view, enum array_order order)
{
    char text[512] = "";

    npy_header_append(text, sizeof text, view, order);
    npy_write_header(stream, text);
}

/* The format has no name for bfloat16, which is the upper half of a float32. */
static void write_widened(struct output *output, const struct view *view, const char *memory)
{
    struct view wide = *view;
    char element[sizeof(float)] = "";

    wide.dtype = DTYPE_FLOAT32;
    write_header(output->stream, &wide, ORDER_C);
    for (struct walk walk = walk_start(view, ORDER_C); output_goes_on(output, walk.remaining);
         walk_step(&walk)) {
        memcpy(element + 2, memory + walk.offset * 2, 2);
        fwrite(element, sizeof element, 1, output->stream);
    }
}

void npy_write(struct output *output, const struct view *view, const void *memory)
{
    bool fortran = !view_is_dense(view, ORDER_C) && view_is_dense(view, ORDER_F);
    int64_t size = (int64_t)dtype_size(view->dtype);
    struct view runs = fortran ? view_transposed(view) : *view;
    int64_t run = 1;

    if (view->dtype == DTYPE_BFLOAT16) {
        write_widened(output, view, memory);
        return;
    }
    write_header(output->stream, view, fortran ? ORDER_F : ORDER_C);
    if (view_count(view) == 0)
        return;

    /* The last dimensions, as far as they have no gaps, go out in one piece. */
    while (runs.rank > 0 && (runs.shape[runs.rank - 1] == 1 || runs.strides[runs.rank - 1] == run))
        run *= runs.shape[--runs.rank];
    for (struct walk walk = walk_start(&runs, ORDER_C);
         output_goes_on(output, walk.remaining * run); walk_step(&walk))
        for (int64_t at = 0; at < run && output_goes_on(output, walk.remaining * run - at);
             at += PIECE_ELEMENTS)
            fwrite((const char *)memory + (walk.offset + at) * size, size,
                   MIN(run - at, PIECE_ELEMENTS), output->stream);
}
