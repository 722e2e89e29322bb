#include "kernels/runtime/coherence.h"

#include "kernels/runtime/segment.h"

#include <sys/mman.h>

/*
 * Has the device copy one word to another, twice: a driver that keeps a copy of its own misses the
 * host's second value, or hides its result. A kernel would see the same memory, but need a build.
 */
static bool sees_writes(struct device *device, cl_mem memory, volatile cl_uint *words)
{
    for (cl_uint round = 1; round <= 2; round++) {
        words[0] = round;
        if (clEnqueueCopyBuffer(device->compute, memory, memory, 0, sizeof *words, sizeof *words, 0,
                                NULL, NULL) ||
            clFinish(device->compute) || words[1] != round)
            return false;
    }
    return true;
}

bool coherence_test(struct device *device)
{
    struct segment page = {.size = SEGMENT_PAGE_BYTES, .is_writable = true};
    struct error ignored;

    /* Some drivers copy only shared pages. A CPU's sandbox may make none. */
    page.bytes = mmap(NULL, page.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page.bytes == MAP_FAILED)
        page.bytes =
            mmap(NULL, page.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page.bytes == MAP_FAILED)
        return false;
    cl_mem memory = segment_wrap(&page, device, 0, page.size, &ignored);
    bool is_coherent = memory && sees_writes(device, memory, (cl_uint *)page.bytes);
    if (memory)
        clReleaseMemObject(memory);
    munmap(page.bytes, page.size);
    return is_coherent;
}
