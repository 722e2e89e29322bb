/* The methods about jobs that exist: in memory if they are open or recent, else in the store. */
#include "daemon/connection.h"
#include "daemon/durable/wait.h"
#include "daemon/methods/labels.h"
#include "daemon/methods/methods.h"
#include "daemon/result.h"
#include "daemon/server.h"
#include "daemon/user.h"
#include "proto/value.h"

#include <inttypes.h>

#define DEFAULT_LISTED 100
#define MOST_LISTED 10000

/* One job */

static bool find_by_msgid(struct request *request, const msgpack_object *map, struct job **found,
                          struct error *error)
{
    uint64_t msgid;

    if (!value_map(map, "a job's name", (const char *[]){"msgid", NULL}, error) ||
        !value_uint(value_get(map, "msgid"), "msgid", &msgid, error))
        return false;
    list_for_each (job, &request->connection->jobs, struct job, link) {
        if (job->request->msgid == msgid && !job->request->is_notification) {
            *found = job;
            return true;
        }
    }
    return error_set(error, ERROR_NOT_FOUND,
                     "this connection has no pending run with msgid %" PRIu64, msgid);
}

/* Finds the job that the request names. If it is not in memory, `stored` gets the request. */
static bool find(struct request *request, struct job **job, store_found *stored,
                 struct error *error)
{
    const msgpack_object *param = request_param(request, 0);
    uint64_t id;

    if (param && param->type == MSGPACK_OBJECT_MAP)
        return find_by_msgid(request, param, job, error);
    if (!value_uint(param, "a job's id", &id, error))
        return false;
    if (!(*job = job_by_id(request->server, id)))
        return store_job_get(request->server->store, id, stored, request, error);
    return user_oversees(request->user, (*job)->user->uid) || job_not_found(id, error);
}

/* Fails the request unless the store had a job that its user may see. */
static bool is_found(struct request *request, const struct store_job *job,
                     const struct error *failure)
{
    struct error error;

    if (job && user_oversees(request->user, job->owner))
        return true;
    job_not_found(request_param(request, 0)->via.u64, &error);
    request_fail(request, failure && failure->code != ERROR_NOT_FOUND ? failure : &error);
    return false;
}

static void describe_stored(void *context, const struct store_job *job, const struct error *failure)
{
    struct request *request = context;

    if (is_found(request, job, failure))
        result_describe_stored(request->server, job, true, request_reply(request));
}

bool method_job(struct request *request, struct error *error)
{
    struct job *job;

    if (!find(request, &job, describe_stored, error))
        return false;
    if (job)
        result_describe(job, true, request_reply(request));
    return true;
}

static void cancel_stored(void *context, const struct store_job *job, const struct error *failure)
{
    struct request *request = context;

    if (is_found(request, job, failure))
        pack_text(request_reply(request), job_state_names[result_stored_state(job)]);
}

static void report_state(struct request *request)
{
    const struct job *job = request->state;

    if (job->is_durable && job->facts.error.code == ERROR_STOPPING)
        request_fail(request, &job->facts.error);
    else
        pack_text(request_reply(request), job_state_names[job->state]);
}

bool method_cancel(struct request *request, struct error *error)
{
    struct job *job;

    if (label_is_meant(request))
        return label_cancel(request, error);
    if (!find(request, &job, cancel_stored, error))
        return false;
    if (job && job_is_open(job)) {
        job_watch(job, request, report_state);
        job_cancel(job, request->user);
    } else if (job) {
        pack_text(request_reply(request), job_state_names[job->state]);
    }
    return true;
}

bool method_wait(struct request *request, struct error *error)
{
    uint64_t id;

    if (label_is_meant(request))
        return label_wait(request, error);
    if (!value_uint(request_param(request, 0), "a job's id", &id, error))
        return false;

    struct job *job = job_by_id(request->server, id);
    if (job && job->user != request->user)
        return job_not_found(id, error);
    if (!job || !job_is_open(job))
        request_hold(request); /* as for a listing */
    if (job)
        job_wait(job, request);
    else
        wait_for_stored(request, id);
    return true;
}

/* Many jobs */

struct listing {
    struct request *request;
    int state; /* or -1 for any */
    char label[LIMIT_NAME_BYTES + 1];
    uint64_t limit, before;
};

static bool is_listed(const struct listing *listing, const struct job *job)
{
    return job->id < listing->before && (listing->state < 0 || listing->state == (int)job->state) &&
           (!listing->label[0] || (job->label && strcmp(job->label, listing->label) == 0)) &&
           user_oversees(listing->request->user, job->user->uid);
}

static bool is_open(const struct server *server, uint64_t id)
{
    const struct job *job = job_by_id(server, id);

    return job && job_is_open(job);
}

/* Goes through both sources, newest first, and packs the jobs if there is a packer. */
static size_t merge(const struct listing *listing, const struct store_job *stored,
                    size_t stored_count, msgpack_packer *packer)
{
    struct server *server = listing->request->server;
    const struct job *job = jobs_newest(&server->jobs);
    size_t count = 0, next = 0;

    while (count < listing->limit && (job || next < stored_count)) {
        if (job && !is_listed(listing, job)) {
            job = job->by_id.prev;
        } else if (job && (next == stored_count || job->id >= stored[next].id)) {
            next += next < stored_count && job->id == stored[next].id;
            if (packer)
                result_describe(job, false, packer);
            job = job->by_id.prev;
            count++;
        } else if (is_open(server, stored[next].id)) {
            next++; /* it has been retried */
        } else {
            if (packer)
                result_describe_stored(server, &stored[next], false, packer);
            next++;
            count++;
        }
    }
    return count;
}

static void on_listed(void *context, const struct store_job *jobs, size_t count,
                      const struct error *failure)
{
    struct listing *listing = context;

    if (failure) {
        request_fail(listing->request, failure);
    } else {
        msgpack_packer *packer = request_reply(listing->request);

        msgpack_pack_array(packer, merge(listing, jobs, count, NULL));
        merge(listing, jobs, count, packer);
    }
    free(listing);
}

static bool parse_listing(struct listing *listing, const msgpack_object *options,
                          struct error *error)
{
    static const char *const keys[] = {"state", "label", "limit", "before", NULL};
    const msgpack_object *state = value_get(options, "state");

    if ((options && !value_map(options, "the options", keys, error)) ||
        (state && !value_choice(state, "state", job_state_names, &listing->state, error)) ||
        !option_name(options, "label", listing->label, error) ||
        !option_uint(options, "limit", &listing->limit, error) ||
        !option_uint(options, "before", &listing->before, error))
        return false;
    listing->limit = listing->before > 0 ? MIN(listing->limit, MOST_LISTED) : 0;
    listing->before = MIN(listing->before, INT64_MAX);
    return true;
}

/* Every open job is in memory, so the store is asked for finished ones only. */
static bool list(struct listing *listing, struct error *error)
{
    static const unsigned stored_states[JOB_STATE_COUNT] = {[JOB_DONE] = 1 << STORE_DONE,
                                                            [JOB_FAILED] = 1 << STORE_FAILED,
                                                            [JOB_CANCELLED] = 1 << STORE_CANCELLED};
    const struct user *user = listing->request->user;
    struct store_filter filter = {.owner = user_is_admin(user) ? STORE_ANY_OWNER : user->uid,
                                  .label = listing->label[0] ? listing->label : NULL,
                                  .before = listing->before,
                                  .limit = listing->limit};

    for (int state = 0; state < JOB_STATE_COUNT; state++)
        if (listing->state < 0 || listing->state == state)
            filter.states |= stored_states[state];

    /* A reply counts against its connection only once it is made, so they are made one by one. */
    request_hold(listing->request);
    if (filter.states && filter.limit > 0)
        return store_job_list(user->server->store, &filter, on_listed, listing, error);
    on_listed(listing, NULL, 0, NULL);
    return true;
}

bool method_jobs(struct request *request, struct error *error)
{
    struct listing *listing = malloc(sizeof *listing);

    if (!listing)
        return error_no_memory(error);
    *listing = (struct listing){
        .request = request, .state = -1, .limit = DEFAULT_LISTED, .before = UINT64_MAX};
    if (parse_listing(listing, request_param(request, 0), error) && list(listing, error))
        return true;
    free(listing);
    return false;
}
