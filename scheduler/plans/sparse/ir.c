#include "scheduler/plans/sparse/ir.h"

#include <ctype.h>
#include <math.h>

const char *ir_name(struct ir *ir, const char *name)
{
    bool is_safe = islower(name[0]) || (isupper(name[0]) && !name[1]);

    return context_format(ir->context, is_safe ? "%s_" : "v_%s_v", name);
}

struct variable *ir_variable(struct ir *ir, const struct variable *model)
{
    struct variable *variable = NEW(ir->context, struct variable, 1);

    *variable = *model;
    if (!variable->name)
        variable->name = context_format(ir->context, "t%d", ++ir->temporary_count);
    variable->next = ir->variables;
    return ir->variables = variable;
}

struct variable *ir_temporary(struct ir *ir, const struct domain *domain)
{
    struct variable model = {
        .type = (enum type[]){TYPE_SCALAR, TYPE_VECTOR, TYPE_MATRIX}[domain->rank]};

    for (int i = 0; i < domain->rank; i++)
        model.sizes[i] = domain->indices[i]->size;
    if (domain_entries(domain)) {
        model.type = TYPE_SPARSE;
        model.pattern = domain_entries(domain)->along->pattern;
    }
    return ir_variable(ir, &model);
}

/* One unit is about a quarter of a nanosecond on a processor's core. */
double value_own_work(const struct value *value)
{
    static const double operations[] = {
        [DO_DIVIDE] = 6, [DO_SQRT] = 8, [DO_EXP] = 40, [DO_LOG] = 40, [DO_POW] = 120, [DO_MAX] = 2,
    };

    switch (value->kind) {
    case VALUE_OPERATION:
        return MAX(operations[value->operation], 1);
    case VALUE_SUBSCRIPT:
        return 16;
    case VALUE_LOOKUP:
    case VALUE_STORED:
        return 64;
    case VALUE_ELEMENT:
    case VALUE_DIAGONAL:
    case VALUE_ENTRY:
        return 3;
    default:
        return 1;
    }
}

static void refresh_loop(const struct ir *ir, struct value *loop)
{
    const struct index *index = loop->index;
    int64_t steps = ir_size(ir, index->size);

    if (index->along)
        steps = MIN(steps, ir_entries(ir, index->along->pattern));
    loop->work +=
        (double)steps * (value_own_work(loop) + loop->operands[0]->work) - loop->operands[0]->work;
    loop->needs &= ~(NEEDS_INDEX(index->depth) | NEEDS_ENTRY(index->depth));
    loop->has_loop = loop->has_array = true;
}

struct value *value_refresh(const struct ir *ir, struct value *value)
{
    value->needs = 0;
    if (value->kind == VALUE_INDEX)
        value->needs = NEEDS_INDEX(value->index->depth);
    if (value->kind == VALUE_ENTRY)
        value->needs = NEEDS_ENTRY(value->index->depth);
    value->may_fail = value->check;
    value->has_loop = false;
    value->has_array = value->kind >= VALUE_ELEMENT;
    value->work = value_own_work(value);
    for (int i = 0; i < value->operand_count; i++) {
        const struct value *operand = value->operands[i];

        value->needs |= operand->needs;
        value->may_fail |= operand->may_fail;
        value->has_loop |= operand->has_loop;
        value->has_array |= operand->has_array;
        value->work += operand->work;
    }
    if (value->kind == VALUE_LOOP)
        refresh_loop(ir, value);
    return value;
}

struct value *ir_value(struct ir *ir, const struct value *model)
{
    struct value *value = NEW(ir->context, struct value, 1);

    if (ir->value_count++ == HSP_IR_VALUES)
        context_fail(ir->context, ir->place,
                     "the program is too large: it comes to over %d operations", HSP_IR_VALUES);
    *value = *model;
    for (value->operand_count = 0; value->operand_count < (int)COUNT_OF(value->operands) &&
                                   value->operands[value->operand_count];)
        value->operand_count++;
    return value_refresh(ir, value);
}

struct value *ir_element(struct ir *ir, struct variable *variable, const struct domain *domain)
{
    struct value element = {domain->rank ? VALUE_ELEMENT : VALUE_SCALAR, .variable = variable};

    if (domain_entries(domain))
        return VALUE(ir, VALUE_ENTRY, .variable = variable, .index = domain_entries(domain));
    for (int i = 0; i < domain->rank; i++)
        element.operands[i] = VALUE(ir, VALUE_INDEX, .index = domain->indices[i]);
    return ir_value(ir, &element);
}

bool value_is_own_element(const struct value *value, const struct domain *domain)
{
    if (value->kind == VALUE_ENTRY)
        return !value->index->is_transposed && value->index == domain_entries(domain);
    if (value->kind != VALUE_ELEMENT || value->operand_count != domain->rank ||
        domain_entries(domain))
        return false;
    for (int i = 0; i < domain->rank; i++)
        if (value->operands[i]->kind != VALUE_INDEX ||
            value->operands[i]->index != domain->indices[i])
            return false;
    return true;
}

bool value_skips(const struct value *value, int operand)
{
    return operand > 0 && value->kind == VALUE_OPERATION &&
           (value->operation == DO_AND || value->operation == DO_OR ||
            value->operation == DO_CHOOSE);
}

void listing_append(struct listing *listing, struct instruction *instruction)
{
    instruction->next = NULL;
    *(listing->last ? &listing->last->next : &listing->first) = instruction;
    listing->last = instruction;
}

struct instruction *ir_emit(struct ir *ir, const struct instruction *model)
{
    struct instruction *instruction = NEW(ir->context, struct instruction, 1);

    *instruction = *model;
    instruction->place = ir->place;
    listing_append(&ir->code, instruction);
    return instruction;
}

int ir_check(struct ir *ir, enum check_kind kind, struct place place, const char *text,
             const struct size *size)
{
    struct check *check = NEW(ir->context, struct check, 1);

    *check = (struct check){kind,      place, text, size, ir->checks ? ir->checks->number + 1 : 1,
                            ir->checks};
    ir->checks = check;
    return check->number;
}

double operation_identity(enum operation operation)
{
    return operation == DO_ADD ? 0 : operation == DO_MIN ? INFINITY : -INFINITY;
}
