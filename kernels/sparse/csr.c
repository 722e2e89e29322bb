#include "kernels/sparse/csr.h"

#include "kernels/sparse/crew.h"

#include <math.h>
#include <stdlib.h>

/* Each member passes over all entries and takes those in its own columns, so none need locks. */
struct transposing {
    const struct csr *csr;
    struct csr *transposed;
    size_t members;
    int64_t cuts[CREW_MOST + 1];
};

struct csr_key csr_key(const struct csr_source *source)
{
    struct csr_key key = {.rows = source->rows, .columns = source->columns};

    for (size_t i = 0; i < COUNT_OF(key.parts); i++) {
        const struct view *view = &source->parts[i].view;

        key.parts[i].stamp = source->parts[i].stamp;
        key.parts[i].dtype = view->dtype;
        key.parts[i].offset = view->offset;
        key.parts[i].count = view->shape[0];
        key.parts[i].stride = view->strides[0];
    }
    return key;
}

int64_t starts_search(const uint64_t *starts, int64_t count, uint64_t entry)
{
    int64_t low = 0, high = count;

    while (low < high) {
        int64_t middle = low + (high - low) / 2;

        if (starts[middle] < entry)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void count_part(void *context, size_t member)
{
    const struct transposing *work = context;
    const uint32_t *indices = work->csr->indices;
    uint64_t *counts = work->transposed->starts + 1, entries = csr_entries(work->csr);
    uint64_t first = crew_part((uint64_t)work->csr->columns, member, work->members);
    uint64_t count = crew_part((uint64_t)work->csr->columns, member + 1, work->members) - first;

    memset(counts + first, 0, count * sizeof *counts);
    for (uint64_t entry = 0; entry < entries; entry++)
        if (indices[entry] - first < count)
            counts[indices[entry]]++;
}

/* Each row's next place moves on until it is the start of the row after. */
static void scatter_part(void *context, size_t member)
{
    const struct transposing *work = context;
    const struct csr from = *work->csr, to = *work->transposed;
    uint64_t *places = to.starts + 1;
    uint64_t first = (uint64_t)work->cuts[member], count = (uint64_t)work->cuts[member + 1] - first;
    size_t size = dtype_size(from.dtype);

    for (int64_t row = 0; row < from.rows; row++) {
        for (uint64_t entry = from.starts[row]; entry < from.starts[row + 1]; entry++) {
            if (from.indices[entry] - first >= count)
                continue;

            uint64_t place = places[from.indices[entry]]++;
            to.indices[place] = (uint32_t)row;
            copy_value(to.values, place, from.values, entry, size);
        }
    }
}

bool csr_transpose(struct csr *transposed, const struct csr *csr, struct error *error)
{
    uint64_t entries = csr_entries(csr), place = 0;
    struct transposing work = {.csr = csr, .transposed = transposed, .members = crew_size(entries)};

    *transposed = (struct csr){
        .rows = csr->columns,
        .columns = csr->rows,
        .dtype = csr->dtype,
        .starts = bulk_allocate(((uint64_t)csr->columns + 1) * sizeof *csr->starts),
        .indices = bulk_allocate(entries * sizeof *csr->indices),
        .values = bulk_allocate(entries * dtype_size(csr->dtype)),
    };
    if (!transposed->starts || !transposed->indices || !transposed->values) {
        csr_free(transposed);
        return error_no_memory(error);
    }

    uint64_t *places = transposed->starts + 1;
    transposed->starts[0] = 0;
    crew_run(work.members, count_part, &work);
    for (int64_t row = 0; row < transposed->rows; row++) {
        uint64_t count = places[row];

        places[row] = place;
        place += count;
    }
    for (size_t i = 1; i <= work.members; i++)
        work.cuts[i] = starts_search(places, transposed->rows, crew_part(entries, i, work.members));
    crew_run(work.members, scatter_part, &work);
    return true;
}

void csr_number_entries(struct csr *csr)
{
    uint32_t *numbers = csr->values;

    csr->dtype = DTYPE_UINT32;
    for (uint64_t entry = 0; entry < csr_entries(csr); entry++)
        numbers[entry] = (uint32_t)entry;
}

void csr_free(struct csr *csr)
{
    free(csr->starts);
    free(csr->indices);
    free(csr->values);
    *csr = (struct csr){0};
}

struct row_statistics csr_statistics(const struct csr *csr)
{
    struct row_statistics statistics = {.entries = (int64_t)(csr_entries(csr) - csr->starts[0])};
    double rows = (double)MAX(csr->rows, 1), squares = 0;

    statistics.mean = (double)statistics.entries / rows;
    for (int64_t row = 0; row < csr->rows; row++) {
        int64_t length = (int64_t)csr_length(csr, row);
        double excess = (double)length - statistics.mean;

        statistics.empty_rows += length == 0;
        statistics.longest = MAX(statistics.longest, length);
        squares += excess * excess;
    }
    statistics.deviation = sqrt(squares / rows);
    return statistics;
}
