#include "daemon/fleet/watchdog.h"

/* What any sound device does better than. */
#define LEAST_WORK_A_CYCLE 0.25 /* for each compute unit */
#define LEAST_WORK_RATE 1e5
#define LEAST_BYTE_RATE 1e8
#define LONGEST_OVERRUN 100 /* times what an errand should take */

#define LIFE_FRACTION 0.02 /* of a core; polling takes less */

/* How much longer a busy worker is given. A driver that waits for its device is busy too. */
#define BUSY_FACTOR 40
#define SPINNING_FACTOR 8

void watchdog_init(struct watchdog *watchdog, const struct link_start *start, double patience)
{
    *watchdog = (struct watchdog){.start = start, .patience = patience};
}

static void owe(struct debt *debt, double allowance)
{
    if (debt->count++ == 0)
        *debt = (struct debt){.count = 1};
    debt->allowance = MAX(debt->allowance, allowance);
}

static double errand_bytes(const struct order *order, const struct visit *visits)
{
    double bytes = 0;

    for (size_t i = 0; i < order->errand.visit_count; i++)
        bytes += (double)view_bytes(&visits[i].view);
    for (size_t i = 0; i < LIMIT_OPERANDS; i++)
        if (order->call.operands[i].access != ACCESS_NONE)
            bytes += (double)view_bytes(&order->call.operands[i].view);
    return bytes;
}

void watchdog_owe_order(struct watchdog *watchdog, const struct order *order,
                        const struct transfer *transfers, const struct visit *visits)
{
    const struct device_info *info = &watchdog->start->info;
    double work_rate = LEAST_WORK_A_CYCLE * info->compute_units * info->clock_mhz * 1e6;
    bool is_aside = order->errand.stay && order->errand.is_aside;
    double seconds = 0;

    for (size_t i = 0; i < order->transfer_count; i++)
        seconds += (double)(transfers[i].region.width * transfers[i].region.rows) / LEAST_BYTE_RATE;
    if (order->errand.stay)
        seconds += errand_bytes(order, visits) / LEAST_BYTE_RATE +
                   (is_aside ? 0 : LONGEST_OVERRUN * order->errand.seconds);
    else if (order->has_task)
        seconds += call_work(&order->call) / MAX(work_rate, LEAST_WORK_RATE);
    owe(&watchdog->debts[is_aside ? DEBT_ASIDE : DEBT_LINE], seconds);
}

void watchdog_owe_build(struct watchdog *watchdog)
{
    owe(&watchdog->debts[DEBT_BUILD], 0);
}

void watchdog_settle(struct watchdog *watchdog, enum debt_kind kind)
{
    struct debt *debt = &watchdog->debts[kind];

    debt->count -= debt->count > 0;
    debt->silent = debt->still = 0;
}

bool watchdog_is_owed(const struct watchdog *watchdog)
{
    for (enum debt_kind kind = 0; kind < DEBT_KIND_COUNT; kind++)
        if (watchdog->debts[kind].count > 0)
            return true;
    return false;
}

bool watchdog_is_uneasy(const struct watchdog *watchdog)
{
    for (enum debt_kind kind = 0; kind < DEBT_KIND_COUNT; kind++)
        if (watchdog->debts[kind].count > 0 && watchdog->debts[kind].silent > 0)
            return true;
    return false;
}

static bool judge(const struct watchdog *watchdog, enum debt_kind kind, bool is_stopped,
                  struct error *error)
{
    const struct debt *debt = &watchdog->debts[kind];
    bool is_host = watchdog->start->is_host;
    double generous = watchdog->patience + debt->allowance;

    if (debt->still > (is_host || is_stopped ? watchdog->patience : generous))
        return error_set(error, ERROR_DEVICE_FAILED, "the worker hung: it %s for %.3g seconds",
                         is_stopped ? "was stopped" : "did nothing", debt->still);
    return debt->silent <=
               generous * (!is_host && kind == DEBT_LINE ? SPINNING_FACTOR : BUSY_FACTOR) ||
           error_set(error, ERROR_DEVICE_FAILED,
                     "the worker hung: it was busy for %.0f seconds without an answer",
                     debt->silent);
}

bool watchdog_tick(struct watchdog *watchdog, double seconds, const struct vitals *vitals,
                   bool is_crowded_out, struct error *error)
{
    double used = vitals->processor_seconds - watchdog->processor_seconds;

    /* Where the kernel tells nothing, we cannot know that it does nothing. */
    bool is_alive = !vitals->is_known || vitals->is_active || used > LIFE_FRACTION * seconds;

    if (vitals->is_known)
        watchdog->processor_seconds = vitals->processor_seconds;
    if (is_crowded_out && !watchdog->start->is_host && !vitals->is_stopped)
        return true;
    for (enum debt_kind kind = 0; kind < DEBT_KIND_COUNT; kind++) {
        struct debt *debt = &watchdog->debts[kind];

        if (debt->count == 0)
            continue;
        debt->still = is_alive || debt->silent == 0 ? 0 : debt->still + seconds;
        debt->silent += seconds;
        if (!judge(watchdog, kind, vitals->is_stopped, error))
            return false;
    }
    return true;
}
