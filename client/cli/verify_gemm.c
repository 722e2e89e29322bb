/*
 * GEMM against a reference in long double, within (k + 2) u (|alpha||A||B| + |beta||C|).
 *
 * Only an element that is recomputed can fail, so there are no false alarms. A large product is too
 * dear to recompute, and its summed bounds are too loose to judge a projection by. So a projection,
 * C x against A (B x), only ranks the rows: real rounding errors lie far below their bound, and one
 * wrong element lifts its row to the top. The top rows are recomputed, and so is a random sample.
 */
#include "client/cli/verify.h"

#include "client/formats/element.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define MOST_PRODUCTS 0x1p26 /* that are recomputed in full: under a second's work */
#define SUSPECT_ROWS 3
#define SAMPLES 1024
#define TF32_ERROR 0x1p-9 /* of a product whose factors are cut to 11 bits */

struct number {
    long double re, im;
};

struct matrix {
    const struct view *view;
    const char *memory;
    bool is_conjugated;
};

struct product {
    struct matrix a, b, old_c, c;
    int64_t m, n, k;
    struct number alpha, beta;
    bool is_complex, reads_c;
    long double relative_bound, underflow, largest;
    long double worst; /* error so far, as a part of its bound */
    unsigned short random[3];
};

/* A sum, and the sum of its terms' magnitudes. */
struct sum {
    struct number value;
    long double magnitude;
};

static inline struct number get(const struct matrix *matrix, int64_t row, int64_t column)
{
    const struct view *view = matrix->view;
    int64_t at = view->offset + row * view->strides[0] + column * view->strides[1];
    const float *floats = (const float *)matrix->memory;
    const double *doubles = (const double *)matrix->memory;
    int sign = matrix->is_conjugated ? -1 : 1;

    if (view->dtype == DTYPE_FLOAT32)
        return (struct number){floats[at], 0};
    if (view->dtype == DTYPE_FLOAT64)
        return (struct number){doubles[at], 0};
    if (view->dtype == DTYPE_COMPLEX64)
        return (struct number){floats[2 * at], (float)sign * floats[2 * at + 1]};
    return (struct number){doubles[2 * at], sign * doubles[2 * at + 1]};
}

static inline long double magnitude(struct number x)
{
    return fabsl(x.re) + fabsl(x.im);
}

/* Real numbers skip the imaginary parts, where 0 * inf would bring in a NaN. */
static inline void accumulate(const struct product *product, struct sum *sum, struct number x,
                              struct sum y)
{
    sum->value.re += x.re * y.value.re;
    sum->magnitude += magnitude(x) * y.magnitude;
    if (product->is_complex) {
        sum->value.re -= x.im * y.value.im;
        sum->value.im += x.re * y.value.im + x.im * y.value.re;
    }
}

static inline struct sum term(struct number x)
{
    return (struct sum){x, magnitude(x)};
}

static struct sum combine(const struct product *product, struct sum products, struct sum old)
{
    struct sum sum = {0};

    if (product->k > 0)
        accumulate(product, &sum, product->alpha, products);
    if (product->reads_c)
        accumulate(product, &sum, product->beta, old);
    return sum;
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
        return !isfinite(magnitude(found));
    return isnan(expected.re) ? isnan(found.re) : found.re == expected.re;
}

static struct phrase number_text(const struct product *product, struct number x)
{
    double parts[] = {(double)x.re, (double)x.im};

    return element_text(product->is_complex ? DTYPE_COMPLEX128 : DTYPE_FLOAT64, parts, 0);
}

static bool check_element(struct product *product, int64_t i, int64_t j, struct error *error)
{
    struct sum products = {0};

    for (int64_t p = 0; p < product->k && !isnan(products.value.re); p++)
        accumulate(product, &products, get(&product->a, i, p), term(get(&product->b, p, j)));

    struct number old = product->reads_c ? get(&product->old_c, i, j) : (struct number){0};
    struct sum expected = combine(product, products, term(old));
    struct number found = get(&product->c, i, j);
    long double bound = product->relative_bound * expected.magnitude + product->underflow;
    long double deviation = distance(found, expected.value);

    if (!isfinite(magnitude(expected.value))) {
        if (special_values_agree(product, found, expected.value))
            return true;
    } else if (deviation <= bound) {
        product->worst = fmaxl(product->worst, deviation / bound);
        return true;
    } else if (!isfinite(magnitude(found)) &&
               fmaxl(products.magnitude, expected.magnitude + bound) >= product->largest) {
        return true; /* a partial sum may have overflowed */
    }
    return error_set(error, ERROR_DEVICE_FAILED,
                     "c[%" PRId64 ", %" PRId64 "] is %s, but should be %s within %.3Lg", i, j,
                     number_text(product, found).text, number_text(product, expected.value).text,
                     bound);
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

/*
 * Fills x with random weights that make every column count alike, however small its elements. A
 * column with an input that is not finite would spoil all rows, so it is recomputed instead.
 */
static bool choose_weights(struct product *product, struct sum *x, struct error *error)
{
    for (int64_t p = 0; p < product->k; p++)
        for (int64_t j = 0; j < product->n; j++)
            x[j].magnitude += magnitude(get(&product->b, p, j));
    for (int64_t i = 0; product->reads_c && i < product->m; i++)
        for (int64_t j = 0; j < product->n; j++)
            x[j].magnitude += magnitude(get(&product->old_c, i, j));

    for (int64_t j = 0; j < product->n; j++) {
        long double scale = x[j].magnitude;
        long double weight = (1 + erand48(product->random)) * (random_below(product, 2) ? 1 : -1);

        x[j] = (struct sum){0};
        if (isfinite(scale))
            x[j] = term((struct number){weight / (scale > 0 ? scale : DBL_MIN), 0});
        for (int64_t i = 0; !isfinite(scale) && i < product->m; i++)
            if (!check_element(product, i, j, error))
                return false;
    }
    return true;
}

static struct sum project_row(const struct product *product, const struct matrix *matrix,
                              int64_t row, const struct sum *x, bool skips_zeros)
{
    struct sum sum = {0};

    for (int64_t j = 0; j < matrix->view->shape[1]; j++)
        if (!skips_zeros || x[j].magnitude != 0)
            accumulate(product, &sum, get(matrix, row, j), x[j]);
    return sum;
}

/* How far a row's projection is off, for its size. Not finite if nothing can be told. */
static long double suspicion(const struct product *product, int64_t i, const struct sum *x,
                             const struct sum *bx)
{
    struct sum old =
        product->reads_c ? project_row(product, &product->old_c, i, x, true) : (struct sum){0};
    struct sum expected = combine(product, project_row(product, &product->a, i, bx, false), old);
    struct sum found = project_row(product, &product->c, i, x, true);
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

    for (int64_t p = 0; p < product->k; p++)
        bx[p] = project_row(product, &product->b, p, x, true);
    for (int64_t i = 0; i < product->m; i++) {
        struct suspect suspect = {i, suspicion(product, i, x, bx)};
        struct suspect *least = top;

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
    struct sum *x = calloc(product->n + product->k, sizeof *x);
    bool matches =
        x ? choose_weights(product, x, error) && check_suspects(product, x, x + product->n, error)
          : error_no_memory(error);

    free(x);
    for (int i = 0; matches && i < SAMPLES; i++)
        matches = check_element(product, random_below(product, product->m),
                                random_below(product, product->n), error);
    return matches;
}

/* As the device gets it. */
static struct number rounded(struct scalar scalar, bool is_double)
{
    return is_double ? (struct number){scalar.re, scalar.im}
                     : (struct number){(float)scalar.re, (float)scalar.im};
}

static struct product describe(const struct evidence *evidence)
{
    const struct call *call = evidence->call;
    const struct params *params = &call->params;
    bool is_double = dtype_is_double(call->dtype);
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);

    struct product product = {
        .a = {&call->operands[GEMM_A].view, evidence->before[GEMM_A], params->transa == TRANS_C},
        .b = {&call->operands[GEMM_B].view, evidence->before[GEMM_B], params->transb == TRANS_C},
        .old_c = {&call->operands[GEMM_C].view, evidence->before[GEMM_C], false},
        .c = {&evidence->after[GEMM_C].view, evidence->after[GEMM_C].memory, false},
        .m = call->extents[GEMM_M],
        .n = call->extents[GEMM_N],
        .k = call->extents[GEMM_K],
        .alpha = rounded(params->alpha, is_double),
        .beta = rounded(params->beta, is_double),
        .is_complex = dtype_is_complex(call->dtype),
        .reads_c = call->operands[GEMM_C].access & ACCESS_READ,
        .largest = is_double ? DBL_MAX : FLT_MAX,
        .random = {now.tv_nsec & 0xffff, now.tv_nsec >> 16, now.tv_sec & 0xffff},
    };

    /* Each part of a complex product is a real sum of twice as many terms. */
    long double roundings = (long double)(product.k + 2) * (product.is_complex ? 2 : 1);
    product.relative_bound =
        roundings * ((is_double ? DBL_EPSILON : FLT_EPSILON) / 2 + LDBL_EPSILON);
    if (params->precision == PRECISION_FAST && !is_double)
        product.relative_bound += TF32_ERROR;
    product.underflow =
        roundings * (is_double ? DBL_MIN : FLT_MIN) * fmaxl(magnitude(product.alpha), 1);
    return product;
}

bool verify_gemm(const struct evidence *evidence, struct phrase *finding, struct error *error)
{
    struct product product = describe(evidence);
    bool is_large = (double)product.m * (double)product.n * (double)product.k > MOST_PRODUCTS &&
                    product.m > 2 * SUSPECT_ROWS && product.m * product.n > 2 * SAMPLES;

    for (int64_t i = 0; !is_large && product.n > 0 && i < product.m; i++)
        if (!check_row(&product, i, error))
            return false;
    if (is_large && !check_large(&product, error))
        return false;
    snprintf(finding->text, sizeof finding->text, "%s; the worst error is %.2Lg of its bound",
             is_large ? "all rows by projection, and a sample" : "every element", product.worst);
    return true;
}
