#include "daemon/store/devices.h"

#include "daemon/store/request.h"

#include <xxhash.h>

struct saving {
    struct store_request request;
    size_t count;
    struct store_timing timings[];
};

struct draining {
    struct store_request request;
    const char *device;
    bool drained;
};

static bool run_saving(struct store_request *request, struct database *database,
                       struct error *error)
{
    const struct saving *saving = (struct saving *)request;

    for (size_t i = 0; i < saving->count; i++) {
        const struct store_timing *timing = &saving->timings[i];
        struct store_bytes history = timing->history;

        if (!database_run(database,
                          QUERY("REPLACE INTO timings VALUES (?, ?, ?, ?)",
                                SQL_TEXT(timing->device), SQL_TEXT(timing->key),
                                SQL_INTEGER(XXH3_64bits(history.data, history.size)),
                                SQL_BYTES(history.data, history.size)),
                          error))
            return false;
    }
    return true;
}

bool store_timings_save(struct store *store, const struct store_timing *timings, size_t count,
                        store_done *done, void *context, struct error *error)
{
    struct saving *saving = store_request_new(store, sizeof *saving + count * sizeof *timings,
                                              run_saving, done, context, error);

    if (!saving)
        return false;

    struct store_request *request = &saving->request;

    saving->count = count;
    for (size_t i = 0; i < count; i++) {
        struct store_bytes history = timings[i].history;

        saving->timings[i] = (struct store_timing){
            .device = store_request_copy_text(request, timings[i].device),
            .key = store_request_copy_text(request, timings[i].key),
            .history = {store_request_copy(request, history.data, history.size), history.size},
        };
    }
    return store_request_send(request, error);
}

static bool run_draining(struct store_request *request, struct database *database,
                         struct error *error)
{
    const struct draining *draining = (struct draining *)request;
    const char *sql = draining->drained ? "INSERT OR IGNORE INTO drained VALUES (?)"
                                        : "DELETE FROM drained WHERE device = ?";

    return database_run(database, QUERY(sql, SQL_TEXT(draining->device)), error);
}

bool store_set_drained(struct store *store, const char *device, bool drained, store_done *done,
                       void *context, struct error *error)
{
    struct draining *draining =
        store_request_new(store, sizeof *draining, run_draining, done, context, error);

    if (!draining)
        return false;
    draining->device = store_request_copy_text(&draining->request, device);
    draining->drained = drained;
    return store_request_send(&draining->request, error);
}

bool stored_devices_replay_drained(struct database *database, const struct store_replay *replay,
                                   struct error *error)
{
    struct rows rows = rows_begin(database, PLAIN_QUERY("SELECT device FROM drained"), error);

    while (rows_next(&rows))
        rows.failed = !replay->drained(replay->context, rows_text(&rows, 0), error);
    return rows_end(&rows);
}

bool stored_devices_replay_timings(struct database *database, const struct store_replay *replay,
                                   struct error *error)
{
    struct rows rows = rows_begin(
        database, PLAIN_QUERY("SELECT device, key, history, checksum FROM timings"), error);

    while (rows_next(&rows)) {
        struct store_timing timing = {rows_text(&rows, 0), rows_text(&rows, 1),
                                      rows_bytes(&rows, 2)};

        if (XXH3_64bits(timing.history.data, timing.history.size) == rows_integer(&rows, 3))
            rows.failed = !replay->timing(replay->context, &timing, error);
    }
    return rows_end(&rows);
}
