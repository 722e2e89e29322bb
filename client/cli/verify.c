#include "client/cli/verify.h"

#include "client/formats/element.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool verify_transpose(const struct evidence *evidence, struct phrase *finding,
                             struct error *error)
{
    const struct view *a = &evidence->call->operands[TRANSPOSE_A].view;
    const struct view *b = &evidence->after[TRANSPOSE_B].view;
    const char *result = evidence->after[TRANSPOSE_B].memory;
    int64_t size = (int64_t)dtype_size(a->dtype);
    unsigned char expected[sizeof(double complex)];

    for (int64_t i = 0; i < b->shape[0]; i++) {
        for (int64_t j = 0; j < b->shape[1]; j++) {
            int64_t from = a->offset + j * a->strides[0] + i * a->strides[1];
            int64_t to = b->offset + i * b->strides[0] + j * b->strides[1];

            memcpy(expected, evidence->before[TRANSPOSE_A] + from * size, size);
            if (evidence->call->params.conjugate)
                expected[size - 1] ^= 0x80; /* the sign of the imaginary part */
            if (memcmp(expected, result + to * size, size) != 0)
                return error_set(error, ERROR_DEVICE_FAILED,
                                 "b[%" PRId64 ", %" PRId64 "] is %s, but should be %s", i, j,
                                 element_text(b->dtype, result, to).text,
                                 element_text(b->dtype, expected, 0).text);
        }
    }
    *finding = (struct phrase){"every element is exact"};
    return true;
}

static bool (*const references[OP_COUNT])(const struct evidence *, struct phrase *,
                                          struct error *) = {
    [OP_GEMM] = verify_gemm,
    [OP_TRANSPOSE] = verify_transpose,
};

bool verify_supports(enum op_id op, struct error *error)
{
    return references[op] ||
           error_set(error, ERROR_BAD_ARGUMENT, "--verify cannot check %s", op_get(op)->name);
}

static bool check_layout(const struct evidence *evidence, int operand, struct error *error)
{
    const struct view *wanted = &evidence->call->operands[operand].view;
    const struct view *found = &evidence->after[operand].view;

    if (found->dtype == wanted->dtype && found->rank == wanted->rank &&
        memcmp(found->shape, wanted->shape, found->rank * sizeof found->shape[0]) == 0)
        return true;
    return error_set(error, ERROR_DEVICE_FAILED, "%s is %s %s, but should be %s %s",
                     op_get(evidence->call->op)->operands[operand].name, dtype_name(found->dtype),
                     view_shape_text(found).text, dtype_name(wanted->dtype),
                     view_shape_text(wanted).text);
}

bool verify(const struct evidence *evidence, struct phrase *finding, struct error *error)
{
    const struct op *op = op_get(evidence->call->op);
    bool matches = true;

    for (int i = 0; matches && i < op->operand_count; i++)
        matches = !op->operands[i].is_output || check_layout(evidence, i, error);
    return (matches && references[evidence->call->op](evidence, finding, error)) ||
           error_context(error, "verification failed");
}
