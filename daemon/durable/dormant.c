#include "daemon/durable/dormant.h"

#include "daemon/durable/persistent.h"
#include "daemon/durable/record.h"
#include "daemon/server.h"
#include "daemon/user.h"

/* For each user. Below this, the memory is not worth the time to read a job again. */
#define WAKEFUL_JOBS 256

struct dormancy {
    int input_count;
    size_t document_size;
    struct dormant_input {
        uint64_t blob;
        struct array *persistent; /* with a reference; or NULL */
    } inputs[];                   /* by operand, and followed by the document */
};

static bool is_independent(const struct durable *durable)
{
    operands_for_each (operand, &durable->job->operands)
        if (operand->array && operand->array->durable_writers > 0)
            return false;
    return durable->after.count == 0;
}

void dormant_consider(struct durable *durable, struct store_bytes document)
{
    struct job *job = durable->job;
    int count = job->operands.count;

    if (job->user->open_jobs <= WAKEFUL_JOBS || !is_independent(durable))
        return;

    struct dormancy *dormancy =
        malloc(sizeof *dormancy + count * sizeof *dormancy->inputs + document.size);
    if (!dormancy)
        return;
    *dormancy = (struct dormancy){count, document.size};
    memcpy(dormancy->inputs + count, document.data, document.size);

    /* Each takes over its operand's persistent_hold. */
    for (int i = 0; i < count; i++) {
        struct array *array = job->operands.all[i].array;
        bool is_persistent = array && array->kind == ARRAY_PERSISTENT;

        dormancy->inputs[i] = (struct dormant_input){array ? array->blob : 0,
                                                     is_persistent ? array_hold(array) : NULL};
        if (is_persistent)
            array->sleepers++;
    }
    durable->dormancy = dormancy;
    job_withdraw(job);
}

void dormant_forget(struct durable *durable)
{
    struct dormancy *dormancy = durable->dormancy;

    for (int i = 0; dormancy && i < dormancy->input_count; i++) {
        struct array *array = dormancy->inputs[i].persistent;

        if (!array)
            continue;
        array->sleepers--;
        persistent_let_go(array, ACCESS_READ);
        array_drop(array);
    }
    free(dormancy);
    durable->dormancy = NULL;
}

void dormant_stop(struct durable *durable, const struct error *reason)
{
    struct job *job = durable->job;

    if (job_failure(job))
        return;
    job->facts.error = *reason;
    job->facts.finished = server_now(job->user->server);
    list_remove(&durable->link);
    list_append(&job->user->loader.stopped, &durable->link);
}

static bool enter_again(struct job *job, const struct dormancy *dormancy, struct error *error)
{
    struct store_content inputs[LIMIT_PROCEDURE_OPERANDS];
    struct array *persistent[LIMIT_PROCEDURE_OPERANDS];
    struct store_job stored = {
        .document_version = RECORD_VERSION,
        .document = {dormancy->inputs + dormancy->input_count, dormancy->document_size},
        .inputs = inputs,
        .input_count = dormancy->input_count,
    };
    struct draft draft = {0};
    struct record record;

    for (int i = 0; i < dormancy->input_count; i++) {
        inputs[i] = (struct store_content){.blob = dormancy->inputs[i].blob};
        persistent[i] = dormancy->inputs[i].persistent;
    }

    bool has_entered = record_open(&record, &stored, error) &&
                       record_read_draft(&record, &stored, persistent, job->user, &draft, error) &&
                       job_enter(job, &draft, error);
    draft_free(&draft);
    record_close(&record);
    return has_entered;
}

bool dormant_wake(struct durable *durable)
{
    struct job *job = durable->job;
    struct error error;

    if (job_failure(job))
        return false;
    if (!enter_again(job, durable->dormancy, &error)) {
        dormant_stop(durable, &error);
        return false;
    }
    operands_for_each (operand, &job->operands)
        persistent_hold(operand->array, operand->access);
    dormant_forget(durable);
    return true;
}

static bool is_reader(const struct durable *durable, const struct array *array)
{
    for (int i = 0; durable && durable->dormancy && i < durable->dormancy->input_count; i++)
        if (durable->dormancy->inputs[i].persistent == array)
            return true;
    return false;
}

void dormant_wake_readers(struct array *array)
{
    struct job *job = array->user->server->jobs.by_id;

    for (; job && array->sleepers > 0; job = job->by_id.next)
        if (is_reader(job->durable, array))
            dormant_wake(job->durable);
}
