/* What the files of this folder share. */
#pragma once

#include "kernels/stay/workshop.h"
#include "proto/list.h"

#include <pthread.h>

/* Each part has a lock of its own, and none is taken while another is held. */
struct workshop {
    struct device *device;
    _Atomic uint64_t stay_bytes, limit_bytes;

    struct spares {
        pthread_mutex_t lock;
        struct list buffers; /* the oldest first */
        size_t count;
        uint64_t bytes;
    } spares;

    struct shelf {
        pthread_mutex_t lock;
        struct list entries; /* the least recently taken first */
        size_t count, limit;
        _Atomic uint64_t bytes;
    } shelf;

    struct library {
        pthread_mutex_t lock;
        struct list volumes; /* the least recently used first */
        size_t count;
    } library;

    struct dock {
        pthread_mutex_t lock;
        struct staging *staging; /* once it was needed */
        atomic_bool is_pinned;
    } dock;
};

struct buffer {
    struct list link;
    cl_mem memory;
    uint64_t bytes;
};

/* An array that a stay has visited. */
struct origin {
    struct stamp stamp;
    int segment;
};

struct holdings {
    struct workshop *workshop;
    const struct engine *engine;
    uint64_t held_bytes; /* of its buffers and goods */
    struct list buffers;
    struct list holds; /* on goods */
    struct list loans; /* of programs and kernel objects */
    struct origin origins[LIMIT_PROCEDURE_OPERANDS];
    size_t origin_count;
    cl_command_queue side; /* for what must not wait behind kernels, once that was needed */

    /* Of the errand under way. */
    bool is_busy, has_lent_queue;
    struct list wraps;
};

/* Frees what nobody holds, as far as the limit needs it for `bytes` more. */
void workshop_make_room(struct workshop *workshop, uint64_t bytes);

cl_command_queue stay_side_queue(struct stay *stay, struct error *error);

/* Takes one of the stay's buffers out of its list, or gives NULL. It still counts as held. */
struct buffer *stay_give_up(struct stay *stay, cl_mem memory);

void buffers_free(struct list *buffers);
void buffers_return(struct stay *stay);
void spares_shrink(struct spares *spares, uint64_t bytes);

/* Notes where goods may come from, and drops those that these visits show to be outdated. */
void shelf_note_visits(const struct engine_call *call);
void shelf_return(struct stay *stay);
/* Frees unheld goods, the least recently taken first, until the rest take no more than `bytes`. */
void shelf_shrink(struct shelf *shelf, uint64_t bytes);
void shelf_trim(struct shelf *shelf);
void shelf_forget_segment(struct shelf *shelf, int number);

void library_return(struct stay *stay);
void library_close(struct workshop *workshop);
