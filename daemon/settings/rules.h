/* What is set for particular devices and users. Where rules overlap, the later one wins. */
#pragma once

#include "daemon/config.h"

enum device_setting {
    SETS_CLASS = 1,
    SETS_ENABLED = 2,
    SETS_MEMORY_MODE = 4,
    SETS_MEMORY_LIMIT = 8,
    SETS_DOUBLES = 16,
};

struct device_rule {
    struct device_rule *next;
    enum { SELECT_ALL, SELECT_ID, SELECT_CLASS, SELECT_NAME } selects;
    bool has_matched;
    unsigned sets; /* which of the following count */
    enum device_class class;
    bool is_enabled;
    enum memory_mode memory_mode;
    uint64_t memory_limit;
    bool allows_doubles;
    char selector[];
};

enum user_setting {
    SETS_WEIGHT = 1,
    SETS_MEMORY_QUOTA = 2,
    SETS_QUEUED_JOBS = 4,
    SETS_CONNECTIONS = 8,
};

struct user_rule {
    struct user_rule *next;
    uid_t uid;
    unsigned sets;
    struct config_user settings;
};

/* Each appends a rule that sets nothing yet. An empty selector selects every device. */
struct device_rule *rules_add_device(struct config *config, const char *selector, size_t length,
                                     struct error *error);
struct user_rule *rules_add_user(struct config *config, uid_t uid, struct error *error);

void rules_free(struct config *config);
