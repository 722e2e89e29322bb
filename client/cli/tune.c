/*
 * `hcd tune`: turns one knob at a time from the defaults, and keeps a value that is plainly faster.
 *
 * Only its own jobs run with a candidate, until the daemon is given the outcome.
 */
#include "client/cli/subcommands.h"
#include "client/cli/table.h"
#include "client/cli/workload.h"
#include "proto/device.h"
#include "proto/text.h"
#include "proto/value.h"

#include <string.h>

/* A candidate must gain this much on the best so far, in all rounds but one. */
#define GAIN 1.02
#define ROUNDS 7

/* The squares outgrow the caches, and take a small part of the device. */
#define CPU_ORDER 4096
#define GPU_ORDER 8192
#define LEAST_ORDER 64
#define MEMORY_PARTS 4

static const struct search {
    enum device_class class;
    enum work work;
    enum knob knob;
    uint16_t candidates[4];
} searches[] = {
    {CLASS_CPU, WORK_GEMM, KNOB_GEMM_VECTOR_BYTES, {32}},
    {CLASS_CPU, WORK_GEMM, KNOB_GEMM_BLOCK_KIB, {128, 256, 512, 1024}},
    {CLASS_CPU, WORK_GEMM, KNOB_GEMM_UNROLL, {2}},
    {CLASS_CPU, WORK_DOT, KNOB_FETCH_BYTES, {1024, 4096}},
    {CLASS_CPU, WORK_GEMV, KNOB_SWEEP_LINES, {4}},
    {CLASS_CPU, WORK_GEMV, KNOB_SWEEP_TILES, {4, 64}},
    {CLASS_GPU, WORK_GEMM, KNOB_GEMM_SIDE, {64}},
    {CLASS_GPU, WORK_DOT, KNOB_REDUCE_GROUPS, {512, 1024, 4096, 8192}},
    {CLASS_GPU, WORK_DOT, KNOB_REDUCE_DEPTH, {2, 8}},
    {CLASS_GPU, WORK_GEMV, KNOB_SWEEP_TILES, {4, 8, 32, 64}},
    {CLASS_GPU, WORK_GEMV, KNOB_SWEEP_STRIP_BYTES, {512, 4096}},
    {CLASS_GPU, WORK_GEMV, KNOB_SWEEP_LINES, {8}},
    {CLASS_GPU, WORK_TRMM, KNOB_TRIANGLE_STEP, {4, 16}},
};

struct tuner {
    struct workload workload;
    struct tuning best;
    struct buffer trials; /* maps, for --json */
    size_t trial_count;
};

struct verdict {
    double speed; /* as a multiple of the best so far */
    bool is_kept;
    struct error failure;
};

/* The two take turns, so that whatever else the machine does holds up both. */
static bool race(const struct tuner *tuner, enum work work, const struct tuning *candidate,
                 struct verdict *verdict)
{
    const struct workload *workload = &tuner->workload;
    double best, tried, best_total = 0, tried_total = 0;
    int losses = 0;

    if (!workload_run(workload, work, candidate, true, &tried, &verdict->failure))
        return false;
    for (int round = 0; round < ROUNDS && losses <= 1; round++) {
        if (!workload_run(workload, work, &tuner->best, false, &best, &verdict->failure) ||
            !workload_run(workload, work, candidate, false, &tried, &verdict->failure))
            return false;
        losses += tried * GAIN >= best;
        best_total += best;
        tried_total += tried;
    }
    verdict->speed = tried_total > 0 ? best_total / tried_total : 1;
    verdict->is_kept = losses <= 1 && verdict->speed > GAIN;
    return true;
}

static void report(struct tuner *tuner, const struct search *search, int value,
                   const struct verdict *verdict)
{
    msgpack_packer *packer = &tuner->trials.packer;
    bool has_failed = verdict->failure.code != ERROR_NONE;

    tuner->trial_count++;
    msgpack_pack_map(packer, 6);
    pack_text_field(packer, "op", work_name(search->work));
    pack_text_field(packer, "knob", knob_name(search->knob));
    pack_int_field(packer, "value", value);
    pack_double_field(packer, "speed", verdict->speed);
    pack_bool_field(packer, "kept", verdict->is_kept);
    pack_text_field(packer, "failure", has_failed ? verdict->failure.message : NULL);
    if (client_has(tuner->workload.client, OPTION_JSON))
        return;
    printf("%s  %-4s  %-17s  %5d  ", tuner->workload.device, work_name(search->work),
           knob_name(search->knob), value);
    if (has_failed)
        printf("rejected: %s\n", verdict->failure.message);
    else
        printf("%.2f times as fast%s\n", verdict->speed, verdict->is_kept ? ", kept" : "");
    fflush(stdout);
}

/* A candidate may fail, but the best so far must not. */
static bool turn_knob(struct tuner *tuner, const struct search *search, struct error *error)
{
    double seconds;

    if (!workload_run(&tuner->workload, search->work, &tuner->best, true, &seconds, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(search->candidates) && search->candidates[i]; i++) {
        struct tuning candidate = tuner->best;
        struct verdict verdict = {0};

        candidate.values[search->knob] = search->candidates[i];
        if (race(tuner, search->work, &candidate, &verdict) && verdict.is_kept)
            tuner->best = candidate;
        report(tuner, search, search->candidates[i], &verdict);
    }
    return true;
}

static bool store(const struct tuner *tuner, struct error *error)
{
    struct buffer params;
    msgpack_packer *packer = buffer_init(&params);
    struct answer answer;

    msgpack_pack_array(packer, 2);
    pack_text(packer, tuner->workload.device);
    tuning_pack(&tuner->best, packer);
    if (!client_ask(tuner->workload.client, "tune", &params, &answer, error))
        return false;
    answer_close(&answer);
    return true;
}

static void conclude(const struct tuner *tuner, msgpack_packer *outcomes)
{
    char settings[LIMIT_ERROR_BYTES] = "";

    msgpack_pack_map(outcomes, 3);
    pack_text_field(outcomes, "device", tuner->workload.device);
    pack_text(outcomes, "tuning");
    tuning_pack(&tuner->best, outcomes);
    pack_list_field(outcomes, "trials", tuner->trial_count);
    pack_verbatim(outcomes, tuner->trials.bytes, tuner->trials.size);

    for (enum knob knob = 0; knob < KNOB_COUNT; knob++)
        if (tuner->best.values[knob])
            text_append(settings, sizeof settings, " %s=%d", knob_name(knob),
                        tuner->best.values[knob]);
    if (!client_has(tuner->workload.client, OPTION_JSON))
        printf("%s now uses%s\n", tuner->workload.device, settings[0] ? settings : " the defaults");
}

static bool has_class(const msgpack_object *device, enum device_class class)
{
    return value_is(value_get(device, "class"), device_class_name(class));
}

static int64_t order_for(const msgpack_object *device)
{
    double room = table_number(device, "memory_bytes") / MEMORY_PARTS;
    int64_t order = has_class(device, CLASS_CPU) ? CPU_ORDER : GPU_ORDER;

    while (order > LEAST_ORDER && 3.0 * sizeof(float) * (double)(order * order) > room)
        order /= 2;
    return order;
}

static bool tune(struct client *client, const msgpack_object *device, msgpack_packer *outcomes,
                 struct error *error)
{
    struct cell id = table_cell(device, "id", STYLE_TEXT);
    struct tuner tuner = {.workload = {client, id.text, .order = order_for(device)}};
    bool is_sound = workload_open(&tuner.workload, error);

    buffer_init(&tuner.trials);
    for (size_t i = 0; i < COUNT_OF(searches) && is_sound; i++)
        is_sound = !has_class(device, searches[i].class) || turn_knob(&tuner, &searches[i], error);
    is_sound = is_sound && buffer_check(&tuner.trials, error) && store(&tuner, error);
    if (is_sound)
        conclude(&tuner, outcomes);
    buffer_close(&tuner.trials);
    workload_close(&tuner.workload);
    return is_sound || error_context(error, "tuning %s", id.text);
}

/* A DSP may be far too slow for the search. */
static bool is_chosen(const msgpack_object *device, const char *word)
{
    const msgpack_object *state = value_get(device, "state");

    if (has_class(device, CLASS_DSP) || value_is(state, "drained") || value_is(state, "draining"))
        return false;
    return !word || value_is(value_get(device, "id"), word) ||
           value_is(value_get(device, "class"), word);
}

static bool tune_all(struct client *client, msgpack_object_array devices, const char *word,
                     msgpack_packer *outcomes, struct error *error)
{
    size_t count = 0;

    for (size_t i = 0; i < devices.size; i++)
        count += is_chosen(&devices.ptr[i], word);
    if (count == 0)
        return error_set(error, ERROR_BAD_ARGUMENT, "no CPU or GPU is in use%s%s; see hcd devices",
                         word ? " as " : "", word ? word : "");
    msgpack_pack_array(outcomes, count);
    for (size_t i = 0; i < devices.size; i++)
        if (is_chosen(&devices.ptr[i], word) && !tune(client, &devices.ptr[i], outcomes, error))
            return false;
    return true;
}

bool command_tune(struct client *client, struct words words, struct error *error)
{
    struct answer devices;
    struct buffer outcomes;
    msgpack_unpacked decoded;

    if (!client_ask(client, "devices", NULL, &devices, error))
        return false;

    bool is_done = tune_all(client, table_rows(&devices.value), words.count ? words.items[0] : NULL,
                            buffer_init(&outcomes), error) &&
                   buffer_check(&outcomes, error);

    msgpack_unpacked_init(&decoded);
    if (is_done && msgpack_unpack_next(&decoded, outcomes.bytes, outcomes.size, NULL) > 0)
        command_report(client, &decoded.data, NULL);
    msgpack_unpacked_destroy(&decoded);
    buffer_close(&outcomes);
    answer_close(&devices);
    return is_done;
}
