/* hc-submit: one job, or a sweep of many. */
#include "client/cli/document.h"
#include "client/cli/submission.h"
#include "client/cli/sweep.h"

#include <inttypes.h>

#define TAKES_ALL                                                                     \
    (TAKES_COMMON | TAKES_RESULT | TAKES(DEVICE) | TAKES(PRIORITY) | TAKES(TIMEOUT) | \
     TAKES(DETACH) | TAKES(KEY) | TAKES(LABEL) | TAKES(AFTER) | TAKES(IN_PLACE) | TAKES(SAVE_JOB))

static void print_operations(void)
{
    const int per_line = 8;

    for (enum op_id id = 0; id < OP_COUNT; id++)
        printf("%s%s", id % per_line ? " " : "\n  ", op_get(id)->name);
    for (enum procedure_id id = 0; id < PROCEDURE_COUNT; id++)
        printf("%s%s", id ? " " : "\n  ", procedure_get(id)->name);
    putchar('\n');
}

static void print_help(void)
{
    printf(
        "Usage: hc-submit OPERATION ARRAY... [NAME=VALUE...] [OPTION...]\n"
        "       hc-submit JOB.msgpack|JOB.json|-... [NAME=VALUE...] [OPTION...]\n\n"
        "Runs a job on the hcd daemon. An ARRAY is a .npy, .mtx, .csv or .tsv file, or @NAME\n"
        "for one in the daemon. -o OUTPUT=FILE picks one output; FILE may have {id} and {key}.\n"
        "Several documents, or a list in one, are a sweep; --key may have {name} and {number}.\n\n"
        "  hc-submit gemm A.npy B.csv alpha=2 -o C.npy\n"
        "  hc-submit spmv A.mtx x.npy -o y.npy\n"
        "  hc-submit mapreduce wordcount book.txt -o counts.tsv\n"
        "  hc-submit mapreduce mine.cl a.log b.log name=value\n"
        "  hc-submit sparse cg.hsp A=A.mtx b=b.npy tol=1e-8 -o x.npy\n"
        "  hc-submit jobs/*.json --detach --label night --key 'night-{name}'\n\n"
        "Operations (\"hcd ops OPERATION\" tells its arguments):");
    print_operations();
    arguments_print_options(TAKES_ALL);
    printf("\nExit status: 0 done, 1 the job failed, 2 bad usage or input, 3 no daemon.\n");
}

static bool submit_one(struct client *client, const struct origin *origin, struct error *error)
{
    struct submission submission = {.client = client};
    struct hcd_call *call;
    uint64_t id = 0;
    bool succeeded = submission_prepare(&submission, origin, error) &&
                     (!submission.job || ((call = submission_start(&submission, error)) &&
                                          submission_finish(&submission, call, true, &id, error)));

    if (succeeded && client_has(client, OPTION_DETACH))
        printf(client_has(client, OPTION_JSON) ? "{\"id\": %" PRIu64 "}\n" : "%" PRIu64 "\n", id);
    submission_close(&submission);
    return succeeded;
}

static bool is_sweep(const struct arguments *arguments, const msgpack_object *first)
{
    for (size_t i = 1; i < arguments->word_count; i++)
        if (draft_is_further_document(arguments->words[i]))
            return true;
    return first->type == MSGPACK_OBJECT_ARRAY;
}

static bool submit_documents(struct client *client, struct error *error)
{
    msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    msgpack_object value;
    struct origin first = {.path = client->arguments.words[0], .job = &value};
    bool succeeded =
        (zone || error_no_memory(error)) && document_read(first.path, zone, &value, error) &&
        (is_sweep(&client->arguments, &value) ? sweep_run : submit_one)(client, &first, error);

    msgpack_zone_free(zone);
    return succeeded;
}

static bool submit(struct client *client, struct error *error)
{
    struct arguments *arguments = &client->arguments;

    if (client_has(client, OPTION_HELP)) {
        print_help();
        return true;
    }
    if (!arguments_refuse(arguments, ~TAKES_ALL, "a job", error))
        return false;
    if (arguments->word_count == 0)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "name an operation or a job document; see hc-submit --help");

    /* A kernel's parameters need a document, which may follow the operation's name. */
    if (strcmp(arguments->words[0], procedure_get(PROCEDURE_KERNEL)->name) == 0 &&
        arguments->word_count > 1 && draft_is_further_document(arguments->words[1]))
        memmove(arguments->words, arguments->words + 1,
                --arguments->word_count * sizeof *arguments->words);
    if (draft_is_document(arguments->words[0]))
        return submit_documents(client, error);
    return submit_one(client, &(struct origin){0}, error);
}

int main(int argc, char **argv)
{
    return client_main("hc-submit", argc, argv, submit);
}
