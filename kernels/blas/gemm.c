#include "kernels/blas/gemm.h"

#include "kernels/blas/gemm_cpu.h"
#include "kernels/blas/gemm_direct.h"
#include "kernels/blas/gemm_gpu.h"
#include "kernels/warm.h"

/* Up to these sizes, a matrix of a batch would leave most of a tile or a block empty. */
#define CPU_TINY_OUTPUTS 16
#define GPU_TINY_OUTPUTS 100

bool gemm_enqueue(struct launch *launch, struct error *error)
{
    struct product product = product_of(launch);

    return product_enqueue(launch, &product, error) && product_finish(launch, error);
}

static bool enqueue_in_turn(struct launch *launch, const struct product *batch, struct error *error)
{
    struct product product = *batch;

    product.count = 1;
    for (int64_t i = 0; i < batch->count; i++) {
        if (!product_enqueue(launch, &product, error))
            return false;
        product.a.offset += product.a.batch_stride;
        product.b.offset += product.b.batch_stride;
        product.c.offset += product.c.batch_stride;
    }
    return true;
}

static bool enqueue_batch(struct launch *launch, const struct product *batch, struct error *error)
{
    bool is_cpu = device_is_cpu(launch->device);
    int64_t outputs = batch->c.rows * batch->c.columns;

    if (batch->a.columns == 0 || outputs <= (is_cpu ? CPU_TINY_OUTPUTS : GPU_TINY_OUTPUTS))
        return gemm_direct_enqueue(launch, batch, error);
    if (is_cpu && gemm_cpu_suits_batch(launch, batch))
        return gemm_cpu_enqueue_batch(launch, batch, error);
    if (!is_cpu && gemm_gpu_suits_batch(launch, batch))
        return gemm_gpu_enqueue(launch, batch, error);
    return enqueue_in_turn(launch, batch, error);
}

bool gemm_enqueue_batch(struct launch *launch, struct error *error)
{
    struct product batch = product_of(launch);

    batch.count = launch->call->operands[GEMM_C].view.shape[0];
    return enqueue_batch(launch, &batch, error) && product_finish(launch, error);
}
