#include "client/cli/commands.h"

#include "client/cli/subcommands.h"
#include "client/formats/json.h"
#include "proto/text.h"

#include <ctype.h>

#define ANY SIZE_MAX

struct command {
    const char *name, *usage, *help;
    size_t fewest_words, most_words;
    unsigned options; /* beside the common ones */
    bool (*act)(struct client *client, struct words words, struct error *error);
};

static const struct command commands[] = {
    {"stop", "", "stop the daemon, and wait until it is gone", 0, 0, 0, command_stop},
    {"status", "", "show the daemon's jobs, memory and clients", 0, 0, 0, command_status},
    {"top", "", "watch devices, memory, clients and the queue; q quits", 0, 0, TAKES(INTERVAL),
     command_top},
    {"metrics", "", "print metrics for Prometheus", 0, 0, 0, command_metrics},
    {"doctor", "", "check drivers, the socket and each device, and tell the fixes", 0, 0, 0,
     command_doctor},
    {"tune", "[DEVICE]", "find the fastest tile parameters, and store them", 0, 1, 0, command_tune},
    {"devices", "", "list the devices", 0, 0, 0, command_devices},
    {"drain", "DEVICE", "free a device for other software", 1, 1, 0, command_drain},
    {"resume", "DEVICE", "use a drained device again", 1, 1, 0, command_resume},
    {"token", "create|list|revoke USER", "manage the tokens for TCP clients", 1, 2, 0,
     command_token},
    {"ops", "[OPERATION]", "list the operations, or describe one", 0, 1, 0, command_ops},
    {"jobs", "", "list jobs, the newest first", 0, 0, TAKES(STATE) | TAKES(LABEL) | TAKES(LIMIT),
     command_jobs},
    {"job", "ID | --label L", "tell why a job waits, or how it ran", 0, 1, TAKES(LABEL),
     command_job},
    {"wait", "ID... | --label L", "wait for jobs; -o FILE may have {id} and {key}", 0, ANY,
     TAKES(LABEL) | TAKES(OUTPUT), command_wait},
    {"cancel", "ID... | --label L", "cancel jobs", 0, ANY, TAKES(LABEL), command_cancel},
    {"retry", "ID... | --label L", "queue failed and cancelled jobs again", 0, ANY, TAKES(LABEL),
     command_retry},
    {"arrays", "", "list your arrays", 0, 0, 0, command_arrays},
    {"put", "FILE --name NAME", "load a file as a named array", 1, 1,
     TAKES(NAME) | TAKES(PERSIST) | TAKES(REPLACE) | TAKES(DENSE) | TAKES(BYTES), command_put},
    {"get", "NAME [-o FILE]", "save or show a named array", 1, 1, TAKES(OUTPUT) | TAKES(BYTES),
     command_get},
    {"rm", "NAME...", "remove named arrays", 1, ANY, 0, command_rm},
    {"exec", "-- PROGRAM...", "run a program on the drop-in BLAS", 1, ANY, TAKES(REPORT),
     command_exec},
};

void command_report(const struct client *client, const msgpack_object *value,
                    void (*print)(const msgpack_object *value))
{
    if (client_has(client, OPTION_JSON))
        json_print(stdout, value);
    else if (print)
        print(value);
}

bool command_show(struct client *client, const char *method, struct buffer *params,
                  void (*print)(const msgpack_object *value), struct error *error)
{
    struct answer answer;

    if (!client_ask(client, method, params, &answer, error))
        return false;
    command_report(client, &answer.value, print);
    answer_close(&answer);
    return true;
}

static struct phrase synopsis(const struct command *command)
{
    struct phrase phrase;

    snprintf(phrase.text, sizeof phrase.text, "%s%s%s", command->name, command->usage[0] ? " " : "",
             command->usage);
    return phrase;
}

static void print_entry(const char *usage, const char *help)
{
    printf("  %-24s  %s\n", usage, help);
}

static void print_overview(void)
{
    printf(
        "Usage: hcd COMMAND [OPTION...]\n\n"
        "Shares this machine's CPUs, GPUs and DSPs among programs. hc-submit runs jobs on it.\n\n"
        "Commands (each has --help):\n");
    print_entry("serve", "run the daemon");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        print_entry(synopsis(&commands[i]).text, commands[i].help);
    print_entry("check PROGRAM.hsp", "check a sparse program; --emit prints its OpenCL");
    arguments_print_options(TAKES_COMMON);
    printf("\nExit status: 0 done, 1 the job failed, 2 bad usage or input, 3 no daemon.\n");
}

static bool run(struct client *client, const struct command *command, struct error *error)
{
    struct words words = {client->arguments.words + 1, client->arguments.word_count - 1};
    unsigned options = command->options | TAKES_COMMON;

    if (client_has(client, OPTION_HELP)) {
        printf("Usage: hcd %s [OPTION...]\n\n%c%s.\n", synopsis(command).text,
               toupper(command->help[0]), command->help + 1);
        arguments_print_options(options);
        return true;
    }
    if (!arguments_refuse(&client->arguments, ~options, command->name, error))
        return false;
    if (words.count < command->fewest_words)
        return error_set(error, ERROR_BAD_ARGUMENT, "usage: hcd %s", synopsis(command).text);
    if (words.count > command->most_words)
        return error_set(error, ERROR_BAD_ARGUMENT, "unexpected \"%s\"; usage: hcd %s",
                         words.items[command->most_words], synopsis(command).text);
    return command->act(client, words, error);
}

static bool dispatch(struct client *client, struct error *error)
{
    const char *name = client->arguments.words[0];

    for (size_t i = 0; name && i < COUNT_OF(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return run(client, &commands[i], error);
    if (name ? strcmp(name, "help") == 0 : client_has(client, OPTION_HELP)) {
        print_overview();
        return true;
    }
    if (!name)
        return error_set(error, ERROR_BAD_ARGUMENT, "name a command; see hcd --help");
    if (strcmp(name, "serve") == 0)
        return error_set(error, ERROR_BAD_ARGUMENT, "the options of serve go after it");
    return error_set(error, ERROR_BAD_ARGUMENT, "unknown command \"%s\"; see hcd --help", name);
}

int commands_main(int argc, char **argv)
{
    return client_main("hcd", argc, argv, dispatch);
}
