/* Declarations, the types of locals, and what is assigned where. */
#include "scheduler/plans/sparse/checker.h"

#include <math.h>
#include <string.h>

static struct symbol *add_symbol(struct checker *checker, struct name name, enum role role,
                                 enum type type)
{
    struct syntax *syntax = checker->syntax;
    struct symbol *symbol = NEW(checker->context, struct symbol, 1);

    if (syntax->symbol_count == HSP_NAMES)
        context_fail(checker->context, name.place, "a program has at most %d variables", HSP_NAMES);
    *symbol = (struct symbol){name, role, type, .number = syntax->symbol_count};
    checker->known[symbol->number] =
        role == ROLE_OUTPUT || role == ROLE_LOCAL ? UNASSIGNED : ASSIGNED;
    return syntax->symbols[syntax->symbol_count++] = name.word->symbol = symbol;
}

static struct size *add_size(struct checker *checker, const struct node *node, const char *name,
                             int64_t literal)
{
    struct syntax *syntax = checker->syntax;
    struct size *size = NEW(checker->context, struct size, 1);

    if (syntax->size_count == HSP_NAMES)
        context_fail(checker->context, node->place, "a program has at most %d sizes", HSP_NAMES);
    *size = (struct size){name, literal, .number = syntax->size_count};
    return syntax->sizes[syntax->size_count++] = size;
}

static struct size *literal_size(struct checker *checker, const struct node *node)
{
    if (node->kind != NODE_NUMBER || node->number != floor(node->number) ||
        node->number > INT32_MAX)
        context_fail(checker->context, node->place, "a size is a name, or a whole number up to %d",
                     INT32_MAX);

    int64_t literal = (int64_t)node->number;
    for (int i = 0; i < checker->syntax->size_count; i++)
        if (checker->syntax->sizes[i]->literal == literal)
            return checker->syntax->sizes[i];
    return add_size(checker, node, context_format(checker->context, "%d", (int)literal), literal);
}

static struct size *declare_size(struct checker *checker, const struct node *node, enum role role)
{
    if (node->kind != NODE_NAME)
        return literal_size(checker, node);

    const char *name = node->name.word->text;
    struct symbol *symbol = node->name.word->symbol;
    if (symbol && symbol->role != ROLE_SIZE) {
        context_advise(checker->context, "a size is a number, or a name in an input's type");
        context_fail(checker->context, node->place, "'%s' is %s, not a size", name,
                     symbol_role_name(symbol));
    }
    if (!symbol && role != ROLE_INPUT) {
        context_advise(checker->context, "use a size from an input's type, or a number");
        context_fail(checker->context, node->place, "unknown size '%s': no input binds it", name);
    }
    if (!symbol) {
        symbol = add_symbol(checker, node->name, ROLE_SIZE, TYPE_SCALAR);
        symbol->sizes[0] = add_size(checker, node, name, -1);
    }
    return symbol->sizes[0];
}

/* Whether it is arithmetic on numbers alone. */
static bool evaluate(const struct node *node, double *value)
{
    double operands[3] = {0};

    *value = node->number;
    if (node->kind != NODE_OPERATION)
        return node->kind == NODE_NUMBER;
    for (int i = 0; i < node->child_count; i++)
        if (!evaluate(node->children[i], &operands[i]))
            return false;
    switch (node->operation) {
    case DO_ADD:
        *value = operands[0] + operands[1];
        return true;
    case DO_SUBTRACT:
        *value = operands[0] - operands[1];
        return true;
    case DO_MULTIPLY:
        *value = operands[0] * operands[1];
        return true;
    case DO_DIVIDE:
        *value = operands[0] / operands[1];
        return true;
    case DO_NEGATE:
        *value = -operands[0];
        return true;
    default:
        return false;
    }
}

static void declare(struct checker *checker, const struct declaration *declaration)
{
    struct name name = declaration->name;

    if (name.word->symbol) {
        context_advise(checker->context, "choose another name for one of them");
        context_fail(checker->context, name.place, "'%s' is already declared as %s, in line %d",
                     name.word->text, symbol_role_name(name.word->symbol),
                     name.word->symbol->name.place.line);
    }

    struct symbol *symbol = add_symbol(checker, name, declaration->role, declaration->type);
    if (symbol->role == ROLE_INPUT && symbol->type == TYPE_SPARSE)
        symbol->pattern = symbol;
    symbol->has_default = declaration->value;
    if (declaration->value && !evaluate(declaration->value, &symbol->default_value)) {
        context_advise(checker->context, "compute anything else in an assignment");
        context_fail(checker->context, declaration->value->place,
                     "a param's default is made of numbers and + - * /");
    }
}

static void declare_sizes(struct checker *checker, enum role role)
{
    for (struct declaration *each = checker->syntax->declarations; each; each = each->next)
        for (int i = 0; each->role == role && i < type_rank(each->type); i++)
            each->name.word->symbol->sizes[i] = declare_size(checker, each->sizes[i], role);
}

static void bind_left_side(struct checker *checker, struct statement *statement)
{
    struct node *target = statement->target;

    statement->left = NEW(checker->context, struct binder, 2);
    for (int i = 0; i < target->child_count; i++) {
        struct node *subscript = target->children[i];

        if (subscript->kind != NODE_NAME || subscript->name.word->symbol ||
            subscript->name.word->binder || subscript->name.word == target->name.word) {
            context_advise(checker->context,
                           "a statement assigns a whole array; pick elements on the right, as in "
                           "x[i] = i == k ? 1 : x[i]");
            context_fail(checker->context, subscript->place,
                         "a subscript on the left must be an index of its own, and '%s' is not",
                         context_quote(checker->context, subscript->place));
        }
        subscript->binder = &statement->left[i];
        checker_bind(checker, subscript->binder, subscript->name);
        if (target->symbol)
            check_subscript_size(checker, target, i);
    }
}

/* Whether an access by the two indices of the left side reads its pattern transposed. */
static bool crosses_pattern(const struct node *access)
{
    return access->symbol->is_transposed != (access->children[0]->binder->depth == 1);
}

static bool has_both_left_indices(const struct node *access)
{
    const struct binder *row = access->children[0]->binder, *column = access->children[1]->binder;

    return row && column && row->depth + column->depth == 1;
}

/* The sparse operand whose pattern the result has. `found` is the one so far, or NULL. */
static const struct node *find_pattern(struct checker *checker, const struct node *node,
                                       const struct node *found)
{
    if (node->kind == NODE_ACCESS && node->symbol->type == TYPE_SPARSE &&
        has_both_left_indices(node)) {
        if (found && (found->symbol->pattern != node->symbol->pattern ||
                      crosses_pattern(found) != crosses_pattern(node))) {
            context_advise(checker->context, "for a dense result, assign to a matrix output");
            context_fail(checker->context, node->place,
                         "a sparse result has one pattern, but %s and %s differ in theirs",
                         context_quote(checker->context, found->place),
                         context_quote(checker->context, node->place));
        }
        return node;
    }
    for (int i = 0; i < node->child_count; i++)
        found = find_pattern(checker, node->children[i], found);
    return found;
}

/* Outside all blocks, a sparse variable that takes another pattern is simply a new variable. */
static struct symbol *change_pattern(struct checker *checker, const struct node *target)
{
    struct symbol *old = target->symbol;

    if (checker->blocks > 0) {
        context_advise(checker->context, "assign this to another name");
        context_fail(checker->context, target->place, "'%s' cannot change its pattern in a block",
                     old->name.word->text);
    }

    struct symbol *symbol = add_symbol(checker, old->name, old->role, TYPE_SPARSE);
    memcpy(symbol->sizes, old->sizes, sizeof symbol->sizes);
    old->role = ROLE_LOCAL;
    return symbol;
}

static void take_pattern(struct checker *checker, struct node *target, const struct node *operand)
{
    if (!operand) {
        context_advise(checker->context, "multiply by a sparse operand with the same two indices, "
                                         "or declare it as a matrix");
        context_fail(checker->context, target->place,
                     "'%s' is sparse, but no sparse operand on the right gives it a pattern",
                     target->name.word->text);
    }
    if (target->symbol->pattern && (target->symbol->pattern != operand->symbol->pattern ||
                                    target->symbol->is_transposed != crosses_pattern(operand)))
        target->symbol = change_pattern(checker, target);
    target->symbol->pattern = operand->symbol->pattern;
    target->symbol->is_transposed = crosses_pattern(operand);
}

static void check_assignment(struct checker *checker, struct statement *statement)
{
    struct node *target = statement->target;
    struct symbol *symbol = target->symbol = target->name.word->symbol;
    const struct node *operand = NULL;
    int rank = target->child_count;

    if (symbol && symbol->role != ROLE_OUTPUT && symbol->role != ROLE_LOCAL) {
        context_advise(checker->context, "copy it to a variable with another name");
        context_fail(checker->context, target->name.place, "'%s' is %s, so it cannot be assigned",
                     target->name.word->text, symbol_role_name(symbol));
    }
    if (symbol)
        check_rank(checker, target);
    bind_left_side(checker, statement);
    check_expression(checker, statement->value);
    checker_unbind(checker, rank);

    if (rank == 2 && (!symbol || symbol->type == TYPE_SPARSE))
        operand = find_pattern(checker, statement->value, NULL);
    if (!symbol) {
        enum type dense = rank == 0 ? TYPE_SCALAR : rank == 1 ? TYPE_VECTOR : TYPE_MATRIX;

        target->symbol =
            add_symbol(checker, target->name, ROLE_LOCAL, operand ? TYPE_SPARSE : dense);
        for (int i = 0; i < rank; i++)
            target->symbol->sizes[i] = statement->left[i].size;
    }
    if (target->symbol->type == TYPE_SPARSE)
        take_pattern(checker, target, operand);
    target->symbol->last_assignment = checker->statement_number;
    checker->known[target->symbol->number] = ASSIGNED;
}

static void check_statements(struct checker *checker, struct statement *statement);

static void check_block(struct checker *checker, struct statement *first)
{
    checker->blocks++;
    check_statements(checker, first);
    checker->blocks--;
}

static void check_if(struct checker *checker, struct statement *statement)
{
    unsigned char before[HSP_NAMES], after_body[HSP_NAMES];

    check_expression(checker, statement->value);
    memcpy(before, checker->known, sizeof before);
    check_block(checker, statement->body);
    memcpy(after_body, checker->known, sizeof after_body);
    memcpy(checker->known, before, sizeof before);
    check_block(checker, statement->otherwise);
    for (int i = 0; i < HSP_NAMES; i++)
        checker->known[i] = MIN(checker->known[i], after_body[i]);
}

static void check_loop(struct checker *checker, struct statement *statement)
{
    unsigned char before[HSP_NAMES];
    bool breaks = false, *outer = checker->loop_breaks;
    int first = checker->statement_number;
    double turns;

    check_expression(checker, statement->turns);
    bool is_constant = evaluate(statement->turns, &turns);
    if (is_constant && !(turns >= 0 && turns == floor(turns) && isfinite(turns)))
        context_fail(checker->context, statement->turns->place,
                     "a loop's count must be a whole number, 0 or more");
    if (statement->value)
        check_expression(checker, statement->value);

    memcpy(before, checker->known, sizeof before);
    checker->loop_breaks = &breaks;
    check_block(checker, statement->body);
    checker->loop_breaks = outer;
    if (statement->kind == STATEMENT_WHILE || statement->turns->kind != NODE_NUMBER || turns == 0 ||
        breaks)
        memcpy(checker->known, before, sizeof before);
    for (int i = 0; i < checker->syntax->symbol_count; i++)
        if (checker->syntax->symbols[i]->last_assignment > first)
            checker->known[i] = MAX(checker->known[i], ASSIGNED_IF_LOOPED);
}

/* What follows is never reached from here, so it may assume anything. */
static void leave_flow(struct checker *checker)
{
    memset(checker->known, ASSIGNED, sizeof checker->known);
}

static void check_statements(struct checker *checker, struct statement *statement)
{
    for (; statement; statement = statement->next) {
        checker->statement_number++;
        checker->doubts = &statement->doubts;
        switch (statement->kind) {
        case STATEMENT_ASSIGN:
            check_assignment(checker, statement);
            break;
        case STATEMENT_IF:
            check_if(checker, statement);
            break;
        case STATEMENT_REPEAT:
        case STATEMENT_WHILE:
            check_loop(checker, statement);
            break;
        case STATEMENT_BREAK:
            if (!checker->loop_breaks)
                context_fail(checker->context, statement->place, "break is outside any loop");
            *checker->loop_breaks = true;
            leave_flow(checker);
            break;
        case STATEMENT_FAIL:
            leave_flow(checker);
        }
    }
}

static void check_sizes_are_known(struct checker *checker)
{
    const struct binder *first = NULL;

    for (const struct binder *binder = checker->binders; binder; binder = binder->next)
        if (!size_resolve(binder->size)->name)
            first = binder;
    if (!first)
        return;
    context_advise(checker->context, "use it as a whole subscript of an input or an output, or of "
                                     "a variable that is used with one");
    context_fail(checker->context, first->name.place, "unbound index '%s': nothing tells its size",
                 first->name.word->text);
}

static void check_outputs(struct checker *checker)
{
    struct syntax *syntax = checker->syntax;

    checker->doubts = &syntax->doubts;
    for (int i = 0; i < syntax->symbol_count; i++) {
        struct symbol *symbol = syntax->symbols[i];

        if (symbol->role != ROLE_OUTPUT)
            continue;
        if (!symbol->last_assignment || checker->known[i] == UNASSIGNED) {
            context_advise(checker->context, "give it a value outside any if");
            context_fail(checker->context, symbol->name.place, "the output '%s' is %s assigned",
                         symbol->name.word->text, symbol->last_assignment ? "not always" : "never");
        }
        check_use(checker, symbol, symbol->name.place);
    }
}

/* A computed matrix is traversed by the input whose pattern it has, so that gets the schedule. */
static void check_schedule(struct checker *checker, const struct schedule *schedule)
{
    const struct symbol *named = schedule->name.word->symbol;

    if (!named)
        checker_refuse_name(checker, schedule->name);
    if (named->type != TYPE_SPARSE)
        context_fail(checker->context, schedule->name.place,
                     "'%s' is not a sparse matrix, so it has no schedule", named->name.word->text);

    struct symbol *input = checker->syntax->symbols[named->pattern->number];
    if (schedule->form.format != FORMAT_AUTO)
        input->schedule.format = schedule->form.format;
    if (schedule->form.partition != PARTITION_AUTO)
        input->schedule.partition = schedule->form.partition;
    if (schedule->form.group_items)
        input->schedule.group_items = schedule->form.group_items;
    if (schedule->devices)
        input->devices = schedule->devices;
    input->is_scheduled = true;
    checker->syntax->devices = MAX(checker->syntax->devices, schedule->devices);
}

void syntax_check(struct context *context, struct syntax *syntax)
{
    struct checker checker = {.context = context, .syntax = syntax};
    bool has_output = false;

    for (const struct declaration *each = syntax->declarations; each; each = each->next) {
        declare(&checker, each);
        has_output |= each->role == ROLE_OUTPUT;
    }
    declare_sizes(&checker, ROLE_INPUT);
    declare_sizes(&checker, ROLE_OUTPUT);
    check_statements(&checker, syntax->statements);
    check_sizes_are_known(&checker);
    check_outputs(&checker);
    for (const struct schedule *each = syntax->schedules; each; each = each->next)
        check_schedule(&checker, each);
    if (!has_output && !syntax->statements) {
        context_advise(context, "declare an output, as in output y : vector[n], and assign it");
        context_fail(context, (struct place){.line = 1}, "the program does nothing");
    }
}
