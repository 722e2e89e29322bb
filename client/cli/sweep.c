#include "client/cli/sweep.h"

#include "client/cli/document.h"
#include "client/cli/submission.h"
#include "client/cli/tally.h"

#include <stdlib.h>

/* Enough in flight that the daemon stores many with one commit, and not so much that it hurts. */
#define WINDOW_JOBS 256
#define WINDOW_BYTES (256 * MIB)
#define SHARED_ARRAY_BYTES (8 * MIB) /* each takes one of the daemon's descriptors */

struct flight {
    struct submission submission;
    struct origin origin;
    msgpack_zone *zone; /* its document's, if it is the last job of that */
    uint64_t weight;
    struct hcd_call *call;
    struct error failure; /* if there is no call */
};

struct sweep {
    struct client *client;
    struct tally tally;
    struct flight *flights[WINDOW_JOBS];
    size_t oldest, count, launched;
    uint64_t weight;
    bool has_stopped;
};

static void report(struct sweep *sweep, struct flight *flight, struct error *error)
{
    const char *key = flight->submission.key;
    struct error *failure = &flight->failure;
    uint64_t id = 0;

    if (flight->call && submission_finish(&flight->submission, flight->call, false, &id, failure)) {
        tally_add(&sweep->tally, id, key,
                  client_has(sweep->client, OPTION_DETACH) ? "stored" : "done", NULL);
    } else if (tally_must_stop(sweep->client, failure)) {
        sweep->has_stopped = true;
        *error = *failure;
    } else {
        origin_locate(&flight->origin, failure);
        tally_fail(&sweep->tally, id, key, failure);
    }
}

static void land_oldest(struct sweep *sweep, struct error *error)
{
    struct flight *flight = sweep->flights[sweep->oldest];

    if (sweep->has_stopped)
        hcd_abandon(flight->call);
    else
        report(sweep, flight, error);
    sweep->oldest = (sweep->oldest + 1) % WINDOW_JOBS;
    sweep->count--;
    sweep->weight -= flight->weight;
    submission_close(&flight->submission);
    msgpack_zone_free(flight->zone);
    free(flight);
}

/* NULL if the sweep has stopped. */
static struct flight *add_flight(struct sweep *sweep, const struct origin *origin,
                                 struct error *error)
{
    while (sweep->count == WINDOW_JOBS || sweep->weight > WINDOW_BYTES ||
           (sweep->count > 0 && sweep->client->is_cut_off))
        land_oldest(sweep, error);

    struct flight *flight = sweep->has_stopped ? NULL : calloc(1, sizeof *flight);
    if (!flight) {
        sweep->has_stopped = sweep->has_stopped || !error_no_memory(error);
        return NULL;
    }
    flight->submission.client = sweep->client;
    flight->origin = *origin;
    flight->origin.serial = ++sweep->launched;
    sweep->flights[(sweep->oldest + sweep->count++) % WINDOW_JOBS] = flight;
    return flight; /* NOLINT(clang-analyzer-unix.Malloc): it takes the ring's places for one */
}

static void launch(struct sweep *sweep, const struct origin *origin, struct error *error)
{
    struct flight *flight = add_flight(sweep, origin, error);

    if (!flight)
        return;
    if (submission_prepare(&flight->submission, &flight->origin, &flight->failure))
        flight->call = submission_start(&flight->submission, &flight->failure);
    flight->weight = submission_weight(&flight->submission, SHARED_ARRAY_BYTES);
    sweep->weight += flight->weight;
}

static void launch_all(struct sweep *sweep, const struct origin *document, struct error *error)
{
    const msgpack_object *list = document->job;

    if (list->type != MSGPACK_OBJECT_ARRAY) {
        launch(sweep, document, error);
        return;
    }
    for (uint32_t i = 0; i < list->via.array.size && !sweep->has_stopped; i++)
        launch(sweep, &(struct origin){document->path, &list->via.array.ptr[i], i + 1, 0}, error);
}

static void launch_file(struct sweep *sweep, const char *path, struct error *error)
{
    msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    size_t before = sweep->launched;
    struct error failure;
    msgpack_object value;

    if (zone ? document_read(path, zone, &value, &failure) : error_no_memory(&failure)) {
        launch_all(sweep, &(struct origin){.path = path, .job = &value}, error);
    } else {
        struct flight *flight = add_flight(sweep, &(struct origin){0}, error);

        if (flight)
            flight->failure = failure;
    }
    if (sweep->launched > before && sweep->count > 0)
        sweep->flights[(sweep->oldest + sweep->count - 1) % WINDOW_JOBS]->zone = zone;
    else
        msgpack_zone_free(zone);
}

static bool check_options(const struct client *client, struct error *error)
{
    const char *key = client_option(client, OPTION_KEY);

    if (key && !strstr(key, "{name}") && !strstr(key, "{number}"))
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "several jobs cannot share one key; put {name} or {number} in --key");
    return arguments_refuse(&client->arguments, TAKES(SAVE_JOB) | TAKES(TRACE) | TAKES(EXPLAIN),
                            "a list of jobs", error) &&
           (!client_has(client, OPTION_DETACH) ||
            arguments_refuse(&client->arguments, TAKES_RESULT, "a job with --detach", error)) &&
           destinations_differ(client, error);
}

bool sweep_run(struct client *client, const struct origin *first, struct error *error)
{
    const struct arguments *arguments = &client->arguments;
    struct sweep sweep = {.client = client};

    if (!check_options(client, error))
        return false;
    tally_begin(&sweep.tally, client, true);
    launch_all(&sweep, first, error);
    for (size_t i = 1; i < arguments->word_count && !sweep.has_stopped; i++)
        if (draft_is_further_document(arguments->words[i]))
            launch_file(&sweep, arguments->words[i], error);
    while (sweep.count > 0)
        land_oldest(&sweep, error);
    return tally_end(&sweep.tally, !sweep.has_stopped, error);
}
