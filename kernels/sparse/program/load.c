/* Getting a plan ready to run. */
#include "kernels/sparse/program/machine.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STEER_TEAM_ITEMS 256

extern const char language_cl[];

const struct host_operand *machine_visit(const struct engine_call *call, int operand)
{
    const struct host_operand *visit = call->visits;

    while (visit->operand != operand)
        visit++;
    return visit;
}

const cl_mem *machine_memory(const struct machine *machine, const struct hsp_memory *memory)
{
    static const enum matrix_buffer parts[] = {
        [HSP_STARTS] = BUFFER_ROWS, [HSP_COLUMNS] = BUFFER_COLUMNS, [HSP_VALUES] = BUFFER_VALUES};

    if (memory->part == HSP_BUFFER)
        return &machine->buffers[memory->number];
    return &machine->matrices[memory->number]->buffers[parts[memory->part]];
}

/* Memory */

/* Each form is read by itself, so a client that writes meanwhile can make them disagree. */
static bool check_entries(const struct machine *machine, int number, struct error *error)
{
    const struct hsp_matrix *matrices = machine->tables.matrices, *matrix = &matrices[number];

    if (matrix->form.format == FORMAT_DIAGONAL || matrix->form.row_count > 0)
        return true;
    for (int i = 0; i < machine->tables.plan->matrix_count; i++)
        if (machine->matrices[i] && matrices[i].operand == matrix->operand &&
            matrices[i].form.format != FORMAT_DIAGONAL && matrices[i].form.row_count == 0 &&
            machine->matrices[i]->statistics.entries !=
                machine->matrices[number]->statistics.entries)
            return error_set(error, ERROR_BAD_INDEX,
                             "%s was changed without acquiring it for writing", matrix->name);
    return true;
}

static bool load_matrix(struct machine *machine, struct engine_call *call, int number,
                        struct error *error)
{
    const struct hsp_matrix *matrix = &machine->tables.matrices[number];

    if (machine->matrices[number])
        return true;

    struct csr_source source = {machine_visit(call, matrix->operand), matrix->rows, matrix->columns,
                                matrix->name};
    machine->matrices[number] = sparse_matrix_get(call, &source, &matrix->form, error);
    return machine->matrices[number] && check_entries(machine, number, error);
}

static bool load_buffer(struct machine *machine, struct engine_call *call, int number,
                        struct error *error)
{
    const struct hsp_buffer *buffer = &machine->tables.buffers[number];

    if (machine->buffers[number])
        return true;
    if (!(machine->buffers[number] = stay_allocate(call->stay, buffer->bytes, error)))
        return false;
    if (!buffer->is_cleared || buffer->bytes == 0)
        return true;

    cl_command_queue queue = engine_queue(call, error);
    return queue && opencl_check(opencl_clear(queue, machine->buffers[number], buffer->bytes),
                                 "clearing an array", error);
}

static bool load_arguments(struct machine *machine, struct engine_call *call,
                           const struct hsp_kernel *kernel, struct error *error)
{
    for (int i = 0; i < kernel->argument_count; i++) {
        const struct hsp_memory *memory = &machine->tables.arguments[kernel->first_argument + i];

        if (!(memory->part == HSP_BUFFER ? load_buffer : load_matrix)(machine, call, memory->number,
                                                                      error))
            return false;
    }
    return kernel->matrix < 0 || load_matrix(machine, call, kernel->matrix, error);
}

/* The device that steers needs everything, and one that helps only what its kernels use. */
static bool load_memory(struct machine *machine, struct engine_call *call, struct error *error)
{
    const struct hsp_tables *tables = &machine->tables;
    const struct hsp_plan *plan = tables->plan;
    bool steers = !tables->kernels[plan->pass_count].is_unused;

    for (int i = 0; steers && i < plan->matrix_count; i++)
        if (!load_matrix(machine, call, i, error))
            return false;
    for (int i = 0; i < (steers ? plan->buffer_count : 1); i++)
        if (!load_buffer(machine, call, i, error))
            return false;
    for (int i = 0; i < plan->pass_count; i++)
        if (!tables->kernels[i].is_unused &&
            !load_arguments(machine, call, &tables->kernels[i], error))
            return false;
    return (machine->partials = stay_allocate(call->stay, plan->partial_bytes, error)) &&
           (machine->frames = stay_allocate(call->stay, plan->frame_bytes, error)) &&
           engine_upload(call, machine->buffers[0], 0, tables->state, tables->buffers[0].bytes,
                         error);
}

/* Kernels */

static bool cut_walk(struct loaded_kernel *loaded, struct stay *stay, struct error *error)
{
    struct sparse_matrix *matrix = &loaded->matrix;

    loaded->group_items = matrix->group_items;
    loaded->launches = (int64_t)walk_steps(matrix, (size_t)loaded->slices);
    return matrix->partial_bytes == 0 ||
           (matrix->buffers[BUFFER_PARTIALS] = stay_allocate(stay, matrix->partial_bytes, error));
}

/* The slices depend on the sizes and the device alone, and so does the order of every sum. */
static bool cut_into_launches(struct machine *machine, struct stay *stay, int number,
                              struct error *error)
{
    const struct hsp_plan *plan = machine->tables.plan;
    const struct hsp_kernel *kernel = &machine->tables.kernels[number];
    struct loaded_kernel *loaded = &machine->kernels[number];
    bool is_team_steer = number == plan->pass_count && !walk_is_solo(stay->device);
    double slices = kernel->mode == HSP_PATIENT ? 1 : ceil(kernel->work / plan->quantum);

    loaded->group_items =
        walk_group_items(stay->device, is_team_steer ? STEER_TEAM_ITEMS : kernel->group_items);
    loaded->elements = kernel->elements;
    if (kernel->matrix >= 0) {
        loaded->matrix = *machine->matrices[kernel->matrix];
        loaded->elements = loaded->matrix.statistics.entries;
    }
    loaded->launches = loaded->slices = (int64_t)MAX(MIN(slices, (double)kernel->elements), 1);
    return kernel->mode != HSP_WALK || cut_walk(loaded, stay, error);
}

static bool is_launched(const struct hsp_kernel *kernel)
{
    return !kernel->is_unused && kernel->mode != HSP_INLINE;
}

static bool rounds_divisions_correctly(const struct device *device)
{
    cl_device_fp_config config = 0;

    clGetDeviceInfo(device->id, CL_DEVICE_SINGLE_FP_CONFIG, sizeof config, &config, NULL);
    return config & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
}

static cl_program build(const struct machine *machine, struct engine_call *call,
                        struct error *error)
{
    const struct hsp_plan *plan = machine->tables.plan;
    const struct device *device = call->stay->device;
    char options[256], *joined, *text = NULL;
    bool is_alone = true;

    for (int i = 0; i <= plan->pass_count; i++)
        is_alone &= machine->kernels[i].group_items <= 1;
    snprintf(options, sizeof options,
             "-w -DIS_DOUBLE=%d -DHAS_DOUBLES=%d -DIS_ALONE=%d -DBLOCKS=%d -DMOST_GROUPS=%d%s",
             plan->dtype == DTYPE_FLOAT64, device->info.has_doubles, is_alone, HSP_BLOCKS,
             MATRIX_GROUPS,
             rounds_divisions_correctly(device) ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
    if (asprintf(&joined, "%s%s", language_cl, machine->tables.text) >= 0) {
        text = walk_splice(device, joined);
        free(joined);
    }
    if (!text) {
        (void)error_no_memory(error);
        return NULL;
    }

    cl_program program = engine_build(call, &(const char *){text}, 1, options, error);
    free(text);
    return program;
}

static bool load_kernels(struct machine *machine, struct engine_call *call, struct error *error)
{
    const struct hsp_kernel *kernels = machine->tables.kernels;
    int steer = machine->tables.plan->pass_count;

    for (int i = 0; i <= steer; i++)
        if (is_launched(&kernels[i]) && !cut_into_launches(machine, call->stay, i, error))
            return false;

    cl_program program = build(machine, call, error);
    if (!program || !engine_wait(call, error))
        return false;
    for (int i = 0; i <= steer; i++) {
        char name[32] = "steer";

        if (atomic_load(&call->stay->is_abandoned))
            return error_set(error, ERROR_CANCELLED, "the job was stopped");
        if (i < steer)
            snprintf(name, sizeof name, "pass%d", i);
        if (is_launched(&kernels[i]) &&
            (!(machine->kernels[i].handle = stay_kernel(call->stay, program, name, error)) ||
             !machine_warm(machine, call->stay->device, i, error)))
            return false;
    }
    return true;
}

bool machine_load(struct machine *machine, struct engine_call *call, const struct hsp_plan *plan,
                  size_t size, struct error *error)
{
    machine->tables.plan = malloc(size);
    machine->matrices = calloc(plan->matrix_count + 1, sizeof(const struct sparse_matrix *));
    machine->kernels = calloc(plan->pass_count + 1, sizeof *machine->kernels);
    if (!machine->tables.plan || !machine->matrices || !machine->kernels)
        return error_no_memory(error);
    machine->tables = hsp_plan_tables(memcpy(machine->tables.plan, plan, size));
    machine->pass = HSP_STEER;
    return load_memory(machine, call, error) && load_kernels(machine, call, error);
}
