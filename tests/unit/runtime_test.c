/* The program cache and the pool of device memory, on the first device. */
#include "kernels/launch.h"
#include "kernels/runtime/pool.h"
#include "kernels/runtime/positions.h"
#include "kernels/runtime/program.h"
#include "tests/unit/fleet_rig.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char source[] = "kernel void store(global int *word) { *word = VALUE; }";

static struct device *open_device(const char *cache_dir)
{
    struct error error;
    struct device *device = device_open(0, cache_dir, &error);

    if (!device)
        fail_msg("%s", error.message);
    return device;
}

/* What the program's kernel stores. */
static int run_program(struct device *device, const struct recipe *recipe, bool *was_cold)
{
    struct launch launch = {.device = device, .scratch_bytes = sizeof(int)};
    struct error error;
    double seconds;
    int value = 0;

    struct program *program = program_get(device, recipe, &error);
    assert_non_null(program);
    struct scratch *scratch = launch_scratch(&launch, sizeof value, &error);
    assert_non_null(scratch);
    assert_true(launch_kernel(&launch, program_kernel(program, "store", &error),
                              &(struct grid){{1}, {1}}, &ARG(scratch->memory), 1, &error));
    assert_true(launch_read(&launch, scratch->memory, 0, sizeof value, &value, &error));
    assert_true(launch_finish(&launch, &seconds, &error));
    *was_cold = launch.was_cold;
    return value;
}

/* Runs a program twice on a newly opened device, and tells whether it came from the disk. */
static bool is_loaded(const char *cache_dir, int value)
{
    struct device *device = open_device(cache_dir);
    struct recipe recipe = {.sources = {source}};
    uint64_t built;
    uint64_t loaded;
    bool was_cold;

    text_append(recipe.options, sizeof recipe.options, "-DVALUE=%d", value);
    assert_int_equal(run_program(device, &recipe, &was_cold), value);
    assert_true(was_cold);
    assert_int_equal(run_program(device, &recipe, &was_cold), value);
    assert_false(was_cold);
    programs_count(device->programs, &built, &loaded);
    assert_int_equal(built + loaded, 1);
    device_close(device);
    return loaded;
}

static void test_a_damaged_entry_is_rebuilt(void **state)
{
    char folder[PATH_MAX] = "";
    char pattern[PATH_MAX] = "";
    glob_t entries;

    text_append(folder, sizeof folder, "%s/new/programs", (char *)*state);
    text_append(pattern, sizeof pattern, "%s/*", folder);
    assert_false(is_loaded(folder, 7));
    assert_true(is_loaded(folder, 7));
    assert_int_equal(glob(pattern, 0, NULL, &entries), 0);
    assert_int_equal(entries.gl_pathc, 1);

    int fd = open(entries.gl_pathv[0], O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(fd, "damage", 6, 100), 6);
    close(fd);
    assert_false(is_loaded(folder, 7));
    assert_int_equal(truncate(entries.gl_pathv[0], 3), 0);
    assert_false(is_loaded(folder, 7));
    assert_true(is_loaded(folder, 7));
    assert_false(is_loaded(folder, 8));
    assert_false(is_loaded("/dev/null/unwritable", 7));
    globfree(&entries);
}

static char *copy_binary(const char *binary, size_t size, size_t *new_size)
{
    char *copy = malloc(size);

    *new_size = size;
    return copy ? memcpy(copy, binary, size) : NULL;
}

static void test_failures_are_explained_and_remembered(void **state)
{
    struct device *device = open_device(NULL);
    struct recipe broken = {.sources = {source}, .options = "-DVALUE=undeclared"};
    struct recipe rewritten = {.sources = {source}, .options = "-DVALUE=7", .rewrite = copy_binary};
    struct error error;
    bool was_cold;

    (void)state;
    for (int i = 0; i < 2; i++) {
        error = (struct error){0};
        assert_null(program_get(device, &broken, &error));
        assert_non_null(strstr(error.message, "undeclared"));
    }
    assert_int_equal(run_program(device, &rewritten, &was_cold), 7);
    struct program *program = program_get(device, &rewritten, &error);
    assert_null(program_kernel(program, "absent", &error));
    assert_null(program_find_proven(device, &rewritten));
    program_prove(program);
    assert_ptr_equal(program_find_proven(device, &rewritten), program);
    program_reject(program, &(struct error){ERROR_DEVICE_FAILED, "wrong answer"});
    assert_null(program_find_proven(device, &rewritten));
    assert_null(program_get(device, &rewritten, &error));
    assert_string_equal(error.message, "wrong answer");
    device_close(device);
}

static void test_idle_blocks_and_scratch_memory_give_way(void **state)
{
    struct device *device = open_device(NULL);
    struct launch launch = {.device = device};
    struct error error;
    struct pool pool;

    (void)state;
    device->info.memory_bytes = 8 * MIB;
    pool_init(&pool, device, device->compute, 0, false);
    pool_give(&pool, pool_take(&pool, 6 * MIB, &error));
    struct allocation *block = pool_take(&pool, 6 * MIB, &error);
    assert_false(block->is_new);
    assert_int_equal(pool_allow_scratch(&pool, 4 * MIB), 2 * MIB);
    pool_give(&pool, block);

    launch.scratch_bytes = pool_allow_scratch(&pool, 4 * MIB);
    assert_int_equal(pool.held_bytes, 0);
    assert_null(launch_scratch(&launch, 4 * MIB + 1, &error));
    assert_non_null(launch_scratch(&launch, 4 * MIB, &error));
    pool_give(&pool, pool_take(&pool, 4 * MIB, &error));
    assert_int_equal(device->scratch.bytes, 4 * MIB);
    pool_give(&pool, pool_take(&pool, 5 * MIB, &error));
    assert_int_equal(pool.held_bytes + device->scratch.bytes, 5 * MIB);
    pool_trim(&pool);
    device_close(device);
}

static void test_idle_buffers_become_svm_up_to_the_bound(void **state)
{
    struct device *device = open_device(NULL);
    struct allocation *blocks[3];
    struct error error;
    struct pool pool;

    (void)state;
    if (!device->info.has_svm) {
        device_close(device);
        skip();
    }
    pool_init(&pool, device, device->compute, 5 * MIB, false);
    for (uint64_t round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            blocks[i] = pool_take(&pool, 2 * MIB, &error);
        assert_int_equal(pool.used_bytes[MEMORY_SVM], round * 4 * MIB);
        assert_int_equal(pool.held_bytes, 6 * MIB);
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            pool_give(&pool, blocks[i]);
        pool_grow(&pool, 0.02); /* a mere gap between jobs */
        assert_int_equal(pool.svm_bytes, round * 4 * MIB);
        while (pool_wants_growth(&pool))
            pool_grow(&pool, 1);
    }
    pool_trim(&pool);
    assert_int_equal(pool.svm_bytes, 0);

    /* A short pause will do for a small buffer, though a large one was given back later. */
    pool_init(&pool, device, device->compute, GIB, false);
    pool_give(&pool, pool_take(&pool, 2 * MIB, &error));
    pool_give(&pool, pool_take(&pool, 64 * MIB, &error));
    pool_grow(&pool, 0.2);
    assert_int_equal(pool.svm_bytes, 2 * MIB);
    pool_trim(&pool);
    device_close(device);
}

static void test_clearing_reaches_past_its_first_piece(void **state)
{
    const size_t bytes = GIB + 2 * sizeof(cl_uint), first = GIB - sizeof(cl_uint);
    struct device *device = open_device(NULL);
    cl_uint words[] = {1, 2, 3, 4}, expected[] = {0, 0, 0, 4};

    (void)state;
    if (device->info.max_allocation < first + sizeof words) {
        device_close(device);
        skip();
    }
    cl_mem memory = clCreateBuffer(device->context, 0, first + sizeof words, NULL, NULL);
    assert_false(clEnqueueWriteBuffer(device->compute, memory, CL_TRUE, first, sizeof words, words,
                                      0, NULL, NULL));
    assert_false(opencl_clear(device->compute, memory, bytes));
    assert_false(clEnqueueReadBuffer(device->compute, memory, CL_TRUE, first, sizeof words, words,
                                     0, NULL, NULL));
    assert_memory_equal(words, expected, sizeof words);
    clReleaseMemObject(memory);
    device_close(device);
}

static void test_nvidias_log_gets_the_lines_of_directives(void **state)
{
    const char *sources[] = {"int a;\n#line 1 \"mine.cl\"\n", "\nfloat a;\n"};
    char *log = strdup("(): Warning\n<kernel>:4:7: error\n<kernel>:1:5: note\n");

    (void)state;
    assert_true(positions_restore(&log, &(struct blueprint){sources, COUNT_OF(sources), "", NULL}));
    assert_string_equal(log, "(): Warning\nmine.cl:2:7: error\n<kernel>:1:5: note\n");
    free(log);
}

int main(void)
{
    char folder[PATH_MAX];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(test_a_damaged_entry_is_rebuilt, folder),
        cmocka_unit_test(test_failures_are_explained_and_remembered),
        cmocka_unit_test(test_nvidias_log_gets_the_lines_of_directives),
        cmocka_unit_test(test_clearing_reaches_past_its_first_piece),
        cmocka_unit_test(test_idle_blocks_and_scratch_memory_give_way),
        cmocka_unit_test(test_idle_buffers_become_svm_up_to_the_bound),
    };

    rig_make_folder(folder);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    rig_remove_folder(folder);
    return failures;
}
