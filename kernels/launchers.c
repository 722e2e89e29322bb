#include "kernels/blas/gemm.h"
#include "kernels/blas/level1/level1.h"
#include "kernels/blas/level2/level2.h"
#include "kernels/blas/syrk.h"
#include "kernels/blas/triangle.h"
#include "kernels/engine.h"
#include "kernels/launch.h"
#include "kernels/transpose/transpose.h"

const struct launcher *launcher_get(enum op_id op)
{
    static const struct launcher launchers[FAMILY_COUNT] = {
        [FAMILY_GEMM] = {product_prepare, gemm_enqueue},
        [FAMILY_BATCH] = {product_prepare, gemm_enqueue_batch},
        [FAMILY_MAP] = {vector_map_prepare, vector_map_enqueue},
        [FAMILY_REDUCE] = {vector_reduce_prepare, vector_reduce_enqueue},
        [FAMILY_GEMV] = {matvec_prepare, matvec_enqueue},
        [FAMILY_TRMV] = {matvec_prepare, matvec_enqueue},
        [FAMILY_TRSV] = {substitute_prepare, substitute_enqueue},
        [FAMILY_GER] = {rank_update_prepare, rank_update_enqueue},
        [FAMILY_SYMM] = {product_prepare, gemm_enqueue},
        [FAMILY_SYRK] = {syrk_prepare, syrk_enqueue},
        [FAMILY_TRMM] = {triangle_prepare, triangle_enqueue},
        [FAMILY_TRSM] = {triangle_prepare, triangle_enqueue},
        [FAMILY_TRANSPOSE] = {transpose_prepare, transpose_enqueue},
    };

    return &launchers[op_get(op)->family];
}

const struct engine *engine_get(enum procedure_id id)
{
    static const struct engine *const engines[PROCEDURE_COUNT] = {
        [PROCEDURE_KERNEL] = &kernel_engine, [PROCEDURE_MAPREDUCE] = &mapreduce_engine,
        [PROCEDURE_SPMV] = &spmv_engine,     [PROCEDURE_SPMM] = &spmv_engine,
        [PROCEDURE_SPARSE] = &sparse_engine,
    };

    return engines[id];
}
