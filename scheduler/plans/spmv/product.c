#include "scheduler/plans/spmv/product.h"

#include "proto/value.h"
#include "scheduler/plans/spmv/matrix.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MOST_WIDTH 8
#define MOST_WORK_GROUP 1024

/* The built-in kernel keeps nothing for each work-group, and small ones end more evenly. */
#define PRODUCT_GROUPS 32768

static bool read_scalar(const msgpack_object *args, const char *name, struct scalar *scalar,
                        struct error *error)
{
    const msgpack_object *value = value_get(args, name);

    if (!value)
        return true;
    if (value->type != MSGPACK_OBJECT_ARRAY)
        return value_number(value, name, &scalar->re, error);
    if (value->via.array.size != 2)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "%s must be a number or [re, im], not a list of %u", name,
                         value->via.array.size);
    return value_number(&value->via.array.ptr[0], name, &scalar->re, error) &&
           value_number(&value->via.array.ptr[1], name, &scalar->im, error);
}

static bool read_choice(const msgpack_object *args, const char *name, const char *const *choices,
                        int *choice, struct error *error)
{
    const msgpack_object *value = value_get(args, name);

    *choice = 0;
    return !value || value_choice(value, name, choices, choice, error);
}

static bool read_parameters(const msgpack_object *args, struct spmv_brief *brief,
                            struct error *error)
{
    static const char *const transposes[] = {"N", "T", "C", NULL};
    static const char *const formats[] = {"auto", "csr", "ell", "coo", NULL};
    static const char *const partitions[] = {"auto", "rows", "nonzeros", NULL};
    const msgpack_object *work_group = value_get(args, "work_group");
    int trans, format, partition;
    int64_t items = 0;

    brief->alpha.re = 1;
    if (!read_scalar(args, "alpha", &brief->alpha, error) ||
        !read_scalar(args, "beta", &brief->beta, error) ||
        !read_choice(args, "trans", transposes, &trans, error) ||
        !read_choice(args, "format", formats, &format, error) ||
        !read_choice(args, "partition", partitions, &partition, error) ||
        (work_group && !value_int(work_group, "work_group", &items, error)))
        return false;
    if (work_group && (items < 1 || items > MOST_WORK_GROUP))
        return error_set(error, ERROR_BAD_ARGUMENT, "work_group must be from 1 to %d, not %" PRId64,
                         MOST_WORK_GROUP, items);
    brief->conjugates = transposes[trans][0] == 'C';
    brief->form = (struct matrix_form){.format = format,
                                       .partition = partition,
                                       .group_items = (int)items,
                                       .most_groups = PRODUCT_GROUPS,
                                       .is_transposed = trans > 0};
    return true;
}

/* Gives -1 for an array that is left out. */
static bool find_array(const struct procedure *procedure, const char *name, bool is_required,
                       int *index, struct error *error)
{
    const msgpack_object *value = value_get(procedure->args, name);

    *index = procedure_marked(value);
    if (value && *index < 0)
        return error_set(error, ERROR_BAD_ARGUMENT, "%s must be an array, not %s", name,
                         value_type_name(value));
    return value || !is_required ||
           error_set(error, ERROR_BAD_ARGUMENT, "\"%s\" is required", name);
}

static int64_t columns_of(const struct view *view)
{
    return view->rank == 2 ? view->shape[1] : 1;
}

/* A matrix of one column passes for a vector, since files of matrices cannot hold anything else. */
static bool check_dense(const struct procedure *procedure, int index, const char *name,
                        struct error *error)
{
    const struct procedure_operand *operand = &procedure->operands[index];
    const struct view *view = &operand->view;

    if (operand->part != CSR_NONE)
        return error_set(error, ERROR_BAD_TYPE, "%s must be dense, not sparse", name);
    if (view->rank < 1 || view->rank > 2)
        return error_set(error, ERROR_BAD_SHAPE, "%s must be a %s, not %s", name,
                         procedure->id == PROCEDURE_SPMV ? "vector" : "matrix",
                         view_shape_text(view).text);
    if (procedure->id == PROCEDURE_SPMV && columns_of(view) != 1)
        return error_set(error, ERROR_BAD_SHAPE, "%s must be a vector, not %s; spmm takes matrices",
                         name, view_shape_text(view).text);
    return !dtype_is_half(view->dtype) ||
           error_set(error, ERROR_BAD_TYPE, "%s is %s, but a sparse product takes float32 or wider",
                     name, dtype_name(view->dtype));
}

static bool check_shapes(const struct procedure *procedure, struct sparse_product *product,
                         struct error *error)
{
    const struct procedure_operand *a = &procedure->operands[product->a];
    const struct view *x = &procedure->operands[product->x].view;
    const struct view *y = product->y < 0 ? NULL : &procedure->operands[product->y].view;
    bool is_transposed = product->brief.form.is_transposed;
    struct phrase text = {""};

    product->brief.rows = a->rows;
    product->brief.columns = a->columns;
    product->rows = is_transposed ? a->columns : a->rows;
    product->inner = is_transposed ? a->rows : a->columns;
    product->count = columns_of(x);
    product->entries = a[1].view.shape[0];
    text_append(text.text, sizeof text.text, "%" PRId64 "x%" PRId64 "%s", a->rows, a->columns,
                is_transposed ? " and transposed" : "");
    if (x->shape[0] != product->inner)
        return error_set(error, ERROR_BAD_SHAPE, "a is %s, so x needs %" PRId64 " %s, but it is %s",
                         text.text, product->inner, x->rank == 1 ? "elements" : "rows",
                         view_shape_text(x).text);
    if (y && y->shape[0] != product->rows)
        return error_set(error, ERROR_BAD_SHAPE, "a is %s, so y needs %" PRId64 " %s, but it is %s",
                         text.text, product->rows, y->rank == 1 ? "elements" : "rows",
                         view_shape_text(y).text);
    if (y && columns_of(y) != product->count)
        return error_set(error, ERROR_BAD_SHAPE,
                         "x is %s and y is %s, but their columns must agree",
                         view_shape_text(x).text, view_shape_text(y).text);
    return true;
}

static bool is_floating(enum dtype dtype)
{
    return dtype_kind(dtype) == KIND_FLOAT || dtype_is_complex(dtype);
}

/* The type that holds both. Integers take the other's precision, or are doubles if both are. */
static enum dtype common_type(enum dtype a, enum dtype b)
{
    bool is_double =
        dtype_is_double(a) || dtype_is_double(b) || !(is_floating(a) || is_floating(b));

    if (dtype_is_complex(a) || dtype_is_complex(b))
        return is_double ? DTYPE_COMPLEX128 : DTYPE_COMPLEX64;
    return is_double ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
}

/* The matrix may be rounded to y's type, since one from a file had no choice of its own. */
static bool check_types(const struct procedure *procedure, struct sparse_product *product,
                        struct error *error)
{
    struct spmv_brief *brief = &product->brief;
    enum dtype a = procedure->operands[product->a + 2].view.dtype;
    enum dtype x = procedure->operands[product->x].view.dtype;
    enum dtype y = product->y < 0 ? common_type(a, x) : procedure->operands[product->y].view.dtype;

    if (common_type(x, y) != y || (dtype_is_complex(a) && !dtype_is_complex(y)))
        return error_set(error, ERROR_BAD_TYPE, "y is %s, but a of %s times x of %s gives %s",
                         dtype_name(y), dtype_name(a), dtype_name(x),
                         dtype_name(common_type(a, x)));
    if (!dtype_is_complex(y) && (brief->alpha.im != 0 || brief->beta.im != 0))
        return error_set(error, ERROR_BAD_TYPE, "%s is complex, but the arrays are %s",
                         brief->alpha.im != 0 ? "alpha" : "beta", dtype_name(y));
    brief->form.dtype = y;
    brief->x_dtype = x;
    return true;
}

static bool provide_output(struct procedure *procedure, struct sparse_product *product,
                           struct error *error)
{
    bool is_read = !scalar_is(product->brief.beta, 0);
    struct procedure_operand made = {.path = "y", .source = OPERAND_NEW};
    int64_t shape[] = {product->rows, product->count};

    if (product->y < 0 && is_read)
        return error_set(error, ERROR_BAD_ARGUMENT, "\"y\" is required unless beta is 0");
    if (product->y < 0 &&
        (!view_dense(&made.view, product->brief.form.dtype,
                     procedure->operands[product->x].view.rank, shape, ORDER_C, error) ||
         (product->y = procedure_add(procedure, &made, error)) < 0))
        return false;
    procedure->operands[product->y].access = is_read ? ACCESS_UPDATE : ACCESS_WRITE;
    strcpy(procedure->operands[product->y].output, "y");
    return true;
}

double sparse_product_traffic(const struct sparse_product *product, double part, int64_t columns)
{
    double size = (double)dtype_size(product->brief.form.dtype);
    int64_t traversals = CEIL_DIV(columns, product->brief.width);

    return part * ((double)product->entries * (size + sizeof(uint32_t)) * (double)traversals +
                   (double)(product->rows + product->inner) * size * (double)columns);
}

bool sparse_product_check(struct procedure *procedure, struct error *error)
{
    struct sparse_product *product = calloc(1, sizeof *product);

    if (!product)
        return error_no_memory(error);
    procedure->detail = product;
    procedure->free_detail = free;
    if (!find_array(procedure, "a", true, &product->a, error) ||
        !find_array(procedure, "x", true, &product->x, error) ||
        !find_array(procedure, "y", false, &product->y, error) ||
        !read_parameters(procedure->args, &product->brief, error) ||
        !matrix_operands_check(procedure, product->a, "a", error) ||
        !check_dense(procedure, product->x, "x", error) ||
        (product->y >= 0 && !check_dense(procedure, product->y, "y", error)) ||
        !check_shapes(procedure, product, error) || !check_types(procedure, product, error) ||
        !provide_output(procedure, product, error))
        return false;

    /* With no columns the matrix is only checked, which its transpose could make much dearer. */
    if (product->count == 0) {
        product->brief.form.is_transposed = false;
        product->rows = product->brief.rows;
        product->inner = product->brief.columns;
    }

    struct procedure_operand *x = &procedure->operands[product->x];
    int widest = (int)MIN(MOST_WIDTH, MATRIX_SUM_BYTES / dtype_size(product->brief.form.dtype));
    product->brief.width = product->count <= 1 ? 1 : product->count <= 4 ? 4 : widest;
    product->brief.x_is_dense = product->count == 1 && x->view.strides[0] == 1;
    product->brief.form.has_hubs =
        product->brief.x_is_dense && product->brief.x_dtype == product->brief.form.dtype;
    x->is_replicated = true;
    procedure->spread = SPREAD_IF_FASTER;
    procedure->traffic = sparse_product_traffic(product, 1, product->count);
    return true;
}
