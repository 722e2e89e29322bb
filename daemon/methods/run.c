/* `run`: a volatile job, which ends with its connection. */
#include "daemon/connection.h"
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
    request_fail(run->request, error);
    free_run(run);
}

static bool is_output(const struct draft *draft, int operand)
{
    return draft->document.call.operands[operand].access & ACCESS_WRITE;
}

static bool check_arrays(const struct draft *draft, struct error *error)
{
    for (int i = 0; i < draft_op(draft)->operand_count; i++) {
        const struct document_operand *given = &draft->document.operands[i];
        const char *name = draft_op(draft)->operands[i].name;

        if (draft->arrays[i]->needs_load)
            return error_set(error, ERROR_DATA_LOST,
                             "%s: %s went back to its stored copy while the job was being read",
                             name, array_title(draft->arrays[i]).text);
        if (!is_output(draft, i))
            continue;
        if (!given->spec.map)
            given = &draft->document.operands[draft_first_use(draft, i)];
        if (draft->origins[i] == ORIGIN_FD && !given->is_writable)
            return error_set(error, ERROR_DENIED, "%s is written, but its memfd is read-only",
                             name);
        if (!array_check_writable(draft->arrays[i], error))
            return error_context(error, "%s", name);
    }
    return true;
}

/* Decides how each output goes back, and makes a home that suits that. */
static bool place_outputs(struct draft *draft, const struct connection *connection,
                          struct error *error)
{
    bool keep = draft->document.keep;
    uint64_t room = CONNECTION_INLINE_BYTES;

    for (int i = 0; i < draft_op(draft)->operand_count; i++) {
        struct array *array = draft->arrays[i];
        uint64_t size = array->backing->size;
        bool is_value = draft->origins[i] == ORIGIN_VALUE;

        /* These are read at home without anyone's asking for them. */
        if (is_value || (is_output(draft, i) && draft->origins[i] == ORIGIN_FD))
            draft->document.keep = false;
        if (!is_value && (!is_output(draft, i) || draft->origins[i] != ORIGIN_PRIVATE))
            continue;

        bool is_inline = is_value || (!keep && size <= MIN(room, connection->inline_bytes));
        if (is_inline)
            room -= size;
        else
            draft->origins[i] = ORIGIN_NEW;
        if (!array_allocate(array, is_inline ? BACKING_PRIVATE : BACKING_OUTPUT, error) ||
            (is_inline && !backing_map(array->backing, error)))
            return error_context(error, "%s", draft_op(draft)->operands[i].name);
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
    for (int i = 0; i < draft_op(draft)->operand_count; i++)
        if (draft->origins[i] == ORIGIN_FD && draft->document.operands[i].spec.map)
            array_touch(draft->arrays[i], &draft->document.operands[i].spec.view);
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
    return true;
}

bool method_run(struct request *request, struct error *error)
{
    struct run *run = malloc(sizeof *run);

    if (!run)
        return error_no_memory(error);
    *run = (struct run){.request = request};
    request->state = run;
    if (intake_read(&run->draft, request, error) && check_volatile(&run->draft, error) &&
        place_outputs(&run->draft, request->connection, error) &&
        intake_fill(request, on_filled, error))
        return true;
    free_run(run);
    return false;
}
