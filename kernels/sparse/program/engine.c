/* The engine of sparse programs: it obeys the briefs of proto/ops/sparse_plan.h. */
#include "kernels/sparse/fetch.h"
#include "kernels/sparse/program/machine.h"

#include <stdlib.h>
#include <string.h>

#define CHUNK_BYTES (4 * MIB)

static char *first_byte(const struct host_operand *visit)
{
    return visit->bytes + visit->view.offset * (int64_t)dtype_size(visit->view.dtype);
}

/* Elements of a view of rank 2 or less, counted row by row. */
static void fetch_elements(char *to, enum dtype dtype, const struct host_operand *from,
                           uint64_t first, uint64_t count)
{
    const struct view *view = &from->view;
    uint64_t columns = view->rank > 0 ? (uint64_t)view->shape[view->rank - 1] : 1;
    struct host_operand row = *from;

    row.view.strides[0] = view->rank > 0 ? view->strides[view->rank - 1] : 1;
    for (uint64_t end = first + count, run; first < end;
         first += run, to += run * dtype_size(dtype)) {
        run = MIN(columns - first % columns, end - first);
        if (view->rank == 2)
            row.view.offset = view->offset + (int64_t)(first / columns) * view->strides[0];
        fetch_values(to, dtype, &row, first % columns, run);
    }
}

static bool upload_converted(struct engine_call *call, cl_mem to, uint64_t offset, enum dtype dtype,
                             const struct host_operand *from, struct error *error)
{
    uint64_t count = (uint64_t)view_count(&from->view), size = dtype_size(dtype);

    if (from->view.dtype == dtype && view_is_dense(&from->view, ORDER_C))
        return engine_upload(call, to, offset, first_byte(from), count * size, error);

    uint64_t most = MIN(count, CHUNK_BYTES / size);
    char *chunk = malloc(most * size);
    bool succeeded = chunk || error_no_memory(error);
    for (uint64_t done = 0; succeeded && done < count; done += most) {
        uint64_t run = MIN(most, count - done);

        fetch_elements(chunk, dtype, from, done, run);
        succeeded = engine_upload(call, to, offset + done * size, chunk, run * size, error);
    }
    free(chunk);
    return succeeded;
}

static bool make_move(const struct machine *machine, struct engine_call *call,
                      const struct hsp_move *move, struct error *error)
{
    const struct host_operand *visit = machine_visit(call, move->operand);
    cl_mem memory = *machine_memory(machine, &move->memory);

    if (move->bytes == 0)
        return true;
    if (move->is_converted)
        return upload_converted(call, memory, move->offset, machine->tables.plan->dtype, visit,
                                error);

    char *host = first_byte(visit) + move->host_offset;
    return move->is_upload ? engine_upload(call, memory, move->offset, host, move->bytes, error)
                           : engine_download(call, host, memory, move->offset, move->bytes, error);
}

static bool make_moves(const struct machine *machine, struct engine_call *call, struct error *error)
{
    const struct hsp_brief *brief = call->brief;
    const struct hsp_move *moves = (const struct hsp_move *)(brief + 1);

    for (size_t i = 0; i < brief->move_count; i++)
        if (!make_move(machine, call, &moves[i], error))
            return false;
    return true;
}

static bool answer(struct engine_call *call, const void *bytes, size_t size, struct error *error)
{
    return msgpack_sbuffer_write(&call->answer, bytes, size) == 0 || error_no_memory(error);
}

static bool prepare(struct engine_call *call, struct error *error)
{
    const struct hsp_brief *brief = call->brief;
    size_t offset = sizeof *brief + brief->move_count * sizeof(struct hsp_move);
    const struct hsp_plan *plan = (const struct hsp_plan *)((const char *)brief + offset);
    struct machine *machine = call->stay->state = calloc(1, sizeof *machine);

    if (!machine)
        return error_no_memory(error);
    if (!machine_load(machine, call, plan, call->brief_size - offset, error) ||
        !make_moves(machine, call, error))
        return false;
    for (int i = 0; i < plan->matrix_count; i++) {
        int64_t entries = machine->matrices[i] ? machine->matrices[i]->statistics.entries : 0;

        if (!answer(call, &entries, sizeof entries, error))
            return false;
    }
    return true;
}

static bool run(struct engine_call *call, struct error *error)
{
    const struct hsp_brief *brief = call->brief;
    struct machine *machine = call->stay->state;

    if (brief->action == HSP_PREPARE)
        return prepare(call, error);
    if (brief->action == HSP_MOVE)
        return make_moves(machine, call, error);

    /* Every batch ends with a read, so only that needs an event. */
    call->launch->is_followed = true;
    memset(machine->report.changed, 0, sizeof machine->report.changed);
    bool succeeded =
        (brief->action == HSP_RUN ? machine_run : machine_share)(machine, call, brief->pass, error);
    call->launch->is_followed = false;
    return succeeded && answer(call, &machine->report, sizeof machine->report, error);
}

static void end(struct stay *stay)
{
    struct machine *machine = stay->state;

    free(machine->tables.plan);
    free(machine->matrices);
    free(machine->kernels);
    free(machine);
}

const struct engine sparse_engine = {run, end};
