#include "kernels/user/build.h"

#include "kernels/runtime/program.h"
#include "kernels/user/text.h"
#include "kernels/user/toolchain.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static bool device_lists(const struct device *device, cl_device_info list, const char *word)
{
    char text[16 * KIB] = "";

    clGetDeviceInfo(device->id, list, sizeof text - 1, text, NULL);
    return strstr(text, word);
}

static bool choose_target(const struct device *device, enum target *target, struct error *error)
{
    if (device->info.opencl_version >= 210 && device_lists(device, CL_DEVICE_IL_VERSION, "SPIR-V"))
        *target = TARGET_SPIRV;
    else if (device->nvidia_capability > 0)
        *target = TARGET_PTX;
    else if (device_lists(device, CL_DEVICE_EXTENSIONS, "cl_khr_spir"))
        *target = TARGET_SPIR;
    else
        return error_set(error, ERROR_BUILD_FAILED,
                         "the driver of %s takes only OpenCL C: it has neither SPIR-V nor SPIR",
                         device->info.id);
    return true;
}

static bool cached_path(const struct device *device, const struct translation *translation,
                        char path[PATH_MAX])
{
    const char *folder = programs_cache_dir(device->programs);
    XXH128_hash_t hash = XXH3_128bits(translation->source, translation->size);
    struct phrase name;

    snprintf(name.text, sizeof name.text, "translated %016" PRIx64 "%016" PRIx64, hash.high64,
             hash.low64);
    struct blueprint blueprint = {(const char *[]){name.text}, 1, translation->options, NULL};
    return folder && cache_path(path, folder, &device->info, &blueprint);
}

static bool translate(struct engine_call *call, struct translation *translation,
                      struct binary *binary, struct error *error)
{
    char path[PATH_MAX];
    bool is_cached = cached_path(call->stay->device, translation, path);

    if (is_cached && cache_load(path, binary))
        return true;
    if (toolchain_translate(translation, binary, error)) {
        if (is_cached)
            cache_store(path, binary);
        return true;
    }
    if (translation->log) {
        compile_quote_log(translation->log, error);
        if (!translation->has_generic_pointers)
            error_format_context(error, "on %s, which lacks the generic pointers that classes need",
                                 call->stay->device->info.id);
        msgpack_sbuffer_write(&call->answer, translation->log,
                              MIN(strlen(translation->log), LIMIT_ANSWER_BYTES));
    }
    free(translation->log);
    return false;
}

static cl_program build_ahead_of_driver(struct engine_call *call, const char *source, size_t size,
                                        struct error *error)
{
    static const char *const load_options[] = {[TARGET_SPIRV] = "-cl-kernel-arg-info",
                                               [TARGET_SPIR] = "-x spir -spir-std=1.2",
                                               [TARGET_PTX] = ""};
    const struct kernel_brief *brief = call->brief;
    struct translation translation = {.source = source,
                                      .size = size,
                                      .is_spirv = brief->language == LANGUAGE_SPIRV,
                                      .options = brief->options,
                                      .address_bits = call->stay->device->info.address_bits,
                                      .has_generic_pointers =
                                          call->stay->device->info.opencl_version >= 200};
    struct binary binary;

    if (!choose_target(call->stay->device, &translation.target, error) ||
        !translate(call, &translation, &binary, error))
        return NULL;

    cl_program program =
        engine_load(call, binary.bytes, binary.size, translation.target == TARGET_SPIRV,
                    load_options[translation.target], error);
    free(binary.bytes);
    return program;
}

static cl_program build_text(struct engine_call *call, const char *text, struct error *error)
{
    const struct kernel_brief *brief = call->brief;
    bool is_cxx = brief->language == LANGUAGE_CXX;
    char options[sizeof brief->options + 64];

    if (is_cxx && !device_lists(call->stay->device, CL_DEVICE_EXTENSIONS, "cl_ext_cxx_for_opencl"))
        return build_ahead_of_driver(call, text, strlen(text), error);
    snprintf(options, sizeof options, "-cl-kernel-arg-info %s %s", is_cxx ? "-cl-std=CLC++" : "",
             brief->options);
    return engine_build(call, &text, 1, options, error);
}

cl_program kernel_build(struct engine_call *call, struct error *error)
{
    const struct kernel_brief *brief = call->brief;

    if (brief->language == LANGUAGE_BINARY)
        return engine_load(call, kernel_source(brief), brief->source_size, false, brief->options,
                           error);
    if (brief->language == LANGUAGE_SPIRV)
        return build_ahead_of_driver(call, kernel_source(brief), brief->source_size, error);

    char *text = kernel_text(brief, error);
    cl_program program = text ? build_text(call, text, error) : NULL;
    free(text);
    return program;
}
