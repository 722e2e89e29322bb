/*
 * The table of operations, and a call: one operation with its operands and parameters.
 *
 * To use an operation: call_init, fill in the operands and parameters that were given, call_check.
 * A checked call is plain data. The same structure describes a whole job and each of its tasks.
 */
#pragma once

#include "proto/view.h"

#include <msgpack.h>

enum op_id { OP_GEMM, OP_TRANSPOSE, OP_COUNT };

/* c = alpha * a * b + beta * c, over a[m,k], b[k,n] and c[m,n]. */
enum { GEMM_A, GEMM_B, GEMM_C };
enum { GEMM_M, GEMM_N, GEMM_K };

/* b[n,m] = a[m,n]. */
enum { TRANSPOSE_A, TRANSPOSE_B };

enum precision { PRECISION_AUTO, PRECISION_IEEE, PRECISION_FAST, PRECISION_COUNT };

/* After call_check the views are already transposed, and only TRANS_C still means something. */
enum trans { TRANS_N, TRANS_T, TRANS_C };

struct scalar {
    double re, im;
};

/* The parameters of all operations. Each operation's row says which of them it takes. */
struct params {
    struct scalar alpha, beta;
    int transa, transb; /* enum trans */
    int precision;      /* enum precision */
    bool conjugate;
    /*
     * transpose. In a job: b takes a's memory. In a task: a and b exchange their contents, each
     * transposed; they are either disjoint or the very same square view.
     */
    bool in_place;
};

enum access { ACCESS_NONE = 0, ACCESS_READ = 1, ACCESS_WRITE = 2, ACCESS_UPDATE = 3 };

struct operand {
    struct view view;
    /*
     * Tells arrays apart; any number but 0. For an output that was left out, call_check makes the
     * view and leaves 0 here to ask for a new array, or names the array of another operand.
     */
    uint64_t array;
    enum access access; /* set by call_check */
    bool reshapes;      /* set by call_check: the array takes this view's shape */
};

struct call {
    enum op_id op;
    enum dtype dtype;            /* set by call_check: the type computed in */
    int64_t extents[LIMIT_AXES]; /* set by call_check: the whole job's, in its tasks too */
    struct params params;
    struct operand operands[LIMIT_OPERANDS];
};

enum param_kind {
    PARAM_SCALAR, /* a number or [re, im], into struct scalar */
    PARAM_CHOICE, /* one of `choices`, into int */
    PARAM_FLAG,   /* true or false, into bool */
};

struct param_spec {
    const char *name;
    const char *help;
    enum param_kind kind;
    size_t offset;              /* in struct params */
    const char *const *choices; /* ends with NULL; the first is the default */
    double default_scalar;
};

struct operand_spec {
    const char *name;
    const char *help;
    bool is_output;
    const char *axes; /* the axis of each dimension; this is all that splitting needs to know */
};

struct op {
    const char *name;
    const char *help;
    const char *axes; /* one letter each; an axis that no output has is summed over */
    int operand_count;
    struct operand_spec operands[LIMIT_OPERANDS]; /* in positional order */
    const struct param_spec *const *params;       /* ends with NULL */
    bool computes;                                /* false if it only moves elements */
    bool (*check)(struct call *call, struct error *error);
};

const struct op *op_get(enum op_id id);
bool op_find(const char *name, size_t length, enum op_id *id, struct error *error);

/* The operand's index, or -1. */
int op_operand_index(const struct op *op, const char *name, size_t length);

/* NULL, with an error that lists the operation's arguments, if it has no such parameter. */
const struct param_spec *op_param(const struct op *op, const char *name, size_t length,
                                  struct error *error);

/* The index in call.extents of an operand's dimension. */
int op_axis(const struct op *op, int operand, int dimension);

/* No operands, and every parameter at its default. */
void call_init(struct call *call, enum op_id op);

bool call_set_param(struct call *call, const struct param_spec *param, const msgpack_object *value,
                    struct error *error);

/* Checks types and shapes, and completes the call. Not to be repeated on the same call. */
bool call_check(struct call *call, struct error *error);

/* For the operands' own shapes: floating-point operations, or bytes read and written. */
double call_work(const struct call *call);

/* Calls with equal kinds need the same programs on a device, and run at comparable rates. */
#define CALL_KIND_COUNT (OP_COUNT * DTYPE_COUNT * PRECISION_COUNT)
int call_kind(const struct call *call);

/* "gemm/float32/auto": a name for a kind that holds across versions. */
struct phrase call_kind_name(int kind);
