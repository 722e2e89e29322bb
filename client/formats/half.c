#include "client/formats/half.h"

#include <math.h>

enum {
    SIGN = 0x8000,
    INFINITE = 0x7c00,
    QUIET_NAN = 0x7e00,
    FRACTION_BITS = 10,
    LEADING_ONE = 1 << FRACTION_BITS,
    MIN_EXPONENT = -14,
};

uint16_t half_encode(long double value)
{
    unsigned sign = signbit(value) ? SIGN : 0;
    long double magnitude = fabsl(value);

    if (isnan(value))
        return sign | QUIET_NAN;
    if (magnitude >= 0x1p16)
        return sign | INFINITE;

    /* The leading one, and any carry out of the rounding, add to the exponent's field. */
    int exponent = magnitude < 0x1p-14 ? MIN_EXPONENT : ilogbl(magnitude);
    unsigned significand = (unsigned)lrintl(ldexpl(magnitude, FRACTION_BITS - exponent));
    return sign | ((exponent - MIN_EXPONENT) * LEADING_ONE + significand);
}

double half_decode(uint16_t bits)
{
    int field = (bits & INFINITE) >> FRACTION_BITS;
    int fraction = bits % LEADING_ONE;
    double magnitude;

    if ((bits & INFINITE) == INFINITE)
        magnitude = fraction ? NAN : INFINITY;
    else if (field == 0)
        magnitude = ldexp(fraction, MIN_EXPONENT - FRACTION_BITS);
    else
        magnitude = ldexp(LEADING_ONE + fraction, field - 1 + MIN_EXPONENT - FRACTION_BITS);
    return bits & SIGN ? -magnitude : magnitude;
}
