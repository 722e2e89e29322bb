/*
 * The intermediate form: a flat list of instructions over trees of values.
 *
 * It knows nothing of devices. Each reduction has become loops over one index each, a sparse
 * operand has become the row that a loop runs along, and whatever may fail has a numbered check.
 */
#pragma once

#include "scheduler/plans/sparse/syntax.h"

/* What the inputs tell. */
struct facts {
    enum dtype dtype;
    int64_t sizes[HSP_NAMES];
    int64_t entries[HSP_NAMES]; /* for each sparse input, duplicates included */
    double params[HSP_NAMES];   /* for each param, and each scalar input that came as a number */
    int operands[HSP_NAMES];    /* for each input and output, or -1 */
};

/* A sparse one has a value for each entry of its pattern, in that input's order. */
struct variable {
    const char *name; /* in OpenCL */
    enum type type;
    const struct size *sizes[2];
    const struct symbol *pattern;
    const struct symbol *symbol; /* NULL for a temporary */
    struct variable *next;

    /* For the optimiser: the latest passes to do these things with it. */
    const struct pass *written_by, *gathered_by, *used_by;
    bool is_loaded; /* from memory, by any pass or by the host */

    /* For the generator. */
    int number; /* its buffer, or its place among the scalars */
    const struct pass *declared_in, *held_in;
    const char *held_as; /* its newest value in that pass */
};

struct index {
    const char *name;
    const struct size *size;
    int depth;

    /* It takes only the stored columns of a row of this, or of its pattern transposed. */
    struct variable *along;
    bool is_transposed;

    const char *entry; /* for the generator: the stored entry's number, or in a walk its value */
};

enum value_kind {
    VALUE_NUMBER,
    VALUE_SIZE,
    VALUE_SCALAR,
    VALUE_INDEX,
    VALUE_SUBSCRIPT, /* its operand, checked against `size` */
    VALUE_VALID,     /* its operand, checked not to be NaN */
    VALUE_OPERATION,
    VALUE_LOOP, /* reduces operand 0 over `index`, whose row is operand 1 if it has one */

    /* The operands of these are subscripts; of a sparse one, in its pattern's order. */
    VALUE_ELEMENT,
    VALUE_DIAGONAL,
    VALUE_LOOKUP, /* 0 where absent */
    VALUE_STORED,
    VALUE_ENTRY, /* the one that `index` is at */
};

struct value {
    enum value_kind kind;
    enum operation operation;
    double number;
    const struct size *size;
    struct variable *variable;
    struct index *index;
    int check;
    struct value *operands[3];
    int operand_count;

    /* Of it and all below it. */
    uint32_t needs; /* a bit for each free index's depth, and NEEDS_ENTRY */
    bool may_fail, has_loop, has_array;
    double work; /* at most, in simple operations */
};

#define NEEDS_INDEX(depth) (1U << (depth))
#define NEEDS_ENTRY(depth) (1U << (HSP_INDICES + (depth)))

/* A point, a range, a rectangle, or the entries of a pattern if the second index is along one. */
struct domain {
    int rank;
    struct index *indices[2];
};

static inline struct index *domain_entries(const struct domain *domain)
{
    return domain->rank == 2 && domain->indices[1]->along ? domain->indices[1] : NULL;
}

enum instruction_kind {
    IR_SET,     /* target = value */
    IR_MAP,     /* target = value, for each element of the domain */
    IR_FOLD,    /* target = the values over the domain, reduced by `operation` */
    IR_PASS,    /* the optimiser leaves maps and folds only in these */
    IR_REQUIRE, /* `check` fails unless value */
    IR_LABEL,
    IR_JUMP,
    IR_UNLESS, /* jumps unless value */
    IR_COUNT,  /* the loop at `depth` has value turns */
    IR_TOP,    /* the label to which a loop comes back */
    IR_TURN,   /* takes one; if none is left, jumps or, if it has a check, fails */
    IR_AGAIN,  /* jumps to the top */
};

struct instruction {
    enum instruction_kind kind;
    struct place place;
    struct variable *target;
    struct value *value;
    enum operation operation;
    struct domain domain;
    int label, depth, check;
    struct pass *pass;
    struct instruction *next;

    struct value *product; /* its one loop, if that runs along the domain's row and is light */
    bool is_shared;        /* it is only that product, which is spread over devices */
};

struct listing {
    struct instruction *first, *last;
};

/* Maps and folds over one domain, in which each element depends on no other. */
struct pass {
    struct listing members;
    int fold_count, array_count;
    const struct instruction *looping; /* the one member that has loops, or NULL */

    int number; /* for the generator */
    enum hsp_mode mode;
    double work;
};

enum check_kind {
    CHECK_SUBSCRIPT,
    CHECK_NAN,
    CHECK_COUNT,
    CHECK_LIMIT,
    CHECK_ASSIGNED,
    CHECK_FAIL
};

struct check {
    enum check_kind kind;
    struct place place;
    const char *text; /* the array's or the variable's name, or the message */
    const struct size *size;
    int number;
    struct check *next;
};

struct ir {
    struct context *context;
    const struct syntax *syntax;
    const struct facts *facts;

    struct listing code;
    struct variable *variables; /* the latest first */
    struct variable *of_symbol[HSP_NAMES];
    struct variable *results[HSP_NAMES]; /* for each output, what holds it in its own order */
    struct check *checks;                /* the latest first */
    int label_count, value_count, temporary_count, pass_count;
    int stage_count;    /* outermost loops */
    struct place place; /* of the statement at hand */
};

/* The stages. Products are spread over `devices`, if their schedules allow it. */
struct ir *ir_lower(struct context *context, const struct syntax *syntax,
                    const struct facts *facts);
void ir_hoist(struct ir *ir, int devices);
void ir_fuse(struct ir *ir);

/* A name that OpenCL cannot have taken, and that no other name turns into. */
const char *ir_name(struct ir *ir, const char *name);

struct variable *ir_variable(struct ir *ir, const struct variable *model);

/* A temporary with an element for each of the domain's. */
struct variable *ir_temporary(struct ir *ir, const struct domain *domain);

struct value *ir_value(struct ir *ir, const struct value *model);
#define VALUE(ir, ...) ir_value(ir, &(struct value){__VA_ARGS__})

/* Works out what a value derives from its operands, once they have changed. */
struct value *value_refresh(const struct ir *ir, struct value *value);

/* The variable's element at the domain's own indices. */
struct value *ir_element(struct ir *ir, struct variable *variable, const struct domain *domain);

/* Whether it is such an element. */
bool value_is_own_element(const struct value *value, const struct domain *domain);

/* Whether that operand is evaluated only sometimes. */
bool value_skips(const struct value *value, int operand);

/* The work of a value without that of its operands, or of a loop's one step. */
double value_own_work(const struct value *value);

struct instruction *ir_emit(struct ir *ir, const struct instruction *model);
#define EMIT(ir, ...) ir_emit(ir, &(struct instruction){.kind = __VA_ARGS__})

void listing_append(struct listing *listing, struct instruction *instruction);

static inline int ir_label(struct ir *ir)
{
    return ++ir->label_count;
}

int ir_check(struct ir *ir, enum check_kind kind, struct place place, const char *text,
             const struct size *size);

static inline int64_t ir_size(const struct ir *ir, const struct size *size)
{
    return ir->facts->sizes[size->number];
}

static inline int64_t ir_entries(const struct ir *ir, const struct symbol *pattern)
{
    return ir->facts->entries[pattern->number];
}

/* What a reduction gives over nothing. */
double operation_identity(enum operation operation);

static inline bool variable_is_input(const struct variable *variable)
{
    return variable->symbol && variable->symbol->role == ROLE_INPUT;
}
