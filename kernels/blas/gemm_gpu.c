/* Chooses among the tensor cores' feeds and the portable kernel, which takes whatever they do not.
 */
#include "kernels/blas/gemm_gpu.h"

#include "kernels/blas/gpu/panels.h"
#include "kernels/blas/gpu/portable.h"

/* From this size on, one matrix of a batch alone keeps a GPU busy. */
#define AMPLE_OUTPUTS (INT64_C(1280) * 1280)

/* A split's error is up to 58 roundings at any k, while the promised bound allows k + 2. */
#define SHORTEST_SUM 64

/* Packing pays once each element of the factors is used this often. */
#define AMPLE_REUSE 80

/* Up to this size, a batch's matrices would leave most of a block of patches empty. */
#define SLIGHT_OUTPUTS (INT64_C(32) * 32)

/* Patches are slow unless they can be read in vectors of this many elements. */
#define PATCH_LINE 4

/* Up to this order, a single leaf is quicker than packing a triangle. */
#define LEAF_ORDER 256

bool gemm_gpu_prepare(struct device *device, const struct call *call, struct error *error)
{
    tensor_paths_prepare(device, call);
    return portable_prepare(device, call, error);
}

bool gemm_gpu_suits_batch(const struct launch *launch, const struct product *batch)
{
    struct outline job = product_outline(launch, batch);

    return job.rows * job.columns < AMPLE_OUTPUTS;
}

/* Judged by the job's sizes, since where a tile's copy lies must not decide a result. */
static bool has_whole_lines(struct matrix factor, int64_t job_rows)
{
    if (factor.column_stride == 1)
        return factor.columns % PATCH_LINE == 0;
    return factor.row_stride == 1 && job_rows % PATCH_LINE == 0;
}

/* Patches are at their best on operands that are used only a few times. */
static bool prefers_patches(const struct launch *launch, const struct product *product)
{
    struct outline job = product_outline(launch, product);
    double reuse = (double)job.rows * (double)job.columns / (double)(job.rows + job.columns);

    return reuse < AMPLE_REUSE && !dtype_is_half(launch->call->dtype);
}

static bool suits(const struct launch *launch, const struct product *product, enum feed feed)
{
    struct outline job = product_outline(launch, product);

    if (feed != FEED_PATCHES)
        return job.count == 1 || !gemm_gpu_suits_batch(launch, product);
    if (job.count > 1 && job.rows * job.columns <= SLIGHT_OUTPUTS &&
        !dtype_is_half(launch->call->dtype))
        return false;
    return has_whole_lines(product->a, job.rows) && has_whole_lines(product->b, job.columns);
}

static bool takes_residues(struct launch *launch, const struct product *product,
                           struct tensor_path *path, struct tensor_path *remainder)
{
    struct outline job = product_outline(launch, product);

    return MIN(MIN(job.rows, job.columns), product->a.columns) >= RESIDUES_SIDE &&
           tensor_path_get(launch->device, launch->call, FEED_RESIDUES, path) &&
           tensor_path_get(launch->device, launch->call, FEED_PANELS, remainder) &&
           path->feeder.fits(launch, &path->kernel, product);
}

bool gemm_gpu_enqueue(struct launch *launch, const struct product *product, struct error *error)
{
    enum feed first = prefers_patches(launch, product) ? FEED_PATCHES : FEED_PANELS;
    struct tensor_path path, remainder;

    if (takes_residues(launch, product, &path, &remainder)) {
        launch->path = path.name;
        return path.feeder.enqueue(launch, &path.kernel, product, error) &&
               panels_enqueue_marked(launch, &remainder.kernel, product, error);
    }
    for (int turn = 0; turn < FEED_RESIDUES && product->a.columns >= SHORTEST_SUM; turn++) {
        enum feed feed = (first + turn) % FEED_RESIDUES;

        if (suits(launch, product, feed) &&
            tensor_path_get(launch->device, launch->call, feed, &path) &&
            path.feeder.fits(launch, &path.kernel, product)) {
            if (!launch->path) /* a triangle's small blocks must not hide its large ones */
                launch->path = path.name;
            return path.feeder.enqueue(launch, &path.kernel, product, error);
        }
    }
    return portable_enqueue(launch, product, error);
}

bool gemm_gpu_takes_triangle(struct launch *launch, const struct triangle *triangle,
                             struct tensor_path *path)
{
    return triangle->t.rows > LEAF_ORDER &&
           tensor_path_get(launch->device, launch->call, FEED_PANELS, path) &&
           (!triangle->solves || path->kernel.roles[ROLE_SOLVE]) &&
           panels_fit_triangle(launch, &path->kernel, triangle);
}

int64_t gemm_gpu_triangle_order(struct launch *launch, const struct triangle *triangle)
{
    struct tensor_path path;
    int64_t order = triangle->t.rows;

    if (triangle_job_lines(launch) >= RESIDUES_SIDE &&
        tensor_path_get(launch->device, launch->call, FEED_RESIDUES, &path))
        while (order / 2 >= RESIDUES_SIDE + SLIVER)
            order = ROUND_UP(CEIL_DIV(order, 2), SLIVER);
    return order;
}
