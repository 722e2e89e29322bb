/* What the tests of the file formats share: a scratch folder and seeded random numbers. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define assert_contains(text, part)                      \
    do {                                                 \
        if (!strstr(text, part))                         \
            fail_msg("\"%s\" lacks \"%s\"", text, part); \
    } while (0)

/* SplitMix64. */
static inline uint64_t rig_random(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* A cmocka set-up that makes an empty folder the current one. */
static inline int rig_enter_scratch(void **state)
{
    char *folder = strdup(P_tmpdir "/hcd-formats-XXXXXX");

    *state = folder;
    return folder && mkdtemp(folder) ? chdir(folder) : -1;
}

static inline int rig_remove(const char *path, const struct stat *status, int kind,
                             struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

static inline int rig_leave_scratch(void **state)
{
    int result = chdir("/") == 0 ? nftw(*state, rig_remove, 8, FTW_DEPTH | FTW_PHYS) : -1;

    free(*state);
    return result;
}

#define scratch_test(test) \
    cmocka_unit_test_setup_teardown(test, rig_enter_scratch, rig_leave_scratch)

static inline void rig_save(const char *path, const void *bytes, size_t size)
{
    unlink(path); /* rewriting a file in place makes some file systems wait for the disk */
    FILE *stream = fopen(path, "wbe");

    assert_non_null(stream);
    assert_int_equal(fwrite(bytes, 1, size, stream), size);
    assert_int_equal(fclose(stream), 0);
}

/* Reads a file that is shorter than `size`, terminates it, and returns its length. */
static inline size_t rig_load(const char *path, char *bytes, size_t size)
{
    FILE *stream = fopen(path, "rbe");

    assert_non_null(stream);
    size_t length = fread(bytes, 1, size - 1, stream);
    assert_true(feof(stream));
    fclose(stream);
    bytes[length] = '\0';
    return length;
}
