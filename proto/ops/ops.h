/* The rows of the table of operations, and what their checks share. Private to proto/. */
#pragma once

#include "proto/op.h"

extern const struct op gemm_op, transpose_op;
extern const char *const precision_names[];

static inline bool operand_is_given(const struct call *call, int operand)
{
    return call->operands[operand].array != 0;
}

/* An operand that must be given, as a matrix. */
bool check_matrix(const struct call *call, int operand, struct error *error);

/* Its type must be that of the first operand. */
bool check_same_dtype(const struct call *call, int operand, struct error *error);

/* A matrix that the call writes: made if it was left out, and otherwise of just that shape. */
bool check_output(struct call *call, int operand, int64_t rows, int64_t columns,
                  struct error *error);
