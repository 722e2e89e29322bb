/*
 * A product against a reference in long double, within (k + 2) u (|alpha||A||B| + |beta||C|).
 *
 * Only an element that is recomputed can fail, so there are no false alarms. A large product is too
 * dear to recompute, and its summed bounds are too loose to judge a projection by. So a projection,
 * C x against A (B x), only ranks the rows: real rounding errors lie far below their bound, and one
 * wrong element lifts its row to the top. The top rows are recomputed, and so is a random sample.
 */
#include "client/cli/verify_product.h"

#include "client/formats/element.h"

#include <float.h>
#include <stdlib.h>
#include <time.h>

#define MOST_PRODUCTS 0x1p26 /* that are recomputed in full: under a second's work */
#define SUSPECT_ROWS 3
#define SAMPLES 1024
#define ROWS_BETWEEN_REPORTS 16
#define TF32_ERROR 0x1p-9 /* of a product whose factors are cut to 11 bits */

struct product {
    struct equation equation;
    int64_t m, n, k;
    bool is_complex, reads_c;
    long double relative_bound, final_rounding, underflow, largest;
    struct margin *margin;
    unsigned short random[3];
};

/* A sum, and the sum of its terms' magnitudes. */
struct sum {
    struct number value;
    long double magnitude;
};

/* Real numbers skip the imaginary parts, where 0 * inf would bring in a NaN. */
static inline void accumulate(const struct product *product, struct sum *sum, struct number x,
                              struct sum y)
{
    sum->value.re += x.re * y.value.re;
    sum->magnitude += number_magnitude(x) * y.magnitude;
    if (product->is_complex) {
        sum->value.re -= x.im * y.value.im;
        sum->value.im += x.re * y.value.im + x.im * y.value.re;
    }
}

static inline struct sum single(struct number x)
{
    return (struct sum){x, number_magnitude(x)};
}

static long double distance(struct number x, struct number y)
{
    return hypotl(x.re - y.re, x.im - y.im);
}

/* Which part of a complex number turns infinite or NaN depends on the order of the arithmetic. */
static bool special_values_agree(const struct product *product, struct number found,
                                 struct number expected)
{
    if (product->is_complex)
        return !isfinite(number_magnitude(found));
    return isnan(expected.re) ? isnan(found.re) : found.re == expected.re;
}

static struct phrase number_text(const struct product *product, struct number x)
{
    double parts[] = {(double)x.re, (double)x.im};

    return element_text(product->is_complex ? DTYPE_COMPLEX128 : DTYPE_FLOAT64, parts, 0);
}

/* A row of a times a column of b. */
static struct sum multiply(const struct product *product, const struct term *term, int64_t i,
                           int64_t j)
{
    struct range span = matrix_span(&term->a, i);
    struct sum sum = {0};

    for (int64_t p = span.start; p < span.start + span.count && !isnan(sum.value.re); p++)
        accumulate(product, &sum, matrix_get(&term->a, i, p), single(matrix_get(&term->b, p, j)));
    return sum;
}

static bool check_element(struct product *product, int64_t i, int64_t j, struct error *error)
{
    const struct equation *equation = &product->equation;
    struct sum expected = {0};
    long double largest_sum = 0;

    for (int t = 0; t < equation->term_count; t++) {
        struct sum sum = multiply(product, &equation->terms[t], i, j);

        accumulate(product, &expected, equation->terms[t].alpha, sum);
        largest_sum = fmaxl(largest_sum, sum.magnitude);
    }
    if (product->reads_c)
        accumulate(product, &expected, equation->beta, single(matrix_get(&equation->old_c, i, j)));

    struct number found = matrix_get(&equation->c, i, j);
    long double deviation = distance(found, expected.value);
    long double bound = product->relative_bound * expected.magnitude +
                        product->final_rounding * number_magnitude(expected.value) +
                        product->underflow;

    if (!isfinite(number_magnitude(expected.value))) {
        if (special_values_agree(product, found, expected.value))
            return true;
    } else if (deviation <= bound) {
        product->margin->worst = fmaxl(product->margin->worst, deviation / bound);
        return true;
    } else if (!isfinite(number_magnitude(found)) &&
               fmaxl(largest_sum, expected.magnitude + bound) >= product->largest) {
        return true; /* a partial sum may have overflowed */
    }
    return error_set(error, ERROR_DEVICE_FAILED, "%s is %s, but should be %s within %.3Lg",
                     matrix_place(&equation->c, i, j).text,
                     number_text(product, equation->is_residual ? expected.value : found).text,
                     number_text(product, equation->is_residual ? found : expected.value).text,
                     bound);
}

static void show_progress(const struct product *product, int64_t done, int64_t total)
{
    if (done % ROWS_BETWEEN_REPORTS == 0)
        bar_show(&product->margin->bar, "verifying", (double)done / (double)total);
}

static bool check_row(struct product *product, int64_t i, struct error *error)
{
    for (int64_t j = 0; j < product->n; j++)
        if (!check_element(product, i, j, error))
            return false;
    return true;
}

static int64_t random_below(struct product *product, int64_t limit)
{
    return (int64_t)(erand48(product->random) * (double)limit);
}

static void weigh_columns(const struct matrix *matrix, struct sum *x)
{
    for (int64_t i = 0; i < matrix->form.rows; i++)
        for (int64_t j = 0; j < matrix->form.columns; j++)
            x[j].magnitude += number_magnitude(matrix_get(matrix, i, j));
}

/*
 * Fills x with random weights that make every column count alike, however small its elements. A
 * column with an input that is not finite would spoil all rows, so it is recomputed instead.
 */
static bool choose_weights(struct product *product, struct sum *x, struct error *error)
{
    const struct equation *equation = &product->equation;

    for (int t = 0; t < equation->term_count; t++)
        weigh_columns(&equation->terms[t].b, x);
    if (product->reads_c)
        weigh_columns(&equation->old_c, x);

    for (int64_t j = 0; j < product->n; j++) {
        long double scale = x[j].magnitude;
        long double weight = (1 + erand48(product->random)) * (random_below(product, 2) ? 1 : -1);

        x[j] = (struct sum){0};
        if (isfinite(scale))
            x[j] = single((struct number){weight / (scale > 0 ? scale : DBL_MIN), 0});
        for (int64_t i = 0; !isfinite(scale) && i < product->m; i++)
            if (!check_element(product, i, j, error))
                return false;
    }
    return true;
}

static struct sum project_row(const struct product *product, const struct matrix *matrix,
                              int64_t row, const struct sum *x, bool skips_zeros)
{
    struct range span = matrix_span(matrix, row);
    struct sum sum = {0};

    for (int64_t j = span.start; j < span.start + span.count; j++)
        if (!skips_zeros || x[j].magnitude != 0)
            accumulate(product, &sum, matrix_get(matrix, row, j), x[j]);
    return sum;
}

/* How far a row's projection is off, for its size. Not finite if nothing can be told. */
static long double suspicion(const struct product *product, int64_t i, const struct sum *x,
                             const struct sum *bx)
{
    const struct equation *equation = &product->equation;
    struct sum found = project_row(product, &equation->c, i, x, true);
    struct sum expected = {0};

    for (int t = 0; t < equation->term_count; t++)
        accumulate(product, &expected, equation->terms[t].alpha,
                   project_row(product, &equation->terms[t].a, i, bx + t * product->k, false));
    if (product->reads_c)
        accumulate(product, &expected, equation->beta,
                   project_row(product, &equation->old_c, i, x, true));

    long double deviation = distance(found.value, expected.value);

    return deviation == 0 ? 0 : deviation / expected.magnitude;
}

static bool check_suspects(struct product *product, const struct sum *x, struct sum *bx,
                           struct error *error)
{
    struct suspect {
        int64_t row;
        long double suspicion;
    } top[SUSPECT_ROWS] = {0};

    for (int t = 0; t < product->equation.term_count; t++)
        for (int64_t p = 0; p < product->k; p++) {
            show_progress(product, p, product->k + product->m);
            bx[t * product->k + p] =
                project_row(product, &product->equation.terms[t].b, p, x, true);
        }
    for (int64_t i = 0; i < product->m; i++) {
        struct suspect suspect = {i, suspicion(product, i, x, bx)};
        struct suspect *least = top;

        show_progress(product, product->k + i, product->k + product->m);
        for (int rank = 1; rank < SUSPECT_ROWS; rank++)
            if (top[rank].suspicion < least->suspicion)
                least = &top[rank];
        if (!isfinite(suspect.suspicion) && !check_row(product, i, error))
            return false;
        if (isfinite(suspect.suspicion) && suspect.suspicion > least->suspicion)
            *least = suspect;
    }
    for (int rank = 0; rank < SUSPECT_ROWS; rank++)
        if (top[rank].suspicion > 0 && !check_row(product, top[rank].row, error))
            return false;
    return true;
}

static bool check_large(struct product *product, struct error *error)
{
    struct sum *x = calloc(product->n + product->equation.term_count * product->k, sizeof *x);
    bool matches =
        x ? choose_weights(product, x, error) && check_suspects(product, x, x + product->n, error)
          : error_no_memory(error);

    free(x);
    for (int i = 0; matches && i < SAMPLES; i++)
        matches = check_element(product, random_below(product, product->m),
                                random_below(product, product->n), error);
    return matches;
}

struct limits {
    long double rounding, smallest, largest;
};

static struct limits limits_of(enum dtype dtype)
{
    if (dtype == DTYPE_FLOAT16)
        return (struct limits){0x1p-11, 0x1p-14, 65504};
    if (dtype == DTYPE_BFLOAT16)
        return (struct limits){0x1p-8, FLT_MIN, 0x1.fep127};
    if (dtype_is_double(dtype))
        return (struct limits){DBL_EPSILON / 2, DBL_MIN, DBL_MAX};
    return (struct limits){FLT_EPSILON / 2, FLT_MIN, FLT_MAX};
}

/* The most products that one element sums for a term. */
static int64_t depth_of(const struct matrix *a)
{
    int64_t diagonals = (a->form.below + a->form.above) * (matrix_is_mirrored(a) ? 2 : 1) + 1;

    return MIN(diagonals, a->form.columns);
}

static void set_bounds(struct product *product, int64_t depth)
{
    const struct tolerance *tolerance = &product->equation.tolerance;
    struct limits sum = limits_of(tolerance->sum), result = limits_of(tolerance->result);

    /* Each part of a complex product is a real sum of twice as many terms. */
    long double roundings =
        (long double)(depth + 2 + tolerance->extra_roundings) * (product->is_complex ? 2 : 1);
    product->relative_bound =
        roundings * (sum.rounding + LDBL_EPSILON) + (tolerance->allows_tf32 ? TF32_ERROR : 0);
    product->underflow =
        roundings * sum.smallest * fmaxl(number_magnitude(product->equation.terms[0].alpha), 1);
    product->largest = result.largest;
    if (tolerance->result != tolerance->sum) {
        product->final_rounding = result.rounding;
        product->underflow += result.rounding * result.smallest;
    }
}

bool verify_product(const struct equation *equation, struct margin *margin, struct error *error)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);

    struct product product = {
        .equation = *equation,
        .m = equation->c.form.rows,
        .n = equation->c.form.columns,
        .k = equation->terms[0].a.form.columns,
        .is_complex = dtype_is_complex(equation->tolerance.sum),
        .reads_c = number_magnitude(equation->beta) != 0,
        .margin = margin,
        .random = {now.tv_nsec & 0xffff, now.tv_nsec >> 16, now.tv_sec & 0xffff},
    };
    int64_t depth = MAX(depth_of(&equation->terms[0].a), 0) * equation->term_count;

    if (product.k == 0)
        product.equation.term_count = 0;
    set_bounds(&product, depth);
    if ((double)product.m * (double)product.n * (double)depth > MOST_PRODUCTS &&
        MIN(product.m, product.n) > 2 * SUSPECT_ROWS && product.m * product.n > 2 * SAMPLES) {
        margin->is_sampled = true;
        return check_large(&product, error);
    }
    for (int64_t i = 0; product.n > 0 && i < product.m; i++) {
        show_progress(&product, i, product.m);
        if (!check_row(&product, i, error))
            return false;
    }
    return true;
}
