#include "daemon/store/spool.h"

#include "daemon/store/state.h"

#include <stdlib.h>

struct reading {
    uv_work_t work;
    struct spool_file *file;
    void *into;
    store_done *done;
    void *context;
    bool failed;
    struct error error;
};

static struct spool_file *look_up(struct spool *spool, uint64_t blob)
{
    struct spool_file *file;

    HASH_FIND(hh, spool->files, &blob, sizeof blob, file);
    return file;
}

static struct spool_file *insert(struct spool *spool, uint64_t blob, uint64_t size)
{
    struct spool_file *file = malloc(sizeof *file);

    if (!file)
        return NULL;
    *file = (struct spool_file){.blob = blob, .size = size, .spool = spool};
    HASH_ADD(hh, spool->files, blob, sizeof file->blob, file);
    if (!file->hh.tbl) {
        free(file);
        return NULL;
    }
    spool->bytes += size;
    return file;
}

static void forget(struct spool_file *file)
{
    file->spool->bytes -= file->size;
    HASH_DEL(file->spool->files, file);
}

static bool is_known(void *spool, uint64_t blob)
{
    return look_up(spool, blob) != NULL;
}

bool spool_open(struct spool *spool, struct store *store, struct error *error)
{
    struct rows rows =
        rows_begin(&store->database,
                   PLAIN_QUERY("SELECT id, size, checksum FROM blobs WHERE data IS NULL"), error);

    spool->store = store;
    while (rows_next(&rows)) {
        struct spool_file *file = insert(spool, rows_integer(&rows, 0), rows_integer(&rows, 1));

        if (!file) {
            rows_end(&rows);
            return error_no_memory(error);
        }
        file->checksum = rows_integer(&rows, 2);
        file->state = SPOOL_WRITTEN;
        file->is_recorded = true;
    }
    return rows_end(&rows) && folder_sweep(&store->folder, is_known, spool, error);
}

void spool_close(struct spool *spool)
{
    struct spool_file *file = spool->files;

    HASH_CLEAR(hh, spool->files);
    for (struct spool_file *next; file; file = next) {
        next = file->hh.next;
        free(file);
    }
}

struct spool_file *spool_find(struct spool *spool, uint64_t blob)
{
    struct spool_file *file = look_up(spool, blob);

    if (file)
        file->pins++;
    return file;
}

struct spool_file *spool_add(struct spool *spool, uint64_t blob, const void *data, uint64_t size)
{
    struct spool_file *file = insert(spool, blob, size);

    if (file) {
        file->data = data;
        file->pins = 1;
    }
    return file;
}

static void remove_file(uv_work_t *work)
{
    const struct spool_file *file = CONTAINER_OF(work, struct spool_file, work);

    folder_remove_blob(&file->spool->store->folder, file->blob);
}

static void on_removed(uv_work_t *work, int status)
{
    struct spool_file *file = CONTAINER_OF(work, struct spool_file, work);
    struct store *store = file->spool->store;

    (void)status;
    free(file);
    store_work_ends(store);
}

void spool_unpin(struct spool_file *file)
{
    struct store *store = file->spool->store;

    if (--file->pins > 0 || file->is_recorded)
        return;
    if (file->state != SPOOL_FAILED)
        forget(file);
    if (file->state != SPOOL_WRITTEN) {
        free(file);
        return;
    }
    store_work_begins(store);
    uv_queue_work(store->loop, &file->work, remove_file, on_removed);
}

void spool_drop(struct spool *spool, uint64_t blob)
{
    struct spool_file *file = spool_find(spool, blob);

    if (!file)
        return;
    file->is_recorded = false;
    spool_unpin(file);
}

/* Once it is forgotten, a later request with the same bytes tries again in a new file. */
static void fail(struct spool_file *file)
{
    file->state = SPOOL_FAILED;
    forget(file);
}

void spool_refuse(struct spool_file *file, const struct error *error)
{
    file->error = *error;
    fail(file);
}

static void write_file(uv_work_t *work)
{
    struct spool_file *file = CONTAINER_OF(work, struct spool_file, work);

    folder_write_blob(&file->spool->store->folder, file->blob, file->data, file->size,
                      &file->checksum, &file->error);
}

static void on_written(uv_work_t *work, int status)
{
    struct spool_file *file = CONTAINER_OF(work, struct spool_file, work);

    (void)status;
    file->state = SPOOL_WRITTEN;
    if (file->error.code != ERROR_NONE)
        fail(file);
    lanes_advance(&file->spool->store->lanes);
}

void spool_write(struct spool_file *file)
{
    if (file->state != SPOOL_NEW)
        return;
    file->state = SPOOL_WRITING;
    uv_queue_work(file->spool->store->loop, &file->work, write_file, on_written);
}

static void read_file(uv_work_t *work)
{
    struct reading *reading = CONTAINER_OF(work, struct reading, work);
    const struct spool_file *file = reading->file;

    reading->failed = !folder_read_blob(&file->spool->store->folder, file->blob, reading->into,
                                        file->size, file->checksum, &reading->error);
}

static void on_read(uv_work_t *work, int status)
{
    struct reading *reading = CONTAINER_OF(work, struct reading, work);
    struct store *store = reading->file->spool->store;

    (void)status;
    if (reading->done)
        reading->done(reading->context, reading->failed ? &reading->error : NULL);
    spool_unpin(reading->file);
    free(reading);
    store_work_ends(store);
}

bool spool_read(struct spool_file *file, void *into, store_done *done, void *context,
                struct error *error)
{
    struct store *store = file->spool->store;
    struct reading *reading = malloc(sizeof *reading);

    if (!reading) {
        spool_unpin(file);
        return error_no_memory(error);
    }
    *reading = (struct reading){.file = file, .into = into, .done = done, .context = context};
    store_work_begins(store);
    uv_queue_work(store->loop, &reading->work, read_file, on_read);
    return true;
}
