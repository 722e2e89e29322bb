#include "client/blas/dispatch.h"

#include "client/blas/host.h"
#include "client/blas/lane.h"
#include "client/blas/tally.h"
#include "proto/clock.h"
#include "proto/macros.h"

#include <errno.h>
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A good BLAS does less than this in a fraction of a round trip to the daemon. */
#define SMALLEST_SIZE (UINT64_C(1) << 21)

enum mode { MODE_AUTO, MODE_ALWAYS, MODE_NEVER };

static const char *const modes[] = {"auto", "always", "never"};
static const char *const precisions[] = {"auto", "ieee", "fast"};

static struct {
    pthread_once_t once;
    enum mode mode;
    const char *precision;
    struct tally *tally; /* or NULL */
    struct lanes lanes;
    pthread_mutex_t lock; /* guards the predictor */
    struct predictor predictor;
} process = {.once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER};

/* Set while the local BLAS runs a call that was judged: reference CBLAS calls the Fortran names. */
static _Thread_local bool is_in_local_blas;

/* What the program can see of its thread, and a BLAS does not change. */
struct surroundings {
    int error_number, cancel_state;
    fenv_t floating_point;
};

static void set_aside(struct surroundings *saved)
{
    saved->error_number = errno;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved->cancel_state);
    feholdexcept(&saved->floating_point);
}

static void put_back(const struct surroundings *saved)
{
    fesetenv(&saved->floating_point);
    pthread_setcancelstate(saved->cancel_state, NULL);
    errno = saved->error_number;
}

/* Starting */

/* The index of a variable's value among three, of which the first is the default. */
static int read_setting(const char *variable, const char *const choices[3])
{
    const char *value = getenv(variable);

    if (!value || !value[0])
        return 0;
    for (int i = 0; i < 3; i++)
        if (strcmp(value, choices[i]) == 0)
            return i;
    fprintf(stderr, "libhcdblas: %s must be %s, %s or %s, not \"%s\"; using %s\n", variable,
            choices[0], choices[1], choices[2], value, choices[0]);
    return 0;
}

/* The predictor holds only estimates, which are usable even if they were in mid-change. */
static void restart_in_child(void)
{
    pthread_mutex_init(&process.lock, NULL);
    lanes_disown(&process.lanes);
}

static void start(void)
{
    process.mode = read_setting("HCD_BLAS_OFFLOAD", modes);
    process.precision = precisions[read_setting("HCD_BLAS_PRECISION", precisions)];
    process.tally = tally_open();
    process.predictor.cores = host_cores();
    lanes_init(&process.lanes);
    if (pthread_atfork(NULL, NULL, restart_in_child) != 0)
        process.mode = MODE_NEVER;
}

const struct entry *dispatch_bind(entry_list *list, const char *symbol, const void *caller)
{
    static _Thread_local struct entry spare; /* for one call, if memory has run out */
    const uint64_t floors[] = {
        [MODE_AUTO] = SMALLEST_SIZE, [MODE_ALWAYS] = 0, [MODE_NEVER] = UINT64_MAX};
    struct surroundings saved;

    set_aside(&saved);
    pthread_once(&process.once, start);

    struct entry *entry = malloc(sizeof *entry);
    entry = entry ? entry : &spare;
    *entry =
        (struct entry){owner_find(symbol, caller), process.tally ? 0 : floors[process.mode], *list};
    while (entry != &spare && !atomic_compare_exchange_weak(list, &entry->next, entry))
        continue;
    put_back(&saved);
    return entry;
}

/* Deciding */

static bool has_hope(struct dispatch *dispatch, const struct blocks *blocks)
{
    pthread_mutex_lock(&process.lock);
    bool answer = predict_has_hope(&process.predictor, &dispatch->given, blocks, dispatch->size,
                                   &dispatch->prediction);
    pthread_mutex_unlock(&process.lock);
    return answer;
}

static bool accepts(struct dispatch *dispatch, const struct blocks *blocks, const struct lane *lane)
{
    struct offer offer = {lane->flops, staging_shortfall(&lane->staging, blocks)};

    pthread_mutex_lock(&process.lock);
    bool answer = offer.flops > 0 && predict_accepts(&dispatch->prediction, offer);
    pthread_mutex_unlock(&process.lock);
    return answer;
}

static void learn(const struct dispatch *dispatch, enum place place, double seconds)
{
    if (!dispatch->prediction.experience)
        return;
    pthread_mutex_lock(&process.lock);
    predict_learn(&process.predictor, &dispatch->prediction, place, seconds);
    pthread_mutex_unlock(&process.lock);
}

static enum verdict run(struct dispatch *dispatch, const struct blocks *blocks, struct lane *lane,
                        struct receipt *receipt, struct hcd_error *error)
{
    double patience = process.mode == MODE_AUTO ? dispatch->prediction.patience : HCD_FOREVER;
    double began = clock_seconds();
    struct hcd_job *job = arguments_job(&dispatch->given, process.precision);
    enum verdict verdict = lane_run(lane, job, blocks, patience, receipt, error);

    hcd_job_free(job);

    /* A call that fails, however soon, has still to be done. */
    learn(dispatch, PLACE_DAEMON,
          verdict == VERDICT_OFFLOADED ? clock_seconds() - began : patience);
    return verdict;
}

static enum verdict decide(struct dispatch *dispatch, struct receipt *receipt,
                           struct hcd_error *error)
{
    bool is_auto = process.mode == MODE_AUTO;
    struct blocks blocks;
    struct lane *lane;

    if (process.mode == MODE_NEVER)
        return VERDICT_SWITCHED_OFF;

    enum verdict verdict = arguments_describe(&dispatch->given, &blocks);
    if (verdict != VERDICT_OFFLOADED)
        return verdict;
    if (is_auto && dispatch->size < SMALLEST_SIZE)
        return VERDICT_TOO_SMALL;
    if (is_auto && !has_hope(dispatch, &blocks))
        return VERDICT_SLOWER;
    if (!(lane = lanes_take(&process.lanes, !is_auto)))
        return VERDICT_BUSY;

    verdict = lane_open(&process.lanes, lane, error);
    if (verdict == VERDICT_OFFLOADED && is_auto && !accepts(dispatch, &blocks, lane))
        verdict = VERDICT_SLOWER;
    if (verdict == VERDICT_OFFLOADED)
        verdict = run(dispatch, &blocks, lane, receipt, error);
    lanes_give(&process.lanes, lane);
    return verdict;
}

/* Counting */

static uint64_t nanoseconds(double seconds)
{
    return (uint64_t)(seconds * 1e9);
}

/* Counts a local call before it runs, since the program may end in it. */
static void count(const struct dispatch *dispatch, enum verdict verdict, double seconds,
                  const struct receipt *receipt, const struct hcd_error *error)
{
    struct tally_row *row = &process.tally->rows[arguments_kind(&dispatch->given)];

    if (!row->routine[0])
        memcpy(row->routine, dispatch->name, strnlen(dispatch->name, sizeof row->routine));
    row->calls[verdict]++;
    if (verdict == VERDICT_OFFLOADED) {
        row->offloaded_nanoseconds += nanoseconds(seconds);
        memcpy(row->device, receipt->device, MIN(sizeof row->device, sizeof receipt->device));
        return;
    }
    row->local_nanoseconds += nanoseconds(seconds);
    if (error->code > HCD_OK)
        memcpy(process.tally->last_failure, error->message, strlen(error->message) + 1);
}

static void store_result(struct dispatch *dispatch, const struct receipt *receipt)
{
    const float narrow[] = {(float)receipt->value[0], (float)receipt->value[1]};
    void *result = dispatch->given.result;

    memcpy(&dispatch->value, receipt->value, sizeof dispatch->value);
    if (result && type_is_double(dispatch->given.dtype))
        memcpy(result, receipt->value, sizeof receipt->value);
    else if (result)
        memcpy(result, narrow, sizeof narrow);
}

bool dispatch_begin(struct dispatch *dispatch)
{
    struct surroundings saved;
    struct receipt receipt = {0};
    struct hcd_error error;

    if (is_in_local_blas)
        return false;
    set_aside(&saved);
    error.code = HCD_OK;

    double began = clock_seconds();
    enum verdict verdict = decide(dispatch, &receipt, &error);

    dispatch->start = clock_seconds();
    if (process.tally)
        count(dispatch, verdict, dispatch->start - began, &receipt, &error);
    dispatch->is_running_locally = verdict != VERDICT_OFFLOADED;
    if (!dispatch->is_running_locally)
        store_result(dispatch, &receipt);

    /* The xerbla of an interpreter may jump away, which would leave the flag set for good. */
    is_in_local_blas = dispatch->is_running_locally && verdict != VERDICT_INVALID;
    put_back(&saved);
    return !dispatch->is_running_locally;
}

void dispatch_end(struct dispatch *dispatch)
{
    struct surroundings saved;

    if (!dispatch->is_running_locally)
        return;
    is_in_local_blas = false;
    set_aside(&saved);

    double seconds = clock_seconds() - dispatch->start;
    learn(dispatch, PLACE_LOCAL, seconds);
    if (process.tally)
        process.tally->rows[arguments_kind(&dispatch->given)].local_nanoseconds +=
            nanoseconds(seconds);
    put_back(&saved);
}
