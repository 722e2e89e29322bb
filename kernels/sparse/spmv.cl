/*
 * y = alpha * a * x + beta * y, for up to WIDTH columns of x and y. The traversal follows this
 * file.
 *
 * The elements of x are X_PARTS numbers of type X_REAL, which need not be those of the product.
 * With X_IS_DENSE, x is a vector without gaps. With HAS_HUBS it is also of the product's type.
 */
struct sums {
    element of[WIDTH];
};

struct product {
    global const X_REAL *x;
    global element *y;
    long x_row_stride, x_column_stride, y_row_stride, y_column_stride;
    int columns;
    bool conjugates;
    element alpha, beta;
    local const element *hubs;
    uint first_hub;
};

/* A kernel's last parameters, and the product that they make. */
#define PRODUCT_PARAMETERS                                                 \
    int conjugates, global const X_REAL *restrict x, struct matrix x_view, \
        global element *restrict y, struct matrix y_view, element alpha, element beta
#define PRODUCT product_of(conjugates, x, x_view, y, y_view, alpha, beta)

WALK_INLINE struct product product_of(PRODUCT_PARAMETERS)
{
    struct product product = {
        .x = x + x_view.offset * X_PARTS,
        .y = y + y_view.offset,
        .x_row_stride = x_view.row_stride,
        .x_column_stride = x_view.column_stride,
        .y_row_stride = y_view.row_stride,
        .y_column_stride = y_view.column_stride,
        .columns = y_view.columns,
        .conjugates = conjugates,
        .alpha = alpha,
        .beta = beta,
    };

    return product;
}

WALK_INLINE element factor_at(const struct product *product, long index)
{
#if HAS_HUBS
    uint column = index;
    bool is_hub = column >= product->first_hub;
    element far = is_hub ? (element)0 : ((global const element *)product->x)[column];
    element near = product->hubs[is_hub ? column - product->first_hub : 0];

    return is_hub ? near : far;
#elif X_PARTS == 2
    return (element)((real)product->x[2 * index], (real)product->x[2 * index + 1]);
#elif COMPLEX
    return (element)((real)product->x[index], 0);
#else
    return product->x[index];
#endif
}

WALK_INLINE struct sums no_sums(void)
{
    struct sums sums;

#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        sums.of[i] = 0;
    return sums;
}

/* Surplus sums repeat the last column. */
WALK_INLINE struct sums terms(const struct product *product, long column, element stored)
{
    element value = element_conjugate_if(product->conjugates, stored);
    long first = X_IS_DENSE ? column : column * product->x_row_stride;
    struct sums terms;

    if (WIDTH == 1 || (product->x_column_stride == 1 && product->columns == WIDTH)) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            terms.of[i] = element_mul(value, factor_at(product, first + i));
    } else {
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            long index = first + min(i, product->columns - 1) * product->x_column_stride;

            terms.of[i] = element_mul(value, factor_at(product, index));
        }
    }
    return terms;
}

WALK_INLINE struct sums add_sums(struct sums a, struct sums b)
{
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        a.of[i] += b.of[i];
    return a;
}

/* As in BLAS, an alpha of zero hides whatever is not finite in the factors. */
WALK_INLINE void store_row(const struct product *product, long row, struct sums sums)
{
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        if (i == 0 || i < product->columns)
            element_update(product->y + row * product->y_row_stride + i * product->y_column_stride,
                           product->alpha,
                           element_equals(product->alpha, 0) ? (element)0 : sums.of[i],
                           product->beta);
}

#define WALK multiply_rows
#define CONTEXT const struct product
#define VALUE element
#define SUM struct sums
#define IDENTITY no_sums()
#define TERM(product, row, column, value) terms(product, column, value)
#define COMBINE(a, b) add_sums(a, b)
#define FINISH(product, row, sums) store_row(product, row, sums)

#if !HAS_HUBS
WALK_INLINE void WALK(struct walk_matrix matrix, CONTEXT *product, local SUM *sums);

kernel void spmv(MATRIX_PARAMETERS, PRODUCT_PARAMETERS)
{
    local struct sums sums[GROUP_ITEMS];
    struct product product = PRODUCT;

    multiply_rows(MATRIX, &product, sums);
}
#endif
