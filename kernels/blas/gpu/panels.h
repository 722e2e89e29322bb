/*
 * GEMM as packing plus a micro-kernel. sliver.cl is the device's side.
 *
 * A panel is some slivers of one operand, packed into the scratch memory. It always spans the
 * task's whole k, so the size of the panels never changes a result. Panels that hold a whole tile
 * serve the next task of the job too.
 */
#pragma once

#include "kernels/blas/product.h"

#define SLIVER 128 /* rows; also the side of a work-group's block of c */
#define CREW 256   /* work-items in every work-group */

/* The two factors of a product. */
enum hand { HAND_A, HAND_B, HAND_COUNT };

/* How a micro-kernel wants its operands. */
struct packing {
    int piece_depth;
    int piece_bytes[HAND_COUNT];
    bool has_peaks; /* it leaves some values to plain multiply-adds, and reports that */
};

struct micro_kernel {
    const struct packing *packing;
    cl_kernel clear, pack[HAND_COUNT], multiply;
};

/* Adds the build options of sliver.cl. */
void packing_append(const struct packing *packing, struct recipe *recipe);

/* Whether the launch's scratch memory holds both tiles, or panels that keep the device busy. */
bool panels_fit(const struct launch *launch, const struct packing *packing,
                const struct product *product);

/* The panels must fit. If the packing has peaks, this names launch->fallback_path. */
bool panels_enqueue(struct launch *launch, const struct micro_kernel *kernel,
                    const struct product *product, struct error *error);

/* After the launch's last product: sets launch->fell_back, in time, if any of them fell back. */
bool panels_report(struct launch *launch, struct error *error);
