/*
 * Launching a loaded program. The host enqueues the passes that it expects, a batch at a time, and
 * then looks at what is really due. A wrong guess costs only empty launches.
 */
#include "kernels/sparse/program/machine.h"
#include "kernels/warm.h"
#include "proto/clock.h"

#include <string.h>

#define LEAST_REACH 4
#define MOST_REACH 64

/* Work-groups. PoCL compiles a kernel again for a wider grid. */
#define SOLO_GRID_ITEMS 65534
#define SOLO_GROUP_WORK 65536
#define PATIENT_SOLO_GROUPS 16 /* for each compute unit */
#define TEAM_ITEMS 2048        /* likewise */

#define MOST_ARGUMENTS (8 + HSP_KERNEL_ARRAYS)

/* As in language.cl. */
struct lead {
    cl_int pass, first_fold, fold_count, groups, is_last_slice, fuel;
};

struct portion {
    cl_long first, last, fuel;
};

struct arguments {
    struct argument list[MOST_ARGUMENTS];
    size_t count;
};

static int steer_number(const struct machine *machine)
{
    return machine->tables.plan->pass_count;
}

/* Steer takes `lead`, and a pass `portion`. */
static void list_arguments(const struct machine *machine, int number, const struct lead *lead,
                           const struct portion *portion, struct arguments *arguments)
{
    const struct hsp_kernel *kernel = &machine->tables.kernels[number];
    size_t room = machine->kernels[number].group_items * dtype_size(machine->tables.plan->dtype);
    struct argument *next = arguments->list;

    *next++ = ARG(machine->buffers[0]);
    *next++ = ARG(machine->partials);
    *next++ = (struct argument){room, NULL};
    if (number == steer_number(machine)) {
        *next++ = ARG(*lead);
    } else {
        *next++ = ARG(machine->frames);
        *next++ = ARG(portion->first);
        *next++ = ARG(portion->last);
        *next++ = ARG(portion->fuel);
    }
    for (int i = 0; i < kernel->argument_count; i++)
        *next++ = (struct argument){
            sizeof(cl_mem),
            machine_memory(machine, &machine->tables.arguments[kernel->first_argument + i])};
    arguments->count = (size_t)(next - arguments->list);
}

/* At the start only steer is due, so these launches do nothing. */
bool machine_warm(struct machine *machine, struct device *device, int kernel, struct error *error)
{
    const struct loaded_kernel *loaded = &machine->kernels[kernel];
    struct lead lead = {.pass = HSP_ENDED};
    struct portion portion = {0};
    struct arguments arguments;

    list_arguments(machine, kernel, &lead, &portion, &arguments);
    return (machine->tables.kernels[kernel].mode == HSP_WALK ? walk_warm : kernel_warm)(
        device, loaded->handle, loaded->group_items, arguments.list, arguments.count, error);
}

static size_t count_groups(const struct machine *machine, const struct device *device,
                           int64_t elements)
{
    const struct hsp_kernel *kernel = &machine->tables.kernels[machine->pass];
    const struct loaded_kernel *loaded = &machine->kernels[machine->pass];
    uint64_t items = loaded->group_items, units = (uint64_t)MAX(device->info.compute_units, 1);
    uint64_t groups = MIN(CEIL_DIV((uint64_t)elements, items), MATRIX_GROUPS);

    if (!walk_is_solo(device))
        groups = MIN(groups, units * TEAM_ITEMS / items);
    else if (kernel->mode == HSP_PATIENT)
        groups = MIN(groups, units * PATIENT_SOLO_GROUPS);
    else
        groups =
            MIN(groups, 1 + (uint64_t)(kernel->work / (double)loaded->slices) / SOLO_GROUP_WORK);
    if (device_is_cpu(device))
        groups = MIN(groups, SOLO_GRID_ITEMS / items);
    if (kernel->mode == HSP_PATIENT)
        groups = MIN(groups, machine->tables.plan->frame_bytes /
                                 (items * (uint64_t)kernel->frame_count * HSP_FRAME_BYTES));
    return MAX(groups, 1);
}

static void note_writes(struct machine *machine, const struct hsp_kernel *kernel)
{
    for (int i = 0; i < kernel->argument_count; i++) {
        const struct hsp_memory *memory = &machine->tables.arguments[kernel->first_argument + i];

        if (memory->is_written)
            machine->report.changed[memory->number / 8] |= 1 << memory->number % 8;
    }
}

/* The launch that is next. Tells how many work-groups leave partial results. */
static bool launch_pass(struct machine *machine, struct launch *launch, size_t *groups,
                        struct error *error)
{
    const struct hsp_plan *plan = machine->tables.plan;
    const struct hsp_kernel *kernel = &machine->tables.kernels[machine->pass];
    const struct loaded_kernel *loaded = &machine->kernels[machine->pass];
    struct portion portion = {0};
    struct arguments arguments;

    note_writes(machine, kernel);
    list_arguments(machine, machine->pass, NULL, &portion, &arguments);
    if (kernel->mode == HSP_WALK) {
        portion.first = machine->tables.matrices[kernel->matrix].form.first_row;
        return walk_launch_step(launch, loaded->handle, &loaded->matrix, (size_t)machine->launch,
                                (size_t)loaded->slices, arguments.list, arguments.count, groups,
                                error);
    }

    int64_t length = CEIL_DIV(loaded->elements, loaded->slices);
    portion.first = MIN(machine->launch * length, loaded->elements);
    portion.last = MIN(portion.first + length, loaded->elements);
    *groups = count_groups(machine, launch->device, portion.last - portion.first);

    double busy = MAX(MIN((double)(*groups * loaded->group_items), (double)loaded->elements), 1);
    portion.fuel = (cl_long)MIN(plan->item_quantum, plan->quantum / busy);
    return launch_kernel(launch, loaded->handle,
                         &(struct grid){.groups = {*groups}, .local = {loaded->group_items}},
                         arguments.list, arguments.count, error);
}

static bool launch_steer(struct machine *machine, struct launch *launch, const struct lead *lead,
                         struct error *error)
{
    const struct loaded_kernel *loaded = &machine->kernels[steer_number(machine)];
    struct arguments arguments;

    list_arguments(machine, steer_number(machine), lead, NULL, &arguments);
    return launch_kernel(launch, loaded->handle,
                         &(struct grid){.groups = {1}, .local = {loaded->group_items}},
                         arguments.list, arguments.count, error);
}

static cl_int steer_fuel(const struct machine *machine)
{
    return (cl_int)machine->tables.plan->item_quantum;
}

/* A patient pass is its own best guess, until it is known to be over. */
static bool launch_both(struct machine *machine, struct launch *launch, bool is_first,
                        struct error *error)
{
    const struct hsp_kernel *kernel = &machine->tables.kernels[machine->pass];
    size_t groups;

    if (!launch_pass(machine, launch, &groups, error))
        return false;

    bool is_last = ++machine->launch == machine->kernels[machine->pass].launches;
    struct lead lead = {machine->pass,
                        kernel->first_fold,
                        kernel->fold_count,
                        (cl_int)groups,
                        is_last,
                        is_first ? steer_fuel(machine) : 0};
    if (is_last) {
        machine->pass = kernel->mode == HSP_PATIENT ? machine->pass : kernel->successor;
        machine->launch = 0;
    }
    return launch_steer(machine, launch, &lead, error);
}

static bool can_launch(const struct machine *machine)
{
    return machine->pass >= 0 && !machine->tables.kernels[machine->pass].is_shared;
}

static double launch_work(const struct machine *machine)
{
    return machine->tables.kernels[machine->pass].work /
           (double)machine->kernels[machine->pass].launches;
}

static bool read_control(struct machine *machine, struct engine_call *call, struct error *error)
{
    return launch_read(call->launch, machine->buffers[0], 0, sizeof machine->report.control,
                       &machine->report.control, error) &&
           engine_wait(call, error);
}

static bool look(struct machine *machine, struct engine_call *call, struct error *error)
{
    if (!read_control(machine, call, error))
        return false;

    int due = machine->report.control.due;
    if (due < HSP_ENDED || due >= steer_number(machine) ||
        (due >= 0 && !machine->kernels[due].handle))
        return error_set(error, ERROR_DEVICE_FAILED, "the device garbled the program's state");
    if (due != machine->pass)
        machine->launch = 0;
    machine->pass = due;
    return true;
}

static bool steer_alone(struct machine *machine, struct engine_call *call, int after,
                        struct error *error)
{
    struct lead lead = {.pass = after, .is_last_slice = true, .fuel = steer_fuel(machine)};

    machine->launch = 0;
    return launch_steer(machine, call->launch, &lead, error) && look(machine, call, error);
}

/* The reach grows while the guesses are right. */
static bool run_batch(struct machine *machine, struct engine_call *call, struct error *error)
{
    int64_t before = machine->report.control.launches, count = 0;

    machine->reach = MAX(machine->reach, LEAST_REACH);
    for (double work = 0;
         count < machine->reach && work < machine->tables.plan->quantum && can_launch(machine);
         count++) {
        work += launch_work(machine);
        if (!launch_both(machine, call->launch, count == 0, error))
            return false;
    }
    if (!look(machine, call, error))
        return false;
    if (2 * (machine->report.control.launches - before) < count)
        machine->reach /= 2;
    else if (count == machine->reach)
        machine->reach = MIN(2 * machine->reach, MOST_REACH);
    return true;
}

/* Whether another batch like the one since `*mark` would overrun the errand. */
static bool is_time_up(const struct engine_call *call, double start, double *mark)
{
    double time = clock_seconds(), batch = time - *mark;

    *mark = time;
    return time + batch / 2 - start >= call->seconds || atomic_load(&call->stay->is_abandoned);
}

bool machine_run(struct machine *machine, struct engine_call *call, int shared_pass,
                 struct error *error)
{
    double start = clock_seconds(), mark = start;
    bool succeeded = shared_pass == HSP_STEER || steer_alone(machine, call, shared_pass, error);

    while (succeeded && (machine->pass == HSP_STEER || can_launch(machine))) {
        succeeded = machine->pass == HSP_STEER ? steer_alone(machine, call, HSP_STEER, error)
                                               : run_batch(machine, call, error);
        if (is_time_up(call, start, &mark))
            break;
    }
    return succeeded;
}

bool machine_share(struct machine *machine, struct engine_call *call, int pass, struct error *error)
{
    double start = clock_seconds(), mark = start;
    size_t groups;

    machine->pass = pass;
    do {
        if (!launch_pass(machine, call->launch, &groups, error) ||
            !read_control(machine, call, error))
            return false;
        machine->report.is_complete = ++machine->launch == machine->kernels[pass].launches;
    } while (!machine->report.is_complete && !is_time_up(call, start, &mark));
    if (machine->report.is_complete)
        machine->launch = 0;
    return true;
}
