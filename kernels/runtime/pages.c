#include "kernels/runtime/pages.h"

#include "proto/macros.h"

#include <stdlib.h>
#include <sys/mman.h>

static void CL_CALLBACK free_pages(cl_mem memory, void *pages)
{
    (void)memory;
    free(pages);
}

cl_mem pages_buffer(const struct device *device, uint64_t bytes, cl_int *status)
{
    size_t size = ROUND_UP(bytes, HUGE_PAGE_BYTES);
    void *pages = aligned_alloc(HUGE_PAGE_BYTES, size);
    cl_mem memory;

    *status = CL_OUT_OF_HOST_MEMORY;
    if (!pages)
        return NULL;
    madvise(pages, size, MADV_HUGEPAGE);
    memory = clCreateBuffer(device->context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, bytes, pages,
                            status);
    if (memory && !(*status = clSetMemObjectDestructorCallback(memory, free_pages, pages)))
        return memory;
    if (memory)
        clReleaseMemObject(memory);
    free(pages);
    return NULL;
}
