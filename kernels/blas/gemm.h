/* The launchers of gemm, symm and batches. Their `prepare` is product_prepare. */
#pragma once

#include "kernels/blas/product.h"

/* For symm too, which is a gemm whose a has a side. */
bool gemm_enqueue(struct launch *launch, struct error *error);

bool gemm_enqueue_batch(struct launch *launch, struct error *error);
