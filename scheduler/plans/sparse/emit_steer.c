/* The kernel `steer`: all that is not a pass, as a switch that can be left and taken up again. */
#include "scheduler/plans/sparse/generator.h"

#define TEXT(...) context_format(generator->context, __VA_ARGS__)

#define MOST_TURNS 0x1p62
#define INSTRUCTION_WORK 4

static double loop_work(const struct instruction *top)
{
    double work = 0;

    for (const struct instruction *each = top; each->kind != IR_AGAIN || each->label != top->label;
         each = each->next)
        work += INSTRUCTION_WORK + (each->value ? each->value->work : 0);
    return work;
}

static void write_stop_if_failed(struct generator *generator)
{
    write_line(generator, "if (control->fault)");
    write_line(generator, "    return;");
}

static void write_inline_call(struct generator *generator, const struct pass *pass)
{
    const struct parameters *parameters = &generator->parameters[pass->number];
    int label = ir_label(generator->ir);
    struct lines arguments = {0};
    bool may_fail = false;

    for (int i = 0; i < parameters->count; i++) {
        use_parameter(generator, &parameters->list[i]);
        lines_add(generator, &arguments, ", %s", parameters->list[i].name);
    }
    write_line(generator, "case %d:", label);
    write_line(generator, "SPEND(%d, s->work[%d]);", label, pass->number);
    write_line(generator, "pass%d(s%s);", pass->number, lines_text(&arguments));
    for (const struct instruction *member = pass->members.first; member; member = member->next)
        may_fail |= member->value->may_fail;
    if (may_fail)
        write_stop_if_failed(generator);
}

static void write_pass(struct generator *generator, const struct pass *pass)
{
    if (pass->mode == HSP_INLINE) {
        write_inline_call(generator, pass);
        return;
    }

    int label = ir_label(generator->ir);
    for (const struct instruction *member = pass->members.first; member; member = member->next)
        if (member->kind == IR_FOLD)
            write_line(generator, "s->%s = %s;", member->target->name,
                       real_literal(generator, operation_identity(member->operation)));
    write_line(generator, "AWAIT(%d, %d);", pass->number, label);
    write_line(generator, "case %d:;", label);
}

/* Numbers and sizes count exactly, whatever the precision. */
static void write_count(struct generator *generator, const struct instruction *instruction)
{
    const struct value *value = instruction->value;
    bool is_exact = value->kind == VALUE_NUMBER || value->kind == VALUE_SIZE;
    const char *turns =
        value->kind == VALUE_NUMBER ? TEXT("%.0fL", MIN(value->number, MOST_TURNS))
        : value->kind == VALUE_SIZE
            ? use_size(generator, value->size)
            : TEXT("count_turns(control, %d, %s)", instruction->check, emit_real(generator, value));

    write_line(generator, "begin_loop(control, %d, %s);", instruction->depth, turns);
    if (!is_exact)
        write_stop_if_failed(generator);
}

static void write_turn(struct generator *generator, const struct instruction *instruction)
{
    write_line(generator, "if (!take_turn(control, %d))", instruction->depth);
    if (instruction->check)
        write_line(generator, "    FAIL(%d, control->turns[%d].count);", instruction->check,
                   instruction->depth);
    else
        write_line(generator, "    JUMP(%d);", instruction->label);
}

static void write_evaluation(struct generator *generator, const struct instruction *instruction)
{
    const struct value *value = instruction->value;

    if (instruction->kind == IR_COUNT) {
        write_count(generator, instruction);
    } else if (instruction->kind == IR_SET) {
        write_line(generator, "s->%s = %s;", instruction->target->name,
                   emit_real(generator, value));
        if (value->may_fail)
            write_stop_if_failed(generator);
    } else if (instruction->kind == IR_REQUIRE) {
        write_line(generator, "if (!(%s))", emit_truth(generator, value));
        write_line(generator, "    FAIL(%d, 0);", instruction->check);
    } else {
        write_line(generator, "holds = %s;", emit_truth(generator, value));
        if (value->may_fail)
            write_stop_if_failed(generator);
        write_line(generator, "if (!holds)");
        write_line(generator, "    JUMP(%d);", instruction->label);
    }
}

static void write_instruction(struct generator *generator, const struct instruction *instruction)
{
    switch (instruction->kind) {
    case IR_PASS:
        write_pass(generator, instruction->pass);
        break;
    case IR_LABEL:
        write_line(generator, "case %d:;", instruction->label);
        break;
    case IR_TOP:
        write_line(generator, "case %d:", instruction->label);
        write_line(generator, "SPEND(%d, %.0f);", instruction->label, loop_work(instruction));
        break;
    case IR_TURN:
        write_turn(generator, instruction);
        break;
    case IR_JUMP:
    case IR_AGAIN:
        write_line(generator, "JUMP(%d);", instruction->label);
        break;
    default:
        if (instruction->kind != IR_REQUIRE)
            write_source(generator, instruction->place);
        write_evaluation(generator, instruction);
    }
}

void emit_steer(struct generator *generator)
{
    struct lines *out = generator->out, body = {0};

    *generator->draft = (struct kernel_draft){.prefix = "s->"};
    generator->local_count = 0;
    generator->out = &body;
    generator->indent = 3;
    for (const struct instruction *each = generator->ir->code.first; each; each = each->next)
        write_instruction(generator, each);
    generator->out = out;
    generator->indent = 0;

    write_line(generator, "\nconstant struct fold folds[] = {\n%s    {0},\n};\n",
               lines_text(&generator->folds));
    write_signature(generator, "kernel void steer", "STEER_PARAMETERS");
    write_line(generator, "global struct control *control = &s->control;");
    write_line(generator, "bool holds;\n");
    write_line(generator, "if (!STEER_BEGINS(&s->first_scalar))");
    write_line(generator, "    return;");
    write_line(generator, "long fuel = control->fuel;");
    write_line(generator, "for (int label = control->label;;) {");
    write_line(generator, "switch (label) {");
    write_line(generator, "case 0:;");
    write_lines(generator, &body);
    write_line(generator, "return;");
    write_line(generator, "}");
    write_line(generator, "}");
    write_line(generator, "}");
}
