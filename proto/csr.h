/*
 * Sparse descriptors. Only types, ranks and lengths are checked here: what the indices say is for
 * whoever reads them, since a client may change them at any time.
 */
#pragma once

#include "proto/array.h"

enum { CSR_PARTS = 3 };

extern const char *const csr_part_names[CSR_PARTS]; /* "indptr", "indices" and "values" */

struct csr {
    int64_t rows, columns;
    struct view parts[CSR_PARTS];
};

/* {"format": "csr", "shape", "indptr", "indices", "values"}. It points into that value. */
struct csr_spec {
    int64_t rows, columns;
    struct array_spec parts[CSR_PARTS];
};

/* Whether the value is meant as a sparse descriptor. A ref never is, whatever it names. */
bool csr_is_meant(const msgpack_object *value);

/* Parses the parts as array_parse does, but a bare list of indices is int64. */
bool csr_parse(const msgpack_object *map, struct csr_spec *spec, struct error *error);

/* Whether the parts, once their views are known, make a matrix of that shape. */
bool csr_check(const struct csr *csr, struct error *error);

/* A sparse matrix as one array */

/* Checks it, and sets the parts' offsets: one after another, each at a multiple of 256 bytes. */
bool csr_lay_out(struct csr *csr, struct error *error);

/* That array, as uint8. */
struct view csr_whole(const struct csr *csr);

/*
 * Reads and lays out what array.create takes and array.info gives. Other keys are left alone.
 * `parts`, if not NULL, gets each part as an inline array, whose `data` is NULL if it has none.
 */
bool csr_parse_layout(const msgpack_object *map, struct csr *csr, struct array_spec *parts,
                      struct error *error);

/* Packs "format" and "shape". */
enum { CSR_HEAD_FIELDS = 2 };
void csr_pack_head(msgpack_packer *packer, int64_t rows, int64_t columns);

/* Packs those, and {"dtype", "shape", "byte_offset"} for each part. */
enum { CSR_LAYOUT_FIELDS = CSR_HEAD_FIELDS + CSR_PARTS };
void csr_pack_layout(msgpack_packer *packer, const struct csr *csr);
