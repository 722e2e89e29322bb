/* From checked syntax to the intermediate form. */
#include "scheduler/plans/sparse/ir.h"

#include <inttypes.h>

#define FLOAT32_WHOLE_NUMBERS (1 << 24) /* it holds all up to here */

struct lowering {
    struct ir *ir;
    struct index *scope[HSP_INDICES];  /* by their binders' depths */
    struct variable *flags[HSP_NAMES]; /* whether each watched symbol has been assigned */
    const struct domain *domain;       /* of the statement */
    struct index *stored;              /* along the innermost reduction's sparse operand */
    bool is_condition;
    int loop_depth, loop_end;
};

static struct value *lower_value(struct lowering *lowering, const struct node *node);

static struct value *number(struct ir *ir, double value)
{
    return VALUE(ir, VALUE_NUMBER, .number = value);
}

static struct value *lower_name(struct lowering *lowering, const struct node *node)
{
    struct ir *ir = lowering->ir;

    if (!node->binder && node->symbol->role == ROLE_SIZE)
        return VALUE(ir, VALUE_SIZE, .size = node->symbol->sizes[0]);
    if (!node->binder)
        return VALUE(ir, VALUE_SCALAR, .variable = ir->of_symbol[node->symbol->number]);

    struct index *index = lowering->scope[node->binder->depth];
    int64_t last = ir_size(ir, index->size) - 1;
    if (ir->facts->dtype == DTYPE_FLOAT32 && last > FLOAT32_WHOLE_NUMBERS) {
        context_advise(ir->context, "give an input as float64");
        context_fail(ir->context, node->place,
                     "the index '%s' is used as a number and runs to %" PRId64
                     ", but float32 holds whole numbers exactly only up to %d",
                     node->name.word->text, last, FLOAT32_WHOLE_NUMBERS);
    }
    return VALUE(ir, VALUE_INDEX, .index = index);
}

static struct value *lower_subscript(struct lowering *lowering, const struct node *access,
                                     int dimension)
{
    const struct node *node = access->children[dimension];
    struct ir *ir = lowering->ir;

    if (node->binder)
        return VALUE(ir, VALUE_INDEX, .index = lowering->scope[node->binder->depth]);

    const struct size *size = size_resolve(access->symbol->sizes[dimension]);
    struct value *value = lower_value(lowering, node);
    return VALUE(ir, VALUE_SUBSCRIPT, .size = size, .operands = {value},
                 .check =
                     ir_check(ir, CHECK_SUBSCRIPT, node->place, access->name.word->text, size));
}

/* Which of an access's subscripts picks its pattern's row. */
static int row_dimension(const struct node *access)
{
    return access->symbol->is_transposed;
}

/* Whether the access is to the very entry that the statement assigns. */
static bool is_assigned_entry(const struct lowering *lowering, const struct node *access)
{
    const struct index *entries = lowering->domain ? domain_entries(lowering->domain) : NULL;
    const struct binder *row = access->children[row_dimension(access)]->binder;
    const struct binder *column = access->children[!row_dimension(access)]->binder;

    return entries && entries->along->pattern == access->symbol->pattern && row && column &&
           lowering->scope[row->depth] == lowering->domain->indices[0] &&
           lowering->scope[column->depth] == entries;
}

static struct value *lower_lookup(struct lowering *lowering, const struct node *access,
                                  enum value_kind kind)
{
    struct value *row = lower_subscript(lowering, access, row_dimension(access));
    struct value *column = lower_subscript(lowering, access, !row_dimension(access));

    return VALUE(lowering->ir, kind, .variable = lowering->ir->of_symbol[access->symbol->number],
                 .operands = {row, column});
}

static struct value *lower_access(struct lowering *lowering, const struct node *node)
{
    struct ir *ir = lowering->ir;
    struct value value = {VALUE_ELEMENT, .variable = ir->of_symbol[node->symbol->number]};

    if (node->symbol->type != TYPE_SPARSE) {
        for (int i = 0; i < node->child_count; i++)
            value.operands[i] = lower_subscript(lowering, node, i);
        return ir_value(ir, &value);
    }
    if (node->is_pattern)
        return node->restricts ? number(ir, 1) : lower_lookup(lowering, node, VALUE_STORED);
    if (node->restricts && lowering->stored)
        return VALUE(ir, VALUE_ENTRY, .variable = value.variable, .index = lowering->stored);
    if (is_assigned_entry(lowering, node))
        return ir_element(ir, value.variable, lowering->domain);
    if (node->symbol->role == ROLE_INPUT && node->children[0]->binder &&
        node->children[0]->binder == node->children[1]->binder)
        return VALUE(ir, VALUE_DIAGONAL, .variable = value.variable,
                     .operands = {lower_subscript(lowering, node, 0)});
    return lower_lookup(lowering, node, VALUE_LOOKUP);
}

static bool gives_truth(enum operation operation)
{
    return operation_compares(operation) || operation == DO_AND || operation == DO_OR ||
           operation == DO_NOT;
}

/* A value that is compared with another, or with 0 for its truth. */
static struct value *lower_compared(struct lowering *lowering, const struct node *node)
{
    struct value *value = lower_value(lowering, node);
    struct ir *ir = lowering->ir;

    if (!lowering->is_condition || value->kind == VALUE_NUMBER || value->kind == VALUE_SIZE ||
        value->kind == VALUE_INDEX ||
        (value->kind == VALUE_OPERATION && gives_truth(value->operation)))
        return value;
    return VALUE(ir, VALUE_VALID, .operands = {value},
                 .check = ir_check(ir, CHECK_NAN, node->place, NULL, NULL));
}

static struct value *lower_operation(struct lowering *lowering, const struct node *node)
{
    struct value value = {VALUE_OPERATION, node->operation, .number = 0};

    for (int i = 0; i < node->child_count; i++)
        value.operands[i] = gives_truth(node->operation) || (node->operation == DO_CHOOSE && i == 0)
                                ? lower_compared(lowering, node->children[i])
                                : lower_value(lowering, node->children[i]);
    return ir_value(lowering->ir, &value);
}

static struct index *open_index(struct lowering *lowering, const struct binder *binder)
{
    struct index *index = NEW(lowering->ir->context, struct index, 1);

    *index = (struct index){ir_name(lowering->ir, binder->name.word->text),
                            size_resolve(binder->size), .depth = binder->depth};
    return lowering->scope[binder->depth] = index;
}

/* Makes one of the reduction's indices run along its sparse operand, if it can. Gives that row. */
static struct value *choose_row(struct lowering *lowering, const struct node *reduction)
{
    const struct node *access = reduction->restriction;

    for (int is_transposed = 0; is_transposed <= 1; is_transposed++) {
        int dimension = row_dimension(access) != is_transposed;
        const struct binder *column = access->children[!dimension]->binder;

        if (!column || column->depth < reduction->own[0].depth)
            continue;

        struct value *row = lower_subscript(lowering, access, dimension);
        if (row->needs & NEEDS_INDEX(column->depth))
            continue;
        lowering->stored = lowering->scope[column->depth];
        lowering->stored->along = lowering->ir->of_symbol[access->symbol->number];
        lowering->stored->is_transposed = is_transposed;
        return row;
    }
    return NULL;
}

static struct value *only_if(struct ir *ir, struct value *condition, struct value *term,
                             enum operation operation)
{
    return VALUE(ir, VALUE_OPERATION, DO_CHOOSE,
                 .operands = {condition, term, number(ir, operation_identity(operation))});
}

/* Loops over the reduction's dense indices that are among `wanted`. */
static struct value *add_loops(struct lowering *lowering, const struct node *reduction,
                               struct value *term, uint32_t wanted)
{
    for (int i = reduction->own_count - 1; i >= 0; i--) {
        struct index *index = lowering->scope[reduction->own[i].depth];

        if (!index->along && (wanted & NEEDS_INDEX(index->depth)))
            term = VALUE(lowering->ir, VALUE_LOOP, reduction->operation, .index = index,
                         .operands = {term});
    }
    return term;
}

/* The loops that its sparse operand depends on go outside the test of that, and the rest inside. */
static struct value *lower_reduction(struct lowering *lowering, const struct node *node)
{
    struct index *outer = lowering->stored;
    struct value *row = NULL, *is_stored = NULL;
    struct ir *ir = lowering->ir;

    for (int i = 0; i < node->own_count; i++)
        open_index(lowering, &node->own[i]);
    lowering->stored = NULL;
    if (node->restriction && !is_assigned_entry(lowering, node->restriction) &&
        !(row = choose_row(lowering, node)))
        is_stored = lower_lookup(lowering, node->restriction, VALUE_STORED);

    struct value *term = lower_value(lowering, node->children[0]);
    if (node->child_count == 2 && !(node->children[1]->is_pattern && node->children[1]->restricts))
        term = only_if(ir, lower_compared(lowering, node->children[1]), term, node->operation);

    uint32_t outside = row ? row->needs : is_stored ? is_stored->needs : 0;
    term = add_loops(lowering, node, term, ~outside);
    if (row)
        term = VALUE(ir, VALUE_LOOP, node->operation, .index = lowering->stored,
                     .operands = {term, row});
    if (is_stored)
        term = only_if(ir, is_stored, term, node->operation);
    lowering->stored = outer;
    return add_loops(lowering, node, term, outside);
}

static struct value *lower_value(struct lowering *lowering, const struct node *node)
{
    switch (node->kind) {
    case NODE_NUMBER:
        return number(lowering->ir, node->number);
    case NODE_NAME:
        return lower_name(lowering, node);
    case NODE_ACCESS:
        return lower_access(lowering, node);
    case NODE_OPERATION:
        return lower_operation(lowering, node);
    default:
        return lower_reduction(lowering, node);
    }
}

static void lower_assignment(struct lowering *lowering, const struct statement *statement)
{
    const struct symbol *symbol = statement->target->symbol;
    struct ir *ir = lowering->ir;
    struct variable *target = ir->of_symbol[symbol->number];
    struct domain domain = {.rank = type_rank(symbol->type)};

    for (int i = 0; i < domain.rank; i++)
        domain.indices[i != symbol->is_transposed] = open_index(lowering, &statement->left[i]);
    if (symbol->type == TYPE_SPARSE)
        lowering->scope[!symbol->is_transposed]->along = target;
    lowering->domain = &domain;
    EMIT(ir, domain.rank ? IR_MAP : IR_SET, .target = target, .domain = domain,
         .value = lower_value(lowering, statement->value));
    lowering->domain = NULL;
    if (symbol->is_watched)
        EMIT(ir, IR_SET, .target = lowering->flags[symbol->number], .value = number(ir, 1));
}

static void lower_doubts(struct lowering *lowering, const struct doubt *doubt)
{
    struct ir *ir = lowering->ir;

    for (; doubt; doubt = doubt->next)
        EMIT(ir, IR_REQUIRE,
             .value = VALUE(ir, VALUE_SCALAR, .variable = lowering->flags[doubt->symbol->number]),
             .check =
                 ir_check(ir, CHECK_ASSIGNED, doubt->place, doubt->symbol->name.word->text, NULL));
}

static void lower_condition(struct lowering *lowering, const struct node *node, int otherwise)
{
    lowering->is_condition = true;
    EMIT(lowering->ir, IR_UNLESS, .value = lower_compared(lowering, node), .label = otherwise);
    lowering->is_condition = false;
}

static void lower_statements(struct lowering *lowering, const struct statement *statement);

static void lower_if(struct lowering *lowering, const struct statement *statement)
{
    struct ir *ir = lowering->ir;
    int otherwise = ir_label(ir), end = statement->otherwise ? ir_label(ir) : otherwise;

    lower_condition(lowering, statement->value, otherwise);
    lower_statements(lowering, statement->body);
    if (statement->otherwise) {
        EMIT(ir, IR_JUMP, .label = end);
        EMIT(ir, IR_LABEL, .label = otherwise);
        lower_statements(lowering, statement->otherwise);
    }
    EMIT(ir, IR_LABEL, .label = end);
}

static void lower_loop(struct lowering *lowering, const struct statement *statement)
{
    struct ir *ir = lowering->ir;
    int top = ir_label(ir), end = ir_label(ir), outer_end = lowering->loop_end;
    int depth = lowering->loop_depth++, limit = 0;
    struct value *turns = lower_value(lowering, statement->turns);

    ir->stage_count += depth == 0;
    EMIT(ir, IR_COUNT, .value = turns, .depth = depth,
         .check = ir_check(ir, CHECK_COUNT, statement->turns->place, NULL, NULL));
    EMIT(ir, IR_TOP, .label = top);
    if (statement->kind == STATEMENT_WHILE) {
        lower_condition(lowering, statement->value, end);
        limit = ir_check(ir, CHECK_LIMIT, statement->place, NULL, NULL);
    }
    EMIT(ir, IR_TURN, .label = end, .depth = depth, .check = limit);
    lowering->loop_end = end;
    lower_statements(lowering, statement->body);
    lowering->loop_end = outer_end;
    lowering->loop_depth--;
    EMIT(ir, IR_AGAIN, .label = top);
    EMIT(ir, IR_LABEL, .label = end);
}

static void lower_statements(struct lowering *lowering, const struct statement *statement)
{
    struct ir *ir = lowering->ir;

    for (; statement; statement = statement->next) {
        ir->place = statement->place;
        lower_doubts(lowering, statement->doubts);
        switch (statement->kind) {
        case STATEMENT_ASSIGN:
            lower_assignment(lowering, statement);
            break;
        case STATEMENT_IF:
            lower_if(lowering, statement);
            break;
        case STATEMENT_REPEAT:
        case STATEMENT_WHILE:
            lower_loop(lowering, statement);
            break;
        case STATEMENT_BREAK:
            EMIT(ir, IR_JUMP, .label = lowering->loop_end);
            break;
        case STATEMENT_FAIL:
            EMIT(ir, IR_REQUIRE, .value = number(ir, 0),
                 .check = ir_check(ir, CHECK_FAIL, statement->place, statement->text, NULL));
        }
    }
}

static void declare(struct lowering *lowering, const struct symbol *symbol)
{
    struct ir *ir = lowering->ir;
    struct variable model = {.type = symbol->type, .pattern = symbol->pattern, .symbol = symbol};

    /* One that lost its name to a later one is as good as a temporary. */
    if (symbol->name.word->symbol == symbol)
        model.name = ir_name(ir, symbol->name.word->text);
    for (int i = 0; i < type_rank(symbol->type); i++)
        model.sizes[i] = size_resolve(symbol->sizes[i]);
    ir->of_symbol[symbol->number] = ir_variable(ir, &model);
    if (symbol->is_watched)
        lowering->flags[symbol->number] = ir_temporary(ir, &(struct domain){0});
}

/* An output whose pattern is transposed gets its values put in that order. */
static struct variable *lower_result(struct ir *ir, const struct symbol *symbol)
{
    struct variable *variable = ir->of_symbol[symbol->number];

    if (!symbol->is_transposed)
        return variable;

    struct index *indices = NEW(ir->context, struct index, 2);
    struct domain domain = {2, {&indices[0], &indices[1]}};
    indices[0] = (struct index){.size = variable->sizes[0]};
    indices[1] = (struct index){NULL, variable->sizes[1], 1, variable, .is_transposed = true};
    ir->place = symbol->name.place;
    return EMIT(ir, IR_MAP, .target = ir_temporary(ir, &domain), .domain = domain,
                .value = ir_element(ir, variable, &domain))
        ->target;
}

struct ir *ir_lower(struct context *context, const struct syntax *syntax, const struct facts *facts)
{
    struct ir *ir = NEW(context, struct ir, 1);
    struct lowering lowering = {.ir = ir};

    ir->context = context;
    ir->syntax = syntax;
    ir->facts = facts;
    for (int i = 0; i < syntax->symbol_count; i++)
        if (syntax->symbols[i]->role != ROLE_SIZE)
            declare(&lowering, syntax->symbols[i]);
    lower_statements(&lowering, syntax->statements);
    lower_doubts(&lowering, syntax->doubts);
    for (int i = 0; i < syntax->symbol_count; i++) {
        if (syntax->symbols[i]->role == ROLE_OUTPUT) {
            ir->results[i] = lower_result(ir, syntax->symbols[i]);
            ir->results[i]->is_loaded = true;
        }
    }
    return ir;
}
