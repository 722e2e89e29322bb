/* Checking a MapReduce job: its program, its inputs and its types. */
#include "proto/value.h"
#include "scheduler/plans/mapreduce/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNNAMED_SOURCE "source.cl"
#define EXPECTED_ROUNDS 10

static void free_job(void *detail)
{
    struct mapreduce_job *job = detail;

    if (job) {
        free(job->setup);
        free(job->inputs);
    }
    free(job);
}

static bool take_source(struct mapreduce_job *job, const char *source, size_t size,
                        const char *file, struct error *error)
{
    job->setup_size = sizeof *job->setup + MIN(size, MAPREDUCE_SOURCE_BYTES) + 1;
    job->setup = calloc(1, job->setup_size);
    if (!job->setup)
        return error_no_memory(error);
    if (!mapreduce_read(&job->setup->program, source, size, file, error))
        return false;
    job->setup->step = MAPREDUCE_BUILD;
    memcpy(job->setup + 1, source, size);
    return true;
}

static bool check_program(struct mapreduce_job *job, struct procedure *procedure,
                          struct error *error)
{
    const msgpack_object *source = value_get(procedure->args, "source");
    const msgpack_object *app = value_get(procedure->args, "app");
    const msgpack_object *file = value_get(procedure->args, "file");
    char name[LIMIT_NAME_BYTES + 1] = UNNAMED_SOURCE;

    if (!source == !app)
        return error_set(error, ERROR_BAD_ARGUMENT, "mapreduce takes either source or app");
    if (app) {
        const char *text = value_text(app, "app", name, sizeof name, error)
                               ? mapreduce_app(name, strlen(name), error)
                               : NULL;
        return text && take_source(job, text, strlen(text), name, error);
    }
    if (source->type != MSGPACK_OBJECT_STR && source->type != MSGPACK_OBJECT_BIN)
        return error_set(error, ERROR_BAD_ARGUMENT, "source must be a string, not %s",
                         value_type_name(source));
    procedure->is_user_code = true;
    return (!file || value_text(file, "file", name, sizeof name, error)) &&
           take_source(job, source->via.str.ptr, source->via.str.size, name, error);
}

static bool check_bytes(struct mapreduce_setup *setup, const struct view *view, uint64_t *units,
                        struct error *error)
{
    bool is_text = mapreduce_reads_text(&setup->program);

    if (is_text && view->dtype != DTYPE_UINT8)
        return error_set(error, ERROR_BAD_TYPE, "%s reads text, which is uint8 and not %s",
                         setup->program.file, dtype_name(view->dtype));
    if (view_count(view) > 0 && !view_is_dense(view, ORDER_C))
        return error_set(error, ERROR_BAD_SHAPE, "its bytes must follow each other in C order");
    setup->unit_bytes = is_text ? 1 : (uint64_t)setup->program.record_bytes;
    *units = view_bytes(view) / setup->unit_bytes;
    return view_bytes(view) % setup->unit_bytes == 0 ||
           error_set(error, ERROR_BAD_SHAPE, "%llu bytes are no whole number of records of %llu",
                     (unsigned long long)view_bytes(view), (unsigned long long)setup->unit_bytes);
}

/* Inputs of different types meet in float64, unless the program names a type. */
static bool check_rows(struct mapreduce_setup *setup, const struct view *view, uint64_t *units,
                       struct error *error)
{
    bool is_first = setup->columns == 0;

    if (!mapreduce_scalar_name(view->dtype))
        return error_set(error, ERROR_BAD_TYPE, "rows cannot be %s", dtype_name(view->dtype));
    *units = view->rank > 0 ? (uint64_t)view->shape[0] : 1;

    double columns = 1;
    for (int i = 1; i < view->rank; i++)
        columns *= (double)view->shape[i];
    if (columns < 1 || columns > (double)MAPREDUCE_PIECE_BYTES / sizeof(double))
        return error_set(error, ERROR_BAD_SHAPE, "it is %s, and its rows are %s",
                         view_shape_text(view).text, columns < 1 ? "empty" : "too long");
    if (!is_first && (int64_t)columns != setup->columns)
        return error_set(error, ERROR_BAD_SHAPE, "it has %.0f columns, and inputs.0 has %lld",
                         columns, (long long)setup->columns);
    setup->columns = (int64_t)columns;
    setup->element = setup->program.element.line                 ? setup->program.element.dtype
                     : is_first || view->dtype == setup->element ? view->dtype
                                                                 : DTYPE_FLOAT64;
    setup->unit_bytes = (uint64_t)setup->columns * dtype_size(setup->element);
    return true;
}

static bool check_inputs(struct mapreduce_job *job, const struct procedure *procedure,
                         struct error *error)
{
    const msgpack_object *inputs = value_get(procedure->args, "inputs");
    struct mapreduce_setup *setup = job->setup;
    double units = 0;

    if (!inputs || inputs->type != MSGPACK_OBJECT_ARRAY || inputs->via.array.size == 0)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "inputs must be a list of one array or more; on a command line, a file "
                         "named like NAME=VALUE needs ./ in front");
    if (!(job->inputs = calloc(inputs->via.array.size, sizeof *job->inputs)))
        return error_no_memory(error);
    setup->element = DTYPE_UINT8;
    for (uint32_t i = 0; i < inputs->via.array.size; i++) {
        int index = procedure_marked(&inputs->via.array.ptr[i]);

        if (index < 0 || procedure->operands[index].part != CSR_NONE)
            return error_set(error, ERROR_BAD_ARGUMENT, "inputs.%u must be a dense array, not %s",
                             i, index < 0 ? value_type_name(&inputs->via.array.ptr[i]) : "sparse");
        if (!(setup->program.input == INPUT_ROWS ? check_rows : check_bytes)(
                setup, &procedure->operands[index].view, &job->inputs[i].units, error))
            return error_context(error, "inputs.%u", i);
        job->inputs[job->input_count++].operand = index;
        units += (double)job->inputs[i].units;
    }
    setup->input_bytes = (uint64_t)MIN(units * (double)setup->unit_bytes, LIMIT_ARRAY_BYTES);
    return true;
}

static bool cut_input(struct mapreduce_job *job, const struct procedure *procedure,
                      const msgpack_object *sizes, struct error *error)
{
    struct mapreduce_input_part whole = job->inputs[0];
    uint64_t first = 0;

    if (sizes->type != MSGPACK_OBJECT_ARRAY || sizes->via.array.size == 0 || job->input_count > 1)
        return error_set(error, ERROR_BAD_ARGUMENT, "sizes must be a list, and go with one input");
    if (job->setup->program.input != INPUT_ROWS &&
        procedure->operands[whole.operand].view.dtype != DTYPE_UINT8)
        return error_set(error, ERROR_BAD_TYPE, "with sizes, records must be given as uint8");
    free(job->inputs);
    job->is_cut = true;
    job->input_count = sizes->via.array.size;
    if (!(job->inputs = calloc(job->input_count, sizeof *job->inputs)))
        return error_no_memory(error);
    for (uint32_t i = 0; i < job->input_count; i++) {
        const msgpack_object *size = &sizes->via.array.ptr[i];
        uint64_t left = whole.units - first;

        if (size->type != MSGPACK_OBJECT_POSITIVE_INTEGER || size->via.u64 > left)
            return error_set(error, ERROR_BAD_SHAPE, "sizes.%u must be from 0 to the %llu left", i,
                             (unsigned long long)left);
        job->inputs[i] = (struct mapreduce_input_part){whole.operand, first, size->via.u64};
        first += size->via.u64;
    }
    return first == whole.units ||
           error_set(error, ERROR_BAD_SHAPE, "sizes add up to %llu, and the input has %llu",
                     (unsigned long long)first, (unsigned long long)whole.units);
}

static bool check_field(struct mapreduce_job *job, const char *name,
                        const struct mapreduce_type *type, struct mapreduce_field *field,
                        struct error *error)
{
    const char *file = job->setup->program.file;
    struct view shape;

    if (!mapreduce_shape(job, type, NULL, &shape, error))
        return false;
    if (shape.rank > 1)
        return error_set(error, ERROR_BAD_PROGRAM, "%s:%d: a %s has one size, not two", file,
                         type->line, name);
    if (view_bytes(&shape) > MAPREDUCE_FIELD_BYTES)
        return error_set(error, ERROR_TOO_LARGE, "%s:%d: a %s would take %s, and %s is the most",
                         file, type->line, name, text_bytes(view_bytes(&shape)).text,
                         text_bytes(MAPREDUCE_FIELD_BYTES).text);
    *field = (struct mapreduce_field){type->dtype, type->is_array ? (uint32_t)shape.shape[0] : 0,
                                      type->is_bytes ? 0 : (uint32_t)view_bytes(&shape)};
    return true;
}

static bool add_late(struct procedure *procedure, const char *name, const struct view *view,
                     int *index, struct error *error)
{
    struct procedure_operand operand = {.source = OPERAND_LATE, .access = ACCESS_UPDATE};

    if (view) {
        operand.view = *view;
        operand.is_value = view->rank == 0;
    }
    snprintf(operand.output, sizeof operand.output, "%s", name);
    return (*index = procedure_add(procedure, &operand, error)) >= 0;
}

static bool add_operands(struct mapreduce_job *job, struct procedure *procedure,
                         struct error *error)
{
    static const char *const names[MAPREDUCE_OUTPUTS] = {"keys", "key_offsets", "values",
                                                         "value_offsets", "group_offsets"};
    const struct mapreduce_program *program = &job->setup->program;

    for (enum mapreduce_output i = 0; i < MAPREDUCE_OUTPUTS; i++) {
        job->outputs[i] = -1;
        if (mapreduce_has_output(job->setup, i) &&
            !add_late(procedure, names[i], NULL, &job->outputs[i], error))
            return false;
    }
    for (int i = 0; i < program->param_count; i++) {
        job->states[i] = -1;
        if (job->params[i] >= 0)
            procedure->operands[job->params[i]].is_replicated = true;
        if (program->params[i].is_state && !add_late(procedure, program->params[i].name,
                                                     &job->state_views[i], &job->states[i], error))
            return false;
    }
    return add_late(procedure, "", NULL, &job->mailbox, error);
}

bool mapreduce_check(struct procedure *procedure, struct error *error)
{
    const msgpack_object *sizes = value_get(procedure->args, "sizes");
    struct mapreduce_job *job = calloc(1, sizeof *job);

    if (!job)
        return error_no_memory(error);
    procedure->detail = job;
    procedure->free_detail = free_job;
    if (!check_program(job, procedure, error) || !check_inputs(job, procedure, error) ||
        (sizes && !cut_input(job, procedure, sizes, error)) ||
        !mapreduce_bind_params(job, procedure, error))
        return false;

    struct mapreduce_setup *setup = job->setup;
    setup->is_users = procedure->is_user_code;
    procedure->is_sandboxed = true;
    procedure->spread = SPREAD_IF_FASTER;
    procedure->traffic = MAPREDUCE_TRAFFIC * (double)setup->input_bytes *
                         (setup->program.has_iterate ? EXPECTED_ROUNDS : 1);
    return check_field(job, "key", &setup->program.key, &setup->key, error) &&
           check_field(job, "value", &setup->program.value, &setup->value, error) &&
           check_field(job, "result", &setup->program.result, &setup->result, error) &&
           add_operands(job, procedure, error);
}
