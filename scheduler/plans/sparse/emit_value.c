/* Values as OpenCL. A subscript that fails its check is -1, and whatever it picks reads as 0. */
#include "scheduler/plans/sparse/generator.h"

#include <string.h>

/* Longer expressions get a name, which keeps lines short and the work linear. */
#define EXPRESSION_BYTES 60

#define TEXT(...) context_format(generator->context, __VA_ARGS__)

enum precedence { LOOSEST, OR, AND, COMPARISON, SUM, PRODUCT, PREFIX, TIGHTEST };

struct expression {
    const char *text;
    enum precedence precedence;
};

static const struct spelling {
    const char *text;
    enum precedence precedence; /* TIGHTEST for a function */
} spellings[] = {
    [DO_ADD] = {"+", SUM},
    [DO_SUBTRACT] = {"-", SUM},
    [DO_MULTIPLY] = {"*", PRODUCT},
    [DO_DIVIDE] = {"/", PRODUCT},
    [DO_LESS] = {"<", COMPARISON},
    [DO_LESS_EQUAL] = {"<=", COMPARISON},
    [DO_GREATER] = {">", COMPARISON},
    [DO_GREATER_EQUAL] = {">=", COMPARISON},
    [DO_EQUAL] = {"==", COMPARISON},
    [DO_UNEQUAL] = {"!=", COMPARISON},
    [DO_AND] = {"&&", AND},
    [DO_OR] = {"||", OR},
    [DO_ABS] = {"fabs", TIGHTEST},
    [DO_SQRT] = {"sqrt", TIGHTEST},
    [DO_EXP] = {"exp", TIGHTEST},
    [DO_LOG] = {"log", TIGHTEST},
    [DO_POW] = {"pow", TIGHTEST},
    [DO_MIN] = {"least", TIGHTEST},
    [DO_MAX] = {"greatest", TIGHTEST},
};

const char *combiner_name(enum operation operation)
{
    return operation == DO_ADD ? "add_up" : spellings[operation].text;
}

const char *accumulator_type(enum operation operation)
{
    return operation == DO_ADD ? "total" : "real";
}

double step_work(const struct value *value)
{
    double work = value_own_work(value);

    if (!value->has_loop)
        return value->work;
    for (int i = value->kind == VALUE_LOOP; i < value->operand_count; i++)
        work += step_work(value->operands[i]);
    return work;
}

static struct expression real_of(struct generator *generator, const struct value *value);
static struct expression truth_of(struct generator *generator, const struct value *value);

static struct expression tight(const char *text)
{
    return (struct expression){text, TIGHTEST};
}

static const char *at_least(struct generator *generator, struct expression expression,
                            enum precedence precedence)
{
    return expression.precedence >= precedence ? expression.text : TEXT("(%s)", expression.text);
}

static struct expression shorten(struct generator *generator, const char *type,
                                 struct expression expression)
{
    if (strlen(expression.text) <= EXPRESSION_BYTES)
        return expression;
    return tight(write_constant(generator, type, NULL, expression.text));
}

static const char *real_operand(struct generator *generator, const struct value *value,
                                enum precedence precedence)
{
    return at_least(generator, shorten(generator, "real", real_of(generator, value)), precedence);
}

static const char *truth_operand(struct generator *generator, const struct value *value,
                                 enum precedence precedence)
{
    return at_least(generator, shorten(generator, "bool", truth_of(generator, value)), precedence);
}

/* Arrays */

static const char *emit_subscript(struct generator *generator, const struct value *value)
{
    if (value->kind == VALUE_INDEX)
        return value->index->name;

    const char *number = real_operand(generator, value->operands[0], LOOSEST);
    return write_constant(generator, "long", "at",
                          TEXT("subscript(%scontrol, %d, %s, %s)", generator->draft->prefix,
                               value->check, number, use_size(generator, value->size)));
}

static struct expression emit_element(struct generator *generator, const struct value *value)
{
    const struct kernel_draft *draft = generator->draft;
    const char *subscripts[2] = {"", ""}, *is_lost = NULL;

    if (value_is_own_element(value, draft->domain) && value->variable->held_in == draft->pass)
        return tight(value->variable->held_as);
    for (int i = 0; i < value->operand_count; i++) {
        subscripts[i] = emit_subscript(generator, value->operands[i]);
        if (value->operands[i]->kind == VALUE_SUBSCRIPT)
            is_lost = is_lost ? TEXT("%s || %s < 0", is_lost, subscripts[i])
                              : TEXT("%s < 0", subscripts[i]);
    }

    const char *place = subscripts[0];
    if (value_is_own_element(value, draft->domain))
        place = draft->element;
    else if (value->operand_count == 2)
        place = TEXT("%s * %s + %s", subscripts[0], use_size(generator, value->variable->sizes[1]),
                     subscripts[1]);

    const char *element = TEXT("%s[%s]", use_array(generator, value->variable, false), place);
    if (!is_lost)
        return tight(element);
    return (struct expression){TEXT("%s ? 0 : %s", is_lost, element), LOOSEST};
}

static const struct known_matrix *plain_rows(struct generator *generator, const struct value *value)
{
    return find_rows(generator, &(struct index){.along = value->variable});
}

/* The entry's number, or -1. */
static const char *emit_search(struct generator *generator, const struct value *value)
{
    const char *row = emit_subscript(generator, value->operands[0]);
    const char *column = emit_subscript(generator, value->operands[1]);
    const char *starts = use_part(generator, plain_rows(generator, value), HSP_STARTS);
    const char *columns = use_part(generator, plain_rows(generator, value), HSP_COLUMNS);

    return write_constant(generator, "long", "entry",
                          TEXT("find_entry(%s, %s, %s, %s)", starts, columns, row, column));
}

static struct expression emit_lookup(struct generator *generator, const struct value *value)
{
    const char *entry = emit_search(generator, value);
    const char *values = variable_is_input(value->variable)
                             ? use_part(generator, plain_rows(generator, value), HSP_VALUES)
                             : use_array(generator, value->variable, false);

    return (struct expression){TEXT("%s < 0 ? 0 : %s[%s]", entry, values, entry), LOOSEST};
}

static const char *emit_entry(struct generator *generator, const struct value *value)
{
    const struct kernel_draft *draft = generator->draft;
    const struct index *index = value->index;
    bool is_walked = draft->pass->mode == HSP_WALK && index == draft->pass->looping->product->index;
    const char *entry = index->entry;

    if (value_is_own_element(value, draft->domain) && value->variable->held_in == draft->pass)
        return value->variable->held_as;
    if (!is_walked && (variable_is_input(value->variable) || index->is_transposed))
        entry = TEXT("%s[%s]", use_part(generator, find_rows(generator, index), HSP_VALUES), entry);
    if (variable_is_input(value->variable))
        return entry;
    return TEXT("%s[%s]", use_array(generator, value->variable, false), entry);
}

static const char *emit_diagonal(struct generator *generator, const struct value *value)
{
    const struct known_matrix *diagonal = find_matrix(
        generator, value->variable->pattern, (struct matrix_form){.format = FORMAT_DIAGONAL});

    return TEXT("%s[%s]", use_part(generator, diagonal, HSP_VALUES),
                value->operands[0]->index->name);
}

/* Loops */

/*
 * A patient loop's counter and sum outlast it, in a frame. They start afresh only when the step
 * around the loop is complete, so going through that step again takes up where it paused.
 */
static void keep_in_frame(struct generator *generator, const struct value *loop, const char *step,
                          const char *sum)
{
    struct kernel_draft *draft = generator->draft;
    const char *identity = real_literal(generator, operation_identity(loop->operation));
    int frame = draft->frame_count++;

    lines_add(generator, &draft->resumes,
              "    long %s = resumes ? frame[%d].step : 0;\n"
              "    %s %s = resumes ? frame[%d].sum : %s;\n",
              step, frame, accumulator_type(loop->operation), sum, frame, identity);
    lines_add(generator, &draft->pauses, "    frame[%d].step = %s;\n    frame[%d].sum = %s;\n",
              frame, step, frame, sum);
    lines_add(generator, draft->resets, "%s = 0; %s = %s; ", step, sum, identity);
}

static void open_loop(struct generator *generator, const struct value *loop, const char *sum)
{
    struct index *index = loop->index;
    const char *stem = index->name, *start = NULL, *steps;

    if (index->along) {
        const char *row = emit_subscript(generator, loop->operands[1]);
        const char *starts = use_part(generator, find_rows(generator, index), HSP_STARTS);

        start = write_constant(generator, "long", "start", TEXT("row_start(%s, %s)", starts, row));
        steps =
            write_constant(generator, "long", "length", TEXT("row_length(%s, %s)", starts, row));
    } else {
        steps = use_size(generator, index->size);
    }

    const char *step = new_local(generator, index->along ? "step" : stem);
    if (generator->draft->pass->mode == HSP_PATIENT) {
        keep_in_frame(generator, loop, step, sum);
        write_line(generator, "for (; %s < %s; %s++) {", step, steps, step);
        write_line(generator, "PAUSE_IF_SPENT();");
    } else {
        write_line(generator, "%s %s = %s;", accumulator_type(loop->operation), sum,
                   real_literal(generator, operation_identity(loop->operation)));
        write_line(generator, "for (long %s = 0; %s < %s; %s++) {", step, step, steps, step);
    }
    index->name = step;
    if (!index->along)
        return;
    index->entry = write_constant(generator, "long", "entry", TEXT("%s + %s", start, step));
    index->name =
        write_constant(generator, "long", stem,
                       TEXT("%s[%s]", use_part(generator, find_rows(generator, index), HSP_COLUMNS),
                            index->entry));
}

static struct expression emit_loop(struct generator *generator, const struct value *loop)
{
    struct kernel_draft *draft = generator->draft;
    struct lines *outer_resets = draft->resets, resets = {0};

    if (loop == draft->product)
        return tight("product");

    const char *sum = new_local(generator, "sum");
    open_loop(generator, loop, sum);
    draft->resets = &resets;
    write_line(generator, "%s = %s(%s, %s);", sum, combiner_name(loop->operation), sum,
               emit_real(generator, loop->operands[0]));
    draft->resets = outer_resets;
    if (draft->pass->mode == HSP_PATIENT)
        write_line(generator, "%sfuel -= %.0f;", lines_text(&resets),
                   1 + step_work(loop->operands[0]));
    write_line(generator, "}");
    return (struct expression){TEXT("(real)%s", sum), PREFIX};
}

/* Operations */

/* Whether an operand that may be skipped must be, since evaluating it could be noticed. */
static bool needs_branches(const struct value *value)
{
    for (int i = 1; i < value->operand_count; i++)
        if (value->operands[i]->may_fail || value->operands[i]->has_loop)
            return true;
    return false;
}

static struct expression emit_choice(struct generator *generator, const struct value *value)
{
    const char *condition = truth_operand(generator, value->operands[0], OR);

    if (!needs_branches(value)) {
        const char *then = real_operand(generator, value->operands[1], OR);
        const char *otherwise = real_operand(generator, value->operands[2], LOOSEST);

        return (struct expression){TEXT("%s ? %s : %s", condition, then, otherwise), LOOSEST};
    }

    const char *result = new_local(generator, NULL);
    write_line(generator, "real %s;", result);
    write_line(generator, "if (%s) {", condition);
    write_line(generator, "%s = %s;", result, emit_real(generator, value->operands[1]));
    write_line(generator, "} else {");
    write_line(generator, "%s = %s;", result, emit_real(generator, value->operands[2]));
    write_line(generator, "}");
    return tight(result);
}

static struct expression emit_logic(struct generator *generator, const struct value *value)
{
    const struct spelling *spelling = &spellings[value->operation];
    const char *left = truth_operand(generator, value->operands[0], COMPARISON);

    if (!needs_branches(value))
        return (struct expression){TEXT("%s %s %s", left, spelling->text,
                                        truth_operand(generator, value->operands[1], COMPARISON)),
                                   spelling->precedence};

    const char *result = new_local(generator, NULL);
    write_line(generator, "bool %s = %s;", result, left);
    write_line(generator, "if (%s%s) {", value->operation == DO_OR ? "!" : "", result);
    write_line(generator, "%s = %s;", result, emit_truth(generator, value->operands[1]));
    write_line(generator, "}");
    return tight(result);
}

static struct expression emit_binary(struct generator *generator, const struct value *value)
{
    const struct spelling *spelling = &spellings[value->operation];
    const char *left = real_operand(generator, value->operands[0], spelling->precedence);
    const char *right = real_operand(generator, value->operands[1], spelling->precedence + 1);

    return (struct expression){TEXT("%s %s %s", left, spelling->text, right), spelling->precedence};
}

static struct expression emit_call(struct generator *generator, const struct value *value)
{
    const char *name = spellings[value->operation].text;
    const char *first = real_operand(generator, value->operands[0], LOOSEST);

    if (value->operand_count == 1)
        return tight(TEXT("%s(%s)", name, first));
    return tight(
        TEXT("%s(%s, %s)", name, first, real_operand(generator, value->operands[1], LOOSEST)));
}

static struct expression truth_as_real(struct generator *generator, const struct value *value)
{
    return (struct expression){TEXT("(real)%s", truth_operand(generator, value, PREFIX)), PREFIX};
}

static struct expression emit_operation(struct generator *generator, const struct value *value)
{
    if (value->operation == DO_CHOOSE)
        return emit_choice(generator, value);
    if (value->operation == DO_NEGATE)
        return (struct expression){
            TEXT("-%s", real_operand(generator, value->operands[0], TIGHTEST)), PREFIX};
    if (spellings[value->operation].precedence <= COMPARISON)
        return truth_as_real(generator, value);
    if (spellings[value->operation].precedence == TIGHTEST)
        return emit_call(generator, value);
    return emit_binary(generator, value);
}

static struct expression truth_of(struct generator *generator, const struct value *value)
{
    if (value->kind == VALUE_STORED)
        return (struct expression){TEXT("%s >= 0", emit_search(generator, value)), COMPARISON};
    if (value->kind == VALUE_OPERATION && operation_compares(value->operation))
        return emit_binary(generator, value);
    if (value->kind == VALUE_OPERATION && (value->operation == DO_AND || value->operation == DO_OR))
        return emit_logic(generator, value);
    if (value->kind == VALUE_OPERATION && value->operation == DO_NOT)
        return (struct expression){
            TEXT("!%s", truth_operand(generator, value->operands[0], TIGHTEST)), PREFIX};
    return (struct expression){TEXT("%s != 0", real_operand(generator, value, SUM)), COMPARISON};
}

static struct expression real_of(struct generator *generator, const struct value *value)
{
    switch (value->kind) {
    case VALUE_NUMBER:
        return (struct expression){real_literal(generator, value->number),
                                   value->number < 0 ? PREFIX : TIGHTEST};
    case VALUE_SIZE:
        return (struct expression){TEXT("(real)%s", use_size(generator, value->size)), PREFIX};
    case VALUE_INDEX:
        return (struct expression){TEXT("(real)%s", value->index->name), PREFIX};
    case VALUE_SCALAR:
        return tight(use_scalar(generator, value->variable));
    case VALUE_VALID:
        return tight(TEXT("valid(%scontrol, %d, %s)",
                          generator->draft->pass ? generator->draft->prefix : "", value->check,
                          real_operand(generator, value->operands[0], LOOSEST)));
    case VALUE_LOOP:
        return emit_loop(generator, value);
    case VALUE_ELEMENT:
        return emit_element(generator, value);
    case VALUE_DIAGONAL:
        return tight(emit_diagonal(generator, value));
    case VALUE_LOOKUP:
        return emit_lookup(generator, value);
    case VALUE_STORED:
        return truth_as_real(generator, value);
    case VALUE_ENTRY:
        return tight(emit_entry(generator, value));
    default:
        return emit_operation(generator, value);
    }
}

const char *emit_real(struct generator *generator, const struct value *value)
{
    return real_of(generator, value).text;
}

const char *emit_truth(struct generator *generator, const struct value *value)
{
    return truth_of(generator, value).text;
}
