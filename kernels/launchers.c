#include "kernels/blas/gemm.h"
#include "kernels/launch.h"
#include "kernels/transpose/transpose.h"

const struct launcher *launcher_get(enum op_id op)
{
    static const struct launcher launchers[OP_COUNT] = {
        [OP_GEMM] = {gemm_prepare, gemm_enqueue},
        [OP_TRANSPOSE] = {transpose_prepare, transpose_enqueue},
    };

    return &launchers[op];
}
