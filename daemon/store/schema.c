#include "daemon/store/schema.h"

#include <inttypes.h>
#include <stdio.h>

#define APPLICATION_ID 0x68636473 /* "hcds" */

/*
 * Entry n takes version n to n + 1, and an empty file is version 0. A released entry never changes.
 * Bulky columns come last, so that reading the others stays within the row's first page.
 */
static const char *const migrations[] = {
    "CREATE TABLE sequences (name TEXT PRIMARY KEY, next INTEGER NOT NULL) WITHOUT ROWID;"

    "CREATE TABLE blobs ("
    " id INTEGER PRIMARY KEY, size INTEGER NOT NULL, checksum INTEGER NOT NULL, data BLOB);"
    "CREATE INDEX blobs_in_spool ON blobs (id, size, checksum) WHERE data IS NULL;"

    "CREATE TABLE jobs ("
    " id INTEGER PRIMARY KEY, owner INTEGER NOT NULL, key TEXT, digest BLOB, label TEXT,"
    " state INTEGER NOT NULL, submitted REAL NOT NULL, started REAL, finished REAL,"
    " error_code TEXT, error_message TEXT, document_version INTEGER NOT NULL,"
    " document_checksum INTEGER NOT NULL, result_checksum INTEGER, document BLOB, result BLOB);"
    "CREATE UNIQUE INDEX jobs_by_key ON jobs (owner, key) WHERE key IS NOT NULL;"
    "CREATE INDEX jobs_by_label ON jobs (label) WHERE label IS NOT NULL;"
    "CREATE INDEX jobs_by_owner ON jobs (owner, state);"
    "CREATE INDEX jobs_by_state ON jobs (state);"
    "CREATE INDEX jobs_by_finish ON jobs (finished) WHERE finished IS NOT NULL;"

    "CREATE TABLE inputs ("
    " job INTEGER, operand INTEGER, blob INTEGER, size INTEGER,"
    " source_job INTEGER, source_operand INTEGER, PRIMARY KEY (job, operand)) WITHOUT ROWID;"
    "CREATE INDEX inputs_by_blob ON inputs (blob);"
    "CREATE INDEX inputs_by_source ON inputs (source_job) WHERE source_job IS NOT NULL;"

    "CREATE TABLE outputs ("
    " job INTEGER, operand INTEGER, blob INTEGER NOT NULL, size INTEGER NOT NULL, array INTEGER,"
    " PRIMARY KEY (job, operand)) WITHOUT ROWID;"
    "CREATE INDEX outputs_by_blob ON outputs (blob);"
    "CREATE INDEX outputs_by_array ON outputs (array) WHERE array IS NOT NULL;"

    "CREATE TABLE arrays ("
    " id INTEGER PRIMARY KEY, owner INTEGER NOT NULL, name TEXT, dtype TEXT NOT NULL,"
    " shape BLOB NOT NULL, layout TEXT NOT NULL, blob INTEGER, size INTEGER NOT NULL);"
    "CREATE UNIQUE INDEX arrays_by_name ON arrays (owner, name);"
    "CREATE INDEX arrays_by_blob ON arrays (blob);"

    "CREATE TABLE timings ("
    " device TEXT, key TEXT, checksum INTEGER NOT NULL, history BLOB,"
    " PRIMARY KEY (device, key)) WITHOUT ROWID;"

    "CREATE TABLE drained (device TEXT PRIMARY KEY) WITHOUT ROWID;",

    "ALTER TABLE arrays ADD COLUMN sparse BLOB;"

    "CREATE TABLE retries (job INTEGER PRIMARY KEY, turn INTEGER NOT NULL);"

    "DROP INDEX inputs_by_source;"
    "ALTER TABLE inputs DROP COLUMN source_job;"
    "ALTER TABLE inputs DROP COLUMN source_operand;",
};

bool schema_read_version(struct database *database, uint64_t *version, struct error *error)
{
    uint64_t application, tables;

    if (!database_integer(database, PLAIN_QUERY("PRAGMA application_id"), &application, error) ||
        !database_integer(database, PLAIN_QUERY("PRAGMA user_version"), version, error))
        return false;
    if (application == APPLICATION_ID && *version > COUNT_OF(migrations))
        return error_set(error, ERROR_STORE_FAILED,
                         "%s has format %" PRIu64 ", from a newer hcd; this one reads up to %zu",
                         database->path, *version, COUNT_OF(migrations));
    if (application == APPLICATION_ID)
        return true;
    if (!database_integer(database, PLAIN_QUERY("SELECT count(*) FROM sqlite_master"), &tables,
                          error))
        return false;
    if (application || *version || tables)
        return error_set(error, ERROR_STORE_FAILED, "%s is not a database of hcd", database->path);
    return true;
}

/* All steps are one transaction, so that a failure leaves what the older hcd can still read. */
static bool migrate(struct database *database, uint64_t version, struct error *error)
{
    char commit[128];
    bool ok = database_script(database, "BEGIN IMMEDIATE", error);

    for (; ok && version < COUNT_OF(migrations); version++)
        ok = database_script(database, migrations[version], error);
    snprintf(commit, sizeof commit, "PRAGMA application_id = %d; PRAGMA user_version = %zu; COMMIT",
             APPLICATION_ID, COUNT_OF(migrations));
    if (ok && database_script(database, commit, error))
        return true;
    database_roll_back(database);
    return false;
}

bool schema_prepare(struct database *database, uint64_t version, struct error *error)
{
    return database_configure(database, version == 0, error) &&
           (version == COUNT_OF(migrations) || migrate(database, version, error));
}
