/*
 * LLVM reads the bitcode of its earlier versions but not of later ones. So what a driver or another
 * tool must read comes from the oldest tool that is installed, and the newest does the reading.
 */
#include "kernels/user/toolchain.h"

#include "kernels/user/retarget.h"
#include "kernels/user/tool.h"
#include "proto/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_ARGUMENTS 96

/* For where a tool does not take "-". */
#define STANDARD_INPUT "/proc/self/fd/0"

/* The driver compiles PTX for the card itself. This is old enough for any that it supports. */
#define PTX_TARGET "-target nvptx64-nvidia-nvcl -march=sm_50"

struct command {
    struct tool tool;
    char line[2 * KIB];
};

static bool begin(struct command *command, const char *name, bool wants_newest, struct error *error)
{
    command->line[0] = '\0';
    return tool_find(name, wants_newest, &command->tool) ||
           error_set(error, ERROR_BUILD_FAILED,
                     "the driver does not take this language, and %s, which would translate it, "
                     "is not installed",
                     name);
}

#define add(command, ...) text_append((command)->line, sizeof(command)->line, " " __VA_ARGS__)

static bool finish(struct command *command, struct translation *translation, struct binary *data,
                   struct error *error)
{
    const char *arguments[MOST_ARGUMENTS + 1] = {command->tool.path};
    size_t count = 1;
    char *rest;

    for (char *word = strtok_r(command->line, " ", &rest); word;
         word = strtok_r(NULL, " ", &rest)) {
        if (count == MOST_ARGUMENTS)
            return error_set(error, ERROR_BUILD_FAILED, "there are too many options");
        arguments[count++] = word;
    }
    return tool_filter(&command->tool, arguments, data, &translation->log, error);
}

/* libclc has OpenCL's built-in functions for NVIDIA's cards. */
static bool add_ptx_target(struct command *command, struct error *error)
{
    static const char *const places[] = {"/usr/lib/clc/nvptx64--nvidiacl.bc",
                                         "/usr/lib64/clc/nvptx64--nvidiacl.bc",
                                         "/usr/share/clc/nvptx64--nvidiacl.bc"};

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (access(places[i], R_OK) == 0) {
            add(command, PTX_TARGET " -Wno-linker-warnings -O2 -S");
            add(command, "-Xclang -mlink-builtin-bitcode -Xclang %s", places[i]);
            return true;
        }
    }
    return error_set(error, ERROR_BUILD_FAILED,
                     "NVIDIA's driver does not take this language, and libclc, which Clang needs "
                     "to translate it, is not installed");
}

static bool compile(struct translation *translation, struct binary *data, struct error *error)
{
    struct command clang;

    if (!begin(&clang, "clang", false, error))
        return false;
    add(&clang, "-x clcpp -cl-std=clc++2021 -cl-kernel-arg-info -fno-color-diagnostics");

    /* More optimisation makes integer types that SPIR-V lacks, and the driver optimises too. */
    add(&clang, "-target spir%s -O1 -c -emit-llvm", translation->address_bits == 64 ? "64" : "");
    if (clang.tool.version == 15 || clang.tool.version == 16)
        add(&clang, "-Xclang -no-opaque-pointers");

    /* Drivers lack many built-in functions for generic pointers, so prefer the others. */
    add(&clang, "-cl-no-stdinc -Xclang -finclude-default-header");
    add(&clang, "-D__opencl_c_named_address_space_builtins");
    if (!translation->has_generic_pointers)
        add(&clang, "-Xclang -cl-ext=-__opencl_c_generic_address_space,-__opencl_c_pipes,"
                    "-__opencl_c_device_enqueue");
    add(&clang, "%s - -o -", translation->options);
    return finish(&clang, translation, data, error);
}

static bool convert(struct translation *translation, bool is_to_spirv, struct binary *data,
                    struct error *error)
{
    struct command translator;

    if (!begin(&translator, "llvm-spirv", is_to_spirv, error))
        return false;
    add(&translator, "%s " STANDARD_INPUT " -o -",
        is_to_spirv ? "" : "-r --spirv-target-env=CL1.2");
    return finish(&translator, translation, data, error);
}

static bool run_clang(struct translation *translation, const char *line, bool makes_ptx,
                      struct binary *data, struct error *error)
{
    struct command clang;

    if (!begin(&clang, "clang", true, error))
        return false;
    add(&clang, "-w %s -o -", line);
    return (!makes_ptx || add_ptx_target(&clang, error)) &&
           finish(&clang, translation, data, error);
}

/* Clang links its library only into source, so the module goes into an empty one. */
static bool spir_to_ptx(struct translation *translation, struct binary *data, struct error *error)
{
    if (!run_clang(translation, "-target spir64 -S -emit-llvm -x ir -", false, data, error))
        return false;
    data->size = retarget_to_ptx(data->bytes);
    return run_clang(translation, PTX_TARGET " -c -emit-llvm -x ir -", false, data, error) &&
           run_clang(translation,
                     "-x cl /dev/null -Xclang -mlink-bitcode-file -Xclang " STANDARD_INPUT, true,
                     data, error);
}

/* Capabilities come first after the header, each as two words. */
static bool uses_generic_pointers(const struct binary *spirv)
{
    const uint32_t capability = 2 << 16 | 17, generic_pointer = 38;
    uint32_t words[2];

    for (size_t at = 5 * sizeof *words; at + sizeof words <= spirv->size; at += sizeof words) {
        memcpy(words, spirv->bytes + at, sizeof words);
        if (words[0] != capability || words[1] == generic_pointer)
            return words[0] == capability;
    }
    return false;
}

/* Every way leads through SPIR. */
static bool translate(struct translation *translation, struct binary *data, struct error *error)
{
    if (translation->is_spirv && !translation->has_generic_pointers && uses_generic_pointers(data))
        return error_set(error, ERROR_BUILD_FAILED,
                         "the program has generic pointers, which OpenCL 1.2 devices lack");
    if (translation->is_spirv && translation->target == TARGET_SPIRV)
        return true;
    if (!(translation->is_spirv ? convert(translation, false, data, error)
                                : compile(translation, data, error)))
        return false;
    if (translation->target == TARGET_SPIRV)
        return convert(translation, true, data, error);
    return translation->target == TARGET_SPIR || spir_to_ptx(translation, data, error);
}

bool toolchain_translate(struct translation *translation, struct binary *result,
                         struct error *error)
{
    *result = (struct binary){calloc(1, translation->size + 1), translation->size};
    if (!result->bytes)
        return error_no_memory(error);
    memcpy(result->bytes, translation->source, translation->size);
    if (translate(translation, result, error))
        return true;
    free(result->bytes);
    *result = (struct binary){0};
    return false;
}
