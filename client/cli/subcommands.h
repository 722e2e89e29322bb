/* The subcommands of `hcd`. Each gets the words after its name, as many as its row allows. */
#pragma once

#include "client/cli/client.h"

struct words {
    const char **items;
    size_t count;
};

/* about_daemon.c */
bool command_devices(struct client *client, struct words words, struct error *error);
bool command_status(struct client *client, struct words words, struct error *error);
bool command_ops(struct client *client, struct words words, struct error *error);
bool command_drain(struct client *client, struct words words, struct error *error);
bool command_resume(struct client *client, struct words words, struct error *error);
bool command_stop(struct client *client, struct words words, struct error *error);
bool command_metrics(struct client *client, struct words words, struct error *error);

/* top.c, tune.c and doctor.c */
bool command_top(struct client *client, struct words words, struct error *error);
bool command_tune(struct client *client, struct words words, struct error *error);
bool command_doctor(struct client *client, struct words words, struct error *error);

/* about_jobs.c */
bool command_jobs(struct client *client, struct words words, struct error *error);
bool command_job(struct client *client, struct words words, struct error *error);
bool command_wait(struct client *client, struct words words, struct error *error);
bool command_cancel(struct client *client, struct words words, struct error *error);
bool command_retry(struct client *client, struct words words, struct error *error);

/* about_arrays.c */
bool command_put(struct client *client, struct words words, struct error *error);
bool command_get(struct client *client, struct words words, struct error *error);
bool command_arrays(struct client *client, struct words words, struct error *error);
bool command_rm(struct client *client, struct words words, struct error *error);

/* about_tokens.c */
bool command_token(struct client *client, struct words words, struct error *error);

/* exec.c */
bool command_exec(struct client *client, struct words words, struct error *error);

/* Prints a value as JSON under --json, and otherwise with `print`, if there is one. */
void command_report(const struct client *client, const msgpack_object *value,
                    void (*print)(const msgpack_object *value));

/* Calls a method, and reports its answer. Closes `params`, which may be NULL. */
bool command_show(struct client *client, const char *method, struct buffer *params,
                  void (*print)(const msgpack_object *value), struct error *error);
