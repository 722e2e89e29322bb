/* The store against crashes, damage, lack of space, and folders that it must not use. */
#include "tests/unit/store_rig.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define NONE ((struct store_content){0})
#define PAGE 4096

static void overwrite(struct rig *rig, const char *name, off_t offset, size_t size)
{
    static const char zeros[PAGE];
    char path[400];
    int fd = open(rig_path(rig, path, name), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    assert_int_equal(pwrite(fd, zeros, size, offset), size);
    close(fd);
}

/* The whole of a closed store's database, which is small. */
static struct store_bytes read_database(struct rig *rig)
{
    char path[400];
    int fd = open(rig_path(rig, path, "hcd.db"), O_RDONLY | O_CLOEXEC);
    void *data = (void *)rig_content(rig, MIB, 0).data;
    ssize_t size = read(fd, data, MIB);

    assert_in_range(size, 1, MIB - 1);
    close(fd);
    return (struct store_bytes){data, (size_t)size};
}

static uint64_t size_for(uint64_t id)
{
    return id % 3 ? SMALL : 5 * LARGE;
}

static void acknowledge(void *context, uint64_t id, const struct error *error)
{
    if (error || write(*(int *)context, &id, sizeof id) != sizeof id)
        abort();
}

/* Every job sets the array "last" to bytes that depend on its id. Nothing is waited for. */
static _Noreturn void write_until_killed(struct rig *rig, int fd)
{
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    uv_loop_init(&rig->loop);
    rig_reopen(rig);
    for (;;) {
        struct store_job job = rig_job(rig, NONE);
        struct store_content bytes = rig_content(rig, size_for(job.id), job.id);
        struct store_outcome outcome = rig_outcome(rig, job.id, bytes);

        job.inputs[0] = bytes;
        outcome.array_count = 1;
        outcome.arrays = &(struct store_array){
            .id = 1, .rank = 1, .shape = {(int64_t)job.id}, .order = ORDER_C, .content = bytes};
        assert_true(store_job_submit(rig->store, &job, acknowledge, &fd, &rig->error));
        assert_true(store_job_finish(rig->store, &outcome, NULL, NULL, &rig->error));
        uv_run(&rig->loop, job.id % 4 ? UV_RUN_NOWAIT : UV_RUN_ONCE);
        if (job.id % 16 == 0)
            rig_remove(rig, OWNER, 2);
    }
}

/* Gives the first and last id that were acknowledged. */
static void kill_a_writer(struct rig *rig, int after, uint64_t *first, uint64_t *last)
{
    int fds[2], status;

    assert_int_equal(pipe2(fds, O_CLOEXEC), 0);

    pid_t child = fork();

    assert_true(child >= 0);
    if (child == 0) {
        close(fds[0]);
        write_until_killed(rig, fds[1]);
    }
    close(fds[1]);
    assert_int_equal(read(fds[0], first, sizeof *first), sizeof *first);
    *last = *first;
    for (uint64_t id; read(fds[0], &id, sizeof id) == sizeof id; *last = id) {
        assert_int_equal(id, *last + 1);
        if (--after == 0)
            kill(child, SIGKILL);
    }
    close(fds[0]);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static void kill_9_loses_nothing_acknowledged(void **state)
{
    struct rig *rig = *state;
    struct store_array array = rig_array(rig, "last", rig_content(rig, 1, 1));
    uint64_t first, last = 0;

    array.shape[0] = 1;
    assert_ok(rig_put(rig, &array));
    rig_close(rig);
    for (int round = 0; round < 12; round++) {
        uint64_t highest = (uint64_t)rig_sql(rig, "SELECT max(id) FROM jobs");

        kill_a_writer(rig, 3 + 5 * round, &first, &last);
        assert_true(first > highest);
        rig_reopen(rig);
        for (uint64_t id = first; id <= last; id++) {
            struct store_job job = rig_get(rig, id).job;
            bool is_done = job.state == STORE_DONE;

            assert_int_equal(job.id, id);
            assert_ok(rig_read(rig, is_done ? job.outputs[2].content : job.inputs[0], id));
        }
        assert_ok(rig_read(rig, rig->arrays[0].content, (uint64_t)rig->arrays[0].shape[0]));
        rig_close(rig);
        assert_int_equal(rig->arrays[0].shape[0],
                         rig_sql(rig, "SELECT coalesce(max(id), 1) FROM jobs WHERE state = 1"));
        assert_int_equal(rig_spool_files(rig),
                         rig_sql(rig, "SELECT count(*) FROM blobs WHERE data IS NULL"));
    }
}

static void damaged_spool_files_are_named(void **state)
{
    struct rig *rig = *state;
    char path[400];

    for (uint64_t i = 0; i < 4; i++) {
        struct store_job job = rig_job(rig, rig_content(rig, LARGE, i));

        assert_ok(rig_submit(rig, &job));
    }
    rig_close(rig);
    overwrite(rig, "spool/1.blob", LARGE - 1, 1);
    assert_int_equal(truncate(rig_path(rig, path, "spool/2.blob"), 1000), 0);
    assert_int_equal(unlink(rig_path(rig, path, "spool/3.blob")), 0);
    overwrite(rig, "spool/5.blob", 0, 1);
    overwrite(rig, "spool/5.blob.saved", 0, 1);
    rig_reopen(rig);
    assert_fails(rig_read(rig, rig->jobs[0].inputs[0], 0), ERROR_DATA_LOST,
                 "spool/1.blob: damaged: its checksum");
    assert_fails(rig_read(rig, rig->jobs[1].inputs[0], 1), ERROR_DATA_LOST,
                 "spool/2.blob: damaged: it ends after 1000");
    assert_fails(rig_read(rig, rig->jobs[2].inputs[0], 2), ERROR_DATA_LOST,
                 "spool/3.blob: No such file");
    assert_ok(rig_read(rig, rig->jobs[3].inputs[0], 3));
    assert_int_equal(access(rig_path(rig, path, "spool/5.blob"), F_OK), -1);
    assert_int_equal(access(rig_path(rig, path, "spool/5.blob.saved"), F_OK), 0);
}

static void restore_database(struct rig *rig, struct store_bytes image)
{
    char path[400];
    int fd = open(rig_path(rig, path, "hcd.db"), O_WRONLY | O_TRUNC | O_CLOEXEC);

    assert_int_equal(write(fd, image.data, image.size), image.size);
    close(fd);
    unlink(rig_path(rig, path, "hcd.db-wal"));
}

static bool is_named_as_damaged(struct error error)
{
    if (error.code != ERROR_NONE)
        rig_check_error(error, ERROR_DATA_LOST, "hcd.db is damaged");
    return error.code != ERROR_NONE;
}

static void any_zeroed_page_is_harmless_or_named(void **state)
{
    struct rig *rig = *state;
    struct store_job job = rig_job(rig, rig_content(rig, 3 * PAGE, 1));
    struct store_array array = rig_array(rig, "A", rig_content(rig, LARGE, 2));
    int noticed = 0;

    job.document = (struct store_bytes){rig_content(rig, 3 * PAGE, 3).data, 3 * PAGE};
    assert_ok(rig_submit(rig, &job));
    assert_ok(rig_put(rig, &array));
    rig_close(rig);

    struct store_bytes image = read_database(rig);

    for (size_t offset = 0; offset < image.size; offset += PAGE) {
        restore_database(rig, image);
        overwrite(rig, "hcd.db", (off_t)offset, PAGE);
        if (rig_try_open(rig)) {
            struct store_job next = rig_job(rig, rig_content(rig, SMALL, 4));

            assert_true(rig->job_count == 1 && rig->array_count == 1);
            assert_ok(rig_read(rig, array.content, 2));
            noticed += is_named_as_damaged(rig_get(rig, job.id).error);
            noticed += is_named_as_damaged(rig_read(rig, job.inputs[0], 1).error);
            noticed += is_named_as_damaged(rig_submit(rig, &next).error);
            rig_close(rig);
        } else {
            noticed += is_named_as_damaged(rig->error);
        }
        assert_int_equal(rig_spool_files(rig), 1);
    }
    assert_true(noticed >= 12);
}

static void a_damaged_document_is_replayed_as_lost(void **state)
{
    struct rig *rig = *state;
    struct store_job job = rig_job(rig, NONE);

    assert_ok(rig_submit(rig, &job));
    rig_close(rig);
    rig_sql(rig, "UPDATE jobs SET document = x'00'");
    rig_reopen(rig);
    assert_string_equal(rig->replayed, "data_lost;");
    assert_int_equal(rig->jobs[0].document.size, 0);
}

/* Submits until the store refuses, and gives how many it took. */
static size_t fill(struct rig *rig, uint64_t size, const char *cause)
{
    struct store_content input = rig_content(rig, size, 1);

    for (size_t count = 0; count < 1000; count++) {
        struct store_job job = rig_job(rig, input);
        struct answer answer = rig_submit(rig, &job);

        if (answer.error.code != ERROR_NONE) {
            assert_fails(answer, ERROR_STORE_FAILED, cause);
            return count;
        }
    }
    fail_msg("nothing was refused");
    return 0;
}

static void a_full_store_refuses_and_drops_nothing(void **state)
{
    struct rig *rig = *state;

    rig->options.max_bytes = MIB;
    rig_reopen(rig);

    size_t large = fill(rig, 300 * KIB, "the store is full");
    size_t small = fill(rig, 4 * KIB, "store_size is 1");
    struct store_array array = rig_array(rig, "A", rig_content(rig, 8 * KIB, 1));
    struct store_usage usage = store_usage(rig->store);

    assert_true(large == 3 && small > 0);
    assert_in_range(usage.database_bytes + usage.spool_bytes, MIB - 8 * KIB, MIB + 8 * KIB);
    assert_fails(rig_put(rig, &array), ERROR_STORE_FAILED, "the store is full");
    rig_reopen(rig);
    assert_int_equal(rig->job_count, large + small);

    struct store_outcome outcome = rig_outcome(rig, 1, rig_content(rig, 100 * KIB, 2));

    assert_ok(rig_finish(rig, &outcome));
    assert_int_equal(fill(rig, 150 * KIB, "the store is full"), 1);
}

static void limit_file_size(rlim_t bytes)
{
    struct rlimit limit;

    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = MIN(bytes, limit.rlim_max);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static void a_full_disk_refuses_with_the_cause(void **state)
{
    struct rig *rig = *state;
    struct store_outcome outcome = rig_outcome(rig, 2, rig_content(rig, 2 * MIB, 2));

    signal(SIGXFSZ, SIG_IGN);
    limit_file_size(MIB);
    assert_int_equal(fill(rig, 2 * MIB, "File too large"), 0);

    size_t count = fill(rig, 32 * KIB, "File too large");

    assert_true(count > 0);
    assert_ok(rig_read(rig, rig_get(rig, 2).job.inputs[0], 1));
    assert_fails(rig_finish(rig, &outcome), ERROR_STORE_FAILED, "cannot write 2");
    assert_int_equal(rig_spool_files(rig), 0);
    limit_file_size(RLIM_INFINITY);
    assert_ok(rig_finish(rig, &outcome));
    rig_reopen(rig);
    assert_int_equal(rig->job_count, count - 1);
    assert_ok(rig_read(rig, rig_get(rig, 2).job.outputs[2].content, 2));
}

static void refuse_untouched(struct rig *rig, const char *sql, const char *cause)
{
    rig_close(rig);
    rig_sql(rig, sql);
    overwrite(rig, "spool/7.blob", 0, 1);

    struct store_bytes before = read_database(rig);

    assert_false(rig_try_open(rig));
    assert_fails(*rig, ERROR_STORE_FAILED, cause);

    struct store_bytes after = read_database(rig);

    assert_int_equal(after.size, before.size);
    assert_memory_equal(after.data, before.data, before.size);
    assert_int_equal(rig_spool_files(rig), 1);
}

static void a_newer_format_is_refused_untouched(void **state)
{
    refuse_untouched(*state, "PRAGMA user_version = 99", "format 99, from a newer hcd");
}

static void another_programs_database_is_refused_untouched(void **state)
{
    refuse_untouched(*state, "PRAGMA application_id = 0", "not a database of hcd");
}

static void the_folder_is_locked_and_private(void **state)
{
    struct rig *rig = *state;
    struct stat status;

    assert_null(store_open(&rig->loop, &rig->options, &rig->error));
    assert_fails(*rig, ERROR_EXISTS, "another hcd is using the state folder");
    rig_close(rig);
    assert_int_equal(chmod(rig->folder, 01777), 0);
    assert_false(rig_try_open(rig));
    assert_fails(*rig, ERROR_DENIED, "is shared");
    assert_int_equal(chmod(rig->folder, 0755), 0);
    rig_reopen(rig);
    assert_int_equal(stat(rig->folder, &status), 0);
    assert_int_equal(status.st_mode & 07777, 0700);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(kill_9_loses_nothing_acknowledged),
        RIG_TEST(damaged_spool_files_are_named),
        RIG_TEST(any_zeroed_page_is_harmless_or_named),
        RIG_TEST(a_damaged_document_is_replayed_as_lost),
        RIG_TEST(a_full_store_refuses_and_drops_nothing),
        RIG_TEST(a_full_disk_refuses_with_the_cause),
        RIG_TEST(a_newer_format_is_refused_untouched),
        RIG_TEST(another_programs_database_is_refused_untouched),
        RIG_TEST(the_folder_is_locked_and_private),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
