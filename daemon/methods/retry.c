/*
 * `retry`: queues a stored job that failed or was cancelled again, under the same id; or all such
 * jobs with a label, oldest first. The connection is held, so that a `wait` after it sees them
 * open.
 */
#include "daemon/durable/durable.h"
#include "daemon/durable/record.h"
#include "daemon/methods/labels.h"
#include "daemon/result.h"
#include "daemon/server.h"
#include "daemon/user.h"
#include "proto/value.h"

#include <inttypes.h>

#define JOBS_AT_ONCE 256 /* enough to share a commit */
#define MOST_REFUSALS_LISTED 1000

struct retry {
    struct request *request;
    bool is_group;
    size_t count, begun, ended, retried;
    struct parcel refusals;
    size_t refusal_count;
    struct attempt {
        struct retry *retry;
        uint64_t id;
        struct durable *durable;
    } attempts[];
};

static void reply_for_group(const struct retry *retry)
{
    struct store_bytes refusals;
    struct error error;

    if (!parcel_bytes(&retry->refusals, &refusals, &error)) {
        request_fail(retry->request, &error);
        return;
    }

    msgpack_packer *packer = request_reply(retry->request);
    msgpack_pack_map(packer, 2);
    pack_uint_field(packer, "retried", retry->retried);
    pack_list_field(packer, "refused", retry->refusal_count);
    if (refusals.size > 0)
        packer->callback(packer->data, refusals.data, refusals.size);
}

static void reply(const struct retry *retry)
{
    struct request *request = retry->request;

    if (retry->is_group)
        reply_for_group(retry);
    else if (retry->retried == 0)
        request_fail(request, &request->failure);
    else
        msgpack_pack_uint64(request_reply(request), retry->attempts[0].id);
}

static void note_end(const struct attempt *attempt, const struct error *error)
{
    struct retry *retry = attempt->retry;
    msgpack_packer *packer = &retry->refusals.packer;

    retry->ended++;
    retry->retried += !error;
    if (!error || retry->refusal_count == MOST_REFUSALS_LISTED)
        return;
    retry->request->failure = *error;
    retry->refusal_count++;
    msgpack_pack_map(packer, 2);
    pack_uint_field(packer, "id", attempt->id);
    pack_text(packer, "error");
    pack_error(packer, error);
}

static store_found on_found;

static void advance(struct retry *retry)
{
    struct error error;

    while (retry->begun < MIN(retry->count, retry->ended + JOBS_AT_ONCE)) {
        struct attempt *attempt = &retry->attempts[retry->begun++];

        if (!store_job_get(retry->request->server->store, attempt->id, on_found, attempt, &error))
            note_end(attempt, &error);
    }
    if (retry->ended < retry->count)
        return;
    reply(retry);
    parcel_free(&retry->refusals);
    free(retry);
}

static void on_requeued(void *context, const struct error *error)
{
    struct attempt *attempt = context;

    if (attempt->durable)
        durable_on_saved(attempt->durable, !error);
    note_end(attempt, error);
    advance(attempt->retry);
}

static bool refuse(uint64_t id, const char *reason, struct error *error)
{
    return error_set(error, ERROR_BAD_ARGUMENT,
                     "job %" PRIu64 " is %s; only a stored job that failed or was cancelled can be "
                     "retried",
                     id, reason);
}

static bool check(const struct attempt *attempt, const struct store_job *stored,
                  const struct error *failure, struct error *error)
{
    const struct request *request = attempt->retry->request;
    const struct job *job = job_by_id(request->server, attempt->id);

    if (job && job->user == request->user && (job_is_open(job) || !job->is_durable))
        return refuse(job->id, job->is_durable ? job_state_names[job->state] : "not stored", error);
    if (!stored && failure->code != ERROR_NOT_FOUND) {
        *error = *failure;
        return false;
    }
    if (!stored || stored->owner != request->user->uid)
        return job_not_found(attempt->id, error);
    if (stored->state != STORE_FAILED && stored->state != STORE_CANCELLED)
        return refuse(stored->id, job_state_names[result_stored_state(stored)], error);
    return server_is_open(request->server, error) && user_check_job_quota(request->user, error);
}

static bool requeue(struct attempt *attempt, const struct store_job *stored, struct error *error)
{
    const struct request *request = attempt->retry->request;
    struct job *remembered = job_by_id(request->server, attempt->id);
    struct store *store = request->server->store;
    uint64_t turn;

    if (remembered)
        job_forget(remembered);
    return store_take_id(store, STORE_JOB_IDS, &turn, error) &&
           (attempt->durable = durable_reopen(request->user, stored, error)) &&
           store_job_requeue(store, stored->owner, stored->id, turn, on_requeued, attempt, error);
}

static void on_found(void *context, const struct store_job *stored, const struct error *failure)
{
    struct error error;

    if (!check(context, stored, failure, &error) || !requeue(context, stored, &error))
        on_requeued(context, &error);
}

static bool begin(struct request *request, const uint64_t *ids, size_t count, struct error *error)
{
    struct retry *retry = malloc(sizeof *retry + count * sizeof *retry->attempts);

    if (!retry)
        return error_no_memory(error);
    *retry =
        (struct retry){.request = request, .is_group = label_is_meant(request), .count = count};
    parcel_init(&retry->refusals);
    for (size_t i = 0; i < count; i++)
        retry->attempts[i] = (struct attempt){.retry = retry, .id = ids[i]};
    advance(retry);
    return true;
}

static bool begin_group(struct request *request, const struct store_group *group,
                        struct error *error)
{
    const uint64_t *counts = group->counts;
    size_t count = counts[STORE_FAILED] + counts[STORE_CANCELLED];
    char label[LIMIT_NAME_BYTES + 1];

    if (count + counts[STORE_QUEUED] + counts[STORE_DONE] == 0)
        return label_parse(request, label, error) && label_not_found(label, error);
    return begin(request, group->unfinished, count, error);
}

static void on_surveyed(void *context, const struct store_group *group, const struct error *failure)
{
    struct error error;

    if (failure || !begin_group(context, group, &error))
        request_fail(context, failure ? failure : &error);
}

bool method_retry(struct request *request, struct error *error)
{
    char label[LIMIT_NAME_BYTES + 1];
    uint64_t id;

    request_hold(request);
    if (label_is_meant(request))
        return label_parse(request, label, error) &&
               store_job_survey(request->server->store, request->user->uid, label, on_surveyed,
                                request, error);
    return value_uint(request_param(request, 0), "a job's id", &id, error) &&
           begin(request, &id, 1, error);
}
