/* The director of sparse programs: checks a job, and takes its devices through their duties. */
#include "proto/value.h"
#include "scheduler/plans/sparse/bind.h"
#include "scheduler/plans/sparse/run.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* Checking */

static void free_job(void *detail)
{
    struct sparse_job *job = detail;

    hsp_program_free(&job->program);
    free(job);
}

static bool refuse(struct procedure *procedure, const struct diagnostic *diagnostic,
                   struct error *error)
{
    const struct sparse_job *job = procedure->detail;

    diagnostic_to_error(diagnostic, job->file, error);
    procedure->log = diagnostic_lines(diagnostic, job->file);
    return false;
}

static bool read_program(struct procedure *procedure, struct error *error)
{
    const msgpack_object *text = value_get(procedure->args, "source");
    const msgpack_object *file = value_get(procedure->args, "file");
    struct sparse_job *job = procedure->detail;
    struct diagnostic diagnostic;

    if (!text || (text->type != MSGPACK_OBJECT_STR && text->type != MSGPACK_OBJECT_BIN))
        return error_set(error, ERROR_BAD_ARGUMENT, "source must be the program's text, not %s",
                         value_type_name(text));
    if (file && !value_text(file, "file", job->file, sizeof job->file, error))
        return false;

    struct source source = {job->file, text->via.str.ptr, text->via.str.size};
    return hsp_read(&job->program, &source, &diagnostic) || refuse(procedure, &diagnostic, error);
}

/* A GPU's plan takes the most memory. Tells whether anything is shared. */
static bool try_compiling(struct procedure *procedure, int devices, bool *shares,
                          struct diagnostic *diagnostic)
{
    struct target target = {CLASS_GPU, 1, 0, devices, (const double[]){1, 0}};
    struct sparse_job *job = procedure->detail;
    struct compiled compiled;

    if (!hsp_compile(&compiled, &job->program, &job->facts, &target, diagnostic))
        return false;
    job->footprint.bytes = MAX(job->footprint.bytes, compiled.footprint.bytes);
    job->footprint.largest_bytes =
        MAX(job->footprint.largest_bytes, compiled.footprint.largest_bytes);
    procedure->traffic = compiled.traffic;
    *shares = compiled.shared_count > 0;
    compiled_free(&compiled);
    return true;
}

static bool check(struct procedure *procedure, struct error *error)
{
    struct sparse_job *job = calloc(1, sizeof *job);
    struct diagnostic diagnostic;
    bool shares = false;

    if (!job)
        return error_no_memory(error);
    procedure->detail = job;
    procedure->free_detail = free_job;
    strcpy(job->file, "program");
    if (!read_program(procedure, error) ||
        !bind_arguments(procedure, job->program.syntax, &job->facts, error))
        return false;
    if (!try_compiling(procedure, 1, &shares, &diagnostic))
        return refuse(procedure, &diagnostic, error);

    int devices = job->program.syntax->devices;
    procedure->spread = SPREAD_NEVER;
    if (devices == 1 || procedure->operand_count == LIMIT_PROCEDURE_OPERANDS ||
        !try_compiling(procedure, 2, &shares, &diagnostic) || !shares)
        return true;
    procedure->spread = devices ? SPREAD_ALWAYS : SPREAD_IF_ASKED;
    procedure->most_devices = devices ? devices : HSP_DEVICES;
    job->exchange = procedure_add(
        procedure, &(struct procedure_operand){.source = OPERAND_LATE, .access = ACCESS_UPDATE},
        error);
    return job->exchange >= 0;
}

static bool demand(const struct procedure *procedure, const struct device_info *device,
                   struct demand *needs, struct error *error)
{
    const struct sparse_job *job = procedure->detail;

    if (job->facts.dtype == DTYPE_FLOAT64 && !device->has_doubles)
        return error_set(error, ERROR_NO_DEVICE,
                         "%s has no double precision; give every floating input as float32",
                         device->id);
    if (job->footprint.largest_bytes > device->max_allocation)
        return error_set(error, ERROR_OUT_OF_MEMORY,
                         "an array of the program takes %s, but %s allocates at most %s",
                         text_bytes(job->footprint.largest_bytes).text, device->id,
                         text_bytes(device->max_allocation).text);
    *needs = (struct demand){job->footprint.bytes, job->footprint.bytes, 0};
    return true;
}

/* Running */

static void end(void *data)
{
    struct sparse_run *run = data;

    for (int i = 0; i < run->target.device_count; i++) {
        compiled_free(&run->members[i].compiled);
        free(run->members[i].brief);
        free(run->members[i].visits);
    }
    free(run);
}

static bool enlist(struct sparse_run *run, int post, const struct device_info *device,
                   struct error *error)
{
    struct member *member = &run->members[post];
    struct target target = run->target;
    struct diagnostic diagnostic;

    target.class = device->class;
    target.compute_units = device->compute_units;
    target.device = post;
    memset(member->stale, 0xff, sizeof member->stale);
    if (hsp_compile(&member->compiled, &run->job->program, &run->job->facts, &target, &diagnostic))
        return briefs_open(run, member, error);
    diagnostic_to_error(&diagnostic, run->job->file, error);
    return false;
}

static void *start(const struct procedure *procedure, const struct post *posts, size_t count,
                   struct error *error)
{
    struct sparse_run *run = calloc(1, sizeof *run + count * sizeof *run->members);

    if (!run) {
        (void)error_no_memory(error);
        return NULL;
    }
    assert(count <= HSP_DEVICES);
    run->procedure = procedure;
    run->job = procedure->detail;
    run->target = (struct target){.device_count = (int)count, .shares = run->shares};
    run->shared_pass = HSP_STEER;
    for (size_t i = 0; i < count; i++)
        run->shares[i] = posts[i].share;
    for (size_t i = 0; i < count; i++) {
        if (!enlist(run, (int)i, posts[i].device, error)) {
            end(run);
            return NULL;
        }
    }
    briefs_lay_out_exchange(run);
    return run;
}

static bool helpers_are_idle(const struct sparse_run *run)
{
    for (int i = 1; i < run->target.device_count; i++)
        if (run->members[i].duty != DUTY_WAIT)
            return false;
    return true;
}

static enum cue next(void *data, size_t post, struct assignment *assignment)
{
    struct sparse_run *run = data;
    enum duty duty = run->members[post].duty;

    if (duty == DUTY_NONE || (duty == DUTY_WAIT && run->control.due == HSP_ENDED))
        return CUE_DONE;
    if (duty == DUTY_WAIT ||
        ((duty == DUTY_PUBLISH || duty == DUTY_COLLECT) && !helpers_are_idle(run)))
        return CUE_WAIT;
    briefs_assign(run, (int)post, assignment);
    return CUE_ERRAND;
}

static void take_entries(struct sparse_run *run, const char *answer)
{
    const struct compiled *compiled = &run->members[0].compiled;

    for (int i = 0; i < compiled->ir->syntax->symbol_count; i++)
        if (compiled->ir->results[i] && compiled->ir->results[i]->type == TYPE_SPARSE)
            memcpy(&run->entries[i], answer + compiled->patterns[i] * sizeof(int64_t),
                   sizeof(int64_t));
}

static enum duty duty_after_running(struct sparse_run *run)
{
    int due = run->control.due;
    bool is_shared = due >= 0 && run->members[0].compiled.tables.kernels[due].is_shared;

    run->shared_pass = is_shared ? due : HSP_STEER;
    return is_shared ? DUTY_PUBLISH : due == HSP_ENDED ? DUTY_STORE : DUTY_RUN;
}

static bool take_report(struct sparse_run *run, size_t post, const void *answer,
                        struct error *error)
{
    struct member *member = &run->members[post];
    struct hsp_report report;

    memcpy(&report, answer, sizeof report);
    if (report.control.fault) {
        compiled_explain(&member->compiled, &run->job->program, &report.control, error);
        return false;
    }
    for (int helper = 1; post == 0 && helper < run->target.device_count; helper++)
        for (size_t i = 0; i < sizeof report.changed; i++)
            run->members[helper].stale[i] |= report.changed[i];
    if (member->duty == DUTY_RUN) {
        run->control = report.control;
        member->duty = duty_after_running(run);
    } else if (report.is_complete) {
        member->duty = post == 0 ? DUTY_COLLECT : DUTY_DELIVER;
    }
    return true;
}

static bool take(void *data, size_t post, const void *answer, size_t size, struct error *error)
{
    static const enum duty sequels[] = {
        [DUTY_PUBLISH] = DUTY_SHARE, [DUTY_FETCH] = DUTY_SHARE, [DUTY_DELIVER] = DUTY_WAIT,
        [DUTY_COLLECT] = DUTY_RUN,   [DUTY_STORE] = DUTY_NONE,
    };
    struct sparse_run *run = data;
    struct member *member = &run->members[post];

    if (member->duty == DUTY_RUN || member->duty == DUTY_SHARE) {
        assert(size == sizeof(struct hsp_report));
        return take_report(run, post, answer, error);
    }
    if (member->duty == DUTY_PREPARE) {
        if (post == 0)
            take_entries(run, answer);
        member->duty = post == 0 ? DUTY_RUN : DUTY_WAIT;
        return true;
    }
    for (int i = 1; member->duty == DUTY_PUBLISH && i < run->target.device_count; i++)
        if (!run->members[i].compiled.tables.kernels[run->shared_pass].is_unused)
            run->members[i].duty = DUTY_FETCH;
    member->duty = sequels[member->duty];
    return true;
}

/* Each outermost loop counts the same, and is as far as its count or its limit makes it. */
static double progress(const void *data)
{
    const struct sparse_run *run = data;
    const struct hsp_control *control = &run->control;

    if (control->due == HSP_ENDED || control->stage == 0)
        return control->due == HSP_ENDED;

    double begun = (double)MAX(control->turns[0].done - 1, 0);
    return (control->stage - 1 + begun / (double)MAX(control->turns[0].count, 1)) /
           run->members[0].compiled.ir->stage_count;
}

const struct director sparse_director = {
    .check = check,
    .demand = demand,
    .start = start,
    .next = next,
    .take = take,
    .progress = progress,
    .end = end,
};
