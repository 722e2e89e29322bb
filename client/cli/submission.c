#include "client/cli/submission.h"

#include "client/cli/document.h"
#include "client/cli/explain.h"
#include "client/cli/outcome.h"
#include "client/formats/output.h"
#include "proto/value.h"

/* Before any array is read */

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

static bool check_options(struct submission *submission, struct error *error)
{
    struct client *client = submission->client;
    struct draft *draft = &submission->draft;
    const char *trace = client_option(client, OPTION_TRACE);
    const char *saved = client_option(client, OPTION_SAVE_JOB);
    bool is_verifiable =
        draft->op || draft->procedure == PROCEDURE_SPMV || draft->procedure == PROCEDURE_SPMM;

    return (!client_has(client, OPTION_DETACH) ||
            arguments_refuse(&client->arguments, TAKES_RESULT, "a job with --detach", error)) &&
           (is_verifiable ||
            arguments_refuse(&client->arguments, TAKES(VERIFY), draft->name, error)) &&
           (!draft->op || !client_has(client, OPTION_IN_PLACE) || apply_in_place(draft, error)) &&
           (!trace || output_check(trace, error)) &&
           (!saved || document_check_output(saved, error));
}

static bool plan(struct submission *submission, struct error *error)
{
    struct draft *draft = &submission->draft;
    const msgpack_object *key = settings_get(&draft->options, "key");
    struct outputs outputs;

    submission->is_stored = key || client_has(submission->client, OPTION_DETACH);
    if ((key && !value_text(key, "key", submission->key, sizeof submission->key, error)) ||
        !check_options(submission, error) || (!draft->op && !cargo_read_source(draft, error)))
        return false;
    if (draft->op)
        outputs_init(&outputs, draft->name);
    else
        cargo_outputs(draft, &outputs);
    return destinations_check(submission->client, &outputs, 0, submission->key, error);
}

static uint64_t weigh(const struct held *held, uint64_t least)
{
    uint64_t bytes = held->memory && !held->is_named ? view_bytes(&held->view) : 0;

    return held->array && !held->is_named ? MAX(bytes, least) : bytes;
}

uint64_t submission_weight(const struct submission *submission, uint64_t least)
{
    uint64_t weight = 0;

    for (int i = 0; i < LIMIT_OPERANDS; i++)
        weight += weigh(&submission->operands.held[i], least) +
                  weigh(&submission->originals.held[i], least);
    for (size_t i = 0; i < submission->cargo.count; i++) {
        const struct item *item = &submission->cargo.parcels[i].item;

        weight += weigh(&item->held, least);
        for (int part = 0; part < CSR_PARTS; part++)
            weight += weigh(&item->parts[part], least);
    }
    return weight;
}

/* --save-job */

static void pack_settings(const struct settings *settings, msgpack_packer *packer)
{
    for (size_t i = 0; i < settings->count; i++) {
        pack_text(packer, settings->items[i].name);
        msgpack_pack_object(packer, settings->items[i].value);
    }
}

static bool pack_operands(const struct submission *submission, msgpack_packer *packer,
                          struct error *error)
{
    const struct draft *draft = &submission->draft;
    const struct operands *operands = &submission->operands;
    size_t count = draft->params.count;
    bool packed = true;

    for (int i = 0; i < LIMIT_OPERANDS; i++)
        count += operands->is_given[i];
    msgpack_pack_map(packer, count);
    for (int i = 0; packed && i < LIMIT_OPERANDS; i++) {
        struct hcd_lease *lease;

        if (!operands->is_given[i])
            continue;
        pack_text(packer, draft->op->operands[i].name);
        packed = held_lock(&operands->held[i], &lease, error) &&
                 item_pack(&(struct item){.held = operands->held[i]}, true, packer, error);
        hcd_release(lease, NULL);
    }
    pack_settings(&draft->params, packer);
    return packed;
}

static bool save_job(const struct submission *submission, const char *path, struct error *error)
{
    const struct draft *draft = &submission->draft;
    struct buffer file;
    msgpack_packer *packer = buffer_init(&file);
    uint64_t size = 0;

    for (int i = 0; i < LIMIT_OPERANDS; i++)
        size +=
            submission->operands.is_given[i] ? view_bytes(&submission->operands.held[i].view) : 0;
    for (size_t i = 0; i < submission->cargo.count; i++)
        size += item_bytes(&submission->cargo.parcels[i].item);
    if (size > LIMIT_MESSAGE_BYTES - MIB)
        return error_set(error, ERROR_TOO_LARGE, "%s: the arrays take %s, but a document holds %s",
                         path, text_bytes(size).text, text_bytes(LIMIT_MESSAGE_BYTES - MIB).text);

    msgpack_pack_map(packer, 2 + draft->options.count);
    pack_text_field(packer, "op", draft->name);
    pack_text(packer, "args");
    if (draft->op ? !pack_operands(submission, packer, error)
                  : !cargo_pack(&submission->cargo, packer, error)) {
        buffer_close(&file);
        return false;
    }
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

/* Only a stored job can write to a persistent array. */
static bool plan_in_place(struct submission *submission, struct error *error)
{
    const struct operands *operands = &submission->operands;
    bool writes_named = false;

    for (int i = 0; i < LIMIT_OPERANDS; i++) {
        if (operands->is_written[i] && operands->held[i].is_named) {
            writes_named = true;
            submission->is_stored |= hcd_array_is_persistent(operands->held[i].array);
        }
    }
    return writes_named || error_set(error, ERROR_BAD_ARGUMENT, NOTHING_IN_PLACE);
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

static bool add_operand(struct submission *submission, int operand, struct error *error)
{
    struct operands *operands = &submission->operands;
    struct held *held = &operands->held[operand];
    const char *name = submission->draft.op->operands[operand].name;

    if (!operands->is_written[operand])
        hcd_job_input(submission->job, name, held_export(held));
    else if (held->is_named && client_has(submission->client, OPTION_IN_PLACE))
        hcd_job_update(submission->job, name, held_export(held));
    else if (is_needed(operands, operand))
        return held_add_value(held, submission->client, submission->is_stored, submission->job,
                              name, error);
    return true;
}

static bool add_settings(const struct settings *settings, struct hcd_job *job,
                         void (*set)(struct hcd_job *, const char *, const void *, size_t),
                         struct error *error)
{
    for (size_t i = 0; i < settings->count; i++)
        if (!draft_add_value(job, set, settings->items[i].name, &settings->items[i].value, error))
            return false;
    return true;
}

static bool build_routine(struct submission *submission, struct error *error)
{
    if (client_has(submission->client, OPTION_VERIFY) &&
        !keep_originals(submission, &submission->evidence, error))
        return false;
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        if (submission->operands.is_given[i] && !add_operand(submission, i, error))
            return false;
    return add_settings(&submission->draft.params, submission->job, hcd_job_packed, error);
}

static bool build_procedure(struct submission *submission, struct error *error)
{
    struct client *client = submission->client;

    return (!client_has(client, OPTION_VERIFY) ||
            sparse_evidence_take(&submission->sparse_evidence, client, &submission->cargo,
                                 error)) &&
           cargo_build(&submission->cargo, client, submission->is_stored, submission->job, error);
}

static bool build(struct submission *submission, struct error *error)
{
    const unsigned char packed_true = 0xc3;
    struct hcd_job *job = submission->job = hcd_job_new(submission->draft.name);

    if (!job)
        return error_no_memory(error);
    if (!(submission->draft.op ? build_routine : build_procedure)(submission, error) ||
        !add_settings(&submission->draft.options, job, hcd_job_option, error))
        return false;
    if (client_has(submission->client, OPTION_EXPLAIN))
        hcd_job_option(job, "explain", &packed_true, 1);
    if (client_has(submission->client, OPTION_TRACE))
        hcd_job_option(job, "trace", &packed_true, 1);
    return true;
}

static bool load(struct submission *submission, enum place place, struct error *error)
{
    struct client *client = submission->client;

    if (!submission->draft.op)
        return cargo_load(&submission->cargo, client, &submission->draft, place, error);
    return operands_load(&submission->operands, client, &submission->draft, place, error) &&
           (!client_has(client, OPTION_IN_PLACE) || plan_in_place(submission, error));
}

bool submission_prepare(struct submission *submission, const struct origin *origin,
                        struct error *error)
{
    struct client *client = submission->client;
    const char *saved = client_option(client, OPTION_SAVE_JOB);
    bool runs =
        !saved || (client->arguments.given & (TAKES_RESULT | TAKES(DETACH) | TAKES(IN_PLACE)));

    return draft_read(&submission->draft, &client->arguments, origin, error) &&
           plan(submission, error) && load(submission, runs ? PLACE_BY_SIZE : PLACE_PLAIN, error) &&
           (!saved || save_job(submission, saved, error)) &&
           (!runs || (client_connect(client, error) && build(submission, error)));
}

void submission_close(struct submission *submission)
{
    hcd_job_free(submission->job);
    sparse_evidence_close(&submission->sparse_evidence);
    cargo_close(&submission->cargo);
    operands_close(&submission->originals);
    operands_close(&submission->operands);
    draft_close(&submission->draft);
}

/* Running it */

static bool verify_routine(struct evidence *evidence, const struct outcome *outcome,
                           struct phrase *finding, struct error *error)
{
    const struct op *op = op_get(evidence->call->op);

    for (int i = 0; i < op->operand_count; i++) {
        const struct held *held = outcome_output(outcome, op->operands[i].name);

        if (held) {
            evidence->after[i].view = held->view;
            evidence->after[i].memory = held->memory;
        }
    }
    return verify(evidence, finding, error);
}

static bool check_outcome(struct submission *submission, const struct outcome *outcome, bool prints,
                          struct error *error)
{
    struct phrase finding;

    if (submission->draft.op ? !verify_routine(&submission->evidence, outcome, &finding, error)
                             : !verify_sparse(&submission->sparse_evidence, &submission->cargo,
                                              outcome_output(outcome, "y"), &finding, error))
        return false;
    if (prints)
        fprintf(stderr, "verified: %s\n", finding.text);
    return true;
}

/* A result that fails --verify is not written. */
static bool conclude(struct submission *submission, const struct answer *answer, bool prints,
                     struct error *error)
{
    struct client *client = submission->client;
    const char *trace = client_option(client, OPTION_TRACE);
    struct outcome outcome;
    bool concluded = outcome_open(&outcome, submission->draft.name, answer, error) &&
                     (!client_has(client, OPTION_VERIFY) ||
                      check_outcome(submission, &outcome, prints, error)) &&
                     outcome_write_files(client, &outcome, submission->key, error) &&
                     (!trace || explain_write_trace(&answer->value, trace, error)) &&
                     (!prints || outcome_print(client, &outcome, error));

    outcome_close(&outcome);
    if (concluded && client_has(client, OPTION_EXPLAIN) && !client_has(client, OPTION_JSON))
        explain_print(&answer->value);
    return concluded;
}

struct hcd_call *submission_start(const struct submission *submission, struct error *error)
{
    struct hcd_error cause;
    struct hcd_call *call = (submission->is_stored ? hcd_start_submit : hcd_start_run)(
        submission->client->hcd, submission->job, NULL, &cause);

    if (!call)
        client_failed(&cause, error);
    return call;
}

bool submission_finish(struct submission *submission, struct hcd_call *call, bool prints,
                       uint64_t *id, struct error *error)
{
    struct client *client = submission->client;
    struct hcd_result *receipt;
    struct hcd_error cause;
    struct answer answer;

    if (submission->is_stored) {
        if (hcd_finish(call, HCD_FOREVER, &receipt, &cause) != HCD_OK)
            return client_failed(&cause, error);
        *id = hcd_result_id(receipt);
        hcd_result_free(receipt);
        if (client_has(client, OPTION_DETACH))
            return true;
        if (!(call = hcd_start_wait(client->hcd, *id, NULL, &cause)))
            return client_failed(&cause, error);
    }
    if (!client_await(client, call, &answer, error))
        return false;
    *id = hcd_result_id(answer.result);

    bool concluded = conclude(submission, &answer, prints, error);
    answer_close(&answer);
    return concluded;
}
