/*
 * Canonical matrices in host memory: private, valid, with each row sorted and no entry twice.
 *
 * A client can write to its arrays at any time, so each index is read once, and what is checked is
 * the copy. Large matrices are worked on by several threads. Any thread may call these.
 */
#pragma once

#include "kernels/engine.h"

#include <string.h>

struct csr {
    int64_t rows, columns;
    enum dtype dtype;
    uint64_t *starts; /* rows + 1, from 0 */
    uint32_t *indices;
    void *values;
};

/* A client's matrix, whose operands passed matrix_operands_check. */
struct csr_source {
    const struct host_operand *parts; /* indptr, indices and values, visited in a row */
    int64_t rows, columns;
    const char *name; /* for messages */
};

/* Tells sources and their versions apart, as part of a key on the shelf. It has no padding. */
struct csr_key {
    int64_t rows, columns;
    struct {
        struct stamp stamp;
        int64_t dtype, offset, count, stride;
    } parts[3];
};

struct csr_key csr_key(const struct csr_source *source);

static inline uint64_t csr_entries(const struct csr *csr)
{
    return csr->starts[csr->rows];
}

static inline uint64_t csr_length(const struct csr *csr, int64_t row)
{
    return csr->starts[row + 1] - csr->starts[row];
}

/* Copies an element between arrays of values, without a call for each. */
static inline void copy_value(void *to, uint64_t place, const void *from, uint64_t entry,
                              size_t size)
{
    if (size == 4)
        memcpy((char *)to + 4 * place, (const char *)from + 4 * entry, 4);
    else if (size == 8)
        memcpy((char *)to + 8 * place, (const char *)from + 8 * entry, 8);
    else
        memcpy((char *)to + 16 * place, (const char *)from + 16 * entry, 16);
}

/*
 * Reads `count` rows from `first`, converts their values and sums duplicates in the order given.
 * The first fault is ERROR_BAD_INDEX, and names its place.
 */
bool csr_read(struct csr *csr, const struct csr_source *source, int64_t first, int64_t count,
              enum dtype dtype, struct error *error);

/*
 * Checks the matrix as it is just now, without copying its entries. Returns the starts of its rows,
 * or of its transpose's, with duplicates counted. The caller frees them.
 */
uint64_t *csr_survey(const struct csr_source *source, bool is_transposed, struct error *error);

/* Sorts the rows of a valid matrix, and sums duplicates. */
bool csr_make_canonical(struct csr *csr, struct error *error);

/* The first of `count` rising starts that is not below `entry`, or `count`. */
int64_t starts_search(const uint64_t *starts, int64_t count, uint64_t entry);

bool csr_transpose(struct csr *transposed, const struct csr *csr, struct error *error);

/* Replaces each value with the entry's number, as a uint32. */
void csr_number_entries(struct csr *csr);

/* Leaves it zeroed, as a failure does. A zeroed one may be freed. */
void csr_free(struct csr *csr);

struct row_statistics {
    int64_t entries, empty_rows, longest;
    double mean, deviation; /* of the rows' lengths */
};

struct row_statistics csr_statistics(const struct csr *csr);
