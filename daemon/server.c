#include "daemon/server.h"

#include "daemon/connection.h"
#include "daemon/durable/durable.h"
#include "daemon/durable/persistent.h"
#include "daemon/log.h"
#include "daemon/user.h"
#include "proto/clock.h"

#include <signal.h>
#include <time.h>

#define START_PATIENCE_MS 20000
#define STOP_PATIENCE_MS 5000

double server_now(struct server *server)
{
    double now = clock_seconds();

    scheduler_set_time(server->scheduler, now);
    return now;
}

double server_wall_time(double monotonic)
{
    return monotonic + clock_read(CLOCK_REALTIME) - clock_seconds();
}

bool server_is_open(const struct server *server, struct error *error)
{
    if (server->phase >= SERVER_STOPPING)
        return error_set(error, ERROR_STOPPING, "the daemon is stopping");
    return true;
}

/* Stopping */

/* A worker that hangs, or a client that does not read, must not keep the daemon alive. */
static void force_stop(uv_timer_t *timer)
{
    struct server *server = timer->data;

    devices_close(server);
    list_for_each (connection, &server->connections, struct connection, link)
        connection_close(connection);
}

void server_stop(struct server *server)
{
    struct error reason;

    if (server->phase >= SERVER_STOPPING)
        return;
    server->phase = SERVER_STOPPING;
    server_is_open(server, &reason);
    network_stop(server);
    jobs_stop_all(server, &reason);
    devices_fail_waiters(server, &reason);
    list_for_each (connection, &server->connections, struct connection, link)
        connection_finish(connection, &reason);
    uv_timer_start(&server->patience, force_stop, STOP_PATIENCE_MS, 0);
}

static void end_drain(uv_timer_t *timer)
{
    server_stop(timer->data);
}

void server_drain(struct server *server)
{
    double seconds = server->config->stop_timeout;

    if (server->phase != SERVER_SERVING) {
        server_stop(server);
        return;
    }
    server->phase = SERVER_DRAINING;
    network_stop(server);
    jobs_mark_awaited(&server->jobs);
    if (server->jobs.awaited_count > 0)
        log_line("stopping; waiting up to %g s for %zu job%s", seconds, server->jobs.awaited_count,
                 server->jobs.awaited_count == 1 ? "" : "s");
    uv_timer_start(&server->patience, end_drain, (uint64_t)(seconds * 1000), 0);
}

static void close_handles(struct server *server)
{
    server->phase = SERVER_STOPPED;
    devices_close(server);
    if (server->store)
        store_close(server->store, NULL, NULL);
    network_stop(server);
    dispatcher_close(&server->dispatcher);
    uv_close((uv_handle_t *)&server->patience, NULL);
    uv_close((uv_handle_t *)&server->waker, NULL);
    for (size_t i = 0; i < COUNT_OF(server->signals); i++)
        uv_close((uv_handle_t *)&server->signals[i], NULL);
}

static void on_signal(uv_signal_t *handle, int number)
{
    if (number == SIGTERM)
        server_drain(handle->data);
    else
        server_stop(handle->data);
}

/* Starting */

static void begin_serving(uv_timer_t *timer)
{
    struct server *server = timer->data;

    uv_timer_stop(timer);
    if (!network_start(server, &server->failure)) {
        server_stop(server);
        return;
    }
    server->phase = SERVER_SERVING;
}

void server_advance(struct server *server)
{
    if (server->phase == SERVER_STARTING && devices_have_started(server))
        begin_serving(&server->patience);
    if (server->phase == SERVER_DRAINING && server->jobs.awaited_count == 0)
        uv_timer_start(&server->patience, end_drain, 0, 0);
    if (server->phase == SERVER_STOPPING && list_empty(&server->connections) &&
        jobs_open_count(&server->jobs) == 0) {
        devices_save_history(server);
        close_handles(server);
        log_line("stopped");
    }
}

static void open_handles(struct server *server)
{
    static const int numbers[COUNT_OF(server->signals)] = {SIGTERM, SIGINT};

    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        uv_signal_init(&server->loop, &server->signals[i]);
        uv_signal_start(&server->signals[i], on_signal, numbers[i]);
        server->signals[i].data = server;
    }
    uv_timer_init(&server->loop, &server->patience);
    server->patience.data = server;
    uv_idle_init(&server->loop, &server->waker);
    dispatcher_init(&server->dispatcher, server);
}

static bool start(struct server *server, struct error *error)
{
    const struct config *config = server->config;
    struct scheduler_options scheduling = {.idle_seconds = config->idle_seconds,
                                           .context = server,
                                           .make_temporary = job_make_temporary,
                                           .make_late = job_make_late};
    struct store_options storage = {.folder = config->state_dir,
                                    .max_bytes = config->store_size,
                                    .keep_seconds = config->keep_results};
    struct store_replay replay = {.context = server,
                                  .drained = devices_replay_drained,
                                  .timing = devices_replay_timing,
                                  .array = persistent_replay,
                                  .job = durable_replay};

    if (!network_open(server, error) ||
        !(server->store = store_open(&server->loop, &storage, error)) ||
        !tokens_load(&server->network.tokens, config->state_dir, error) ||
        !(server->scheduler = scheduler_open(&scheduling, error)))
        return false;
    server->started = server_now(server);
    if (!devices_open(server, error) || !store_start(server->store, &replay, error))
        return false;
    persistent_end_replay(server);
    uv_update_time(&server->loop);
    uv_timer_start(&server->patience, begin_serving, START_PATIENCE_MS, 0);
    dispatcher_start(&server->dispatcher);
    return true;
}

/* Once the loop has ended. Each step lets go of what the next one frees. */
static void free_state(struct server *server)
{
    channel_close(&server->discard);
    jobs_free(server);
    list_for_each (user, &server->users, struct user, link)
        arrays_unlist_all(user);
    if (server->scheduler)
        scheduler_close(server->scheduler);
    memory_close(server);
    list_for_each (user, &server->users, struct user, link)
        user_free(user);
    network_free(server);
}

bool server_run(struct config *config, struct error *error)
{
    struct server server = {.config = config};
    struct systemd systemd;

    /* First, while the descriptors from 3 up can only be inherited ones. */
    if (!systemd_open(&systemd, error))
        return false;

    int status = uv_loop_init(&server.loop);
    if (status < 0)
        return error_set(error, ERROR_SYSTEM, "making the event loop: %s", uv_strerror(status));
    signal(SIGPIPE, SIG_IGN); /* the log may be a pipe */
    signal(SIGXFSZ, SIG_IGN); /* a limit on file sizes is an error like a full disk */
    network_init(&server, &systemd);
    list_init(&server.users);
    list_init(&server.connections);
    list_init(&server.stirred);
    list_init(&server.resting);
    channel_init(&server.discard, -1);
    memory_init(&server.memory);
    jobs_init(&server.jobs);
    open_handles(&server);

    if (!start(&server, &server.failure))
        close_handles(&server);
    uv_run(&server.loop, UV_RUN_DEFAULT);

    free_state(&server);
    uv_loop_close(&server.loop);
    *error = server.failure;
    return error->code == ERROR_NONE;
}
