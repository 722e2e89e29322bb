/* What an expression's names mean, which reduction each index belongs to, and its size. */
#include "scheduler/plans/sparse/checker.h"

const char *symbol_role_name(const struct symbol *symbol)
{
    return (const char *const[]){"an input", "a param", "an output", "a variable",
                                 "a size"}[symbol->role];
}

void checker_bind(struct checker *checker, struct binder *binder, struct name name)
{
    if (checker->depth == HSP_INDICES)
        context_fail(checker->context, name.place,
                     "too many indices are nested here: the limit is %d", HSP_INDICES);
    *binder = (struct binder){name, NEW(checker->context, struct size, 1), checker->depth,
                              checker->binders};
    checker->binders = checker->scope[checker->depth++] = name.word->binder = binder;
}

void checker_unbind(struct checker *checker, int count)
{
    while (count--)
        checker->scope[--checker->depth]->name.word->binder = NULL;
}

void checker_refuse_name(struct checker *checker, struct name name)
{
    const char *text = name.word->text;
    struct suggestion suggestion = {.unknown = text};

    if (name.word->is_assigned) {
        context_advise(checker->context, "give '%s' a value before this line", text);
        context_fail(checker->context, name.place, "'%s' is used before it is assigned", text);
    }
    for (int i = 0; i < checker->syntax->symbol_count; i++)
        suggestion_offer(&suggestion, checker->syntax->symbols[i]->name.word->text);
    if (suggestion.best)
        context_advise(checker->context, "did you mean '%s'?", suggestion.best);
    else
        context_advise(checker->context, "declare it as an input or a param, or assign it first");
    context_fail(checker->context, name.place, "unknown name '%s'", text);
}

void check_use(struct checker *checker, struct symbol *symbol, struct place place)
{
    const char *name = symbol->name.word->text;
    enum knowledge knowledge = checker->known[symbol->number];

    if (symbol->role == ROLE_OUTPUT && !symbol->last_assignment) {
        context_advise(checker->context, "give '%s' a value before this line", name);
        context_fail(checker->context, place, "'%s' is used before it is assigned", name);
    }
    if (knowledge == UNASSIGNED) {
        context_advise(checker->context, "only one branch of an if assigns it; give it a value "
                                         "before the if");
        context_fail(checker->context, place, "'%s' may be used before it is assigned", name);
    }
    if (knowledge == ASSIGNED_IF_LOOPED) {
        struct doubt *doubt = NEW(checker->context, struct doubt, 1);

        *doubt = (struct doubt){symbol, place, *checker->doubts};
        *checker->doubts = doubt;
        symbol->is_watched = true;
        checker->known[symbol->number] = ASSIGNED;
    }
}

void check_rank(struct checker *checker, const struct node *node)
{
    static const char *const kinds[] = {"a scalar, so it takes no subscript",
                                        "a vector, so it takes one subscript",
                                        "a matrix, so it takes two subscripts"};
    static const char *const subscripts[] = {"", "[i]", "[i, j]"};
    int rank = type_rank(node->symbol->type);

    if (node->child_count == rank)
        return;
    context_advise(checker->context, "write %s%s", node->name.word->text, subscripts[rank]);
    context_fail(checker->context, node->place, "'%s' is %s", node->name.word->text, kinds[rank]);
}

void check_subscript_size(struct checker *checker, const struct node *access, int dimension)
{
    const struct node *subscript = access->children[dimension];

    if (!subscript->binder)
        return;

    struct size *has = size_resolve(subscript->binder->size);
    struct size *needs = size_resolve(access->symbol->sizes[dimension]);
    if (has == needs)
        return;
    if (!has->name) {
        has->same = needs;
    } else if (!needs->name) {
        needs->same = has;
    } else {
        context_advise(checker->context,
                       "use another index here, or declare both with the same size");
        context_fail(checker->context, subscript->place,
                     "mismatched sizes: '%s' runs over %s, but '%s' has %s %s",
                     subscript->name.word->text, has->name, access->name.word->text, needs->name,
                     access->child_count == 1 ? "elements"
                     : dimension == 0         ? "rows"
                                              : "columns");
    }
}

static bool is_unknown(const struct node *node)
{
    return node->kind == NODE_NAME && !node->name.word->symbol && !node->name.word->binder;
}

static bool nodes_equal(const struct node *a, const struct node *b)
{
    if (a->kind != b->kind || a->operation != b->operation || a->number != b->number ||
        a->name.word != b->name.word || a->child_count != b->child_count)
        return false;
    for (int i = 0; i < a->child_count; i++)
        if (!nodes_equal(a->children[i], b->children[i]))
            return false;
    return true;
}

static void restrict_reduction(struct checker *checker, struct node *access)
{
    struct node *reduction = checker->reduction;

    if (reduction->restriction && !nodes_equal(reduction->restriction, access)) {
        context_advise(checker->context, "compute one of them in a statement of its own");
        context_fail(checker->context, access->place,
                     "two different sparse accesses in one reduction: %s and %s",
                     context_quote(checker->context, reduction->restriction->place),
                     context_quote(checker->context, access->place));
    }
    if (!reduction->restriction)
        reduction->restriction = access;
    access->restricts = true;
}

static void resolve_symbol(struct checker *checker, struct node *node)
{
    if (node->name.word->binder)
        context_fail(checker->context, node->place, "'%s' is an index, so it takes no subscript",
                     node->name.word->text);
    node->symbol = node->name.word->symbol;
    if (!node->symbol)
        checker_refuse_name(checker, node->name);
    check_rank(checker, node);
    check_use(checker, node->symbol, node->name.place);
}

static void check_access(struct checker *checker, struct node *node)
{
    resolve_symbol(checker, node);
    for (int i = 0; i < node->child_count; i++) {
        struct node *subscript = node->children[i];

        if (is_unknown(subscript)) {
            const char *index = subscript->name.word->text;

            context_advise(checker->context,
                           "put '%s' on the left side, or reduce over it with sum, min or max",
                           index);
            context_fail(checker->context, subscript->place, "unbound index '%s'", index);
        }
        check_expression(checker, subscript);
        check_subscript_size(checker, node, i);
    }
    if (node->symbol->type == TYPE_SPARSE && checker->reduction &&
        !nodes_equal(node->children[0], node->children[1]))
        restrict_reduction(checker, node);
}

/* Only a name that is a whole subscript somewhere in a reduction can be an index of it. */
static void note_subscripts(const struct node *reduction, const struct node *node)
{
    for (int i = 0; i < node->child_count; i++) {
        if (node->kind == NODE_ACCESS && node->children[i]->kind == NODE_NAME)
            node->children[i]->name.word->subscribes = reduction;
        note_subscripts(reduction, node->children[i]);
    }
}

static void bind_own_indices(struct checker *checker, struct node *reduction,
                             const struct node *node)
{
    if (is_unknown(node) && node->name.word->subscribes == reduction)
        checker_bind(checker, &reduction->own[reduction->own_count++], node->name);
    for (int i = 0; i < node->child_count; i++)
        if (node->children[i]->kind != NODE_REDUCTION)
            bind_own_indices(checker, reduction, node->children[i]);
}

static void mark_patterns(struct node *condition)
{
    if (condition->kind == NODE_ACCESS && condition->symbol->type == TYPE_SPARSE)
        condition->is_pattern = true;
    if (condition->kind == NODE_OPERATION && condition->operation == DO_AND) {
        mark_patterns(condition->children[0]);
        mark_patterns(condition->children[1]);
    }
}

/* A subscript of the reduction's own term that looks like an index, but is taken. */
static const struct node *find_taken_subscript(const struct node *node)
{
    for (int i = 0; i < node->child_count; i++) {
        const struct node *child = node->children[i];

        if (node->kind == NODE_ACCESS && child->kind == NODE_NAME)
            return child;
        if (child->kind != NODE_REDUCTION && (child = find_taken_subscript(child)))
            return child;
    }
    return NULL;
}

static _Noreturn void refuse_reduction(struct checker *checker, const struct node *node)
{
    const struct node *taken = find_taken_subscript(node);

    if (taken)
        context_advise(checker->context, "'%s' is already %s; reduce over another name",
                       taken->name.word->text,
                       taken->symbol ? symbol_role_name(taken->symbol)
                                     : "an index of the left side or of an outer reduction");
    else
        context_advise(checker->context, "one reduction may take several indices, as in "
                                         "sum(A[i, j]); min and max also take two arguments");
    context_fail(checker->context, node->name.place, "this %s has no index of its own",
                 node->name.word->text);
}

static void check_reduction(struct checker *checker, struct node *node)
{
    struct node *outer = checker->reduction;

    node->own = NEW(checker->context, struct binder, HSP_INDICES + 1 - checker->depth);
    note_subscripts(node, node);
    bind_own_indices(checker, node, node);
    checker->reduction = node;
    for (int i = 0; i < node->child_count; i++)
        check_expression(checker, node->children[i]);
    if (node->own_count == 0)
        refuse_reduction(checker, node);
    if (node->child_count == 2)
        mark_patterns(node->children[1]);
    checker->reduction = outer;
    checker_unbind(checker, node->own_count);
}

void check_expression(struct checker *checker, struct node *node)
{
    switch (node->kind) {
    case NODE_NUMBER:
        break;
    case NODE_NAME:
        node->binder = node->name.word->binder;
        if (!node->binder)
            resolve_symbol(checker, node);
        break;
    case NODE_ACCESS:
        check_access(checker, node);
        break;
    case NODE_OPERATION:
        for (int i = 0; i < node->child_count; i++)
            check_expression(checker, node->children[i]);
        break;
    case NODE_REDUCTION:
        check_reduction(checker, node);
    }
}
