#include "daemon/settings/values.h"

#include "proto/inet.h"

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"

/* Keeps sums of sizes from overflowing, and whole numbers exact in a double. */
#define LARGEST_NUMBER 0x1p53

static bool expected(const char *what, const char *text, struct error *error)
{
    return error_set(error, ERROR_BAD_ARGUMENT, "\"%s\" is not %s", text, what);
}

/* Plain decimals only, unlike strtod. Gives what follows the number, or NULL. */
static const char *read_decimal(const char *text, double *number)
{
    size_t length = strspn(text, DIGITS);
    char *end;

    if (text[length] == '.')
        length += 1 + strspn(text + length + 1, DIGITS);
    *number = strtod(text, &end);
    if (length == 0 || end != text + length || *number >= LARGEST_NUMBER)
        return NULL;
    return end + strspn(end, " ");
}

/* 0 for what is no unit. */
static double size_unit(const char *unit)
{
    static const char *const prefixes[] = {"K", "M", "G", "T"};
    double bytes = 1;

    if (!*unit || strcasecmp(unit, "B") == 0)
        return bytes;
    if (unit[1] && strcasecmp(unit + 1, "B") != 0 && strcasecmp(unit + 1, "iB") != 0)
        return 0;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        bytes *= 1024;
        if (strncasecmp(unit, prefixes[i], 1) == 0)
            return bytes;
    }
    return 0;
}

bool setting_size(const char *text, uint64_t *bytes, struct error *error)
{
    double number;
    const char *unit = read_decimal(text, &number);

    if (!unit || size_unit(unit) == 0)
        return expected("a size, such as 512M or 1.5GiB", text, error);
    number *= size_unit(unit);
    if (number < MIB)
        return error_set(error, ERROR_BAD_ARGUMENT, "\"%s\" is less than 1 MiB", text);
    if (number >= LARGEST_NUMBER)
        return error_set(error, ERROR_BAD_ARGUMENT, "\"%s\" is too large", text);
    *bytes = (uint64_t)number;
    return true;
}

bool setting_duration(const char *text, double *seconds, struct error *error)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};
    double number;
    const char *unit = read_decimal(text, &number);

    for (size_t i = 0; unit && number > 0 && i < COUNT_OF(units); i++) {
        if (strcmp(unit, units[i].name) != 0)
            continue;
        *seconds = number * units[i].seconds;
        return *seconds * 1000 < LARGEST_NUMBER ||
               error_set(error, ERROR_BAD_ARGUMENT, "\"%s\" is too long", text);
    }
    return expected("a time above zero, such as 30, 15m, 12h or 7d", text, error);
}

bool setting_positive(const char *text, double *number, struct error *error)
{
    const char *rest = read_decimal(text, number);

    return (rest && !*rest && *number > 0) || expected("a number above zero", text, error);
}

static bool read_whole(const char *text, uint64_t *whole)
{
    double number;

    if (text[strspn(text, DIGITS)] || !read_decimal(text, &number))
        return false;
    *whole = (uint64_t)number;
    return true;
}

bool setting_count(const char *text, uint64_t *count, struct error *error)
{
    return read_whole(text, count) || expected("a whole number", text, error);
}

bool setting_switch(const char *text, bool *is_on, struct error *error)
{
    *is_on = strcmp(text, "yes") == 0 || strcmp(text, "true") == 0;
    return *is_on || strcmp(text, "no") == 0 || strcmp(text, "false") == 0 ||
           expected("yes or no", text, error);
}

bool setting_class(const char *text, enum device_class *class, struct error *error)
{
    for (*class = 0; *class < CLASS_COUNT; ++*class)
        if (strcmp(text, device_class_name(*class)) == 0)
            return true;
    return expected("cpu, gpu or dsp", text, error);
}

bool setting_memory_mode(const char *text, enum memory_mode *mode, struct error *error)
{
    static const enum memory_mode modes[] = {MEMORY_AUTO, MEMORY_SVM, MEMORY_BUFFER};

    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        if (strcmp(text, memory_mode_name(modes[i])) == 0) {
            *mode = modes[i];
            return true;
        }
    }
    return expected("auto, svm or buffer", text, error);
}

bool setting_user(const char *text, uid_t *uid, struct error *error)
{
    uint64_t number;

    if (read_whole(text, &number) && number < (uid_t)-1) {
        *uid = (uid_t)number;
        return true;
    }

    const struct passwd *user = getpwnam(text);

    if (!user)
        return expected("a known user", text, error);
    *uid = user->pw_uid;
    return true;
}

bool setting_group(const char *text, gid_t *gid, struct error *error)
{
    uint64_t number;

    if (read_whole(text, &number) && number < (gid_t)-1) {
        *gid = (gid_t)number;
        return true;
    }

    const struct group *group = getgrnam(text);

    if (!group)
        return expected("a known group", text, error);
    *gid = group->gr_gid;
    return true;
}

bool setting_path(const char *text, char **path, struct error *error)
{
    if (!*text)
        return expected("a path", text, error);
    free(*path);
    *path = strdup(text);
    return *path || error_no_memory(error);
}

bool setting_address(const char *text, char **address, struct error *error)
{
    struct inet_place place;

    return inet_parse(text, &place, error) && setting_path(text, address, error);
}
