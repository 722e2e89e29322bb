#include "client/lib/progress.h"

#include "proto/value.h"

static bool parse_progress(const msgpack_object *value, struct hcd_progress *progress,
                           struct error *error)
{
    static const char *const states[] = {"queued", "running", "done", "failed", "cancelled", NULL};
    const msgpack_object *id = value_get(value, "id");
    const msgpack_object *fraction = value_get(value, "progress");
    const msgpack_object *waiting = value_get(value, "waiting");
    int state;

    *progress = (struct hcd_progress){0};
    if (!value_choice(id ? value_get(value, "state") : value, "state", states, &state, error))
        return false;
    progress->state = (enum hcd_state)state;
    progress->fraction = state == HCD_STATE_DONE;
    return (!id || value_uint(id, "id", &progress->id, error)) &&
           (!fraction || value_number(fraction, "progress", &progress->fraction, error)) &&
           (!waiting ||
            value_text(waiting, "waiting", progress->waiting, sizeof progress->waiting, error));
}

bool progress_ask(struct hcd *hcd, struct request *request, struct hcd_progress *progress,
                  struct error *error)
{
    struct reply reply;

    if (!connection_ask(hcd, request, &reply, error))
        return false;

    bool parsed = parse_progress(reply.value, progress, error);
    message_close(&reply.message);
    return parsed;
}

enum hcd_status hcd_job_progress(struct hcd *hcd, uint64_t id, struct hcd_progress *progress,
                                 struct hcd_error *error)
{
    struct request request;
    struct error cause;

    if (!status_require(progress, &cause))
        return status_fail(&cause, error);
    msgpack_pack_uint64(request_init(&request, "job", 1), id);
    return status_of(progress_ask(hcd, &request, progress, &cause), &cause, error);
}

enum hcd_status hcd_cancel(struct hcd *hcd, uint64_t id, enum hcd_state *state,
                           struct hcd_error *error)
{
    struct hcd_progress progress;
    struct request request;
    struct error cause;

    msgpack_pack_uint64(request_init(&request, "cancel", 1), id);
    if (!progress_ask(hcd, &request, &progress, &cause))
        return status_fail(&cause, error);
    if (state)
        *state = progress.state;
    return HCD_OK;
}
