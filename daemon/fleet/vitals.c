#include "daemon/fleet/vitals.h"

#include "proto/macros.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Of /proc/PID/stat, counted from 1. */
#define STATE_FIELD 3
#define USER_TIME_FIELD 14 /* the system time follows */

struct line {
    char text[512];
};

/* Empty if the file cannot be read. */
PRINTF_LIKE(1) static struct line read_line(const char *format, ...)
{
    struct line line = {""};
    char path[128];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return line;
    ssize_t size = read(fd, line.text, sizeof line.text - 1);
    line.text[MAX(size, 0)] = '\0';
    close(fd);
    return line;
}

/* The second field is a name in brackets, which may hold anything. */
static const char *stat_field(const struct line *line, int number)
{
    const char *field = strrchr(line->text, ')');

    for (int i = 2; field && i < number; i++)
        field = strchr(field + 1, ' ');
    return field ? field + 1 : "";
}

static bool is_thread_active(int pid, const char *thread)
{
    struct line stat = read_line("/proc/%d/task/%s/stat", pid, thread);
    char state = stat_field(&stat, STATE_FIELD)[0];

    if (state == 'S')
        return read_line("/proc/%d/task/%s/children", pid, thread).text[0] != '\0';
    return state == 'R' || state == 'D';
}

struct vitals vitals_take(int pid)
{
    struct line stat = read_line("/proc/%d/stat", pid);
    double ticks = strtod(stat_field(&stat, USER_TIME_FIELD), NULL) +
                   strtod(stat_field(&stat, USER_TIME_FIELD + 1), NULL);
    char state = stat_field(&stat, STATE_FIELD)[0];
    struct vitals vitals = {.is_known = state != '\0',
                            .is_stopped = state == 'T' || state == 't',
                            .processor_seconds = ticks / (double)sysconf(_SC_CLK_TCK)};
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        return vitals;
    for (const struct dirent *entry; !vitals.is_active && (entry = readdir(threads));)
        vitals.is_active = entry->d_name[0] != '.' && is_thread_active(pid, entry->d_name);
    closedir(threads);
    return vitals;
}

uint64_t vitals_private_bytes(int pid)
{
    struct line statm = read_line("/proc/%d/statm", pid);
    char *field = statm.text + strcspn(statm.text, " ");
    uint64_t resident = strtoull(field, &field, 10);
    uint64_t shared = strtoull(field, NULL, 10);

    return (resident - MIN(shared, resident)) * (uint64_t)sysconf(_SC_PAGESIZE);
}
