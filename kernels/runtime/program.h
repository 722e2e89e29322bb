/* Programs: each is built once for a device, and cached in memory and on disk. Thread-safe. */
#pragma once

#include "kernels/runtime/compile.h"

#define PROGRAM_SOURCES 10
#define PROGRAM_OPTION_BYTES 256

/* Two recipes with the same source pointers and options are the same program. */
struct recipe {
    const char *sources[PROGRAM_SOURCES]; /* embedded .cl files, joined in order; the rest NULL */
    char options[PROGRAM_OPTION_BYTES];
    /* Optional: turns the driver's binary into a malloc'd one to load instead. NULL fails. */
    char *(*rewrite)(const char *binary, size_t size, size_t *new_size);
};

struct program;

/* Builds if need be; quick otherwise. A failure is remembered. The device owns the program. */
struct program *program_get(struct device *device, const struct recipe *recipe,
                            struct error *error);

/* Forgets the failures that were no fault of the program, such as a lack of memory. */
void programs_forgive(struct programs *programs);

/* For stay_kernel. */
cl_program program_handle(const struct program *program);

/* Builds a program that is the caller's to keep. `*log` is that of struct compilation. */
cl_program program_build(struct device *device, const struct blueprint *blueprint, char **log,
                         struct error *error);

/*
 * A kernel of the program, which owns it. Arguments are not thread-safe: a kernel belongs to its
 * launcher's `prepare` until that first returns, and to the launching thread from then on.
 */
cl_kernel program_kernel(struct program *program, const char *name, struct error *error);

/* Another object for the same kernel, with arguments of its own, for the caller to release. */
cl_kernel kernel_clone(cl_kernel kernel, struct error *error);

/* Notes that a program has passed its self-test. */
void program_prove(struct program *program);

/* NULL unless it has. Never builds. */
struct program *program_find_proven(struct device *device, const struct recipe *recipe);

/* Bars a program that failed its self-test: program_get reports `reason` from now on. */
void program_reject(struct program *program, const struct error *reason);

/*
 * Whether this is the kernel's first launch in this shape. Drivers finish compiling then, and PoCL
 * does so again for each work-group size and for grids of 65535 or more.
 */
bool programs_note_launch(struct programs *programs, cl_kernel kernel, const size_t global[3],
                          const size_t local[3]);

/* For a kernel that is about to be released. */
void programs_forget_kernel(struct programs *programs, cl_kernel kernel);

/* How many programs were built from source, and how many came from the disk. */
void programs_count(struct programs *programs, uint64_t *built, uint64_t *loaded);

/* Where binaries are kept, or NULL. */
const char *programs_cache_dir(const struct programs *programs);

/* A device's programs. Binaries are kept in `cache_dir` unless it is NULL. */
struct programs *programs_open(const char *cache_dir, struct error *error);
void programs_close(struct programs *programs);
