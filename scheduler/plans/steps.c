#include "scheduler/plans/steps.h"

/* "In" and "out" are x and y, or b and c. A triangle's are one and the same. */
enum action {
    NOTHING,
    DIAGONAL,
    GATHER,          /* out[block] += the panel in the block's rows * in[others] */
    SCATTER,         /* out[others] += the panel in the block's columns * in[block] */
    GATHER_MIRRORED, /* out[block] += the mirror image of that panel * in[others] */
    UPDATE,          /* the panel in the block's columns += first[others] * second[block]' */
    UPDATE_SWAPPED,  /* likewise, with the two factors exchanged */
    MIRROR,          /* that panel is copied into the other triangle */
};

static enum action action_at(const struct call *call, int stage)
{
    static const enum action by_rows[FAMILY_COUNT][STEP_STAGES] = {
        [FAMILY_TRMV] = {DIAGONAL, GATHER},
        [FAMILY_TRSV] = {GATHER, DIAGONAL},
        [FAMILY_SYMM] = {DIAGONAL, GATHER, GATHER_MIRRORED},
        [FAMILY_TRMM] = {DIAGONAL, GATHER},
        [FAMILY_TRSM] = {GATHER, DIAGONAL},
    };
    static const enum action by_columns[FAMILY_COUNT][STEP_STAGES] = {
        [FAMILY_TRMV] = {SCATTER, DIAGONAL},
        [FAMILY_TRSV] = {DIAGONAL, SCATTER},
        [FAMILY_GEMV] = {DIAGONAL, SCATTER, GATHER_MIRRORED},
        [FAMILY_GER] = {DIAGONAL, UPDATE, UPDATE_SWAPPED},
        [FAMILY_SYRK] = {DIAGONAL, UPDATE, UPDATE_SWAPPED, MIRROR},
    };
    enum family family = call_family(call);
    bool prefers_rows = call->form.storage == STORAGE_FULL || call->form.is_transposed;

    if (call->form.structure == STRUCTURE_GENERAL)
        return stage == 0 ? DIAGONAL : NOTHING;
    return prefers_rows && by_rows[family][0] ? by_rows[family][stage] : by_columns[family][stage];
}

static bool solves(const struct call *call)
{
    return call_family(call) == FAMILY_TRSV || call_family(call) == FAMILY_TRSM;
}

/* A solve needs the unknowns that it has found, and a product the elements that it has not met. */
bool steps_go_backwards(const struct call *call)
{
    return call->form.structure != STRUCTURE_GENERAL && call->form.is_upper == solves(call);
}

/* Panels */

/* The stored elements beside a block: some of the block's own indices, by some of the others. */
struct panel {
    struct range own, others;
};

static struct panel panel_beside(const struct form *form, struct range block, bool is_after)
{
    int64_t reach = MAX(form->below, form->above);
    int64_t end = block.start + block.count;
    int64_t own = MIN(block.count, reach);
    int64_t others = MIN(is_after ? form->rows - end : block.start, reach);

    if (is_after)
        return (struct panel){{end - own, own}, {end, others}};
    return (struct panel){{block.start, own}, {block.start - others, others}};
}

static struct panel row_panel(const struct form *form, struct range block)
{
    return panel_beside(form, block, form->is_upper);
}

static struct panel column_panel(const struct form *form, struct range block)
{
    return panel_beside(form, block, !form->is_upper);
}

/* Operands */

struct call steps_general_call(const struct call *call)
{
    enum op_id for_vectors = call_family(call) == FAMILY_GER ? OP_GERU : OP_GEMV;

    return (struct call){
        .op = call_is_level3(call) ? OP_GEMM : for_vectors,
        .dtype = call->dtype,
        .params = {.alpha = call->params.alpha,
                   .beta = {1, 0},
                   .precision = call->params.precision},
        .tuning = call->tuning,
    };
}

static struct operand *take(struct step *step, int to, const struct step *whole, int from)
{
    struct operand *operand = &step->call.operands[to];

    *operand = whole->call.operands[from];
    operand->access = to == call_output(&step->call) ? ACCESS_UPDATE : ACCESS_READ;
    step->arrays[to] = whole->arrays[from];
    return operand;
}

static void take_rows(struct step *step, int to, const struct step *whole, int from,
                      struct range rows)
{
    view_narrow(&take(step, to, whole, from)->view, 0, rows.start, rows.count);
}

static void take_block(struct step *step, int to, const struct step *whole, struct range rows,
                       struct range columns)
{
    struct operand *operand = take(step, to, whole, call_matrix(&whole->call));

    step->call.form = whole->call.form;
    form_narrow(&step->call.form, &operand->view, rows, columns);
}

/* Steps */

/* The columns in which a general band's rows have elements. */
static struct range columns_of(const struct form *form, struct range rows)
{
    int64_t start = MIN(MAX(rows.start - form->below, 0), form->columns);
    int64_t end = MIN(rows.start + rows.count + form->above, form->columns);

    return (struct range){start, end - start};
}

struct step steps_diagonal(const struct step *whole, struct range block)
{
    const struct form *form = &whole->call.form;
    struct range columns = form->structure == STRUCTURE_GENERAL ? columns_of(form, block) : block;
    struct step step = *whole;
    struct call *call = &step.call;

    for (int i = 0; i <= call_output(call); i++) {
        struct range range = i == call_output(call) ? block : columns;

        if (i == call_matrix(call))
            form_narrow(&call->form, &call->operands[i].view, block, columns);
        else
            view_narrow(&call->operands[i].view, 0, range.start, range.count);
    }
    if (solves(call) && row_panel(form, block).others.count > 0)
        call->params.alpha = (struct scalar){1, 0}; /* the gather has applied it */
    call_measure(call, call->extents);
    return step;
}

static void make_product(const struct step *whole, struct range out, struct range in,
                         bool is_mirrored, struct step *step)
{
    struct call *call = &step->call;

    take_block(step, GEMV_A, whole, is_mirrored ? in : out, is_mirrored ? out : in);
    if (is_mirrored) {
        form_transpose(&call->form, &call->operands[GEMV_A].view);
        call->operands[GEMV_A].is_conjugated = whole->call.form.structure == STRUCTURE_HERMITIAN;
    }
    take_rows(step, GEMV_X, whole, GEMV_X, in);
    take_rows(step, GEMV_Y, whole, call_output(&whole->call), out);
    if (solves(&whole->call)) {
        call->params.beta = call->params.alpha;
        call->params.alpha = (struct scalar){-1, 0};
    }
}

static void make_update(const struct step *whole, struct panel panel, bool is_swapped,
                        struct step *step)
{
    bool is_hermitian = whole->call.form.structure == STRUCTURE_HERMITIAN;
    int last = call_output(&whole->call) - 1;
    struct call *call = &step->call;
    struct operand *second = &call->operands[GEMM_B];

    take_rows(step, GEMM_A, whole, is_swapped ? last : 0, panel.others);
    take_rows(step, GEMM_B, whole, is_swapped ? 0 : last, panel.own);
    second->view = view_transposed(&second->view);
    second->is_conjugated ^= is_hermitian;
    take_block(step, GEMM_C, whole, panel.others, panel.own);

    if (is_swapped && is_hermitian)
        call->params.alpha.im = -call->params.alpha.im;
    if (!is_swapped && call->op == OP_GEMM)
        call->params.beta = whole->call.params.beta;
    if (scalar_is(call->params.beta, 0))
        call->operands[GEMM_C].access = ACCESS_WRITE;
}

static void make_mirror(const struct step *whole, struct panel panel, struct step *step)
{
    struct call *call = &step->call;

    call->op = OP_TRANSPOSE;
    call->params = (struct params){.conjugate = whole->call.form.structure == STRUCTURE_HERMITIAN};
    take_block(step, TRANSPOSE_A, whole, panel.others, panel.own);
    take_block(step, TRANSPOSE_B, whole, panel.own, panel.others);
    call->operands[TRANSPOSE_B].access = ACCESS_WRITE;
}

static bool applies(const struct call *call, enum action action)
{
    if (action == UPDATE_SWAPPED)
        return call_output(call) > GEMM_B && view_count(&call->operands[GEMM_B].view) > 0;
    return action == MIRROR ? call->params.fills_both : action != NOTHING;
}

bool steps_make(const struct step *whole, struct range block, int stage, struct step *step)
{
    const struct form *form = &whole->call.form;
    enum action action = action_at(&whole->call, stage);
    struct panel panel = action == GATHER ? row_panel(form, block) : column_panel(form, block);

    if (action == DIAGONAL) {
        *step = steps_diagonal(whole, block);
        return true;
    }
    if (panel.others.count == 0 || !applies(&whole->call, action))
        return false;

    *step = (struct step){steps_general_call(&whole->call), {0}};
    if (action == SCATTER)
        make_product(whole, panel.others, panel.own, false, step);
    else if (action == GATHER || action == GATHER_MIRRORED)
        make_product(whole, panel.own, panel.others, action == GATHER_MIRRORED, step);
    else if (action == MIRROR)
        make_mirror(whole, panel, step);
    else
        make_update(whole, panel, action == UPDATE_SWAPPED, step);
    call_measure(&step->call, step->call.extents);
    return true;
}
