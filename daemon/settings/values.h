/* The kinds of value that settings take. Each error quotes the text and says what was expected. */
#pragma once

#include "proto/device.h"
#include "proto/error.h"

#include <sys/types.h>

/* "512M", "4GiB", "1.5G" or plain bytes, of at least 1 MiB. Every unit is a power of 1024. */
bool setting_size(const char *text, uint64_t *bytes, struct error *error);

/* "90", "90s", "15m", "12h", "7d"; above zero. */
bool setting_duration(const char *text, double *seconds, struct error *error);

bool setting_positive(const char *text, double *number, struct error *error);
bool setting_count(const char *text, uint64_t *count, struct error *error);
bool setting_switch(const char *text, bool *is_on, struct error *error);
bool setting_class(const char *text, enum device_class *class, struct error *error);
bool setting_memory_mode(const char *text, enum memory_mode *mode, struct error *error);

/* By name or number. */
bool setting_user(const char *text, uid_t *uid, struct error *error);
bool setting_group(const char *text, gid_t *gid, struct error *error);

/* Replaces `*path` with a copy of the text. */
bool setting_path(const char *text, char **path, struct error *error);

/* Likewise, if it is HOST:PORT. */
bool setting_address(const char *text, char **address, struct error *error);
