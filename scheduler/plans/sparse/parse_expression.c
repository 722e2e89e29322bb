/* Expressions, by precedence climbing. The precedence is C's. */
#include "scheduler/plans/sparse/parser.h"

#include <math.h>
#include <string.h>

static const struct binary {
    const char *spelling;
    enum operation operation;
    int precedence;
} binaries[] = {
    {"or", DO_OR, 1},  {"and", DO_AND, 2},       {"==", DO_EQUAL, 3},   {"!=", DO_UNEQUAL, 3},
    {"<", DO_LESS, 4}, {"<=", DO_LESS_EQUAL, 4}, {">", DO_GREATER, 4},  {">=", DO_GREATER_EQUAL, 4},
    {"+", DO_ADD, 5},  {"-", DO_SUBTRACT, 5},    {"*", DO_MULTIPLY, 6}, {"/", DO_DIVIDE, 6},
};

static const struct function {
    const char *name;
    enum operation operation;
    int operands; /* when it does not reduce */
    bool reduces; /* given one argument */
} functions[] = {
    {"sum", DO_ADD, 1, true},  {"min", DO_MIN, 2, true},    {"max", DO_MAX, 2, true},
    {"abs", DO_ABS, 1, false}, {"sqrt", DO_SQRT, 1, false}, {"exp", DO_EXP, 1, false},
    {"log", DO_LOG, 1, false}, {"pow", DO_POW, 2, false},
};

static struct node *new_node(struct parser *parser, enum node_kind kind, struct place place)
{
    struct node *node = NEW(parser->context, struct node, 1);

    if (parser->terms++ == HSP_TERMS)
        context_fail(parser->context, place, "the program is too large: the limit is %d terms",
                     HSP_TERMS);
    node->kind = kind;
    node->place = place;
    return node;
}

static void add_child(struct parser *parser, struct node *node, struct node *child)
{
    node->children[node->child_count++] = child;
    node->height = MAX(node->height, child->height + 1);
    node->place = place_span(node->place, parser->lexer.previous);
    if (node->height > HSP_HEIGHT) {
        context_advise(parser->context, "assign a part of it to a variable");
        context_fail(parser->context, child->place,
                     "this expression is too long: the limit is %d operations in a row",
                     HSP_HEIGHT);
    }
}

static struct node *new_operation(struct parser *parser, enum operation operation,
                                  struct place place)
{
    struct node *node = new_node(parser, NODE_OPERATION, place);

    node->operation = operation;
    return node;
}

static struct node *parse_nested(struct parser *parser, struct node *(*parse)(struct parser *))
{
    if (parser->nesting++ == HSP_NESTING) {
        context_advise(parser->context, "assign a part of it to a variable");
        context_fail(parser->context, parser->lexer.token.place,
                     "this expression is nested too deeply: the limit is %d levels", HSP_NESTING);
    }

    struct node *node = parse(parser);
    parser->nesting--;
    return node;
}

static struct node *parse_inner(struct parser *parser)
{
    return parse_nested(parser, parse_expression);
}

static struct node *close_bracket(struct parser *parser, struct node *node, const char *bracket)
{
    lexer_expect(&parser->lexer, bracket);
    node->place = place_span(node->place, parser->lexer.previous);
    return node;
}

struct node *parse_access(struct parser *parser, struct name name)
{
    struct lexer *lexer = &parser->lexer;
    struct node *node = new_node(parser, NODE_NAME, name.place);

    node->name = name;
    if (!lexer_accept(lexer, "["))
        return node;
    node->kind = NODE_ACCESS;
    do {
        if (node->child_count == 2)
            context_fail(parser->context, lexer->token.place,
                         "an array has at most two subscripts");
        add_child(parser, node, parse_inner(parser));
    } while (lexer_accept(lexer, ","));
    close_bracket(parser, node, "]");
    if (lexer_sees(lexer, "[")) {
        context_advise(parser->context, "write %s[i, j]", name.word->text);
        context_fail(parser->context, lexer->token.place, "subscripts share one pair of brackets");
    }
    return node;
}

static const struct function *find_function(struct parser *parser, struct name name)
{
    struct suggestion suggestion = {.unknown = name.word->text};

    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (strcmp(functions[i].name, name.word->text) == 0)
            return &functions[i];
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        suggestion_offer(&suggestion, functions[i].name);
    if (suggestion.best)
        context_advise(parser->context, "did you mean '%s'?", suggestion.best);
    else
        context_advise(parser->context, "the functions are sum, min, max, abs, sqrt, exp, log and "
                                        "pow; subscripts go in [ ]");
    context_fail(parser->context, name.place, "unknown function '%s'", name.word->text);
}

static struct node *parse_call(struct parser *parser, struct name name)
{
    struct lexer *lexer = &parser->lexer;
    const struct function *function = find_function(parser, name);
    struct node *node = new_operation(parser, function->operation, name.place);

    node->name = name;
    add_child(parser, node, parse_inner(parser));
    if (function->reduces && !lexer_sees(lexer, ",")) {
        node->kind = NODE_REDUCTION;
        if (lexer_accept(lexer, "where"))
            add_child(parser, node, parse_inner(parser));
        return close_bracket(parser, node, ")");
    }
    if (function->operands == 2 && lexer_accept(lexer, ","))
        add_child(parser, node, parse_inner(parser));
    if (node->child_count < function->operands || lexer_sees(lexer, ","))
        context_fail(parser->context, name.place, "%s takes %s", function->name,
                     function->operands == 1 ? "one argument"
                     : function->reduces     ? "one or two arguments"
                                             : "two arguments");
    return close_bracket(parser, node, ")");
}

bool parser_sees_assignment(const struct parser *parser)
{
    struct lexer ahead = parser->lexer;

    if (ahead.token.kind != TOKEN_NAME)
        return false;
    lexer_advance(&ahead);
    if (lexer_accept(&ahead, "[")) {
        while (ahead.token.kind == TOKEN_NAME || lexer_sees(&ahead, ","))
            lexer_advance(&ahead);
        if (!lexer_accept(&ahead, "]"))
            return false;
    }
    return lexer_sees(&ahead, "=");
}

static struct node *parse_primary(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    struct token token = lexer->token;

    if (token.kind == TOKEN_NUMBER || lexer_sees(lexer, "inf")) {
        struct node *node = new_node(parser, NODE_NUMBER, token.place);

        node->number = token.kind == TOKEN_NUMBER ? token.number : INFINITY;
        lexer_advance(lexer);
        return node;
    }
    if (lexer_accept(lexer, "(")) {
        struct node *node = parse_inner(parser);

        node->place = token.place;
        return close_bracket(parser, node, ")");
    }

    /* An expression may go on in the next line, but the next statement is not part of it. */
    if (token.starts_line && parser_sees_assignment(parser))
        lexer_miss(lexer, "a value");

    struct name name = lexer_name(lexer, "a value");
    return lexer_accept(lexer, "(") ? parse_call(parser, name) : parse_access(parser, name);
}

static struct node *parse_unary(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    struct place place = lexer->token.place;
    bool is_not = lexer_sees(lexer, "not");

    if (lexer_accept(lexer, "+"))
        return parse_nested(parser, parse_unary);
    if (!lexer_accept(lexer, "-") && !lexer_accept(lexer, "not"))
        return parse_primary(parser);

    struct node *node = new_operation(parser, is_not ? DO_NOT : DO_NEGATE, place);
    add_child(parser, node, parse_nested(parser, parse_unary));
    return node;
}

static const struct binary *see_binary(const struct parser *parser, int least_precedence)
{
    for (size_t i = 0; i < COUNT_OF(binaries); i++)
        if (binaries[i].precedence >= least_precedence &&
            lexer_sees(&parser->lexer, binaries[i].spelling))
            return &binaries[i];
    return NULL;
}

static struct node *parse_binary(struct parser *parser, int least_precedence)
{
    struct node *left = parse_unary(parser);

    for (const struct binary *binary; (binary = see_binary(parser, least_precedence));) {
        struct node *node = new_operation(parser, binary->operation, left->place);

        lexer_advance(&parser->lexer);
        add_child(parser, node, left);
        add_child(parser, node, parse_binary(parser, binary->precedence + 1));
        left = node;
    }
    return left;
}

struct node *parse_expression(struct parser *parser)
{
    struct node *condition = parse_binary(parser, 1);

    if (!lexer_accept(&parser->lexer, "?"))
        return condition;

    struct node *node = new_operation(parser, DO_CHOOSE, condition->place);
    add_child(parser, node, condition);
    add_child(parser, node, parse_inner(parser));
    lexer_expect(&parser->lexer, ":");
    add_child(parser, node, parse_inner(parser));
    return node;
}
