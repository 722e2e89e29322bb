#include "daemon/store/blobs.h"

#include "daemon/store/state.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

/* About what a job's rows and index entries take beside its own bytes. */
#define ROW_BYTES 256

struct reading {
    struct store_request request;
    uint64_t blob, size;
    void *into;
};

static void attach_large(struct store_request *request, struct part *part, const void *data,
                         enum cap cap)
{
    struct store *store = request->store;
    struct error error;
    bool fits = cap == BEYOND_CAP ||
                store_has_room(store, store->committer.database_bytes, part->content.size, &error);

    /* Never the id of a blob that has gone: its file may be on its way out. */
    part->content.blob = ++store->last_blob;
    part->file = spool_add(&store->spool, part->content.blob, data, part->content.size);
    if (!part->file)
        request->lacks_memory = true;
    else if (!fits)
        spool_refuse(part->file, &error);
}

void blobs_attach(struct store_request *request, struct part *part, struct store_content *content,
                  enum cap cap)
{
    if (!content->blob && !content->data)
        return;
    part->content = (struct store_content){.blob = content->blob, .size = content->size};
    part->file = spool_find(&request->store->spool, content->blob);
    if (part->file || !content->data)
        return;
    if (content->size > LIMIT_SMALL_ARRAY_BYTES) {
        attach_large(request, part, content->data, cap);
    } else {
        part->content.data = store_request_copy(request, content->data, content->size);
        if (!content->blob)
            part->content.blob = ++request->store->last_blob;
    }
    content->blob = part->content.blob;
}

bool blobs_admit(struct store_request *request, struct database *database, enum cap cap,
                 struct error *error)
{
    uint64_t bytes = request->bytes + ROW_BYTES;

    for (size_t i = 0; i < request->part_count; i++) {
        const struct spool_file *file = request->parts[i].file;

        if (file && file->state == SPOOL_FAILED) {
            *error = file->error;
            return false;
        }
    }
    if (cap == WITHIN_CAP && !store_has_room(request->store, database->used_bytes, bytes, error))
        return false;
    database->used_bytes += bytes;
    return true;
}

static bool has_gone(uint64_t blob, struct error *error)
{
    return error_set(error, ERROR_DATA_LOST, "blob %" PRIu64 " is no longer stored", blob);
}

static bool find_size(struct database *database, struct store_content *content, struct error *error)
{
    struct rows rows = rows_begin(
        database, QUERY("SELECT size FROM blobs WHERE id = ?", SQL_INTEGER(content->blob)), error);
    bool found = rows_next(&rows);

    if (found)
        content->size = rows_integer(&rows, 0);
    return rows_end(&rows) && (found || has_gone(content->blob, error));
}

bool blobs_record(struct database *database, struct part *part, struct store_content *content,
                  struct error *error)
{
    *content = (struct store_content){.blob = part->content.blob};
    if (!content->blob)
        return true;

    const void *data = part->content.data;

    if (!part->file && !data)
        return find_size(database, content, error);
    content->size = part->file ? part->file->size : part->content.size;
    part->is_recorded = true;

    uint64_t checksum = part->file ? part->file->checksum : XXH3_64bits(data, content->size);

    return database_run(database,
                        QUERY("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?, ?)",
                              SQL_INTEGER(content->blob), SQL_INTEGER(content->size),
                              SQL_INTEGER(checksum), SQL_BYTES(data, content->size)),
                        error);
}

bool blobs_collect(struct store_request *request, struct database *database, uint64_t blob,
                   struct error *error)
{
    if (!blob)
        return true;
    if (!database_run(database,
                      QUERY("DELETE FROM blobs WHERE id = ?1"
                            " AND NOT EXISTS (SELECT 1 FROM inputs WHERE blob = ?1)"
                            " AND NOT EXISTS (SELECT 1 FROM outputs WHERE blob = ?1)"
                            " AND NOT EXISTS (SELECT 1 FROM arrays WHERE blob = ?1)",
                            SQL_INTEGER(blob)),
                      error))
        return false;
    if (sqlite3_changes(database->connection) == 0)
        return true;

    struct dropped_blob *dropped = store_request_allocate(request, sizeof *dropped);

    if (!dropped)
        return error_no_memory(error);
    *dropped = (struct dropped_blob){request->dropped, blob};
    request->dropped = dropped;
    return true;
}

/* DELETE ... RETURNING would do, but it makes a temporary table each time. */
bool blobs_release(struct store_request *request, struct database *database,
                   const struct query *selection, const struct query *deletion, struct error *error)
{
    struct rows rows = rows_begin(database, selection, error);
    uint64_t blobs[LIMIT_PROCEDURE_OPERANDS];
    size_t count = 0;

    while (count < COUNT_OF(blobs) && rows_next(&rows))
        blobs[count++] = rows_integer(&rows, 0);
    if (!rows_end(&rows) || (count > 0 && !database_run(database, deletion, error)))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!blobs_collect(request, database, blobs[i], error))
            return false;
    return true;
}

static bool copy_out(const struct reading *reading, const struct rows *row, struct error *error)
{
    uint64_t size = rows_integer(row, 0), checksum = rows_integer(row, 1);
    struct store_bytes bytes = rows_bytes(row, 2);

    if (size != reading->size)
        return error_set(error, ERROR_DATA_LOST,
                         "blob %" PRIu64 " has %" PRIu64 " bytes, not %" PRIu64, reading->blob,
                         size, reading->size);
    if (bytes.size != size || XXH3_64bits(bytes.data, bytes.size) != checksum)
        return error_set(error, ERROR_DATA_LOST,
                         "blob %" PRIu64 " in %s is damaged: its checksum is wrong", reading->blob,
                         row->database->path);
    if (size > 0)
        memcpy(reading->into, bytes.data, size);
    return true;
}

static bool run_reading(struct store_request *request, struct database *database,
                        struct error *error)
{
    const struct reading *reading = (struct reading *)request;
    struct rows rows = rows_begin(
        database,
        QUERY("SELECT size, checksum, data FROM blobs WHERE id = ?", SQL_INTEGER(reading->blob)),
        error);

    if (!rows_next(&rows))
        return rows_end(&rows) && has_gone(reading->blob, error);
    rows.failed = !copy_out(reading, &rows, error);
    return rows_end(&rows);
}

bool store_blob_read(struct store *store, uint64_t blob, void *into, uint64_t size,
                     store_done *done, void *context, struct error *error)
{
    struct spool_file *file = spool_find(&store->spool, blob);

    if (file && file->state == SPOOL_WRITTEN && file->size == size)
        return spool_read(file, into, done, context, error);
    if (file)
        spool_unpin(file); /* the database will say what is wrong */

    struct reading *reading =
        store_request_new(store, sizeof *reading, run_reading, done, context, error);

    if (!reading)
        return false;
    reading->blob = blob;
    reading->size = size;
    reading->into = into;
    return store_request_send(&reading->request, error);
}
