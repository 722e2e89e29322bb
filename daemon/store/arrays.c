#include "daemon/store/arrays.h"

#include "daemon/store/blobs.h"

#include <inttypes.h>
#include <string.h>

struct change {
    struct store_request request;
    struct store_array array;
    struct part part;
};

static struct argument shape_of(const struct store_array *array)
{
    return SQL_BYTES(array->shape, (size_t)array->rank * sizeof array->shape[0]);
}

static struct argument layout_of(const struct store_array *array)
{
    return SQL_TEXT(array->order == ORDER_F ? "F" : "C");
}

bool stored_arrays_replace(struct database *database, const struct store_array *array,
                           struct part *part, uint64_t *old_blob, struct error *error)
{
    struct rows rows = rows_begin(
        database, QUERY("SELECT blob FROM arrays WHERE id = ?", SQL_INTEGER(array->id)), error);
    struct store_content content;

    *old_blob = 0;
    if (!rows_next(&rows))
        return rows_end(&rows);
    *old_blob = rows_integer(&rows, 0);
    return rows_end(&rows) && blobs_record(database, part, &content, error) &&
           database_run(database,
                        QUERY("UPDATE arrays SET dtype = ?, shape = ?, layout = ?, blob = ?,"
                              " size = ? WHERE id = ?",
                              SQL_TEXT(dtype_name(array->dtype)), shape_of(array), layout_of(array),
                              SQL_ID(content.blob), SQL_INTEGER(content.size),
                              SQL_INTEGER(array->id)),
                        error);
}

static bool run_put(struct store_request *request, struct database *database, struct error *error)
{
    struct change *change = (struct change *)request;
    const struct store_array *array = &change->array;
    uint64_t same_id, same_name;
    struct store_content content;

    /* The old blobs are collected last, since the new array may have one of them. */
    return blobs_admit(request, database, WITHIN_CAP, error) &&
           database_integer(database,
                            QUERY("SELECT blob FROM arrays WHERE id = ?", SQL_INTEGER(array->id)),
                            &same_id, error) &&
           database_integer(database,
                            QUERY("SELECT blob FROM arrays WHERE owner = ? AND name = ?",
                                  SQL_INTEGER(array->owner), SQL_TEXT(array->name)),
                            &same_name, error) &&
           blobs_record(database, &change->part, &content, error) &&
           database_run(database,
                        QUERY("REPLACE INTO arrays VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                              SQL_INTEGER(array->id), SQL_INTEGER(array->owner),
                              SQL_TEXT(array->name), SQL_TEXT(dtype_name(array->dtype)),
                              shape_of(array), layout_of(array), SQL_ID(content.blob),
                              SQL_INTEGER(content.size),
                              SQL_BYTES(array->sparse.data, array->sparse.size)),
                        error) &&
           blobs_collect(request, database, same_id, error) &&
           blobs_collect(request, database, same_name, error);
}

bool store_array_put(struct store *store, struct store_array *array, store_done *done,
                     void *context, struct error *error)
{
    struct change *change = store_request_new(store, sizeof *change, run_put, done, context, error);

    if (!change)
        return false;
    change->request.owner = array->owner;
    change->request.ordering = AMONG_ALL;
    change->request.parts = &change->part;
    change->request.part_count = 1;
    blobs_attach(&change->request, &change->part, &array->content, WITHIN_CAP);
    change->array = *array;
    change->array.name = store_request_copy_text(&change->request, array->name);
    change->array.sparse.data =
        store_request_copy(&change->request, array->sparse.data, array->sparse.size);
    return store_request_send(&change->request, error);
}

static bool run_remove(struct store_request *request, struct database *database,
                       struct error *error)
{
    const struct change *change = (struct change *)request;

    return blobs_release(request, database,
                         QUERY("SELECT blob FROM arrays WHERE id = ? AND owner = ?",
                               SQL_INTEGER(change->array.id), SQL_INTEGER(request->owner)),
                         QUERY("DELETE FROM arrays WHERE id = ?", SQL_INTEGER(change->array.id)),
                         error);
}

bool store_array_remove(struct store *store, uid_t owner, uint64_t id, store_done *done,
                        void *context, struct error *error)
{
    struct change *change =
        store_request_new(store, sizeof *change, run_remove, done, context, error);

    if (!change)
        return false;
    change->request.owner = owner;
    change->request.ordering = AMONG_ALL;
    change->array.id = id;
    return store_request_send(&change->request, error);
}

static bool read_array(const struct rows *row, struct store_array *array, struct error *error)
{
    struct store_bytes dtype = rows_bytes(row, 3), shape = rows_bytes(row, 4);

    *array = (struct store_array){
        .id = rows_integer(row, 0),
        .owner = (uid_t)rows_integer(row, 1),
        .name = rows_text(row, 2),
        .rank = (int)(shape.size / sizeof array->shape[0]),
        .order = rows_integer(row, 5) ? ORDER_F : ORDER_C,
        .sparse = rows_bytes(row, 8),
        .content = {.blob = rows_integer(row, 6), .size = rows_integer(row, 7)},
    };
    if (!dtype.data || !dtype_parse(dtype.data, dtype.size, &array->dtype, error) ||
        shape.size > sizeof array->shape)
        return error_set(error, ERROR_DATA_LOST, "the record of array %" PRIu64 " in %s is damaged",
                         array->id, row->database->path);
    if (shape.size > 0)
        memcpy(array->shape, shape.data, shape.size);
    return true;
}

bool stored_arrays_replay(struct database *database, const struct store_replay *replay,
                          struct error *error)
{
    struct rows rows = rows_begin(database,
                                  PLAIN_QUERY("SELECT id, owner, name, dtype, shape, layout = 'F',"
                                              " blob, size, sparse FROM arrays ORDER BY id"),
                                  error);
    struct store_array array;

    while (rows_next(&rows))
        rows.failed =
            !read_array(&rows, &array, error) || !replay->array(replay->context, &array, error);
    return rows_end(&rows);
}
