#include "kernels/blas/triangle.h"

#include "kernels/blas/gemm_gpu.h"
#include "kernels/blas/gpu/panels.h"
#include "kernels/warm.h"

/* A task, and how it is cut. */
struct walk {
    struct launch *launch;
    struct triangle whole;
    const struct tensor_path *path; /* that takes the leaves, or NULL */
    int64_t leaf_order;
    bool is_upper;
};

static const struct leaf_kernel *leaf_kernel_for(const struct device *device)
{
    return device_is_cpu(device) ? &triangle_cpu : &triangle_gpu;
}

bool triangle_prepare(struct device *device, const struct call *call, struct error *error)
{
    return leaf_kernel_for(device)->prepare(device, call, error) &&
           product_prepare(device, call, error);
}

static struct matrix columns_of(struct matrix matrix, struct range columns)
{
    return matrix_part(matrix, 0, columns.start, matrix.rows, columns.count);
}

static struct matrix columns_reversed(struct matrix matrix)
{
    matrix.offset += (matrix.columns - 1) * matrix.column_stride;
    matrix.column_stride = -matrix.column_stride;
    return matrix;
}

/* Read backwards, an upper triangle is a lower one. */
static void reverse(struct triangle *triangle)
{
    triangle->t =
        matrix_transposed(columns_reversed(matrix_transposed(columns_reversed(triangle->t))));
    triangle->x = columns_reversed(triangle->x);
}

static bool enqueue_leaf(const struct walk *walk, struct range range, struct scalar alpha,
                         struct error *error)
{
    struct triangle leaf = walk->whole;

    leaf.t = matrix_part(leaf.t, range.start, range.start, range.count, range.count);
    leaf.x = columns_of(leaf.x, range);
    leaf.alpha = element_from(walk->launch->call->dtype, alpha);
    if (walk->is_upper)
        reverse(&leaf);
    if (!walk->path)
        return leaf_kernel_for(walk->launch->device)->enqueue(walk->launch, &leaf, error);
    if (!walk->launch->path)
        walk->launch->path = walk->path->name;
    return panels_enqueue_triangle(walk->launch, &walk->path->kernel, &leaf, error);
}

/* x[to] = alpha * t[to, from] * x[from] + beta * x[to], in every row of x. */
static bool enqueue_block(const struct walk *walk, struct range from, struct range to,
                          struct scalar alpha, struct scalar beta, struct error *error)
{
    const struct triangle *whole = &walk->whole;
    enum dtype dtype = walk->launch->call->dtype;
    struct product product = {
        .a_memory = whole->x_memory,
        .b_memory = whole->t_memory,
        .c_memory = whole->x_memory,
        .a = columns_of(whole->x, from),
        .b = matrix_part(whole->t, to.start, from.start, to.count, from.count),
        .c = columns_of(whole->x, to),
        .alpha = element_from(dtype, alpha),
        .beta = element_from(dtype, beta),
        .count = 1,
    };

    /* A leaf comes next. An event would cost as much as some of these kernels. */
    walk->launch->is_followed = true;
    bool is_enqueued = product_enqueue(walk->launch, &product, error);
    walk->launch->is_followed = false;
    return is_enqueued;
}

/* A solve needs the leading part's results, and a multiplication its original values. */
static bool enqueue_range(const struct walk *walk, struct range range, struct scalar alpha,
                          struct error *error)
{
    static const struct scalar one = {.re = 1}, minus_one = {.re = -1};

    if (range.count <= walk->leaf_order)
        return enqueue_leaf(walk, range, alpha, error);

    int64_t cut = ROUND_UP(CEIL_DIV(range.count, 2), walk->leaf_order);
    struct range low = {range.start, cut}, high = {range.start + cut, range.count - cut};
    struct range leading = walk->is_upper ? high : low, trailing = walk->is_upper ? low : high;

    if (walk->whole.solves)
        return enqueue_range(walk, leading, alpha, error) &&
               enqueue_block(walk, leading, trailing, minus_one, alpha, error) &&
               enqueue_range(walk, trailing, one, error);
    return enqueue_range(walk, trailing, alpha, error) &&
           enqueue_block(walk, leading, trailing, alpha, one, error) &&
           enqueue_range(walk, leading, alpha, error);
}

bool triangle_enqueue(struct launch *launch, struct error *error)
{
    const struct call *call = launch->call;
    struct walk walk = {
        .launch = launch,
        .whole = {.t_memory = launch->memory[GEMM_A],
                  .x_memory = launch->memory[GEMM_B],
                  .t = matrix_of(call, GEMM_A),
                  .x = matrix_transposed(matrix_of(call, GEMM_B)),
                  .is_unit = call->form.is_unit,
                  .solves = call_family(call) == FAMILY_TRSM},
        .is_upper = call->form.is_upper,
    };
    struct range all = {0, walk.whole.t.rows};
    struct tensor_path path;

    if (gemm_gpu_takes_triangle(launch, &walk.whole, &path))
        walk.path = &path;
    walk.leaf_order = walk.path ? gemm_gpu_triangle_order(launch, &walk.whole)
                                : leaf_kernel_for(launch->device)->order(launch, error);
    if (walk.leaf_order == 0 || (all.count > walk.leaf_order && !launch_reserve(launch, error)))
        return false;
    if (enqueue_range(&walk, all, call->params.alpha, error))
        return product_finish(launch, error);
    clFinish(launch_queue(launch)); /* the last kernels may have no event to wait for */
    return false;
}
