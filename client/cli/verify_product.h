/* The one equation that nearly every operation is checked by. */
#pragma once

#include "client/cli/bar.h"
#include "client/cli/verify_matrix.h"

/* Which arithmetic a result may have come from. */
struct tolerance {
    enum dtype sum;    /* the type of the multiply-adds */
    enum dtype result; /* which the sum may be rounded to at the end */
    bool allows_tf32;
    int64_t extra_roundings; /* beyond those of a product */
};

/* c = alpha * a * b, summed over the terms, + beta * old_c. With beta = 0, old_c is not read. */
struct equation {
    struct term {
        struct number alpha;
        struct matrix a, b;
    } terms[2];
    int term_count;
    struct number beta;
    struct matrix old_c, c;
    struct tolerance tolerance;
    bool is_residual; /* c is zero, so nothing may be infinite or NaN */
};

/* What holding results to equations has shown so far. */
struct margin {
    long double worst; /* error, as a part of its bound */
    bool is_sampled;
    struct bar bar; /* zeroed, it shows nothing */
};

bool verify_product(const struct equation *equation, struct margin *margin, struct error *error);
