/*
 * The table of operations, and a call: one operation with its operands and parameters.
 *
 * To use an operation: call_init, fill in the operands and parameters that were given, call_check.
 * A checked call is plain data. The same structure describes a whole job and each of its tasks.
 */
#pragma once

#include "proto/form.h"
#include "proto/tuning.h"

#include <msgpack.h>

/* clang-format off */
enum op_id {
    OP_GEMM, OP_TRANSPOSE,
    OP_SWAP, OP_SCAL, OP_COPY, OP_AXPY, OP_ROT, OP_ROTM,
    OP_DOT, OP_DOTU, OP_DOTC, OP_DSDOT, OP_SDSDOT, OP_NRM2, OP_ASUM, OP_IAMAX,
    OP_GEMV, OP_GBMV, OP_SYMV, OP_SBMV, OP_SPMV, OP_HEMV, OP_HBMV, OP_HPMV,
    OP_TRMV, OP_TBMV, OP_TPMV, OP_TRSV, OP_TBSV, OP_TPSV,
    OP_GER, OP_GERU, OP_GERC, OP_SYR, OP_SPR, OP_HER, OP_HPR, OP_SYR2, OP_SPR2, OP_HER2, OP_HPR2,
    OP_SYMM, OP_HEMM, OP_SYRK, OP_HERK, OP_SYR2K, OP_HER2K, OP_TRMM, OP_TRSM, OP_GEMM_BATCHED,
    OP_COUNT
};
/* clang-format on */

/*
 * call_check brings each operation into the normal form of its family, which is all that planners
 * and launchers see. In a checked call, and so in a task:
 *
 * - trans, side, uplo, diag, kl, ku, k and m are spent: the views and `form` hold what they said.
 *   An input that `is_conjugated` is conjugated as it is read. No real operand is.
 * - Vectors have rank 1. An input may have any strides, an output any that keep its elements apart.
 * - The output is the last operand. With beta = 0 its old contents are not read.
 * - A zero alpha has left the inputs without elements, except in scal. trmv and trsv have 1.
 * - What `form` does not reference may be NaN, and is never changed. The imaginary part of a
 *   Hermitian diagonal is never read; an update sets it to zero, as in reference BLAS.
 *
 * A task has the views' own sizes, and in it also:
 *
 * - The call is not idle, and no output shares an element with another operand. They may still
 *   interleave in the same memory.
 * - alpha is not zero for symm, trmm and trsm, whose jobs are then a gemm with k = 0.
 */
enum family {
    /* c[m,n] = alpha * a[m,k] * b[k,n] + beta * c. With 16-bit inputs, c may be float32. */
    FAMILY_GEMM,

    /* The same for a[l,m,k], b[l,k,n] and c[l,m,n]. A shared input has a first stride of 0. */
    FAMILY_BATCH,

    /* b[n,m] = a[m,n]. */
    FAMILY_TRANSPOSE,

    /*
     * Element by element, as `op` says. swap and copy (x, y) keep every bit. scal (x): x *= alpha,
     * part by part if alpha is real. axpy (x, y): y += alpha * x. rot and rotm (x, y): each pair
     * (x, y) is multiplied by the real matrix params.rotation.
     */
    FAMILY_MAP,

    /*
     * (x, y, value) for the dots, of which dotc has x conjugated, and otherwise (x, value). The
     * vectors may be empty. `value` is VALUE_BYTES of dense memory: the result is its element 0,
     * and the rest is the launcher's own. If its access is ACCESS_UPDATE, the task carries on from
     * what the one before left there; otherwise it starts afresh, for sdsdot from params.sb.
     *
     * The result is float64 for dsdot, real for nrm2 and asum, and otherwise of x's type; dsdot and
     * sdsdot sum in float64. For iamax it is an int64 index in the job's whole vector, in which the
     * task's x begins at the order's origin[0]. asum and iamax measure by |re| + |im|.
     */
    FAMILY_REDUCE,

    /*
     * (a, x, y): y[m] = alpha * a[m,n] * x[n] + beta * y. a is general, symmetric or Hermitian, in
     * any storage. Only a general one may be conjugated, or have no columns.
     */
    FAMILY_GEMV,

    /* (a, x): x = a * x, and x = inverse(a) * x. a is triangular, in any storage. */
    FAMILY_TRMV,
    FAMILY_TRSV,

    /*
     * Updates a, full or packed, of which ' conjugates and transposes if it is Hermitian and
     * otherwise transposes. Only a general one has a conjugated operand, y.
     *
     *     general (x, y, a)    a[m,n] += alpha * x[m] * y[n]'
     *     otherwise (x, a)     a += alpha * x * x'
     *     or (x, y, a)         a += alpha * x * y' + (alpha * x * y')'
     */
    FAMILY_GER,

    /* (a, b, c): c[m,n] = alpha * a[m,m] * b[m,n] + beta * c. a is symmetric or Hermitian. */
    FAMILY_SYMM,

    /*
     * c[n,n] is symmetric or Hermitian, with ' as above. a and b are [n,k], where k may be 0, and
     * are conjugated both or neither. If params.fills_both, c's other triangle is written too, as
     * the exact mirror image.
     *
     *     (a, c)       c = alpha * a * a' + beta * c
     *     (a, b, c)    c = alpha * a * b' + (alpha * a * b')' + beta * c
     */
    FAMILY_SYRK,

    /* (a, b): b[m,n] = alpha * a[m,m] * b, and b = alpha * inverse(a) * b. a is triangular. */
    FAMILY_TRMM,
    FAMILY_TRSM,

    FAMILY_COUNT
};

/* The operands and axes of the families. Where their number varies, see call_output. */
enum { GEMM_A, GEMM_B, GEMM_C }; /* batches and symm too */
enum { GEMM_M, GEMM_N, GEMM_K, GEMM_BATCH };
enum { TRANSPOSE_A, TRANSPOSE_B };
enum { VECTOR_X, VECTOR_Y };     /* maps, reductions and ger */
enum { GEMV_A, GEMV_X, GEMV_Y }; /* trmv and trsv too */

#define VALUE_BYTES 32

/* From this m, n and k on, a GPU may multiply in residues, which take more scratch memory. */
#define RESIDUES_SIDE 3072

enum precision { PRECISION_AUTO, PRECISION_IEEE, PRECISION_FAST, PRECISION_COUNT };
enum trans { TRANS_N, TRANS_T, TRANS_C };
enum uplo { UPLO_U, UPLO_L };
enum side { SIDE_L, SIDE_R };
enum diag { DIAG_N, DIAG_U };

struct scalar {
    double re, im;
};

static inline bool scalar_is(struct scalar scalar, double real)
{
    return scalar.re == real && scalar.im == 0;
}

#define ROTM_PARAM_COUNT 5

/* The parameters of all operations. Each operation's row says which of them it takes. */
struct params {
    struct scalar alpha, beta;
    int transa, transb; /* enum trans. The parameter "trans" is kept in transa. */
    int uplo, side, diag;
    int precision; /* enum precision */
    int64_t kl, ku, k, m;
    double c, s, sb, param[ROTM_PARAM_COUNT];
    bool conjugate;
    /*
     * transpose. In a job: b takes a's memory. In a task: a and b exchange their contents, each
     * transposed; they are either disjoint or the very same square view.
     */
    bool in_place;

    /* Set by call_check. */
    bool fills_both;
    double rotation[2][2]; /* the new x is rotation[0][0] * x + rotation[0][1] * y */
};

struct operand {
    struct view view;
    /*
     * Tells arrays apart; any number but 0. For an output that was left out, call_check makes the
     * view and leaves 0 here to ask for a new array, or names the array of another operand.
     */
    uint64_t array;

    /* Set by call_check. */
    enum access access; /* an update also where only a triangle is written */
    bool reshapes;      /* the array takes this view's shape */
    bool is_conjugated;
    bool is_transposed; /* from how it was given, or from how a new output is to be returned */
};

struct call {
    enum op_id op;
    struct params params;
    struct operand operands[LIMIT_OPERANDS];
    struct tuning tuning;

    /* Set by call_check. */
    enum dtype dtype;            /* of the inputs */
    int64_t extents[LIMIT_AXES]; /* in a task, those of the call that it is a tile of */
    struct form form;            /* of the operand that call_matrix names */
    bool is_idle;                /* it would change nothing */
};

enum param_kind {
    PARAM_SCALAR, /* a number or [re, im], into struct scalar */
    PARAM_CHOICE, /* one of `choices`, into int */
    PARAM_FLAG,   /* true or false, into bool */
    PARAM_SIZE,   /* an integer from 0, into int64_t */
    PARAM_REALS,  /* `count` numbers, as a list unless it is one, into doubles */
};

/* What call_init leaves in a size, and in a parameter that is required. */
#define PARAM_UNSET INT32_MIN

struct param_spec {
    const char *name;
    enum param_kind kind;
    size_t offset;              /* in struct params */
    const char *const *choices; /* ends with NULL; the first is the default */
    double default_scalar;
    int count;
    bool is_required;
    const char *help;
};

struct operand_spec {
    const char *name;
    const char *help;
    bool is_output;
    const char *axes; /* of each dimension once checked; "" for a value or a matrix with a form */
    bool is_value;    /* a scalar result: the last operand, and never given */
};

struct op {
    const char *name;
    const char *help;
    enum family family;
    const char *axes; /* one letter each; an axis that no output has is summed over */
    int operand_count;
    struct operand_spec operands[LIMIT_OPERANDS]; /* in positional order */
    const struct param_spec *const *params;       /* ends with NULL */
    unsigned dtypes;                              /* a bit for each type that it takes */
    const char *for_complex; /* what to use instead, if it takes only real types */
    enum structure structure;
    enum storage storage;
    bool conjugates; /* one of its vectors */
    bool computes;   /* false if it only moves elements */
};

const struct op *op_get(enum op_id id);
bool op_find(const char *name, size_t length, enum op_id *id, struct error *error);

/* The index of an operand that may be given, or -1. */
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

/* As call_set_param reads it, or nil if it is unset. */
void call_pack_param(const struct call *call, const struct param_spec *param,
                     msgpack_packer *packer);

/* Element 0 of a reduction's `value`, as a number or [re, im]. */
void op_pack_value(enum dtype dtype, const void *value, msgpack_packer *packer);

/* Checks types and shapes, and completes the call. Not to be repeated on the same call. */
bool call_check(struct call *call, struct error *error);

static inline enum family call_family(const struct call *call)
{
    return op_get(call->op)->family;
}

/* The last operand. Before it comes the second factor of ger and syrk, or the only one. */
static inline int call_output(const struct call *call)
{
    return op_get(call->op)->operand_count - 1;
}

/* The operand that `form` describes: c for syrk, a for the others that have one, or else -1. */
int call_matrix(const struct call *call);

/* Whether it multiplies matrices by matrices. */
bool call_is_level3(const struct call *call);

/* Leaves a call of the gemv family with no columns, so that it only scales y. */
void call_drop_product(struct call *call);

/* The size of each axis, as the operands have it. */
void call_measure(const struct call *call, int64_t *extents);

/* For the operands' own shapes: floating-point operations, or bytes read and written. */
double call_work(const struct call *call);

/* For the operands' own shapes: the bytes that it reads and writes. */
double call_traffic(const struct call *call);

bool call_needs_doubles(const struct call *call);

/*
 * Calls with equal kinds need the same programs on a device, and run at comparable rates. A gemv or
 * ger task may have any storage, since the blocks off any matrix's diagonal go to them.
 */
#define CALL_KIND_COUNT (OP_COUNT * DTYPE_COUNT * PRECISION_COUNT)
int call_kind(const struct call *call);

/* "gemm/float32/auto": a name for a kind that holds across versions. */
struct phrase call_kind_name(int kind);
