#include "kernels/runtime/pool.h"

#include "kernels/launch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define QUICK_SVM_BYTES MIB /* up to here, SVM is about as quick to allocate as a buffer */

/*
 * While NVIDIA's driver allocates SVM, it holds up launches too. So growth waits for a pause that
 * is several times as long as it will take.
 */
#define LEAST_PAUSE_SECONDS 0.1
#define PAUSE_SECONDS_PER_GIB 2.5

void pool_init(struct pool *pool, struct device *device, cl_command_queue setup, uint64_t svm_limit,
               bool is_svm_forced)
{
    *pool = (struct pool){
        .device = device, .setup = setup, .svm_limit = svm_limit, .is_svm_forced = is_svm_forced};
}

static bool allocate_svm(const struct pool *pool, struct allocation *allocation)
{
    cl_context context = pool->device->context;

    allocation->svm = clSVMAlloc(context, CL_MEM_READ_WRITE, allocation->bytes, 0);
    if (!allocation->svm)
        return false;
    allocation->memory = clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR,
                                        allocation->bytes, allocation->svm, NULL);
    if (allocation->memory)
        return true;
    clSVMFree(context, allocation->svm);
    allocation->svm = NULL;
    return false;
}

/* Drivers allocate at first use, too late to refuse. A migration makes them do it now. */
static bool allocate_buffer(const struct pool *pool, struct allocation *allocation)
{
    const struct device *device = pool->device;
    cl_mem memory =
        clCreateBuffer(device->context, CL_MEM_READ_WRITE, allocation->bytes, NULL, NULL);

    if (memory && device->info.opencl_version >= 120 &&
        (clEnqueueMigrateMemObjects(pool->setup, 1, &memory,
                                    CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, NULL, NULL) ||
         clFinish(pool->setup))) {
        clReleaseMemObject(memory);
        return false;
    }
    allocation->memory = memory;
    return memory;
}

static void destroy(struct pool *pool, struct allocation *allocation)
{
    clReleaseMemObject(allocation->memory);
    if (allocation->svm) {
        clSVMFree(pool->device->context, allocation->svm);
        pool->svm_bytes -= allocation->bytes;
    }
    pool->held_bytes -= allocation->bytes;
    free(allocation);
}

static struct allocation *remove_idle(struct pool *pool, size_t place)
{
    struct allocation *allocation = pool->idle[place];

    memmove(&pool->idle[place], &pool->idle[place + 1],
            (--pool->idle_count - place) * sizeof(struct allocation *));
    return allocation;
}

static void evict_oldest(struct pool *pool)
{
    destroy(pool, remove_idle(pool, 0));
}

static void add_idle(struct pool *pool, struct allocation *allocation)
{
    if (pool->idle_count == POOL_IDLE_LIMIT)
        evict_oldest(pool);
    pool->idle[pool->idle_count++] = allocation;
}

/* The most recently used one that matches, or NULL. */
static struct allocation *take_idle(struct pool *pool, uint64_t bytes, bool is_svm)
{
    for (size_t place = pool->idle_count; place-- > 0;)
        if (pool->idle[place]->bytes == bytes && (pool->idle[place]->svm != NULL) == is_svm)
            return remove_idle(pool, place);
    return NULL;
}

static void *run_growth(void *context)
{
    struct pool *pool = context;

    allocate_svm(pool, pool->growth.allocation);
    pool->growth.is_done = true;
    return NULL;
}

/* Lowers the limit, so that the same attempt is not made for ever. */
static void abandon_growth(struct pool *pool, struct allocation *allocation)
{
    pool->held_bytes -= allocation->bytes;
    pool->svm_bytes -= allocation->bytes;
    pool->svm_limit = pool->svm_bytes + allocation->bytes - 1;
    free(allocation);
}

/* Waits for the thread. */
static void finish_growth(struct pool *pool)
{
    struct allocation *allocation = pool->growth.allocation;

    if (!allocation)
        return;
    pthread_join(pool->growth.thread, NULL);
    pool->growth.allocation = NULL;
    if (!allocation->svm) {
        abandon_growth(pool, allocation);
        return;
    }
    struct allocation *replaced = take_idle(pool, allocation->bytes, false);
    if (replaced)
        destroy(pool, replaced);
    add_idle(pool, allocation);
}

static bool has_room(const struct pool *pool, uint64_t bytes)
{
    return pool->held_bytes + bytes <= pool->device->info.memory_bytes;
}

static bool has_svm_room(const struct pool *pool, uint64_t bytes)
{
    return pool->svm_bytes + bytes <= pool->svm_limit;
}

static double pause_needed(uint64_t bytes)
{
    return LEAST_PAUSE_SECONDS + PAUSE_SECONDS_PER_GIB * (double)bytes / GIB;
}

static const struct allocation *find_replaceable(const struct pool *pool, double idle_seconds)
{
    if (pool->svm_limit == 0 || pool->is_svm_forced)
        return NULL;
    for (size_t place = pool->idle_count; place-- > 0;) {
        const struct allocation *allocation = pool->idle[place];

        if (!allocation->svm && pause_needed(allocation->bytes) <= idle_seconds &&
            has_svm_room(pool, allocation->bytes) &&
            has_room(pool, allocation->bytes + pool->device->scratch.bytes))
            return allocation;
    }
    return NULL;
}

bool pool_wants_growth(const struct pool *pool)
{
    return pool->growth.allocation || find_replaceable(pool, INFINITY);
}

void pool_grow(struct pool *pool, double idle_seconds)
{
    if (pool->growth.allocation && !pool->growth.is_done)
        return;
    finish_growth(pool);

    const struct allocation *buffer = find_replaceable(pool, idle_seconds);
    struct allocation *allocation = buffer ? malloc(sizeof *allocation) : NULL;
    if (!allocation)
        return;
    *allocation = (struct allocation){.bytes = buffer->bytes, .is_new = true};
    pool->held_bytes += allocation->bytes;
    pool->svm_bytes += allocation->bytes;
    pool->growth.allocation = allocation;
    pool->growth.is_done = false;
    if (pthread_create(&pool->growth.thread, NULL, run_growth, pool)) {
        pool->growth.allocation = NULL;
        abandon_growth(pool, allocation);
    }
}

/* Frees idle allocations until `bytes` more would fit, or none is left. */
static void evict_for(struct pool *pool, uint64_t bytes)
{
    while (!has_room(pool, bytes) && (pool->idle_count > 0 || pool->growth.allocation)) {
        if (pool->idle_count > 0)
            evict_oldest(pool);
        else
            finish_growth(pool);
    }
}

static uint64_t unused_bytes(const struct pool *pool)
{
    return pool->device->info.memory_bytes - pool->used_bytes[MEMORY_SVM] -
           pool->used_bytes[MEMORY_BUFFER];
}

static bool allocate(const struct pool *pool, struct allocation *allocation)
{
    if (pool->is_svm_forced)
        return allocate_svm(pool, allocation);
    if (allocation->bytes <= QUICK_SVM_BYTES && has_svm_room(pool, allocation->bytes) &&
        allocate_svm(pool, allocation))
        return true;
    return allocate_buffer(pool, allocation);
}

static bool fill(struct pool *pool, struct allocation *allocation, struct error *error)
{
    struct device *device = pool->device;
    uint64_t bytes = allocation->bytes;

    if (bytes > unused_bytes(pool))
        return error_set(error, ERROR_OUT_OF_MEMORY, "%s are needed, but %s has %s of %s left",
                         text_bytes(bytes).text, device->info.id,
                         text_bytes(unused_bytes(pool)).text,
                         text_bytes(device->info.memory_bytes).text);
    if (bytes + device->scratch.bytes > unused_bytes(pool))
        launch_drop_scratch(device);
    evict_for(pool, bytes + device->scratch.bytes);

    if (!allocate(pool, allocation)) {
        /* Other software may have taken some of the device's memory. */
        pool_trim(pool);
        if (!allocate(pool, allocation))
            return error_set(error, ERROR_OUT_OF_MEMORY, "the driver of %s cannot allocate %s",
                             device->info.id, text_bytes(bytes).text);
    }
    pool->held_bytes += bytes;
    if (allocation->svm)
        pool->svm_bytes += bytes;
    return true;
}

static struct allocation *create(struct pool *pool, uint64_t bytes, struct error *error)
{
    struct allocation *allocation = malloc(sizeof *allocation);

    if (!allocation) {
        (void)error_no_memory(error);
        return NULL;
    }
    *allocation = (struct allocation){.bytes = bytes, .is_new = true};
    if (fill(pool, allocation, error))
        return allocation;
    free(allocation);
    return NULL;
}

static enum memory_mode mode_of(const struct allocation *allocation)
{
    return allocation->svm ? MEMORY_SVM : MEMORY_BUFFER;
}

struct allocation *pool_take(struct pool *pool, uint64_t bytes, struct error *error)
{
    if (pool->growth.is_done)
        finish_growth(pool);

    struct allocation *allocation = pool->svm_bytes > 0 ? take_idle(pool, bytes, true) : NULL;
    if (!allocation)
        allocation = take_idle(pool, bytes, false);
    if (!allocation)
        allocation = create(pool, bytes, error);
    if (allocation)
        pool->used_bytes[mode_of(allocation)] += bytes;
    return allocation;
}

void pool_give(struct pool *pool, struct allocation *allocation)
{
    pool->used_bytes[mode_of(allocation)] -= allocation->bytes;
    allocation->is_new = false;
    add_idle(pool, allocation);
}

uint64_t pool_allow_scratch(struct pool *pool, uint64_t bytes)
{
    bytes = MIN(bytes, unused_bytes(pool));
    evict_for(pool, bytes);
    return bytes;
}

void pool_make_room(struct pool *pool, uint64_t bytes)
{
    evict_for(pool, bytes + pool->device->scratch.bytes);
}

void pool_trim(struct pool *pool)
{
    finish_growth(pool);
    while (pool->idle_count > 0)
        evict_oldest(pool);
    launch_drop_scratch(pool->device);
}
