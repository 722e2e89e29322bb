/* The workers' life cycle, with real processes. Each test's state is a temporary folder. */
#include "tests/unit/fleet_rig.h"

#include "daemon/worker/link.h"
#include "proto/text.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define NO_TASK ((struct order){0})

static void copy_through_device(struct rig *rig, const struct shared *from, const struct shared *to)
{
    struct block block = {1, from->size};
    struct transfer transfers[] = {transfer_run(true, from, block, from->size),
                                   transfer_run(false, to, block, to->size)};

    memset(to->values, 0, to->size);
    rig_run(rig, NO_TASK, transfers, COUNT_OF(transfers));
    assert_memory_equal(to->values, from->values, from->size);
}

static void assert_open_fails(struct rig *rig, const char *words)
{
    struct error error;

    assert_false(rig_try_open(rig, &error));
    if (!strstr(error.message, words))
        fail_msg("\"%s\" does not say \"%s\"", error.message, words);
}

static void test_devices_keep_their_names_when_others_are_left_out(void **state)
{
    struct rig all = {.only = RIG_ALL_DEVICES, .mode = MEMORY_AUTO, .cache_dir = *state};
    struct rig last = all;

    rig_open(&all);
    last.only = fleet_size(all.fleet) - 1;
    rig_open(&last);
    assert_int_equal(fleet_size(last.fleet), 1);
    assert_string_equal(fleet_info(last.fleet, 0)->id, fleet_info(all.fleet, last.only)->id);
    assert_string_equal(fleet_identity(last.fleet, 0), fleet_identity(all.fleet, last.only));
    for (int a = 0; a < fleet_size(all.fleet); a++) {
        const struct device_info *info = fleet_info(all.fleet, a);

        if (strcmp(info->platform, "Oclgrind") == 0)
            assert_int_equal(info->class, CLASS_DSP);
        for (int b = 0; b < a; b++) {
            assert_string_not_equal(info->id, fleet_info(all.fleet, b)->id);
            assert_string_not_equal(fleet_identity(all.fleet, a), fleet_identity(all.fleet, b));
        }
    }
    rig_close(&last);
    rig_close(&all);
}

static void test_a_killed_worker_is_reaped_and_replaced(void **state)
{
    struct rig rig = {.mode = MEMORY_BUFFER, .cache_dir = *state};
    int descriptors = count_descriptors(getpid());
    struct shared from = shared_new(100, 1);
    struct shared to = shared_new(100, 0);

    rig_open(&rig);
    copy_through_device(&rig, &from, &to);
    const struct worker_status *status = fleet_status(rig.fleet, 0);
    int pid = status->pid;
    kill(pid, SIGKILL);
    fleet_send(rig.fleet, 0, &NO_TASK, NULL);
    rig_await(&rig, rig.downs == 1);
    assert_true(kill(pid, 0) < 0 && errno == ESRCH);
    assert_non_null(strstr(status->last_failure, "signal 9"));
    assert_false(rig.is_failing);
    assert_int_equal(status->bytes[MEMORY_BUFFER], 0);

    fleet_send(rig.fleet, 0, &NO_TASK, NULL);
    rig_await(&rig, rig.ups == 2);
    assert_int_equal(status->restarts, 1);
    copy_through_device(&rig, &from, &to);
    shared_free(&rig, &from);
    shared_free(&rig, &to);
    rig_close(&rig);
    assert_int_equal(count_descriptors(getpid()), descriptors);
}

static void test_a_worker_outlives_an_interrupt_and_stops_when_told(void **state)
{
    struct rig rig = {.mode = MEMORY_AUTO, .cache_dir = *state};

    rig_open(&rig);
    kill(fleet_status(rig.fleet, 0)->pid, SIGINT);
    kill(fleet_status(rig.fleet, 0)->pid, SIGPIPE);
    rig_run(&rig, NO_TASK, NULL, 0);

    fleet_stop_worker(rig.fleet, 0);
    uv_run(&rig.loop, UV_RUN_DEFAULT);
    assert_int_equal(rig.downs, 1);
    fleet_start_worker(rig.fleet, 0);
    rig_await(&rig, rig.ups == 2);

    fleet_stop_worker(rig.fleet, 0);
    fleet_start_worker(rig.fleet, 0);
    rig_await(&rig, rig.ups == 3);
    assert_int_equal(rig.downs, 2);
    assert_int_equal(fleet_status(rig.fleet, 0)->restarts, 0);
    rig_run(&rig, NO_TASK, NULL, 0);
    rig_close(&rig);
}

/* The worker is stopped, so it cannot merely notice that its link has closed. */
static void test_a_worker_dies_with_the_daemon(void **state)
{
    int status;

    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (fork() == 0) {
        struct rig rig = {.mode = MEMORY_AUTO, .cache_dir = *state};

        rig_open(&rig);
        _exit(kill(fleet_status(rig.fleet, 0)->pid, SIGSTOP) != 0);
    }
    int killed = 0;
    while (wait(&status) > 0)
        killed += WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    assert_int_equal(killed, 1);
}

static void test_a_worker_that_cannot_start_is_failing_until_it_can(void **state)
{
    char program[PATH_MAX] = "";
    struct rig rig = {.mode = MEMORY_AUTO, .program = program, .cache_dir = *state};
    struct error error;

    text_append(program, sizeof program, "%s/worker", rig.cache_dir);
    assert_int_equal(symlink(HCD_WORKER_PATH, program), 0);
    assert_true(rig_try_open(&rig, &error));
    unlink(program);
    rig_await(&rig, rig.downs == 1);
    assert_non_null(strstr(rig.reason.message, "no such file"));
    assert_false(rig.is_failing);

    assert_int_equal(symlink("/bin/false", program), 0);
    rig_await(&rig, rig.is_failing);
    assert_string_equal(rig.reason.message, "the worker exited with status 1");
    assert_int_equal(rig.ups, 0);

    unlink(program);
    assert_int_equal(symlink(HCD_WORKER_PATH, program), 0);
    rig_await(&rig, rig.ups == 1);
    rig_run(&rig, NO_TASK, NULL, 0);
    rig_close(&rig);
}

static void test_opening_says_what_is_missing(void **state)
{
    const char *vendors = getenv("OCL_ICD_VENDORS");
    char *saved = vendors ? strdup(vendors) : NULL;
    char empty[PATH_MAX] = "";

    assert_open_fails(&(struct rig){.program = "/nowhere/hcd-worker"}, "/nowhere/hcd-worker");
    assert_open_fails(&(struct rig){.only = LIMIT_DEVICES, .cache_dir = *state}, "leaves out all");

    text_append(empty, sizeof empty, "%s/XXXXXX", (char *)*state);
    setenv("OCL_ICD_VENDORS", mkdtemp(empty), 1);
    assert_open_fails(&(struct rig){0}, "pocl-opencl-icd");
    if (saved)
        setenv("OCL_ICD_VENDORS", saved, 1);
    else
        unsetenv("OCL_ICD_VENDORS");
    free(saved);
}

/* Opens a fleet on a script that greets as `build`, sends one more message, and exits. */
static void assert_impostor_fails(const char *folder, struct phrase build, enum link_kind kind,
                                  const void *body, const char *words)
{
    char program[PATH_MAX] = "";
    char bytes[4 * KIB];
    struct channel channel;
    struct error error;
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    channel_init(&channel, ends[0]);
    link_send(&channel, LINK_HELLO, &build);
    link_send(&channel, kind, body);
    assert_int_equal(channel_flush(&channel, &error), CHANNEL_OK);
    ssize_t size = read(ends[1], bytes, sizeof bytes);
    channel_close(&channel);
    close(ends[1]);

    text_append(program, sizeof program, "%s/impostor", folder);
    int script = open(program, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0700);
    dprintf(script, "#!/bin/sh\nprintf '");
    for (ssize_t i = 0; i < size; i++)
        dprintf(script, "\\%03o", (unsigned char)bytes[i]);
    dprintf(script, "' >&%d\n", LINK_FD);
    close(script);
    assert_open_fails(&(struct rig){.program = program}, words);
}

static void test_what_a_worker_says_is_checked(void **state)
{
    struct device_info info = {.class = CLASS_COUNT};
    struct report report = {.compute.seconds = NAN};
    struct error failure;

    assert_impostor_fails(*state, (struct phrase){"0.0.1"}, LINK_TRIM, NULL, "of build 0.0.1");
    assert_impostor_fails(*state, link_build(), LINK_DEVICE, &info, "invalid message");
    assert_impostor_fails(*state, link_build(), LINK_REPORT, &report, "invalid message");
    memset(&failure, '\033', sizeof failure);
    assert_impostor_fails(*state, link_build(), LINK_FAILED, &failure, "devices: ???");
}

int main(void)
{
    char folder[PATH_MAX];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(test_devices_keep_their_names_when_others_are_left_out, folder),
        cmocka_unit_test_prestate(test_a_killed_worker_is_reaped_and_replaced, folder),
        cmocka_unit_test_prestate(test_a_worker_outlives_an_interrupt_and_stops_when_told, folder),
        cmocka_unit_test_prestate(test_a_worker_dies_with_the_daemon, folder),
        cmocka_unit_test_prestate(test_a_worker_that_cannot_start_is_failing_until_it_can, folder),
        cmocka_unit_test_prestate(test_opening_says_what_is_missing, folder),
        cmocka_unit_test_prestate(test_what_a_worker_says_is_checked, folder),
    };

    rig_make_folder(folder);
    rig_add_oclgrind(folder);
    setenv("POCL_DEVICES", "pthread pthread", 0); /* two that only their order tells apart */
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    rig_remove_folder(folder);
    return failures;
}
