/* Calls: exchanges that a program starts and finishes. A blocking one is both steps at once. */
#include "client/lib/job.h"
#include "client/lib/progress.h"
#include "client/lib/result.h"
#include "proto/value.h"

#include <stdlib.h>
#include <unistd.h>

enum call_kind { CALL_RUN, CALL_SUBMIT, CALL_WAIT, CALL_REQUEST };

struct hcd_call {
    struct exchange exchange;
    enum call_kind kind;
    uint64_t awaited; /* the id of the job that CALL_WAIT waits for */
    struct targets targets;
    void *context;
};

/* How a call is to be started: with a context for hcd_next, or to be finished at once. */
struct manner {
    bool is_announced;
    void *context;
};

#define AT_ONCE ((struct manner){0})
#define LATER(context) ((struct manner){true, context})

/* Turns a call that is done into its result, and frees it. */
static struct hcd_result *conclude(struct hcd_call *call, struct error *error)
{
    bool is_job = call->kind == CALL_RUN || call->kind == CALL_WAIT;
    struct hcd_result *result = NULL;
    struct reply reply;

    if (exchange_take(&call->exchange, &reply, error))
        result = result_new(call->exchange.hcd, &reply, &call->targets, is_job, error);
    targets_close(&call->targets);
    exchange_close(&call->exchange);
    free(call);
    return result;
}

static void dispose(struct exchange *exchange)
{
    struct error ignored;

    hcd_result_free(conclude(CONTAINER_OF(exchange, struct hcd_call, exchange), &ignored));
}

/* Closes the request. `job`, if the kind has one, is packed into it first. */
static struct hcd_call *start(struct hcd *hcd, struct hcd_call model, const struct hcd_job *job,
                              struct request *request, struct manner manner, struct error *error)
{
    struct hcd_call *call = malloc(sizeof *call);
    bool started = call ? connection_check(hcd, error) : error_no_memory(error);

    if (call) {
        *call = model;
        call->exchange = (struct exchange){.is_announced = manner.is_announced, .dispose = dispose};
        call->context = manner.context;
        targets_init(&call->targets);
        call->targets.is_stored = model.kind == CALL_SUBMIT;
    }
    if (started && manner.is_announced)
        started = connection_throttle(hcd, error);
    if (started && (model.kind == CALL_RUN || model.kind == CALL_SUBMIT))
        started = job_pack(job, hcd, request, &call->targets, error);
    started = started && exchange_start(&call->exchange, hcd, request, error);

    buffer_close(&request->params);
    for (size_t i = 0; i < request->fd_count; i++)
        close(request->fds[i]);
    if (started || !call)
        return call;
    targets_close(&call->targets);
    free(call);
    return NULL;
}

static struct hcd_call *start_job(struct hcd *hcd, enum call_kind kind, const struct hcd_job *job,
                                  struct manner manner, struct error *error)
{
    struct request request;

    request_init(&request, kind == CALL_RUN ? "run" : "submit", 1);
    return start(hcd, (struct hcd_call){.kind = kind}, job, &request, manner, error);
}

static struct hcd_call *start_wait(struct hcd *hcd, uint64_t id, struct manner manner,
                                   struct error *error)
{
    struct request request;

    msgpack_pack_uint64(request_init(&request, "wait", 1), id);
    return start(hcd, (struct hcd_call){.kind = CALL_WAIT, .awaited = id}, NULL, &request, manner,
                 error);
}

static bool is_packed_list(const unsigned char *head)
{
    return (*head & 0xf0) == 0x90 || *head == 0xdc || *head == 0xdd;
}

static struct hcd_call *start_request(struct hcd *hcd, const char *method, const void *params,
                                      size_t size, struct manner manner, struct error *error)
{
    struct request request;

    if (!status_require(method, error) || (params && !packed_check(params, size, error)))
        return NULL;
    if (params && !is_packed_list(params)) {
        error_format(error, ERROR_BAD_ARGUMENT, "the params of %s must be a list", method);
        return NULL;
    }

    msgpack_packer *packer = request_init(&request, method, 0);
    if (params) {
        request.params.size = 0;
        pack_verbatim(packer, params, size);
    }
    return start(hcd, (struct hcd_call){.kind = CALL_REQUEST}, NULL, &request, manner, error);
}

enum hcd_status hcd_finish(struct hcd_call *call, double timeout, struct hcd_result **result,
                           struct hcd_error *error)
{
    struct error cause;

    if (result)
        *result = NULL;
    if (!status_require(call, &cause))
        return status_fail(&cause, error);
    if (!exchange_wait(&call->exchange, timeout))
        return status_pending(error);
    status_keep_log(&call->exchange.reply.root, error);

    struct hcd_result *outcome = conclude(call, &cause);
    bool succeeded = outcome && result_deliver(outcome, &cause);

    if (succeeded && result)
        *result = outcome;
    else
        hcd_result_free(outcome);
    return succeeded ? HCD_OK : status_fail_logged(&cause, error);
}

/* `cause` says why, if there is no call. */
static enum hcd_status finish_at_once(struct hcd_call *call, struct error *cause,
                                      struct hcd_result **result, struct hcd_error *error)
{
    if (call && exchange_await(&call->exchange, HCD_FOREVER, cause))
        return hcd_finish(call, HCD_FOREVER, result, error);
    hcd_abandon(call);
    if (result)
        *result = NULL;
    return status_fail(cause, error);
}

struct hcd_call *hcd_start_run(struct hcd *hcd, const struct hcd_job *job, void *context,
                               struct hcd_error *error)
{
    struct error cause;

    return status_handle(start_job(hcd, CALL_RUN, job, LATER(context), &cause), &cause, error);
}

struct hcd_call *hcd_start_submit(struct hcd *hcd, const struct hcd_job *job, void *context,
                                  struct hcd_error *error)
{
    struct error cause;

    return status_handle(start_job(hcd, CALL_SUBMIT, job, LATER(context), &cause), &cause, error);
}

struct hcd_call *hcd_start_wait(struct hcd *hcd, uint64_t id, void *context,
                                struct hcd_error *error)
{
    struct error cause;

    return status_handle(start_wait(hcd, id, LATER(context), &cause), &cause, error);
}

struct hcd_call *hcd_start_request(struct hcd *hcd, const char *method, const void *params,
                                   size_t size, void *context, struct hcd_error *error)
{
    struct error cause;

    return status_handle(start_request(hcd, method, params, size, LATER(context), &cause), &cause,
                         error);
}

enum hcd_status hcd_run(struct hcd *hcd, const struct hcd_job *job, struct hcd_result **result,
                        struct hcd_error *error)
{
    struct error cause;

    return finish_at_once(start_job(hcd, CALL_RUN, job, AT_ONCE, &cause), &cause, result, error);
}

enum hcd_status hcd_submit(struct hcd *hcd, const struct hcd_job *job, uint64_t *id,
                           struct hcd_error *error)
{
    struct hcd_result *result;
    struct error cause;
    enum hcd_status status =
        finish_at_once(start_job(hcd, CALL_SUBMIT, job, AT_ONCE, &cause), &cause, &result, error);

    if (id)
        *id = hcd_result_id(result);
    hcd_result_free(result);
    return status;
}

enum hcd_status hcd_wait(struct hcd *hcd, uint64_t id, struct hcd_result **result,
                         struct hcd_error *error)
{
    struct error cause;

    return finish_at_once(start_wait(hcd, id, AT_ONCE, &cause), &cause, result, error);
}

enum hcd_status hcd_request(struct hcd *hcd, const char *method, const void *params, size_t size,
                            struct hcd_result **result, struct hcd_error *error)
{
    struct error cause;

    return finish_at_once(start_request(hcd, method, params, size, AT_ONCE, &cause), &cause, result,
                          error);
}

enum hcd_status hcd_next(struct hcd *hcd, double timeout, struct hcd_call **call,
                         struct hcd_error *error)
{
    struct exchange *next;
    struct error cause;

    if (!status_require(call, &cause))
        return status_fail(&cause, error);
    *call = NULL;
    if (!connection_check(hcd, &cause) || !connection_next(hcd, timeout, &next, &cause))
        return status_fail(&cause, error);
    if (!next)
        return status_pending(error);
    *call = CONTAINER_OF(next, struct hcd_call, exchange);
    return HCD_OK;
}

void *hcd_call_context(const struct hcd_call *call)
{
    return call ? call->context : NULL;
}

/* The job of a call */

/* A request about the job: a run is known by its msgid. */
static void request_about(const struct hcd_call *call, struct request *request, const char *method)
{
    msgpack_packer *packer = request_init(request, method, 1);

    if (call->kind == CALL_WAIT) {
        msgpack_pack_uint64(packer, call->awaited);
        return;
    }
    msgpack_pack_map(packer, 1);
    pack_uint_field(packer, "msgid", call->exchange.msgid);
}

void hcd_abandon(struct hcd_call *call)
{
    struct request request;

    if (!call)
        return;
    if (call->kind == CALL_RUN) {
        request_about(call, &request, "cancel");
        connection_post(call->exchange.hcd, &request);
    }
    exchange_abandon(&call->exchange);
}

static bool inquire(struct hcd_call *call, const char *method, struct hcd_progress *progress,
                    struct error *error)
{
    struct request request;
    enum error_code outcome;

    if (!status_require(call, error) || !status_require(progress, error))
        return false;
    if (call->kind != CALL_RUN && call->kind != CALL_WAIT)
        return error_set(error, ERROR_BAD_ARGUMENT, "the call neither runs nor waits for a job");
    request_about(call, &request, method);
    if (progress_ask(call->exchange.hcd, &request, progress, error))
        return true;

    /* The daemon forgets a run's msgid once it has answered it. */
    if (call->kind != CALL_RUN || error->code != ERROR_NOT_FOUND ||
        !exchange_peek(&call->exchange, &outcome))
        return false;
    *progress = (struct hcd_progress){.state = HCD_STATE_DONE, .fraction = 1};
    if (outcome != ERROR_NONE)
        *progress = (struct hcd_progress){.state = outcome == ERROR_CANCELLED ? HCD_STATE_CANCELLED
                                                                              : HCD_STATE_FAILED};
    return true;
}

enum hcd_status hcd_call_cancel(struct hcd_call *call, struct hcd_error *error)
{
    struct hcd_progress progress;
    struct error cause;

    return status_of(inquire(call, "cancel", &progress, &cause), &cause, error);
}

enum hcd_status hcd_call_progress(struct hcd_call *call, struct hcd_progress *progress,
                                  struct hcd_error *error)
{
    struct error cause;

    return status_of(inquire(call, "job", progress, &cause), &cause, error);
}
