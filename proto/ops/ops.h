/* The table of operations, each family's check, and what the checks share. Private to proto/. */
#pragma once

#include "proto/op.h"

extern const struct op op_table[OP_COUNT];
extern const char *const precision_names[];

/* call_check has seen to the parameters and to the first operand's type. */
bool check_transpose(struct call *call, struct error *error);
bool check_map(struct call *call, struct error *error);
bool check_reduce(struct call *call, struct error *error);
bool check_gemv(struct call *call, struct error *error);
bool check_triangular_vector(struct call *call, struct error *error);
bool check_ger(struct call *call, struct error *error);
bool check_gemm(struct call *call, struct error *error);
bool check_symm(struct call *call, struct error *error);
bool check_syrk(struct call *call, struct error *error);
bool check_triangular_matrix(struct call *call, struct error *error);

static inline bool operand_is_given(const struct call *call, int operand)
{
    return call->operands[operand].array != 0;
}

static inline const char *operand_name(const struct call *call, int operand)
{
    return op_get(call->op)->operands[operand].name;
}

bool check_given(const struct call *call, int operand, struct error *error);

/* Those that are required must be set, and the scalars real unless the arrays are complex. */
bool check_params(const struct call *call, struct error *error);

/* An input that must be given, of the call's type. A single row or column may be a vector. */
bool check_array(struct call *call, int operand, int rank, struct error *error);

/* A vector whose length is set by the operand `by`. */
bool check_length(struct call *call, int operand, int64_t length, int by, struct error *error);

/* The matrix of the row's structure and storage. Sets the call's form. */
bool check_form(struct call *call, int operand, struct error *error);

/* An operand that is checked already, and is written too. */
bool check_updated(struct call *call, int operand, struct error *error);

/*
 * The output, as `wanted` has its type and shape: made if it was left out, and read only if beta is
 * not 0.
 */
bool check_output(struct call *call, const struct view *wanted, struct error *error);

/* For a parameter that the structure needs to be real. */
bool check_real(struct scalar scalar, const char *name, struct error *error);

/* Makes the form a square of the row's structure, with `diagonals` stored beside the main one. */
void set_square(struct call *call, int64_t side, int64_t diagonals);

/* Applies an enum trans to an operand, and to the form if that describes it. */
void apply_trans(struct call *call, int operand, int trans);

/* Takes every element from an input, so that it is not read. */
void leave_unread(struct call *call, int operand);
