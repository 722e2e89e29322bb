/* One lock guards all the lists and states here. It is never held across a call to the driver. */
#include "kernels/runtime/program.h"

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
    bool is_due, is_building, is_proven;
    bool was_unlucky;     /* it failed, though the driver found no fault with it */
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

/* A binary may not say what its kernels' arguments are. The drivers have caches of their own. */
static bool is_cacheable(const struct blueprint *blueprint)
{
    return !strstr(blueprint->options, "-cl-kernel-arg-info");
}

cl_program program_build(struct device *device, const struct blueprint *blueprint, char **log,
                         struct error *error)
{
    struct programs *programs = device->programs;
    struct compilation compilation = {
        .device = device, .cache_dir = is_cacheable(blueprint) ? programs->cache_dir : NULL};
    cl_program handle = compile_source(&compilation, blueprint, error);

    if (handle && compilation.was_loaded)
        programs->loaded++;
    else if (handle)
        programs->built++;
    *log = compilation.log;
    return handle;
}

static cl_program build(struct device *device, const struct recipe *recipe, bool *is_faulty,
                        struct error *error)
{
    struct blueprint blueprint = {recipe->sources, 0, recipe->options, recipe->rewrite};
    char *log;

    while (blueprint.count < PROGRAM_SOURCES && recipe->sources[blueprint.count])
        blueprint.count++;
    cl_program handle = program_build(device, &blueprint, &log, error);
    *is_faulty = log;
    free(log);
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

static struct program *add_program(struct programs *programs, const struct recipe *recipe)
{
    struct program *program = malloc(sizeof *program);

    if (!program)
        return NULL;
    *program = (struct program){.owner = programs, .recipe = *recipe, .is_due = true};
    list_init(&program->kernels);
    list_append(&programs->all, &program->link);
    return program;
}

/* Called with the lock, which it gives up while it builds. */
static void make_program(struct device *device, struct program *program)
{
    struct programs *programs = device->programs;
    struct error error;
    bool is_faulty;

    program->is_due = false;
    program->is_building = true;
    pthread_mutex_unlock(&programs->lock);
    cl_program handle = build(device, &program->recipe, &is_faulty, &error);
    pthread_mutex_lock(&programs->lock);

    program->handle = handle;
    program->failure = handle ? (struct error){0} : error;
    program->was_unlucky = !handle && !is_faulty;
    program->is_building = false;
    pthread_cond_broadcast(&programs->build_ended);
}

struct program *program_get(struct device *device, const struct recipe *recipe, struct error *error)
{
    struct programs *programs = device->programs;

    pthread_mutex_lock(&programs->lock);
    struct program *program = find_program(programs, recipe);
    if (!program)
        program = add_program(programs, recipe);
    if (program && program->is_due)
        make_program(device, program);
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

void programs_forgive(struct programs *programs)
{
    pthread_mutex_lock(&programs->lock);
    list_for_each (program, &programs->all, struct program, link) {
        program->is_due |= program->was_unlucky;
        program->was_unlucky = false;
    }
    pthread_mutex_unlock(&programs->lock);
}

cl_program program_handle(const struct program *program)
{
    return program->handle;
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

void program_prove(struct program *program)
{
    pthread_mutex_lock(&program->owner->lock);
    program->is_proven = true;
    pthread_mutex_unlock(&program->owner->lock);
}

struct program *program_find_proven(struct device *device, const struct recipe *recipe)
{
    pthread_mutex_lock(&device->programs->lock);
    struct program *program = find_program(device->programs, recipe);
    if (program && !program->is_proven)
        program = NULL;
    pthread_mutex_unlock(&device->programs->lock);
    return program;
}

void program_reject(struct program *program, const struct error *reason)
{
    pthread_mutex_lock(&program->owner->lock);
    program->is_proven = false;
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

void programs_forget_kernel(struct programs *programs, cl_kernel kernel)
{
    struct shape *shape;
    struct shape *next;

    pthread_mutex_lock(&programs->lock);
    HASH_ITER (hh, programs->shapes, shape, next) {
        if (shape->key.kernel != kernel)
            continue;
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see that the head moves on */
        HASH_DEL(programs->shapes, shape);
        free(shape);
    }
    pthread_mutex_unlock(&programs->lock);
}

void programs_count(struct programs *programs, uint64_t *built, uint64_t *loaded)
{
    *built = programs->built;
    *loaded = programs->loaded;
}

const char *programs_cache_dir(const struct programs *programs)
{
    return programs->cache_dir;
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
