/*
 * The last stage: turns the optimised form into OpenCL and a plan, for one device.
 *
 * The text leans on kernels/sparse/program/language.cl. It holds no size that an input sets and no
 * param, so one build serves many jobs. Every subscript in it is a loop's own index over that very
 * size, a column of a validated matrix, or has been checked.
 */
#pragma once

#include "scheduler/plans/sparse/compiler.h"

/* Text that grows. Zeroed, it is empty. */
struct lines {
    char *text;
    size_t length, room;
};

struct parameter {
    struct hsp_memory memory;
    const char *type, *name;
};

struct parameters {
    struct parameter list[HSP_KERNEL_ARRAYS];
    int count;
};

struct known_matrix {
    struct hsp_matrix matrix;
    const struct symbol *pattern;
    int number;
    struct known_matrix *next;
};

/* The kernel that is being written. */
struct kernel_draft {
    const struct pass *pass;     /* NULL for steer */
    const struct domain *domain; /* of the member at hand */
    const char *element;         /* its element's number */
    const char *prefix;          /* of scalars, sizes and arrays */
    struct parameters parameters;
    struct lines constants, fields; /* the scalars and sizes that it reads, declared in two ways */
    struct lines settings;          /* of a walk's fields */
    bool has_size[HSP_NAMES];

    const struct value *product; /* that a walk has summed */

    /* For a patient one. */
    int frame_count;
    struct lines resumes, pauses;
    struct lines *resets; /* of the loops within the step at hand */
};

struct generator {
    struct ir *ir;
    struct context *context;
    const struct target *target;
    struct compiled *compiled;

    struct hsp_plan plan;
    struct hsp_buffer buffers[HSP_BUFFERS];
    struct known_matrix *matrices; /* the latest first */
    struct hsp_kernel *kernels;
    struct parameters *parameters; /* of each kernel */
    int scalar_count, fold_count;
    struct lines folds; /* steer's table */

    struct kernel_draft *draft;
    struct lines *out;
    int indent, local_count;
};

void ir_generate(struct ir *ir, const struct target *target, struct compiled *compiled);

/* Text */

void lines_add(struct generator *generator, struct lines *lines, const char *format, ...)
    PRINTF_LIKE(3);

static inline const char *lines_text(const struct lines *lines)
{
    return lines->length ? lines->text : "";
}

/* Writes a line. One that ends with { indents those after it, until one that begins with }. */
void write_line(struct generator *generator, const char *format, ...) PRINTF_LIKE(2);

/* Writes lines that are already indented. */
void write_lines(struct generator *generator, const struct lines *lines);

/* A comment that quotes the source. */
void write_source(struct generator *generator, struct place place);

/* Declares a constant that holds the expression. `stem` is from ir_name, or NULL. */
const char *write_constant(struct generator *generator, const char *type, const char *stem,
                           const char *expression);

const char *new_local(struct generator *generator, const char *stem);
const char *real_literal(struct generator *generator, double number);

/* Memory. These add what they name to the draft, and to the plan. */

const char *use_scalar(struct generator *generator, struct variable *variable);
const char *use_size(struct generator *generator, const struct size *size);
const char *use_array(struct generator *generator, const struct variable *variable,
                      bool is_written);
const char *use_part(struct generator *generator, const struct known_matrix *known,
                     enum hsp_part part);
void use_parameter(struct generator *generator, const struct parameter *parameter);

const struct known_matrix *find_matrix(struct generator *generator, const struct symbol *pattern,
                                       struct matrix_form form);

/* The plain rows that an index runs along. */
const struct known_matrix *find_rows(struct generator *generator, const struct index *index);

/* Code. These write the statements that it takes, and return an expression. */

const char *emit_real(struct generator *generator, const struct value *value);
const char *emit_truth(struct generator *generator, const struct value *value);

/* The function in language.cl that combines two terms, and the type that they are gathered in. */
const char *combiner_name(enum operation operation);
const char *accumulator_type(enum operation operation);

/* The work of one step of a loop or a pass, without the loops within it. */
double step_work(const struct value *value);

void emit_pass(struct generator *generator, const struct pass *pass);
void emit_steer(struct generator *generator);

/* Writes a function's head, with the draft's parameters after the fixed ones. */
void write_signature(struct generator *generator, const char *head, const char *fixed);
