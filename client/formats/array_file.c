#include "client/formats/array_file.h"

#include "client/formats/csv.h"
#include "client/formats/mtx.h"
#include "client/formats/npy.h"
#include "client/formats/output.h"

#include <string.h>

struct format {
    const char *extension;
    bool matrix_only;
    bool (*read)(struct input *input, struct view *view, struct error *error);
    void (*write)(struct output *output, const struct view *view, const void *memory);
};

enum { FORMAT_NPY, FORMAT_MTX, FORMAT_CSV, FORMAT_TSV, FORMAT_COUNT };

static const struct format formats[FORMAT_COUNT] = {
    [FORMAT_NPY] = {".npy", false, npy_read, npy_write},
    [FORMAT_MTX] = {".mtx", true, mtx_read, mtx_write},
    [FORMAT_CSV] = {".csv", true, csv_read, csv_write},
    [FORMAT_TSV] = {".tsv", true, tsv_read, tsv_write},
};

static const struct format *format_by_extension(const char *path)
{
    const char *extension = strrchr(path, '.');

    for (size_t i = 0; extension && i < FORMAT_COUNT; i++)
        if (strcasecmp(extension, formats[i].extension) == 0)
            return &formats[i];
    return NULL;
}

static const struct format *format_by_first_byte(int byte)
{
    if (byte == (unsigned char)NPY_MAGIC[0])
        return &formats[FORMAT_NPY];
    return &formats[byte == '%' ? FORMAT_MTX : FORMAT_CSV];
}

/* What spreadsheets and numpy.savetxt often call a table. */
static bool is_plain_text(const char *path)
{
    const char *extension = strrchr(path, '.');

    return extension && strcasecmp(extension, ".txt") == 0;
}

static bool check_name(const char *path, struct error *error)
{
    if (format_by_extension(path) || is_plain_text(path) || output_is_direct(path))
        return true;
    return error_set(error, ERROR_BAD_FILE,
                     "%s: unknown format; the name must end in .npy, .mtx, .csv or .tsv", path);
}

bool array_file_has_extension(const char *path)
{
    return format_by_extension(path) != NULL;
}

bool array_file_read(const char *path, const struct array_request *request, struct view *view,
                     struct error *error)
{
    const struct format *format = format_by_extension(path);
    struct input input;

    if (!input_open(&input, path, request, error))
        return false;
    if (!format)
        format = format_by_first_byte(input_peek(&input));
    bool done = check_name(path, error) && format->read(&input, view, error);
    return input_close(&input, error) && done;
}

bool array_file_check_output(const char *path, struct error *error)
{
    return output_check(path, error) && check_name(path, error);
}

/* A vector becomes a column, and a scalar one cell. */
static struct view as_matrix(const struct view *view)
{
    struct view matrix = *view;

    for (; matrix.rank < 2; matrix.rank++)
        matrix.shape[matrix.rank] = matrix.strides[matrix.rank] = 1;
    return matrix;
}

bool array_file_write(const char *path, const struct view *view, const void *memory,
                      const struct progress *progress, struct error *error)
{
    const struct format *format = format_by_extension(path);
    struct output output;

    if (!check_name(path, error))
        return false;
    if (!format)
        format = &formats[is_plain_text(path) ? FORMAT_TSV : FORMAT_CSV];
    if (format->matrix_only && view->rank > 2)
        return error_set(error, ERROR_BAD_SHAPE,
                         "%s: a %s file holds at most two dimensions, not %s; use .npy", path,
                         format->extension, view_shape_text(view).text);

    struct view written = format->matrix_only ? as_matrix(view) : *view;
    if (!output_open(&output, path, error))
        return false;
    output.progress = progress ? *progress : output.progress;
    format->write(&output, &written, memory);
    return output_commit(&output, error);
}

bool array_file_holds_sparse(const char *path)
{
    const struct format *format = format_by_extension(path);

    return format ? format == &formats[FORMAT_MTX] : !is_plain_text(path);
}

bool array_file_write_sparse(const char *path, const struct sparse *sparse,
                             const struct progress *progress, struct error *error)
{
    struct output output;

    if (!check_name(path, error) || !output_open(&output, path, error))
        return false;
    output.progress = progress ? *progress : output.progress;
    mtx_write_sparse(&output, sparse);
    return output_commit(&output, error);
}
