/* What the two halves of the checker share. */
#pragma once

#include "scheduler/plans/sparse/syntax.h"

/* Whether a variable has a value at some place in the program. */
enum knowledge { UNASSIGNED, ASSIGNED_IF_LOOPED, ASSIGNED };

struct checker {
    struct context *context;
    struct syntax *syntax;
    unsigned char known[HSP_NAMES]; /* for each symbol */
    struct doubt **doubts;          /* of the statement at hand */
    int statement_number, blocks;
    bool *loop_breaks; /* the innermost loop's note, or NULL */

    struct binder *binders;            /* all so far, the latest first */
    struct binder *scope[HSP_INDICES]; /* those that are bound here */
    int depth;
    struct node *reduction; /* the innermost one around the node at hand, or NULL */
};

void check_expression(struct checker *checker, struct node *node);

/* Fails unless the symbol may be read here. */
void check_use(struct checker *checker, struct symbol *symbol, struct place place);

/* Fails unless the name or access has the right number of subscripts. */
void check_rank(struct checker *checker, const struct node *node);

/* Gives an index that is a whole subscript of the access that dimension's size. */
void check_subscript_size(struct checker *checker, const struct node *access, int dimension);

_Noreturn void checker_refuse_name(struct checker *checker, struct name name);

void checker_bind(struct checker *checker, struct binder *binder, struct name name);
void checker_unbind(struct checker *checker, int count);

/* "an input", "a size" and so on. */
const char *symbol_role_name(const struct symbol *symbol);
