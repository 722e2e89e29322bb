/* `run`: a volatile job, which ends with its connection. */
#include "daemon/connection.h"
#include "daemon/durable/fetch.h"
#include "daemon/intake.h"
#include "daemon/methods/methods.h"
#include "daemon/server.h"
#include "daemon/user.h"

struct run {
    struct draft draft; /* first, for intake_fill */
    struct request *request;
};

static void free_run(struct run *run)
{
    draft_free(&run->draft);
    free(run);
}

static void give_up(struct run *run, const struct error *error)
{
    intake_refuse(&run->draft, run->request, error);
    free_run(run);
}

static bool check_arrays(const struct draft *draft, struct error *error)
{
    operands_for_each (operand, &draft->operands) {
        const struct array *array = operand->array;

        if (array && array->needs_load)
            return error_set(error, ERROR_DATA_LOST,
                             "%s: %s went back to its stored copy while the job was being read",
                             operand->name, array_title(array).text);
        if (!array || !operand_is_written(operand))
            continue;
        if (operand->is_read_only)
            return error_set(error, ERROR_DENIED, "%s is written, but its memfd is read-only",
                             operand->name);
        if (!array_check_writable(array, error))
            return error_context(error, "%s", operand->name);
    }
    return true;
}

/* Decides how each output goes back, and makes a home that suits that. */
static bool place_outputs(struct draft *draft, const struct connection *connection,
                          struct error *error)
{
    operands_for_each (operand, &draft->operands) {
        if (!operand->array || (operand->descriptor && !operand_is_written(operand)))
            continue;
        operands_route(&draft->operands, operand, connection, draft->document.keep);
        if (!operands_house(&draft->operands, operand, error))
            return error_context(error, "%s", operand->name);
    }
    return true;
}

static bool start(struct run *run, struct error *error)
{
    struct draft *draft = &run->draft;
    struct request *request = run->request;
    uint64_t id;

    if (!request_is_wanted(request, error) || !user_check_job_quota(request->user, error) ||
        !check_arrays(draft, error) ||
        !store_take_id(request->server->store, STORE_JOB_IDS, &id, error))
        return false;
    operands_for_each (operand, &draft->operands)
        if (operand->origin == ORIGIN_FD && operand->descriptor)
            array_touch(operand->array, &operand->view);
    return job_open(draft, request->user, id, request, error);
}

static void on_resolved(struct after *after, const struct error *failure)
{
    struct run *run = CONTAINER_OF(after, struct run, draft.after);
    struct error error;

    if (failure || !start(run, &error)) {
        give_up(run, failure ? failure : &error);
        return;
    }
    request_drop_message(run->request);
    request_resume(run->request);
    free_run(run);
}

static void on_filled(struct request *request)
{
    struct run *run = request->state;

    if (request->failure.code != ERROR_NONE)
        give_up(run, &request->failure);
    else
        after_resolve(&run->draft.after, on_resolved);
}

static bool check_volatile(const struct draft *draft, struct error *error)
{
    if (draft->document.key[0])
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "a key needs a stored job: use submit, or hc-submit --detach");
    operands_for_each (operand, &draft->operands)
        if (operand->is_copy)
            return error_set(error, ERROR_BAD_ARGUMENT, "%s: only a stored job takes a copy",
                             operand->name);
    return true;
}

static bool take_job(struct request *request, struct error *error)
{
    struct run *run = malloc(sizeof *run);

    if (!run)
        return error_no_memory(error);
    *run = (struct run){.request = request};
    request->state = run;
    if (!intake_read(&run->draft, request, error) || !check_volatile(&run->draft, error) ||
        !place_outputs(&run->draft, request->connection, error) ||
        !intake_fill(request, on_filled, error))
        give_up(run, error);
    return true;
}

bool method_run(struct request *request, struct error *error)
{
    return fetch_for_job(request, true, take_job, error);
}
