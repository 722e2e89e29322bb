#include "kernels/mapreduce/mapper.h"

#include "proto/clock.h"

#define STRIDE_GROWTH 8
#define LEAST_STRIDE_BYTES (16 * KIB)
#define GPU_RECORDS_PER_UNIT 32
#define CPU_RECORDS_PER_UNIT 4

bool mapper_visit(struct session *session, struct mapper *mapper, const struct shuffle *shuffle,
                  const struct mapreduce_brief *brief, struct error *error)
{
    if (mapper->has_range) {
        bool needs_piece = session->form.has_table ? mapper->is_interrupted
                                                   : production_has_more(&shuffle->source);
        return !needs_piece || feed_revisit(session, &mapper->feed, error);
    }
    session->input = brief->input;
    mapper->has_range = true;
    mapper->range_bytes = (brief->end - brief->begin) * session->setup->unit_bytes;
    mapper->seconds = 0;
    feed_begin(session, &mapper->feed, brief->begin, brief->end);
    return true;
}

static bool map_into_table(struct session *session, struct mapper *mapper, struct shuffle *shuffle,
                           struct error *error)
{
    struct feed *feed = &mapper->feed;
    double start = clock_seconds();
    bool is_complete;

    if (!mapper->is_interrupted && !feed_advance(session, feed, mapper->combiner.items, error))
        return false;
    feed->piece.is_resumed = mapper->is_interrupted;
    if (!combiner_start(session, &mapper->combiner, feed, error) ||
        !feed_look_ahead(session, feed, error) || !session_read_status(session, error))
        return false;
    mapper->seconds += clock_seconds() - start;
    if (!combiner_finish(session, &mapper->combiner, shuffle, &is_complete, error))
        return false;
    mapper->is_interrupted = !is_complete;
    return true;
}

static bool map_into_batches(struct session *session, struct mapper *mapper,
                             struct shuffle *shuffle, struct error *error)
{
    struct feed *feed = &mapper->feed;
    struct argument arguments[FEED_ARGUMENTS];
    double start = clock_seconds();

    if (!feed_advance(session, feed, session->budget.writers, error))
        return false;
    feed_arguments(session, feed, arguments);
    shuffle->origin = (struct origin){session->input, feed->piece.position, 0};

    struct producer producer = {"hcd_map", feed->piece.slices, session->setup->value.bytes,
                                arguments, COUNT_OF(arguments)};
    bool succeeded = production_start(session, &shuffle->source, &producer, error) &&
                     feed_look_ahead(session, feed, error) &&
                     production_take_count(session, &shuffle->source, error);
    mapper->seconds += clock_seconds() - start;
    return succeeded;
}

bool mapper_step(struct session *session, struct mapper *mapper, struct shuffle *shuffle,
                 struct error *error)
{
    mapper->has_range = mapper->is_interrupted || feed_has_more(&mapper->feed);
    if (!mapper->has_range)
        return true;
    return session->form.has_table ? map_into_table(session, mapper, shuffle, error)
                                   : map_into_batches(session, mapper, shuffle, error);
}

/* One work-item maps a record, so fewer records than the device has lanes would take no less. */
uint64_t mapper_stride(const struct session *session, const struct mapper *mapper)
{
    double bytes = (double)mapper->range_bytes;
    double timely = bytes * MIN(session->call->seconds / mapper->seconds, STRIDE_GROWTH);
    double records = session->call->stay->device->info.compute_units *
                     (session->form.is_cpu ? CPU_RECORDS_PER_UNIT : GPU_RECORDS_PER_UNIT);
    double least = MAX(records * (double)mapper->feed.record_bytes, LEAST_STRIDE_BYTES);

    if (mapper->seconds == 0 || session->call->launch->was_cold)
        return 0;
    return (uint64_t)MAX(MAX(timely, bytes / 2), least);
}

void mapper_release(struct session *session, struct mapper *mapper)
{
    feed_release(session, &mapper->feed);
    combiner_release(session, &mapper->combiner);
}
