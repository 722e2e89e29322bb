#include "daemon/fleet/fleet.h"

#include "daemon/fleet/child.h"
#include "daemon/fleet/discover.h"
#include "daemon/fleet/watchdog.h"
#include "daemon/fleet/yard.h"
#include "daemon/worker/confine/support.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define START_SECONDS 120
#define HANG_SECONDS 15
#define HANG_TICKS 10
#define SANDBOX_IDLE_SECONDS 120
#define FAILING_COUNT 3
#define BACKOFF_MS 50
#define LONGEST_BACKOFF_MS 30000
#define SETTLED_MS 60000 /* a worker that stays up for so long is healthy, with or without work */

/* A device, and its worker of the moment. */
struct member {
    struct fleet *fleet;
    struct link_start start; /* what each worker is asked for */
    struct device_info info; /* what the last one made of it */
    char identity[320];
    struct worker_status status;
    uv_timer_t timer; /* ticks the watchdog; or while there is no child, starts one */
    struct yard yard;
    bool is_wanted;
    unsigned failures; /* workers in a row that did no useful work */

    struct child *child;
    bool is_ready, is_stopping, was_useful;
    uint64_t ready_ms;
    struct segment_set shared;
    struct watchdog watchdog;
};

struct fleet {
    uv_loop_t *loop;
    struct fleet_options options;
    char program[PATH_MAX], cache_dir[PATH_MAX];
    struct error confinement; /* what is missing for it, or ERROR_NONE */
    bool is_closing;
    int count;
    int open_parts; /* while it closes: each member's worker and yard */
    struct member members[LIMIT_DEVICES];
};

static int index_of(const struct member *member)
{
    return (int)(member - member->fleet->members);
}

/* A worker's life */

static void on_timer(uv_timer_t *timer);

static void close_part(struct member *member)
{
    if (--member->fleet->open_parts == 0)
        free(member->fleet);
}

static void on_member_closed(uv_handle_t *timer)
{
    close_part(timer->data);
}

static void on_yard_closed(struct yard *yard)
{
    close_part(CONTAINER_OF(yard, struct member, yard));
}

static uint64_t backoff_ms(unsigned failures)
{
    return failures == 0 ? 0 : MIN((uint64_t)BACKOFF_MS << MIN(failures, 16), LONGEST_BACKOFF_MS);
}

static void report_down(struct member *member, const struct error *reason)
{
    const struct fleet_options *options = &member->fleet->options;

    if (reason) {
        member->failures = member->was_useful ? 0 : member->failures + 1;
        member->status.restarts++;
        memcpy(member->status.last_failure, reason->message, sizeof reason->message);
    }
    member->was_useful = false;
    if (member->is_wanted)
        uv_timer_start(&member->timer, on_timer, backoff_ms(member->failures), 0);
    options->on_down(options->context, index_of(member), reason,
                     reason && member->failures >= FAILING_COUNT);
}

static void on_worker_exit(void *context, const struct error *failure)
{
    static const struct error vanished = {ERROR_DEVICE_FAILED, "the worker exited unasked"};
    struct member *member = context;
    struct worker_status *status = &member->status;
    const struct error *reason = member->is_stopping ? NULL : failure ? failure : &vanished;

    if (member->is_ready && uv_now(member->fleet->loop) - member->ready_ms >= SETTLED_MS)
        member->was_useful = true;
    uv_timer_stop(&member->timer);
    member->child = NULL;
    member->is_ready = member->is_stopping = false;
    segment_set_clear(&member->shared);
    status->pid = 0;
    status->pool_bytes = status->pinned_bytes = 0;
    memset(status->bytes, 0, sizeof status->bytes);

    if (member->fleet->is_closing)
        uv_close((uv_handle_t *)&member->timer, on_member_closed);
    else
        report_down(member, reason);
}

/* A worker settles the mode and may lower the sizes. The rest stays as it was configured. */
static void take_ready(struct member *member, const struct device_info *info)
{
    const struct fleet_options *options = &member->fleet->options;

    if (member->is_stopping)
        return;
    member->info.memory_mode = info->memory_mode;
    member->info.memory_bytes = MIN(info->memory_bytes, member->start.info.memory_bytes);
    member->info.max_allocation = MIN(info->max_allocation, member->start.info.max_allocation);
    watchdog_init(&member->watchdog, &member->start, options->hang_seconds);
    member->is_ready = true;
    member->ready_ms = uv_now(member->fleet->loop);
    child_set_deadline(member->child, 0);
    options->on_up(options->context, index_of(member), &member->info);
}

static void take_usage(struct worker_status *status, const struct link_usage *usage)
{
    memcpy(status->bytes, usage->bytes, sizeof status->bytes);
    status->pool_bytes = usage->pool_bytes;
    status->pinned_bytes = usage->pinned_bytes;
    status->programs_built = usage->programs_built;
    status->programs_loaded = usage->programs_loaded;
}

static bool on_message(void *context, const struct link_message *received, struct error *error)
{
    struct member *member = context;
    const struct fleet_options *options = &member->fleet->options;
    const union link_body *body = &received->body;

    if (member->fleet->is_closing)
        return true;
    if (!member->is_ready && received->kind == LINK_READY) {
        take_ready(member, &body->info);
    } else if (member->is_ready && received->kind == LINK_REPORT) {
        member->was_useful |= body->report.outcome == ORDER_DONE;
        watchdog_settle(&member->watchdog, DEBT_LINE);
        options->on_report(options->context, index_of(member), &body->report);
    } else if (member->is_ready &&
               (received->kind == LINK_ANSWER || received->kind == LINK_ASIDE)) {
        watchdog_settle(&member->watchdog, received->kind == LINK_ASIDE ? DEBT_ASIDE : DEBT_LINE);
        member->was_useful |= body->report.outcome == ORDER_DONE;
        options->on_answer(options->context, index_of(member), &body->report, received->tail,
                           received->tail_size);
    } else if (member->is_ready && received->kind == LINK_PREPARED) {
        const struct error *failure = &body->prepared.failure;
        watchdog_settle(&member->watchdog, DEBT_BUILD);
        options->on_prepared(options->context, index_of(member), body->prepared.kind,
                             failure->code != ERROR_NONE ? failure : NULL);
    } else if (received->kind == LINK_USAGE) {
        take_usage(&member->status, &body->usage);
    } else {
        return error_set(error, ERROR_DEVICE_FAILED, "the worker sent message %d out of turn",
                         received->kind);
    }
    return true;
}

static void on_timer(uv_timer_t *timer)
{
    struct member *member = timer->data;
    struct fleet *fleet = member->fleet;
    struct child_options options = {.program = fleet->program,
                                    .mode = "--serve",
                                    .cache_dir = fleet->options.cache_dir,
                                    .context = member,
                                    .on_message = on_message,
                                    .on_exit = on_worker_exit};
    struct error error;

    if (!member->is_wanted) {
        report_down(member, NULL);
        return;
    }
    member->child = child_spawn(fleet->loop, &options, &error);
    if (!member->child) {
        report_down(member, &error);
        return;
    }
    member->status.pid = child_pid(member->child);
    member->status.programs_built = member->status.programs_loaded = 0;
    child_set_deadline(member->child, START_SECONDS);
    link_send(child_channel(member->child), LINK_START, &member->start);
}

static void stop_child(struct member *member)
{
    member->is_stopping = true;
    child_stop(member->child);
}

void fleet_stop_worker(struct fleet *fleet, int device)
{
    struct member *member = &fleet->members[device];

    if (!member->is_wanted)
        return;
    member->is_wanted = false;
    yard_keep_idle(&member->yard, false);
    if (member->child)
        stop_child(member);
    else
        uv_timer_start(&member->timer, on_timer, 0, 0);
}

void fleet_start_worker(struct fleet *fleet, int device)
{
    struct member *member = &fleet->members[device];

    member->is_wanted = true;
    yard_keep_idle(&member->yard, true);
    member->failures = 0;
    if (!member->child)
        uv_timer_start(&member->timer, on_timer, 0, 0);
}

/* Opening and closing */

static bool find_paths(struct fleet *fleet, struct error *error)
{
    const struct fleet_options *options = &fleet->options;
    size_t size = sizeof fleet->program - sizeof "hcd-worker";

    if (options->cache_dir) {
        if (snprintf(fleet->cache_dir, PATH_MAX, "%s", options->cache_dir) >= PATH_MAX)
            return error_set(error, ERROR_BAD_ARGUMENT, "the cache folder's path is too long");
        fleet->options.cache_dir = fleet->cache_dir;
    }
    if (options->program) {
        text_append(fleet->program, sizeof fleet->program, "%s", options->program);
        return true;
    }
    int status = uv_exepath(fleet->program, &size);
    if (status < 0)
        return error_set(error, ERROR_SYSTEM, "finding this program: %s", uv_strerror(status));
    memcpy(strrchr(fleet->program, '/'), "/hcd-worker", sizeof "/hcd-worker");
    return true;
}

/* A device that is left out keeps its number, so that the others keep their names. */
static void enlist(struct fleet *fleet, const struct link_start *found, int numbers[CLASS_COUNT])
{
    const struct fleet_options *options = &fleet->options;
    struct link_start start = *found;
    struct device_info *info = &start.info;
    bool is_admitted = options->adjust(options->context, info);

    snprintf(info->id, sizeof info->id, "%s%d", device_class_name(info->class),
             numbers[info->class]++);
    info->memory_mode = MEMORY_AUTO;
    if (!is_admitted || !options->adjust(options->context, info))
        return;

    struct member *member = &fleet->members[fleet->count++];
    member->fleet = fleet;
    member->start = start;
    member->start.host_memory = options->host_memory;
    member->info = *info;
    if (info->memory_mode == MEMORY_AUTO)
        member->info.memory_mode = found->info.memory_mode;
    snprintf(member->identity, sizeof member->identity, "%s/%s/%s/%d", info->platform, info->name,
             info->uuid[0] ? info->uuid : info->pci, start.twin);
    uv_timer_init(fleet->loop, &member->timer);
    member->timer.data = member;
    member->yard =
        (struct yard){.fleet = options, .device = index_of(member), .status = &member->status};
    yard_init(&member->yard, fleet->loop, &member->start);
    fleet_start_worker(fleet, index_of(member));
}

static bool populate(struct fleet *fleet, struct error *error)
{
    struct discovery discovery;
    int numbers[CLASS_COUNT] = {0};

    if (!find_paths(fleet, error) ||
        !discover_devices(fleet->program, fleet->options.cache_dir, &discovery, error))
        return false;
    fleet->options.program = fleet->program;
    uv_update_time(fleet->loop);
    for (size_t i = 0; i < discovery.count; i++)
        enlist(fleet, &discovery.devices[i], numbers);
    return fleet->count > 0 ||
           error_set(error, ERROR_NO_DEVICE, "the configuration leaves out all %zu OpenCL devices",
                     discovery.count);
}

struct fleet *fleet_open(uv_loop_t *loop, const struct fleet_options *options, struct error *error)
{
    struct fleet *fleet = calloc(1, sizeof *fleet);

    if (!fleet) {
        (void)error_no_memory(error);
        return NULL;
    }
    fleet->loop = loop;
    fleet->options = *options;
    if (options->hang_seconds == 0)
        fleet->options.hang_seconds = HANG_SECONDS;
    if (options->sandbox_idle_seconds == 0)
        fleet->options.sandbox_idle_seconds = SANDBOX_IDLE_SECONDS;
    support_check(&fleet->confinement);
    if (populate(fleet, error))
        return fleet;
    free(fleet);
    return NULL;
}

void fleet_close(struct fleet *fleet)
{
    fleet->is_closing = true;
    fleet->open_parts = 2 * fleet->count;
    for (struct member *member = fleet->members; member < fleet->members + fleet->count; member++) {
        yard_close(&member->yard, on_yard_closed);
        if (member->child)
            stop_child(member);
        else
            uv_close((uv_handle_t *)&member->timer, on_member_closed);
    }
}

int fleet_size(const struct fleet *fleet)
{
    return fleet->count;
}

const struct device_info *fleet_info(const struct fleet *fleet, int device)
{
    return &fleet->members[device].info;
}

const struct worker_status *fleet_status(const struct fleet *fleet, int device)
{
    return &fleet->members[device].status;
}

const char *fleet_identity(const struct fleet *fleet, int device)
{
    return fleet->members[device].identity;
}

bool fleet_can_confine(const struct fleet *fleet, struct error *error)
{
    if (fleet->confinement.code == ERROR_NONE)
        return true;
    *error = fleet->confinement;
    return false;
}

/* Sending */

static bool is_up(const struct member *member)
{
    return member->is_ready && !member->is_stopping;
}

static void on_tick(uv_timer_t *timer)
{
    struct member *member = timer->data;
    double seconds = (double)uv_timer_get_repeat(timer) / 1000;
    struct vitals vitals = {0};
    struct error error;

    if (watchdog_is_uneasy(&member->watchdog))
        vitals = vitals_take(member->status.pid);
    if (!watchdog_tick(&member->watchdog, seconds, &vitals,
                       yard_has_long_errand(&member->yard, seconds), &error))
        child_kill(member->child, &error);
    if (!watchdog_is_owed(&member->watchdog))
        uv_timer_stop(timer);
}

static void keep_watch(struct member *member)
{
    uint64_t tick_ms = 1 + (uint64_t)(member->fleet->options.hang_seconds * 1000 / HANG_TICKS);

    if (!uv_is_active((uv_handle_t *)&member->timer))
        uv_timer_start(&member->timer, on_tick, tick_ms, tick_ms);
}

static void notify(struct member *member, enum link_kind kind, const void *body)
{
    if (is_up(member))
        link_send(child_channel(member->child), kind, body);
}

static bool share(struct member *member, int segment)
{
    if (segment_set_has(&member->shared, segment))
        return true;
    link_send_segment(child_channel(member->child), segment, segment);
    return segment_set_add(&member->shared, segment);
}

static bool share_all(struct member *member, const struct order *order,
                      const struct transfer *transfers, const struct visit *visits)
{
    for (size_t i = 0; (order->has_task || order->errand.stay) && i < LIMIT_OPERANDS; i++) {
        const struct binding *binding = &order->bindings[i];

        if (binding->block.id == 0 && binding->span_bytes > 0 &&
            !share(member, binding->home.segment))
            return false;
    }
    for (size_t i = 0; i < order->transfer_count; i++)
        if (!share(member, transfers[i].home.segment))
            return false;
    for (size_t i = 0; visits && i < order->errand.visit_count; i++)
        if (view_count(&visits[i].view) > 0 && !share(member, visits[i].home.segment))
            return false;
    return true;
}

/* `baggage` is NULL unless it is an errand. */
static void send_order(struct member *member, const struct order *order,
                       const struct transfer *transfers, const struct errand_baggage *baggage)
{
    static const struct error no_memory = {ERROR_OUT_OF_MEMORY, "no memory to share an array"};
    const struct visit *visits = baggage ? baggage->visits : NULL;

    if (!is_up(member))
        return;
    watchdog_owe_order(&member->watchdog, order, transfers, visits);
    keep_watch(member);
    if (!share_all(member, order, transfers, visits))
        child_kill(member->child, &no_memory);
    else if (baggage)
        link_send_errand(child_channel(member->child), order, transfers, baggage);
    else
        link_send_order(child_channel(member->child), order, transfers);
}

void fleet_send(struct fleet *fleet, int device, const struct order *order,
                const struct transfer *transfers)
{
    send_order(&fleet->members[device], order, transfers, NULL);
}

void fleet_send_errand(struct fleet *fleet, int device, const struct order *order,
                       const struct transfer *transfers, const struct errand_baggage *baggage)
{
    if (order->errand.is_sandboxed)
        yard_send(&fleet->members[device].yard, order, baggage);
    else
        send_order(&fleet->members[device], order, transfers, baggage);
}

void fleet_end_stay(struct fleet *fleet, int device, uint64_t stay)
{
    if (!yard_end_stay(&fleet->members[device].yard, stay))
        notify(&fleet->members[device], LINK_END, &stay);
}

void fleet_prepare(struct fleet *fleet, int device, const struct call *call)
{
    struct member *member = &fleet->members[device];

    if (!is_up(member))
        return;
    watchdog_owe_build(&member->watchdog);
    keep_watch(member);
    notify(member, LINK_PREPARE, call);
}

void fleet_free_block(struct fleet *fleet, int device, uint32_t block)
{
    notify(&fleet->members[device], LINK_FREE, &block);
}

void fleet_trim(struct fleet *fleet, int device)
{
    notify(&fleet->members[device], LINK_TRIM, NULL);
    yard_trim(&fleet->members[device].yard);
}

void fleet_forget_segment(struct fleet *fleet, int segment)
{
    for (struct member *member = fleet->members; member < fleet->members + fleet->count; member++) {
        if (segment_set_remove(&member->shared, segment))
            notify(member, LINK_FORGET, &segment);
        yard_forget_segment(&member->yard, segment);
    }
}
