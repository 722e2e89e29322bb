#include "daemon/store/lanes.h"

#include "daemon/store/spool.h"

void lanes_init(struct lanes *lanes, struct committer *committer)
{
    *lanes = (struct lanes){.committer = committer};
    for (int i = 0; i < LANE_COUNT; i++)
        list_init(&lanes->lanes[i].waiting);
}

static bool must_wait(const struct lane *lane, const struct store_request *request)
{
    if (request->ordering & lane->orderings)
        return true;
    if (lane->first_job && request->job >= lane->first_job)
        return true;
    for (size_t i = 0; i < request->part_count; i++)
        if (request->parts[i].file && request->parts[i].file->state == SPOOL_WRITING)
            return true;
    return false;
}

static void note_waiting(struct lane *lane, const struct store_request *request)
{
    lane->orderings |= request->ordering;
    if (request->ordering == AMONG_SUBMISSIONS && !lane->first_job)
        lane->first_job = request->job;
}

void lanes_add(struct lanes *lanes, struct store_request *request)
{
    struct lane *lane = &lanes->lanes[request->owner % LANE_COUNT];

    if (must_wait(lane, request)) {
        note_waiting(lane, request);
        list_append(&lane->waiting, &request->link);
    } else {
        committer_add(lanes->committer, request);
    }
}

static void advance(struct lane *lane, struct committer *committer)
{
    unsigned present = lane->orderings;

    lane->orderings = 0;
    lane->first_job = 0;
    list_for_each (request, &lane->waiting, struct store_request, link) {
        if (must_wait(lane, request)) {
            note_waiting(lane, request);
        } else {
            list_remove(&request->link);
            committer_add(committer, request);
        }
        if (lane->orderings == present)
            break; /* all the rest must wait too, however many they are */
    }
}

void lanes_advance(struct lanes *lanes)
{
    for (int i = 0; i < LANE_COUNT; i++)
        advance(&lanes->lanes[i], lanes->committer);
}
