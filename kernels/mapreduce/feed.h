/*
 * The feed: cuts a range of the visited input into pieces of whole records, and gives them to the
 * device. A record belongs to the range in which it starts.
 */
#pragma once

#include "kernels/mapreduce/session.h"

#define FEED_ARGUMENTS 5

struct feed {
    uint64_t next, end;    /* what is left of the range, from one record's start to another's */
    uint64_t ahead_end;    /* beyond `next` if the piece up to there is in the second depot */
    uint64_t record_bytes; /* a guess at the mean */
    struct depot depots[2], numbers;

    /* The present piece */
    struct hcd_piece piece;
    cl_mem memory;
    bool is_wrapped;

    /* How many delimiters there are before that place */
    struct {
        uint32_t round, input;
        uint64_t position, delimiters;
    } counted;
};

void feed_begin(struct session *session, struct feed *feed, uint64_t begin, uint64_t end);

static inline bool feed_has_more(const struct feed *feed)
{
    return feed->next < feed->end;
}

/* Makes the next piece the present one, in slices for `items` work-items. */
bool feed_advance(struct session *session, struct feed *feed, uint items, struct error *error);

/* Uploads the piece after the present one, while the kernels on that run. */
bool feed_look_ahead(struct session *session, struct feed *feed, struct error *error);

/* Due in each later errand that goes on with the present piece. */
bool feed_revisit(struct session *session, struct feed *feed, struct error *error);

/* HCD_MAP_ARGUMENTS, which follow the present piece. */
void feed_arguments(const struct session *session, const struct feed *feed,
                    struct argument arguments[FEED_ARGUMENTS]);

void feed_release(struct session *session, struct feed *feed);
