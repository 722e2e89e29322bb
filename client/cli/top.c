/* hcd top. On anything but a terminal, and with --json, it reports once. */
#include "client/cli/activity.h"
#include "client/cli/screen.h"
#include "client/cli/subcommands.h"
#include "client/cli/table.h"
#include "client/cli/values.h"
#include "client/formats/json.h"
#include "proto/value.h"

#include <limits.h>
#include <poll.h>
#include <stdlib.h>

#define FIRST_INTERVAL 0.2 /* so that the screen is not empty for long */
#define PLAIN_ROWS 60
#define LONGEST_CELL 40

/* Columns are in the order of their importance: a narrow screen loses the last. */
static const struct column device_columns[] = {
    {"DEVICE", "id", STYLE_TEXT},
    {"STATE", "state", STYLE_TEXT},
    {"BUSY", "load", STYLE_PERCENT},
    {"MEMORY", "used_bytes", STYLE_BYTES},
    {"QUEUE", "queued_jobs", STYLE_COUNT},
    {"OF", "memory_bytes", STYLE_BYTES},
    {"LOAD", "load", STYLE_GAUGE},
    {"IN/S", "upload_rate", STYLE_BYTES},
    {"OUT/S", "download_rate", STYLE_BYTES},
    {"NAME", "name", STYLE_TEXT},
    {0},
};
static const struct column client_columns[] = {
    {"SHARE", "share", STYLE_PERCENT},
    {"CLIENT", "name", STYLE_TEXT},
    {"USER", "user", STYLE_TEXT},
    {"RUNNING", "running", STYLE_COUNT},
    {"QUEUED", "queued", STYLE_COUNT},
    {"TIME", "device_seconds", STYLE_SECONDS},
    {"PID", "pid", STYLE_COUNT},
    {"FROM", "peer", STYLE_TEXT},
    {0},
};
static const struct column job_columns[] = {
    {"JOB", "id", STYLE_COUNT},
    {"OPERATION", "op", STYLE_TEXT},
    {"STATE", "state", STYLE_TEXT},
    {"DONE", "progress", STYLE_PERCENT},
    {"USER", "user", STYLE_TEXT},
    {"AGE", "submitted", STYLE_AGE},
    {"LABEL", "label", STYLE_TEXT},
    {"WHERE OR WHY", "waiting", STYLE_TEXT},
    {0},
};

static void write_heading(FILE *stream, const msgpack_object *activity, int columns)
{
    const msgpack_object *status = value_get(activity, "status");

    fprintf(stream, "hcd %s, up %s, %.0f jobs/s\n", table_cell(status, "version", STYLE_TEXT).text,
            table_cell(status, "uptime", STYLE_SECONDS).text,
            table_number(activity, "jobs_per_second"));
    fprintf(stream, "Jobs: %.0f running, %.0f queued", table_number(status, "jobs.running"),
            table_number(status, "jobs.queued"));
    if (columns >= 60)
        fprintf(stream, ", %.0f done, %.0f failed", table_number(status, "jobs.done"),
                table_number(status, "jobs.failed"));
    fprintf(stream, "\nMemory: %s of %s", table_cell(status, "memory.host_bytes", STYLE_BYTES).text,
            table_cell(status, "memory.host_limit", STYLE_BYTES).text);
    if (columns >= 60)
        fprintf(stream, ", %s pinned, %.0f arrays",
                table_cell(status, "memory.pinned_bytes", STYLE_BYTES).text,
                table_number(status, "arrays"));
    putc('\n', stream);
}

/* Returns the lines that it took, of `room`. */
static int write_section(FILE *stream, const msgpack_object *list, const struct column *columns,
                         int room, struct table_bounds bounds)
{
    msgpack_object_array rows = table_rows(list);
    int shown = (int)MIN(rows.size, (uint32_t)MAX(room - 2, 0));
    int hidden = shown < (int)rows.size && shown > 1 ? (int)rows.size - --shown : 0;

    if (shown == 0)
        return 0;
    putc('\n', stream);
    table_write(stream, (msgpack_object_array){shown, rows.ptr}, columns, bounds);
    if (hidden)
        fprintf(stream, "and %d more\n", hidden);
    return 2 + shown + (hidden > 0);
}

static void write_frame(FILE *stream, const msgpack_object *activity, struct screen_size size,
                        const char *before_titles)
{
    const int heading_lines = 3;
    const struct table_bounds bounds = {size.columns, MIN(LONGEST_CELL, size.columns / 3),
                                        before_titles};
    const msgpack_object *jobs = value_get(activity, "jobs");
    int room = size.rows - heading_lines;

    write_heading(stream, activity, size.columns);
    room -= write_section(stream, value_get(activity, "devices"), device_columns, room, bounds);

    int for_jobs = table_rows(jobs).size ? MIN((int)table_rows(jobs).size + 2, room / 2) : 0;
    room -= write_section(stream, value_get(activity, "clients"), client_columns, room - for_jobs,
                          bounds);
    write_section(stream, jobs, job_columns, room, bounds);
}

static bool draw(const msgpack_object *activity, struct error *error)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);

    if (!stream)
        return error_no_memory(error);
    write_frame(stream, activity, screen_size(), (const char[]){SCREEN_REVERSE, '\0'});

    bool is_whole = fclose(stream) == 0 && text;
    if (is_whole)
        screen_draw(text);
    free(text);
    return is_whole || error_no_memory(error);
}

static bool show(const struct client *client, const struct look *before, const struct look *after,
                 bool is_live, struct error *error)
{
    msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    msgpack_object activity;
    bool is_shown =
        zone ? activity_between(before, after, zone, &activity, error) : error_no_memory(error);

    if (is_shown && is_live)
        is_shown = draw(&activity, error);
    else if (is_shown && client_has(client, OPTION_JSON))
        json_print(stdout, &activity);
    else if (is_shown)
        write_frame(stdout, &activity, (struct screen_size){PLAIN_ROWS, INT_MAX}, "");
    msgpack_zone_free(zone);
    return is_shown;
}

static bool read_interval(const struct client *client, double *interval, struct error *error)
{
    const char *text = client_option(client, OPTION_INTERVAL), *rest = text;

    *interval = 1;
    return !text ||
           (text_scan_number(&rest, interval) && !*rest && *interval >= 0.05 &&
            *interval <= 3600) ||
           error_set(error, ERROR_BAD_ARGUMENT,
                     "--interval must be from 0.05 to 3600 seconds, not \"%s\"", text);
}

/* Moves `look` on to the present, and shows what happened meanwhile. */
static bool update(struct client *client, struct look *look, bool is_live, struct error *error)
{
    struct look next;
    bool is_shown = look_take(&next, client, is_live ? screen_size().rows : PLAIN_ROWS, error) &&
                    show(client, look, &next, is_live, error);

    look_close(look);
    *look = next;
    return is_shown;
}

static bool user_quits(void)
{
    return !screen_wait(0);
}

/* Until q is pressed, which also ends a wait for a daemon that does not answer. */
static bool watch(struct client *client, struct look *look, double interval, struct error *error)
{
    double pause = MIN(interval, FIRST_INTERVAL);
    bool is_shown = true;

    screen_open();
    hcd_interrupt_when(user_quits);
    while (is_shown && screen_wait(pause)) {
        is_shown = update(client, look, true, error);
        pause = interval;
    }
    hcd_interrupt_when(NULL);
    screen_close();
    return is_shown || error->code == ERROR_CANCELLED;
}

bool command_top(struct client *client, struct words words, struct error *error)
{
    struct look look = {0};
    double interval;
    bool goes_on = read_interval(client, &interval, error) && look_take(&look, client, 1, error);

    (void)words;
    if (goes_on && screen_is_possible() && !client_has(client, OPTION_JSON)) {
        goes_on = watch(client, &look, interval, error);
    } else if (goes_on) {
        poll(NULL, 0, (int)(1000 * interval));
        goes_on = update(client, &look, false, error);
    }
    look_close(&look);
    return goes_on;
}
