#include "client/cli/activity.h"

#include "client/cli/table.h"
#include "client/cli/values.h"
#include "proto/value.h"

#include <math.h>
#include <stdlib.h>

static bool ask_jobs(struct client *client, const char *state, int limit, struct answer *answer,
                     struct error *error)
{
    struct buffer params;
    msgpack_packer *packer = buffer_init(&params);

    msgpack_pack_array(packer, 1);
    msgpack_pack_map(packer, 2);
    pack_text_field(packer, "state", state);
    pack_int_field(packer, "limit", limit);
    return client_ask(client, "jobs", &params, answer, error);
}

bool look_take(struct look *look, struct client *client, int most_jobs, struct error *error)
{
    *look = (struct look){0};
    return client_ask(client, "status", NULL, &look->status, error) &&
           client_ask(client, "devices", NULL, &look->devices, error) &&
           ask_jobs(client, "running", most_jobs, &look->running, error) &&
           ask_jobs(client, "queued", most_jobs, &look->queued, error);
}

void look_close(struct look *look)
{
    answer_close(&look->status);
    answer_close(&look->devices);
    answer_close(&look->running);
    answer_close(&look->queued);
}

struct comparison {
    const msgpack_object *before, *after; /* the two statuses */
    double seconds;
    msgpack_zone *zone;
    struct error *error;
};

/* The row of a list that has the same `key` as `row`, or NULL. */
static const msgpack_object *counterpart(const msgpack_object *list, const msgpack_object *row,
                                         const char *key)
{
    msgpack_object_array rows = table_rows(list);
    const msgpack_object *wanted = value_get(row, key);

    for (uint32_t i = 0; wanted && i < rows.size; i++) {
        const msgpack_object *found = value_get(&rows.ptr[i], key);

        if (found && msgpack_object_equal(*found, *wanted))
            return &rows.ptr[i];
    }
    return NULL;
}

static double growth(const msgpack_object *before, const msgpack_object *after, const char *path)
{
    return fmax(table_number(after, path) - table_number(before, path), 0);
}

static double ratio(double part, double whole)
{
    return whole > 0 ? fmin(part / whole, 1) : 0;
}

static bool set(const struct comparison *comparison, msgpack_object *map, const char *key,
                msgpack_object value)
{
    return map_set(comparison->zone, map, word_value(key), value, comparison->error);
}

static msgpack_object rate_value(const struct comparison *comparison, double bytes)
{
    return (msgpack_object){MSGPACK_OBJECT_POSITIVE_INTEGER,
                            .via.u64 = (uint64_t)fmin(bytes / comparison->seconds, 0x1p62)};
}

static bool compare_devices(const struct comparison *comparison, const struct look *before,
                            const struct look *after, msgpack_object *list)
{
    msgpack_object_array devices = table_rows(&after->devices.value);

    if (!list_new(comparison->zone, devices.size, list, comparison->error))
        return false;
    for (uint32_t i = 0; i < devices.size; i++) {
        const msgpack_object *now = &devices.ptr[i];
        const msgpack_object *then = counterpart(&before->devices.value, now, "id");
        double load = ratio(growth(then, now, "busy_seconds"), comparison->seconds);
        double full = ratio(table_number(now, "used_bytes"), table_number(now, "memory_bytes"));
        msgpack_object row = *now;

        if (!set(comparison, &row, "load", number_value(load)) ||
            !set(comparison, &row, "memory_load", number_value(full)) ||
            !set(comparison, &row, "upload_rate",
                 rate_value(comparison, growth(then, now, "uploaded_bytes"))) ||
            !set(comparison, &row, "download_rate",
                 rate_value(comparison, growth(then, now, "downloaded_bytes"))))
            return false;
        list_add(list, row);
    }
    return true;
}

static int by_share(const void *left, const void *right)
{
    double difference = table_number(right, "share") - table_number(left, "share");

    if (difference == 0)
        difference = table_number(left, "id") - table_number(right, "id");
    return (difference > 0) - (difference < 0);
}

static bool add_stored(const struct comparison *comparison, const msgpack_object *user,
                       double total, msgpack_object *list)
{
    const msgpack_object *name = value_get(user, "name");
    const msgpack_object *then = counterpart(value_get(comparison->before, "users"), user, "name");
    double seconds = table_number(user, "stored_device_seconds");
    double recent = growth(then, user, "stored_device_seconds");
    msgpack_object row = {0};

    if (!name || seconds == 0)
        return true;
    if (!set(comparison, &row, "name", word_value("(stored jobs)")) ||
        !set(comparison, &row, "user", *name) ||
        !set(comparison, &row, "device_seconds", number_value(seconds)) ||
        !set(comparison, &row, "share", number_value(ratio(recent, total))))
        return false;
    list_add(list, row);
    return true;
}

/* The devices' time is the whole, since some clients have gone and others may not be shown. */
static bool compare_clients(const struct comparison *comparison, double total, msgpack_object *list)
{
    msgpack_object_array clients = table_rows(value_get(comparison->after, "clients"));
    msgpack_object_array users = table_rows(value_get(comparison->after, "users"));

    if (!list_new(comparison->zone, (size_t)clients.size + users.size, list, comparison->error))
        return false;
    for (uint32_t i = 0; i < clients.size; i++) {
        msgpack_object row = clients.ptr[i];
        const msgpack_object *then =
            counterpart(value_get(comparison->before, "clients"), &row, "id");

        if (!set(comparison, &row, "share",
                 number_value(ratio(growth(then, &row, "device_seconds"), total))))
            return false;
        list_add(list, row);
    }
    for (uint32_t i = 0; i < users.size; i++)
        if (!add_stored(comparison, &users.ptr[i], total, list))
            return false;
    qsort(list->via.array.ptr, list->via.array.size, sizeof *list, by_share);
    return true;
}

/* Lists come the newest first, but jobs run the oldest first. */
static bool list_jobs(const struct comparison *comparison, const struct look *look,
                      msgpack_object *list)
{
    msgpack_object_array states[] = {table_rows(&look->running.value),
                                     table_rows(&look->queued.value)};

    if (!list_new(comparison->zone, (size_t)states[0].size + states[1].size, list,
                  comparison->error))
        return false;
    for (size_t state = 0; state < COUNT_OF(states); state++)
        for (uint32_t i = states[state].size; i-- > 0;)
            list_add(list, states[state].ptr[i]);
    return true;
}

static double device_seconds(const struct look *look)
{
    msgpack_object_array devices = table_rows(&look->devices.value);
    double sum = 0;

    for (uint32_t i = 0; i < devices.size; i++)
        sum += table_number(&devices.ptr[i], "busy_seconds");
    return sum;
}

bool activity_between(const struct look *before, const struct look *after, msgpack_zone *zone,
                      msgpack_object *activity, struct error *error)
{
    const msgpack_object *then = &before->status.value, *now = &after->status.value;
    const struct comparison comparison = {then, now, fmax(growth(then, now, "uptime"), 1e-6), zone,
                                          error};
    double rate = growth(then, now, "jobs.done") / comparison.seconds;
    msgpack_object devices, clients, jobs;

    *activity = (msgpack_object){0};
    return compare_devices(&comparison, before, after, &devices) &&
           compare_clients(&comparison, device_seconds(after) - device_seconds(before), &clients) &&
           list_jobs(&comparison, after, &jobs) && set(&comparison, activity, "status", *now) &&
           set(&comparison, activity, "seconds", number_value(comparison.seconds)) &&
           set(&comparison, activity, "jobs_per_second", number_value(rate)) &&
           set(&comparison, activity, "devices", devices) &&
           set(&comparison, activity, "clients", clients) &&
           set(&comparison, activity, "jobs", jobs);
}
