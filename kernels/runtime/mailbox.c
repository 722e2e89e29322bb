#include "kernels/runtime/mailbox.h"

#define MAILBOX_WORDS 4096
#define MAILBOX_BYTES (MAILBOX_WORDS * sizeof(cl_uint))

static bool mailbox_open(struct device *device, struct error *error)
{
    struct mailbox *mailbox = &device->mailbox;
    cl_int status = CL_SUCCESS;

    if (!mailbox->memory)
        mailbox->memory =
            clCreateBuffer(device->context, CL_MEM_ALLOC_HOST_PTR, MAILBOX_BYTES, NULL, &status);
    if (status == CL_SUCCESS)
        mailbox->words = clEnqueueMapBuffer(device->compute, mailbox->memory, CL_TRUE,
                                            CL_MAP_READ | CL_MAP_WRITE, 0, MAILBOX_BYTES, 0, NULL,
                                            NULL, &status);
    return opencl_check(status, "pinning memory for reports", error);
}

cl_uint *mailbox_take(struct device *device, struct error *error)
{
    struct mailbox *mailbox = &device->mailbox;

    if (!mailbox->words && !mailbox_open(device, error))
        return NULL;
    return &mailbox->words[mailbox->taken++ % MAILBOX_WORDS];
}

void mailbox_close(struct device *device)
{
    struct mailbox *mailbox = &device->mailbox;

    if (mailbox->words)
        clEnqueueUnmapMemObject(device->compute, mailbox->memory, mailbox->words, 0, NULL, NULL);
    if (mailbox->memory)
        clReleaseMemObject(mailbox->memory);
}
