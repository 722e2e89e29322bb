/* One lock guards all the lists and states here. It is never held across a call to the driver. */
#include "kernels/runtime/program.h"

#include "kernels/runtime/cache.h"
#include "proto/list.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define HASH_FUNCTION(key, length, hash) ((hash) = (unsigned)XXH3_64bits(key, length))
#include <uthash.h>

#define WIDE_GRID 65535
#define KERNEL_NAME_BYTES 64

struct programs {
    pthread_mutex_t lock;
    pthread_cond_t build_ended;
    struct list all;
    struct shape *shapes;
    char *cache_dir;
    atomic_uint built, loaded;
};

struct program {
    struct list link;
    struct programs *owner;
    struct recipe recipe;
    bool is_building;
    struct error failure; /* ERROR_NONE while it is usable */
    cl_program handle;
    struct list kernels;
};

struct kernel {
    struct list link;
    cl_kernel handle;
    char name[];
};

/* A way in which a kernel has been launched. */
struct shape {
    struct shape_key {
        cl_kernel kernel;
        size_t local[3];
        size_t is_wide;
    } key;
    UT_hash_handle hh;
};

/* Quotes the build log from the line of its first error. */
static void explain_build(const struct device *device, cl_program handle, struct error *error)
{
    size_t size = 0;

    clGetProgramBuildInfo(handle, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (!log)
        return;
    clGetProgramBuildInfo(handle, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    char *line = strstr(log, "error");
    while (line && line > log && line[-1] != '\n')
        line--;
    for (char *end = log; (end = strchr(end, '\n'));)
        *end = ' ';
    error_format(error, error->code, "%s: %s", error->message, line ? line : log);
    free(log);
}

/* Releases the program if it does not build. */
static cl_program compile(const struct device *device, cl_program handle, const char *options,
                          struct error *error)
{
    cl_int status = clBuildProgram(handle, 1, &device->id, options, NULL, NULL);

    if (opencl_check(status, "building a program", error))
        return handle;
    explain_build(device, handle, error);
    clReleaseProgram(handle);
    return NULL;
}

static cl_program from_source(const struct device *device, const struct recipe *recipe,
                              struct error *error)
{
    const char *sources[PROGRAM_SOURCES];
    cl_uint count = 0;
    cl_int status;

    for (; count < PROGRAM_SOURCES && recipe->sources[count]; count++)
        sources[count] = recipe->sources[count];
    cl_program handle = clCreateProgramWithSource(device->context, count, sources, NULL, &status);
    if (!opencl_check(status, "reading a program", error))
        return NULL;
    return compile(device, handle, recipe->options, error);
}

static cl_program load(const struct device *device, const struct binary *binary,
                       const char *options, struct error *error)
{
    const unsigned char *bytes = (const unsigned char *)binary->bytes;
    cl_int status;
    cl_program handle = clCreateProgramWithBinary(device->context, 1, &device->id, &binary->size,
                                                  &bytes, NULL, &status);

    if (!opencl_check(status, "loading a program", error))
        return NULL;
    return compile(device, handle, options, error);
}

/* The cache holds what the driver made, so that a changed rewrite never meets a stale entry. */
static cl_program from_binary(const struct device *device, const struct recipe *recipe,
                              const struct binary *binary, struct error *error)
{
    struct binary rewritten = {0};

    if (!recipe->rewrite)
        return load(device, binary, recipe->options, error);
    if (binary->bytes)
        rewritten.bytes = recipe->rewrite(binary->bytes, binary->size, &rewritten.size);
    if (!rewritten.bytes) {
        error_format(error, ERROR_DEVICE_FAILED, "the driver's binary cannot be rewritten");
        return NULL;
    }
    cl_program handle = load(device, &rewritten, recipe->options, error);
    free(rewritten.bytes);
    return handle;
}

/* Without bytes if the driver gives none. */
static struct binary extract_binary(cl_program handle)
{
    struct binary binary = {0};

    clGetProgramInfo(handle, CL_PROGRAM_BINARY_SIZES, sizeof binary.size, &binary.size, NULL);
    if (binary.size > 0 && (binary.bytes = calloc(binary.size + 1, 1)) &&
        !clGetProgramInfo(handle, CL_PROGRAM_BINARIES, sizeof binary.bytes, &binary.bytes, NULL))
        return binary;
    free(binary.bytes);
    return (struct binary){0};
}

static cl_program build(const struct device *device, const struct recipe *recipe,
                        struct error *error)
{
    const char *folder = device->programs->cache_dir;
    char path[PATH_MAX];
    bool is_cached = folder && cache_path(path, folder, &device->info, recipe);
    struct binary binary;
    cl_program handle;

    if (is_cached && cache_load(path, &binary)) {
        handle = from_binary(device, recipe, &binary, error);
        free(binary.bytes);
        if (handle) {
            device->programs->loaded++;
            return handle;
        }
    }
    handle = from_source(device, recipe, error);
    if (!handle)
        return NULL;
    device->programs->built++;
    if (!is_cached && !recipe->rewrite)
        return handle;

    binary = extract_binary(handle);
    if (is_cached && binary.bytes)
        cache_store(path, &binary);
    if (recipe->rewrite) {
        clReleaseProgram(handle);
        handle = from_binary(device, recipe, &binary, error);
    }
    free(binary.bytes);
    return handle;
}

static struct program *find_program(struct programs *programs, const struct recipe *recipe)
{
    list_for_each (program, &programs->all, struct program, link)
        if (memcmp(program->recipe.sources, recipe->sources, sizeof recipe->sources) == 0 &&
            strcmp(program->recipe.options, recipe->options) == 0)
            return program;
    return NULL;
}

/* Called with the lock, which it gives up while it builds. */
static struct program *add_program(struct device *device, const struct recipe *recipe)
{
    struct programs *programs = device->programs;
    struct program *program = malloc(sizeof *program);
    struct error error;

    if (!program)
        return NULL;
    *program = (struct program){.owner = programs, .recipe = *recipe, .is_building = true};
    list_init(&program->kernels);
    list_append(&programs->all, &program->link);

    pthread_mutex_unlock(&programs->lock);
    cl_program handle = build(device, recipe, &error);
    pthread_mutex_lock(&programs->lock);

    program->handle = handle;
    if (!handle)
        program->failure = error;
    program->is_building = false;
    pthread_cond_broadcast(&programs->build_ended);
    return program;
}

struct program *program_get(struct device *device, const struct recipe *recipe, struct error *error)
{
    struct programs *programs = device->programs;

    pthread_mutex_lock(&programs->lock);
    struct program *program = find_program(programs, recipe);
    if (!program)
        program = add_program(device, recipe);
    while (program && program->is_building)
        pthread_cond_wait(&programs->build_ended, &programs->lock);
    if (!program) {
        (void)error_no_memory(error);
    } else if (program->failure.code != ERROR_NONE) {
        *error = program->failure;
        program = NULL;
    }
    pthread_mutex_unlock(&programs->lock);
    return program;
}

static cl_kernel find_kernel(struct program *program, const char *name)
{
    cl_kernel handle = NULL;

    pthread_mutex_lock(&program->owner->lock);
    list_for_each (kernel, &program->kernels, struct kernel, link)
        if (!handle && strcmp(kernel->name, name) == 0)
            handle = kernel->handle;
    pthread_mutex_unlock(&program->owner->lock);
    return handle;
}

/* Two threads may each add the same kernel. The first in the list then serves from there on. */
static bool add_kernel(struct program *program, const char *name, struct error *error)
{
    struct kernel *kernel = malloc(sizeof *kernel + strlen(name) + 1);
    cl_int status;

    if (!kernel)
        return error_no_memory(error);
    memcpy(kernel->name, name, strlen(name) + 1);
    kernel->handle = clCreateKernel(program->handle, name, &status);
    if (!opencl_check(status, name, error)) {
        free(kernel);
        return false;
    }
    pthread_mutex_lock(&program->owner->lock);
    list_append(&program->kernels, &kernel->link);
    pthread_mutex_unlock(&program->owner->lock);
    return true;
}

cl_kernel program_kernel(struct program *program, const char *name, struct error *error)
{
    cl_kernel handle = find_kernel(program, name);

    if (!handle && add_kernel(program, name, error))
        handle = find_kernel(program, name);
    return handle;
}

cl_kernel kernel_clone(cl_kernel kernel, struct error *error)
{
    char name[KERNEL_NAME_BYTES];
    cl_program program;
    cl_kernel clone = NULL;
    cl_int status = clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);

    if (status == CL_SUCCESS)
        status = clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof(cl_program), &program, NULL);
    if (status == CL_SUCCESS)
        clone = clCreateKernel(program, name, &status);
    return opencl_check(status, "cloning a kernel", error) ? clone : NULL;
}

void program_reject(struct program *program, const struct error *reason)
{
    pthread_mutex_lock(&program->owner->lock);
    program->failure = *reason;
    if (reason->code == ERROR_NONE)
        program->failure.code = ERROR_DEVICE_FAILED;
    pthread_mutex_unlock(&program->owner->lock);
}

bool programs_note_launch(struct programs *programs, cl_kernel kernel, const size_t global[3],
                          const size_t local[3])
{
    struct shape_key key = {
        .kernel = kernel,
        .local = {local[0], local[1], local[2]},
        .is_wide = MAX(global[0], MAX(global[1], global[2])) >= WIDE_GRID,
    };
    struct shape *shape;

    pthread_mutex_lock(&programs->lock);
    HASH_FIND(hh, programs->shapes, &key, sizeof key, shape);
    bool is_first = !shape;
    if (is_first && (shape = malloc(sizeof *shape))) {
        shape->key = key;
        HASH_ADD(hh, programs->shapes, key, sizeof key, shape);
    }
    pthread_mutex_unlock(&programs->lock);
    return is_first;
}

void programs_count(struct programs *programs, uint64_t *built, uint64_t *loaded)
{
    *built = programs->built;
    *loaded = programs->loaded;
}

struct programs *programs_open(const char *cache_dir, struct error *error)
{
    struct programs *programs = calloc(1, sizeof *programs);

    if (!programs || (cache_dir && !(programs->cache_dir = strdup(cache_dir)))) {
        free(programs);
        (void)error_no_memory(error);
        return NULL;
    }
    pthread_mutex_init(&programs->lock, NULL);
    pthread_cond_init(&programs->build_ended, NULL);
    list_init(&programs->all);
    return programs;
}

void programs_close(struct programs *programs)
{
    if (!programs)
        return;
    list_for_each (program, &programs->all, struct program, link) {
        list_for_each (kernel, &program->kernels, struct kernel, link) {
            clReleaseKernel(kernel->handle);
            free(kernel);
        }
        if (program->handle)
            clReleaseProgram(program->handle);
        free(program);
    }
    struct shape *shape = programs->shapes;
    HASH_CLEAR(hh, programs->shapes);
    for (struct shape *next; shape; shape = next) {
        next = shape->hh.next;
        free(shape);
    }
    pthread_cond_destroy(&programs->build_ended);
    pthread_mutex_destroy(&programs->lock);
    free(programs->cache_dir);
    free(programs);
}
