#include "daemon/config.h"

#include "daemon/settings/file.h"
#include "daemon/settings/rules.h"
#include "daemon/settings/values.h"
#include "proto/endpoint.h"
#include "proto/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SYSTEM_FILE "/etc/hcd/hcd.ini"

const char config_help[] =
    "Usage: hcd serve [OPTION]...\n"
    "Run the daemon in the foreground.\n"
    "\n"
    "  --socket PATH       listen here (default: $HCD_SOCKET, or in the runtime directory)\n"
    "  --state-dir DIR     keep stored jobs and arrays here (default: ~/.local/state/hcd)\n"
    "  --config FILE       read settings from FILE, in place of ~/.config/hcd/hcd.ini\n"
    "                      or " SYSTEM_FILE "; options override it\n"
    "  --listen HOST:PORT  also serve clients that have a token, over TCP; without TLS,\n"
    "                      only on a loopback address\n"
    "  --tls-cert FILE --tls-key FILE\n"
    "                      speak TLS there, with this certificate and its key (PEM)\n"
    "  --metrics-listen HOST:PORT\n"
    "                      serve Prometheus metrics over HTTP, on a loopback address\n"
    "  --memory MODE       how devices get arrays: auto, svm or buffer (default: auto)\n"
    "  --device-memory [DEVICE=]SIZE\n"
    "                      use at most SIZE of each device, or of DEVICE, which is an id,\n"
    "                      a class or a part of a name; may be repeated\n"
    "  --host-memory SIZE  bound on arrays, pinned memory and SVM (default: half of RAM)\n"
    "  -h, --help          show this text\n"
    "\n"
    "A SIZE is like 512M, 4GiB or 1.5G.\n";

/* Each stage reads the flags in the order given, and overrides the stages before it. */
enum stage { BEFORE_FILE, AFTER_FILE, SELECTED_DEVICES };

struct flag {
    const char *name;
    enum stage stage;
    bool (*set)(struct config *config, const char *value, struct error *error);
};

static bool set_file(struct config *config, const char *value, struct error *error)
{
    return setting_path(value, &config->file, error);
}

static bool set_socket(struct config *config, const char *value, struct error *error)
{
    return setting_path(value, &config->socket, error);
}

static bool set_state_dir(struct config *config, const char *value, struct error *error)
{
    return setting_path(value, &config->state_dir, error);
}

static bool set_listen(struct config *config, const char *value, struct error *error)
{
    return setting_address(value, &config->listen, error);
}

static bool set_metrics_listen(struct config *config, const char *value, struct error *error)
{
    return setting_address(value, &config->metrics_listen, error);
}

static bool set_tls_cert(struct config *config, const char *value, struct error *error)
{
    return setting_path(value, &config->tls_cert, error);
}

static bool set_tls_key(struct config *config, const char *value, struct error *error)
{
    return setting_path(value, &config->tls_key, error);
}

static bool set_host_memory(struct config *config, const char *value, struct error *error)
{
    return setting_size(value, &config->host_memory, error);
}

static bool set_memory(struct config *config, const char *value, struct error *error)
{
    for (struct device_rule *rule = config->device_rules; rule; rule = rule->next)
        rule->sets &= ~(unsigned)SETS_MEMORY_MODE;
    return setting_memory_mode(value, &config->memory, error);
}

static bool add_limit(struct config *config, const char *selector, size_t length, const char *size,
                      struct error *error)
{
    struct device_rule *rule = rules_add_device(config, selector, length, error);

    if (!rule)
        return false;
    rule->sets = SETS_MEMORY_LIMIT;
    return setting_size(size, &rule->memory_limit, error);
}

static bool limit_all(struct config *config, const char *value, struct error *error)
{
    return strchr(value, '=') || add_limit(config, "", 0, value, error);
}

static bool limit_selected(struct config *config, const char *value, struct error *error)
{
    const char *equals = strrchr(value, '=');

    if (equals == value)
        return error_set(error, ERROR_BAD_ARGUMENT, "\"%s\" names no device", value);
    return !equals || add_limit(config, value, (size_t)(equals - value), equals + 1, error);
}

static const struct flag flags[] = {
    {"--config", BEFORE_FILE, set_file},
    {"--socket", AFTER_FILE, set_socket},
    {"--state-dir", AFTER_FILE, set_state_dir},
    {"--listen", AFTER_FILE, set_listen},
    {"--metrics-listen", AFTER_FILE, set_metrics_listen},
    {"--tls-cert", AFTER_FILE, set_tls_cert},
    {"--tls-key", AFTER_FILE, set_tls_key},
    {"--memory", AFTER_FILE, set_memory},
    {"--host-memory", AFTER_FILE, set_host_memory},
    {"--device-memory", AFTER_FILE, limit_all},
    {"--device-memory", SELECTED_DEVICES, limit_selected},
};

/* `value` is NULL if the arguments have run out. */
static bool apply_flag(struct config *config, enum stage stage, const char *name, size_t length,
                       const char *value, struct error *error)
{
    bool is_known = false;

    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
        if (!text_equals(name, length, flag->name))
            continue;
        if (!value)
            return error_set(error, ERROR_BAD_ARGUMENT, "%s needs a value", flag->name);
        if (flag->stage == stage && !flag->set(config, value, error))
            return error_context(error, "%s", flag->name);
        is_known = true;
    }
    return is_known || error_set(error, ERROR_BAD_ARGUMENT,
                                 "unknown option \"%s\"; see hcd serve --help", name);
}

static bool apply_flags(struct config *config, enum stage stage, int count, char *const *arguments,
                        struct error *error)
{
    for (int i = 0; i < count; i++) {
        const char *name = arguments[i], *value = NULL;
        size_t length = strcspn(name, "=");

        if (name[length])
            value = name + length + 1;
        else if (i + 1 < count)
            value = arguments[++i];
        if (!apply_flag(config, stage, name, length, value, error))
            return false;
    }
    return true;
}

/* The XDG specification has relative paths ignored. */
static const char *absolute_variable(const char *name)
{
    const char *value = getenv(name);

    return value && value[0] == '/' ? value : NULL;
}

static bool join(const char *folder, const char *middle, const char *leaf, char **path,
                 struct error *error)
{
    char *joined;

    if (asprintf(&joined, "%s%s/%s", folder, middle, leaf) < 0)
        return error_no_memory(error);
    *path = joined;
    return true;
}

/* Sets `path` to $VARIABLE/leaf, or $HOME/in_home/leaf if the home allows `mode`, or not at all. */
static bool find_xdg_path(const char *variable, const char *in_home, int mode, const char *leaf,
                          char **path, struct error *error)
{
    const char *base = absolute_variable(variable), *home = absolute_variable("HOME");

    if (base)
        return join(base, "", leaf, path, error);
    return !home || access(home, mode) < 0 || join(home, in_home, leaf, path, error);
}

static bool is_absent(const char *path)
{
    return access(path, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR);
}

static bool find_file(struct config *config, struct error *error)
{
    if (!find_xdg_path("XDG_CONFIG_HOME", "/.config", X_OK, "hcd/hcd.ini", &config->file, error))
        return false;
    if (config->file && !is_absent(config->file))
        return true;
    free(config->file);
    config->file = NULL;
    return is_absent(SYSTEM_FILE) || setting_path(SYSTEM_FILE, &config->file, error);
}

static bool default_socket(struct config *config, struct error *error)
{
    const char *path = getenv(ENDPOINT_VARIABLE);

    /* A URL there is where this user's clients find some other daemon. */
    if (path && *path && !strstr(path, "://"))
        return setting_path(path, &config->socket, error);
    return setting_path(endpoint_for_user().text, &config->socket, error);
}

static bool default_paths(struct config *config, struct error *error)
{
    if (!config->socket && !default_socket(config, error))
        return false;
    if (!config->state_dir &&
        !find_xdg_path("XDG_STATE_HOME", "/.local/state", W_OK, "hcd", &config->state_dir, error))
        return false;
    if (!config->state_dir)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "there is no writable home folder to keep state in; give --state-dir");
    if (!config->cache_dir &&
        !find_xdg_path("XDG_CACHE_HOME", "/.cache", W_OK, "hcd", &config->cache_dir, error))
        return false;
    return config->cache_dir || join(config->state_dir, "", "cache", &config->cache_dir, error);
}

static bool check_tls(const struct config *config, struct error *error)
{
    return !config->tls_cert == !config->tls_key ||
           error_set(error, ERROR_BAD_ARGUMENT, "TLS needs both --tls-cert and --tls-key");
}

static bool asks_for_help(int count, char *const *arguments)
{
    for (int i = 0; i < count; i++)
        if (strcmp(arguments[i], "--help") == 0 || strcmp(arguments[i], "-h") == 0)
            return true;
    return false;
}

bool config_load(struct config *config, int count, char *const *arguments, struct error *error)
{
    *config = (struct config){
        .wants_help = asks_for_help(count, arguments),
        .socket_group = CONFIG_NO_GROUP,
        .memory = MEMORY_AUTO,
        .host_memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / 2,
        .keep_results = 7 * 24 * 3600,
        .idle_seconds = 30,
        .user_code_timeout = 60,
        .hang_timeout = 15,
        .stop_timeout = 5,
        .default_user = {.weight = 1,
                         .memory_bytes = UINT64_MAX,
                         .queued_jobs = UINT64_MAX,
                         .connections = 4096},
        .hello_seconds = 10,
        .receive_memory = 2 * GIB,
    };
    if (config->wants_help)
        return true;
    if (apply_flags(config, BEFORE_FILE, count, arguments, error) &&
        (config->file || find_file(config, error)) &&
        (!config->file || settings_read_file(config, error)) &&
        apply_flags(config, AFTER_FILE, count, arguments, error) &&
        apply_flags(config, SELECTED_DEVICES, count, arguments, error) &&
        check_tls(config, error) && default_paths(config, error))
        return true;
    config_free(config);
    return false;
}

void config_free(struct config *config)
{
    rules_free(config);
    free(config->file);
    free(config->socket);
    free(config->state_dir);
    free(config->cache_dir);
    free(config->listen);
    free(config->metrics_listen);
    free(config->tls_cert);
    free(config->tls_key);
    *config = (struct config){0};
}
