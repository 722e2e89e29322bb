#include "daemon/fleet/yard.h"

#include "proto/clock.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#define IDLE_LIMIT 4 /* each holds a compiler, and on a GPU a context */

static bool is_idle(const struct sandbox *sandbox)
{
    return !sandbox->stay && !sandbox->is_doomed;
}

static bool needs_answering(const struct sandbox *sandbox)
{
    return !sandbox->child && sandbox->errand.is_open;
}

static void publish(struct yard *yard)
{
    struct worker_status *status = yard->status;

    status->sandbox_count = 0;
    list_for_each (sandbox, &yard->sandboxes, struct sandbox, link)
        if (sandbox->child && status->sandbox_count < COUNT_OF(status->sandboxes))
            status->sandboxes[status->sandbox_count++] = sandbox->status;
}

static void on_timer(uv_timer_t *timer);

/* Retires the idle ones that are too many or too old, and sets the timer for what comes next. */
static void review(struct yard *yard)
{
    uint64_t lifetime = (uint64_t)(yard->fleet->sandbox_idle_seconds * 1000);
    uint64_t now = uv_now(yard->options.loop);
    uint64_t due = UINT64_MAX;
    size_t idle_count = 0;

    list_for_each (sandbox, &yard->sandboxes, struct sandbox, link)
        idle_count += is_idle(sandbox);
    list_for_each (sandbox, &yard->sandboxes, struct sandbox, link) {
        if (is_idle(sandbox) &&
            (!yard->keeps_idle || idle_count > IDLE_LIMIT || now >= sandbox->idle_ms + lifetime)) {
            sandbox_retire(sandbox);
            idle_count--;
        }
        if (is_idle(sandbox))
            due = MIN(due, sandbox->idle_ms + lifetime);
        if (needs_answering(sandbox) || (!sandbox->child && (!sandbox->stay || yard->on_closed)))
            due = now;
    }
    if (yard->on_closed && list_empty(&yard->sandboxes))
        due = now;
    if (due == UINT64_MAX)
        uv_timer_stop(&yard->timer);
    else
        uv_timer_start(&yard->timer, on_timer, due - now, 0);
    publish(yard);
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct yard *yard = timer->data;

    yard->on_closed(yard);
}

/* Only here are sandboxes freed, so that none goes while it is making a call. */
static void on_timer(uv_timer_t *timer)
{
    struct yard *yard = timer->data;

    list_for_each (sandbox, &yard->sandboxes, struct sandbox, link) {
        if (needs_answering(sandbox)) {
            sandbox_answer_for_it(sandbox);
            break; /* the callback may have changed the list */
        }
        if (!sandbox->child && (!sandbox->stay || yard->on_closed)) {
            list_remove(&sandbox->link);
            sandbox_free(sandbox);
        }
    }
    if (yard->on_closed && list_empty(&yard->sandboxes))
        uv_close((uv_handle_t *)timer, on_timer_closed);
    else
        review(yard);
}

static void on_answer(void *context, const struct report *report, const void *answer, size_t size)
{
    struct yard *yard = context;

    if (yard->on_closed)
        return;
    publish(yard);
    yard->fleet->on_answer(yard->fleet->context, yard->device, report, answer, size);
}

static void on_change(void *context)
{
    review(context);
}

void yard_init(struct yard *yard, uv_loop_t *loop, const struct link_start *start)
{
    yard->options =
        (struct sandbox_options){loop, yard->fleet->program, start, yard, on_answer, on_change};
    list_init(&yard->sandboxes);
    uv_timer_init(loop, &yard->timer);
    yard->timer.data = yard;
}

void yard_close(struct yard *yard, void (*on_closed)(struct yard *yard))
{
    yard->on_closed = on_closed;
    list_for_each (sandbox, &yard->sandboxes, struct sandbox, link)
        sandbox_retire(sandbox);
    review(yard);
}

static struct sandbox *find_leased(struct yard *yard, uint64_t stay)
{
    list_for_each (sandbox, &yard->sandboxes, struct sandbox, link)
        if (sandbox->stay == stay)
            return sandbox;
    return NULL;
}

/* The latest one is the likeliest to have the job's programs and arrays. */
static struct sandbox *lease(struct yard *yard, uint32_t user)
{
    const char *cache_dir = yard->fleet->cache_dir;
    struct sandbox *found = NULL;
    char folder[PATH_MAX + 32];

    list_for_each (sandbox, &yard->sandboxes, struct sandbox, link)
        if (is_idle(sandbox) && sandbox->status.user == user)
            found = sandbox;
    if (found) {
        list_remove(&found->link);
    } else {
        if (cache_dir)
            snprintf(folder, sizeof folder, "%s/users/%" PRIu32, cache_dir, user);
        if (!(found = sandbox_open(&yard->options, user, cache_dir ? folder : NULL)))
            return NULL;
        yard->status->sandboxes_started++;
    }
    list_append(&yard->sandboxes, &found->link);
    return found;
}

void yard_send(struct yard *yard, const struct order *order, const struct errand_baggage *baggage)
{
    struct sandbox *sandbox = find_leased(yard, order->errand.stay);

    if (sandbox || (sandbox = lease(yard, order->errand.user))) {
        sandbox_send(sandbox, order, baggage);
        review(yard);
        return;
    }
    struct report report = {.id = order->id,
                            .error = {ERROR_OUT_OF_MEMORY, "no memory for a sandbox"}};
    on_answer(yard, &report, NULL, 0);
}

bool yard_end_stay(struct yard *yard, uint64_t stay)
{
    struct sandbox *sandbox = find_leased(yard, stay);

    if (!sandbox)
        return false;
    sandbox_end_stay(sandbox);
    review(yard);
    return true;
}

bool yard_has_long_errand(const struct yard *yard, double seconds)
{
    list_for_each (sandbox, &yard->sandboxes, const struct sandbox, link)
        if (sandbox->errand.is_open && !sandbox->errand.is_aside &&
            clock_seconds() - sandbox->errand.start > seconds)
            return true;
    return false;
}

void yard_keep_idle(struct yard *yard, bool keeps_idle)
{
    yard->keeps_idle = keeps_idle;
    review(yard);
}

void yard_forget_segment(struct yard *yard, int segment)
{
    list_for_each (sandbox, &yard->sandboxes, struct sandbox, link)
        sandbox_forget_segment(sandbox, segment);
}

void yard_trim(struct yard *yard)
{
    list_for_each (sandbox, &yard->sandboxes, struct sandbox, link)
        sandbox_trim(sandbox);
}
