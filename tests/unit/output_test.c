/* Output files appear whole or not at all. */
#include "client/formats/array_file.h"
#include "client/formats/output.h"
#include "tests/unit/formats_rig.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    int count = -2; /* "." and ".." */

    if (!folder)
        return -1;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void assert_holds(const char *path, const char *expected)
{
    char text[64];

    rig_load(path, text, sizeof text);
    assert_string_equal(text, expected);
}

static void a_file_changes_only_at_commit(void **state)
{
    int descriptors = count_entries("/proc/self/fd");
    struct output output;
    struct error error;
    struct stat status;

    (void)state;
    rig_save("out", "old", 3);
    assert_int_equal(chmod("out", 0640), 0);
    assert_true(output_open(&output, "out", &error));
    fputs("new", output.stream);
    fflush(output.stream);
    assert_holds("out", "old");
    assert_true(output_commit(&output, &error));
    assert_holds("out", "new");
    assert_int_equal(stat("out", &status), 0);
    assert_int_equal(status.st_mode & ACCESSPERMS, 0640);
    assert_int_equal(count_entries("."), 1);
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
}

static void discarding_leaves_nothing(void **state)
{
    struct output output;
    struct error error;

    (void)state;
    assert_true(output_open(&output, "out", &error));
    fputs("new", output.stream);
    output_discard(&output);
    assert_int_equal(count_entries("."), 0);
}

static void a_failed_rename_leaves_nothing(void **state)
{
    struct output output;
    struct error error;

    (void)state;
    assert_true(output_open(&output, "out", &error));
    assert_int_equal(mkdir("out", 0700), 0);
    assert_false(output_commit(&output, &error));
    assert_string_equal(error.message, "cannot write out: Is a directory");
    assert_int_equal(count_entries("."), 1);
}

/* A limit on file sizes stands in for a full disk. */
static void running_out_of_room_keeps_the_old_file(void **state)
{
    static const char *const paths[] = {"a.npy", "a.mtx", "a.csv"};
    const double value = 1e-310;
    const struct view view = {DTYPE_FLOAT64, 1, 0, {10000}, {0}};
    struct rlimit usual;
    struct error error;

    (void)state;
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        rig_save(paths[i], "old", 3);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){10000, usual.rlim_max});
        bool written = array_file_write(paths[i], &view, &value, NULL, &error);
        setrlimit(RLIMIT_FSIZE, &usual);
        assert_false(written);
        assert_contains(error.message, "File too large");
        assert_holds(paths[i], "old");
        assert_int_equal(count_entries("."), i + 1);
    }
}

static void links_are_written_through(void **state)
{
    struct error error;

    (void)state;
    assert_int_equal(mkdir("folder", 0700), 0);
    assert_int_equal(symlink("folder/second", "first"), 0);
    assert_int_equal(symlink("target", "folder/second"), 0);
    assert_true(output_save("first", "created", 7, &error));
    assert_holds("folder/target", "created");
    assert_true(output_save("first", "replaced", 8, &error));
    assert_holds("folder/target", "replaced");
}

static void a_fifo_is_written_directly(void **state)
{
    struct error error;
    char text[8] = "";

    (void)state;
    assert_int_equal(mkfifo("fifo", 0600), 0);
    assert_true(array_file_check_output("fifo", &error));
    int reader = open("fifo", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    assert_true(output_save("fifo", "data", 4, &error));
    assert_int_equal(read(reader, text, sizeof text - 1), 4);
    assert_string_equal(text, "data");
    close(reader);
}

static void a_descriptor_keeps_its_position(void **state)
{
    int fd = open("log", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    struct error error;
    char path[32];

    (void)state;
    snprintf(path, sizeof path, "/dev/fd/%d", fd);
    assert_int_equal(write(fd, "a", 1), 1);
    assert_true(output_save(path, "b", 1, &error));
    assert_int_equal(write(fd, "c", 1), 1);
    close(fd);
    assert_holds("log", "abc");
}

static void unusable_paths_are_found_early(void **state)
{
    static const char *const cases[][2] = {
        {"out.xls", "unknown format"},
        {"absent/out.npy", "No such file"},
        {"", "No such file"},
        {"folder.npy", "Is a directory"},
        {"loop.npy", "Too many levels"},
        {"file/out.npy", "Not a directory"},
    };
    struct error error;

    (void)state;
    assert_int_equal(mkdir("folder.npy", 0700), 0);
    assert_int_equal(symlink("loop.npy", "loop.npy"), 0);
    rig_save("file", "", 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(array_file_check_output(cases[i][0], &error));
        assert_contains(error.message, cases[i][1]);
    }
    assert_true(array_file_check_output("out.NPY", &error));
    assert_int_equal(count_entries("."), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_file_changes_only_at_commit),
        scratch_test(discarding_leaves_nothing),
        scratch_test(a_failed_rename_leaves_nothing),
        scratch_test(running_out_of_room_keeps_the_old_file),
        scratch_test(links_are_written_through),
        scratch_test(a_fifo_is_written_directly),
        scratch_test(a_descriptor_keeps_its_position),
        scratch_test(unusable_paths_are_found_early),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
