/*
 * Orders jobs by the regions that they read and write.
 *
 * A new job gets an edge from each open job that it conflicts with, short of those that it already
 * follows through another. An edge lasts until its source leaves, which no job does before its own
 * prerequisites have.
 */
#include "scheduler/state.h"

#include <stdlib.h>

/* A job with more prerequisites than this waits for them rather than check each time. */
#define MOST_FOLLOWED 4

bool hazards_add_edge(struct sched_job *from, struct sched_job *to, bool needs_result,
                      bool overwrites_input)
{
    struct edge *edge = list_last(&from->dependants, struct edge, from_link);

    if (!edge || edge->to != to) {
        edge = calloc(1, sizeof *edge);
        if (!edge)
            return false;
        edge->from = from;
        edge->to = to;
        list_append(&from->dependants, &edge->from_link);
        list_append(&to->prerequisites, &edge->to_link);
    }
    edge->needs_result |= needs_result;
    edge->overwrites_input |= overwrites_input;
    return true;
}

/* Whether following a write is as good as following all earlier claims within the region. */
static bool covers(const struct claim *claim, struct region region)
{
    /* An update fails with the earlier writers of its gaps, and so passes their failures on. */
    bool is_whole = claim->is_exact || (claim->access & ACCESS_READ);

    return (claim->access & ACCESS_WRITE) && is_whole && region_contains(claim->region, region);
}

/* Adds edges from the conflicting claims of a list, newest first, back to job number `*horizon`. */
static bool follow_claims(const struct claim *claim, struct list *claims, uint64_t *horizon)
{
    for (struct list *link = claims->prev; link != claims; link = link->prev) {
        const struct claim *earlier = CONTAINER_OF(link, struct claim, link);
        bool wrote = earlier->access & ACCESS_WRITE;

        if (earlier->job->number < *horizon)
            break;
        if (!region_overlaps(earlier->region, claim->region))
            continue;

        /* What a job that has already failed left behind is either intact or marked as lost. */
        bool needs_result =
            wrote && (claim->access & ACCESS_READ) && earlier->job->state < JOB_FINISHED;
        if (!hazards_add_edge(earlier->job, claim->job, needs_result, !wrote))
            return false;
        if (covers(earlier, claim->region))
            *horizon = earlier->job->number;
    }
    return true;
}

static void stake(struct claim *claim)
{
    struct sched_array *array = claim->array;

    if (!(claim->access & ACCESS_WRITE)) {
        list_append(&array->readers, &claim->link);
        array->reads++;
        return;
    }

    /* Whoever conflicts with a claim inside this one conflicts with this one too. */
    for (struct list *link = array->writers.prev; link != &array->writers;) {
        struct claim *earlier = CONTAINER_OF(link, struct claim, link);

        link = link->prev;
        if (covers(claim, earlier->region))
            list_remove(&earlier->link);
        if (covers(earlier, claim->region))
            break;
    }
    list_append(&array->writers, &claim->link);
    array->reads = 0;
}

bool hazards_enter(struct sched_job *job)
{
    for (size_t i = 0; i < job->claim_count; i++) {
        struct claim *claim = &job->claims[i];
        uint64_t horizon = 0;

        if (!claim->array)
            continue;
        if (!follow_claims(claim, &claim->array->writers, &horizon))
            return false;
        if ((claim->access & ACCESS_WRITE) &&
            !follow_claims(claim, &claim->array->readers, &horizon))
            return false;
    }
    for (size_t i = 0; i < job->claim_count; i++)
        if (job->claims[i].array)
            stake(&job->claims[i]);
    return true;
}

static void remove_edge(struct edge *edge)
{
    list_remove(&edge->from_link);
    list_remove(&edge->to_link);
    free(edge);
}

void hazards_leave(struct sched_job *job)
{
    for (size_t i = 0; i < job->claim_count; i++)
        list_remove(&job->claims[i].link);
    list_for_each (edge, &job->prerequisites, struct edge, to_link)
        remove_edge(edge);
    list_for_each (edge, &job->dependants, struct edge, from_link)
        remove_edge(edge);
}

/* The one device that has been sent all of a job's remaining tasks, if there is one. */
static struct sched_device *device_with_all_of(const struct sched_job *job)
{
    bool is_all_sent = job->state == JOB_PLACED && job->seat_count == 1 && job->open_seats == 0 &&
                       !job->is_cut_off && !job->is_durable &&
                       (!job->procedure || job->seats[0].stay.is_sole);

    return is_all_sent ? job->seats[0].flow->device : NULL;
}

/*
 * A worker runs its tasks in order. So a job need not wait for prerequisites that are all on their
 * way to one device, as long as it goes there too: a chain of short jobs then leaves no gaps.
 */
struct sched_device *hazards_device_to_follow(const struct sched_job *job)
{
    struct sched_device *common = NULL;
    int count = 0;

    list_for_each (edge, &job->prerequisites, struct edge, to_link) {
        struct sched_device *device = device_with_all_of(edge->from);

        if (!device || (common && device != common) || edge->overwrites_input ||
            ++count > MOST_FOLLOWED)
            return NULL;
        common = device;
    }
    return common;
}
