/* Sorting a matrix's rows, and summing its duplicates. */
#include "kernels/sparse/crew.h"
#include "kernels/sparse/csr.h"

#include <stdlib.h>

#define INSERTION_KEYS 48

/* Marks the places that duplicates leave at the end of their row. */
#define VACANT UINT32_MAX

struct sorter {
    uint64_t *keys; /* a column, and below it the entry's place in the row */
    void *values;
    uint64_t capacity;
    bool has_failed, left_vacancies;
};

struct sorting {
    struct csr *csr;
    size_t members;
    struct sorter sorters[CREW_MOST];
};

static bool is_rising(const uint32_t *indices, uint64_t count)
{
    for (uint64_t i = 1; i < count; i++)
        if (indices[i] <= indices[i - 1])
            return false;
    return true;
}

static int compare_keys(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

    return (left > right) - (left < right);
}

static void sort_keys(uint64_t *keys, size_t count)
{
    if (count > INSERTION_KEYS) {
        qsort(keys, count, sizeof *keys, compare_keys);
        return;
    }
    for (size_t i = 1; i < count; i++) {
        uint64_t key = keys[i];
        size_t place = i;

        for (; place > 0 && keys[place - 1] > key; place--)
            keys[place] = keys[place - 1];
        keys[place] = key;
    }
}

static void add_value(void *to, uint64_t place, const void *from, uint64_t entry, enum dtype dtype)
{
    size_t parts = dtype_is_complex(dtype) ? 2 : 1;

    for (size_t i = 0; i < parts; i++) {
        if (dtype_is_double(dtype))
            ((double *)to)[place * parts + i] += ((const double *)from)[entry * parts + i];
        else
            ((float *)to)[place * parts + i] += ((const float *)from)[entry * parts + i];
    }
}

static bool make_room(struct sorter *sorter, uint64_t count, size_t size)
{
    if (sorter->keys && count <= sorter->capacity)
        return true;
    free(sorter->keys);
    sorter->capacity = MAX(count, 2 * sorter->capacity);
    sorter->keys = count <= UINT32_MAX
                       ? bulk_allocate(sorter->capacity * (sizeof *sorter->keys + size))
                       : NULL;
    if (sorter->keys)
        sorter->values = sorter->keys + sorter->capacity;
    return sorter->keys;
}

static bool sort_row(struct sorter *sorter, struct csr *csr, int64_t row)
{
    size_t size = dtype_size(csr->dtype);
    uint64_t count = csr_length(csr, row), kept = 0;
    uint32_t *indices = csr->indices + csr->starts[row];
    void *values = (char *)csr->values + csr->starts[row] * size;

    if (!make_room(sorter, count, size))
        return false;
    for (uint64_t i = 0; i < count; i++)
        sorter->keys[i] = (uint64_t)indices[i] << 32 | i;
    sort_keys(sorter->keys, count);
    memcpy(sorter->values, values, count * size);
    for (uint64_t i = 0; i < count; i++) {
        uint32_t column = (uint32_t)(sorter->keys[i] >> 32), entry = (uint32_t)sorter->keys[i];

        if (kept > 0 && indices[kept - 1] == column) {
            add_value(values, kept - 1, sorter->values, entry, csr->dtype);
        } else {
            indices[kept] = column;
            copy_value(values, kept++, sorter->values, entry, size);
        }
    }
    for (; kept < count; kept++) {
        indices[kept] = VACANT;
        sorter->left_vacancies = true;
    }
    return true;
}

static void sort_part(void *context, size_t member)
{
    struct sorting *sorting = context;
    struct csr *csr = sorting->csr;
    struct sorter sorter = {0};
    uint64_t begin = crew_part(csr_entries(csr), member, sorting->members);
    uint64_t end = crew_part(csr_entries(csr), member + 1, sorting->members);

    for (int64_t row = starts_search(csr->starts, csr->rows, begin);
         csr->starts[row] < end && !sorter.has_failed; row++)
        if (!is_rising(csr->indices + csr->starts[row], csr_length(csr, row)))
            sorter.has_failed = !sort_row(&sorter, csr, row);
    free(sorter.keys);
    sorting->sorters[member] = sorter;
}

static void close_vacancies(struct csr *csr)
{
    size_t size = dtype_size(csr->dtype);
    uint64_t entry = 0, kept = 0;

    for (int64_t row = 0; row < csr->rows; row++) {
        for (; entry < csr->starts[row + 1]; entry++) {
            if (csr->indices[entry] == VACANT)
                continue;
            if (kept < entry) {
                csr->indices[kept] = csr->indices[entry];
                copy_value(csr->values, kept, csr->values, entry, size);
            }
            kept++;
        }
        csr->starts[row + 1] = kept;
    }
}

bool csr_make_canonical(struct csr *csr, struct error *error)
{
    struct sorting sorting = {.csr = csr, .members = crew_size(csr_entries(csr))};
    bool has_vacancies = false;

    crew_run(sorting.members, sort_part, &sorting);
    for (size_t i = 0; i < sorting.members; i++) {
        if (sorting.sorters[i].has_failed)
            return error_set(error, ERROR_OUT_OF_MEMORY, "out of memory for sorting a row");
        has_vacancies |= sorting.sorters[i].left_vacancies;
    }
    if (has_vacancies)
        close_vacancies(csr);
    return true;
}
