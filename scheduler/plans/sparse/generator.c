/* Lays out memory, chooses each pass's mode from its work, and puts the plan together. */
#include "scheduler/plans/sparse/generator.h"

#include "scheduler/plans/spmv/matrix.h"

#include <math.h>
#include <string.h>

/* A pass with less work takes a core less time than its launches would. */
#define INLINE_WORK 250e3

/* The most for a row's own statements in a walk, which repeats their text. */
#define WALK_ROW_WORK 1024

#define FRAMES_BYTES (8 * MIB)
#define MOST_GROUP_ITEMS 256 /* which every GPU runs, however many registers a kernel takes */
#define MOST_ELEMENTS 0x1p62
#define GUESSED_TURNS 50

/* Some milliseconds of work, for a compute unit and for a work-item. */
static const struct {
    double unit, item;
} quanta[CLASS_COUNT] = {
    [CLASS_CPU] = {16e6, 16e6},
    [CLASS_GPU] = {32e6, 200e3},
    [CLASS_DSP] = {2e6, 200e3},
};

/* Memory */

static double count_elements(const struct ir *ir, const struct variable *variable)
{
    double count = 1;

    if (variable->type == TYPE_SPARSE)
        return (double)ir_entries(ir, variable->pattern);
    for (int i = 0; i < type_rank(variable->type); i++)
        count *= (double)ir_size(ir, variable->sizes[i]);
    return count;
}

static void add_buffer(struct generator *generator, struct variable *variable)
{
    double bytes =
        count_elements(generator->ir, variable) * (double)dtype_size(generator->plan.dtype);
    struct place place = variable->symbol ? variable->symbol->name.place : (struct place){0};

    if (bytes > (double)LIMIT_ARRAY_BYTES)
        context_fail(generator->context, place,
                     "an array would take %.3g bytes, which is too large", bytes);
    if (generator->plan.buffer_count == HSP_BUFFERS)
        context_fail(generator->context, place, "the program is too large: the limit is %d arrays",
                     HSP_BUFFERS - 1);
    variable->number = generator->plan.buffer_count++;
    generator->buffers[variable->number] =
        (struct hsp_buffer){(uint64_t)bytes, .is_cleared = variable->type == TYPE_SPARSE};
}

/* The work of inline passes is in the state, so that the text does not change with the sizes. */
static void lay_out_memory(struct generator *generator)
{
    const struct ir *ir = generator->ir;
    const struct syntax *syntax = ir->syntax;

    generator->plan.buffer_count = generator->scalar_count = 1;
    write_line(generator, "struct state {");
    write_line(generator, "struct control control;");
    write_line(generator, "long work[%d];", ir->pass_count + 1);
    for (int i = 0; i < syntax->size_count; i++)
        write_line(generator, "long %s;",
                   syntax->sizes[i]->literal < 0
                       ? ir_name(generator->ir, syntax->sizes[i]->name)
                       : context_format(generator->context, "size%s", syntax->sizes[i]->name));
    write_line(generator, "real first_scalar;");
    for (struct variable *variable = ir->variables; variable; variable = variable->next) {
        if (variable->type == TYPE_SCALAR) {
            variable->number = generator->scalar_count++;
            write_line(generator, "real %s;", variable->name);
        } else if (variable->is_loaded &&
                   !(variable->type == TYPE_SPARSE && variable_is_input(variable))) {
            add_buffer(generator, variable);
        }
    }
    write_line(generator, "};");

    generator->compiled->scalars_offset =
        sizeof(struct hsp_control) + sizeof(int64_t) * (ir->pass_count + 1 + syntax->size_count);
    generator->buffers[0].bytes =
        ROUND_UP(generator->compiled->scalars_offset +
                     generator->scalar_count * dtype_size(ir->facts->dtype),
                 sizeof(int64_t));
}

static void fill_state(const struct generator *generator, char *state)
{
    const struct ir *ir = generator->ir;
    int64_t *work = (int64_t *)(state + sizeof(struct hsp_control));
    char *scalars = state + generator->compiled->scalars_offset;

    ((struct hsp_control *)state)->due = HSP_STEER;
    for (int i = 0; i < ir->pass_count; i++)
        work[i] = (int64_t)MIN(generator->kernels[i].work, INLINE_WORK);
    memcpy(work + ir->pass_count + 1, ir->facts->sizes, ir->syntax->size_count * sizeof *work);
    for (int i = 0; i < ir->syntax->symbol_count; i++) {
        const struct variable *variable = ir->of_symbol[i];

        if (!variable || variable->type != TYPE_SCALAR)
            continue;
        if (ir->facts->dtype == DTYPE_FLOAT32)
            ((float *)scalars)[variable->number] = (float)ir->facts->params[i];
        else
            ((double *)scalars)[variable->number] = ir->facts->params[i];
    }
}

/* Modes */

/* What loops along the domain's own rows take is known only for all the rows together. */
struct work {
    double each, all_rows;
};

static struct work measure(const struct ir *ir, const struct value *value, const struct index *row)
{
    struct work work = {value_own_work(value), 0};

    if (!value->has_loop)
        return (struct work){value->work, 0};
    if (value->kind != VALUE_LOOP) {
        for (int i = 0; i < value->operand_count; i++) {
            struct work operand = measure(ir, value->operands[i], row);

            work = (struct work){work.each + operand.each, work.all_rows + operand.all_rows};
        }
        return work;
    }

    const struct value *term = value->operands[0];
    if (value->index->along) {
        if (value->operands[1]->kind != VALUE_INDEX || value->operands[1]->index != row)
            return (struct work){value->work, 0};
        work.all_rows = (double)ir_entries(ir, value->index->along->pattern) * (1 + term->work);
        return work;
    }

    struct work step = measure(ir, term, row);
    double steps = (double)ir_size(ir, value->index->size);
    return (struct work){1 + steps * (1 + step.each), steps * step.all_rows};
}

/* The schedule of the matrix that the pass traverses, if it has one. */
static const struct symbol *scheduled_pattern(const struct pass *pass)
{
    const struct index *along = domain_entries(&pass->members.first->domain);

    if (pass->looping && pass->looping->product)
        along = pass->looping->product->index;
    return along && along->along->pattern->is_scheduled ? along->along->pattern : NULL;
}

static void choose_mode(struct generator *generator, struct pass *pass, bool may_inline)
{
    const struct ir *ir = generator->ir;
    const struct domain *domain = &pass->members.first->domain;
    const struct index *entries = domain_entries(domain);
    const struct index *row = domain->rank > 0 && !entries ? domain->indices[0] : NULL;
    double rows = domain->rank > 0 ? (double)ir_size(ir, domain->indices[0]->size) : 1;
    double columns = domain->rank > 1 ? (double)ir_size(ir, domain->indices[1]->size) : 1;
    double elements = entries ? (double)ir_entries(ir, entries->along->pattern) : rows * columns;
    struct work work = {domain->rank == 2 ? 16 : 1, 0};

    if (elements > MOST_ELEMENTS)
        context_fail(generator->context, pass->members.first->place,
                     "this statement would take %.3g steps, which is too many", elements);
    for (const struct instruction *member = pass->members.first; member; member = member->next) {
        struct work more = measure(ir, member->value, row);

        work = (struct work){work.each + more.each + 3, work.all_rows + more.all_rows};
    }
    pass->work = elements * work.each + columns * work.all_rows;

    if (may_inline && pass->work <= INLINE_WORK && !scheduled_pattern(pass))
        pass->mode = HSP_INLINE;
    else if (pass->looping && pass->looping->product && work.each <= WALK_ROW_WORK)
        pass->mode = HSP_WALK;
    else if (pass->looping &&
             (work.all_rows > 0 ? pass->work : work.each) > generator->plan.item_quantum)
        pass->mode = HSP_PATIENT;
    else
        pass->mode = HSP_PLAIN;
    generator->kernels[pass->number] = (struct hsp_kernel){
        .mode = pass->mode, .matrix = -1, .elements = (int64_t)elements, .work = pass->work};
}

int64_t hsp_first_row(const struct ir *ir, const struct pass *pass, const struct target *target,
                      int device)
{
    const struct instruction *member = pass->looping;
    int wish = member->product->index->along->pattern->devices;
    int count = wish ? MIN(wish, target->device_count) : target->device_count;
    int64_t rows = ir_size(ir, member->domain.indices[0]->size);
    double before = 0, all = 0;

    if (device >= count)
        return rows;
    for (int i = 0; i < count; i++) {
        before += i < device ? target->shares[i] : 0;
        all += target->shares[i];
    }

    /* Each gets at least one. */
    return device + (int64_t)((double)(rows - count) * (all > 0 ? before / all : 0));
}

static void choose_matrix(struct generator *generator, const struct pass *pass,
                          struct hsp_kernel *kernel)
{
    const struct index *entries = domain_entries(&pass->members.first->domain);
    const struct target *target = generator->target;

    if (scheduled_pattern(pass))
        kernel->group_items = MIN(scheduled_pattern(pass)->schedule.group_items, MOST_GROUP_ITEMS);
    if (entries)
        kernel->matrix = find_rows(generator, entries)->number;
    if (pass->mode != HSP_WALK)
        return;

    const struct index *index = pass->looping->product->index;
    struct matrix_form form = index->along->pattern->schedule;
    form.group_items = kernel->group_items;
    form.is_transposed = index->is_transposed;
    form.holds_places = !variable_is_input(index->along);
    kernel->is_shared = pass->looping->is_shared;
    if (kernel->is_shared) {
        form.first_row = hsp_first_row(generator->ir, pass, target, target->device);
        form.row_count =
            hsp_first_row(generator->ir, pass, target, target->device + 1) - form.first_row;
        kernel->work *= (double)form.row_count / (double)kernel->elements;
        kernel->is_unused = form.row_count == 0;
        generator->compiled->shared_count++;
    }
    if (!kernel->is_unused)
        kernel->matrix = find_matrix(generator, index->along->pattern, form)->number;
}

/* The next pass in the text, going round the innermost loop. */
static int predict_successor(const struct ir *ir, const struct instruction *from)
{
    int entered = 0;

    for (const struct instruction *each = from->next; each; each = each->next) {
        if (each->kind == IR_AGAIN && entered == 0) {
            int top = each->label;

            for (each = ir->code.first; each->kind != IR_TOP || each->label != top;)
                each = each->next;
        }
        entered += (each->kind == IR_TOP) - (each->kind == IR_AGAIN);
        if (each->kind == IR_PASS && each->pass->mode != HSP_INLINE)
            return each->pass->number;
    }
    return HSP_ENDED;
}

/* Steer takes every inline pass's arrays. */
static bool may_inline(const struct generator *generator)
{
    enum { PARTS_OF_A_MATRIX = 10 }; /* three forms of rows, and the diagonal */
    int arrays = generator->plan.buffer_count;

    for (const struct variable *each = generator->ir->variables; each; each = each->next)
        arrays += each->type == TYPE_SPARSE && variable_is_input(each) ? PARTS_OF_A_MATRIX : 0;
    return generator->target->class == CLASS_CPU && generator->target->device_count == 1 &&
           arrays <= HSP_KERNEL_ARRAYS;
}

static void note_kernel(struct generator *generator, int number)
{
    const struct parameters *parameters = &generator->draft->parameters;
    struct hsp_kernel *kernel = &generator->kernels[number];
    struct hsp_plan *plan = &generator->plan;

    generator->parameters[number] = *parameters;
    kernel->first_argument = plan->argument_count;
    kernel->argument_count = parameters->count;
    kernel->frame_count = generator->draft->frame_count;
    kernel->is_unused |= generator->target->device > 0 && !kernel->is_shared;
    plan->argument_count += parameters->count;

    uint64_t item_bytes = (uint64_t)kernel->frame_count * HSP_FRAME_BYTES;
    double wanted = (double)item_bytes * ((double)kernel->elements + MOST_GROUP_ITEMS);
    plan->frame_bytes = MAX(plan->frame_bytes, (uint64_t)MIN(wanted, FRAMES_BYTES));
    plan->frame_bytes = MAX(plan->frame_bytes, item_bytes * MOST_GROUP_ITEMS);
    plan->partial_bytes = MAX(plan->partial_bytes, (uint64_t)kernel->fold_count * MATRIX_GROUPS *
                                                       dtype_size(plan->dtype));
}

static void generate_passes(struct generator *generator)
{
    const struct ir *ir = generator->ir;
    bool is_inlining = may_inline(generator);
    int depth = 0;

    for (const struct instruction *each = ir->code.first; each; each = each->next) {
        depth += (each->kind == IR_TOP) - (each->kind == IR_AGAIN);
        if (each->kind != IR_PASS)
            continue;

        struct pass *pass = each->pass;
        struct hsp_kernel *kernel = &generator->kernels[pass->number];
        choose_mode(generator, pass, is_inlining);
        choose_matrix(generator, pass, kernel);
        kernel->first_fold = generator->fold_count;
        emit_pass(generator, pass);
        kernel->fold_count = generator->fold_count - kernel->first_fold;
        note_kernel(generator, pass->number);
        generator->compiled->passes[pass->number] = pass;
        generator->compiled->traffic += 2 * pass->work * (depth > 0 ? GUESSED_TURNS : 1);
    }
    for (const struct instruction *each = ir->code.first; each; each = each->next)
        if (each->kind == IR_PASS && each->pass->mode != HSP_INLINE)
            generator->kernels[each->pass->number].successor = predict_successor(ir, each);
}

/* The plan */

static void find_output_patterns(struct generator *generator)
{
    const struct ir *ir = generator->ir;

    for (int i = 0; i < ir->syntax->symbol_count; i++) {
        const struct symbol *symbol = ir->syntax->symbols[i];
        struct index rows = {.along = ir->of_symbol[i], .is_transposed = symbol->is_transposed};

        if (symbol->role == ROLE_OUTPUT && symbol->type == TYPE_SPARSE)
            generator->compiled->patterns[i] = find_rows(generator, &rows)->number;
    }
}

/* A matrix is validated as it is loaded, so an input that nothing reads gets the smallest form. */
static void find_unread_inputs(struct generator *generator)
{
    const struct ir *ir = generator->ir;

    for (int i = 0; i < ir->syntax->symbol_count; i++) {
        const struct symbol *symbol = ir->syntax->symbols[i];
        const struct known_matrix *known = generator->matrices;

        while (known && known->pattern != symbol)
            known = known->next;
        if (!known && symbol->role == ROLE_INPUT && symbol->type == TYPE_SPARSE)
            find_matrix(generator, symbol, (struct matrix_form){.format = FORMAT_DIAGONAL});
    }
}

static void add_to_footprint(struct footprint *footprint, uint64_t bytes, uint64_t largest)
{
    footprint->bytes += bytes + KIB;
    footprint->largest_bytes = MAX(footprint->largest_bytes, largest);
}

/* Another device may take plain rows where this one walks, so a matrix counts as the larger. */
static void measure_footprint(struct compiled *compiled)
{
    const struct hsp_plan *plan = compiled->tables.plan;
    struct footprint *footprint = &compiled->footprint;

    add_to_footprint(footprint, plan->partial_bytes + plan->frame_bytes, plan->frame_bytes);
    for (int i = 0; i < plan->buffer_count; i++)
        add_to_footprint(footprint, compiled->tables.buffers[i].bytes,
                         compiled->tables.buffers[i].bytes);
    for (int i = 0; i < plan->matrix_count; i++) {
        const struct hsp_matrix *matrix = &compiled->tables.matrices[i];
        int64_t rows = matrix->form.is_transposed ? matrix->columns : matrix->rows;
        struct matrix_form plain = {.dtype = plan->dtype, .format = FORMAT_CSR};
        uint64_t largest,
            bytes = matrix_demand(&matrix->form, rows, matrix->most_entries, &largest);

        if (matrix->form.format != FORMAT_DIAGONAL && (double)matrix->most_entries <= INLINE_WORK)
            bytes = MAX(bytes, matrix_demand(&plain, rows, matrix->most_entries, NULL));
        add_to_footprint(footprint, bytes + (uint64_t)matrix->most_entries / 2, largest);
    }
}

static void assemble(struct generator *generator, const struct lines *text)
{
    struct compiled *compiled = generator->compiled;
    struct hsp_plan *plan = &generator->plan;

    plan->text_bytes = text->length + 1;
    compiled->plan_bytes = hsp_plan_bytes(plan, generator->buffers[0].bytes);
    if (compiled->plan_bytes > LIMIT_BRIEF_BYTES / 2)
        context_fail(generator->context, (struct place){0}, "the program is too large to build");

    struct hsp_plan *whole = context_allocate(generator->context, compiled->plan_bytes);
    *whole = *plan;
    memcpy(whole + 1, generator->buffers, plan->buffer_count * sizeof *generator->buffers);

    struct hsp_tables tables = compiled->tables = hsp_plan_tables(whole);
    for (const struct known_matrix *known = generator->matrices; known; known = known->next)
        tables.matrices[known->number] = known->matrix;
    for (int i = 0; i <= plan->pass_count; i++) {
        tables.kernels[i] = generator->kernels[i];
        for (int k = 0; k < tables.kernels[i].argument_count; k++)
            tables.arguments[tables.kernels[i].first_argument + k] =
                generator->parameters[i].list[k].memory;
    }
    fill_state(generator, tables.state);
    memcpy(tables.text, lines_text(text), text->length);
}

void ir_generate(struct ir *ir, const struct target *target, struct compiled *compiled)
{
    struct context *context = ir->context;
    struct lines text = {0};
    struct generator generator = {
        .ir = ir,
        .context = context,
        .target = target,
        .compiled = compiled,
        .plan = {.dtype = ir->facts->dtype,
                 .pass_count = ir->pass_count,
                 .quantum = quanta[target->class].unit * MAX(target->compute_units, 1),
                 .item_quantum = quanta[target->class].item},
        .kernels = NEW(context, struct hsp_kernel, ir->pass_count + 1),
        .parameters = NEW(context, struct parameters, ir->pass_count + 1),
        .draft = NEW(context, struct kernel_draft, 1),
        .out = &text,
    };

    compiled->ir = ir;
    compiled->passes = NEW(context, const struct pass *, ir->pass_count);
    lay_out_memory(&generator);
    generate_passes(&generator);
    emit_steer(&generator);
    generator.kernels[ir->pass_count] = (struct hsp_kernel){.mode = HSP_PLAIN, .matrix = -1};
    note_kernel(&generator, ir->pass_count);
    find_output_patterns(&generator);
    find_unread_inputs(&generator);
    assemble(&generator, &text);
    measure_footprint(compiled);
}
