#include "kernels/runtime/compile.h"

#include "kernels/runtime/cache.h"
#include "kernels/runtime/positions.h"

#include <stdlib.h>
#include <string.h>

static bool is_programs_fault(cl_int status)
{
    return status == CL_BUILD_PROGRAM_FAILURE || status == CL_INVALID_BUILD_OPTIONS ||
           status == CL_INVALID_BINARY;
}

static char *read_log(const struct device *device, cl_program handle)
{
    size_t size = 0;

    if (handle)
        clGetProgramBuildInfo(handle, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log && size > 0)
        clGetProgramBuildInfo(handle, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    return log;
}

/* The linker's first line is a heading, so the one after it is taken. */
void compile_quote_log(const char *log, struct error *error)
{
    static const char *const signs[] = {"error: ", "linking: \n", "error"};
    const char *line = log;

    for (size_t i = 0; line == log && i < COUNT_OF(signs); i++)
        line = strstr(log, signs[i]) ? strstr(log, signs[i]) + strlen(signs[i]) : log;
    while (line > log && line[-1] != '\n')
        line--;
    if (log[0] != '\0')
        error_format(error, error->code, "the program does not build: %.*s",
                     (int)strcspn(line, "\n"), line);
}

static void explain(struct compilation *compilation, cl_program handle, struct error *error)
{
    free(compilation->log);
    compilation->log = read_log(compilation->device, handle);
    if (compilation->log)
        compile_quote_log(compilation->log, error);
}

/* Takes a program that was just created with that status, and releases it if it does not build. */
static cl_program build(struct compilation *compilation, cl_program handle, cl_int status,
                        const char *options, struct error *error)
{
    if (status == CL_SUCCESS)
        status = clBuildProgram(handle, 1, &compilation->device->id, options, NULL, NULL);
    if (opencl_check(status, "building a program", error))
        return handle;
    if (is_programs_fault(status))
        explain(compilation, handle, error);
    if (handle)
        clReleaseProgram(handle);
    return NULL;
}

static cl_program from_source(struct compilation *compilation, const struct blueprint *blueprint,
                              struct error *error)
{
    cl_int status;
    cl_program handle = clCreateProgramWithSource(compilation->device->context, blueprint->count,
                                                  (const char **)blueprint->sources, NULL, &status);

    handle = build(compilation, handle, status, blueprint->options, error);
    if (compilation->log && positions_restore(&compilation->log, blueprint))
        compile_quote_log(compilation->log, error);
    return handle;
}

cl_program compile_binary(struct compilation *compilation, const void *bytes, size_t size,
                          bool is_il, const char *options, struct error *error)
{
    const struct device *device = compilation->device;
    const unsigned char *binary = bytes;
    cl_int status;

    /* An older driver lacks the entry, and the loader would jump to nothing. */
    if (is_il && device->info.opencl_version < 210) {
        error_format(error, ERROR_BUILD_FAILED, "the driver of %s takes no intermediate language",
                     device->info.name);
        return NULL;
    }
    cl_program handle = is_il ? clCreateProgramWithIL(device->context, bytes, size, &status)
                              : clCreateProgramWithBinary(device->context, 1, &device->id, &size,
                                                          &binary, NULL, &status);
    if (is_il && (status == CL_INVALID_VALUE || status == CL_INVALID_OPERATION))
        status = CL_INVALID_BINARY;
    return build(compilation, handle, status, options, error);
}

/* The cache holds what the driver made, so that a changed rewrite never meets a stale entry. */
static cl_program from_binary(struct compilation *compilation, const struct blueprint *blueprint,
                              const struct binary *binary, struct error *error)
{
    struct binary rewritten = {0};

    if (!blueprint->rewrite)
        return compile_binary(compilation, binary->bytes, binary->size, false, blueprint->options,
                              error);
    if (binary->bytes)
        rewritten.bytes = blueprint->rewrite(binary->bytes, binary->size, &rewritten.size);
    if (!rewritten.bytes) {
        error_format(error, ERROR_DEVICE_FAILED, "the driver's binary cannot be rewritten");
        return NULL;
    }
    cl_program handle = compile_binary(compilation, rewritten.bytes, rewritten.size, false,
                                       blueprint->options, error);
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

static cl_program from_cache(struct compilation *compilation, const struct blueprint *blueprint,
                             const char *path)
{
    struct binary binary;
    struct error ignored;

    if (!cache_load(path, &binary))
        return NULL;
    cl_program handle = from_binary(compilation, blueprint, &binary, &ignored);
    free(binary.bytes);
    free(compilation->log);
    compilation->log = NULL;
    compilation->was_loaded = handle;
    return handle;
}

cl_program compile_source(struct compilation *compilation, const struct blueprint *blueprint,
                          struct error *error)
{
    const char *folder = compilation->cache_dir;
    char path[PATH_MAX];
    bool is_cached = folder && cache_path(path, folder, &compilation->device->info, blueprint);
    cl_program handle = is_cached ? from_cache(compilation, blueprint, path) : NULL;

    if (handle)
        return handle;
    handle = from_source(compilation, blueprint, error);
    if (!handle || (!is_cached && !blueprint->rewrite))
        return handle;

    struct binary binary = extract_binary(handle);
    if (is_cached && binary.bytes)
        cache_store(path, &binary);
    if (blueprint->rewrite) {
        clReleaseProgram(handle);
        handle = from_binary(compilation, blueprint, &binary, error);
    }
    free(binary.bytes);
    return handle;
}
