#include "client/cli/explain.h"

#include "client/cli/document.h"
#include "client/cli/table.h"
#include "proto/value.h"

static const char *const stages[] = {"upload", "compute", "download", NULL};
#define STAGE_COUNT ((int)COUNT_OF(stages) - 1)

void explain_print(const msgpack_object *job)
{
    static const struct column fields[] = {
        {"ran on", "devices", STYLE_TEXT},
        {"because", "explain.placement", STYLE_TEXT},
        {"arithmetic", "path", STYLE_TEXT},
        {"tasks", "explain.tasks", STYLE_COUNT},
        {"uploaded", "explain.uploaded_bytes", STYLE_BYTES},
        {"downloaded", "explain.downloaded_bytes", STYLE_BYTES},
        {"predicted", "explain.predicted_seconds", STYLE_SECONDS},
        {"took", "seconds.total", STYLE_SECONDS},
        {"  queued", "seconds.queued", STYLE_SECONDS},
        {"  transfer", "seconds.transfer", STYLE_SECONDS},
        {"  compute", "seconds.compute", STYLE_SECONDS},
        {0},
    };
    static const struct column estimates[] = {
        {"PREDICTED FOR", "device", STYLE_TEXT}, {"QUEUE", "queue", STYLE_SECONDS},
        {"TRANSFER", "transfer", STYLE_SECONDS}, {"COMPUTE", "compute", STYLE_SECONDS},
        {"SHARE", "share", STYLE_PERCENT},       {0},
    };
    const msgpack_object *considered = value_get(value_get(job, "explain"), "estimates");

    table_print_fields(job, fields);
    if (table_rows(considered).size > 0)
        putchar('\n');
    table_print(considered, estimates, NULL);
}

struct timeline {
    struct buffer events; /* without the head of their list */
    size_t event_count;
    struct phrase devices[LIMIT_DEVICES];
    int device_count;
};

/* Begins an event that has `more` further fields. Viewers reserve the ids 0. */
static msgpack_packer *begin_event(struct timeline *timeline, const char *phase, const char *name,
                                   int device, int stage, size_t more)
{
    msgpack_packer *packer = &timeline->events.packer;

    timeline->event_count++;
    msgpack_pack_map(packer, 4 + more);
    pack_text_field(packer, "ph", phase);
    pack_text_field(packer, "name", name);
    pack_int_field(packer, "pid", 10 * (device + 1));
    pack_int_field(packer, "tid", 10 * (device + 1) + stage + 1);
    return packer;
}

static void name_track(struct timeline *timeline, const char *kind, int device, int stage,
                       const char *name)
{
    msgpack_packer *packer = begin_event(timeline, "M", kind, device, stage, 1);

    pack_map_field(packer, "args", 1);
    pack_text_field(packer, "name", name);
}

static bool find_device(struct timeline *timeline, const msgpack_object *name, int *device,
                        struct error *error)
{
    for (*device = 0; *device < timeline->device_count; ++*device)
        if (value_is(name, timeline->devices[*device].text))
            return true;
    if (*device == LIMIT_DEVICES)
        return error_set(error, ERROR_BAD_MESSAGE, "there are over %d devices", LIMIT_DEVICES);

    struct phrase *added = &timeline->devices[timeline->device_count++];
    if (!value_text(name, "device", added->text, sizeof added->text, error))
        return false;
    name_track(timeline, "process_name", *device, 0, added->text);
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        name_track(timeline, "thread_name", *device, stage, stages[stage]);
    return true;
}

static bool add_span(struct timeline *timeline, const msgpack_object *span, struct error *error)
{
    double start, seconds;
    int device, stage;

    if (!find_device(timeline, value_get(span, "device"), &device, error) ||
        !value_choice(value_get(span, "stage"), "stage", stages, &stage, error) ||
        !value_number(value_get(span, "start"), "start", &start, error) ||
        !value_number(value_get(span, "seconds"), "seconds", &seconds, error))
        return error_context(error, "the job's trace");

    msgpack_packer *packer = begin_event(timeline, "X", stages[stage], device, stage, 2);
    pack_double_field(packer, "ts", 1e6 * start);
    pack_double_field(packer, "dur", 1e6 * seconds);
    return true;
}

static bool write_timeline(const struct timeline *timeline, const char *path, struct error *error)
{
    struct buffer file;
    msgpack_packer *packer = buffer_init(&file);

    msgpack_pack_map(packer, 1);
    pack_list_field(packer, "traceEvents", timeline->event_count);
    pack_verbatim(packer, timeline->events.bytes, timeline->events.size);
    return document_write_json(path, &file, error);
}

bool explain_write_trace(const msgpack_object *result, const char *path, struct error *error)
{
    msgpack_object_array spans = table_rows(value_get(result, "trace"));
    struct timeline timeline = {0};
    bool added = true;

    buffer_init(&timeline.events);
    for (uint32_t i = 0; added && i < spans.size; i++)
        added = add_span(&timeline, &spans.ptr[i], error);

    bool written =
        added && buffer_check(&timeline.events, error) && write_timeline(&timeline, path, error);
    buffer_close(&timeline.events);
    return written;
}
