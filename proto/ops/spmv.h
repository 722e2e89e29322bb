/*
 * What the director of spmv and spmm tells their engine.
 *
 * The rows of the result are cut into bands of about equal weight, and its columns into panels. An
 * errand in line multiplies one band by one panel. Every errand visits the matrix's three operands.
 */
#pragma once

#include "proto/matrix_form.h"
#include "proto/op.h"

/* A band weighs its entries, and this much for each row. */
#define SPMV_ROW_WEIGHT 2

/* Their cuts fit an answer. */
#define SPMV_MOST_BANDS 16000

/* In line, a survey or a product answers one byte if what it needs is not on the shelf. */
enum spmv_step {
    SPMV_SURVEY,   /* checks the matrix, and answers where each band ends, as uint32s */
    SPMV_MAKE,     /* builds the kernel and some bands, whose ends follow the brief likewise */
    SPMV_MULTIPLY, /* has x and y placed */
};

enum { SPMV_X, SPMV_Y };

struct spmv_brief {
    enum spmv_step step;
    int64_t rows, columns;   /* of the matrix as it was given */
    struct matrix_form form; /* with the band's rows, or for several bands their first row */
    int64_t band_count;
    bool is_streamed; /* the stay holds one band at a time, and the shelf none */

    enum dtype x_dtype;
    bool x_is_dense; /* a vector without gaps */
    int width;       /* the columns of x that one traversal takes */
    bool conjugates;
    struct scalar alpha, beta;
};
