/*
 * GEMM as packing plus a micro-kernel. sliver.cl and panels.cl are the device's side.
 *
 * A panel is some slivers of one operand, packed into the scratch memory. It always spans the
 * task's whole k, so the size of the panels never changes a result. Panels that hold a whole tile
 * serve the next task of the job too.
 */
#pragma once

#include "kernels/blas/gpu/micro_kernel.h"
#include "kernels/blas/triangle.h"

#define SLIVER 128 /* rows of reals; also the side of a work-group's block of c */

/* Adds the build options of sliver.cl. */
void packing_append(struct packing packing, struct recipe *recipe);

/* Whether the launch's scratch memory holds both tiles, or panels that keep the device busy. */
bool panels_fit(const struct launch *launch, const struct micro_kernel *kernel,
                const struct product *product);

/* The panels must fit. */
bool panels_enqueue(struct launch *launch, const struct micro_kernel *kernel,
                    const struct product *product, struct error *error);

/* After residues_enqueue, whose scratch memory is ample: the blocks that it has left. */
bool panels_enqueue_marked(struct launch *launch, const struct micro_kernel *kernel,
                           const struct product *product, struct error *error);

/* Whether the scratch memory holds all of t and x. */
bool panels_fit_triangle(const struct launch *launch, const struct micro_kernel *kernel,
                         const struct triangle *triangle);

/* A whole trmm or trsm with a lower triangle, which must fit. */
bool panels_enqueue_triangle(struct launch *launch, const struct micro_kernel *kernel,
                             const struct triangle *triangle, struct error *error);
