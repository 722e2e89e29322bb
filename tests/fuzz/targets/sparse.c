/* A sparse program, through every stage of the compiler. */
#include "scheduler/plans/sparse/compiler.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

static void expect_fault(const struct diagnostic *diagnostic)
{
    struct error error;

    diagnostic_to_error(diagnostic, "fuzz.hsp", &error);
    fuzz_expect(false, &error);
    free(diagnostic_lines(diagnostic, "fuzz.hsp"));
}

/* The program's length picks the sizes and the device, and so the passes' modes. */
static void compile(const struct hsp_program *program, size_t choice)
{
    static const int64_t sizes[] = {0, 1, 40, 5000, 1 << 25, INT32_MAX, 7};
    struct target target = {
        .class = choice % 2 ? CLASS_CPU : CLASS_GPU,
        .compute_units = 2,
        .device = choice % 5 == 0,
        .device_count = choice % 5 < 2 ? 2 : 1,
        .shares = (const double[]){0.3, 0.7},
    };
    struct diagnostic diagnostic;
    struct compiled compiled;
    struct facts facts;

    facts_suppose(&facts, program->syntax);
    facts.dtype = choice % 3 ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
    for (int i = 0; i < program->syntax->size_count; i++)
        if (program->syntax->sizes[i]->literal < 0)
            facts.sizes[i] = sizes[(choice + i) % COUNT_OF(sizes)];
    if (hsp_compile(&compiled, program, &facts, &target, &diagnostic))
        compiled_free(&compiled);
    else
        expect_fault(&diagnostic);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct diagnostic diagnostic;
    struct hsp_program program;

    if (!hsp_read(&program, &(struct source){"fuzz.hsp", (const char *)data, size}, &diagnostic)) {
        expect_fault(&diagnostic);
        return 0;
    }
    compile(&program, size);
    hsp_program_free(&program);
    return 0;
}
