#include "proto/ops/sparse_plan.h"

struct offsets {
    size_t buffers, matrices, kernels, arguments, state, text;
};

static size_t behind(size_t offset, size_t count, size_t size)
{
    return ROUND_UP(offset + count * size, 8);
}

static struct offsets lay_out(const struct hsp_plan *plan, uint64_t state_bytes)
{
    struct offsets at = {.buffers = sizeof *plan};

    at.matrices = behind(at.buffers, plan->buffer_count, sizeof(struct hsp_buffer));
    at.kernels = behind(at.matrices, plan->matrix_count, sizeof(struct hsp_matrix));
    at.arguments = behind(at.kernels, plan->pass_count + 1, sizeof(struct hsp_kernel));
    at.state = behind(at.arguments, plan->argument_count, sizeof(struct hsp_memory));
    at.text = behind(at.state, state_bytes, 1);
    return at;
}

size_t hsp_plan_bytes(const struct hsp_plan *plan, uint64_t state_bytes)
{
    return lay_out(plan, state_bytes).text + plan->text_bytes;
}

struct hsp_tables hsp_plan_tables(struct hsp_plan *plan)
{
    struct hsp_buffer *buffers = (struct hsp_buffer *)(plan + 1);
    struct offsets at = lay_out(plan, buffers[0].bytes);
    char *bytes = (char *)plan;

    return (struct hsp_tables){
        .plan = plan,
        .buffers = buffers,
        .matrices = (struct hsp_matrix *)(bytes + at.matrices),
        .kernels = (struct hsp_kernel *)(bytes + at.kernels),
        .arguments = (struct hsp_memory *)(bytes + at.arguments),
        .state = bytes + at.state,
        .text = bytes + at.text,
    };
}
