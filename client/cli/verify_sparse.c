#include "client/cli/verify_sparse.h"

#include "client/cli/bar.h"
#include "client/cli/table.h"
#include "client/formats/element.h"
#include "proto/value.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define ROWS_BETWEEN_REPORTS 4096

/* One element of the product. */
struct sum {
    long double complex value;
    long double magnitude;
    int64_t terms;
};

struct product {
    const struct sparse *a;
    const struct held *x, *old_y, *y;
    long double complex alpha, beta;
    bool transposes, conjugates;
    enum dtype dtype;
    int64_t rows, columns; /* of y */
    struct sum *sums;      /* for one of its columns */
    long double worst;
    struct bar bar;
};

static bool copy_if_given(struct held *copy, struct client *client, const struct item *item,
                          struct error *error)
{
    return !item || held_copy(copy, client, &item->held, item_dtype(item), PLACE_PLAIN, error);
}

bool sparse_evidence_take(struct sparse_evidence *evidence, struct client *client,
                          const struct cargo *cargo, struct error *error)
{
    return copy_if_given(&evidence->x, client, cargo_item(cargo, "x"), error) &&
           copy_if_given(&evidence->y, client, cargo_item(cargo, "y"), error);
}

void sparse_evidence_close(struct sparse_evidence *evidence)
{
    held_close(&evidence->x);
    held_close(&evidence->y);
}

static int64_t columns_of(const struct held *held)
{
    return held->view.rank == 2 ? held->view.shape[1] : 1;
}

static long double complex element_at(const struct held *held, int64_t row, int64_t column)
{
    const struct view *view = &held->view;

    return element_get(view->dtype, held->memory,
                       view->offset + row * view->strides[0] +
                           (column ? column * view->strides[1] : 0));
}

static long double size_of(long double complex value)
{
    return fabsl(creall(value)) + fabsl(cimagl(value));
}

/* A real infinity must not meet a zero imaginary part, and make a NaN. */
static long double complex times(const struct product *product, long double complex a,
                                 long double complex b)
{
    return dtype_is_complex(product->dtype) ? a * b : creall(a) * creall(b);
}

/* As the device gets it. */
static long double complex scalar_of(const msgpack_object *value, double absent, enum dtype dtype)
{
    msgpack_object_array pair = table_rows(value);
    double parts[2] = {absent, 0};
    struct error unchanged;

    value_number(pair.size == 2 ? &pair.ptr[0] : value, "", &parts[0], &unchanged);
    if (pair.size == 2)
        value_number(&pair.ptr[1], "", &parts[1], &unchanged);
    return dtype_is_double(dtype) ? element_complex(parts[0], parts[1])
                                  : element_complex((float)parts[0], (float)parts[1]);
}

static void multiply(struct product *product, int64_t column)
{
    const struct sparse *a = product->a;

    memset(product->sums, 0, product->rows * sizeof *product->sums);
    for (int64_t row = 0, at = 0; product->alpha != 0 && row < a->csr.rows; row++) {
        for (; at < sparse_row_start(a, row + 1); at++) {
            int64_t index = sparse_index(a, SPARSE_INDICES, at);
            struct sum *sum = &product->sums[product->transposes ? index : row];
            long double complex entry = element_get(sparse_dtype(a), sparse_values(a), at);
            long double complex x =
                element_at(product->x, product->transposes ? row : index, column);

            sum->value += times(product, product->conjugates ? conjl(entry) : entry, x);
            sum->magnitude += size_of(entry) * size_of(x);
            sum->terms++;
        }
        if (row % ROWS_BETWEEN_REPORTS == 0)
            bar_show(&product->bar, "verifying",
                     ((double)column + (double)row / (double)a->csr.rows) /
                         (double)product->columns);
    }
}

static bool check_element(struct product *product, int64_t row, int64_t column, struct error *error)
{
    const struct sum *sum = &product->sums[row];
    bool is_double = dtype_is_double(product->dtype);
    long double complex old = product->beta != 0 ? element_at(product->old_y, row, column) : 0;
    long double complex found = element_at(product->y, row, column);
    long double complex expected =
        times(product, product->alpha, sum->value) + times(product, product->beta, old);
    long double magnitude =
        size_of(product->alpha) * sum->magnitude + size_of(product->beta) * size_of(old);
    long double roundings =
        (long double)(sum->terms + 2) * (dtype_is_complex(product->dtype) ? 2 : 1);
    long double bound =
        roundings * (((is_double ? DBL_EPSILON : FLT_EPSILON) / 2 + LDBL_EPSILON) * magnitude +
                     (is_double ? DBL_MIN : FLT_MIN) * fmaxl(size_of(product->alpha), 1));
    bool may_overflow = fmaxl(magnitude, sum->magnitude) > (is_double ? DBL_MAX : FLT_MAX);
    long double deviation = fmaxl(fabsl(creall(found - expected)), fabsl(cimagl(found - expected)));

    if (!isfinite(size_of(found)) ? may_overflow || !isfinite(size_of(expected))
                                  : isfinite(size_of(expected)) && deviation <= bound) {
        if (isfinite(size_of(found)))
            product->worst = fmaxl(product->worst, deviation / bound);
        return true;
    }

    const double shown[2][2] = {{(double)creall(found), (double)cimagl(found)},
                                {(double)creall(expected), (double)cimagl(expected)}};
    enum dtype wide = dtype_is_complex(product->dtype) ? DTYPE_COMPLEX128 : DTYPE_FLOAT64;
    struct phrase place = {""};

    text_append(place.text, sizeof place.text, "%" PRId64, row);
    if (product->y->view.rank == 2)
        text_append(place.text, sizeof place.text, ", %" PRId64, column);
    return error_set(error, ERROR_DEVICE_FAILED, "y[%s] is %s, but should be within %.2Lg of %s",
                     place.text, element_text(wide, shown[0], 0).text, bound,
                     element_text(wide, shown[1], 0).text);
}

static bool has_shape(const struct held *held, int64_t rows, int64_t columns)
{
    return held->view.rank >= 1 && held->view.rank <= 2 && held->view.shape[0] == rows &&
           columns_of(held) == columns;
}

static bool check_all(struct product *product, struct error *error)
{
    const struct csr *csr = &product->a->csr;

    if (!has_shape(product->x, product->transposes ? csr->rows : csr->columns, product->columns) ||
        !has_shape(product->y, product->rows, product->columns) ||
        (product->beta != 0 && !has_shape(product->old_y, product->rows, product->columns)))
        return error_set(error, ERROR_DEVICE_FAILED,
                         "y has the shape %s, which does not fit a and x",
                         view_shape_text(&product->y->view).text);
    if (!sparse_check(product->a, error))
        return false;
    if (!(product->sums = calloc(product->rows + 1, sizeof *product->sums)))
        return error_no_memory(error);
    for (int64_t column = 0; column < product->columns; column++) {
        multiply(product, column);
        for (int64_t row = 0; row < product->rows; row++)
            if (!check_element(product, row, column, error))
                return false;
    }
    return true;
}

bool verify_sparse(const struct sparse_evidence *evidence, const struct cargo *cargo,
                   const struct held *found, struct phrase *finding, struct error *error)
{
    const msgpack_object *args = cargo->procedure->args;
    const struct item *a = cargo_item(cargo, "a");
    int trans = toupper((unsigned char)table_cell(args, "trans", STYLE_TEXT).text[0]);
    struct hcd_lease *lease;

    if (!a || !found)
        return error_set(error, ERROR_DEVICE_FAILED, "verification failed: the result has no y");

    struct product product = {
        .a = &a->sparse,
        .x = &evidence->x,
        .old_y = &evidence->y,
        .y = found,
        .alpha = scalar_of(value_get(args, "alpha"), 1, found->view.dtype),
        .beta = scalar_of(value_get(args, "beta"), 0, found->view.dtype),
        .transposes = trans == 'T' || trans == 'C',
        .conjugates = trans == 'C',
        .dtype = found->view.dtype,
        .columns = columns_of(&evidence->x),
        .bar = bar_begin(),
    };
    product.rows = product.transposes ? a->sparse.csr.columns : a->sparse.csr.rows;

    bool matches = held_lock(&a->held, &lease, error) && check_all(&product, error);
    bar_clear(&product.bar);
    hcd_release(lease, NULL);
    free(product.sums);
    snprintf(finding->text, sizeof finding->text,
             "every element; the worst error is %.2Lg of its bound", product.worst);
    return matches || error_context(error, "verification failed");
}
