/*
 * A thin layer over one SQLite connection: prepared statements, rows, and errors with their cause.
 *
 * One thread at a time: the loop until store_start, and then the committer.
 */
#pragma once

#include "daemon/store/store.h"

#include <sqlite3.h>

#define DATABASE_STATEMENTS 64 /* more than the store has */
#define QUERY_ARGUMENTS 10

struct database {
    sqlite3 *connection;
    char *path;
    uint64_t used_bytes; /* measured after each transaction, estimated within one */
    uint64_t faults;     /* how often SQLite itself has failed */
    size_t statement_count;
    struct {
        const char *sql;
        sqlite3_stmt *prepared;
    } statements[DATABASE_STATEMENTS];
};

struct argument {
    enum { ARGUMENT_NULL, ARGUMENT_INTEGER, ARGUMENT_REAL, ARGUMENT_TEXT, ARGUMENT_BYTES } kind;
    union {
        uint64_t integer;
        double real;
        const char *text;
        struct store_bytes bytes;
    };
};

#define SQL_NULL ((struct argument){.kind = ARGUMENT_NULL})
#define SQL_INTEGER(value) ((struct argument){.kind = ARGUMENT_INTEGER, .integer = (value)})
#define SQL_ID(value) ((value) ? SQL_INTEGER(value) : SQL_NULL)
#define SQL_REAL(value) ((struct argument){.kind = ARGUMENT_REAL, .real = (value)})
/* In these two, a null pointer is NULL. */
#define SQL_TEXT(value) ((struct argument){.kind = ARGUMENT_TEXT, .text = (value)})
#define SQL_BYTES(data, size) ((struct argument){.kind = ARGUMENT_BYTES, .bytes = {data, size}})

/* `sql` is a literal: it is prepared once, and known again by its address. */
struct query {
    const char *sql;
    struct argument arguments[QUERY_ARGUMENTS];
};

#define QUERY(text, ...) (&(const struct query){.sql = text, .arguments = {__VA_ARGS__}})
#define PLAIN_QUERY(text) (&(const struct query){.sql = text})

/* Changes nothing in the file, even on closing, before database_configure. */
bool database_open(struct database *database, const char *folder, struct error *error);
bool database_configure(struct database *database, bool is_new, struct error *error);

/* Harmless on one that is zeroed or failed to open. */
void database_close(struct database *database);

/* Statements that run once. */
bool database_script(struct database *database, const char *sql, struct error *error);

bool database_run(struct database *database, const struct query *query, struct error *error);

/* The first column of the first row, or 0. */
bool database_integer(struct database *database, const struct query *query, uint64_t *value,
                      struct error *error);

bool database_measure(struct database *database, struct error *error);

/* Abandons the transaction, unless a failure has already done so. */
void database_roll_back(struct database *database);

/* Use as: rows_begin; while (rows_next) { read the columns }; rows_end. */
struct rows {
    struct database *database;
    sqlite3_stmt *statement;
    struct error *error;
    bool failed; /* set it, with the error, to stop early and have rows_end fail */
};

struct rows rows_begin(struct database *database, const struct query *query, struct error *error);
bool rows_next(struct rows *rows);
bool rows_end(struct rows *rows);

/* Texts and bytes last until the next row. NULL reads as 0, a null pointer and no bytes. */
uint64_t rows_integer(const struct rows *rows, int column);
double rows_real(const struct rows *rows, int column);
const char *rows_text(const struct rows *rows, int column);
struct store_bytes rows_bytes(const struct rows *rows, int column);
