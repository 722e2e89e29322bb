/* A program as it was written. The parser builds it, and the checker fills in what names mean. */
#pragma once

#include "proto/ops/sparse_plan.h"
#include "scheduler/plans/sparse/context.h"
#include "scheduler/plans/sparse/limits.h"

/* A spelling, of which there is one object however often it is used. */
struct word {
    const char *text;
    struct word *next; /* in its bucket */
    bool is_assigned;  /* somewhere */

    struct symbol *symbol;  /* what it means at the checker's place in the text, or NULL */
    struct binder *binder;  /* likewise */
    const void *subscribes; /* the reduction in which the checker last saw it as a subscript */
};

struct name {
    struct word *word;
    struct place place;
};

/* A size that is declared, written as a number, or not known until it meets one of those. */
struct size {
    const char *name;  /* NULL while it is not known */
    int64_t literal;   /* or -1 */
    int number;        /* among the program's, if it is known */
    struct size *same; /* what an unknown one has turned out to be */
};

enum role { ROLE_INPUT, ROLE_PARAM, ROLE_OUTPUT, ROLE_LOCAL, ROLE_SIZE };
enum type { TYPE_SCALAR, TYPE_VECTOR, TYPE_MATRIX, TYPE_SPARSE };

static inline int type_rank(enum type type)
{
    return type == TYPE_SCALAR ? 0 : type == TYPE_VECTOR ? 1 : 2;
}

struct symbol {
    struct name name;
    enum role role;
    enum type type;
    struct size *sizes[2]; /* a ROLE_SIZE has itself there */
    int number;            /* among the program's */

    bool has_default;
    double default_value;

    /* A sparse one has the pattern of an input, or of that input transposed. */
    const struct symbol *pattern;
    bool is_transposed;
    struct matrix_form schedule; /* of a sparse input */
    int devices;                 /* likewise, or 0 */
    bool is_scheduled;

    int last_assignment; /* the statement's number, or 0 */
    bool is_watched;     /* a loop that may not run assigns it, so its uses are checked */
};

/* An index, where it is bound. */
struct binder {
    struct name name;
    struct size *size;
    int depth;
    struct binder *next; /* among the program's */
};

enum operation {
    DO_ADD,
    DO_SUBTRACT,
    DO_MULTIPLY,
    DO_DIVIDE,
    DO_LESS,
    DO_LESS_EQUAL,
    DO_GREATER,
    DO_GREATER_EQUAL,
    DO_EQUAL,
    DO_UNEQUAL,
    DO_AND,
    DO_OR,
    DO_NOT,
    DO_CHOOSE,
    DO_NEGATE,
    DO_ABS,
    DO_SQRT,
    DO_EXP,
    DO_LOG,
    DO_POW,
    DO_MIN,
    DO_MAX,
};

static inline bool operation_compares(enum operation operation)
{
    return operation >= DO_LESS && operation <= DO_UNEQUAL;
}

enum node_kind {
    NODE_NUMBER,
    NODE_NAME,
    NODE_ACCESS,    /* the children are subscripts */
    NODE_OPERATION, /* the children are operands */
    NODE_REDUCTION, /* the children are the term and perhaps what follows `where` */
};

struct node {
    enum node_kind kind;
    struct place place;
    enum operation operation;
    double number;
    struct name name;
    struct node *children[3];
    int child_count, height;

    struct symbol *symbol; /* of an access, or of a name that is not an index */
    struct binder *binder; /* of one that is */
    bool restricts;        /* a sparse access confines its reduction to the stored entries */
    bool is_pattern;       /* one in `where` only asks whether the entry is stored */

    struct binder *own; /* a reduction's indices */
    int own_count;
    const struct node *restriction; /* the first access that restricts it, or NULL */
};

/* A use of a variable that may turn out not to have been assigned. */
struct doubt {
    struct symbol *symbol;
    struct place place;
    struct doubt *next;
};

enum statement_kind {
    STATEMENT_ASSIGN,
    STATEMENT_IF,
    STATEMENT_REPEAT,
    STATEMENT_WHILE,
    STATEMENT_BREAK,
    STATEMENT_FAIL,
};

struct statement {
    enum statement_kind kind;
    struct place place;
    struct node *target; /* a name or an access */
    struct node *value;  /* or the condition */
    struct node *turns;  /* a loop's count or limit */
    struct statement *body, *otherwise;
    const char *text;
    struct statement *next;

    struct binder *left; /* the target's indices */
    struct doubt *doubts;
};

struct declaration {
    struct name name;
    enum role role;
    enum type type;
    struct node *sizes[2];
    struct node *value; /* a param's default, or NULL */
    struct declaration *next;
};

struct schedule {
    struct name name;
    struct matrix_form form;
    int devices;
    struct schedule *next;
};

struct syntax {
    struct declaration *declarations;
    struct schedule *schedules;
    struct statement *statements;

    struct symbol *symbols[HSP_NAMES]; /* the declared ones come first, in order */
    int symbol_count;
    struct size *sizes[HSP_NAMES];
    int size_count;
    struct doubt *doubts; /* about outputs, at the end */
    int devices;          /* the most that a schedule asks for, or 0 */
};

struct syntax *syntax_parse(struct context *context);
void syntax_check(struct context *context, struct syntax *syntax);

/* The known size that it stands for. Only while checking may that still be an unknown one. */
static inline struct size *size_resolve(struct size *size)
{
    while (size->same)
        size = size->same;
    return size;
}
