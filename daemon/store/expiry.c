#include "daemon/store/expiry.h"

#include "daemon/store/jobs.h"
#include "daemon/store/state.h"

#include <time.h>

#define JOBS_PER_ROUND 256

/* Jobs that finished close together expire together, and a change of the clock is noticed. */
#define SHORTEST_PAUSE 1.0
#define LONGEST_PAUSE 3600.0

struct round {
    struct store_request request;
    double cutoff; /* jobs that finished by then expire */
    double pause;  /* until the next round */
};

static void on_timer(uv_timer_t *timer);

static void schedule(struct expiry *expiry, double seconds)
{
    if (!uv_is_closing((uv_handle_t *)&expiry->timer))
        uv_timer_start(&expiry->timer, on_timer, (uint64_t)(seconds * 1000), 0);
}

/* Leaves `job` 0 if none has finished. */
static bool find_oldest(struct database *database, uint64_t *job, double *finished,
                        struct error *error)
{
    struct rows rows = rows_begin(database,
                                  PLAIN_QUERY("SELECT id, finished FROM jobs WHERE finished IS NOT "
                                              "NULL ORDER BY finished LIMIT 1"),
                                  error);

    if (rows_next(&rows)) {
        *job = rows_integer(&rows, 0);
        *finished = rows_real(&rows, 1);
    }
    return rows_end(&rows);
}

static bool run_round(struct store_request *request, struct database *database, struct error *error)
{
    struct round *round = (struct round *)request;

    round->pause = 0;
    for (int i = 0; i < JOBS_PER_ROUND; i++) {
        uint64_t job = 0;
        double finished = round->cutoff + request->store->expiry.keep_seconds;

        if (!find_oldest(database, &job, &finished, error))
            return false;
        if (!job || finished > round->cutoff) {
            round->pause = MAX(SHORTEST_PAUSE, MIN(finished - round->cutoff, LONGEST_PAUSE));
            if (i == 0)
                return true;
            break;
        }
        if (!stored_jobs_delete(request, database, job, error))
            return false;
    }
    /* Gives free pages back to the file system, no more than the log can take at once. */
    return database_run(database, PLAIN_QUERY("PRAGMA incremental_vacuum(1024)"), error);
}

static void reply_round(struct store_request *request, const struct error *error)
{
    schedule(&request->store->expiry, error ? SHORTEST_PAUSE : ((struct round *)request)->pause);
}

static void on_timer(uv_timer_t *timer)
{
    struct store *store = CONTAINER_OF(timer, struct store, expiry.timer);
    struct error ignored;
    struct round *round = store_request_new(store, sizeof *round, run_round, NULL, NULL, &ignored);
    struct timespec now;

    if (round) {
        clock_gettime(CLOCK_REALTIME, &now);
        round->cutoff = (double)now.tv_sec + (double)now.tv_nsec / 1e9 - store->expiry.keep_seconds;
        round->request.reply = reply_round;
    }
    if (!round || !store_request_send(&round->request, &ignored))
        schedule(&store->expiry, SHORTEST_PAUSE);
}

void expiry_init(struct expiry *expiry, uv_loop_t *loop, double keep_seconds)
{
    expiry->keep_seconds = keep_seconds;
    uv_timer_init(loop, &expiry->timer);
}

void expiry_start(struct expiry *expiry)
{
    on_timer(&expiry->timer);
}
