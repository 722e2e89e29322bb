/*
 * The programs that stays use, each with the kernel objects that no stay has at the moment. Those
 * are lent again, which saves making them and keeps their launches from looking cold.
 */
#include "kernels/runtime/program.h"
#include "kernels/stay/holdings.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define LIBRARY_LIMIT 64

struct volume {
    struct list link;
    XXH128_hash_t key; /* 0 for a program that was built elsewhere */
    cl_program handle;
    unsigned borrowers;
    struct list idle; /* loans of kernel objects, to be made again */
};

struct loan {
    struct list link;
    struct volume *volume;
    cl_kernel kernel; /* or NULL for the program alone */
    char name[];
};

static void volume_free(struct workshop *workshop, struct volume *volume)
{
    list_for_each (loan, &volume->idle, struct loan, link) {
        programs_forget_kernel(workshop->device->programs, loan->kernel);
        clReleaseKernel(loan->kernel);
        free(loan);
    }
    clReleaseProgram(volume->handle);
    free(volume);
}

static void shrink(struct workshop *workshop, size_t limit)
{
    struct library *library = &workshop->library;
    struct list surplus;

    list_init(&surplus);
    pthread_mutex_lock(&library->lock);
    list_for_each (volume, &library->volumes, struct volume, link) {
        if (library->count <= limit)
            break;
        if (volume->borrowers > 0)
            continue;
        list_remove(&volume->link);
        list_append(&surplus, &volume->link);
        library->count--;
    }
    pthread_mutex_unlock(&library->lock);
    list_for_each (volume, &surplus, struct volume, link)
        volume_free(workshop, volume);
}

void library_close(struct workshop *workshop)
{
    shrink(workshop, 0);
}

void library_return(struct stay *stay)
{
    struct workshop *workshop = stay->holdings->workshop;

    pthread_mutex_lock(&workshop->library.lock);
    list_for_each (loan, &stay->holdings->loans, struct loan, link) {
        list_remove(&loan->link);
        loan->volume->borrowers--;
        if (loan->kernel)
            list_append(&loan->volume->idle, &loan->link);
        else
            free(loan);
    }
    pthread_mutex_unlock(&workshop->library.lock);
    shrink(workshop, LIBRARY_LIMIT);
}

/* These three are called with the lock. */

static struct volume *find_volume(struct library *library, XXH128_hash_t key, cl_program handle)
{
    list_for_each (volume, &library->volumes, struct volume, link)
        if (handle ? volume->handle == handle : XXH128_isEqual(volume->key, key))
            return volume;
    return NULL;
}

static struct volume *add_volume(struct library *library, XXH128_hash_t key, cl_program handle)
{
    struct volume *volume = malloc(sizeof *volume);

    if (!volume || clRetainProgram(handle)) {
        free(volume);
        return NULL;
    }
    *volume = (struct volume){.key = key, .handle = handle};
    list_init(&volume->idle);
    list_append(&library->volumes, &volume->link);
    library->count++;
    return volume;
}

static struct loan *borrow(struct holdings *holdings, struct volume *volume, const char *name)
{
    struct loan *loan = NULL;

    list_for_each (idle, &volume->idle, struct loan, link)
        if (strcmp(idle->name, name) == 0)
            loan = idle;
    if (loan) {
        list_remove(&loan->link);
    } else {
        if (!(loan = calloc(1, sizeof *loan + strlen(name) + 1)))
            return NULL;
        loan->volume = volume;
        memcpy(loan->name, name, strlen(name) + 1);
    }
    list_append(&holdings->loans, &loan->link);
    volume->borrowers++;
    list_remove(&volume->link);
    list_append(&holdings->workshop->library.volumes, &volume->link);
    return loan;
}

/* Lends the program with that handle, which is added if it is new; or else the one with the key. */
static struct loan *lend(struct stay *stay, XXH128_hash_t key, cl_program handle, const char *name)
{
    struct library *library = &stay->holdings->workshop->library;

    list_for_each (loan, &stay->holdings->loans, struct loan, link)
        if ((handle ? loan->volume->handle == handle : XXH128_isEqual(loan->volume->key, key)) &&
            strcmp(loan->name, name) == 0)
            return loan;
    pthread_mutex_lock(&library->lock);
    struct volume *volume = find_volume(library, key, handle);
    if (!volume && handle)
        volume = add_volume(library, key, handle);
    struct loan *loan = volume ? borrow(stay->holdings, volume, name) : NULL;
    pthread_mutex_unlock(&library->lock);
    return loan;
}

cl_kernel stay_kernel(struct stay *stay, cl_program program, const char *name, struct error *error)
{
    struct loan *loan = lend(stay, (XXH128_hash_t){0}, program, name);
    cl_int status = CL_SUCCESS;

    if (!loan) {
        (void)error_no_memory(error);
        return NULL;
    }
    if (!loan->kernel)
        loan->kernel = clCreateKernel(program, name, &status);
    if (status == CL_INVALID_KERNEL_NAME)
        error_format(error, ERROR_BUILD_FAILED, "the program has no kernel named %s", name);
    else
        opencl_check(status, name, error);
    return loan->kernel;
}

/* Building */

static XXH128_hash_t mix(XXH128_hash_t key, const void *bytes, size_t size)
{
    XXH128_hash_t both[] = {key, XXH3_128bits(bytes, size)};

    return XXH3_128bits(both, sizeof both);
}

static cl_program look_up(struct stay *stay, XXH128_hash_t key)
{
    const struct loan *loan = lend(stay, key, NULL, "");

    return loan ? loan->volume->handle : NULL;
}

/* Takes what came of a compilation. */
static cl_program admit(struct engine_call *call, XXH128_hash_t key, cl_program handle, char *log,
                        struct error *error)
{
    call->launch->was_cold = true;
    if (log) {
        error->code = ERROR_BUILD_FAILED;
        msgpack_sbuffer_clear(&call->answer);
        if (log[0] != '\0')
            msgpack_sbuffer_write(&call->answer, log, MIN(strlen(log), LIMIT_ANSWER_BYTES));
        free(log);
    }
    if (!handle)
        return NULL;
    bool is_lent = lend(call->stay, key, handle, "") || error_no_memory(error);
    clReleaseProgram(handle);
    return is_lent ? handle : NULL;
}

static XXH128_hash_t key_of_text(const char *const *sources, size_t count, const char *options)
{
    XXH128_hash_t key = XXH3_128bits(options, strlen(options));

    for (size_t i = 0; i < count; i++)
        key = mix(key, sources[i], strlen(sources[i]));
    return key;
}

cl_program engine_find(struct engine_call *call, const char *const *sources, size_t count,
                       const char *options)
{
    return look_up(call->stay, key_of_text(sources, count, options ? options : ""));
}

cl_program engine_build(struct engine_call *call, const char *const *sources, size_t count,
                        const char *options, struct error *error)
{
    struct blueprint blueprint = {sources, count, options ? options : "", NULL};
    XXH128_hash_t key = key_of_text(sources, count, blueprint.options);
    cl_program handle = look_up(call->stay, key);
    char *log;

    if (handle)
        return handle;
    handle = program_build(call->stay->device, &blueprint, &log, error);
    return admit(call, key, handle, log, error);
}

cl_program engine_load(struct engine_call *call, const void *bytes, size_t size, bool is_il,
                       const char *options, struct error *error)
{
    struct compilation compilation = {.device = call->stay->device};
    XXH128_hash_t key = key_of_text(NULL, 0, options ? options : "");

    key = mix(mix(key, bytes, size), &is_il, sizeof is_il);
    cl_program handle = look_up(call->stay, key);
    if (handle)
        return handle;
    handle = compile_binary(&compilation, bytes, size, is_il, options, error);
    return admit(call, key, handle, compilation.log, error);
}
