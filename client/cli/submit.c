/* hc-submit: from a draft, through its operands, to a job and its outcome. */
#include "client/cli/document.h"
#include "client/cli/explain.h"
#include "client/cli/operands.h"
#include "client/cli/outcome.h"
#include "client/cli/verify.h"
#include "client/formats/output.h"
#include "proto/value.h"

#include <inttypes.h>

/* The options that need the job's result, and all that hc-submit takes. */
#define TAKES_RESULT (TAKES(OUTPUT) | TAKES(VERIFY) | TAKES(EXPLAIN) | TAKES(TRACE))
#define TAKES_ALL                                                                     \
    (TAKES_COMMON | TAKES_RESULT | TAKES(DEVICE) | TAKES(PRIORITY) | TAKES(TIMEOUT) | \
     TAKES(DETACH) | TAKES(KEY) | TAKES(LABEL) | TAKES(AFTER) | TAKES(IN_PLACE) | TAKES(SAVE_JOB))

struct submission {
    struct client *client;
    struct draft draft;
    struct operands operands;
    struct operands originals; /* for --verify: copies that the job and others leave alone */
    char key[LIMIT_NAME_BYTES + 1];
    bool runs, is_stored;
};

static void print_operations(void)
{
    const int per_line = 8;

    for (enum op_id id = 0; id < OP_COUNT; id++)
        printf("%s%s", id % per_line ? " " : "\n  ", op_get(id)->name);
    putchar('\n');
}

static void print_help(void)
{
    printf(
        "Usage: hc-submit OPERATION ARRAY... [NAME=VALUE...] [OPTION...]\n"
        "       hc-submit JOB.msgpack|JOB.json|- [NAME=VALUE...] [OPTION...]\n\n"
        "Runs a job on the hcd daemon. An ARRAY is a .npy, .mtx, .csv or .tsv file, or @NAME\n"
        "for one in the daemon. -o OUTPUT=FILE picks one output; FILE may have {id} and {key}.\n\n"
        "  hc-submit gemm A.npy B.csv alpha=2 -o C.npy\n\n"
        "Operations (\"hcd ops OPERATION\" tells its arguments):");
    print_operations();
    arguments_print_options(TAKES_ALL);
    printf("\nExit status: 0 done, 1 the job failed, 2 bad usage or input, 3 no daemon.\n");
}

/* Before anything is read */

/* With no output given, --in-place means the operation's own in_place parameter. */
static bool apply_in_place(struct draft *draft, struct error *error)
{
    struct error none;
    const struct param_spec *param = op_param(draft->op, "in_place", strlen("in_place"), &none);

    for (int i = 0; i < draft->op->operand_count; i++)
        if (draft->op->operands[i].is_output && draft_has_operand(draft, i))
            return true;
    return !param || draft_set_param(draft, param, "true", error);
}

static bool plan(struct submission *submission, struct error *error)
{
    struct client *client = submission->client;
    struct draft *draft = &submission->draft;
    const msgpack_object *key = settings_get(&draft->options, "key");
    const char *trace = client_option(client, OPTION_TRACE);
    const char *saved = client_option(client, OPTION_SAVE_JOB);
    bool detaches = client_has(client, OPTION_DETACH);

    submission->is_stored = key || detaches;
    submission->runs =
        !saved || (client->arguments.given & (TAKES_RESULT | TAKES(DETACH) | TAKES(IN_PLACE)));
    return (!detaches ||
            arguments_refuse(&client->arguments, TAKES_RESULT, "a job with --detach", error)) &&
           (!key || value_text(key, "key", submission->key, sizeof submission->key, error)) &&
           (!client_has(client, OPTION_IN_PLACE) || apply_in_place(draft, error)) &&
           (!trace || output_check(trace, error)) &&
           (!saved || document_check_output(saved, error)) &&
           outcome_check_files(client, draft->op, 0, submission->key, error);
}

/* --save-job */

static void pack_settings(const struct settings *settings, msgpack_packer *packer)
{
    for (size_t i = 0; i < settings->count; i++) {
        pack_text(packer, settings->items[i].name);
        msgpack_pack_object(packer, settings->items[i].value);
    }
}

static bool pack_operand(const struct held *held, msgpack_packer *packer, struct error *error)
{
    struct hcd_lease *lease;
    bool packed = held_lock(held, &lease, error) && held_pack(held, packer, error);

    hcd_release(lease, NULL);
    return packed;
}

static bool save_job(const struct submission *submission, const char *path, struct error *error)
{
    const struct draft *draft = &submission->draft;
    const struct operands *operands = &submission->operands;
    struct buffer file;
    msgpack_packer *packer = buffer_init(&file);
    size_t count = draft->params.count;
    uint64_t size = 0;

    for (int i = 0; i < draft->op->operand_count; i++) {
        count += operands->is_given[i];
        size += operands->is_given[i] ? view_bytes(&operands->held[i].view) : 0;
    }
    if (size > LIMIT_MESSAGE_BYTES - MIB)
        return error_set(error, ERROR_TOO_LARGE, "%s: the arrays take %s, but a document holds %s",
                         path, text_bytes(size).text, text_bytes(LIMIT_MESSAGE_BYTES - MIB).text);

    msgpack_pack_map(packer, 2 + draft->options.count);
    pack_text_field(packer, "op", draft->op->name);
    pack_map_field(packer, "args", count);
    for (int i = 0; i < draft->op->operand_count; i++) {
        if (!operands->is_given[i])
            continue;
        pack_text(packer, draft->op->operands[i].name);
        if (!pack_operand(&operands->held[i], packer, error)) {
            buffer_close(&file);
            return false;
        }
    }
    pack_settings(&draft->params, packer);
    pack_settings(&draft->options, packer);
    return document_write(path, &file, error);
}

/* Building the job */

/* Even unread, a computation's output may tell a size or a type. */
static bool is_needed(const struct operands *operands, int operand)
{
    const struct call *call = &operands->call;

    return operands->is_given[operand] &&
           (op_get(call->op)->computes || (call->operands[operand].access & ACCESS_READ));
}

static bool check_in_place(const struct submission *submission, struct error *error)
{
    const struct operands *operands = &submission->operands;

    for (int i = 0; i < LIMIT_OPERANDS; i++)
        if (operands->is_written[i] && operands->held[i].is_named)
            return true;
    return error_set(error, ERROR_BAD_ARGUMENT,
                     "--in-place overwrites a named array, but no @NAME takes the result");
}

/* Keeps what --verify will need. An input that nobody can change is used where it is. */
static bool keep_originals(struct submission *submission, struct evidence *evidence,
                           struct error *error)
{
    const struct operands *operands = &submission->operands;
    struct operands *originals = &submission->originals;
    struct operands layout = *operands;

    for (int i = 0; i < LIMIT_OPERANDS; i++) {
        const struct held *held = &operands->held[i];

        layout.is_given[i] = is_needed(operands, i);
        if (layout.is_given[i] && (held->is_named || operands->is_written[i])) {
            if (!held_copy(&originals->held[i], submission->client, held, held->view.dtype,
                           PLACE_PLAIN, error))
                return false;
            layout.held[i] = originals->held[i];
        }
        evidence->before[i] = layout.held[i].memory;
    }
    if (!operands_check(&layout, &submission->draft, error))
        return false;
    originals->call = layout.call;
    evidence->call = &originals->call;
    return true;
}

static bool add_operand(struct submission *submission, struct hcd_job *job, int operand,
                        struct error *error)
{
    struct operands *operands = &submission->operands;
    struct held *held = &operands->held[operand];
    const char *name = submission->draft.op->operands[operand].name;

    if (!operands->is_written[operand]) {
        hcd_job_input(job, name, held_export(held));
        return true;
    }
    if (held->is_named && client_has(submission->client, OPTION_IN_PLACE)) {
        hcd_job_update(job, name, held_export(held));
        return true;
    }

    /* The job gets a value of its own to overwrite, if it needs one at all. */
    if (!is_needed(operands, operand))
        return true;
    if (held->is_named &&
        !held_convert(held, submission->client, held->view.dtype, PLACE_BY_SIZE, error))
        return false;

    struct hcd_view value = held_export(held);
    if (submission->is_stored)
        value.array = NULL; /* a stored job writes no array but a persistent one */
    hcd_job_input(job, name, value);
    return true;
}

static bool add_settings(const struct settings *settings, struct hcd_job *job,
                         void (*set)(struct hcd_job *, const char *, const void *, size_t),
                         struct error *error)
{
    for (size_t i = 0; i < settings->count; i++) {
        struct buffer value;

        msgpack_pack_object(buffer_init(&value), settings->items[i].value);
        set(job, settings->items[i].name, value.bytes, value.size);

        bool packed = buffer_check(&value, error);
        buffer_close(&value);
        if (!packed)
            return false;
    }
    return true;
}

static bool build(struct submission *submission, struct hcd_job *job, struct error *error)
{
    const unsigned char packed_true = 0xc3;

    for (int i = 0; i < LIMIT_OPERANDS; i++)
        if (submission->operands.is_given[i] && !add_operand(submission, job, i, error))
            return false;
    if (!add_settings(&submission->draft.params, job, hcd_job_packed, error) ||
        !add_settings(&submission->draft.options, job, hcd_job_option, error))
        return false;
    if (client_has(submission->client, OPTION_EXPLAIN))
        hcd_job_option(job, "explain", &packed_true, 1);
    if (client_has(submission->client, OPTION_TRACE))
        hcd_job_option(job, "trace", &packed_true, 1);
    return true;
}

/* Running it */

static bool check_outcome(const struct outcome *outcome, struct evidence *evidence,
                          struct error *error)
{
    const struct op *op = op_get(evidence->call->op);
    struct phrase finding;

    for (int i = 0; i < op->operand_count; i++) {
        const struct held *held = outcome_output(outcome, op->operands[i].name);

        if (held) {
            evidence->after[i].view = held->view;
            evidence->after[i].memory = held->memory;
        }
    }
    if (!verify(evidence, &finding, error))
        return false;
    fprintf(stderr, "verified: %s\n", finding.text);
    return true;
}

/* A result that fails --verify is not written. */
static bool conclude(struct submission *submission, const struct answer *answer,
                     struct evidence *evidence, struct error *error)
{
    struct client *client = submission->client;
    const char *trace = client_option(client, OPTION_TRACE);
    struct outcome outcome;
    bool concluded = outcome_open(&outcome, answer, error) &&
                     (!evidence->call || check_outcome(&outcome, evidence, error)) &&
                     outcome_write_files(client, &outcome, submission->key, error) &&
                     (!trace || explain_write_trace(&answer->value, trace, error)) &&
                     outcome_print(client, &outcome, error);

    outcome_close(&outcome);
    if (concluded && client_has(client, OPTION_EXPLAIN) && !client_has(client, OPTION_JSON))
        explain_print(&answer->value);
    return concluded;
}

static bool run(struct submission *submission, const struct hcd_job *job, struct evidence *evidence,
                struct error *error)
{
    struct client *client = submission->client;
    struct hcd_error cause;
    struct answer answer;
    uint64_t id = 0;

    if (submission->is_stored && hcd_submit(client->hcd, job, &id, &cause) != HCD_OK)
        return client_failed(&cause, error);
    if (client_has(client, OPTION_DETACH)) {
        printf(client_has(client, OPTION_JSON) ? "{\"id\": %" PRIu64 "}\n" : "%" PRIu64 "\n", id);
        return true;
    }

    struct hcd_call *call = submission->is_stored ? hcd_start_wait(client->hcd, id, NULL, &cause)
                                                  : hcd_start_run(client->hcd, job, NULL, &cause);
    if (!call)
        return client_failed(&cause, error);

    bool succeeded = client_await(client, call, &answer, error) &&
                     conclude(submission, &answer, evidence, error);
    answer_close(&answer);
    return succeeded;
}

static bool carry_out(struct submission *submission, struct error *error)
{
    struct client *client = submission->client;
    const char *saved = client_option(client, OPTION_SAVE_JOB);
    struct evidence evidence = {0};

    if (!draft_read(&submission->draft, &client->arguments, error) || !plan(submission, error) ||
        !operands_load(&submission->operands, client, &submission->draft,
                       submission->runs ? PLACE_BY_SIZE : PLACE_PLAIN, error) ||
        (client_has(client, OPTION_IN_PLACE) && !check_in_place(submission, error)) ||
        (saved && !save_job(submission, saved, error)))
        return false;
    if (!submission->runs)
        return true;
    if (!client_connect(client, error) ||
        (client_has(client, OPTION_VERIFY) && !keep_originals(submission, &evidence, error)))
        return false;

    struct hcd_job *job = hcd_job_new(submission->draft.op->name);
    bool succeeded = build(submission, job, error) && run(submission, job, &evidence, error);
    hcd_job_free(job);
    return succeeded;
}

static bool submit(struct client *client, struct error *error)
{
    struct submission submission = {.client = client};

    if (client_has(client, OPTION_HELP)) {
        print_help();
        return true;
    }
    if (!arguments_refuse(&client->arguments, ~TAKES_ALL, "a job", error))
        return false;
    if (client->arguments.word_count == 0)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "name an operation or a job document; see hc-submit --help");

    bool succeeded = carry_out(&submission, error);
    operands_close(&submission.originals);
    operands_close(&submission.operands);
    draft_close(&submission.draft);
    return succeeded;
}

int main(int argc, char **argv)
{
    return client_main("hc-submit", argc, argv, submit);
}
