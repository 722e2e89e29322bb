#include "daemon/fleet/sandbox.h"

#include "daemon/fleet/cell.h"
#include "daemon/fleet/vitals.h"
#include "proto/clock.h"

#include <unistd.h>

#define START_SECONDS 120
#define TIDY_SECONDS 10
#define GIVE_UP_SECONDS 0.25 /* for an abandoned errand: many times what one should take */
#define MEASURE_SECONDS 0.1

/* A memfd is mapped once for reading and once for writing, under two numbers. */
static int number_for(int segment, bool is_writable)
{
    return 2 * segment + is_writable;
}

static bool is_writable_number(size_t number)
{
    return number % 2 == 1;
}

/* Its end */

/* The first cause holds. A job whose errand is refused runs again. */
static void doom(struct sandbox *sandbox, enum order_outcome outcome, const struct error *cause)
{
    if (sandbox->is_doomed)
        return;
    sandbox->is_doomed = true;
    sandbox->end = (struct report){.outcome = outcome, .was_cold = true, .error = *cause};
    if (sandbox->child)
        child_kill(sandbox->child, cause);
}

void sandbox_retire(struct sandbox *sandbox)
{
    doom(sandbox, ORDER_REFUSED, &(struct error){ERROR_STOPPING, "its sandbox was retired"});
}

static void judge_death(struct sandbox *sandbox, const struct error *failure)
{
    struct child_death death = child_death(sandbox->child);
    const char *cause = failure ? failure->message : "it exited unasked";
    enum order_outcome outcome = ORDER_DONE;
    struct error error;

    if (sandbox->is_ending && death.was_overdue) {
        error_format(&error, ERROR_CANCELLED, "the job's code was stopped");
    } else if (sandbox->is_tidying || (death.signal == SIGKILL && !death.was_killed_by_us)) {
        outcome = ORDER_REFUSED;
        error_format(&error, ERROR_DEVICE_FAILED, "the job's sandbox was lost: %s", cause);
    } else if (!sandbox->is_ready) {
        error_format(&error, ERROR_DEVICE_FAILED, "a sandbox could not start: %s", cause);
    } else if (death.signal != 0 && death.signal != SIGKILL) {
        error_format(&error, ERROR_KERNEL_FAILED, "the job's code crashed with signal %d (%s)",
                     death.signal, strsignal(death.signal));
    } else {
        error_format(&error, ERROR_KERNEL_FAILED, "the job's code failed: %s", cause);
    }
    sandbox->child = NULL;
    doom(sandbox, outcome, &error);
}

static void finish_stay(struct sandbox *sandbox);

/*
 * The daemon's clock is the witness. On a CPU, the code could forge any time, and all that it does
 * takes the device's cores.
 */
static void answer(struct sandbox *sandbox, struct report report, const void *bytes, size_t size)
{
    const struct sandbox_options *options = sandbox->options;
    double elapsed = clock_seconds() - sandbox->errand.start;
    bool is_charged_in_full = (options->start->is_host || sandbox->is_doomed) &&
                              sandbox->is_ready && !sandbox->errand.is_aside;

    report.id = sandbox->errand.id;
    report.compute = (struct interval){
        sandbox->errand.start, is_charged_in_full ? elapsed : MIN(report.compute.seconds, elapsed)};
    report.upload = report.download = (struct interval){0};
    report.shelf_bytes = 0;
    sandbox->errand.is_open = false;
    if (sandbox->is_ending)
        finish_stay(sandbox);
    options->on_answer(options->context, &report, bytes, size);
}

void sandbox_answer_for_it(struct sandbox *sandbox)
{
    bool has_log = sandbox->end.outcome == ORDER_DONE && sandbox->output >= 0;
    char *log = has_log ? malloc(LIMIT_ANSWER_BYTES) : NULL;

    answer(sandbox, sandbox->end, log, log ? cell_read_output(sandbox->output, log) : 0);
    free(log);
}

static void on_exit_of(void *context, const struct error *failure)
{
    struct sandbox *sandbox = context;

    judge_death(sandbox, failure);
    if (sandbox->errand.is_open)
        sandbox_answer_for_it(sandbox);
    sandbox->options->on_change(sandbox->options->context);
}

/* Its messages */

static void set_deadline(struct sandbox *sandbox)
{
    if (sandbox->is_doomed)
        return;
    child_set_deadline(sandbox->child, sandbox->is_ending    ? GIVE_UP_SECONDS
                                       : !sandbox->is_ready  ? START_SECONDS
                                       : sandbox->is_tidying ? TIDY_SECONDS
                                                             : 0);
}

static void take_usage(struct sandbox *sandbox, const struct link_usage *usage)
{
    struct sandbox_status *status = &sandbox->status;

    status->device_bytes =
        MIN(usage->bytes[MEMORY_BUFFER], sandbox->options->start->info.memory_bytes);
    status->programs_built = usage->programs_built;
    status->programs_loaded = usage->programs_loaded;
}

static void take_answer(struct sandbox *sandbox, const struct link_message *received)
{
    struct report report = received->body.report;
    double now = clock_seconds();

    if (now >= sandbox->measured + MEASURE_SECONDS) {
        sandbox->status.host_bytes = vitals_private_bytes(sandbox->status.pid);
        sandbox->measured = now;
    }
    if (report.error.code == ERROR_DEVICE_FAILED)
        report.error.code = ERROR_KERNEL_FAILED;
    answer(sandbox, report, received->tail, received->tail_size);
}

static bool on_message(void *context, const struct link_message *received, struct error *error)
{
    struct sandbox *sandbox = context;
    bool is_working = sandbox->is_ready && !sandbox->is_tidying && sandbox->errand.is_open;

    if (received->kind == LINK_READY && !sandbox->is_ready) {
        sandbox->is_ready = true;
        sandbox->errand.start = clock_seconds();
        set_deadline(sandbox);
    } else if (received->kind == LINK_ENDED && sandbox->is_tidying) {
        sandbox->is_tidying = false;
        sandbox->errand.start = clock_seconds();
        take_usage(sandbox, &received->body.usage);
        set_deadline(sandbox);
    } else if (received->kind == LINK_USAGE && is_working && !sandbox->errand.has_told_usage) {
        sandbox->errand.has_told_usage = true;
        take_usage(sandbox, &received->body.usage);
    } else if (received->kind == LINK_ASIDE && is_working &&
               received->body.report.outcome == ORDER_DONE) {
        take_answer(sandbox, received);
    } else {
        return error_set(error, ERROR_KERNEL_FAILED, "its sandbox sent message %d out of turn",
                         received->kind);
    }
    sandbox->options->on_change(sandbox->options->context);
    return true;
}

/* Its life */

static bool spawn(struct sandbox *sandbox, const char *folder, struct error *error)
{
    char *environment[CELL_VARIABLE_LIMIT];
    struct child_options options = {.program = sandbox->options->program,
                                    .mode = "--sandbox",
                                    .cache_dir = folder,
                                    .context = sandbox,
                                    .on_message = on_message,
                                    .on_exit = on_exit_of,
                                    .is_sandbox = true,
                                    .environment = environment};

    cell_environment(environment);
    options.output = sandbox->output = cell_open_output(error);
    return sandbox->output >= 0 &&
           (sandbox->child = child_spawn(sandbox->options->loop, &options, error));
}

struct sandbox *sandbox_open(const struct sandbox_options *options, uint32_t user,
                             const char *folder)
{
    struct sandbox *sandbox = malloc(sizeof *sandbox);
    struct error error;

    if (!sandbox)
        return NULL;
    *sandbox = (struct sandbox){.options = options, .status.user = user};
    if (!spawn(sandbox, folder, &error)) {
        error_format_context(&error, "a sandbox could not start");
        doom(sandbox, ORDER_DONE, &error);
        return sandbox;
    }
    sandbox->status.pid = child_pid(sandbox->child);
    link_send(child_channel(sandbox->child), LINK_START, options->start);
    set_deadline(sandbox);
    return sandbox;
}

void sandbox_free(struct sandbox *sandbox)
{
    if (sandbox->output >= 0)
        close(sandbox->output);
    segment_set_clear(&sandbox->shared);
    free(sandbox);
}

/* Stays */

/* Renumbers the visit's segment. */
static bool share(struct sandbox *sandbox, struct visit *visit, struct error *error)
{
    bool is_writable = visit->access & ACCESS_WRITE;
    int memfd = visit->home.segment;
    int number = visit->home.segment = number_for(memfd, is_writable);

    if (view_count(&visit->view) == 0 || segment_set_has(&sandbox->shared, number))
        return true;
    if (!segment_set_add(&sandbox->shared, number))
        return error_no_memory(error);
    int fd = is_writable ? memfd : cell_open_for_reading(memfd, error);
    if (fd < 0)
        return false;
    link_send_segment(child_channel(sandbox->child), number, fd);
    if (!is_writable)
        close(fd);
    return true;
}

static bool send_errand(struct sandbox *sandbox, const struct order *order,
                        const struct errand_baggage *baggage, struct error *error)
{
    struct visit *visits = calloc(order->errand.visit_count + 1, sizeof *visits);
    bool is_shared = visits || error_no_memory(error);
    struct order bare; /* padding included, it carries nothing of ours */

    memset(&bare, 0, sizeof bare);
    bare.id = order->id;
    bare.errand = order->errand;
    for (size_t i = 0; is_shared && i < order->errand.visit_count; i++) {
        visits[i] = baggage->visits[i];
        is_shared = share(sandbox, &visits[i], error);
    }
    if (is_shared)
        link_send_errand(child_channel(sandbox->child), &bare, NULL,
                         &(struct errand_baggage){visits, baggage->brief});
    free(visits);
    return is_shared;
}

void sandbox_send(struct sandbox *sandbox, const struct order *order,
                  const struct errand_baggage *baggage)
{
    struct error error;

    if (!sandbox->stay && !sandbox->is_doomed)
        cell_clear_output(sandbox->output);
    sandbox->stay = order->errand.stay;
    sandbox->status.is_busy = true;
    sandbox->errand.is_open = true;
    sandbox->errand.is_aside = order->errand.is_aside;
    sandbox->errand.has_told_usage = false;
    sandbox->errand.id = order->id;
    sandbox->errand.start = clock_seconds();
    if (!sandbox->is_doomed && !send_errand(sandbox, order, baggage, &error))
        doom(sandbox, ORDER_DONE, &error);
}

static void forget(struct sandbox *sandbox, int number)
{
    if (segment_set_remove(&sandbox->shared, number) && !sandbox->is_doomed)
        link_send(child_channel(sandbox->child), LINK_FORGET, &number);
}

void sandbox_forget_segment(struct sandbox *sandbox, int segment)
{
    forget(sandbox, number_for(segment, false));
    forget(sandbox, number_for(segment, true));
}

static void finish_stay(struct sandbox *sandbox)
{
    for (size_t number = 0; number < sandbox->shared.capacity; number++)
        if (is_writable_number(number))
            forget(sandbox, (int)number);
    sandbox->stay = 0;
    sandbox->idle_ms = uv_now(sandbox->options->loop);
    sandbox->status.is_busy = sandbox->is_ending = false;
    sandbox->is_tidying = true;
    set_deadline(sandbox);
}

void sandbox_end_stay(struct sandbox *sandbox)
{
    if (sandbox->is_ending)
        return;
    if (!sandbox->is_doomed)
        link_send(child_channel(sandbox->child), LINK_END, &sandbox->stay);
    sandbox->is_ending = true;
    if (sandbox->errand.is_open)
        set_deadline(sandbox);
    else
        finish_stay(sandbox);
}

void sandbox_trim(struct sandbox *sandbox)
{
    if (!sandbox->is_doomed && !sandbox->stay)
        link_send(child_channel(sandbox->child), LINK_TRIM, NULL);
}
