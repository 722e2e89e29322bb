/* The command line of both programs: one table of options, of which each command takes some. */
#pragma once

#include "proto/error.h"

#include <stdint.h>

enum option_id {
    OPTION_OUTPUT,
    OPTION_DEVICE,
    OPTION_PRIORITY,
    OPTION_TIMEOUT,
    OPTION_DETACH,
    OPTION_KEY,
    OPTION_LABEL,
    OPTION_AFTER,
    OPTION_IN_PLACE,
    OPTION_VERIFY,
    OPTION_EXPLAIN,
    OPTION_TRACE,
    OPTION_SAVE_JOB,
    OPTION_NAME,
    OPTION_PERSIST,
    OPTION_REPLACE,
    OPTION_DENSE,
    OPTION_BYTES,
    OPTION_INTERVAL,
    OPTION_STATE,
    OPTION_LIMIT,
    OPTION_REPORT,
    OPTION_JSON,
    OPTION_SOCKET,
    OPTION_VERSION,
    OPTION_HELP,
    OPTION_COUNT
};

/* Sets of options. */
#define TAKES(name) (1U << OPTION_##name)
#define TAKES_COMMON (TAKES(JSON) | TAKES(SOCKET) | TAKES(VERSION) | TAKES(HELP))

struct given_option {
    enum option_id id;
    const char *value;
};

/* The strings are argv's. */
struct arguments {
    const char **words; /* what is not an option */
    size_t word_count;
    struct given_option *options;
    size_t option_count;
    unsigned given;
};

/* Options and words may come in any order. Close the arguments also when this fails. */
bool arguments_parse(struct arguments *arguments, int argc, char **argv, struct error *error);
void arguments_close(struct arguments *arguments);

/* Fails with "WHO takes no --option" if one of `refused` was given. */
bool arguments_refuse(const struct arguments *arguments, unsigned refused, const char *who,
                      struct error *error);

static inline bool arguments_has(const struct arguments *arguments, enum option_id id)
{
    return arguments->given & 1U << id;
}

/* The last value that was given for an option, or NULL. */
const char *arguments_value(const struct arguments *arguments, enum option_id id);

/* Lists a set of options, for --help. */
void arguments_print_options(unsigned set);

/* A whole number above 0 in `length` bytes. */
bool arguments_count(const char *text, size_t length, const char *what, uint64_t *count,
                     struct error *error);

/* The length of NAME if the word is NAME=VALUE, else 0. */
size_t arguments_name_length(const char *word);
