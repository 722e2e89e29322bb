/*
 * The link between the daemon and a worker: MessagePack-RPC notifications over a socket pair.
 *
 * Both programs come from one build, which `hello` proves, so a message's body is a plain struct in
 * a bin. link_next checks its size; what it holds is for the receiver to check.
 */
#pragma once

#include "proto/channel.h"
#include "proto/order.h"

#define LINK_FD 3 /* in the worker */

/* With the type of each body. */
enum link_kind {
    /* To the worker. */
    LINK_ORDER,   /* struct order, and its transfers as the tail */
    LINK_ERRAND,  /* struct order, with its transfers, visits and brief as the tail */
    LINK_END,     /* uint64_t: a stay */
    LINK_FREE,    /* uint32_t: a block */
    LINK_SHARE,   /* int: a segment, whose descriptor comes along */
    LINK_FORGET,  /* int: a segment */
    LINK_PREPARE, /* struct call */
    LINK_TRIM,    /* none */
    LINK_START,   /* struct link_start; comes first */

    /* To the daemon. */
    LINK_REPORT,   /* struct report */
    LINK_ANSWER,   /* struct report of an errand, and the answer as the tail */
    LINK_ASIDE,    /* likewise, of one that was not in line */
    LINK_ENDED,    /* struct link_usage; from a sandbox, once its stay is over */
    LINK_USAGE,    /* struct link_usage */
    LINK_PREPARED, /* struct link_prepared */
    LINK_HELLO,    /* struct phrase: link_build; comes first */
    LINK_DEVICE,   /* struct device_info, for each device that --list finds */
    LINK_READY,    /* struct device_info, with the real memory mode and sizes */
    LINK_FAILED,   /* struct error; comes last */
    LINK_KIND_COUNT
};

/* The order of platforms may change between processes, so a device is named by what it is. */
struct link_start {
    struct device_info info;
    int twin;             /* how many devices that look the same are listed before it */
    bool is_host;         /* its kernels run in the worker itself, whatever class it was given */
    uint64_t host_memory; /* the daemon's bound */
};

struct link_prepared {
    int kind;
    struct error failure; /* ERROR_NONE on success */
};

struct link_usage {
    uint64_t bytes[MEMORY_MODE_COUNT];
    uint64_t pool_bytes, pinned_bytes;
    uint64_t programs_built, programs_loaded;
};

struct link_message {
    enum link_kind kind;
    union link_body {
        struct order order;
        uint64_t stay;
        uint32_t block;
        int segment;
        struct call call;
        struct link_start start;
        struct report report;
        struct link_usage usage;
        struct link_prepared prepared;
        struct phrase build;
        struct device_info info;
        struct error error;
    } body;
    const char *tail; /* not aligned */
    size_t tail_size;
    struct message message; /* owns the tail and the descriptor */
};

/* The version, and the layout of the messages. */
struct phrase link_build(void);

/* Whether two devices cannot be told apart but by their order. */
bool link_are_twins(const struct device_info *a, const struct device_info *b);

void link_send(struct channel *channel, enum link_kind kind, const void *body);
void link_send_order(struct channel *channel, const struct order *order,
                     const struct transfer *transfers);
void link_send_errand(struct channel *channel, const struct order *order,
                      const struct transfer *transfers, const struct errand_baggage *baggage);
void link_send_answer(struct channel *channel, enum link_kind kind, const struct report *report,
                      const void *answer, size_t size);

/* The worker will know the memfd by that number. */
void link_send_segment(struct channel *channel, int number, int fd);

/* As channel_next. After CHANNEL_OK, close `received->message`. */
enum channel_status link_next(struct channel *channel, struct link_message *received,
                              struct error *error);
