/*
 * Canonical matrices in host memory: private, valid, with each row sorted and no entry twice.
 *
 * A client can write to its arrays at any time, so each index is read once, and what is checked is
 * the copy. Large matrices are worked on by several threads. Any thread may call these.
 */
#pragma once

#include "kernels/engine.h"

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

static inline uint64_t csr_entries(const struct csr *csr)
{
    return csr->starts[csr->rows];
}

static inline uint64_t csr_length(const struct csr *csr, int64_t row)
{
    return csr->starts[row + 1] - csr->starts[row];
}

/*
 * Reads `count` rows from `first`, converts their values and sums duplicates in the order given.
 * The first fault is ERROR_BAD_INDEX, and names its place.
 */
bool csr_read(struct csr *csr, const struct csr_source *source, int64_t first, int64_t count,
              enum dtype dtype, struct error *error);

/* Looks for faults without keeping anything, so it only tells how the matrix was just now. */
bool csr_check(const struct csr_source *source, struct error *error);

/* An element of the source's indptr as it is just now, which may be anything. */
int64_t csr_peek_start(const struct csr_source *source, int64_t row);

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
