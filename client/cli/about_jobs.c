/* The subcommands about jobs. One id gives one report; a label or several ids give a list. */
#include "client/cli/explain.h"
#include "client/cli/group.h"
#include "client/cli/outcome.h"
#include "client/cli/table.h"
#include "client/cli/tally.h"
#include "proto/value.h"

#include <inttypes.h>

#define CANCELS_AT_ONCE 256 /* so that the daemon can store many in one transaction */
#define WAITS_AT_ONCE 8     /* so that it loads the next results while one is written */

static void print_jobs(const msgpack_object *jobs)
{
    static const struct column columns[] = {
        {"ID", "id", STYLE_COUNT},
        {"OPERATION", "op", STYLE_TEXT},
        {"STATE", "state", STYLE_TEXT},
        {"DONE", "progress", STYLE_PERCENT},
        {"USER", "user", STYLE_TEXT},
        {"AGE", "submitted", STYLE_AGE},
        {"TOOK", "seconds.total", STYLE_SECONDS},
        {"ON", "devices", STYLE_TEXT},
        {"LABEL", "label", STYLE_TEXT},
        {"KEY", "key", STYLE_TEXT},
        {"ERROR", "error.code", STYLE_TEXT},
        {0},
    };

    table_print(jobs, columns, "no jobs");
}

static void print_job(const msgpack_object *job)
{
    static const struct column fields[] = {
        {"job", "id", STYLE_COUNT},
        {"operation", "op", STYLE_TEXT},
        {"state", "state", STYLE_TEXT},
        {"waiting", "waiting", STYLE_TEXT},
        {"error", "error.message", STYLE_TEXT},
        {"progress", "progress", STYLE_PERCENT},
        {"user", "user", STYLE_TEXT},
        {"priority", "priority", STYLE_TEXT},
        {"label", "label", STYLE_TEXT},
        {"key", "key", STYLE_TEXT},
        {"is on disk", "durable", STYLE_TEXT},
        {"age", "submitted", STYLE_AGE},
        {0},
    };

    table_print_fields(job, fields);
    if (!value_get(job, "waiting") || value_get(value_get(job, "explain"), "placement"))
        explain_print(job);
    table_print_lines(value_get(value_get(job, "error"), "log"));
}

bool command_jobs(struct client *client, struct words words, struct error *error)
{
    const char *text = client_option(client, OPTION_LIMIT);
    struct group group = {0};
    uint64_t limit = 100;
    bool listed = (!text || arguments_count(text, strlen(text), "--limit", &limit, error)) &&
                  group_list(&group, client, limit, error);

    (void)words;
    if (listed)
        command_report(client, &group.list, print_jobs);
    group_close(&group);
    return listed;
}

bool command_job(struct client *client, struct words words, struct error *error)
{
    struct group group = {0};
    bool found = group_select(&group, client, words, error);

    if (found && words.count == 1)
        command_report(client, group.list.via.array.ptr, print_job);
    else if (found)
        command_report(client, &group.list, print_jobs);
    group_close(&group);
    return found;
}

static void tally_job(struct tally *tally, const msgpack_object *job, const char *state,
                      const struct error *failure)
{
    struct cell key = table_cell(job, "key", STYLE_TEXT);

    if (failure)
        tally_fail(tally, group_job_id(job), key.text, failure);
    else
        tally_add(tally, group_job_id(job), key.text, state, NULL);
}

/* wait */

static bool check_files(const struct client *client, const msgpack_object *job, struct error *error)
{
    struct cell operation = table_cell(job, "op", STYLE_TEXT);
    struct outputs outputs;

    outputs_init(&outputs, operation.text);
    return destinations_check(client, &outputs, group_job_id(job),
                              table_cell(job, "key", STYLE_TEXT).text, error);
}

static struct hcd_call *start_wait(struct client *client, const msgpack_object *job,
                                   struct error *error)
{
    struct hcd_error cause;
    struct hcd_call *call = hcd_start_wait(client->hcd, group_job_id(job), NULL, &cause);

    if (!call)
        client_failed(&cause, error);
    return call;
}

static bool fetch(struct client *client, const msgpack_object *job, struct hcd_call *call,
                  bool prints, struct error *error)
{
    struct cell operation = table_cell(job, "op", STYLE_TEXT);
    struct outcome outcome;
    struct answer answer;
    bool fetched = call && client_await(client, call, &answer, error);

    if (!fetched)
        return false;
    if (prints || client_has(client, OPTION_OUTPUT)) {
        fetched =
            outcome_open(&outcome, operation.text, &answer, error) &&
            outcome_write_files(client, &outcome, table_cell(job, "key", STYLE_TEXT).text, error) &&
            (!prints || outcome_print(client, &outcome, error));
        outcome_close(&outcome);
    }
    answer_close(&answer);
    return fetched;
}

/* Where the files suit no job at all, the fault is the command's. */
static bool check_group_files(const struct client *client, msgpack_object_array jobs,
                              struct error *error)
{
    if (jobs.size > 1 && !destinations_differ(client, error))
        return false;
    for (uint32_t i = jobs.size; i-- > 0;)
        if (check_files(client, &jobs.ptr[i], error))
            return true;
    return error_context(error, "job %" PRIu64, group_job_id(jobs.ptr));
}

static bool wait_for_all(struct client *client, msgpack_object_array jobs, struct error *error)
{
    struct hcd_call *calls[WAITS_AT_ONCE];
    uint32_t started = 0, at = 0;
    struct tally tally;

    if (!check_group_files(client, jobs, error))
        return false;
    tally_begin(&tally, client, true);
    for (; at < jobs.size; at++) {
        while (started < MIN(at + WAITS_AT_ONCE, jobs.size) &&
               (calls[started % WAITS_AT_ONCE] = start_wait(client, &jobs.ptr[started], error)))
            started++;
        if (started == at)
            break;

        bool fetched = fetch(client, &jobs.ptr[at], calls[at % WAITS_AT_ONCE], false, error);
        if (!fetched && tally_must_stop(client, error))
            break;
        tally_job(&tally, &jobs.ptr[at], "done", fetched ? NULL : error);
    }
    for (uint32_t i = at + 1; i < started; i++)
        hcd_abandon(calls[i % WAITS_AT_ONCE]);
    return tally_end(&tally, at == jobs.size, error);
}

bool command_wait(struct client *client, struct words words, struct error *error)
{
    struct group group = {0};
    bool succeeded = group_select(&group, client, words, error);
    msgpack_object_array jobs = group.list.via.array;

    if (succeeded && words.count == 1)
        succeeded = check_files(client, jobs.ptr, error) &&
                    fetch(client, jobs.ptr, start_wait(client, jobs.ptr, error), true, error);
    else if (succeeded)
        succeeded = wait_for_all(client, jobs, error);
    group_close(&group);
    return succeeded;
}

/* cancel and retry */

static struct hcd_call *start_change(struct client *client, const char *method,
                                     const msgpack_object *job, struct error *error)
{
    struct buffer params;
    msgpack_packer *packer = buffer_init(&params);
    struct hcd_call *call = NULL;
    struct hcd_error cause;

    msgpack_pack_array(packer, 1);
    msgpack_pack_uint64(packer, group_job_id(job));
    if (buffer_check(&params, error) &&
        !(call = hcd_start_request(client->hcd, method, params.bytes, params.size, NULL, &cause)))
        client_failed(&cause, error);
    buffer_close(&params);
    return call;
}

/* The last goes first, so that a job is cancelled before one that it waits for can fail it. */
static bool cancel_some(struct client *client, const msgpack_object *jobs, size_t count,
                        struct tally *tally, struct error *error)
{
    struct hcd_call *calls[CANCELS_AT_ONCE] = {0};
    bool cancelled = true;

    for (size_t i = count; cancelled && i-- > 0;)
        cancelled = (calls[i] = start_change(client, "cancel", &jobs[i], error));
    for (size_t i = 0; i < count; i++) {
        struct answer answer;

        if (!cancelled) {
            hcd_abandon(calls[i]);
        } else if ((cancelled = client_await(client, calls[i], &answer, error))) {
            tally_job(tally, &jobs[i], table_cell(&answer.value, NULL, STYLE_TEXT).text, NULL);
            answer_close(&answer);
        }
    }
    return cancelled;
}

bool command_cancel(struct client *client, struct words words, struct error *error)
{
    struct group group = {0};
    struct tally tally;
    bool cancelled = group_select(&group, client, words, error);
    size_t left = group.list.via.array.size;

    tally_begin(&tally, client, words.count != 1);
    while (cancelled && left > 0) {
        size_t count = MIN(left, CANCELS_AT_ONCE);

        left -= count;
        cancelled = cancel_some(client, group.list.via.array.ptr + left, count, &tally, error);
    }
    group_close(&group);
    return tally_end(&tally, cancelled, error);
}

static bool retry_one(struct client *client, const msgpack_object *job, struct error *error)
{
    struct hcd_call *call = start_change(client, "retry", job, error);
    struct answer answer;

    if (!call || !client_await(client, call, &answer, error))
        return false;
    answer_close(&answer);
    return true;
}

static bool retry_ids(struct client *client, msgpack_object_array jobs, struct error *error)
{
    struct tally tally;
    uint32_t at = 0;

    tally_begin(&tally, client, jobs.size != 1);
    for (; at < jobs.size; at++) {
        bool is_queued = retry_one(client, &jobs.ptr[at], error);

        if (!is_queued && (jobs.size == 1 || tally_must_stop(client, error)))
            break;
        tally_job(&tally, &jobs.ptr[at], "queued", is_queued ? NULL : error);
    }
    return tally_end(&tally, at == jobs.size, error);
}

static void print_retried(const msgpack_object *answer)
{
    msgpack_object_array refused = table_rows(value_get(answer, "refused"));
    struct cell count = table_cell(answer, "retried", STYLE_COUNT);

    printf("%s job%s queued again\n", count.text, strcmp(count.text, "1") == 0 ? "" : "s");
    for (uint32_t i = 0; i < refused.size; i++)
        fprintf(stderr, "job %" PRIu64 " was refused: %s\n", group_job_id(&refused.ptr[i]),
                table_cell(&refused.ptr[i], "error.message", STYLE_TEXT).text);
}

static bool retry_label(struct client *client, struct error *error)
{
    struct buffer params;
    msgpack_packer *packer = buffer_init(&params);
    struct answer answer;

    msgpack_pack_array(packer, 1);
    msgpack_pack_map(packer, 1);
    pack_text_field(packer, "label", client_option(client, OPTION_LABEL));
    if (!client_ask(client, "retry", &params, &answer, error))
        return false;

    uint32_t refused = table_rows(value_get(&answer.value, "refused")).size;
    command_report(client, &answer.value, print_retried);
    answer_close(&answer);
    return refused == 0 ||
           error_set(error, ERROR_DEPENDENCY_FAILED, "%u could not be retried", refused);
}

bool command_retry(struct client *client, struct words words, struct error *error)
{
    struct group group = {0};
    bool retried = words.count == 0 && client_has(client, OPTION_LABEL)
                       ? retry_label(client, error)
                       : group_select(&group, client, words, error) &&
                             retry_ids(client, group.list.via.array, error);

    group_close(&group);
    return retried;
}
