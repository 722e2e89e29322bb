/* What the two halves of the parser share. */
#pragma once

#include "scheduler/plans/sparse/lexer.h"

struct parser {
    struct context *context;
    struct lexer lexer;
    int terms, statements; /* so far */
    int nesting, blocks;   /* around the token */
};

struct node *parse_expression(struct parser *parser);

/* A name, and its subscripts if it has any. */
struct node *parse_access(struct parser *parser, struct name name);

/* Whether the token is a name that `=` follows, perhaps after subscripts. */
bool parser_sees_assignment(const struct parser *parser);
