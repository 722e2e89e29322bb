#include "daemon/fleet/discover.h"

#include "daemon/fleet/child.h"

#include <stdlib.h>
#include <string.h>

#define LIST_SECONDS 120 /* waking many sleeping GPUs is slow */

struct search {
    struct discovery *discovery;
    struct error *error;
    bool has_succeeded;
};

static bool on_message(void *context, const struct link_message *received, struct error *error)
{
    struct discovery *discovery = ((struct search *)context)->discovery;
    struct link_start device = {.info = received->body.info};

    if (received->kind != LINK_DEVICE || discovery->count == LIMIT_DEVICES)
        return error_set(error, ERROR_BAD_MESSAGE, "the list of devices is malformed");
    device.is_host =
        device.info.class == CLASS_CPU || strcmp(device.info.platform, "Oclgrind") == 0;
    for (size_t i = 0; i < discovery->count; i++)
        device.twin += link_are_twins(&discovery->devices[i].info, &device.info);
    discovery->devices[discovery->count++] = device;
    return true;
}

static void on_end(void *context, const struct error *failure)
{
    struct search *search = context;

    search->has_succeeded = !failure;
    if (failure)
        *search->error = *failure;
}

static int compare_devices(const void *left, const void *right)
{
    const struct link_start *a = left;
    const struct link_start *b = right;
    int order = strcmp(a->info.pci, b->info.pci);

    if (order == 0)
        order = strcmp(a->info.platform, b->info.platform);
    if (order == 0)
        order = strcmp(a->info.name, b->info.name);
    if (order == 0)
        order = strcmp(a->info.uuid, b->info.uuid);
    return order != 0 ? order : a->twin - b->twin;
}

bool discover_devices(const char *program, const char *cache_dir, struct discovery *discovery,
                      struct error *error)
{
    struct search search = {.discovery = discovery, .error = error};
    struct child_options options = {.program = program,
                                    .mode = "--list",
                                    .cache_dir = cache_dir,
                                    .context = &search,
                                    .on_message = on_message,
                                    .on_exit = on_end};
    uv_loop_t loop;
    int status = uv_loop_init(&loop);

    if (status < 0)
        return error_set(error, ERROR_SYSTEM, "making a loop: %s", uv_strerror(status));
    discovery->count = 0;
    struct child *child = child_spawn(&loop, &options, error);
    if (child)
        child_set_deadline(child, LIST_SECONDS);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);

    if (!search.has_succeeded)
        return error_context(error, "looking for OpenCL devices");
    if (discovery->count == 0)
        return error_set(error, ERROR_NO_DEVICE,
                         "no OpenCL device was found. Install your GPU's OpenCL driver, or PoCL to "
                         "use the CPU (on Debian and Ubuntu: apt install pocl-opencl-icd). Each "
                         "driver needs an .icd file in /etc/OpenCL/vendors, or in the folder that "
                         "OCL_ICD_VENDORS names");
    qsort(discovery->devices, discovery->count, sizeof discovery->devices[0], compare_devices);
    return true;
}
