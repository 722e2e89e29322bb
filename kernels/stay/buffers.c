/*
 * A stay's device memory. What is left at its end is kept, within bounds, for the next job of the
 * same shape: on a CPU, touching fresh pages takes longer than most kernels do.
 */
#include "kernels/stay/holdings.h"

#include "kernels/warm.h"

#include <stdlib.h>
#include <sys/mman.h>

#define SPARE_LIMIT 128
#define SPARE_FRACTION 16 /* of the device's memory; the scheduler knows nothing of it */

static void buffer_free(struct buffer *buffer)
{
    list_remove(&buffer->link);
    clReleaseMemObject(buffer->memory);
    free(buffer);
}

void buffers_free(struct list *buffers)
{
    list_for_each (buffer, buffers, struct buffer, link)
        buffer_free(buffer);
}

static void remove_spare(struct spares *spares, struct buffer *buffer)
{
    list_remove(&buffer->link);
    spares->count--;
    spares->bytes -= buffer->bytes;
}

void spares_shrink(struct spares *spares, uint64_t bytes)
{
    struct list surplus;

    list_init(&surplus);
    pthread_mutex_lock(&spares->lock);
    list_for_each (buffer, &spares->buffers, struct buffer, link) {
        if (spares->bytes <= bytes && spares->count <= SPARE_LIMIT)
            break;
        remove_spare(spares, buffer);
        list_append(&surplus, &buffer->link);
    }
    pthread_mutex_unlock(&spares->lock);
    buffers_free(&surplus);
}

static void keep_spare(struct workshop *workshop, struct buffer *buffer)
{
    struct spares *spares = &workshop->spares;
    uint64_t limit = workshop->device->info.memory_bytes / SPARE_FRACTION;

    if (buffer->bytes > limit) {
        buffer_free(buffer);
        return;
    }
    pthread_mutex_lock(&spares->lock);
    list_append(&spares->buffers, &buffer->link);
    spares->count++;
    spares->bytes += buffer->bytes;
    pthread_mutex_unlock(&spares->lock);
    spares_shrink(spares, limit);
}

static struct buffer *take_spare(struct spares *spares, uint64_t bytes)
{
    struct buffer *found = NULL;

    pthread_mutex_lock(&spares->lock);
    list_for_each (buffer, &spares->buffers, struct buffer, link)
        if (buffer->bytes == bytes)
            found = buffer;
    if (found)
        remove_spare(spares, found);
    pthread_mutex_unlock(&spares->lock);
    return found;
}

/* On a CPU, small pages would cost a TLB miss for each element that is picked at random. */
static void ask_for_huge_pages(struct stay *stay, cl_mem memory, uint64_t size)
{
    struct error ignored;
    cl_command_queue queue = stay_side_queue(stay, &ignored);
    char *bytes = queue ? clEnqueueMapBuffer(queue, memory, CL_TRUE, CL_MAP_READ, 0, size, 0, NULL,
                                             NULL, NULL)
                        : NULL;

    if (!bytes)
        return;

    size_t skipped = -(uintptr_t)bytes % HUGE_PAGE_BYTES;
    madvise(bytes + skipped, ROUND_DOWN(size - skipped, HUGE_PAGE_BYTES), MADV_HUGEPAGE);
    clEnqueueUnmapMemObject(queue, memory, bytes, 0, NULL, NULL);
    clFinish(queue);
}

/* A discrete device allocates at first use, unless a migration makes it do so now. */
static cl_mem create(struct stay *stay, uint64_t bytes, struct error *error)
{
    const struct device *device = stay->device;
    bool is_lazy = !device->info.shares_host_memory && device->info.opencl_version >= 120;
    cl_command_queue queue = is_lazy ? stay_side_queue(stay, error) : NULL;
    cl_int status;

    if (is_lazy && !queue)
        return NULL;
    cl_mem memory = clCreateBuffer(device->context, CL_MEM_READ_WRITE, bytes, NULL, &status);
    if (status == CL_SUCCESS && is_lazy)
        status = clEnqueueMigrateMemObjects(queue, 1, &memory,
                                            CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, NULL, NULL);
    if (status == CL_SUCCESS && is_lazy)
        status = clFinish(queue);
    if (status == CL_SUCCESS && device_is_cpu(device) && bytes >= 2 * HUGE_PAGE_BYTES)
        ask_for_huge_pages(stay, memory, bytes);
    if (opencl_check(status, "allocating it", error))
        return memory;
    error_format_context(error, "%s on %s", text_bytes(bytes).text, device->info.id);
    if (memory)
        clReleaseMemObject(memory);
    return NULL;
}

static struct buffer *new_buffer(struct stay *stay, uint64_t bytes, struct error *error)
{
    struct buffer *buffer = malloc(sizeof *buffer);

    if (!buffer) {
        (void)error_no_memory(error);
        return NULL;
    }
    workshop_make_room(stay->holdings->workshop, bytes);
    *buffer = (struct buffer){.memory = create(stay, bytes, error), .bytes = bytes};
    if (!buffer->memory) {
        workshop_trim(stay->holdings->workshop);
        buffer->memory = create(stay, bytes, error);
    }
    if (buffer->memory)
        return buffer;
    free(buffer);
    return NULL;
}

static bool can_allocate(const struct stay *stay, uint64_t bytes, struct error *error)
{
    const struct device_info *info = &stay->device->info;

    if (bytes > info->max_allocation)
        return error_set(error, ERROR_OUT_OF_MEMORY,
                         "%s are needed in one piece, but %s gives at most %s",
                         text_bytes(bytes).text, info->id, text_bytes(info->max_allocation).text);
    return bytes <= stay_spare_bytes(stay) ||
           error_set(error, ERROR_OUT_OF_MEMORY,
                     "%s more are needed, but the job has %s left of its %s on %s",
                     text_bytes(bytes).text, text_bytes(stay_spare_bytes(stay)).text,
                     text_bytes(stay->grant_bytes).text, info->id);
}

cl_mem stay_allocate(struct stay *stay, uint64_t bytes, struct error *error)
{
    struct holdings *holdings = stay->holdings;

    bytes = MAX(bytes, 1);
    if (!can_allocate(stay, bytes, error))
        return NULL;
    struct buffer *buffer = take_spare(&holdings->workshop->spares, bytes);
    if (!buffer && !(buffer = new_buffer(stay, bytes, error)))
        return NULL;
    list_append(&holdings->buffers, &buffer->link);
    holdings->held_bytes += bytes;
    holdings->workshop->stay_bytes += bytes;
    return buffer->memory;
}

static struct buffer *unlist(struct holdings *holdings, struct buffer *buffer)
{
    list_remove(&buffer->link);
    holdings->workshop->stay_bytes -= buffer->bytes;
    return buffer;
}

struct buffer *stay_give_up(struct stay *stay, cl_mem memory)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that a freed buffer left the list */
    list_for_each (buffer, &stay->holdings->buffers, struct buffer, link)
        if (buffer->memory == memory)
            return unlist(stay->holdings, buffer);
    return NULL;
}

/* During an errand, commands may still use it, and only the driver knows for how long. */
static void release(struct holdings *holdings, struct buffer *buffer)
{
    holdings->held_bytes -= buffer->bytes;
    if (holdings->is_busy)
        buffer_free(buffer);
    else
        keep_spare(holdings->workshop, buffer);
}

void stay_free(struct stay *stay, cl_mem memory)
{
    struct buffer *buffer = stay_give_up(stay, memory);

    if (buffer)
        release(stay->holdings, buffer);
}

void buffers_return(struct stay *stay)
{
    list_for_each (buffer, &stay->holdings->buffers, struct buffer, link)
        release(stay->holdings, unlist(stay->holdings, buffer));
}

uint64_t stay_spare_bytes(const struct stay *stay)
{
    return stay->grant_bytes - MIN(stay->holdings->held_bytes, stay->grant_bytes);
}
