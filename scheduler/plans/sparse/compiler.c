#include "scheduler/plans/sparse/generator.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define SUPPOSED_SIZE 1000
#define SUPPOSED_ENTRIES 100000

static void read_stages(struct context *context, void *data)
{
    struct syntax *syntax = syntax_parse(context);

    syntax_check(context, syntax);
    ((struct hsp_program *)data)->syntax = syntax;
}

bool hsp_read(struct hsp_program *program, const struct source *source,
              struct diagnostic *diagnostic)
{
    struct context context = {.source = *source, .diagnostic = diagnostic};

    *program = (struct hsp_program){.source = *source};
    bool succeeded = context_try(&context, read_stages, program);
    program->zone = context.zone;
    return succeeded;
}

void hsp_program_free(struct hsp_program *program)
{
    msgpack_zone_free(program->zone);
    program->zone = NULL;
}

struct compilation {
    struct compiled *compiled;
    const struct syntax *syntax;
    const struct facts *facts;
    const struct target *target;
};

static void compile_stages(struct context *context, void *data)
{
    const struct compilation *compilation = data;
    struct ir *ir = ir_lower(context, compilation->syntax, compilation->facts);

    ir_hoist(ir, compilation->target->device_count);
    ir_fuse(ir);
    ir_generate(ir, compilation->target, compilation->compiled);
    ir->context = NULL;
}

bool hsp_compile(struct compiled *compiled, const struct hsp_program *program,
                 const struct facts *facts, const struct target *target,
                 struct diagnostic *diagnostic)
{
    struct context context = {.source = program->source, .diagnostic = diagnostic};
    struct compilation compilation = {compiled, program->syntax, facts, target};

    *compiled = (struct compiled){0};
    bool succeeded = context_try(&context, compile_stages, &compilation);
    compiled->zone = context.zone;
    return succeeded;
}

void compiled_free(struct compiled *compiled)
{
    msgpack_zone_free(compiled->zone);
    compiled->zone = NULL;
}

void facts_suppose(struct facts *facts, const struct syntax *syntax)
{
    *facts = (struct facts){.dtype = DTYPE_FLOAT64};
    for (int i = 0; i < syntax->size_count; i++)
        facts->sizes[i] =
            syntax->sizes[i]->literal >= 0 ? syntax->sizes[i]->literal : SUPPOSED_SIZE;
    for (int i = 0; i < syntax->symbol_count; i++)
        facts->entries[i] = SUPPOSED_ENTRIES;
}

static double culprit_of(const struct hsp_control *control, enum dtype dtype)
{
    float single;
    double value;

    memcpy(&single, &control->culprit, sizeof single);
    memcpy(&value, &control->culprit, sizeof value);
    return dtype == DTYPE_FLOAT32 ? single : value;
}

static void explain_subscript(const struct ir *ir, const struct check *check, double subscript,
                              struct error *error)
{
    int64_t size = ir_size(ir, check->size);
    const char *fault = subscript != floor(subscript) ? "is not a whole number"
                        : subscript < 0 || subscript >= (double)size
                            ? "is out of range"
                            : "is more than float32 can hold exactly";

    error_format(error, ERROR_BAD_INDEX,
                 "in line %d, the subscript %.15g of '%s' %s (the size is %" PRId64 ")",
                 check->place.line, subscript, check->text, fault, size);
}

void compiled_explain(const struct compiled *compiled, const struct hsp_program *program,
                      const struct hsp_control *control, struct error *error)
{
    const struct check *check = compiled->ir->checks;
    double culprit = culprit_of(control, compiled->ir->facts->dtype);

    while (check && check->number != control->fault)
        check = check->next;
    if (!check) {
        error_format(error, ERROR_DEVICE_FAILED, "the device garbled the program's state");
        return;
    }

    int line = check->place.line;
    switch (check->kind) {
    case CHECK_SUBSCRIPT:
        explain_subscript(compiled->ir, check, culprit, error);
        break;
    case CHECK_NAN:
        error_format(error, ERROR_PROGRAM_FAILED, "the condition in line %d compares a NaN", line);
        break;
    case CHECK_COUNT:
        error_format(
            error, ERROR_PROGRAM_FAILED,
            "the loop in line %d has the count %.15g; it must be a whole number, 0 or more", line,
            culprit);
        break;
    case CHECK_LIMIT:
        error_format(error, ERROR_NOT_CONVERGED,
                     "the loop in line %d needs more than its limit of %.15g iterations", line,
                     culprit);
        break;
    case CHECK_ASSIGNED:
        error_format(error, ERROR_PROGRAM_FAILED,
                     "'%s' in line %d has no value, since no iteration of a loop assigned it",
                     check->text, line);
        break;
    case CHECK_FAIL:
        error_format(error, ERROR_PROGRAM_FAILED, "%.400s (line %d)", check->text, line);
    }
    error_format_context(error, "%s:%d:%d", program->source.file, line,
                         place_column(&program->source, check->place));
}
