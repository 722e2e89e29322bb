/* What each duty asks of an engine: which operands it visits, and what moves where. */
#include "scheduler/plans/sparse/run.h"

#include <stdlib.h>
#include <string.h>

/* Larger moves would hold up the device's other users. */
#define IN_LINE_BYTES (4 * MIB)

bool briefs_open(const struct sparse_run *run, struct member *member, struct error *error)
{
    size_t operands = run->procedure->operand_count;
    size_t moves = operands + (size_t)member->compiled.tables.plan->buffer_count + HSP_DEVICES;

    member->brief = malloc(sizeof *member->brief + moves * sizeof(struct hsp_move) +
                           member->compiled.plan_bytes);
    member->visits = calloc(operands + 1, sizeof *member->visits);
    return (member->brief && member->visits) || error_no_memory(error);
}

static bool kernel_uses(const struct hsp_tables *tables, int pass, int buffer, bool is_written)
{
    const struct hsp_kernel *kernel = &tables->kernels[pass];

    for (int i = 0; i < kernel->argument_count; i++) {
        const struct hsp_memory *memory = &tables->arguments[kernel->first_argument + i];

        if (memory->part == HSP_BUFFER && memory->number == buffer &&
            memory->is_written == is_written)
            return true;
    }
    return false;
}

/* It has a place for the state, and for each buffer of a shared pass. */
void briefs_lay_out_exchange(struct sparse_run *run)
{
    const struct hsp_tables *tables = &run->members[0].compiled.tables;
    bool is_exchanged[HSP_BUFFERS] = {true};

    for (int pass = 0; pass < tables->plan->pass_count; pass++) {
        const struct hsp_kernel *kernel = &tables->kernels[pass];

        for (int i = 0; kernel->is_shared && i < kernel->argument_count; i++)
            if (tables->arguments[kernel->first_argument + i].part == HSP_BUFFER)
                is_exchanged[tables->arguments[kernel->first_argument + i].number] = true;
    }
    for (int i = 0; i < HSP_BUFFERS; i++)
        run->offsets[i + 1] =
            run->offsets[i] + (is_exchanged[i] ? ROUND_UP(tables->buffers[i].bytes, 64) : 0);
}

static struct view vector_view(enum dtype dtype, int64_t count)
{
    return (struct view){.dtype = dtype, .rank = 1, .shape = {count}, .strides = {1}};
}

static void visit(struct member *member, int operand, enum access access, const struct view *view)
{
    for (size_t i = 0; i < member->visit_count; i++)
        if (member->visits[i].operand == operand)
            return;
    member->visits[member->visit_count++] = (struct assigned_operand){operand, access, *view};
}

static struct hsp_move *next_move(const struct member *member)
{
    return (struct hsp_move *)(member->brief + 1) + member->brief->move_count;
}

static void add_move(struct member *member, const struct hsp_move *move, const struct view *view)
{
    visit(member, move->operand, move->is_upload ? ACCESS_READ : ACCESS_WRITE, view);
    *next_move(member) = *move;
    member->brief->move_count++;
    member->moved_bytes += move->bytes;
}

/* Between all of a variable and a view of as many elements. */
static void move_variable(struct member *member, const struct variable *variable, int operand,
                          const struct view *view, bool is_upload)
{
    size_t size = dtype_size(member->compiled.tables.plan->dtype);
    struct hsp_move move = {operand, is_upload, is_upload, .bytes = view_count(view) * size};

    if (variable->type == TYPE_SCALAR)
        move.offset = member->compiled.scalars_offset + variable->number * size;
    else
        move.memory.number = variable->number;
    add_move(member, &move, view);
}

static void add_inputs(const struct sparse_run *run, struct member *member, bool is_lead)
{
    const struct ir *ir = member->compiled.ir;

    for (int i = 0; i < ir->syntax->symbol_count; i++) {
        const struct variable *variable = ir->of_symbol[i];
        int first = ir->facts->operands[i];

        if (ir->syntax->symbols[i]->role != ROLE_INPUT || first < 0)
            continue;

        const struct procedure_operand *operands = &run->procedure->operands[first];
        for (int part = 0; variable->type == TYPE_SPARSE && part < 3; part++)
            visit(member, first + part, ACCESS_READ, &operands[part].view);
        if (is_lead && variable->number > 0)
            move_variable(member, variable, first, &operands->view, true);
    }
}

static void add_sparse_output(const struct sparse_run *run, struct member *member, int symbol)
{
    const struct ir *ir = member->compiled.ir;
    int first = ir->facts->operands[symbol], pattern = member->compiled.patterns[symbol];
    struct view views[] = {
        run->procedure->operands[first].view,
        vector_view(DTYPE_INT32, run->entries[symbol]),
        vector_view(ir->facts->dtype, run->entries[symbol]),
    };

    for (int part = 0; part < 2; part++)
        add_move(member,
                 &(struct hsp_move){first + part,
                                    .memory = {part ? HSP_COLUMNS : HSP_STARTS, .number = pattern},
                                    .bytes = view_bytes(&views[part])},
                 &views[part]);
    move_variable(member, ir->results[symbol], first + 2, &views[2], false);
}

static void add_outputs(const struct sparse_run *run, struct member *member)
{
    const struct ir *ir = member->compiled.ir;

    for (int i = 0; i < ir->syntax->symbol_count; i++) {
        int operand = ir->facts->operands[i];

        if (ir->results[i] && ir->results[i]->type == TYPE_SPARSE)
            add_sparse_output(run, member, i);
        else if (ir->results[i])
            move_variable(member, ir->results[i], operand, &run->procedure->operands[operand].view,
                          false);
    }
}

/* Shared passes */

static void exchange(const struct sparse_run *run, struct member *member, int buffer,
                     uint64_t offset, uint64_t bytes, bool is_upload)
{
    struct view view = vector_view(DTYPE_UINT8, (int64_t)run->offsets[HSP_BUFFERS]);
    struct hsp_move move = {run->job->exchange,
                            is_upload,
                            .memory = {.number = buffer},
                            .offset = offset,
                            run->offsets[buffer] + offset,
                            bytes};

    add_move(member, &move, &view);
}

static bool helps(const struct sparse_run *run, int post)
{
    return !run->members[post].compiled.tables.kernels[run->shared_pass].is_unused;
}

static bool lacks(const struct sparse_run *run, int post, int buffer)
{
    const struct member *member = &run->members[post];

    return buffer == 0 || (helps(run, post) && (member->stale[buffer / 8] >> buffer % 8 & 1) &&
                           kernel_uses(&member->compiled.tables, run->shared_pass, buffer, false));
}

static void add_operands(struct sparse_run *run, int post)
{
    struct member *member = &run->members[post];
    const struct hsp_tables *tables = &member->compiled.tables;

    for (int buffer = 0; buffer < tables->plan->buffer_count; buffer++) {
        bool is_wanted = post > 0 && lacks(run, post, buffer);

        for (int helper = 1; post == 0 && helper < run->target.device_count; helper++)
            is_wanted |= lacks(run, helper, buffer);
        if (!is_wanted)
            continue;
        exchange(run, member, buffer, 0, tables->buffers[buffer].bytes, post > 0);
        member->stale[buffer / 8] &= ~(1 << buffer % 8);
    }
}

/* The rows of the posts from `first` to `end`. */
static void add_rows(const struct sparse_run *run, struct member *member, int first, int end)
{
    const struct ir *ir = member->compiled.ir;
    const struct pass *pass = member->compiled.passes[run->shared_pass];
    uint64_t size = dtype_size(ir->facts->dtype);
    uint64_t from = size * hsp_first_row(ir, pass, &run->target, first);
    uint64_t to = size * hsp_first_row(ir, pass, &run->target, end);

    exchange(run, member, pass->looping->target->number, from, to - from, member == run->members);
}

void briefs_assign(struct sparse_run *run, int post, struct assignment *assignment)
{
    struct member *member = &run->members[post];
    size_t plan_bytes = 0;

    *member->brief = (struct hsp_brief){HSP_MOVE, run->shared_pass, 0};
    member->visit_count = member->moved_bytes = 0;
    switch (member->duty) {
    case DUTY_PREPARE:
        member->brief->action = HSP_PREPARE;
        add_inputs(run, member, post == 0);
        plan_bytes = member->compiled.plan_bytes;
        memcpy(next_move(member), member->compiled.tables.plan, plan_bytes);
        break;
    case DUTY_PUBLISH:
    case DUTY_FETCH:
        add_operands(run, post);
        break;
    case DUTY_DELIVER:
        add_rows(run, member, post, post + 1);
        break;
    case DUTY_COLLECT:
        add_rows(run, member, 1, run->target.device_count);
        break;
    case DUTY_STORE:
        add_outputs(run, member);
        break;
    default:
        member->brief->action = member->duty == DUTY_RUN ? HSP_RUN : HSP_SHARE;
    }
    *assignment = (struct assignment){
        .is_aside = member->duty == DUTY_PREPARE || member->moved_bytes > IN_LINE_BYTES,
        .brief = member->brief,
        .brief_size = (size_t)((char *)next_move(member) - (char *)member->brief) + plan_bytes,
        .visited = member->visits,
        .visited_count = member->visit_count,
    };
}
