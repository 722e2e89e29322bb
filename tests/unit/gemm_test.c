/* The gemm launcher against a long double reference, with every other byte unchanged. */
#include "tests/unit/kernel_rig.h"

#include "kernels/warm.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TIGHT_SCRATCH (UINT64_C(256) << 10)

/* The relative error of two inputs cut to TF32's 10 bits. */
#define FAST_INPUT_ERROR 0x1p-9L

struct size {
    int64_t m, n, k;
};

struct product {
    struct sample a, b, c;
    struct call call;
};

/* Past the direct kernel, and on a GPU large enough for tensor cores. */
static const struct size ample_sizes[] = {
    [SCALE_SIMULATOR] = {13, 11, 131},
    [SCALE_CPU] = {139, 149, 530},
    [SCALE_GPU] = {267, 291, 547},
};

static void for_each_dtype(struct rig *rig, void (*check)(struct rig *rig, enum dtype dtype))
{
    for (int t = 0; t < rig->type_count; t++)
        check(rig, rig->types[t]);
}

static void set(struct sample *sample, int64_t row, int64_t column, double re, double im)
{
    sample_set(sample, row, column, complex_from(re, im));
}

static void fill_row(struct rig *rig, struct sample *sample, int64_t row, double scale)
{
    for (int64_t column = 0; column < sample->view.shape[1]; column++)
        set(sample, row, column, scale * rig_real(rig), scale * rig_real(rig));
}

static void fill(struct rig *rig, struct sample *sample, double scale)
{
    for (int64_t row = 0; row < sample->view.shape[0]; row++)
        fill_row(rig, sample, row, scale);
}

/* c = a * b, on random numbers in random arrangements. */
static struct product product_new(struct rig *rig, enum dtype dtype, struct size size)
{
    struct product product = {.call = {.op = OP_GEMM, .dtype = dtype, .params.alpha.re = 1}};

    product.a = sample_new(rig, dtype, size.m, size.k, rig_random(rig, ARRANGEMENTS));
    product.b = sample_new(rig, dtype, size.k, size.n, rig_random(rig, ARRANGEMENTS));
    product.c = sample_new(rig, dtype, size.m, size.n, rig_random(rig, WRITABLE_ARRANGEMENTS));
    product.call.extents[GEMM_M] = size.m;
    product.call.extents[GEMM_N] = size.n;
    product.call.extents[GEMM_K] = size.k;
    fill(rig, &product.a, 1);
    fill(rig, &product.b, 1);
    fill(rig, &product.c, NAN);
    return product;
}

static void product_free(struct product *product)
{
    sample_free(&product->a);
    sample_free(&product->b);
    sample_free(&product->c);
}

static void vary_params(struct rig *rig, struct product *product)
{
    struct params *params = &product->call.params;
    double imaginary = dtype_is_complex(product->call.dtype);
    const struct scalar factors[] = {{0, 0}, {1, 0}, {-0.75, 0}, {1.5, -0.375 * imaginary}};

    params->alpha = factors[1 + rig_random(rig, COUNT_OF(factors) - 1)];
    params->beta = factors[rig_random(rig, COUNT_OF(factors))];
    for (int operand = GEMM_A; operand <= GEMM_B; operand++)
        product->call.operands[operand].is_conjugated = imaginary != 0 && rig_random(rig, 2);
    if (params->beta.re != 0)
        fill(rig, &product->c, 1);
}

static void run_tile(struct rig *rig, const struct product *product, struct size start,
                     struct size size, uint64_t job, uint64_t scratch_bytes)
{
    struct call call = product->call;
    struct view *a = &call.operands[GEMM_A].view, *b = &call.operands[GEMM_B].view;
    struct view *c = &call.operands[GEMM_C].view;
    struct launch launch = {
        .call = &call,
        .memory = {product->a.memory, product->b.memory, product->c.memory},
        .job = job,
        .origin = (int64_t[LIMIT_AXES]){start.m, start.n, start.k},
        .scratch_bytes = scratch_bytes,
    };

    *a = product->a.view;
    *b = product->b.view;
    *c = product->c.view;
    view_narrow(a, 0, start.m, MIN(size.m, a->shape[0] - start.m));
    view_narrow(a, 1, start.k, MIN(size.k, a->shape[1] - start.k));
    view_narrow(b, 0, start.k, a->shape[1]);
    view_narrow(b, 1, start.n, MIN(size.n, b->shape[1] - start.n));
    view_narrow(c, 0, start.m, a->shape[0]);
    view_narrow(c, 1, start.n, b->shape[1]);
    if (start.k > 0)
        call.params.beta = (struct scalar){.re = 1};
    rig_launch(rig, &launch);
    assert_non_null(launch.path);
    if (call.params.precision == PRECISION_IEEE)
        assert_string_equal(launch.path, "ieee");
}

/* Runs it as one job, in tasks of that size. A scratch size of 0 is ample. */
static void run_tiled(struct rig *rig, struct product *product, struct size tile,
                      uint64_t scratch_bytes)
{
    const int64_t *extents = product->call.extents;
    uint64_t job = ++rig->job;
    struct size at;

    sample_upload(rig, &product->a);
    sample_upload(rig, &product->b);
    sample_upload(rig, &product->c);
    for (at.k = 0; at.k < MAX(extents[GEMM_K], 1); at.k += tile.k)
        for (at.m = 0; at.m < extents[GEMM_M]; at.m += tile.m)
            for (at.n = 0; at.n < extents[GEMM_N]; at.n += tile.n)
                run_tile(rig, product, at, tile, job, scratch_bytes);
}

static void run(struct rig *rig, struct product *product, uint64_t scratch_bytes)
{
    run_tiled(rig, product, (struct size){INT32_MAX, INT32_MAX, INT32_MAX}, scratch_bytes);
}

/* An input, as the reference wants it. Doubles hold every type exactly. */
struct term {
    double re, im, size;
};

/* Row after row of a, or column after column of b. */
static struct term *terms_of(const struct sample *sample, bool by_columns, bool conjugates)
{
    int64_t lines = sample->view.shape[by_columns], depth = sample->view.shape[!by_columns];
    struct term *terms = calloc((size_t)(lines * depth) + 1, sizeof *terms);

    assert_non_null(terms);
    for (int64_t line = 0; line < lines; line++) {
        for (int64_t k = 0; k < depth; k++) {
            double complex z =
                sample_get(sample, sample->bytes, by_columns ? k : line, by_columns ? line : k);

            terms[line * depth + k] =
                (struct term){creal(z), conjugates ? -cimag(z) : cimag(z), cabs(z)};
        }
    }
    return terms;
}

struct expectation {
    long double re, im;
    long double size; /* |alpha| |a| |b| + |beta| |c| */
};

static struct expectation expect(const struct call *call, const struct term *a,
                                 const struct term *b, long double complex c)
{
    struct scalar alpha = call->params.alpha, beta = call->params.beta;
    bool is_complex = dtype_is_complex(call->dtype);
    long double re = 0, im = 0, size = 0;
    long double complex value;

    for (int64_t k = 0; k < call->extents[GEMM_K]; k++) {
        re += (long double)a[k].re * b[k].re;
        size += (long double)a[k].size * b[k].size;
        if (is_complex) {
            re -= (long double)a[k].im * b[k].im;
            im += (long double)a[k].re * b[k].im + (long double)a[k].im * b[k].re;
        }
    }
    value = is_complex ? complex_from(alpha.re, alpha.im) * (re + im * I) : alpha.re * re;
    size *= hypot(alpha.re, alpha.im);
    if (beta.re != 0) {
        value += complex_from(beta.re, beta.im) * c;
        size += hypot(beta.re, beta.im) * cabsl(c);
    }
    return (struct expectation){creall(value), cimagl(value), size};
}

/* `roundings` is the bound in units of roundoff; a complex product rounds twice as often. */
static bool is_close(const struct call *call, long double complex got, struct expectation expected,
                     int64_t roundings)
{
    bool is_double = dtype_is_double(call->dtype);
    long double unit = (is_double ? DBL_EPSILON : FLT_EPSILON) / 2;
    long double underflow = (is_double ? DBL_TRUE_MIN : FLT_TRUE_MIN) * (long double)roundings;
    long double relative = unit * (long double)roundings;

    if (isnan(expected.re))
        return isnan(creall(got));
    if (isinf(expected.re))
        return creall(got) == expected.re;
    if (call->params.precision == PRECISION_FAST && !is_double)
        relative += FAST_INPUT_ERROR;
    return hypotl(creall(got) - expected.re, cimagl(got) - expected.im) <=
           (relative * expected.size + underflow) * (dtype_is_complex(call->dtype) ? 2 : 1);
}

/* Afterwards c holds the result on the host too. */
static void verify_within(struct rig *rig, struct product *product, int64_t roundings)
{
    const struct call *call = &product->call;
    struct sample *c = &product->c;
    struct term *a = terms_of(&product->a, false, call->operands[GEMM_A].is_conjugated);
    struct term *b = terms_of(&product->b, true, call->operands[GEMM_B].is_conjugated);
    unsigned char *result = sample_download(rig, c);
    int64_t depth = call->extents[GEMM_K];

    for (int64_t i = 0; i < c->view.shape[0]; i++) {
        for (int64_t j = 0; j < c->view.shape[1]; j++) {
            struct expectation expected =
                expect(call, a + i * depth, b + j * depth, sample_get(c, c->bytes, i, j));
            long double complex got = sample_get(c, result, i, j);
            size_t place = sample_place(c, i, j);

            if (!is_close(call, got, expected, roundings))
                fail_msg("%s, %s by %s: c[%lld,%lld] is %.17Lg%+.17Lgi, not %.17Lg%+.17Lgi",
                         call_kind_name(call_kind(call)).text,
                         view_shape_text(&product->a.view).text,
                         view_shape_text(&product->b.view).text, (long long)i, (long long)j,
                         creall(got), cimagl(got), expected.re, expected.im);
            memcpy(c->bytes + place, result + place, dtype_size(call->dtype));
        }
    }
    free(result);
    free(a);
    free(b);
    sample_assert_held(rig, c, "the memory around c");
}

static void verify(struct rig *rig, struct product *product)
{
    verify_within(rig, product, product->call.extents[GEMM_K] + 2);
}

static void check_size(struct rig *rig, enum dtype dtype, struct size size,
                       enum precision precision, uint64_t scratch_bytes)
{
    struct product product = product_new(rig, dtype, size);

    vary_params(rig, &product);
    product.call.params.precision = (int)precision;
    run(rig, &product, scratch_bytes);
    verify(rig, &product);
    product_free(&product);
}

static void check_sizes(struct rig *rig, enum dtype dtype)
{
    static const struct size sizes[] = {
        {1, 1, 1},     {1, 1, 0},     {8, 8, 8},       {5, 19, 0},    {19, 7, 3},
        {1, 1, 3001},  {3, 5, 200},   {64, 64, 64},    {300, 333, 0}, {37, 259, 1031},
        {1, 700, 300}, {700, 1, 300}, {1500, 1500, 1}, {5, 7, 20011}, {96, 640, 128},
    };
    struct size ample = ample_sizes[rig->scale];

    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (rig->scale != SCALE_SIMULATOR || sizes[i].m * sizes[i].n * (sizes[i].k + 1) < 10000)
            check_size(rig, dtype, sizes[i], PRECISION_AUTO, 0);
    for (enum precision precision = 0; precision < PRECISION_COUNT; precision++)
        check_size(rig, dtype, ample, precision, 0);
    for (int round = 0; round < (rig->scale == SCALE_SIMULATOR ? 2 : 30); round++) {
        struct size size = {1 + rig_random(rig, MIN(ample.m, 200)),
                            1 + rig_random(rig, MIN(ample.n, 200)),
                            1 + rig_random(rig, MIN(ample.k, 300))};

        check_size(rig, dtype, size, rig_random(rig, PRECISION_COUNT), 0);
    }
}

static void multiplies_any_size_and_view(void **state)
{
    for_each_dtype(*state, check_sizes);
}

static void check_tight_scratch(struct rig *rig, enum dtype dtype)
{
    launch_drop_scratch(rig->device);
    check_size(rig, dtype, ample_sizes[rig->scale], PRECISION_AUTO, TIGHT_SCRATCH);
}

static void works_in_tight_scratch(void **state)
{
    for_each_dtype(*state, check_tight_scratch);
}

/* Rows of tiles share a panel of a, and columns one of b; the next job has new values there. */
static void check_shared_panels(struct rig *rig, enum dtype dtype)
{
    struct size size = ample_sizes[rig->scale];
    const struct size tiles[] = {
        {size.m, size.n / 3, size.k / 2 + 1},
        {size.m / 3, size.n, size.k / 2 + 1},
        size,
        size,
    };
    struct product product = product_new(rig, dtype, size);

    for (size_t i = 0; i < COUNT_OF(tiles); i++) {
        fill(rig, i % 2 ? &product.a : &product.b, 1);
        run_tiled(rig, &product, tiles[i], 0);
        verify(rig, &product);
    }
    product_free(&product);
}

static void keeps_panels_only_within_a_job(void **state)
{
    for_each_dtype(*state, check_shared_panels);
}

static void check_same_bits(struct rig *rig, enum dtype dtype)
{
    struct size size = ample_sizes[rig->scale];
    struct product product = product_new(rig, dtype, size);
    unsigned char *whole;

    vary_params(rig, &product);
    run(rig, &product, 0);
    whole = sample_download(rig, &product.c);
    run_tiled(rig, &product, (struct size){size.m / 2, size.n / 2, size.k},
              device_is_cpu(rig->device) ? TIGHT_SCRATCH : 0);
    free(product.c.bytes);
    product.c.bytes = whole;
    sample_assert_held(rig, &product.c, "the result in tiles");
    product_free(&product);
}

static void gives_the_same_bits_in_any_tiles(void **state)
{
    for_each_dtype(*state, check_same_bits);
}

/* With one product for each element, a large k cannot hide inputs that were cut short. */
static void check_single_products(struct rig *rig, enum dtype dtype)
{
    struct size size = ample_sizes[rig->scale];
    struct product product = product_new(rig, dtype, size);

    fill(rig, &product.a, 0);
    for (int64_t row = 0; row < size.m; row++)
        set(&product.a, row, rig_random(rig, size.k), rig_real(rig), rig_real(rig));
    run(rig, &product, 0);

    /* Each input may lose 2 bits, and so 4 units; the product and its sum round too. */
    verify_within(rig, &product, 16);
    product_free(&product);
}

static void keeps_the_bits_of_its_inputs(void **state)
{
    for_each_dtype(*state, check_single_products);
}

static void check_special_values(struct rig *rig, enum dtype dtype)
{
    struct size size = ample_sizes[rig->scale];
    double largest = dtype_is_double(dtype) ? 1e308 : 1e38;
    struct product product;

    if (dtype_is_complex(dtype))
        return;
    for (int round = 0; round < 2; round++) {
        product = product_new(rig, dtype, size);
        sample_free(&product.a);
        product.a = sample_new(rig, dtype, size.m, size.k, BY_ROWS);
        fill(rig, &product.a, 1);
        fill(rig, &product.b, 1.0 / (double)size.k);
        fill_row(rig, &product.a, 1, 1 / largest);
        fill_row(rig, &product.a, 2, largest);
        if (round > 0) {
            set(&product.a, 3, 5, INFINITY, 0);
            set(&product.a, size.m - 1, size.k - 1, NAN, 0);
            set(&product.b, 7, size.n - 1, -INFINITY, 0);
        }
        run(rig, &product, 0);
        verify(rig, &product);
        product_free(&product);
    }
}

static void puts_special_values_where_arithmetic_does(void **state)
{
    for_each_dtype(*state, check_special_values);
}

static void reaches_past_32_bits(void **state)
{
    struct rig *rig = *state;

    for (int operand = GEMM_A; operand <= GEMM_C; operand++) {
        struct product product = product_new(rig, DTYPE_FLOAT32, ample_sizes[rig->scale]);
        struct sample *samples[] = {&product.a, &product.b, &product.c};
        bool has_room = sample_move_far(rig, samples[operand]);

        if (has_room) {
            run(rig, &product, 0);
            verify(rig, &product);
        }
        product_free(&product);
        if (!has_room)
            skip();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(multiplies_any_size_and_view),
        cmocka_unit_test(works_in_tight_scratch),
        cmocka_unit_test(keeps_panels_only_within_a_job),
        cmocka_unit_test(gives_the_same_bits_in_any_tiles),
        cmocka_unit_test(keeps_the_bits_of_its_inputs),
        cmocka_unit_test(puts_special_values_where_arithmetic_does),
        cmocka_unit_test(reaches_past_32_bits),
    };

    return rig_run(tests, COUNT_OF(tests));
}
