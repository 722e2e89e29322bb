#include "daemon/after.h"

#include "daemon/server.h"
#include "daemon/user.h"
#include "proto/value.h"

#include <inttypes.h>

#define MAX_PREREQUISITES 4096

bool after_parse(struct after *after, struct user *user, const msgpack_object *list,
                 struct error *error)
{
    *after = (struct after){.user = user};
    if (!list)
        return true;
    if (list->type != MSGPACK_OBJECT_ARRAY)
        return error_set(error, ERROR_BAD_ARGUMENT, "after must be a list of job ids, not %s",
                         value_type_name(list));

    uint32_t count = list->via.array.size;
    if (count > MAX_PREREQUISITES)
        return error_set(error, ERROR_TOO_LARGE, "after lists %u jobs; the limit is %d", count,
                         MAX_PREREQUISITES);
    if (count > 0 && !(after->ids = malloc(count * sizeof *after->ids)))
        return error_no_memory(error);
    for (; after->count < count; after->count++)
        if (!value_uint(&list->via.array.ptr[after->count], "a job in after",
                        &after->ids[after->count], error))
            return false;
    return true;
}

void after_free(struct after *after)
{
    free(after->ids);
}

bool after_check_outcome(uint64_t id, const struct error *cause, struct error *error)
{
    if (cause)
        return error_set(error, ERROR_DEPENDENCY_FAILED,
                         "it needs job %" PRIu64 ", which did not finish: %s", id, cause->message);
    return true;
}

static bool check_stored(const struct after *after, uint64_t id, const struct store_job *job,
                         const struct error *failure, struct error *error)
{
    if (job && job->owner == after->user->uid && job->state != STORE_QUEUED)
        return after_check_outcome(id, job->error, error);
    if (failure && failure->code != ERROR_NOT_FOUND) {
        *error = *failure;
        return false;
    }
    return (!job && after->allows_expired) || job_not_found(id, error);
}

/* The job that was looked up is the last. */
static void on_found(void *context, const struct store_job *job, const struct error *failure)
{
    struct after *after = context;
    struct error error;

    if (check_stored(after, after->ids[--after->count], job, failure, &error))
        after_resolve(after, after->resolved);
    else
        after->resolved(after, &error);
}

/* Leaves `unknown` at the index of a job that is not in memory, or else at the count. */
static bool review(struct after *after, size_t *unknown, struct error *error)
{
    for (*unknown = 0; *unknown < after->count;) {
        uint64_t *id = &after->ids[*unknown];
        const struct job *job = job_by_id(after->user->server, *id);

        if (!job)
            break;
        if (job->user != after->user)
            return job_not_found(*id, error);
        if (job_is_open(job))
            ++*unknown;
        else if (after_check_outcome(*id, job_failure(job), error))
            *id = after->ids[--after->count];
        else
            return false;
    }
    return true;
}

static bool look_up(struct after *after, size_t index, struct error *error)
{
    uint64_t id = after->ids[index];

    after->ids[index] = after->ids[after->count - 1];
    after->ids[after->count - 1] = id;
    return store_job_get(after->user->server->store, id, on_found, after, error);
}

void after_resolve(struct after *after, after_resolved *resolved)
{
    struct error error;
    size_t unknown;

    after->resolved = resolved;
    if (!review(after, &unknown, &error) ||
        (unknown < after->count && !look_up(after, unknown, &error)))
        resolved(after, &error);
    else if (unknown == after->count)
        resolved(after, NULL);
}
