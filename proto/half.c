#include "proto/half.h"

#include "proto/macros.h"

#include <math.h>

#define SIGN 0x8000

struct encoding {
    int fraction_bits, leading_one;
    int infinite;     /* all bits of the exponent's field */
    int min_exponent; /* of a normal number */
};

static struct encoding encoding_of(enum dtype dtype)
{
    if (dtype == DTYPE_FLOAT16)
        return (struct encoding){10, 1 << 10, 0x7c00, -14};
    return (struct encoding){7, 1 << 7, 0x7f80, -126};
}

uint16_t half_encode(enum dtype dtype, long double value)
{
    struct encoding encoding = encoding_of(dtype);
    unsigned sign = signbit(value) ? SIGN : 0;

    if (isnan(value))
        return sign | encoding.infinite | encoding.leading_one / 2;

    int exponent = MAX(ilogbl(value), encoding.min_exponent);
    if (exponent > 1 - encoding.min_exponent)
        return sign | encoding.infinite;

    /* The leading one, and any carry out of the rounding, add to the exponent's field. */
    long significand = lrintl(ldexpl(fabsl(value), encoding.fraction_bits - exponent));
    return sign | ((long)(exponent - encoding.min_exponent) * encoding.leading_one + significand);
}

double half_decode(enum dtype dtype, uint16_t bits)
{
    struct encoding encoding = encoding_of(dtype);
    int field = (bits & encoding.infinite) >> encoding.fraction_bits;
    int fraction = bits % encoding.leading_one;
    int scale = encoding.min_exponent - encoding.fraction_bits;
    double magnitude;

    if ((bits & encoding.infinite) == encoding.infinite)
        magnitude = fraction ? NAN : INFINITY;
    else if (field == 0)
        magnitude = ldexp(fraction, scale);
    else
        magnitude = ldexp(encoding.leading_one + fraction, scale + field - 1);
    return bits & SIGN ? -magnitude : magnitude;
}
