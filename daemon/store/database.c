#include "daemon/store/database.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define PAGE_BYTES 4096
#define STRINGIFY(value) #value
#define TEXT_OF(macro) STRINGIFY(macro)

/* Call it at once: SQLite's own record of errno misses failures within a commit. */
static bool fail(struct database *database, struct error *error)
{
    int cause = errno;
    int code = sqlite3_errcode(database->connection);
    const char *message = sqlite3_errmsg(database->connection);

    database->faults++;
    if (code == SQLITE_NOMEM)
        return error_no_memory(error);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return error_set(error, ERROR_DATA_LOST, "%s is damaged: %s", database->path, message);
    errno = cause;
    if (cause && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN))
        return error_errno(error, ERROR_STORE_FAILED, "%s: %s", database->path, message);
    return error_set(error, ERROR_STORE_FAILED, "%s: %s", database->path, message);
}

static void set_checkpoint_on_close(struct database *database, bool enabled)
{
    sqlite3_db_config(database->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !enabled, NULL);
}

bool database_open(struct database *database, const char *folder, struct error *error)
{
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    char *path;

    /* Its count of memory takes a lock for every allocation. This fails harmlessly if repeated. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    if (asprintf(&path, "%s/hcd.db", folder) < 0)
        return error_no_memory(error);
    database->path = path;

    /* SQLite would make it readable by all, and gives its other files the same mode. */
    mknod(path, S_IFREG | 0600, 0);
    if (sqlite3_open_v2(path, &database->connection, flags, NULL) != SQLITE_OK)
        return fail(database, error);
    set_checkpoint_on_close(database, false);
    return true;
}

bool database_configure(struct database *database, bool is_new, struct error *error)
{
    static const char layout[] =
        "PRAGMA page_size = " TEXT_OF(PAGE_BYTES) "; PRAGMA auto_vacuum = INCREMENTAL";

    set_checkpoint_on_close(database, true);
    return (!is_new || database_script(database, layout, error)) &&
           database_script(database,
                           "PRAGMA journal_mode = WAL;"
                           "PRAGMA synchronous = FULL;"
                           "PRAGMA journal_size_limit = 8388608;"
                           "PRAGMA secure_delete = FAST;"
                           "PRAGMA temp_store = MEMORY",
                           error);
}

void database_close(struct database *database)
{
    for (size_t i = 0; i < database->statement_count; i++)
        sqlite3_finalize(database->statements[i].prepared);
    sqlite3_close(database->connection);
    free(database->path);
}

bool database_script(struct database *database, const char *sql, struct error *error)
{
    errno = 0;
    return sqlite3_exec(database->connection, sql, NULL, NULL, NULL) == SQLITE_OK ||
           fail(database, error);
}

static sqlite3_stmt *prepare(struct database *database, const char *sql)
{
    size_t index = 0;

    for (; index < database->statement_count; index++)
        if (database->statements[index].sql == sql)
            return database->statements[index].prepared;
    assert(index < DATABASE_STATEMENTS);
    if (sqlite3_prepare_v3(database->connection, sql, -1, SQLITE_PREPARE_PERSISTENT,
                           &database->statements[index].prepared, NULL) != SQLITE_OK)
        return NULL;
    database->statements[index].sql = sql;
    database->statement_count++;
    return database->statements[index].prepared;
}

static int bind_argument(sqlite3_stmt *statement, int index, const struct argument *argument)
{
    switch (argument->kind) {
    case ARGUMENT_INTEGER:
        return sqlite3_bind_int64(statement, index, (sqlite3_int64)argument->integer);
    case ARGUMENT_REAL:
        return sqlite3_bind_double(statement, index, argument->real);
    case ARGUMENT_TEXT:
        return sqlite3_bind_text(statement, index, argument->text, -1, SQLITE_STATIC);
    case ARGUMENT_BYTES:
        return sqlite3_bind_blob64(statement, index, argument->bytes.data, argument->bytes.size,
                                   SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, index);
    }
}

struct rows rows_begin(struct database *database, const struct query *query, struct error *error)
{
    struct rows rows = {database, prepare(database, query->sql), error, false};
    int count = sqlite3_bind_parameter_count(rows.statement);
    bool bound = rows.statement != NULL;

    assert(count <= QUERY_ARGUMENTS);
    for (int i = 0; bound && i < count; i++)
        bound = bind_argument(rows.statement, i + 1, &query->arguments[i]) == SQLITE_OK;
    if (!bound)
        rows.failed = !fail(database, error);
    return rows;
}

bool rows_next(struct rows *rows)
{
    if (rows->failed)
        return false;
    errno = 0;

    int status = sqlite3_step(rows->statement);

    if (status != SQLITE_ROW && status != SQLITE_DONE)
        rows->failed = !fail(rows->database, rows->error);
    return status == SQLITE_ROW;
}

bool rows_end(struct rows *rows)
{
    sqlite3_reset(rows->statement);
    return !rows->failed;
}

uint64_t rows_integer(const struct rows *rows, int column)
{
    return (uint64_t)sqlite3_column_int64(rows->statement, column);
}

double rows_real(const struct rows *rows, int column)
{
    return sqlite3_column_double(rows->statement, column);
}

const char *rows_text(const struct rows *rows, int column)
{
    return (const char *)sqlite3_column_text(rows->statement, column);
}

struct store_bytes rows_bytes(const struct rows *rows, int column)
{
    const void *data = sqlite3_column_blob(rows->statement, column);

    return (struct store_bytes){data, (size_t)sqlite3_column_bytes(rows->statement, column)};
}

bool database_run(struct database *database, const struct query *query, struct error *error)
{
    struct rows rows = rows_begin(database, query, error);

    while (rows_next(&rows))
        continue;
    return rows_end(&rows);
}

bool database_integer(struct database *database, const struct query *query, uint64_t *value,
                      struct error *error)
{
    struct rows rows = rows_begin(database, query, error);

    *value = rows_next(&rows) ? rows_integer(&rows, 0) : 0;
    return rows_end(&rows);
}

bool database_measure(struct database *database, struct error *error)
{
    uint64_t pages, free_pages;

    if (!database_integer(database, PLAIN_QUERY("PRAGMA page_count"), &pages, error) ||
        !database_integer(database, PLAIN_QUERY("PRAGMA freelist_count"), &free_pages, error))
        return false;
    database->used_bytes = (pages - free_pages) * PAGE_BYTES;
    return true;
}

void database_roll_back(struct database *database)
{
    struct error ignored;

    if (!sqlite3_get_autocommit(database->connection))
        database_run(database, PLAIN_QUERY("ROLLBACK"), &ignored);
}
