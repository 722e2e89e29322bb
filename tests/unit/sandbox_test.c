/* The lives and deaths of sandboxes. */
#include "tests/unit/errand_rig.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char folder[PATH_MAX];
static struct rig rig;
static const struct worker_status *status;

static void open_with(struct rig options)
{
    rig = options;
    rig.mode = MEMORY_AUTO;
    puppets_open(&rig);
    status = fleet_status(rig.fleet, 0);
}

static int open_rig(void **state)
{
    (void)state;
    open_with((struct rig){.cache_dir = folder});
    return 0;
}

static int close_rig(void **state)
{
    (void)state;
    assert_int_equal(status->restarts, 0);
    rig_close(&rig);
    return 0;
}

static int latest_pid(void)
{
    assert_true(status->sandbox_count > 0);
    return status->sandboxes[status->sandbox_count - 1].pid;
}

/* Whether a line of one of the process's files in /proc has that text. */
static bool proc_has(int pid, const char *name, const char *text)
{
    char line[512];
    bool is_found = false;

    snprintf(line, sizeof line, "/proc/%d/%s", pid, name);
    FILE *file = fopen(line, "re");
    while (file && !is_found && fgets(line, sizeof line, file))
        is_found = strstr(line, text);
    if (file)
        fclose(file);
    return is_found;
}

static bool is_alive(int pid)
{
    return proc_has(pid, "status", "VmRSS");
}

/* Returns the sandbox that served it. */
static int serve(uint32_t user)
{
    struct trip trip = {.way = WAY_SANDBOX, .user = user};

    assert_int_equal(trip_make_last(&rig, &trip, ERROR_NONE), 1);
    return latest_pid();
}

static struct trip attempt(enum attempt what, int target)
{
    return (struct trip){.way = WAY_SANDBOX, .script = {ACT_ATTEMPT, what, target, "last words"}};
}

static void a_sandbox_serves_one_user_and_one_stay_at_a_time(void **state)
{
    struct trip open = {.way = WAY_SANDBOX, .user = 1};

    (void)state;
    int first = serve(1);
    assert_int_not_equal(serve(2), first);
    trip_make(&rig, &open, ERROR_NONE);
    assert_int_equal(latest_pid(), first);
    assert_true(status->sandboxes[1].is_busy && !status->sandboxes[0].is_busy);
    assert_int_equal(status->sandboxes[1].user, 1);
    assert_true(status->sandboxes[1].host_bytes > 0);
    assert_int_not_equal(serve(1), first);
    assert_int_equal(status->sandboxes_started, 3);
}

static void few_are_kept_and_none_through_a_drain(void **state)
{
    struct trip open = {.way = WAY_SANDBOX, .user = 1};

    (void)state;
    int oldest = serve(0);
    for (uint32_t user = 1; user <= 4; user++)
        serve(user);
    rig_await(&rig, status->sandbox_count == 4);
    assert_false(is_alive(oldest));

    trip_make(&rig, &open, ERROR_NONE);
    fleet_stop_worker(rig.fleet, 0);
    rig_await(&rig, status->sandbox_count == 1 && rig.downs == 1);
    assert_int_equal(trip_make_last(&rig, &open, ERROR_NONE), 2);
    rig_await(&rig, status->sandbox_count == 0);
}

static void an_idle_one_retires_with_its_temporary_home(void **state)
{
    char link[64];
    char home[PATH_MAX];
    struct trip trip = attempt(TRY_WRITE, 0);

    (void)state;
    open_with((struct rig){.sandbox_idle_seconds = 0.05});
    trip_make(&rig, &trip, ERROR_NONE);
    snprintf(link, sizeof link, "/proc/%d/cwd", latest_pid());
    assert_non_null(realpath(link, home));
    assert_int_equal(trip_make_last(&rig, &trip, ERROR_NONE), 0);
    rig_await(&rig, status->sandbox_count == 0 && access(home, F_OK) != 0);
}

static void outputs_go_with_the_stay_and_inputs_when_forgotten(void **state)
{
    struct shared x = shared_new(1024, 1);
    struct shared y = shared_new(1024, 1);
    struct trip trip = {.way = WAY_SANDBOX,
                        .visits = {visit_of(&x, ACCESS_READ), visit_of(&y, ACCESS_WRITE)}};
    struct trip plain = {.way = WAY_SANDBOX};

    (void)state;
    trip_make(&rig, &trip, ERROR_NONE);
    int pid = latest_pid();
    assert_true(proc_has(pid, "maps", "r--s") && proc_has(pid, "maps", "rw-s"));
    trip_make_last(&rig, &trip, ERROR_NONE);
    trip_make(&rig, &plain, ERROR_NONE);
    assert_true(proc_has(pid, "maps", "r--s") && !proc_has(pid, "maps", "rw-s"));
    shared_free(&rig, &x);
    trip_make(&rig, &plain, ERROR_NONE);
    assert_false(proc_has(pid, "maps", "memfd:test"));
    shared_free(&rig, &y);
}

static void a_stray_write_fails_only_its_job(void **state)
{
    const char *const bodies[] = {"x[x0] = 0;", "y[y0 + 1024] = 0;", "y[1L << 40] = 0;"};
    struct shared x = shared_new(1024, 1);
    struct shared y = shared_new(1024, 0);
    struct trip bystander = {.way = WAY_SANDBOX};
    bool is_host = fleet_info(rig.fleet, 0)->memory_mode == MEMORY_ZERO_COPY;

    (void)state;
    trip_make(&rig, &bystander, ERROR_NONE);
    for (size_t i = is_host ? 0 : 2; i < COUNT_OF(bodies); i++) {
        struct trip trip = {.way = WAY_SANDBOX,
                            .script = {ACT_LAUNCH, 1, 0, ""},
                            .visits = {visit_of(&x, ACCESS_READ), visit_of(&y, ACCESS_WRITE)}};

        snprintf(trip.script.text, sizeof trip.script.text, "kernel void go" GO_ARGUMENTS "{ %s }",
                 bodies[i]);
        trip_make_last(&rig, &trip, ERROR_KERNEL_FAILED);
        assert_mentions(trip.report.error.message, is_host ? "signal 11" : "(-");
        assert_int_equal(status->sandbox_count, 1);
    }
    assert_true(x.values[0] == 1);
    assert_int_equal(trip_make_last(&rig, &bystander, ERROR_NONE), 2);
    shared_free(&rig, &x);
    shared_free(&rig, &y);
}

static void a_crash_comes_with_what_was_printed(void **state)
{
    struct trip trip = attempt(TRY_PRINT, 0);

    (void)state;
    trip_make(&rig, &trip, ERROR_KERNEL_FAILED);
    assert_mentions(trip.report.error.message, "signal 6");
    assert_mentions(trip.log, "last words\nlast words\n");
    trip.script.act = ACT_COUNT; /* the stay does not begin anew */
    trip_make_last(&rig, &trip, ERROR_KERNEL_FAILED);
}

static void a_strangers_kill_has_the_job_run_again(void **state)
{
    (void)state;
    for (int is_between_errands = 0; is_between_errands <= 1; is_between_errands++) {
        struct trip trip = {.way = WAY_SANDBOX};

        trip_make(&rig, &trip, ERROR_NONE);
        trip.script.act = ACT_LINGER;
        if (!is_between_errands)
            trip_start(&rig, &trip);
        kill(latest_pid(), SIGKILL);
        rig_await(&rig, status->sandbox_count == 0);
        if (is_between_errands)
            trip_start(&rig, &trip);
        trip_await(&rig, &trip);
        assert_int_equal(trip.report.outcome, ORDER_REFUSED);
        fleet_end_stay(rig.fleet, 0, trip.stay);
    }
}

static void a_job_is_not_blamed_for_the_one_before(void **state)
{
    struct trip trip = {.way = WAY_SANDBOX};

    (void)state;
    kill(serve(0), SIGALRM); /* before it can hear that the stay has ended */
    trip_start(&rig, &trip);
    trip_await(&rig, &trip);
    assert_int_equal(trip.report.outcome, ORDER_REFUSED);
}

static void an_endless_kernel_is_stopped(void **state)
{
    struct shared x = shared_new(1, 0);
    struct shared y = shared_new(1, 0);
    struct trip trip = {.way = WAY_SANDBOX,
                        .script = {ACT_LAUNCH, 1, 0,
                                   "kernel void go" GO_ARGUMENTS
                                   "{ for (;;) ((volatile global float *)y)[y0] = 1; }"},
                        .visits = {visit_of(&x, ACCESS_READ), visit_of(&y, ACCESS_WRITE)}};

    (void)state;
    if (fleet_info(rig.fleet, 0)->class == CLASS_CPU) {
        trip_start(&rig, &trip);
        rig_await(&rig, y.values[0] == 1);
        fleet_end_stay(rig.fleet, 0, trip.stay);
        trip_await(&rig, &trip);
        assert_int_equal(trip.report.error.code, ERROR_CANCELLED);
        assert_true(trip.report.compute.seconds >= 0.2);
        assert_int_equal(status->sandbox_count, 0);
    }
    shared_free(&rig, &x);
    shared_free(&rig, &y);
}

static void one_that_abuses_the_link_is_killed(void **state)
{
    const enum misdeed misdeeds[] = {SEND_NOISE, SEND_FLOOD, SEND_OVERLONG, SEND_REFUSAL,
                                     SEND_EXIT};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(misdeeds); i++) {
        struct trip trip = attempt(TRY_SEND, misdeeds[i]);

        trip_make_last(&rig, &trip, ERROR_KERNEL_FAILED);
        assert_int_equal(status->sandbox_count, 0);
    }
}

static void one_that_stalls_holds_nobody_up(void **state)
{
    struct trip stalled[] = {attempt(TRY_SEND, SEND_HALF), attempt(TRY_SEND, SEND_NOTHING)};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(stalled); i++) {
        trip_start(&rig, &stalled[i]);
        serve(1);
        assert_false(stalled[i].is_answered);
        fleet_end_stay(rig.fleet, 0, stalled[i].stay);
        trip_await(&rig, &stalled[i]);
        assert_int_equal(stalled[i].report.error.code, ERROR_CANCELLED);
    }
}

static void a_forged_report_is_put_right(void **state)
{
    struct trip trip = attempt(TRY_SEND, SEND_FORGERY);

    (void)state;
    trip_make(&rig, &trip, ERROR_NONE);
    assert_true(trip.report.compute.seconds < 1000 && trip.report.upload.seconds == 0);
    assert_int_equal(trip.report.shelf_bytes, 0);
}

static void what_it_started_dies_with_it(void **state)
{
    struct trip trip = attempt(TRY_FORK, 0);

    (void)state;
    int child = (int)trip_make_last(&rig, &trip, ERROR_NONE);
    assert_true(is_alive(child));
    uint64_t start = uv_hrtime();
    fleet_stop_worker(rig.fleet, 0);
    rig_await(&rig, !is_alive(child));
    assert_true(uv_hrtime() - start < 50e9); /* or it left by itself */
}

static void and_with_the_daemon(void **state)
{
    int ends[2];
    int child = 0;

    (void)state;
    assert_int_equal(pipe(ends), 0);
    pid_t daemon = fork();
    if (daemon == 0) {
        struct trip trip = attempt(TRY_FORK, 0);

        open_rig(NULL);
        child = (int)trip_make_last(&rig, &trip, ERROR_NONE);
        _exit(!is_alive(child) || write(ends[1], &child, sizeof child) < 0);
    }
    close(ends[1]);
    assert_int_equal(read(ends[0], &child, sizeof child), sizeof child);
    close(ends[0]);
    waitpid(daemon, NULL, 0);
    for (int waited_ms = 0; is_alive(child); waited_ms++) {
        assert_true(waited_ms < 20000);
        uv_sleep(1);
    }
}

static void one_that_fills_the_disk_loses_its_cache(void **state)
{
    struct trip trip = attempt(TRY_FILL, 0);
    char ballast[PATH_MAX] = "";

    (void)state;
    if (!getenv("HCD_TEST_FULL"))
        skip();
    trip.user = 99;
    text_append(ballast, sizeof ballast, "%s/users/99/ballast0", folder);
    trip_start(&rig, &trip);
    trip_await(&rig, &trip);
    assert_int_equal(trip.report.outcome, ORDER_REFUSED);
    rig_await(&rig, access(ballast, F_OK) != 0);
}

static void one_that_cannot_start_says_why(void **state)
{
    struct trip trip = {.way = WAY_SANDBOX};
    const char *before = getenv("OCL_ICD_VENDORS");
    char vendors[PATH_MAX];

    (void)state;
    snprintf(vendors, sizeof vendors, "%s", before ? before : "/etc/OpenCL/vendors");
    setenv("OCL_ICD_VENDORS", folder, 1);
    trip_start(&rig, &trip);
    setenv("OCL_ICD_VENDORS", vendors, 1);
    trip_await(&rig, &trip);
    assert_int_equal(trip.report.error.code, ERROR_DEVICE_FAILED);
    assert_mentions(trip.report.error.message, "could not start: OpenCL no longer lists");
}

static void a_second_vendors_driver_works_inside(void **state)
{
    char vendors[PATH_MAX];
    struct shared x = shared_new(8, 1);
    struct shared y = shared_new(8, 0);
    struct trip trip = {.way = WAY_SANDBOX,
                        .script = {ACT_LAUNCH, 8, 0, INCREMENT_SOURCE},
                        .visits = {visit_of(&x, ACCESS_READ), visit_of(&y, ACCESS_WRITE)}};

    (void)state;
    rig_make_folder(vendors);
    rig_add_oclgrind(vendors);
    const char *chosen = getenv("OCL_ICD_VENDORS");
    if (!chosen || strcmp(chosen, vendors) != 0) {
        rig_remove_folder(vendors);
        skip();
    }
    open_with((struct rig){.id = "dsp0", .cache_dir = folder});
    for (trip.way = 0; trip.way < WAY_COUNT; trip.way++) {
        y.values[7] = 0;
        trip_make_last(&rig, &trip, ERROR_NONE);
        assert_true(y.values[7] == 9);
    }
    shared_free(&rig, &x);
    shared_free(&rig, &y);
    rig_close(&rig);
    unsetenv("OCL_ICD_VENDORS");
    rig_remove_folder(vendors);
}

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, open_rig, close_rig)

int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_second_vendors_driver_works_inside),
        RIG_TEST(a_sandbox_serves_one_user_and_one_stay_at_a_time),
        RIG_TEST(few_are_kept_and_none_through_a_drain),
        cmocka_unit_test_teardown(an_idle_one_retires_with_its_temporary_home, close_rig),
        RIG_TEST(outputs_go_with_the_stay_and_inputs_when_forgotten),
        RIG_TEST(a_stray_write_fails_only_its_job),
        RIG_TEST(a_crash_comes_with_what_was_printed),
        RIG_TEST(a_strangers_kill_has_the_job_run_again),
        RIG_TEST(a_job_is_not_blamed_for_the_one_before),
        RIG_TEST(an_endless_kernel_is_stopped),
        RIG_TEST(one_that_abuses_the_link_is_killed),
        RIG_TEST(one_that_stalls_holds_nobody_up),
        RIG_TEST(a_forged_report_is_put_right),
        RIG_TEST(what_it_started_dies_with_it),
        cmocka_unit_test(and_with_the_daemon),
        RIG_TEST(one_that_fills_the_disk_loses_its_cache),
        RIG_TEST(one_that_cannot_start_says_why),
    };

    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    rig_make_folder(folder);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    rig_remove_folder(folder);
    return failures;
}
