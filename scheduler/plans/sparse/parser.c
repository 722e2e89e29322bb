/* Declarations, schedules and statements, by recursive descent. */
#include "scheduler/plans/sparse/parser.h"

#include "proto/text.h"

#include <math.h>

static bool sees_end_of_statement(const struct lexer *lexer)
{
    return lexer->token.starts_line || lexer_sees(lexer, ";") || lexer_sees(lexer, "}");
}

static void end_statement(struct parser *parser)
{
    if (!sees_end_of_statement(&parser->lexer))
        lexer_miss(&parser->lexer, "the end of the line");
    while (lexer_accept(&parser->lexer, ";"))
        continue;
}

/* Returns the word's index among `choices`, which ends with NULL. `all` lists them for people. */
static int parse_choice(struct parser *parser, const char *what, const char *const *choices,
                        const char *all)
{
    struct lexer *lexer = &parser->lexer;

    for (int i = 0; choices[i]; i++)
        if (lexer_accept(lexer, choices[i]))
            return i;
    context_advise(parser->context, "use %s", all);

    struct name name = lexer_name(lexer, context_format(parser->context, "a %s", what));
    struct suggestion suggestion = {.unknown = name.word->text};
    for (int i = 0; choices[i]; i++)
        suggestion_offer(&suggestion, choices[i]);
    if (suggestion.best)
        context_advise(parser->context, "did you mean '%s'?", suggestion.best);
    context_fail(parser->context, name.place, "unknown %s '%s'", what, name.word->text);
}

static void parse_type(struct parser *parser, struct declaration *declaration)
{
    static const char *const types[] = {"scalar", "vector", "matrix", "sparse", NULL};
    struct lexer *lexer = &parser->lexer;

    lexer_expect(lexer, ":");
    declaration->type =
        parse_choice(parser, "type", types, "scalar, vector[n], matrix[m, n] or sparse[m, n]");
    for (int i = 0; i < type_rank(declaration->type); i++) {
        lexer_expect(lexer, i == 0 ? "[" : ",");
        declaration->sizes[i] = parse_expression(parser);
    }
    if (declaration->type != TYPE_SCALAR)
        lexer_expect(lexer, "]");
}

static struct declaration *parse_declaration(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    struct declaration *declaration = NEW(parser->context, struct declaration, 1);

    declaration->role = lexer_sees(lexer, "input")   ? ROLE_INPUT
                        : lexer_sees(lexer, "param") ? ROLE_PARAM
                                                     : ROLE_OUTPUT;
    lexer_advance(lexer);
    declaration->name = lexer_name(lexer, "a name");
    if (declaration->role != ROLE_PARAM) {
        parse_type(parser, declaration);
        return declaration;
    }
    if (lexer_accept(lexer, ":"))
        lexer_expect(lexer, "scalar");
    if (lexer_accept(lexer, "="))
        declaration->value = parse_expression(parser);
    return declaration;
}

static int parse_count(struct parser *parser, const char *what, int most)
{
    struct token token = parser->lexer.token;

    if (token.kind != TOKEN_NUMBER)
        lexer_miss(&parser->lexer, "a number");
    if (token.number < 1 || token.number > most || token.number != floor(token.number))
        context_fail(parser->context, token.place, "%s must be a whole number from 1 to %d", what,
                     most);
    lexer_advance(&parser->lexer);
    return (int)token.number;
}

static enum matrix_format parse_format(struct parser *parser)
{
    static const char *const names[] = {"auto", "csr", "ell", "coo", "sell", "sliced_ell", NULL};
    static const enum matrix_format formats[] = {FORMAT_AUTO, FORMAT_CSR, FORMAT_ELL,
                                                 FORMAT_COO,  FORMAT_ELL, FORMAT_ELL};

    if (!lexer_accept(&parser->lexer, "sliced"))
        return formats[parse_choice(parser, "format", names, "csr, ell, coo or auto")];
    lexer_accept(&parser->lexer, "-");
    lexer_expect(&parser->lexer, "ell");
    return FORMAT_ELL;
}

static void parse_setting(struct parser *parser, struct schedule *schedule)
{
    enum { FORMAT, PARTITION, DEVICES };
    static const char *const settings[] = {"format",     "partition", "devices", "workgroup",
                                           "work_group", "group",     NULL};
    static const char *const partitions[] = {"auto", "rows", "nonzeros", NULL};
    struct lexer *lexer = &parser->lexer;

    if (lexer_accept(lexer, "work"))
        lexer_accept(lexer, "-");
    switch (parse_choice(parser, "setting", settings, "format, partition, workgroup or devices")) {
    case FORMAT:
        schedule->form.format = parse_format(parser);
        break;
    case PARTITION:
        schedule->form.partition =
            parse_choice(parser, "partition", partitions, "rows, nonzeros or auto");
        break;
    case DEVICES:
        schedule->devices = parse_count(parser, "the number of devices", HSP_DEVICES);
        break;
    default:
        lexer_accept(lexer, "size");
        schedule->form.group_items = parse_count(parser, "a work-group's size", HSP_GROUP_ITEMS);
    }
}

static struct schedule *parse_schedule(struct parser *parser)
{
    struct schedule *schedule = NEW(parser->context, struct schedule, 1);

    schedule->name = lexer_name(&parser->lexer, "the name of a sparse matrix");
    lexer_expect(&parser->lexer, ":");
    do
        parse_setting(parser, schedule);
    while (lexer_accept(&parser->lexer, ","));
    return schedule;
}

/* These words may be variables too. */
static bool sees_heading(const struct parser *parser, const char *word)
{
    return lexer_sees(&parser->lexer, word) && !parser_sees_assignment(parser);
}

static bool sees_declaration(const struct parser *parser)
{
    return sees_heading(parser, "input") || sees_heading(parser, "param") ||
           sees_heading(parser, "output");
}

static struct statement *parse_statement(struct parser *parser);

static void enter_block(struct parser *parser)
{
    if (parser->blocks++ == HSP_BLOCKS)
        context_fail(parser->context, parser->lexer.previous,
                     "blocks are nested too deeply: the limit is %d levels", HSP_BLOCKS);
}

static struct statement *parse_block(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    struct place opening = lexer->token.place;
    struct statement *first = NULL;

    if (lexer_sees(lexer, "="))
        context_advise(parser->context, "compare with ==");
    lexer_expect(lexer, "{");
    enter_block(parser);
    for (struct statement **link = &first; !lexer_accept(lexer, "}"); link = &(*link)->next) {
        if (lexer->token.kind == TOKEN_END)
            context_fail(parser->context, opening, "this '{' has no '}'");
        if (sees_declaration(parser) || sees_heading(parser, "schedule")) {
            context_advise(parser->context, "move it to the top of the program");
            context_fail(parser->context, lexer->token.place, "'%s' cannot stand in a block",
                         lexer->token.word->text);
        }
        *link = parse_statement(parser);
        end_statement(parser);
    }
    parser->blocks--;
    return first;
}

static void parse_if(struct parser *parser, struct statement *statement)
{
    struct lexer *lexer = &parser->lexer;

    statement->kind = STATEMENT_IF;
    statement->value = parse_expression(parser);
    statement->place = place_span(statement->place, lexer->previous);
    statement->body = parse_block(parser);
    if (!lexer_accept(lexer, "else"))
        return;
    if (!lexer_sees(lexer, "if")) {
        statement->otherwise = parse_block(parser);
        return;
    }
    enter_block(parser);
    statement->otherwise = parse_statement(parser);
    parser->blocks--;
}

static void parse_loop(struct parser *parser, struct statement *statement, enum statement_kind kind)
{
    struct lexer *lexer = &parser->lexer;

    statement->kind = kind;
    if (kind == STATEMENT_WHILE) {
        statement->value = parse_expression(parser);
        if (!lexer_sees(lexer, "limit"))
            context_advise(parser->context, "every loop has a bound: while ... limit 1000 {");
        lexer_expect(lexer, "limit");
    }
    statement->turns = parse_expression(parser);
    statement->place = place_span(statement->place, lexer->previous);
    statement->body = parse_block(parser);
}

static void parse_fail(struct parser *parser, struct statement *statement)
{
    struct place place = parser->lexer.token.place;
    const char *from = parser->context->source.text + place.offset;

    if (parser->lexer.token.kind != TOKEN_STRING)
        lexer_miss(&parser->lexer, "a message in double quotes");

    char *text = NEW(parser->context, char, place.length);
    for (int i = 1, length = 0; i < place.length - 1; i++) {
        i += from[i] == '\\';
        text[length++] = from[i];
    }
    text_sanitize(text);
    statement->kind = STATEMENT_FAIL;
    statement->text = text;
    lexer_advance(&parser->lexer);
}

/* What begins like no assignment is probably a misspelt or a foreign keyword. */
static _Noreturn void refuse_statement(struct parser *parser, struct name name)
{
    static const char *const keywords[] = {"input",  "output", "param", "schedule", "if",
                                           "repeat", "while",  "break", "fail"};
    struct suggestion suggestion = {.unknown = name.word->text};

    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        suggestion_offer(&suggestion, keywords[i]);
    if (suggestion.best)
        context_advise(parser->context, "did you mean '%s'?", suggestion.best);
    else
        context_advise(parser->context, "a statement is an assignment with =, if, repeat, while, "
                                        "break or fail");
    context_fail(parser->context, name.place, "unknown statement '%s'", name.word->text);
}

static void parse_assignment(struct parser *parser, struct statement *statement)
{
    struct lexer *lexer = &parser->lexer;

    lexer->token.starts_line = false; /* a fault here is not the last line's */
    struct name name = lexer_name(lexer, "a statement");
    if (!lexer_sees(lexer, "[") && !lexer_sees(lexer, "="))
        refuse_statement(parser, name);
    name.word->is_assigned = true;
    statement->kind = STATEMENT_ASSIGN;
    statement->target = parse_access(parser, name);
    lexer_expect(lexer, "=");
    statement->value = parse_expression(parser);
    statement->place = place_span(statement->place, lexer->previous);
}

static struct statement *parse_statement(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    struct statement *statement = NEW(parser->context, struct statement, 1);

    statement->place = lexer->token.place;
    if (parser->statements++ == HSP_STATEMENTS)
        context_fail(parser->context, statement->place,
                     "the program is too large: the limit is %d statements", HSP_STATEMENTS);
    if (lexer_accept(lexer, "if"))
        parse_if(parser, statement);
    else if (lexer_accept(lexer, "repeat"))
        parse_loop(parser, statement, STATEMENT_REPEAT);
    else if (lexer_accept(lexer, "while"))
        parse_loop(parser, statement, STATEMENT_WHILE);
    else if (lexer_accept(lexer, "break"))
        statement->kind = STATEMENT_BREAK;
    else if (lexer_accept(lexer, "fail"))
        parse_fail(parser, statement);
    else
        parse_assignment(parser, statement);
    return statement;
}

struct syntax *syntax_parse(struct context *context)
{
    struct parser parser = {.context = context};
    struct syntax *syntax = NEW(context, struct syntax, 1);
    struct declaration **declaration = &syntax->declarations;
    struct schedule **schedule = &syntax->schedules;
    struct statement **statement = &syntax->statements;

    for (lexer_start(&parser.lexer, context); parser.lexer.token.kind != TOKEN_END;) {
        if (sees_declaration(&parser)) {
            *declaration = parse_declaration(&parser);
            declaration = &(*declaration)->next;
        } else if (sees_heading(&parser, "schedule")) {
            lexer_advance(&parser.lexer);
            *schedule = parse_schedule(&parser);
            schedule = &(*schedule)->next;
        } else {
            *statement = parse_statement(&parser);
            statement = &(*statement)->next;
        }
        end_statement(&parser);
    }
    return syntax;
}
