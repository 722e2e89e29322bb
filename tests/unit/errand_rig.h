/* What the tests of errands and sandboxes share: a fleet of puppets, and trips to make with it. */
#pragma once

#include "tests/unit/fleet_rig.h"
#include "tests/unit/puppet.h"

enum way { WAY_IN_LINE, WAY_ASIDE, WAY_SANDBOX, WAY_COUNT };

/* An errand, and what came of it. It must stay in place until it is answered. */
struct trip {
    enum way way;
    uint64_t stay; /* or 0 for a new one */
    uint32_t user;
    uint64_t grant_bytes, kept_bytes; /* or 0 for plenty */
    struct script script;
    struct visit visits[2];
    struct order order; /* for its placed operands */
    const struct transfer *transfers;

    bool is_answered;
    struct report report;
    uint64_t number; /* the answer, if it is one */
    char log[4096];  /* or else its start */
};

/* Copies a kernel's `x` to its `y`, plus one. */
#define GO_ARGUMENTS "(global float *x, ulong x0, global float *y, ulong y0)"
#define INCREMENT_SOURCE \
    "kernel void go" GO_ARGUMENTS "{ size_t i = get_global_id(0); y[y0 + i] = x[x0 + i] + 1; }"

/* Keeps the first CPU, or the device whose id HCD_TEST_DEVICE gives. */
void puppets_open(struct rig *rig);

void trip_start(struct rig *rig, struct trip *trip);
void trip_await(struct rig *rig, const struct trip *trip);

/* Both, and fails unless it is answered with that code. */
void trip_make(struct rig *rig, struct trip *trip, enum error_code code);

/* Likewise, and ends the stay. Returns the answer. */
uint64_t trip_make_last(struct rig *rig, struct trip *trip, enum error_code code);

/* All of an array, with its descriptor as the stamp's array. */
struct visit visit_of(const struct shared *shared, enum access access);

void assert_mentions(const char *text, const char *part);
