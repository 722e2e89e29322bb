#include "client/blas/lane.h"

#include "client/blas/host.h"
#include "client/blas/survey.h"
#include "proto/clock.h"
#include "proto/macros.h"

#include <stdio.h>

#define RETRY_SECONDS 1.0
#define RETRY_FACTOR 50 /* times as long as the failed attempt took, if that is longer */
#define SURVEY_SECONDS 2.0
#define MEMORY_SHARE 4 /* staging takes at most a quarter of the machine's memory */

void lanes_init(struct lanes *lanes)
{
    *lanes = (struct lanes){.lock = PTHREAD_MUTEX_INITIALIZER,
                            .freed = PTHREAD_COND_INITIALIZER,
                            .budget.limit = host_memory_bytes() / MEMORY_SHARE};
    for (int i = 0; i < LANE_COUNT; i++)
        lanes->items[i].staging.budget = &lanes->budget;
}

/* Any lane may have been in mid-change, so all but its connection is forgotten, not freed. */
void lanes_disown(struct lanes *lanes)
{
    pthread_mutex_init(&lanes->lock, NULL);
    pthread_cond_init(&lanes->freed, NULL);
    lanes->budget.used = 0;
    for (int i = 0; i < LANE_COUNT; i++)
        lanes->items[i] = (struct lane){
            .hcd = lanes->items[i].hcd, .is_inherited = true, .staging.budget = &lanes->budget};
}

static struct lane *first_free(struct lanes *lanes)
{
    for (int i = 0; i < LANE_COUNT; i++)
        if (!lanes->items[i].is_taken)
            return &lanes->items[i];
    return NULL;
}

struct lane *lanes_take(struct lanes *lanes, bool waits)
{
    struct lane *lane;

    pthread_mutex_lock(&lanes->lock);
    while (!(lane = first_free(lanes)) && waits)
        pthread_cond_wait(&lanes->freed, &lanes->lock);
    if (lane)
        lane->is_taken = true;
    pthread_mutex_unlock(&lanes->lock);
    return lane;
}

void lanes_give(struct lanes *lanes, struct lane *lane)
{
    pthread_mutex_lock(&lanes->lock);
    lane->is_taken = false;
    pthread_cond_signal(&lanes->freed);
    pthread_mutex_unlock(&lanes->lock);
}

static void disconnect(struct lane *lane)
{
    struct hcd *hcd = lane->hcd;

    lane->hcd = NULL; /* first, so that a child of fork never sees one that is freed */
    hcd_close(hcd);
    hcd_abandon(lane->overdue);
    lane->overdue = NULL;
    lane->is_inherited = false;
    staging_clear(&lane->staging);
}

static enum verdict fail(struct lane *lane, const struct hcd_error *error)
{
    if (error->code != HCD_DISCONNECTED && error->code != HCD_STOPPING)
        return VERDICT_REFUSED;
    disconnect(lane);
    return VERDICT_NO_DAEMON;
}

static bool reconnect(struct lanes *lanes, struct lane *lane, double now, struct hcd_error *error)
{
    disconnect(lane);
    if (now < lanes->next_attempt)
        return false;
    lane->next_survey = now;
    if ((lane->hcd = hcd_connect(NULL, error)))
        return true;

    double spent = clock_seconds() - now;
    lanes->next_attempt = now + MAX(RETRY_SECONDS, RETRY_FACTOR * spent);
    return false;
}

enum verdict lane_open(struct lanes *lanes, struct lane *lane, struct hcd_error *error)
{
    double now = clock_seconds();
    bool is_connected = hcd_has_descriptors(lane->hcd) && !lane->is_inherited;

    if (!is_connected && !reconnect(lanes, lane, now, error))
        return VERDICT_NO_DAEMON;
    if (lane->overdue && hcd_finish(lane->overdue, 0, NULL, NULL) == HCD_PENDING)
        return VERDICT_BUSY;
    lane->overdue = NULL;
    if (now < lane->next_survey)
        return VERDICT_OFFLOADED;
    if (survey_devices(lane->hcd, &lane->flops, error) != HCD_OK)
        return fail(lane, error);
    lane->next_survey = now + SURVEY_SECONDS;
    return VERDICT_OFFLOADED;
}

static bool has_outputs(const struct blocks *blocks)
{
    return blocks->items[blocks->count - 1].is_written;
}

enum verdict lane_run(struct lane *lane, struct hcd_job *job, const struct blocks *blocks,
                      double patience, struct receipt *receipt, struct hcd_error *error)
{
    struct hcd_result *result;
    struct hcd_call *call;

    if (staging_fill(&lane->staging, lane->hcd, blocks, job, error) != HCD_OK ||
        !(call = hcd_start_run(lane->hcd, job, NULL, error)))
        return fail(lane, error);
    for (int i = 0; i < blocks->count; i++)
        block_prepare(&blocks->items[i]);

    enum hcd_status status = hcd_finish(call, patience, &result, error);
    if (status == HCD_PENDING) {
        lane->overdue = call;
        return VERDICT_BUSY;
    }
    if (status != HCD_OK)
        return fail(lane, error);

    const char *device = hcd_result_device(result, 0);
    snprintf(receipt->device, sizeof receipt->device, "%s", device ? device : "");
    status = has_outputs(blocks)
                 ? staging_drain(&lane->staging, blocks, error)
                 : hcd_result_value(result, &receipt->value[0], &receipt->value[1], error);
    hcd_result_free(result);
    return status == HCD_OK ? VERDICT_OFFLOADED : fail(lane, error);
}
