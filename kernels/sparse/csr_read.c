/* Copying a client's matrix, and checking the copy. */
#include "kernels/sparse/crew.h"
#include "kernels/sparse/csr.h"
#include "kernels/sparse/fetch.h"

#include <inttypes.h>
#include <stdlib.h>

#define BATCH 1024

enum { INDPTR, INDICES, VALUES };

struct stray_index {
    bool is_found;
    uint64_t entry; /* among those read */
    int64_t index;
};

struct reading {
    const struct csr_source *source;
    struct csr *csr; /* without indices and values if it is only being checked */
    int64_t first_row;
    uint64_t first_entry;
    uint64_t *column_counts; /* or NULL; counting takes one thread */
    size_t members;
    struct stray_index strays[CREW_MOST];
};

static struct phrase integer_text(const struct host_operand *vector, int64_t value)
{
    struct phrase phrase = {""};

    if (vector->view.dtype == DTYPE_UINT64)
        text_append(phrase.text, sizeof phrase.text, "%" PRIu64, (uint64_t)value);
    else
        text_append(phrase.text, sizeof phrase.text, "%" PRId64, value);
    return phrase;
}

static bool check_start(const struct csr_source *source, int64_t row, int64_t start,
                        int64_t previous, struct error *error)
{
    int64_t entries = source->parts[INDICES].view.shape[0];
    const char *name = source->name;

    if (row == 0 && start != 0)
        return error_set(error, ERROR_BAD_INDEX, "%s.indptr[0] is %s, but must be 0", name,
                         integer_text(source->parts, start).text);
    if (start < 0 || start > entries || (row == source->rows && start != entries))
        return error_set(error, ERROR_BAD_INDEX,
                         "%s.indptr[%" PRId64 "] is %s, but %s.indices has %" PRId64 " elements",
                         name, row, integer_text(source->parts, start).text, name, entries);
    if (start < previous)
        return error_set(error, ERROR_BAD_INDEX,
                         "%s.indptr[%" PRId64 "] is %" PRId64 ", which falls from %" PRId64
                         ": row %" PRId64 " would end before it begins",
                         name, row, start, previous, row - 1);
    return true;
}

static bool read_starts(struct reading *reading, struct error *error)
{
    struct csr *csr = reading->csr;
    int64_t *starts = bulk_allocate(((uint64_t)csr->rows + 1) * sizeof *starts);
    int64_t previous = 0;

    if (!(csr->starts = (uint64_t *)starts))
        return error_no_memory(error);
    fetch_integers(starts, &reading->source->parts[INDPTR], (uint64_t)reading->first_row,
                   (size_t)csr->rows + 1);
    reading->first_entry = csr->starts[0];
    for (int64_t row = 0; row <= csr->rows; row++) {
        if (!check_start(reading->source, reading->first_row + row, starts[row], previous, error))
            return false;
        previous = starts[row];
        csr->starts[row] -= reading->first_entry;
    }
    return true;
}

static void read_part(void *context, size_t member)
{
    struct reading *reading = context;
    const struct host_operand *parts = reading->source->parts;
    struct csr *csr = reading->csr;
    uint64_t begin = crew_part(csr_entries(csr), member, reading->members);
    uint64_t end = crew_part(csr_entries(csr), member + 1, reading->members);
    int64_t indices[BATCH];

    for (uint64_t entry = begin; entry < end; entry += BATCH) {
        size_t count = MIN(BATCH, end - entry);

        fetch_integers(indices, &parts[INDICES], reading->first_entry + entry, count);
        for (size_t i = 0; i < count; i++) {
            if ((uint64_t)indices[i] >= (uint64_t)csr->columns) {
                reading->strays[member] = (struct stray_index){true, entry + i, indices[i]};
                return;
            }
            if (csr->indices)
                csr->indices[entry + i] = (uint32_t)indices[i];
            else if (reading->column_counts)
                reading->column_counts[indices[i]]++;
        }
    }
    if (csr->values)
        fetch_values((char *)csr->values + begin * dtype_size(csr->dtype), csr->dtype,
                     &parts[VALUES], reading->first_entry + begin, end - begin);
}

static bool read_entries(struct reading *reading, struct error *error)
{
    const struct csr_source *source = reading->source;
    const struct csr *csr = reading->csr;

    reading->members = reading->column_counts ? 1 : crew_size(csr_entries(csr));
    crew_run(reading->members, read_part, reading);
    for (const struct stray_index *stray = reading->strays; stray < reading->strays + CREW_MOST;
         stray++)
        if (stray->is_found)
            return error_set(error, ERROR_BAD_INDEX,
                             "%s.indices[%" PRIu64 "], in row %" PRId64
                             ", is %s, but %s has %" PRId64 " columns",
                             source->name, reading->first_entry + stray->entry,
                             reading->first_row +
                                 starts_search(csr->starts, csr->rows, stray->entry + 1) - 1,
                             integer_text(&source->parts[INDICES], stray->index).text, source->name,
                             source->columns);
    return true;
}

static bool allocate_entries(struct csr *csr, struct error *error)
{
    csr->indices = bulk_allocate(csr_entries(csr) * sizeof *csr->indices);
    csr->values = bulk_allocate(csr_entries(csr) * dtype_size(csr->dtype));
    return (csr->indices && csr->values) || error_no_memory(error);
}

bool csr_read(struct csr *csr, const struct csr_source *source, int64_t first, int64_t count,
              enum dtype dtype, struct error *error)
{
    struct reading reading = {.source = source, .csr = csr, .first_row = first};

    *csr = (struct csr){.rows = count, .columns = source->columns, .dtype = dtype};
    if (read_starts(&reading, error) && allocate_entries(csr, error) &&
        read_entries(&reading, error) && csr_make_canonical(csr, error))
        return true;
    csr_free(csr);
    return false;
}

uint64_t *csr_survey(const struct csr_source *source, bool is_transposed, struct error *error)
{
    struct csr csr = {.rows = source->rows, .columns = source->columns};
    struct reading reading = {.source = source, .csr = &csr};
    uint64_t *starts = is_transposed ? calloc((size_t)csr.columns + 1, sizeof *starts) : NULL;

    if (is_transposed && !starts) {
        error_no_memory(error);
        return NULL;
    }
    reading.column_counts = starts ? starts + 1 : NULL;
    if (!read_starts(&reading, error) || !read_entries(&reading, error)) {
        csr_free(&csr);
        free(starts);
        return NULL;
    }
    if (!starts)
        return csr.starts;
    for (int64_t column = 0; column < csr.columns; column++)
        starts[column + 1] += starts[column];
    csr_free(&csr);
    return starts;
}
