/* SQLite committing one small job's bytes at a time, as durably as the daemon does. */
#include "tests/bench/programs/contender.h"

#include <sqlite3.h>

#define ROW_BYTES 800

static void insert_rows(void *context, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        require(sqlite3_step(context) == SQLITE_DONE, "cannot write a row");
        sqlite3_reset(context);
    }
}

int main(int argc, char **argv)
{
    require(argc == 2, "takes a new database's path");
    static const char row[ROW_BYTES];
    sqlite3_stmt *insert = NULL;
    sqlite3 *database;

    require(sqlite3_open(argv[1], &database) == SQLITE_OK &&
                sqlite3_exec(database,
                             "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                             "CREATE TABLE jobs (job BLOB)",
                             NULL, NULL, NULL) == SQLITE_OK &&
                sqlite3_prepare_v2(database, "INSERT INTO jobs VALUES (?)", -1, &insert, NULL) ==
                    SQLITE_OK &&
                sqlite3_bind_blob(insert, 1, row, sizeof row, SQLITE_STATIC) == SQLITE_OK,
            "cannot make the database");

    contender_serve("SQLite " SQLITE_VERSION, insert_rows, insert);

    sqlite3_finalize(insert);
    sqlite3_close(database);
    return 0;
}
