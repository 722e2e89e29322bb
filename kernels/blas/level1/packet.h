/* The host's side of packet.cl: how a device runs levels 1 and 2, and their programs. */
#pragma once

#include "kernels/blas/element.h"

struct packet_shape {
    enum dtype dtype;
    bool is_cpu;
    int64_t size;        /* of an element */
    int64_t width;       /* the elements in a packet */
    int64_t items;       /* in a work-group; a power of two */
    int64_t fetch_bytes; /* how far ahead a CPU asks for memory */
    int64_t units;       /* the device's compute units */
};

/* A kernel may keep this many bytes in local memory for each work-item. */
#define PACKET_LOCAL_BYTES(size) (9 * (size) + 32)

struct packet_shape packet_shape_for(const struct device *device, enum dtype dtype,
                                     const struct tuning *tuning);

/* packet.cl, what it needs, and then `sources`, which ends with NULL. */
struct recipe packet_recipe(const struct packet_shape *shape, const char *const *sources);

/* As in packet.cl. */
struct vector {
    cl_long offset, stride;
};

static inline struct vector vector_from(const struct view *view)
{
    return (struct vector){view->offset, view->strides[0]};
}
