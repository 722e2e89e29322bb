#include "daemon/settings/file.h"

#include "daemon/settings/rules.h"
#include "daemon/settings/values.h"

#include <ctype.h>
#include <ini.h>
#include <stdio.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\r\n"

struct parser {
    struct config *config;
    FILE *file;
    int line;
    bool failed;
    struct error *error;

    /* The section that is being read. */
    bool (*set)(struct parser *parser, const char *key, const char *value, struct error *error);
    struct device_rule *device;
    struct user_rule *user;
};

static bool is(const char *text, const char *word)
{
    return strcmp(text, word) == 0;
}

static bool unknown_key(const char *keys, struct error *error)
{
    return error_set(error, ERROR_BAD_ARGUMENT, "unknown key; this section takes %s", keys);
}

/* A daemon's working directory is nothing to rely on. */
static bool set_absolute_path(const char *value, char **path, struct error *error)
{
    if (value[0] != '/')
        return error_set(error, ERROR_BAD_ARGUMENT, "\"%s\" is not an absolute path", value);
    return setting_path(value, path, error);
}

static bool set_daemon(struct parser *parser, const char *key, const char *value,
                       struct error *error)
{
    struct config *config = parser->config;

    if (is(key, "socket"))
        return set_absolute_path(value, &config->socket, error);
    if (is(key, "state_dir"))
        return set_absolute_path(value, &config->state_dir, error);
    if (is(key, "cache_dir"))
        return set_absolute_path(value, &config->cache_dir, error);
    if (is(key, "socket_group"))
        return setting_group(value, &config->socket_group, error);
    if (is(key, "memory"))
        return setting_memory_mode(value, &config->memory, error);
    if (is(key, "host_memory"))
        return setting_size(value, &config->host_memory, error);
    if (is(key, "store_size")) {
        config->store_size = 0;
        return is(value, "unlimited") || setting_size(value, &config->store_size, error);
    }
    if (is(key, "keep_results"))
        return setting_duration(value, &config->keep_results, error);
    if (is(key, "idle_seconds"))
        return setting_duration(value, &config->idle_seconds, error);
    if (is(key, "user_code_timeout"))
        return setting_duration(value, &config->user_code_timeout, error);
    if (is(key, "hang_timeout"))
        return setting_duration(value, &config->hang_timeout, error);
    if (is(key, "stop_timeout"))
        return setting_duration(value, &config->stop_timeout, error);
    if (is(key, "allow_unconfined"))
        return setting_switch(value, &config->allow_unconfined, error);
    return unknown_key("socket, state_dir, cache_dir, socket_group, memory, host_memory, "
                       "store_size, keep_results, idle_seconds, user_code_timeout, hang_timeout, "
                       "stop_timeout and allow_unconfined",
                       error);
}

static bool set_network(struct parser *parser, const char *key, const char *value,
                        struct error *error)
{
    struct config *config = parser->config;

    if (is(key, "listen"))
        return setting_address(value, &config->listen, error);
    if (is(key, "metrics_listen"))
        return setting_address(value, &config->metrics_listen, error);
    if (is(key, "tls_cert"))
        return set_absolute_path(value, &config->tls_cert, error);
    if (is(key, "tls_key"))
        return set_absolute_path(value, &config->tls_key, error);
    if (is(key, "hello_seconds"))
        return setting_duration(value, &config->hello_seconds, error);
    if (is(key, "receive_memory"))
        return setting_size(value, &config->receive_memory, error);
    return unknown_key(
        "listen, metrics_listen, tls_cert, tls_key, hello_seconds and receive_memory", error);
}

static bool set_device(struct parser *parser, const char *key, const char *value,
                       struct error *error)
{
    struct device_rule *rule = parser->device;

    if (is(key, "class")) {
        if (rule->selects == SELECT_ID)
            return error_set(error, ERROR_BAD_ARGUMENT,
                             "an id such as %s follows from the class; select by name instead",
                             rule->selector);
        rule->sets |= SETS_CLASS;
        return setting_class(value, &rule->class, error);
    }
    if (is(key, "enabled")) {
        rule->sets |= SETS_ENABLED;
        return setting_switch(value, &rule->is_enabled, error);
    }
    if (is(key, "memory")) {
        rule->sets |= SETS_MEMORY_MODE;
        return setting_memory_mode(value, &rule->memory_mode, error);
    }
    if (is(key, "memory_limit")) {
        rule->sets |= SETS_MEMORY_LIMIT;
        return setting_size(value, &rule->memory_limit, error);
    }
    if (is(key, "doubles")) {
        rule->sets |= SETS_DOUBLES;
        return setting_switch(value, &rule->allows_doubles, error);
    }
    return unknown_key("class, enabled, memory, memory_limit and doubles", error);
}

static bool set_user_key(struct config_user *user, unsigned *sets, const char *key,
                         const char *value, struct error *error)
{
    if (is(key, "weight")) {
        *sets |= SETS_WEIGHT;
        return setting_positive(value, &user->weight, error);
    }
    if (is(key, "memory_quota")) {
        *sets |= SETS_MEMORY_QUOTA;
        user->memory_bytes = UINT64_MAX;
        return is(value, "unlimited") || setting_size(value, &user->memory_bytes, error);
    }
    if (is(key, "queued_jobs")) {
        *sets |= SETS_QUEUED_JOBS;
        user->queued_jobs = UINT64_MAX;
        return is(value, "unlimited") || setting_count(value, &user->queued_jobs, error);
    }
    if (is(key, "connections")) {
        *sets |= SETS_CONNECTIONS;
        user->connections = UINT64_MAX;
        return is(value, "unlimited") || setting_count(value, &user->connections, error);
    }
    return unknown_key("weight, memory_quota, queued_jobs and connections", error);
}

static bool set_user(struct parser *parser, const char *key, const char *value, struct error *error)
{
    return set_user_key(&parser->user->settings, &parser->user->sets, key, value, error);
}

static bool set_users(struct parser *parser, const char *key, const char *value,
                      struct error *error)
{
    unsigned sets = 0;

    return set_user_key(&parser->config->default_user, &sets, key, value, error);
}

static bool begin_section(struct parser *parser, const char *kind, const char *subject,
                          struct error *error)
{
    uid_t uid;

    if (!*subject && (is(kind, "daemon") || is(kind, "users"))) {
        parser->set = is(kind, "daemon") ? set_daemon : set_users;
        return true;
    }
    if (!*subject && is(kind, "network")) {
        parser->set = set_network;
        return true;
    }
    if (*subject && is(kind, "device")) {
        parser->set = set_device;
        parser->device = rules_add_device(parser->config, subject, strlen(subject), error);
        return parser->device != NULL;
    }
    if (*subject && is(kind, "user")) {
        parser->set = set_user;
        return setting_user(subject, &uid, error) &&
               (parser->user = rules_add_user(parser->config, uid, error)) != NULL;
    }
    return error_set(error, ERROR_BAD_ARGUMENT,
                     "unknown section [%s%s%s]; there are [daemon], [network], [device SELECTOR], "
                     "[users] and [user NAME]",
                     kind, *subject ? " " : "", subject);
}

/* `text` follows the bracket, and is cut up. */
static bool read_heading(struct parser *parser, char *text, struct error *error)
{
    char *end = strchr(text, ']');

    if (!end || !strchr(";#", end[1 + strspn(end + 1, BLANKS)]))
        return error_set(error, ERROR_BAD_ARGUMENT, "a section's heading must end with ]");
    while (end > text && isspace((unsigned char)end[-1]))
        end--;
    *end = '\0';

    char *kind = text + strspn(text, BLANKS);
    char *subject = kind + strcspn(kind, BLANKS);

    if (*subject)
        *subject++ = '\0';
    return begin_section(parser, kind, subject + strspn(subject, BLANKS), error);
}

/*
 * Feeds inih, which would otherwise split long lines, cut long headings short, pass over sections
 * without keys, and take an indented line for more of the previous value.
 */
static char *read_line(char *line, int size, void *context)
{
    struct parser *parser = context;

    if (parser->failed || !fgets(line, size, parser->file))
        return NULL;

    size_t skipped = 0;

    if (++parser->line == 1 && strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        skipped = strlen(BYTE_ORDER_MARK);
    if (!strchr(line, '\n') && !feof(parser->file)) {
        parser->failed = !error_set(parser->error, ERROR_BAD_ARGUMENT,
                                    "not a line of text of at most %d bytes", size - 2);
        return NULL;
    }
    skipped += strspn(line + skipped, BLANKS);
    memmove(line, line + skipped, strlen(line + skipped) + 1);
    if (line[0] == '[') {
        parser->failed = !read_heading(parser, line + 1, parser->error);
        line[0] = '\0';
    }
    return line;
}

static int on_value(void *context, const char *section, const char *key, const char *value)
{
    struct parser *parser = context;

    (void)section;
    if (!parser->set)
        parser->failed = !error_set(parser->error, ERROR_BAD_ARGUMENT,
                                    "%s comes before any section, such as [daemon]", key);
    else if (!parser->set(parser, key, value, parser->error))
        parser->failed = !error_context(parser->error, "%s", key);
    return true;
}

bool settings_read_file(struct config *config, struct error *error)
{
    struct parser parser = {.config = config, .file = fopen(config->file, "re"), .error = error};

    if (!parser.file)
        return error_errno(error, ERROR_BAD_FILE, "cannot open %s", config->file);

    int bad_line = ini_parse_stream(read_line, &parser, on_value, &parser);
    bool ok =
        !ferror(parser.file) || error_errno(error, ERROR_BAD_FILE, "cannot read %s", config->file);

    fclose(parser.file);
    if (bad_line < 0)
        return error_no_memory(error);
    if (bad_line > 0)
        return error_set(error, ERROR_BAD_ARGUMENT, "%s:%d: expected KEY = VALUE or [SECTION]",
                         config->file, bad_line);
    if (parser.failed)
        return error_context(error, "%s:%d", config->file, parser.line);
    return ok;
}
