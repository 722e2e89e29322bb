/*
 * The daemon's settings: the flags of `hcd serve`, over an INI file, over the defaults.
 *
 * Read once at the start. After that only the marks that say which selectors matched change.
 */
#pragma once

#include "proto/device.h"
#include "proto/error.h"

#include <sys/types.h>

#define CONFIG_NO_GROUP ((gid_t)-1)

struct config_user {
    double weight;         /* share of device time, relative to other users; 1 by default */
    uint64_t memory_bytes; /* of host memory for arrays; UINT64_MAX for no quota */
    uint64_t queued_jobs;  /* unfinished jobs; UINT64_MAX for no quota */
    uint64_t connections;  /* at once; UINT64_MAX for no quota */
};

struct config {
    bool wants_help; /* --help: print config_help; nothing else is set */
    char *file;      /* the INI file that was read, or NULL */
    char *socket;
    char *state_dir;
    char *cache_dir;          /* for built programs; may not exist yet */
    gid_t socket_group;       /* CONFIG_NO_GROUP keeps the socket private */
    enum memory_mode memory;  /* for devices without a mode of their own */
    uint64_t host_memory;     /* bytes */
    uint64_t store_size;      /* bytes; 0 for no cap */
    double keep_results;      /* seconds */
    double idle_seconds;      /* until an idle device's memory is given back */
    double user_code_timeout; /* seconds, for a job of a user's code that states none */
    double hang_timeout;      /* seconds for which a worker that owes work may do nothing */
    double stop_timeout;      /* seconds that a stop waits for jobs */
    bool allow_unconfined;    /* anyone's code may run where the system cannot sandbox it */

    char *listen; /* HOST:PORT, or NULL; likewise the next */
    char *metrics_listen;
    char *tls_cert, *tls_key; /* both or neither */
    double hello_seconds;     /* for a network client to show its token */
    uint64_t receive_memory;  /* bytes of one user's messages that have arrived in part */

    /* Reached through the functions below. */
    struct device_rule *device_rules;
    struct user_rule *user_rules;
    struct config_user default_user;
};

extern const char config_help[];

/*
 * `arguments` are the words after "serve". Every failure is bad usage or input, and leaves nothing
 * to free.
 */
bool config_load(struct config *config, int count, char *const *arguments, struct error *error);
void config_free(struct config *config);

/*
 * Whether the device is to be used. Call it before devices are named, with an empty id, when it
 * also sets the class; and again with the id, for the sections that select by id.
 */
bool config_admit_device(struct config *config, struct device_info *info);

/*
 * After devices are named: sets the memory mode unless it is left to `auto`, lowers the memory to
 * its limit, and takes away doubles. Fails if `svm` is forced on a device that has none.
 */
bool config_adjust_device(struct config *config, struct device_info *info, struct error *error);

/* Once all devices have been through both: fails, naming them, if selectors matched no device. */
bool config_check_selectors(const struct config *config, struct error *error);

/* The user's own settings, completed by those of [users]. */
struct config_user config_user(const struct config *config, uid_t uid);
