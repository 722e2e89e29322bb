/* Coordinate files as compressed rows. Entries keep their order within a row, duplicates too. */
#include "client/formats/element.h"
#include "client/formats/mtx.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The entries in the file's order. Each is its place and then its value. */
struct entry_sink {
    struct mtx_sink sink;
    char *entries;
    size_t entry_size;
    int64_t count, capacity;
};

struct place {
    int64_t row, column;
};

static bool collect(struct mtx_sink *sink, int64_t row, int64_t column, long double complex value,
                    struct error *error)
{
    struct entry_sink *list = CONTAINER_OF(sink, struct entry_sink, sink);

    /* A pipe may declare any number, so the room follows what really comes. */
    if (list->count == list->capacity) {
        int64_t capacity = list->capacity + list->capacity / 2 + 1024;
        char *entries = reallocarray(list->entries, capacity, list->entry_size);

        if (!entries)
            return error_no_memory(error);
        list->entries = entries;
        list->capacity = capacity;
    }

    char *entry = list->entries + list->count++ * list->entry_size;
    memcpy(entry, &(struct place){row, column}, sizeof(struct place));
    return element_set(sink->dtype, entry + sizeof(struct place), 0, value, error);
}

static struct place place_of(const struct entry_sink *list, int64_t index)
{
    struct place place;

    memcpy(&place, list->entries + index * list->entry_size, sizeof place);
    return place;
}

/* A counting sort: each row's pointer goes to its end, and back to its start as it is filled. */
static void compress(const struct entry_sink *list, struct sparse *sparse)
{
    size_t value_size = dtype_size(list->sink.dtype);

    for (int64_t i = 0; i < list->count; i++) {
        int64_t row = place_of(list, i).row;

        sparse_set_index(sparse, SPARSE_INDPTR, row, sparse_row_start(sparse, row) + 1);
    }
    for (int64_t row = 1; row <= sparse->csr.rows; row++)
        sparse_set_index(sparse, SPARSE_INDPTR, row,
                         sparse_row_start(sparse, row) + sparse_row_start(sparse, row - 1));
    for (int64_t i = list->count; i-- > 0;) {
        struct place place = place_of(list, i);
        int64_t at = sparse_row_start(sparse, place.row) - 1;

        sparse_set_index(sparse, SPARSE_INDPTR, place.row, at);
        sparse_set_index(sparse, SPARSE_INDICES, at, place.column);
        memcpy((char *)sparse_values(sparse) + at * value_size,
               list->entries + i * list->entry_size + sizeof place, value_size);
    }
}

bool mtx_read_sparse(struct input *input, const struct mtx_header *header, enum dtype dtype,
                     struct error *error)
{
    const struct array_request *request = input->request;
    struct entry_sink list = {.sink = {dtype, collect},
                              .entry_size = sizeof(struct place) + dtype_size(dtype)};
    bool was_read = mtx_parse_entries(input, header, &list.sink, error) &&
                    (sparse_allocate(request->sparse, header->rows, header->columns, list.count,
                                     dtype, request->allocate, request->context, error) ||
                     error_context(error, "%s", input->path));

    if (was_read)
        compress(&list, request->sparse);
    free(list.entries);
    return was_read;
}

void mtx_write_sparse(struct output *output, const struct sparse *sparse)
{
    const struct csr *csr = &sparse->csr;
    int64_t entries = sparse_row_start(sparse, csr->rows), row = 0;

    fprintf(output->stream,
            "%%%%MatrixMarket matrix coordinate %s general\n%" PRId64 " %" PRId64 " %" PRId64 "\n",
            mtx_field_name(&csr->parts[SPARSE_VALUES], sparse->memory[SPARSE_VALUES]), csr->rows,
            csr->columns, entries);
    for (int64_t at = 0; output_goes_on(output, entries - at); at++) {
        while (at >= sparse_row_start(sparse, row + 1))
            row++;
        fprintf(output->stream, "%" PRId64 " %" PRId64 " ", row + 1,
                sparse_index(sparse, SPARSE_INDICES, at) + 1);
        mtx_write_value(output->stream, sparse_dtype(sparse), sparse_values(sparse), at);
    }
}
