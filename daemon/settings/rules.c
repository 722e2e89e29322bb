#include "daemon/settings/rules.h"

#include "proto/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <utlist.h>

static void classify(struct device_rule *rule)
{
    rule->selects = rule->selector[0] ? SELECT_NAME : SELECT_ALL;
    for (enum device_class class = 0; class < CLASS_COUNT; class ++) {
        size_t length = strlen(device_class_name(class));

        if (strncasecmp(rule->selector, device_class_name(class), length) != 0)
            continue;

        const char *number = rule->selector + length;

        if (!number[strspn(number, "0123456789")])
            rule->selects = *number ? SELECT_ID : SELECT_CLASS;
    }
}

struct device_rule *rules_add_device(struct config *config, const char *selector, size_t length,
                                     struct error *error)
{
    struct device_rule *rule = calloc(1, sizeof *rule + length + 1);

    if (!rule) {
        (void)error_no_memory(error);
        return NULL;
    }
    memcpy(rule->selector, selector, length);
    classify(rule);
    LL_APPEND(config->device_rules, rule);
    return rule;
}

struct user_rule *rules_add_user(struct config *config, uid_t uid, struct error *error)
{
    struct user_rule *rule = calloc(1, sizeof *rule);

    if (!rule) {
        (void)error_no_memory(error);
        return NULL;
    }
    rule->uid = uid;
    LL_APPEND(config->user_rules, rule);
    return rule;
}

void rules_free(struct config *config)
{
    for (struct device_rule *next; config->device_rules; config->device_rules = next) {
        next = config->device_rules->next;
        free(config->device_rules);
    }
    for (struct user_rule *next; config->user_rules; config->user_rules = next) {
        next = config->user_rules->next;
        free(config->user_rules);
    }
}

static bool matches(const struct device_rule *rule, const struct device_info *info)
{
    switch (rule->selects) {
    case SELECT_ID:
        return strcasecmp(rule->selector, info->id) == 0;
    case SELECT_CLASS:
        /* A rule that moves devices to another class follows them there. */
        if (info->id[0] && rule->has_matched && (rule->sets & SETS_CLASS))
            return info->class == rule->class;
        return strcasecmp(rule->selector, device_class_name(info->class)) == 0;
    case SELECT_NAME:
        return strcasestr(info->name, rule->selector) != NULL;
    default:
        return true;
    }
}

/* The last rule for the device that sets this, or NULL. */
static const struct device_rule *ruling(struct config *config, const struct device_info *info,
                                        enum device_setting setting)
{
    const struct device_rule *last = NULL;

    for (struct device_rule *rule = config->device_rules; rule; rule = rule->next) {
        if (!matches(rule, info))
            continue;
        rule->has_matched = true;
        if (rule->sets & setting)
            last = rule;
    }
    return last;
}

bool config_admit_device(struct config *config, struct device_info *info)
{
    const struct device_rule *enabling = ruling(config, info, SETS_ENABLED);
    const struct device_rule *classing = ruling(config, info, SETS_CLASS);

    if (classing && !info->id[0])
        info->class = classing->class;
    return !enabling || enabling->is_enabled;
}

bool config_adjust_device(struct config *config, struct device_info *info, struct error *error)
{
    const struct device_rule *mode_rule = ruling(config, info, SETS_MEMORY_MODE);
    const struct device_rule *limit_rule = ruling(config, info, SETS_MEMORY_LIMIT);
    const struct device_rule *doubles_rule = ruling(config, info, SETS_DOUBLES);
    enum memory_mode mode = mode_rule ? mode_rule->memory_mode : config->memory;

    if (mode == MEMORY_SVM && !info->has_svm)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "memory is set to svm, which %s (%s) does not offer", info->id,
                         info->name);
    if (mode != MEMORY_AUTO)
        info->memory_mode = mode;
    info->svm_bytes = MIN(info->svm_bytes, config->host_memory / 4); /* arrays need the rest */
    if (limit_rule) {
        info->memory_bytes = MIN(info->memory_bytes, limit_rule->memory_limit);
        info->max_allocation = MIN(info->max_allocation, info->memory_bytes);
    }
    if (doubles_rule && !doubles_rule->allows_doubles)
        info->has_doubles = false;
    return true;
}

bool config_check_selectors(const struct config *config, struct error *error)
{
    char unmatched[LIMIT_ERROR_BYTES] = "";

    for (const struct device_rule *rule = config->device_rules; rule; rule = rule->next)
        if (!rule->has_matched && rule->selects != SELECT_ALL)
            text_append(unmatched, sizeof unmatched, "%s\"%s\"", unmatched[0] ? " or " : "",
                        rule->selector);
    return !unmatched[0] || error_set(error, ERROR_BAD_ARGUMENT, "no device matches %s", unmatched);
}

struct config_user config_user(const struct config *config, uid_t uid)
{
    struct config_user user = config->default_user;

    for (const struct user_rule *rule = config->user_rules; rule; rule = rule->next) {
        if (rule->uid != uid)
            continue;
        if (rule->sets & SETS_WEIGHT)
            user.weight = rule->settings.weight;
        if (rule->sets & SETS_MEMORY_QUOTA)
            user.memory_bytes = rule->settings.memory_bytes;
        if (rule->sets & SETS_QUEUED_JOBS)
            user.queued_jobs = rule->settings.queued_jobs;
        if (rule->sets & SETS_CONNECTIONS)
            user.connections = rule->settings.connections;
    }
    return user;
}
