/* Where a call ran and, if in the program's own BLAS, why. */
#pragma once

enum verdict {
    VERDICT_OFFLOADED,
    VERDICT_TOO_SMALL,
    VERDICT_SLOWER,
    VERDICT_NO_DAEMON,
    VERDICT_BUSY,
    VERDICT_REFUSED,
    VERDICT_INVALID,
    VERDICT_SEQUENTIAL, /* it writes through a zero increment, so each step needs the last */
    VERDICT_SWITCHED_OFF,
    VERDICT_COUNT
};
