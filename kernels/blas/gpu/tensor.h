/* The micro-kernels for tensor cores: which one serves a call, and building it. */
#pragma once

#include "kernels/blas/gpu/panels.h"

#define HOPPER 90 /* as a device's nvidia_capability */

struct tensor_path {
    const char *name;
    enum dtype dtype;    /* float16 stands for both 16-bit types */
    bool splits;         /* each input into two parts */
    unsigned precisions; /* a bit for each enum precision that it serves */
    int nvidia_capability;
    struct packing packing;
    void (*complete_recipe)(const struct tensor_path *path, struct recipe *recipe);
};

/* NULL if there is none for that device, type and precision. */
const struct tensor_path *tensor_path_find(const struct device *device, const struct call *call);

/* Builds the path and tests it. After a failure, tensor_path_get fails too. Any thread. */
void tensor_path_prepare(const struct tensor_path *path, struct device *device);

bool tensor_path_get(const struct tensor_path *path, struct device *device,
                     struct micro_kernel *kernel, struct error *error);
