#include "kernels/runtime/device.h"

#include "kernels/runtime/mailbox.h"
#include "kernels/runtime/program.h"
#include "proto/text.h"

#include <CL/cl_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PLATFORM_LIMIT 32

static const char *status_name(cl_int status)
{
#define NAMED(status) \
    case status:      \
        return #status
    switch (status) {
        NAMED(CL_DEVICE_NOT_AVAILABLE);
        NAMED(CL_COMPILER_NOT_AVAILABLE);
        NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE);
        NAMED(CL_OUT_OF_RESOURCES);
        NAMED(CL_OUT_OF_HOST_MEMORY);
        NAMED(CL_BUILD_PROGRAM_FAILURE);
        NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
        NAMED(CL_INVALID_VALUE);
        NAMED(CL_INVALID_COMMAND_QUEUE);
        NAMED(CL_INVALID_MEM_OBJECT);
        NAMED(CL_INVALID_BINARY);
        NAMED(CL_INVALID_BUILD_OPTIONS);
        NAMED(CL_INVALID_KERNEL_NAME);
        NAMED(CL_INVALID_ARG_INDEX);
        NAMED(CL_INVALID_ARG_SIZE);
        NAMED(CL_INVALID_KERNEL_ARGS);
        NAMED(CL_INVALID_WORK_GROUP_SIZE);
        NAMED(CL_INVALID_BUFFER_SIZE);
        NAMED(CL_INVALID_GLOBAL_WORK_SIZE);
    }
#undef NAMED
    return "an OpenCL error";
}

bool opencl_check(cl_int status, const char *what, struct error *error)
{
    bool lacks_memory =
        status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY;

    return status == CL_SUCCESS ||
           error_set(error, lacks_memory ? ERROR_OUT_OF_MEMORY : ERROR_DEVICE_FAILED, "%s: %s (%d)",
                     what, status_name(status), status);
}

/* NVIDIA's fill goes astray from the 2^31st word on, so only the first piece is filled. */
cl_int opencl_clear(cl_command_queue queue, cl_mem memory, uint64_t bytes)
{
    const uint64_t piece = MIN(bytes, GIB);
    const cl_uint zero = 0;
    cl_int status = clEnqueueFillBuffer(queue, memory, &zero, sizeof zero, 0, piece, 0, NULL, NULL);

    for (uint64_t done = piece; done < bytes && status == CL_SUCCESS; done += piece)
        status = clEnqueueCopyBuffer(queue, memory, memory, 0, done, MIN(piece, bytes - done), 0,
                                     NULL, NULL);
    return status;
}

double opencl_seconds(cl_event first, cl_event last)
{
    cl_ulong start = 0;
    cl_ulong end = 0;

    if (clGetEventProfilingInfo(first, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL) ||
        clGetEventProfilingInfo(last, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL))
        return 0;
    return end > start ? (double)(end - start) * 1e-9 : 0;
}

/* A property of 4 or 8 bytes, or 0 if the driver does not know it. */
static uint64_t query_number(cl_device_id id, cl_device_info property)
{
    union {
        uint32_t narrow;
        uint64_t wide;
    } value = {.wide = 0};
    size_t size = 0;

    if (clGetDeviceInfo(id, property, 0, NULL, &size) || size > sizeof value ||
        clGetDeviceInfo(id, property, size, &value, NULL))
        return 0;
    return size == sizeof value.narrow ? value.narrow : value.wide;
}

static void copy_trimmed(char *text, size_t size, const char *source)
{
    snprintf(text, size, "%.*s", (int)size - 1, source + strspn(source, " "));
    for (size_t end = strlen(text); end > 0 && text[end - 1] == ' '; end--)
        text[end - 1] = '\0';
    text_sanitize(text);
}

static void query_text(cl_device_id id, cl_device_info property, char *text, size_t size)
{
    char whole[1024] = "";

    clGetDeviceInfo(id, property, sizeof whole - 1, whole, NULL);
    copy_trimmed(text, size, whole);
}

static bool has_extension(cl_device_id id, const char *name)
{
    size_t size = 0;

    clGetDeviceInfo(id, CL_DEVICE_EXTENSIONS, 0, NULL, &size);
    char *names = calloc(size + 1, 1);
    bool found = names && !clGetDeviceInfo(id, CL_DEVICE_EXTENSIONS, size, names, NULL) &&
                 strstr(names, name);
    free(names);
    return found;
}

static cl_platform_id platform_of(cl_device_id id)
{
    cl_platform_id platform = NULL;

    clGetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
    return platform;
}

/* The standard fixes the form "OpenCL 1.2 anything". */
static int query_version(cl_device_id id)
{
    char text[sizeof "OpenCL 1.2"] = "";

    query_text(id, CL_DEVICE_VERSION, text, sizeof text);
    return strlen(text) == sizeof text - 1 ? (text[7] - '0') * 100 + (text[9] - '0') * 10 : 100;
}

/* A simulator may claim every type at once, and is then neither a CPU nor a GPU. */
static enum device_class classify(cl_device_type type)
{
    switch (type & ~(cl_device_type)CL_DEVICE_TYPE_DEFAULT) {
    case CL_DEVICE_TYPE_CPU:
        return CLASS_CPU;
    case CL_DEVICE_TYPE_GPU:
        return CLASS_GPU;
    default:
        return CLASS_DSP;
    }
}

static void describe_identity(cl_device_id id, struct device_info *info)
{
    char platform[1024] = "";
    cl_device_pci_bus_info_khr pci;
    cl_uchar uuid[CL_UUID_SIZE_KHR];

    query_text(id, CL_DEVICE_NAME, info->name, sizeof info->name);
    query_text(id, CL_DEVICE_VENDOR, info->vendor, sizeof info->vendor);
    query_text(id, CL_DRIVER_VERSION, info->driver, sizeof info->driver);
    clGetPlatformInfo(platform_of(id), CL_PLATFORM_NAME, sizeof platform - 1, platform, NULL);
    copy_trimmed(info->platform, sizeof info->platform, platform);

    if (has_extension(id, "cl_khr_pci_bus_info") &&
        !clGetDeviceInfo(id, CL_DEVICE_PCI_BUS_INFO_KHR, sizeof pci, &pci, NULL))
        text_append(info->pci, sizeof info->pci, "%04x:%02x:%02x.%x", pci.pci_domain, pci.pci_bus,
                    pci.pci_device, pci.pci_function);
    if (has_extension(id, "cl_khr_device_uuid") &&
        !clGetDeviceInfo(id, CL_DEVICE_UUID_KHR, sizeof uuid, uuid, NULL))
        for (size_t i = 0; i < sizeof uuid; i++)
            text_append(info->uuid, sizeof info->uuid, "%s%02x",
                        i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", uuid[i]);
}

static void describe_memory(cl_device_id id, struct device_info *info)
{
    uint64_t host_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);

    info->has_svm = info->opencl_version >= 200 && (query_number(id, CL_DEVICE_SVM_CAPABILITIES) &
                                                    CL_DEVICE_SVM_COARSE_GRAIN_BUFFER);
    info->shares_host_memory =
        info->class == CLASS_CPU || query_number(id, CL_DEVICE_HOST_UNIFIED_MEMORY);
    info->memory_mode = info->shares_host_memory ? MEMORY_ZERO_COPY
                        : info->has_svm          ? MEMORY_SVM
                                                 : MEMORY_BUFFER;

    /* Some drivers back all SVM with as much host memory. */
    uint64_t device_bytes = query_number(id, CL_DEVICE_GLOBAL_MEM_SIZE);
    info->svm_bytes = MIN(4 * GIB, MIN(device_bytes / 2, host_bytes / 8));

    /* The driver needs room of its own for programs and queues. */
    info->memory_bytes = device_bytes / 10 * 9;
    if (info->shares_host_memory)
        info->memory_bytes = MIN(info->memory_bytes, host_bytes / 2);
    info->memory_bytes = ROUND_DOWN(info->memory_bytes, 4 * KIB);
    info->max_allocation = query_number(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    if (info->address_bits < 64)
        info->max_allocation = MIN(info->max_allocation, INT32_MAX);
    info->local_memory_bytes = query_number(id, CL_DEVICE_LOCAL_MEM_SIZE);
}

static void describe(cl_device_id id, struct device_info *info)
{
    memset(info, 0, sizeof *info);
    describe_identity(id, info);
    info->class = classify(query_number(id, CL_DEVICE_TYPE));
    info->opencl_version = query_version(id);
    info->address_bits = (int)query_number(id, CL_DEVICE_ADDRESS_BITS);
    info->compute_units = (int)query_number(id, CL_DEVICE_MAX_COMPUTE_UNITS);
    info->clock_mhz = (int)query_number(id, CL_DEVICE_MAX_CLOCK_FREQUENCY);
    info->vector_floats = (int)query_number(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
    info->has_doubles = has_extension(id, "cl_khr_fp64");
    info->max_work_group = query_number(id, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    describe_memory(id, info);
}

/* CL_DEVICE_TYPE_ALL leaves out custom devices, though some drivers list those under both. */
static size_t add_devices(cl_platform_id platform, cl_device_type type, cl_device_id *ids,
                          size_t count)
{
    cl_device_id found[LIMIT_DEVICES];
    cl_uint found_count = 0;

    if (clGetDeviceIDs(platform, type, LIMIT_DEVICES, found, &found_count))
        return count;
    for (size_t i = 0; i < MIN(found_count, LIMIT_DEVICES) && count < LIMIT_DEVICES; i++) {
        size_t place = 0;
        while (place < count && ids[place] != found[i])
            place++;
        if (place == count && query_number(found[i], CL_DEVICE_AVAILABLE))
            ids[count++] = found[i];
    }
    return count;
}

static size_t enumerate(cl_device_id ids[LIMIT_DEVICES])
{
    cl_platform_id platforms[PLATFORM_LIMIT];
    cl_uint platform_count = 0;
    size_t count = 0;

    if (clGetPlatformIDs(PLATFORM_LIMIT, platforms, &platform_count))
        return 0;
    for (size_t i = 0; i < MIN(platform_count, PLATFORM_LIMIT); i++) {
        count = add_devices(platforms[i], CL_DEVICE_TYPE_ALL, ids, count);
        count = add_devices(platforms[i], CL_DEVICE_TYPE_CUSTOM, ids, count);
    }
    return count;
}

size_t device_list(struct device_info *infos, size_t capacity)
{
    cl_device_id ids[LIMIT_DEVICES];
    size_t count = enumerate(ids);

    for (size_t i = 0; i < MIN(count, capacity); i++)
        describe(ids[i], &infos[i]);
    return count;
}

cl_command_queue device_new_queue(const struct device *device, struct error *error)
{
    cl_int status;
    cl_command_queue queue =
        clCreateCommandQueue(device->context, device->id, CL_QUEUE_PROFILING_ENABLE, &status);

    return opencl_check(status, "making a queue", error) ? queue : NULL;
}

bool device_is_sound(const struct device *device, cl_command_queue queue)
{
    const cl_uint sent = 0x600d;
    cl_uint received = 0;
    cl_mem memory = clCreateBuffer(device->context, CL_MEM_READ_WRITE, sizeof sent, NULL, NULL);

    if (!memory)
        return false;
    bool is_sound =
        !clEnqueueWriteBuffer(queue, memory, CL_TRUE, 0, sizeof sent, &sent, 0, NULL, NULL) &&
        !clEnqueueReadBuffer(queue, memory, CL_TRUE, 0, sizeof sent, &received, 0, NULL, NULL);
    clReleaseMemObject(memory);
    return is_sound && received == sent;
}

static bool start(struct device *device, const char *cache_dir, struct error *error)
{
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                          (cl_context_properties)platform_of(device->id), 0};
    cl_int status;

    device->context = clCreateContext(properties, 1, &device->id, NULL, NULL, &status);
    return opencl_check(status, "making a context", error) &&
           (device->compute = device_new_queue(device, error)) &&
           (device->programs = programs_open(cache_dir, error));
}

/* The variable makes a card run the kernels of an older one. */
static int nvidia_capability(cl_device_id id)
{
    const char *limit = getenv("HCD_NVIDIA_CAPABILITY");
    long most = limit ? strtol(limit, NULL, 10) : 0;

    if (!has_extension(id, "cl_nv_device_attribute_query"))
        return 0;
    int own = (int)(query_number(id, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) * 10 +
                    query_number(id, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV));
    return most > 0 && most < own ? (int)most : own;
}

struct device *device_open(size_t index, const char *cache_dir, struct error *error)
{
    cl_device_id ids[LIMIT_DEVICES];
    size_t count = enumerate(ids);

    if (index >= count) {
        error_format(error, ERROR_NO_DEVICE, "no OpenCL device %zu among %zu", index, count);
        return NULL;
    }
    struct device *device = calloc(1, sizeof *device);
    if (!device) {
        (void)error_no_memory(error);
        return NULL;
    }
    device->id = ids[index];
    device->type = query_number(device->id, CL_DEVICE_TYPE);
    describe(device->id, &device->info);
    device->nvidia_capability = nvidia_capability(device->id);
    if (start(device, cache_dir, error))
        return device;
    error_format_context(error, "%s", device->info.name);
    device_close(device);
    return NULL;
}

void device_close(struct device *device)
{
    if (!device)
        return;
    if (device->compute) {
        mailbox_close(device);
        clFinish(device->compute);
        clReleaseCommandQueue(device->compute);
    }
    if (device->scratch.memory)
        clReleaseMemObject(device->scratch.memory);
    if (device->crew)
        clReleaseMemObject(device->crew);
    programs_close(device->programs);
    if (device->context)
        clReleaseContext(device->context);
    free(device);
}
