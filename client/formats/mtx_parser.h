/*
 * Parses a Matrix Market file into entries, for a sink that decides how to store them.
 *
 * A sink sees a general matrix: the parser supplies the mirror images of a symmetric one.
 */
#pragma once

#include "client/formats/input.h"

#include <complex.h>

enum mtx_layout { MTX_ARRAY, MTX_COORDINATE };
enum mtx_field { MTX_REAL, MTX_COMPLEX, MTX_INTEGER, MTX_PATTERN };
enum mtx_symmetry { MTX_GENERAL, MTX_SYMMETRIC, MTX_SKEW_SYMMETRIC, MTX_HERMITIAN };

struct mtx_header {
    enum mtx_layout layout;
    enum mtx_field field;
    enum mtx_symmetry symmetry;
    int64_t rows;
    int64_t columns;
    int64_t entries; /* in the file, without mirror images */
    int64_t line;    /* of the sizes */
};

struct mtx_sink {
    /* Values are rounded to this type. With an integer type they are exact, but may not fit. */
    enum dtype dtype;

    /* Indices start at 0, are in range, and may repeat. The parser adds the line to an error. */
    bool (*add)(struct mtx_sink *sink, int64_t row, int64_t column, long double complex value,
                struct error *error);
};

/* Leaves the input at the end of the line of sizes. */
bool mtx_parse_header(struct input *input, struct mtx_header *header, struct error *error);

/* Reads to the end of the file, which must hold just as many entries as it declares. */
bool mtx_parse_entries(struct input *input, const struct mtx_header *header, struct mtx_sink *sink,
                       struct error *error);
