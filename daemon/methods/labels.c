#include "daemon/methods/labels.h"

#include "daemon/server.h"
#include "daemon/user.h"
#include "proto/value.h"

bool label_is_meant(const struct request *request)
{
    return value_get(request_param(request, 0), "label");
}

bool label_parse(const struct request *request, char label[LIMIT_NAME_BYTES + 1],
                 struct error *error)
{
    const msgpack_object *map = request_param(request, 0);

    return value_map(map, "a group of jobs", (const char *[]){"label", NULL}, error) &&
           option_name(map, "label", label, error);
}

bool label_not_found(const char *label, struct error *error)
{
    return error_set(error, ERROR_NOT_FOUND,
                     "no job has the label \"%s\", or their records have expired", label);
}

static bool is_member(const struct job *job, const struct user *user, const char *label)
{
    return job->user == user && job->label && strcmp(job->label, label) == 0;
}

/* The newest open one, which is likely to be the last to end; or NULL. */
static struct job *find_open(const struct request *request, const char *label)
{
    for (struct job *job = jobs_newest(&request->server->jobs); job; job = job->by_id.prev)
        if (job_is_open(job) && is_member(job, request->user, label))
            return job;
    return NULL;
}

static bool report(struct request *request, const char *label, const struct store_group *group,
                   struct error *error)
{
    /* One that is queued there but not open here could not be opened at the start. */
    uint64_t counts[JOB_STATE_COUNT] = {
        [JOB_DONE] = group->counts[STORE_DONE],
        [JOB_FAILED] = group->counts[STORE_FAILED] + group->counts[STORE_QUEUED],
        [JOB_CANCELLED] = group->counts[STORE_CANCELLED],
    };

    list_for_each (job, &request->server->jobs.recent, struct job, link)
        counts[job->state] += !job->is_durable && is_member(job, request->user, label);
    if (counts[JOB_DONE] + counts[JOB_FAILED] + counts[JOB_CANCELLED] == 0)
        return label_not_found(label, error);

    msgpack_packer *packer = request_reply(request);
    msgpack_pack_map(packer, JOB_STATE_COUNT - JOB_DONE);
    for (int state = JOB_DONE; state < JOB_STATE_COUNT; state++)
        pack_uint_field(packer, job_state_names[state], counts[state]);
    return true;
}

static void wait_again(struct request *request)
{
    struct error error;

    if (!label_wait(request, &error))
        request_fail(request, &error);
}

static void on_surveyed(void *context, const struct store_group *group, const struct error *failure)
{
    struct request *request = context;
    char label[LIMIT_NAME_BYTES + 1];
    struct error error;

    if (failure || !label_parse(request, label, &error))
        request_fail(request, failure ? failure : &error);
    else if (find_open(request, label))
        wait_again(request);
    else if (!report(request, label, group, &error))
        request_fail(request, &error);
}

bool label_wait(struct request *request, struct error *error)
{
    char label[LIMIT_NAME_BYTES + 1];

    if (!request_is_wanted(request, error) || !label_parse(request, label, error))
        return false;

    struct job *open = find_open(request, label);
    if (!open)
        return store_job_survey(request->server->store, request->user->uid, label, on_surveyed,
                                request, error);
    job_watch(open, request, wait_again);
    return true;
}

bool label_cancel(struct request *request, struct error *error)
{
    char label[LIMIT_NAME_BYTES + 1];

    if (!label_parse(request, label, error))
        return false;

    /* This sorts the table, so that the one that is waited for is also the last to be stopped. */
    if (find_open(request, label))
        for (struct job *job = request->server->jobs.by_id; job; job = job->by_id.next)
            if (is_member(job, request->user, label))
                job_cancel(job, request->user);
    return label_wait(request, error);
}
