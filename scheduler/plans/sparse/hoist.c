/*
 * The optimiser's first half: gives a reduction a statement of its own where it would otherwise be
 * computed again and again, or by one work-item.
 *
 * Afterwards scalar instructions touch no array, a map reads no element of its target but the one
 * that it writes, and a product is the only loop of its instruction. What may fail is never moved
 * out of a place that is evaluated only sometimes.
 */
#include "scheduler/plans/sparse/ir.h"

/* A traversal repeats the text of its term many times, and cannot stop within a unit of rows. */
#define PRODUCT_TERM_WORK 256

struct hoister {
    struct ir *ir;
    int devices;
};

/* Where a value stands. */
struct surroundings {
    struct index *scope[HSP_INDICES];
    int bound; /* how many indices are */
    bool is_skippable;
};

static void hoist_instruction(struct hoister *hoister, struct instruction instruction);

static struct value *assign_temporary(struct hoister *hoister, struct instruction instruction)
{
    static const struct domain point;
    const struct domain *domain = instruction.kind == IR_MAP ? &instruction.domain : &point;

    instruction.target = ir_temporary(hoister->ir, domain);
    hoist_instruction(hoister, instruction);
    return ir_element(hoister->ir, instruction.target, domain);
}

static bool is_dense_loop(const struct value *value)
{
    return value->kind == VALUE_LOOP && !value->index->along;
}

/* For a value without free indices. A point's one value is its own minimum, even if it is -0. */
static struct value *hoist_closed(struct hoister *hoister, struct value *value)
{
    struct instruction fold = {.kind = IR_FOLD, .value = value, .operation = DO_MIN};

    if (is_dense_loop(value))
        fold.operation = value->operation;
    while (fold.domain.rank < 2 && is_dense_loop(fold.value) &&
           fold.value->operation == fold.operation) {
        fold.domain.indices[fold.domain.rank++] = fold.value->index;
        fold.value = fold.value->operands[0];
    }
    return assign_temporary(hoister, fold);
}

/* For a value that needs only that index. The map runs over all of its size. */
static struct value *hoist_vector(struct hoister *hoister, struct value *value, struct index *index)
{
    return assign_temporary(
        hoister, (struct instruction){.kind = IR_MAP, .value = value, .domain = {1, {index}}});
}

static struct index *only_index(const struct value *value, const struct surroundings *around)
{
    for (int depth = 0; depth < HSP_INDICES; depth++)
        if (value->needs == NEEDS_INDEX(depth))
            return around->scope[depth];
    return NULL;
}

static void enter_index(struct surroundings *around, struct index *index, bool is_along)
{
    around->scope[index->depth] = index;
    around->bound++;
    around->is_skippable |= is_along;
}

static struct value *hoist_within(struct hoister *hoister, struct value *value,
                                  const struct surroundings *around, bool is_root)
{
    if (!value->has_loop)
        return value;
    if (value->kind == VALUE_LOOP && !(value->may_fail && around->is_skippable)) {
        if (!value->needs && !is_root)
            return hoist_closed(hoister, value);
        if (around->bound > 1 && only_index(value, around))
            return hoist_vector(hoister, value, only_index(value, around));
    }
    for (int i = 0; i < value->operand_count; i++) {
        struct surroundings inside = *around;

        inside.is_skippable |= value_skips(value, i);
        if (value->kind == VALUE_LOOP && i == 0)
            enter_index(&inside, value->index, value->index->along);
        value->operands[i] = hoist_within(hoister, value->operands[i], &inside, false);
    }
    return value_refresh(hoister->ir, value);
}

/* Products */

static bool is_product(const struct value *value, const struct domain *domain, bool is_skippable)
{
    return value->kind == VALUE_LOOP && value->index->along && domain->rank == 1 &&
           value->operands[1]->kind == VALUE_INDEX &&
           value->operands[1]->index == domain->indices[0] &&
           value->operands[0]->work <= PRODUCT_TERM_WORK && !(value->may_fail && is_skippable);
}

static bool is_shared(const struct hoister *hoister, const struct value *product)
{
    const struct ir *ir = hoister->ir;

    return hoister->devices > 1 &&
           (product->index->along->pattern->devices > 1 || ir->syntax->devices == 0) &&
           ir_size(ir, product->operands[1]->index->size) >= hoister->devices;
}

static int count_outer_loops(const struct value *value)
{
    int count = 0;

    if (value->kind == VALUE_LOOP)
        return 1;
    for (int i = 0; value->has_loop && i < value->operand_count; i++)
        count += count_outer_loops(value->operands[i]);
    return count;
}

static struct value *separate_products(struct hoister *hoister, struct instruction *instruction,
                                       struct value *value, bool is_alone, bool is_skippable)
{
    struct ir *ir = hoister->ir;

    if (is_product(value, &instruction->domain, is_skippable)) {
        if (is_alone && !is_shared(hoister, value))
            return instruction->product = value;

        struct variable *target = ir_temporary(ir, &instruction->domain);
        EMIT(ir, IR_MAP, .target = target, .value = value, .domain = instruction->domain,
             .product = value, .is_shared = is_shared(hoister, value));
        return ir_element(ir, target, &instruction->domain);
    }
    if (!value->has_loop || value->kind == VALUE_LOOP)
        return value;
    for (int i = 0; i < value->operand_count; i++)
        value->operands[i] = separate_products(hoister, instruction, value->operands[i], is_alone,
                                               is_skippable || value_skips(value, i));
    return value_refresh(ir, value);
}

/* Instructions */

static bool gathers_target(const struct instruction *map, const struct value *value, bool is_looped)
{
    if (value->variable == map->target && value->kind != VALUE_STORED &&
        (is_looped || !value_is_own_element(value, &map->domain)))
        return true;
    for (int i = 0; value->has_array && i < value->operand_count; i++)
        if (gathers_target(map, value->operands[i], is_looped || value->kind == VALUE_LOOP))
            return true;
    return false;
}

static void hoist_array_instruction(struct hoister *hoister, struct instruction instruction)
{
    const struct domain *domain = &instruction.domain;
    struct surroundings around = {0};
    struct ir *ir = hoister->ir;

    for (int i = 0; i < domain->rank; i++)
        enter_index(&around, domain->indices[i], domain_entries(domain));
    instruction.value = hoist_within(hoister, instruction.value, &around, domain->rank == 0);
    instruction.value = separate_products(hoister, &instruction, instruction.value,
                                          count_outer_loops(instruction.value) == 1, false);
    if (instruction.kind == IR_MAP && gathers_target(&instruction, instruction.value, false)) {
        struct variable *target = instruction.target;

        instruction.target = ir_temporary(ir, domain);
        ir_emit(ir, &instruction);
        EMIT(ir, IR_MAP, .target = target, .domain = *domain,
             .value = ir_element(ir, instruction.target, domain));
        return;
    }
    ir_emit(ir, &instruction);
}

static bool skips_passes_that_may_fail(const struct value *value)
{
    for (int i = 0; i < value->operand_count; i++)
        if (value_skips(value, i) && value->operands[i]->has_array && value->operands[i]->may_fail)
            return true;
    return false;
}

/* Turns `?:`, `and` or `or` into jumps. */
static struct value *branch(struct hoister *hoister, const struct value *value)
{
    struct ir *ir = hoister->ir;
    struct value *then = value->operands[1], *otherwise = value->operands[2];
    struct variable *result = ir_temporary(ir, &(struct domain){0});
    int middle = ir_label(ir), end = ir_label(ir);

    if (value->operation != DO_CHOOSE) {
        struct value *truth =
            VALUE(ir, VALUE_OPERATION, DO_UNEQUAL, .operands = {then, VALUE(ir, .number = 0)});

        then = value->operation == DO_AND ? truth : VALUE(ir, .number = 1);
        otherwise = value->operation == DO_AND ? VALUE(ir, .number = 0) : truth;
    }
    hoist_instruction(
        hoister,
        (struct instruction){.kind = IR_UNLESS, .value = value->operands[0], .label = middle});
    hoist_instruction(hoister,
                      (struct instruction){.kind = IR_SET, .target = result, .value = then});
    EMIT(ir, IR_JUMP, .label = end);
    EMIT(ir, IR_LABEL, .label = middle);
    hoist_instruction(hoister,
                      (struct instruction){.kind = IR_SET, .target = result, .value = otherwise});
    EMIT(ir, IR_LABEL, .label = end);
    return VALUE(ir, VALUE_SCALAR, .variable = result);
}

static struct value *hoist_arrays(struct hoister *hoister, struct value *value)
{
    if (!value->has_array)
        return value;
    if (value->kind >= VALUE_LOOP)
        return hoist_closed(hoister, value);
    if (skips_passes_that_may_fail(value))
        return branch(hoister, value);
    for (int i = 0; i < value->operand_count; i++)
        value->operands[i] = hoist_arrays(hoister, value->operands[i]);
    return value_refresh(hoister->ir, value);
}

static void hoist_instruction(struct hoister *hoister, struct instruction instruction)
{
    if (instruction.kind == IR_MAP || instruction.kind == IR_FOLD) {
        hoist_array_instruction(hoister, instruction);
        return;
    }
    if (instruction.value)
        instruction.value = hoist_arrays(hoister, instruction.value);
    ir_emit(hoister->ir, &instruction);
}

void ir_hoist(struct ir *ir, int devices)
{
    struct hoister hoister = {ir, devices};
    const struct instruction *instruction = ir->code.first;

    for (ir->code = (struct listing){0}; instruction; instruction = instruction->next) {
        ir->place = instruction->place;
        hoist_instruction(&hoister, *instruction);
    }
}
