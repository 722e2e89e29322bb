#include "client/lib/interrupt.h"

#include "client/include/hcd.h"

#include <stdatomic.h>

#define SLICE_SECONDS 0.05

static bool (*_Atomic program_check)(void);

void hcd_interrupt_when(bool (*check)(void))
{
    program_check = check;
}

double interrupt_slice(double timeout)
{
    return program_check && (timeout < 0 || timeout > SLICE_SECONDS) ? SLICE_SECONDS : timeout;
}

bool interrupt_check(struct error *error)
{
    bool (*check)(void) = program_check;

    return !check || !check() || error_set(error, ERROR_CANCELLED, "the wait was interrupted");
}
