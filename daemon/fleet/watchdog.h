/*
 * Tells a worker that hangs from one that is slow. It has no clock: its owner ticks it, so that
 * time for which the daemon itself stood still counts against nobody.
 *
 * A worker that owes an answer hangs if it does nothing for `patience`, which for a device with
 * processors of its own is lengthened by what its orders could take there. One that keeps a host
 * core busy is given far longer.
 */
#pragma once

#include "daemon/fleet/vitals.h"
#include "daemon/worker/link.h"

/* Each kind is worked off by threads of its own, so progress in one says nothing of another. */
enum debt_kind { DEBT_LINE, DEBT_ASIDE, DEBT_BUILD, DEBT_KIND_COUNT };

struct watchdog {
    const struct link_start *start;
    double patience;
    double processor_seconds; /* at the last look */
    struct debt {
        size_t count;
        double allowance;     /* for the slowest of them, in seconds */
        double silent, still; /* seconds without an answer; and of those, the last without life */
    } debts[DEBT_KIND_COUNT];
};

void watchdog_init(struct watchdog *watchdog, const struct link_start *start, double patience);

/* `visits` is NULL unless it is an errand. */
void watchdog_owe_order(struct watchdog *watchdog, const struct order *order,
                        const struct transfer *transfers, const struct visit *visits);
void watchdog_owe_build(struct watchdog *watchdog);
void watchdog_settle(struct watchdog *watchdog, enum debt_kind kind);

bool watchdog_is_owed(const struct watchdog *watchdog);

/* Whether something went unanswered for the whole last tick, so that the next one needs vitals. */
bool watchdog_is_uneasy(const struct watchdog *watchdog);

/*
 * False, with the reason, if it hangs. `is_crowded_out` says that someone else's long kernel may
 * be keeping it from the device.
 */
bool watchdog_tick(struct watchdog *watchdog, double seconds, const struct vitals *vitals,
                   bool is_crowded_out, struct error *error);
