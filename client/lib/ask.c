/* Whole exchanges, which the library makes for itself. */
#include "client/lib/connection.h"
#include "client/lib/interrupt.h"

#include <stdlib.h>

struct question {
    struct exchange exchange;
    request_undo *undo;
};

static void close_question(struct question *question)
{
    exchange_close(&question->exchange);
    free(question);
}

static void dispose(struct exchange *exchange)
{
    struct question *question = CONTAINER_OF(exchange, struct question, exchange);
    struct reply reply;
    struct error ignored;

    if (question->undo && exchange_take(exchange, &reply, &ignored)) {
        question->undo(exchange->hcd, reply.value);
        message_close(&reply.message);
    }
    close_question(question);
}

static struct question *pose(struct hcd *hcd, struct request *request, bool is_abandoned,
                             struct error *error)
{
    struct question *question = malloc(sizeof *question);

    if (!question) {
        buffer_close(&request->params);
        error_no_memory(error);
        return NULL;
    }
    *question =
        (struct question){{.dispose = dispose, .is_abandoned = is_abandoned}, request->undo};
    if (exchange_start(&question->exchange, hcd, request, error))
        return question;
    free(question);
    return NULL;
}

bool exchange_await(struct exchange *exchange, double timeout, struct error *error)
{
    for (double left = timeout, slice; !exchange_wait(exchange, slice = interrupt_slice(left));) {
        if (timeout >= 0 && (left -= slice) <= 0)
            return error_set(error, ERROR_NO_DAEMON, "the daemon did not answer within %g s",
                             timeout);
        if (!interrupt_check(error))
            return false;
    }
    return true;
}

bool connection_ask(struct hcd *hcd, struct request *request, struct reply *reply,
                    struct error *error)
{
    struct question *question = pose(hcd, request, false, error);
    struct reply unwanted = {0};

    if (!question)
        return false;
    if (!exchange_await(&question->exchange, HCD_FOREVER, error)) {
        exchange_abandon(&question->exchange);
        return false;
    }

    bool succeeded = exchange_take(&question->exchange, reply ? reply : &unwanted, error);
    message_close(&unwanted.message);
    close_question(question);
    return succeeded;
}

void connection_post(struct hcd *hcd, struct request *request)
{
    struct error ignored;

    pose(hcd, request, true, &ignored);
}
