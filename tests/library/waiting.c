/* Asynchronous calls, threads, fork, and the daemon's death. A lease holds a job back at will. */
#include "tests/library/rig.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 6

/* A call that cannot finish until the lease is released. */
struct held_call {
    struct hcd_array *array;
    struct hcd_lease *lease;
    struct hcd_call *call;
};

static struct held_call hold_call(struct hcd *hcd)
{
    struct held_call held = {.array = rig_array(hcd, 100, 100, 1)};
    struct hcd_view view = hcd_array_view(held.array);
    struct hcd_job *job = rig_job(view, view);

    held.lease = hcd_acquire(view, HCD_UPDATE, NULL);
    held.call = hcd_start_run(hcd, job, NULL, NULL);
    hcd_job_free(job);
    assert_true(held.lease && held.call);
    return held;
}

static bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms) == 1;
}

static void waiting_times_out_and_goes_on(void **state)
{
    struct held_call held = hold_call(*state);
    struct hcd_progress progress;
    struct hcd_error error;
    struct hcd_call *next;

    assert_refused(hcd_finish(held.call, 0, NULL, &error), HCD_PENDING, "");
    assert_refused(hcd_finish(held.call, 0.02, NULL, &error), HCD_PENDING, "");
    assert_refused(hcd_next(*state, 0.02, &next, &error), HCD_PENDING, "");
    assert_ok(hcd_call_progress(held.call, &progress, &error));
    assert_true(progress.state == HCD_STATE_QUEUED && progress.waiting[0]);
    assert_ok(hcd_release(held.lease, &error));
    assert_ok(hcd_next(*state, HCD_FOREVER, &next, &error));
    assert_ptr_equal(next, held.call);
    assert_ok(hcd_call_progress(held.call, &progress, &error));
    assert_int_equal(progress.state, HCD_STATE_DONE);
    assert_ok(hcd_finish(held.call, 0, NULL, &error));
    hcd_array_close(held.array);
}

static void calls_are_cancelled_or_abandoned(void **state)
{
    size_t arrays = rig_count_arrays(*state);
    struct held_call cancelled = hold_call(*state), abandoned = hold_call(*state);
    struct held_call finished = hold_call(*state);
    struct hcd_error error;
    struct hcd_call *next;

    assert_ok(hcd_call_cancel(cancelled.call, &error));
    assert_refused(hcd_finish(cancelled.call, HCD_FOREVER, NULL, &error), HCD_CANCELLED, "");
    hcd_abandon(abandoned.call);
    assert_ok(hcd_release(cancelled.lease, &error));
    assert_ok(hcd_release(abandoned.lease, &error));
    assert_ok(hcd_release(finished.lease, &error));
    assert_ok(hcd_next(*state, HCD_FOREVER, &next, &error));
    assert_ptr_equal(next, finished.call);
    hcd_abandon(next);
    hcd_array_close(cancelled.array);
    hcd_array_close(abandoned.array);
    hcd_array_close(finished.array);
    assert_int_equal(rig_count_arrays(*state), arrays);
}

/* Requests and replies both far outgrow the socket, and none is collected until all are started. */
static void flood(struct hcd *hcd, int64_t n, int count)
{
    struct hcd_view a = rig_matrix(n, 2, 1), b = rig_matrix(2, n, 2), c = rig_matrix(n, n, 0);
    struct hcd_job *job = rig_job(a, b);
    int fd = hcd_descriptor(hcd, NULL);
    int *answers = test_calloc(count, sizeof *answers);
    struct hcd_error error;

    hcd_job_number(job, "beta", 0);
    hcd_job_update(job, "c", c);
    for (int i = 0; i < count; i++)
        assert_non_null(hcd_start_run(hcd, job, &answers[i], &error));
    for (int left = count; left > 0 && is_readable(fd, -1);) {
        struct hcd_call *call;

        for (; hcd_next(hcd, 0, &call, NULL) == HCD_OK; left--) {
            ++*(int *)hcd_call_context(call);
            *rig_at(c, 0, 0) = -1;
            assert_ok(hcd_finish(call, 0, NULL, &error));
        }
    }
    assert_true(rig_is_product(a, b, 1, c));
    for (int i = 0; i < count; i++)
        assert_int_equal(answers[i], 1);
    assert_false(is_readable(fd, 0));
    hcd_job_free(job);
    test_free(answers);
    free(a.data);
    free(b.data);
    free(c.data);
}

static void an_event_loop_survives_back_pressure(void **state)
{
    flood(*state, 90, 1000);
    flood(*state, 4, 10000);
    flood(*state, 100, 100);
}

static void a_forked_child_gets_errors(void **state)
{
    struct held_call held = hold_call(*state);
    struct hcd_error error;
    int status;
    pid_t child = fork();

    if (child == 0) {
        bool refused = hcd_request(*state, "status", NULL, 0, NULL, &error) == HCD_DISCONNECTED &&
                       strstr(error.message, "fork") &&
                       hcd_finish(held.call, HCD_FOREVER, NULL, NULL) == HCD_DISCONNECTED &&
                       hcd_release(held.lease, NULL) == HCD_DISCONNECTED;

        hcd_array_close(held.array);
        hcd_close(*state);
        _exit(!refused || hcd_request(hcd_connect(NULL, NULL), "status", NULL, 0, NULL, NULL));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_ok(hcd_release(held.lease, &error));
    assert_ok(hcd_finish(held.call, HCD_FOREVER, NULL, &error));
    hcd_array_close(held.array);
}

int run_waiting_tests(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(waiting_times_out_and_goes_on),
        RIG_TEST(calls_are_cancelled_or_abandoned),
        RIG_TEST(an_event_loop_survives_back_pressure),
        RIG_TEST(a_forked_child_gets_errors),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Threads. cmocka's assertions belong to the main one. */

struct waiter {
    pthread_t thread;
    struct hcd *hcd;
    struct hcd_call *call;
    int seed;
    enum hcd_status status;
};

static void *finish_call(void *argument)
{
    struct waiter *waiter = argument;

    waiter->status = hcd_finish(waiter->call, HCD_FOREVER, NULL, NULL);
    return NULL;
}

static void *multiply_many(void *argument)
{
    struct waiter *waiter = argument;

    for (int round = 0; round < 90 && waiter->status == HCD_OK; round++) {
        int64_t n = (int64_t[]){3, 8, 90, 5, 100}[(round + waiter->seed) % 5];
        struct hcd_view a = rig_matrix(n, n, waiter->seed + round), c = rig_matrix(n, n, 0);

        waiter->status = hcd_gemm(waiter->hcd, waiter->seed + 1, a, a, 0, c, NULL);
        if (waiter->status == HCD_OK && !rig_is_product(a, a, waiter->seed + 1, c))
            waiter->status = HCD_DEVICE_FAILED;
        free(a.data);
        free(c.data);
    }
    return NULL;
}

static void start_waiter(struct waiter *waiter, void *(*work)(void *))
{
    assert_int_equal(pthread_create(&waiter->thread, NULL, work, waiter), 0);
}

static enum hcd_status join_waiter(struct waiter *waiter)
{
    pthread_join(waiter->thread, NULL);
    return waiter->status;
}

static void threads_share_a_connection(void **state)
{
    struct waiter waiters[THREADS];

    for (int i = 0; i < THREADS; i++) {
        waiters[i] = (struct waiter){.hcd = *state, .seed = i};
        start_waiter(&waiters[i], multiply_many);
    }
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(join_waiter(&waiters[i]), HCD_OK);
}

static void the_descriptor_tells_what_another_thread_read(void **state)
{
    struct held_call held = hold_call(*state);
    struct waiter reader = {.call = held.call};
    struct hcd_error error;

    start_waiter(&reader, finish_call);
    flood(*state, 90, 400);
    flood(*state, 4, 1);
    assert_ok(hcd_release(held.lease, &error));
    assert_int_equal(join_waiter(&reader), HCD_OK);
    hcd_array_close(held.array);
}

static void a_sender_passes_a_sleeping_reader(void **state)
{
    const size_t size = 8 << 20; /* many times what the socket holds */
    struct held_call held = hold_call(*state);
    struct waiter reader = {.call = held.call};
    unsigned char *params = test_calloc(size + 6, 1);
    struct hcd_error error;

    memcpy(params, (unsigned char[]){0x91, 0xc6, 0, size >> 16, 0, 0}, 6);
    start_waiter(&reader, finish_call);
    for (int round = 0; round < 4; round++)
        assert_refused(hcd_request(*state, "nonesuch", params, size + 6, NULL, &error),
                       HCD_UNKNOWN_METHOD, "nonesuch");
    assert_ok(hcd_release(held.lease, &error));
    assert_int_equal(join_waiter(&reader), HCD_OK);
    hcd_array_close(held.array);
    test_free(params);
}

static void closing_wakes_those_who_wait(void **state)
{
    struct held_call held[] = {hold_call(*state), hold_call(*state)};
    struct waiter waiters[] = {{.call = held[0].call}, {.call = held[1].call}};
    struct hcd_error error;

    start_waiter(&waiters[0], finish_call);
    start_waiter(&waiters[1], finish_call);
    assert_ok(hcd_request(*state, "status", NULL, 0, NULL, &error));
    hcd_close(*state);
    *state = NULL;
    for (int i = 0; i < 2; i++) {
        assert_int_equal(join_waiter(&waiters[i]), HCD_DISCONNECTED);
        assert_refused(hcd_release(held[i].lease, &error), HCD_DISCONNECTED, "this program");
        hcd_array_close(held[i].array);
    }
}

int run_thread_tests(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(threads_share_a_connection),
        RIG_TEST(the_descriptor_tells_what_another_thread_read),
        RIG_TEST(a_sender_passes_a_sleeping_reader),
        RIG_TEST(closing_wakes_those_who_wait),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Kills the process $HCD_DOOMED_PID. A write to its socket must not raise SIGPIPE. */
static void the_daemons_death_fails_every_call(void **state)
{
    const char *pid = getenv("HCD_DOOMED_PID");
    struct held_call blocked = hold_call(*state), polled = hold_call(*state);
    struct waiter reader = {.call = blocked.call};
    struct hcd *idle = hcd_connect(NULL, NULL);
    int fd = hcd_descriptor(*state, NULL);
    struct hcd_error error;
    struct hcd_call *next;

    assert_refused(hcd_finish(blocked.call, 0, NULL, &error), HCD_PENDING, "");
    start_waiter(&reader, finish_call);
    assert_true(pid && kill((pid_t)strtol(pid, NULL, 10), SIGKILL) == 0);
    assert_int_equal(join_waiter(&reader), HCD_DISCONNECTED);
    assert_true(is_readable(fd, 0));
    assert_ok(hcd_next(*state, 0, &next, &error));
    assert_ptr_equal(next, polled.call);
    assert_refused(hcd_finish(next, 0, NULL, &error), HCD_DISCONNECTED, "lost the daemon");
    assert_refused(hcd_next(*state, HCD_FOREVER, &next, &error), HCD_DISCONNECTED, "");
    assert_true(is_readable(hcd_descriptor(idle, NULL), -1));
    assert_refused(hcd_request(idle, "status", NULL, 0, NULL, &error), HCD_DISCONNECTED, "");
    assert_int_equal(hcd_release(blocked.lease, NULL), HCD_DISCONNECTED);
    assert_int_equal(hcd_release(polled.lease, NULL), HCD_DISCONNECTED);
    hcd_array_close(blocked.array);
    hcd_array_close(polled.array);
    hcd_close(idle);
}

int run_death_tests(void)
{
    const struct CMUnitTest tests[] = {RIG_TEST(the_daemons_death_fails_every_call)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
