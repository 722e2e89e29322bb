/*
 * A connection's insides: threads that wait on it share the work of moving its bytes.
 *
 * One at a time is the reader, which sleeps on the socket and delivers everyone's replies. Sending
 * never blocks; while bytes are left over, someone also waits for room. So the daemon is always
 * read while anyone waits, and its back-pressure cannot deadlock.
 */
#pragma once

#include "client/lib/beacon.h"
#include "client/lib/connection.h"
#include "proto/vigil.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

/* Tells an open file from another that has taken its number. Zero if there is none. */
struct identity {
    dev_t device;
    ino_t inode;
};

struct hcd {
    atomic_size_t references;
    unsigned generation; /* of the process that connected */
    int nudge;           /* an eventfd that wakes the writer */
    struct identity socket_identity, nudge_identity;
    bool is_remote;
    struct mirror_table mirrors;

    pthread_mutex_t lock; /* guards all below, but the channel's input is the reader's */
    pthread_cond_t changed;
    struct channel channel;
    struct vigil vigil; /* the reader's too */
    struct beacon beacon;
    bool has_reader, has_writer;
    uint32_t last_msgid;
    struct exchange *pending; /* by msgid */
    struct list announced;    /* done, for connection_next */
    struct list orphans;      /* done and abandoned; disposed of on unlocking */
    struct error failure;     /* once set, nothing more is sent */
    bool has_ended;           /* nothing more is received either */
};

/* Infinite for a negative timeout. */
double pump_deadline(double timeout);

/* The rest need the lock. */

/* Waits for something to change, and tells whether there is time to wait again. */
bool pump_take_turn(struct hcd *hcd, double deadline);

void pump_flush(struct hcd *hcd);
bool pump_is_sending(const struct hcd *hcd);
void pump_wake_others(struct hcd *hcd);
void pump_complete(struct hcd *hcd, struct exchange *exchange);

/* Completes every pending exchange without a reply. */
void pump_end(struct hcd *hcd, const struct error *cause);

/* The caller holds a reference, or else uses the connection no more. */
void pump_unlock(struct hcd *hcd);
