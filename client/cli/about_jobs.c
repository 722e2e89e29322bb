/* The subcommands about jobs. One id gives one report; a label or several ids give a list. */
#include "client/cli/document.h"
#include "client/cli/explain.h"
#include "client/cli/group.h"
#include "client/cli/outcome.h"
#include "client/cli/table.h"
#include "proto/value.h"

#include <inttypes.h>

#define CANCELS_AT_ONCE 256 /* so that the daemon can store many in one transaction */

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
    explain_print(job);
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

/* What became of each job, as a line at once or as JSON at the end. */
struct tally {
    const struct client *client;
    struct buffer json;
};

static void tally_begin(struct tally *tally, const struct client *client, bool is_list,
                        size_t count)
{
    tally->client = client;
    buffer_init(&tally->json);
    if (is_list)
        msgpack_pack_array(&tally->json.packer, count);
}

static void tally_add(struct tally *tally, const msgpack_object *job, const char *state,
                      const struct error *failure)
{
    msgpack_packer *packer = &tally->json.packer;
    struct cell key = table_cell(job, "key", STYLE_TEXT);
    FILE *stream = failure ? stderr : stdout;

    msgpack_pack_map(packer, failure ? 4 : 3);
    pack_uint_field(packer, "id", group_job_id(job));
    pack_text_field(packer, "key", key.text[0] ? key.text : NULL);
    pack_text_field(packer, "state", state);
    if (failure) {
        pack_text(packer, "error");
        pack_error(packer, failure);
    }
    if (client_has(tally->client, OPTION_JSON))
        return;
    fprintf(stream, "job %" PRIu64, group_job_id(job));
    if (key.text[0])
        fprintf(stream, " (%s)", key.text);
    fprintf(stream, " %s%s%s\n", state, failure ? ": " : "", failure ? failure->message : "");
    fflush(stream);
}

static bool tally_end(struct tally *tally, bool is_whole, struct error *error)
{
    if (is_whole && client_has(tally->client, OPTION_JSON))
        return document_print(&tally->json, error);
    buffer_close(&tally->json);
    return is_whole;
}

/* wait */

static bool check_files(const struct client *client, const msgpack_object *job, struct error *error)
{
    struct cell name = table_cell(job, "op", STYLE_TEXT);
    enum op_id op;

    return !client_has(client, OPTION_OUTPUT) ||
           (op_find(name.text, strlen(name.text), &op, error) &&
            outcome_check_files(client, op_get(op), group_job_id(job),
                                table_cell(job, "key", STYLE_TEXT).text, error));
}

static bool fetch(struct client *client, const msgpack_object *job, bool prints,
                  struct error *error)
{
    struct hcd_error cause;
    struct hcd_call *call = hcd_start_wait(client->hcd, group_job_id(job), NULL, &cause);
    struct outcome outcome = {0};
    struct answer answer;

    if (!call)
        return client_failed(&cause, error);

    bool fetched = client_await(client, call, &answer, error);
    if (fetched && (prints || client_has(client, OPTION_OUTPUT)))
        fetched =
            outcome_open(&outcome, &answer, error) &&
            outcome_write_files(client, &outcome, table_cell(job, "key", STYLE_TEXT).text, error) &&
            (!prints || outcome_print(client, &outcome, error));
    outcome_close(&outcome);
    answer_close(&answer);
    return fetched;
}

static bool is_daemon_gone(const struct error *error)
{
    return error->code == ERROR_DISCONNECTED || error->code == ERROR_STOPPING;
}

static bool wait_for_all(struct client *client, msgpack_object_array jobs, struct error *error)
{
    uint32_t failures = 0, at = 0;
    struct tally tally;

    if (jobs.size > 1 && !outcome_files_differ(client))
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "%u jobs would write one file; put {key} or {id} in its name", jobs.size);
    for (uint32_t i = 0; i < jobs.size; i++)
        if (!check_files(client, &jobs.ptr[i], error))
            return error_context(error, "job %" PRIu64, group_job_id(&jobs.ptr[i]));

    tally_begin(&tally, client, true, jobs.size);
    for (; at < jobs.size; at++) {
        if (fetch(client, &jobs.ptr[at], false, error)) {
            tally_add(&tally, &jobs.ptr[at], "done", NULL);
            continue;
        }
        if (is_daemon_gone(error))
            break;
        failures++;
        tally_add(&tally, &jobs.ptr[at], error->code == ERROR_CANCELLED ? "cancelled" : "failed",
                  error);
    }
    return tally_end(&tally, at == jobs.size, error) &&
           (failures == 0 || error_set(error, ERROR_DEPENDENCY_FAILED,
                                       "%u of %u jobs did not succeed", failures, jobs.size));
}

bool command_wait(struct client *client, struct words words, struct error *error)
{
    struct group group = {0};
    bool succeeded = group_select(&group, client, words, error);
    msgpack_object_array jobs = group.list.via.array;

    if (succeeded && words.count == 1)
        succeeded = check_files(client, jobs.ptr, error) && fetch(client, jobs.ptr, true, error);
    else if (succeeded)
        succeeded = wait_for_all(client, jobs, error);
    group_close(&group);
    return succeeded;
}

/* cancel */

static struct hcd_call *start_cancel(struct client *client, const msgpack_object *job,
                                     struct error *error)
{
    struct buffer params;
    msgpack_packer *packer = buffer_init(&params);
    struct hcd_call *call = NULL;
    struct hcd_error cause;

    msgpack_pack_array(packer, 1);
    msgpack_pack_uint64(packer, group_job_id(job));
    if (buffer_check(&params, error) &&
        !(call = hcd_start_request(client->hcd, "cancel", params.bytes, params.size, NULL, &cause)))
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
        cancelled = (calls[i] = start_cancel(client, &jobs[i], error));
    for (size_t i = 0; i < count; i++) {
        struct answer answer;

        if (!cancelled) {
            hcd_abandon(calls[i]);
        } else if ((cancelled = client_await(client, calls[i], &answer, error))) {
            tally_add(tally, &jobs[i], table_cell(&answer.value, NULL, STYLE_TEXT).text, NULL);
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

    tally_begin(&tally, client, words.count != 1, left);
    while (cancelled && left > 0) {
        size_t count = MIN(left, CANCELS_AT_ONCE);

        left -= count;
        cancelled = cancel_some(client, group.list.via.array.ptr + left, count, &tally, error);
    }
    group_close(&group);
    return tally_end(&tally, cancelled, error);
}
