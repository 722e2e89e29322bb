/*
 * float64 GEMM by products of integers. residues.cl is the device's side, and says which blocks of
 * c it leaves to panels_enqueue_marked.
 */
#pragma once

#include "kernels/blas/gpu/micro_kernel.h"

/* Adds the build options of residues.cl. */
void residues_append(struct recipe *recipe);

bool residues_fit(const struct launch *launch, const struct micro_kernel *kernel,
                  const struct product *product);

/* They must fit. */
bool residues_enqueue(struct launch *launch, const struct micro_kernel *kernel,
                      const struct product *product, struct error *error);
