#include "client/cli/exec_report.h"

#include "client/cli/document.h"
#include "client/cli/table.h"
#include "client/formats/json.h"
#include "client/lib/buffer.h"
#include "proto/value.h"

#include <stdlib.h>

#define FIRST_REASON (VERDICT_OFFLOADED + 1)

static const struct {
    const char *path; /* in a routine's map */
    const char *title, *meaning;
} reasons[VERDICT_COUNT] = {
    [VERDICT_TOO_SMALL] = {"local.too_small", "TOO SMALL",
                           "the call takes less than a round trip to the daemon"},
    [VERDICT_SLOWER] = {"local.predicted_slower", "PREDICTED SLOWER",
                        "connecting, copying and computing would have taken longer"},
    [VERDICT_NO_DAEMON] = {"local.no_daemon", "NO DAEMON", "none answered, or it went away"},
    [VERDICT_BUSY] = {"local.busy", "BUSY", "the daemon was building kernels or doing other work"},
    [VERDICT_REFUSED] = {"local.refused", "REFUSED", "the job failed, or memory ran out"},
    [VERDICT_INVALID] = {"local.invalid", "INVALID", "an argument was invalid"},
    [VERDICT_SEQUENTIAL] = {"local.sequential", "SEQUENTIAL",
                            "the call writes through an increment of 0"},
    [VERDICT_SWITCHED_OFF] = {"local.switched_off", "SWITCHED OFF", "HCD_BLAS_OFFLOAD is never"},
};

static uint64_t calls_in(const struct tally_row *row)
{
    uint64_t calls = 0;

    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++)
        calls += row->calls[verdict];
    return calls;
}

static uint64_t nanoseconds_in(const struct tally_row *row)
{
    return row->offloaded_nanoseconds + row->local_nanoseconds;
}

static int longest_first(const void *a, const void *b)
{
    return (nanoseconds_in(a) < nanoseconds_in(b)) - (nanoseconds_in(a) > nanoseconds_in(b));
}

/* Nil if it is empty. */
static void pack_shared_text(msgpack_packer *packer, const char *key, const char *text, size_t size)
{
    char copy[LIMIT_ERROR_BYTES];

    snprintf(copy, sizeof copy, "%.*s", (int)size, text);
    text_sanitize(copy);
    pack_text_field(packer, key, copy[0] ? copy : NULL);
}

static void pack_row(msgpack_packer *packer, const struct tally_row *row)
{
    size_t reason_count = 0;

    msgpack_pack_map(packer, 7);
    pack_shared_text(packer, "routine", row->routine, sizeof row->routine);
    pack_uint_field(packer, "calls", calls_in(row));
    pack_double_field(packer, "seconds", 1e-9 * (double)nanoseconds_in(row));
    pack_uint_field(packer, "offloaded", row->calls[VERDICT_OFFLOADED]);
    pack_double_field(packer, "offloaded_seconds", 1e-9 * (double)row->offloaded_nanoseconds);
    pack_shared_text(packer, "device", row->device, sizeof row->device);
    for (int verdict = FIRST_REASON; verdict < VERDICT_COUNT; verdict++)
        reason_count += row->calls[verdict] > 0;
    pack_map_field(packer, "local", reason_count);
    for (int verdict = FIRST_REASON; verdict < VERDICT_COUNT; verdict++)
        if (row->calls[verdict] > 0)
            pack_uint_field(packer, strchr(reasons[verdict].path, '.') + 1, row->calls[verdict]);
}

/* Packs from a copy, which holds still. */
static void pack_report(msgpack_packer *packer, struct tally tally)
{
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(tally.rows); i++)
        if (calls_in(&tally.rows[i]) > 0)
            tally.rows[count++] = tally.rows[i];
    qsort(tally.rows, count, sizeof tally.rows[0], longest_first);
    msgpack_pack_map(packer, 2);
    pack_list_field(packer, "routines", count);
    for (size_t i = 0; i < count; i++)
        pack_row(packer, &tally.rows[i]);
    pack_shared_text(packer, "last_failure", tally.last_failure, sizeof tally.last_failure);
}

static bool is_cited(const msgpack_object *routine_list, const char *path)
{
    msgpack_object_array rows = table_rows(routine_list);

    for (size_t i = 0; i < rows.size; i++)
        if (table_cell(&rows.ptr[i], path, STYLE_COUNT).text[0])
            return true;
    return false;
}

static void print_report(const msgpack_object *report)
{
    enum { FIXED_COLUMNS = 5 };
    struct column columns[FIXED_COLUMNS + VERDICT_COUNT] = {
        {"ROUTINE", "routine", STYLE_TEXT}, {"CALLS", "calls", STYLE_COUNT},
        {"TIME", "seconds", STYLE_SECONDS}, {"OFFLOADED", "offloaded", STYLE_COUNT},
        {"TO", "device", STYLE_TEXT},
    };
    const msgpack_object *routine_list = value_get(report, "routines");
    struct cell failure = table_cell(report, "last_failure", STYLE_TEXT);

    for (int verdict = FIRST_REASON; verdict < VERDICT_COUNT; verdict++)
        columns[FIXED_COLUMNS + verdict - FIRST_REASON] =
            (struct column){reasons[verdict].title, reasons[verdict].path, STYLE_COUNT};
    table_print(routine_list, columns,
                "hcd exec saw no BLAS call. The program made none, or its BLAS is linked "
                "statically, as in PyTorch and TensorFlow.");
    for (int verdict = FIRST_REASON; verdict < VERDICT_COUNT; verdict++)
        if (is_cited(routine_list, reasons[verdict].path))
            printf("%s: stayed local, as %s.\n", reasons[verdict].title, reasons[verdict].meaning);
    if (failure.text[0])
        printf("Last failure: %s\n", failure.text);
}

bool exec_report(const struct tally *tally, bool is_json, struct error *error)
{
    msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    msgpack_object report;
    struct buffer buffer;

    pack_report(buffer_init(&buffer), *tally);

    bool is_ready = buffer_check(&buffer, error) &&
                    document_decode(buffer.bytes, buffer.size, zone, &report, error);
    if (is_ready && is_json)
        json_print(stdout, &report);
    else if (is_ready)
        print_report(&report);
    msgpack_zone_free(zone);
    buffer_close(&buffer);
    return is_ready;
}
