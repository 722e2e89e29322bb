#include "kernels/runtime/segment.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* The fixed costs of an unpinned transfer and of pinning, as the bytes that take as long. */
#define TRANSFER_OVERHEAD_BYTES (64 * KIB)
#define PINNING_OVERHEAD_BYTES (2 * MIB)

/* Whoever moves this fraction of a segment is likely to go on. */
#define PINNING_FRACTION 16

static uint64_t guarded_size(const struct segment *segment)
{
    return segment->size + 2 * segment->guard_bytes;
}

static void *map_at(struct segment *segment, int fd, void *place)
{
    int fixed = place ? MAP_FIXED : 0;

    /* The descriptor's mode or a seal may forbid writing. */
    void *bytes = mmap(place, segment->size, PROT_READ | PROT_WRITE, MAP_SHARED | fixed, fd, 0);
    segment->is_writable = bytes != MAP_FAILED;
    if (!segment->is_writable)
        bytes = mmap(place, segment->size, PROT_READ, MAP_SHARED | fixed, fd, 0);
    /* Before Linux 6.7 a write seal forbids even that. Pages that stay clean are still shared. */
    if (bytes == MAP_FAILED && errno == EPERM)
        bytes = mmap(place, segment->size, PROT_READ, MAP_PRIVATE | fixed, fd, 0);
    return bytes;
}

static void *map_guarded(struct segment *segment, int fd)
{
    char *area = mmap(NULL, guarded_size(segment), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (area == MAP_FAILED)
        return area;
    void *bytes = map_at(segment, fd, area + segment->guard_bytes);
    if (bytes == MAP_FAILED)
        munmap(area, guarded_size(segment));
    return bytes;
}

static bool map(struct segment *segment, int fd)
{
    struct stat status;

    if (fstat(fd, &status))
        return false;
    segment->size = status.st_size;
    void *bytes = segment->guard_bytes > 0 ? map_guarded(segment, fd) : map_at(segment, fd, NULL);
    if (bytes == MAP_FAILED)
        return false;
    segment->bytes = bytes;
    madvise(bytes, segment->size, MADV_DONTFORK); /* PoCL forks a linker */
    madvise(bytes, segment->size, MADV_DONTDUMP);
    return true;
}

struct segment *segment_open(int number, int fd, uint64_t guard_bytes)
{
    struct segment *segment = calloc(1, sizeof *segment);

    if (!segment)
        return NULL;
    segment->number = number;
    segment->guard_bytes = guard_bytes;
    if (!map(segment, fd))
        segment->failure = errno;
    return segment;
}

static void CL_CALLBACK unmap(cl_mem whole, void *context)
{
    struct segment *segment = context;

    (void)whole;
    if (segment->bytes)
        munmap(segment->bytes - segment->guard_bytes, guarded_size(segment));
    free(segment);
}

void segment_close(struct segment *segment)
{
    cl_mem whole = segment->whole;

    if (segment->pinning) {
        clEnqueueUnmapMemObject(segment->pinning, whole, segment->bytes, 0, NULL, NULL);
        clFinish(segment->pinning);
    }
    /* Until the driver lets go, it would take a new mapping at this address for the old pages. */
    bool is_deferred = whole && !clSetMemObjectDestructorCallback(whole, unmap, segment);
    if (whole)
        clReleaseMemObject(whole);
    if (!is_deferred)
        unmap(NULL, segment);
}

cl_mem segment_wrap(const struct segment *segment, const struct device *device, uint64_t offset,
                    uint64_t bytes, struct error *error)
{
    cl_mem_flags access = segment->is_writable ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY;
    cl_int status;
    cl_mem memory = clCreateBuffer(device->context, access | CL_MEM_USE_HOST_PTR, bytes,
                                   segment->bytes + offset, &status);

    return opencl_check(status, "sharing an array with the device", error) ? memory : NULL;
}

cl_mem segment_whole(struct segment *segment, const struct device *device, struct error *error)
{
    if (!segment->whole)
        segment->whole = segment_wrap(segment, device, 0, segment->size, error);
    return segment->whole;
}

/*
 * Mapping for reading leaves nothing to copy to the device at the end. Some drivers do write to a
 * mapping as they make it, though, so a read-only segment is never pinned.
 */
static bool pin(struct segment *segment, const struct device *device, cl_command_queue queue)
{
    struct error ignored;
    cl_int status;

    if (!segment->is_writable || !segment_whole(segment, device, &ignored))
        return false;
    clEnqueueMapBuffer(queue, segment->whole, CL_TRUE, CL_MAP_READ, 0, segment->size, 0, NULL, NULL,
                       &status);
    if (status == CL_SUCCESS)
        segment->pinning = queue;
    return status == CL_SUCCESS;
}

bool segment_consider_pinning(struct segment *segment, const struct device *device,
                              cl_command_queue queue, uint64_t bytes)
{
    if (segment->has_tried_pinning)
        return false;
    segment->traffic += bytes + TRANSFER_OVERHEAD_BYTES;
    if (segment->traffic < PINNING_OVERHEAD_BYTES + segment->size / PINNING_FRACTION)
        return false;
    segment->has_tried_pinning = true;
    return pin(segment, device, queue);
}

uint64_t segment_touch(struct segment *segment, uint64_t bytes)
{
    uint64_t fresh = MIN(bytes, segment->size - segment->touched);

    segment->touched += fresh;
    return fresh;
}
