#include "client/cli/arguments.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORD_CODE 1         /* what getopt_long returns for a word */
#define FIRST_LONG_CODE 256 /* past every letter */

static const struct {
    const char *name, *value, *help;
    char letter;
} options[OPTION_COUNT] = {
    [OPTION_OUTPUT] = {"output", "FILE", "write to .npy, .mtx, .csv, .tsv, .json or .msgpack", 'o'},
    [OPTION_DEVICE] = {"device", "D", "auto, all, a class, a device, or several with commas", 0},
    [OPTION_PRIORITY] = {"priority", "P", "low, normal or high", 0},
    [OPTION_TIMEOUT] = {"timeout", "SECONDS", "fail the job if it runs longer", 0},
    [OPTION_DETACH] = {"detach", NULL, "store the job, print its id and return", 0},
    [OPTION_KEY] = {"key", "K", "store the job; the same key and job never run twice", 0},
    [OPTION_LABEL] = {"label", "L", "the group of jobs with this label", 0},
    [OPTION_AFTER] = {"after", "ID", "run once that job is done; may be repeated", 0},
    [OPTION_IN_PLACE] = {"in-place", NULL, "overwrite the named array that is the output", 0},
    [OPTION_VERIFY] = {"verify", NULL, "check the result on the host", 0},
    [OPTION_EXPLAIN] = {"explain", NULL, "tell why the job waits, and where and why it ran", 0},
    [OPTION_TRACE] = {"trace", "FILE", "write a timeline that Perfetto opens", 0},
    [OPTION_SAVE_JOB] = {"save-job", "FILE", "write the job with its data to .msgpack or .json", 0},
    [OPTION_NAME] = {"name", "NAME", "what to call the array", 0},
    [OPTION_PERSIST] = {"persist", NULL, "keep it on disk, so that it outlasts the daemon", 0},
    [OPTION_REPLACE] = {"replace", NULL, "replace the array that has the name", 0},
    [OPTION_DENSE] = {"dense", NULL, "keep a coordinate .mtx file as a dense array", 0},
    [OPTION_BYTES] = {"bytes", NULL, "take the file as plain bytes, such as text for mapreduce", 0},
    [OPTION_INTERVAL] = {"interval", "SECONDS", "the time between updates, instead of 1", 0},
    [OPTION_STATE] = {"state", "S", "only queued, running, done, failed or cancelled jobs", 0},
    [OPTION_LIMIT] = {"limit", "N", "list up to N jobs instead of 100", 0},
    [OPTION_REPORT] = {"report", NULL, "afterwards, tell where BLAS calls ran, and why", 0},
    [OPTION_JSON] = {"json", NULL, "report in JSON", 0},
    [OPTION_SOCKET] = {"socket", "PATH", "the daemon's socket, instead of $HCD_SOCKET", 0},
    [OPTION_VERSION] = {"version", NULL, "print the version", 0},
    [OPTION_HELP] = {"help", NULL, "print this help", 'h'},
};

static bool record(struct arguments *arguments, int code, const char *word, struct error *error)
{
    if (code == WORD_CODE) {
        arguments->words[arguments->word_count++] = optarg;
        return true;
    }
    if (code == ':')
        return error_set(error, ERROR_BAD_ARGUMENT, "%s needs a value", word);
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        if (code == '?' && optopt == FIRST_LONG_CODE + (int)id)
            return error_set(error, ERROR_BAD_ARGUMENT, "--%s takes no value", options[id].name);
        if (code == FIRST_LONG_CODE + (int)id || code == options[id].letter) {
            arguments->options[arguments->option_count++] = (struct given_option){id, optarg};
            arguments->given |= 1U << id;
            return true;
        }
    }
    return error_set(error, ERROR_BAD_ARGUMENT, "unknown option %s; see --help", word);
}

bool arguments_parse(struct arguments *arguments, int argc, char **argv, struct error *error)
{
    struct option long_options[OPTION_COUNT + 1] = {0};
    size_t most_options = 1; /* letters may be run together */

    for (int i = 0; i < argc; i++)
        most_options += strlen(argv[i]);
    *arguments = (struct arguments){.words = calloc(argc + 1, sizeof *arguments->words),
                                    .options = calloc(most_options, sizeof *arguments->options)};
    if (!arguments->words || !arguments->options)
        return error_no_memory(error);
    for (int id = 0; id < OPTION_COUNT; id++)
        long_options[id] = (struct option){options[id].name, options[id].value != NULL, NULL,
                                           FIRST_LONG_CODE + id};

    while (optind < argc) {
        const char *word = argv[optind];
        int code = getopt_long(argc, argv, "-:o:h", long_options, NULL);

        if (code < 0)
            break;
        if (!record(arguments, code, word, error))
            return false;
    }
    while (optind < argc)
        arguments->words[arguments->word_count++] = argv[optind++];
    return true;
}

void arguments_close(struct arguments *arguments)
{
    free(arguments->words);
    free(arguments->options);
}

bool arguments_refuse(const struct arguments *arguments, unsigned refused, const char *who,
                      struct error *error)
{
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if (arguments->given & refused & 1U << id)
            return error_set(error, ERROR_BAD_ARGUMENT, "%s takes no --%s", who, options[id].name);
    return true;
}

const char *arguments_value(const struct arguments *arguments, enum option_id id)
{
    for (size_t i = arguments->option_count; i-- > 0;)
        if (arguments->options[i].id == id)
            return arguments->options[i].value;
    return NULL;
}

void arguments_print_options(unsigned set)
{
    printf("\nOptions:\n");
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        char letter[] = {'-', options[id].letter, ',', '\0'};
        char name[32];

        if (!(set & 1U << id))
            continue;
        snprintf(name, sizeof name, "--%s %s", options[id].name,
                 options[id].value ? options[id].value : "");
        printf("  %3s %-19s%s\n", options[id].letter ? letter : "", name, options[id].help);
    }
}

bool arguments_count(const char *text, size_t length, const char *what, uint64_t *count,
                     struct error *error)
{
    const size_t most_digits = 18;

    if (length > most_digits || strspn(text, "0123456789") != length ||
        (*count = strtoull(text, NULL, 10)) == 0)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "%s must be a whole number above 0, not \"%.*s\"", what, (int)length,
                         text);
    return true;
}

size_t arguments_name_length(const char *word)
{
    size_t length = 0;

    while (isalnum((unsigned char)word[length]) || word[length] == '_')
        length++;
    return word[length] == '=' ? length : 0;
}
