/*
 * Procedures: operations that take any number of arrays, and whose work shows only as it goes.
 *
 * A procedure has a row here, a director in scheduler/plans/ that checks it and hands out errands,
 * and an engine in kernels/ that runs them. To use one: procedure_read, procedure_check (in
 * scheduler/plans/director.h), then give each new operand an array.
 */
#pragma once

#include "proto/view.h"

#include <msgpack.h>

enum procedure_id {
    PROCEDURE_KERNEL,
    PROCEDURE_MAPREDUCE,
    PROCEDURE_SPMV,
    PROCEDURE_SPMM,
    PROCEDURE_SPARSE,
    PROCEDURE_COUNT
};

struct procedure_argument {
    const char *name;
    const char *help;
    /*
     * Where it holds arrays: "" if it is one, "*" for each entry of a list or a map, "*.array" for
     * that key of each entry; or NULL. Numbers, strings and flags in those places are left alone.
     */
    const char *arrays;
};

struct procedure_spec {
    const char *name;
    const char *help;
    const struct procedure_argument *arguments; /* ends with a NULL name */
};

const struct procedure_spec *procedure_get(enum procedure_id id);

/* BLAS has an spmv too, which is meant if `args` has its `ap` or `uplo`. `args` may be NULL. */
bool procedure_find(const char *name, size_t length, const msgpack_object *args,
                    enum procedure_id *id);

enum operand_source {
    OPERAND_GIVEN,
    OPERAND_NEW,  /* an output that gets its array before the job starts */
    OPERAND_LATE, /* gets its view from the first errand that names it, and its array then */
};

/* A sparse array is three operands in a row, in this order. */
enum csr_part { CSR_NONE, CSR_INDPTR, CSR_INDICES, CSR_VALUES };

#define OPERAND_NAME_BYTES 96

struct procedure_operand {
    char path[OPERAND_NAME_BYTES]; /* of a given one, for messages: "inputs.A", "params.0.array" */
    enum operand_source source;
    struct view view;
    uint64_t array; /* of a given one, tells arrays apart; any number but 0 */
    enum csr_part part;
    int64_t rows, columns; /* in each part of a sparse array */

    /* Set by the director. A late operand that no errand names is not in the result. */
    enum access access;              /* ACCESS_READ until then */
    char output[OPERAND_NAME_BYTES]; /* its name in the result, or empty */
    bool is_value;                   /* its one element goes back as a number */
    bool is_replicated;              /* each device that shares the job needs all of it */
    bool is_shelved;                 /* a worker keeps its own form of it for later jobs */
};

enum spread { SPREAD_NEVER, SPREAD_IF_ASKED, SPREAD_IF_FASTER, SPREAD_ALWAYS };

struct procedure {
    enum procedure_id id;
    const msgpack_object *args; /* its own copy, in which a mark stands for each array */
    struct procedure_operand *operands;
    size_t operand_count;

    /* Set by the director. */
    bool is_sandboxed; /* it runs in a sandbox of its own, and only on arrays at home */
    bool is_user_code; /* a client wrote what runs there */
    enum spread spread;
    size_t most_devices; /* or 0 for any number */
    double traffic;      /* a guess at the bytes that its kernels read and write */
    void *detail;        /* what the check found out */
    void (*free_detail)(void *detail);
    char *log; /* lines that show why the check failed; malloc'd, or NULL */

    msgpack_zone *zone;
};

/*
 * Adds the operands for one of the document's arrays with procedure_add: one, or three if it is
 * sparse. `array` is in the caller's document. It is a mark if that came from a procedure's `args`.
 */
typedef bool procedure_binder(void *context, struct procedure *procedure, const char *path,
                              const msgpack_object *array, struct error *error);

/* Checks the arguments' names, and calls `bind` for each array in the document's order. */
struct procedure *procedure_read(enum procedure_id id, const msgpack_object *args,
                                 procedure_binder *bind, void *context, struct error *error);
void procedure_free(struct procedure *procedure);

/* Returns the operand's index, or -1. Pointers to the operands do not outlast it. */
int procedure_add(struct procedure *procedure, const struct procedure_operand *operand,
                  struct error *error);

/* The index of the first operand that a mark stands for, or -1 for NULL and any other value. */
int procedure_marked(const msgpack_object *value);
