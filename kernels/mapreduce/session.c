#include "kernels/mapreduce/session.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define GPU_LANES 256
#define GPU_ITEMS_PER_UNIT 1024
#define CPU_WRITERS_PER_CORE 8
#define CPU_PAIRS_PER_CORE (2 * MIB) /* more would make a step of sorting too long */
#define MOST_BATCH_PAIRS (64 * MIB)
#define MOST_LOCAL_CELLS 2048
#define LOCAL_CELL_BYTES 12
#define ITEM_BYTES 128 /* of tallies, a place and record numbers */

static bool has_wide_atomics(const struct device *device)
{
    char names[16 * KIB] = "";

    clGetDeviceInfo(device->id, CL_DEVICE_EXTENSIONS, sizeof names - 1, names, NULL);
    return strstr(names, "cl_khr_int64_base_atomics");
}

static uint64_t power_of_two_within(uint64_t limit)
{
    return (uint64_t)1 << (63 - __builtin_clzll(limit | 1));
}

static struct build_form choose_form(const struct mapreduce_setup *setup,
                                     const struct device *device)
{
    const struct device_info *info = &device->info;
    uint64_t cells = info->local_memory_bytes / LOCAL_CELL_BYTES * 7 / 8;
    struct build_form form = {
        .is_cpu = info->class == CLASS_CPU,
        .has_table = setup->program.has_combine && setup->value.bytes > 0,
        .local_cells = (uint)power_of_two_within(MIN(cells, MOST_LOCAL_CELLS)),
    };

    form.is_table_common = form.has_table && !form.is_cpu && setup->value.bytes <= sizeof(ulong) &&
                           form.local_cells >= 2 && has_wide_atomics(device);
    form.lanes = form.is_cpu                               ? 1
                 : form.has_table && !form.is_table_common ? GPU_LANES / 2
                                                           : GPU_LANES;
    form.lanes = (uint)MIN(form.lanes, power_of_two_within(info->max_work_group));
    return form;
}

bool session_open(struct session *session, struct error *error)
{
    const struct engine_call *call = session->call;

    session->setup = malloc(call->brief_size);
    if (!session->setup)
        return error_no_memory(error);
    memcpy(session->setup, call->brief, call->brief_size);
    session->form = choose_form(session->setup, call->stay->device);
    return true;
}

static void count_items(struct session *session, uint64_t bytes)
{
    const struct build_form *form = &session->form;
    uint64_t units = (uint64_t)MAX(session->call->stay->device->info.compute_units, 1);
    uint64_t wanted = units * (form->is_cpu ? CPU_WRITERS_PER_CORE : GPU_ITEMS_PER_UNIT);
    uint64_t affordable = bytes / (ITEM_BYTES + (uint64_t)session->setup->program.scratch_bytes);
    uint items = (uint)MAX(ROUND_DOWN(MIN(wanted, affordable), form->lanes), form->lanes);

    session->budget.items = items;
    session->budget.writers = form->is_cpu ? items : ROUND_UP(items / 2, form->lanes);
}

/* In 64ths: two inputs, slots and a heap with half as much again to grow, two batches, entries. */
static void share_out(struct session *session, uint64_t bytes)
{
    const struct device_info *info = &session->call->stay->device->info;
    struct budget *budget = &session->budget;
    uint64_t part = MIN(bytes / 64, info->max_allocation / 16);
    bool copies_input =
        info->memory_mode != MEMORY_ZERO_COPY || session->setup->program.input == INPUT_ROWS;
    uint64_t pairs = session->form.is_cpu
                         ? CPU_PAIRS_PER_CORE * (uint64_t)MAX(info->compute_units, 1)
                         : MOST_BATCH_PAIRS;

    budget->input_bytes = 3 * part;
    budget->slots_bytes = (copies_input ? 8 : 12) * part;
    budget->heap_bytes = 2 * part;
    budget->batch_bytes = (session->form.has_table ? 4 : 8) * part;
    budget->batch_pairs =
        MIN(budget->batch_bytes / 2 / sizeof(struct hcd_entry), MIN(pairs, MOST_BATCH_PAIRS));
}

bool session_furnish(struct session *session, struct error *error)
{
    const struct stay *stay = session->call->stay;
    uint64_t room = stay->grant_bytes - MIN(stay->grant_bytes, session->setup->params_bytes);

    count_items(session, MIN(room / 8, stay->device->info.max_allocation));
    if (!session_reserve(session, &session->params, session->setup->params_bytes, "the params",
                         error) ||
        !session_reserve(session, &session->status_depot, sizeof session->status, "the status",
                         error) ||
        !session_reserve(session, &session->scratch,
                         session->budget.items * (uint64_t)session->setup->program.scratch_bytes,
                         "the scratch memory", error))
        return false;

    uint64_t spare = stay_spare_bytes(stay);
    share_out(session, spare - MIN(spare / 2, (uint64_t)session->budget.items * ITEM_BYTES));
    return true;
}

void session_close(struct session *session)
{
    for (size_t i = 0; i < session->run_count; i++)
        run_clear(&session->runs[i]);
    free(session->runs);
    tape_clear(&session->image);
    free(session->setup);
}

void session_release(struct session *session, struct depot *depot)
{
    stay_free(session->call->stay, depot->memory);
    *depot = (struct depot){0};
}

bool session_reserve(struct session *session, struct depot *depot, uint64_t bytes, const char *what,
                     struct error *error)
{
    struct stay *stay = session->call->stay;

    /* Kernels read whole words. */
    bytes = ROUND_UP(MAX(bytes, 1), sizeof(ulong));
    if (depot->bytes >= bytes)
        return true;
    session_release(session, depot);

    /* Round sizes change seldom, and recur in later jobs, for which the worker keeps buffers. */
    uint64_t rounded = ROUND_UP(bytes, power_of_two_within(bytes / 8));
    if (rounded <= MIN(stay_spare_bytes(stay) / 2, stay->device->info.max_allocation))
        bytes = rounded;
    if (!(depot->memory = stay_allocate(stay, bytes, error)))
        return error_context(error, "%s", what);
    depot->bytes = bytes;
    return true;
}

bool session_launch(struct session *session, const char *kernel, uint64_t items,
                    const struct argument *arguments, size_t count, struct error *error)
{
    cl_kernel handle = stay_kernel(session->call->stay, session->program, kernel, error);
    struct grid grid = {{CEIL_DIV(MAX(items, 1), session->form.lanes)}, {session->form.lanes}};

    return handle && launch_kernel(session->call->launch, handle, &grid, arguments, count, error);
}

/* It does not wait: on a busy host, each turn to a driver's threads can cost a time slice. */
bool session_send_status(struct session *session, struct error *error)
{
    struct hcd_status *status = &session->status;
    cl_command_queue queue = engine_queue(session->call, error);

    if (!queue || (session->is_sending && !engine_wait(session->call, error)))
        return false;
    status->largest_key = status->largest_value = 0;
    status->lacks_slots = status->lacks_heap_words = 0;
    session->sent_status = *status;
    session->is_sending = true;
    return opencl_check(clEnqueueWriteBuffer(queue, session->status_depot.memory, CL_FALSE, 0,
                                             sizeof *status, &session->sent_status, 0, NULL, NULL),
                        "uploading", error);
}

static bool explain_failure(const struct session *session, const char *function,
                            struct error *error)
{
    const struct hcd_status *status = &session->status;
    const struct mapreduce_program *program = &session->setup->program;
    struct phrase place = {""};

    if (status->role == HCD_MAP)
        text_append(place.text, sizeof place.text, " at %s %llu of input %u",
                    mapreduce_reads_text(program)  ? "byte"
                    : program->input == INPUT_ROWS ? "row"
                                                   : "record",
                    (unsigned long long)status->position, session->input);
    return error_set(error, ERROR_PROGRAM_FAILED, "%s: %.*s (in %s%s)", program->file,
                     HCD_MESSAGE_BYTES, status->message, function, place.text);
}

bool session_read_status(struct session *session, struct error *error)
{
    struct hcd_status *status = &session->status;
    const char *file = session->setup->program.file;

    if (!engine_download(session->call, status, session->status_depot.memory, 0, sizeof *status,
                         error))
        return false;
    session->is_sending = false;

    const char *function = status->role == HCD_MAP      ? "map"
                           : status->role == HCD_REDUCE ? "reduce"
                                                        : "iterate";
    switch (status->fault) {
    case HCD_NO_FAULT:
        return true;
    case HCD_INCONSISTENT:
        return error_set(error, ERROR_PROGRAM_FAILED,
                         "%s: %s emitted differently the second time; it may run more than once, "
                         "so it must depend on its arguments alone",
                         file, function);
    case HCD_DISORDERED:
        return error_set(error, ERROR_PROGRAM_FAILED, "%s: compare is no consistent order", file);
    default:
        return explain_failure(session, function, error);
    }
}

struct run session_empty_run(const struct session *session, struct mapreduce_field value)
{
    return (struct run){.keys.width = session->setup->key.bytes, .values.width = value.bytes};
}

struct run *session_add_run(struct session *session, struct origin origin, struct error *error)
{
    struct run *runs = realloc(session->runs, (session->run_count + 1) * sizeof *runs);

    if (!runs) {
        (void)error_no_memory(error);
        return NULL;
    }
    session->runs = runs;
    runs[session->run_count] = session_empty_run(session, session->setup->value);
    runs[session->run_count].origin = origin;
    return &runs[session->run_count++];
}
