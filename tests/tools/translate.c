/* Translates C++ for OpenCL or SPIR-V as a sandbox would for some driver, to test any target. */
#include "kernels/user/text.h"
#include "kernels/user/toolchain.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool translate(struct kernel_brief *brief, const char *target, struct error *error)
{
    struct translation translation = {.source = kernel_source(brief),
                                      .size = brief->source_size,
                                      .is_spirv = kernel_source(brief)[0] == 0x03,
                                      .options = "",
                                      .target = strcmp(target, "ptx") == 0    ? TARGET_PTX
                                                : strcmp(target, "spir") == 0 ? TARGET_SPIR
                                                                              : TARGET_SPIRV,
                                      .address_bits = 64,
                                      .has_generic_pointers = true};
    char *text = NULL;
    struct binary result;

    if (!translation.is_spirv) {
        if (!(translation.source = text = kernel_text(brief, error)))
            return false;
        translation.size = strlen(text);
    }

    bool succeeded = toolchain_translate(&translation, &result, error);
    if (succeeded)
        fwrite(result.bytes, 1, result.size, stdout);
    fputs(translation.log ? translation.log : "", stderr);
    free(translation.log);
    free(result.bytes);
    free(text);
    return succeeded;
}

int main(int argc, char **argv)
{
    struct kernel_brief *brief = calloc(1, kernel_brief_size(1, KERNEL_MOST_SOURCE_BYTES));
    struct error error = {.message = "usage: translate ptx|spir|spir-v <PROGRAM >RESULT"};
    bool succeeded = brief && argc == 2;

    if (succeeded) {
        brief->param_count = 1;
        brief->params[0].has_address = true;
        brief->source_size = fread(&brief->params[1], 1, KERNEL_MOST_SOURCE_BYTES, stdin);
        succeeded = translate(brief, argv[1], &error);
    }
    if (!succeeded)
        fprintf(stderr, "%s\n", error.message);
    free(brief);
    return !succeeded;
}
