#include "kernels/blas/level1/packet.h"

#include "kernels/warm.h"

#define CPU_PACKET_BYTES 64
#define GPU_PACKET_BYTES 16
#define GPU_ITEMS 256
#define FETCH_BYTES 2048

extern const char warm_cl[], cpu_cl[], packet_cl[];

struct packet_shape packet_shape_for(const struct device *device, enum dtype dtype,
                                     const struct tuning *tuning)
{
    const struct device_info *info = &device->info;
    bool is_cpu = device_is_cpu(device);
    int64_t size = (int64_t)dtype_size(dtype);
    uint64_t limit = MIN(info->max_work_group, info->local_memory_bytes / PACKET_LOCAL_BYTES(size));
    struct packet_shape shape = {
        .dtype = dtype,
        .is_cpu = is_cpu,
        .size = size,
        .width = (is_cpu ? CPU_PACKET_BYTES : GPU_PACKET_BYTES) / size,
        .items = is_cpu ? 1 : GPU_ITEMS,
        .fetch_bytes = tuning_value(tuning, KNOB_FETCH_BYTES, FETCH_BYTES),
        .units = MAX(info->compute_units, 1),
    };

    while (shape.items > 1 && (uint64_t)shape.items > limit)
        shape.items /= 2;
    return shape;
}

struct recipe packet_recipe(const struct packet_shape *shape, const char *const *sources)
{
    struct recipe recipe = element_recipe(shape->dtype, warm_cl);
    const char **next = recipe.sources;

    while (*next)
        next++;
    *next++ = cpu_cl;
    *next++ = packet_cl;
    while (*sources)
        *next++ = *sources++;
    text_append(recipe.options, sizeof recipe.options,
                " -DON_CPU=%d -DFETCH_BYTES=%d -DITEMS=%d -DREALS=%d", shape->is_cpu,
                (int)shape->fetch_bytes, (int)shape->items,
                (int)shape->width * (dtype_is_complex(shape->dtype) ? 2 : 1));
    return recipe;
}
