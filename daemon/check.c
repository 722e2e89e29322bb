#include "daemon/check.h"

#include "scheduler/plans/sparse/compiler.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

enum { EXIT_SOUND, EXIT_UNWRITTEN, EXIT_BAD_INPUT };

static const char usage[] =
    "usage: hcd check PROGRAM.hsp [--emit] [--json]\n"
    "\n"
    "Checks a program in the sparse language, without a daemon. - is standard input.\n"
    "\n"
    "  --emit  print its OpenCL, as it would be for large float64 inputs\n"
    "  --json  print the verdict as JSON\n";

struct options {
    const char *path;
    bool wants_text, wants_json, wants_help;
};

static bool read_options(struct options *options, int count, char *const *arguments)
{
    for (int i = 0; i < count; i++) {
        const char *argument = arguments[i];

        if (strcmp(argument, "--emit") == 0) {
            options->wants_text = true;
        } else if (strcmp(argument, "--json") == 0) {
            options->wants_json = true;
        } else if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0) {
            options->wants_help = true;
        } else if (options->path || (argument[0] == '-' && argument[1])) {
            fprintf(stderr, "hcd check: unexpected argument %s\n", argument);
            return false;
        } else {
            options->path = argument;
        }
    }
    return options->path || options->wants_help;
}

/* One byte past the limit is enough for the compiler to refuse it. */
static bool read_source(struct source *source, const char *path)
{
    static char text[HSP_SOURCE_BYTES + 1];
    bool is_standard_input = strcmp(path, "-") == 0;
    FILE *file = is_standard_input ? stdin : fopen(path, "rbe");

    *source = (struct source){is_standard_input ? "program" : path, text, 0};
    if (file)
        source->size = fread(text, 1, sizeof text, file);

    bool is_read = file && !ferror(file);
    if (!is_read)
        fprintf(stderr, "hcd check: cannot read %s: %s\n", path, strerror(errno));
    if (file && !is_standard_input)
        fclose(file);
    return is_read;
}

/* Takes the value. */
static void print_json(json_t *value)
{
    json_dumpf(value, stdout, 0);
    putchar('\n');
    json_decref(value);
}

static int report_fault(const struct options *options, const char *file,
                        const struct diagnostic *diagnostic)
{
    char *lines = diagnostic_lines(diagnostic, file);

    fputs(lines ? lines : "hcd check: out of memory\n", stderr);
    free(lines);
    if (options->wants_json)
        print_json(json_pack("{sb so? s{ss si si ss ss}}", "ok", false, "file", json_string(file),
                             "error", "code", error_code_name(diagnostic->code), "line",
                             diagnostic->line, "column", diagnostic->column, "message",
                             diagnostic->message, "hint", diagnostic->fix));
    return EXIT_BAD_INPUT;
}

static int report_success(const struct options *options, const char *file,
                          const struct compiled *compiled)
{
    const char *text = options->wants_text ? compiled->tables.text : NULL;
    int passes = compiled->tables.plan->pass_count;

    if (options->wants_json)
        print_json(json_pack("{sb so? si ss*}", "ok", true, "file", json_string(file), "passes",
                             passes, "opencl", text));
    else if (text)
        fputs(text, stdout);
    else
        printf("%s: ok, %d %s over arrays\n", file, passes, passes == 1 ? "pass" : "passes");
    if (fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_SOUND;
    fprintf(stderr, "hcd check: cannot write the output: %s\n", strerror(errno));
    return EXIT_UNWRITTEN;
}

static int compile(const struct options *options, const struct hsp_program *program)
{
    static const struct target target = {CLASS_GPU, .compute_units = 1, .device_count = 1};
    struct diagnostic diagnostic;
    struct compiled compiled;
    struct facts facts;

    facts_suppose(&facts, program->syntax);
    if (!hsp_compile(&compiled, program, &facts, &target, &diagnostic))
        return report_fault(options, program->source.file, &diagnostic);

    int status = report_success(options, program->source.file, &compiled);
    compiled_free(&compiled);
    return status;
}

int check_main(int count, char *const *arguments)
{
    struct options options = {0};
    struct diagnostic diagnostic;
    struct hsp_program program;
    struct source source;

    if (!read_options(&options, count, arguments)) {
        fputs(usage, stderr);
        return EXIT_BAD_INPUT;
    }
    if (options.wants_help) {
        fputs(usage, stdout);
        return EXIT_SOUND;
    }
    if (!read_source(&source, options.path))
        return EXIT_BAD_INPUT;
    if (!hsp_read(&program, &source, &diagnostic))
        return report_fault(&options, source.file, &diagnostic);

    int status = compile(&options, &program);
    hsp_program_free(&program);
    return status;
}
