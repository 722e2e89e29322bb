/* The programs for tensor cores: which ones serve a call, and building them. */
#pragma once

#include "kernels/blas/gpu/micro_kernel.h"

#define HOPPER 90 /* as a device's nvidia_capability */

/* How operands reach the tensor cores. */
enum feed { FEED_PANELS, FEED_BOXES, FEED_PATCHES, FEED_RESIDUES, FEED_COUNT };

/* The host's side of a feed. */
struct feeder {
    bool (*fits)(const struct launch *launch, const struct micro_kernel *kernel,
                 const struct product *product);
    bool (*enqueue)(struct launch *launch, const struct micro_kernel *kernel,
                    const struct product *product, struct error *error);
};

/* A program that is ready for a call. */
struct tensor_path {
    const char *name;
    struct feeder feeder;
    struct micro_kernel kernel;
};

/* Builds and tests all that serve the call. Only one that passes is used. Any thread. */
void tensor_paths_prepare(struct device *device, const struct call *call);

/* False if that feed has no sound program for the device and the call's type and precision. */
bool tensor_path_get(struct device *device, const struct call *call, enum feed feed,
                     struct tensor_path *path);
