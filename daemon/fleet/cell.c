#include "daemon/fleet/cell.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const passed_prefixes[] = {
    "LD_LIBRARY_PATH=",
    "OCL_ICD_",
    "OPENCL_VENDOR_PATH=",
    "POCL_",
    "OCLGRIND_",
    "RUSTICL_",
    "CUDA_VISIBLE_DEVICES=",
    "CUDA_DEVICE_ORDER=",
    "ROCR_VISIBLE_DEVICES=",
    "GPU_DEVICE_ORDINAL=",
    "HSA_OVERRIDE_GFX_VERSION=",
};

static bool is_passed(const char *variable)
{
    for (size_t i = 0; i < COUNT_OF(passed_prefixes); i++)
        if (strncmp(variable, passed_prefixes[i], strlen(passed_prefixes[i])) == 0)
            return true;
    return false;
}

void cell_environment(char *variables[CELL_VARIABLE_LIMIT])
{
    size_t count = 0;

    variables[count++] = "PATH=/usr/local/bin:/usr/bin:/bin";
#ifdef HCD_SANITIZED
    /* A kernel's crash is no finding, and must show as its signal. */
    variables[count++] = "ASAN_OPTIONS=handle_segv=0:handle_sigbus=0:handle_sigfpe=0:"
                         "detect_leaks=0:use_sigaltstack=0:"
                         "protect_shadow_gap=0:allocator_may_return_null=1";
    variables[count++] = "TSAN_OPTIONS=handle_segv=0:handle_sigbus=0:handle_sigfpe=0:halt_on_error="
                         "1:ignore_noninstrumented_modules=1";
#endif
    for (char **variable = environ; *variable && count < CELL_VARIABLE_LIMIT - 1; variable++)
        if (is_passed(*variable))
            variables[count++] = *variable;
    variables[count] = NULL;
}

int cell_open_output(struct error *error)
{
    int output = memfd_create("hcd-output", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (output >= 0 && ftruncate(output, LIMIT_ANSWER_BYTES) == 0 &&
        fcntl(output, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        return output;
    error_format_errno(error, ERROR_SYSTEM, "making a file for its output");
    if (output >= 0)
        close(output);
    return -1;
}

size_t cell_read_output(int output, char *text)
{
    ssize_t size = pread(output, text, LIMIT_ANSWER_BYTES, 0);

    return size > 0 ? strnlen(text, size) : 0;
}

/* The sandbox shares our position in the file. */
void cell_clear_output(int output)
{
    static char zeros[LIMIT_ANSWER_BYTES];
    off_t size = lseek(output, 0, SEEK_CUR);

    if (size > 0 && pwrite(output, zeros, MIN((size_t)size, sizeof zeros), 0) > 0)
        lseek(output, 0, SEEK_SET);
}

/*
 * Whoever has a descriptor can open the memfd anew through /proc, where Landlock has no say. Only
 * its mode stands in the way, which a sandbox can neither change nor override. We cannot change it
 * either if the memfd belongs to a client of another user, and then it is that client's to set.
 */
int cell_open_for_reading(int memfd, struct error *error)
{
    const mode_t writing = S_IWUSR | S_IWGRP | S_IWOTH;
    char path[64];
    struct stat status;

    if (fstat(memfd, &status) == 0 && status.st_mode & writing)
        fchmod(memfd, status.st_mode & ACCESSPERMS & ~writing);
    snprintf(path, sizeof path, "/proc/self/fd/%d", memfd);
    int fd = (fcntl(memfd, F_GETFL) & O_ACCMODE) == O_RDONLY ? fcntl(memfd, F_DUPFD_CLOEXEC, 0)
                                                             : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        error_format_errno(error, ERROR_SYSTEM, "opening an array for reading");
    return fd;
}
