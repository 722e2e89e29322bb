#include "client/formats/decimal.h"

#include "proto/half.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold any 64-bit integer");

/* An exponent past this overflows or underflows, whatever digits go with it. */
#define EXPONENT_LIMIT 100000

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static char lower(char c)
{
    return (char)(c | ('a' - 'A'));
}

static const char *scan_sign(const char *text, bool *negative)
{
    *negative = *text == '-';
    return text + (*text == '-' || *text == '+');
}

static const char *scan_word(const char *text, const char *word)
{
    for (; *word; text++, word++)
        if (lower(*text) != *word)
            return NULL;
    return text;
}

static const char *scan_special(const char *text, struct decimal *decimal)
{
    const char *end = scan_word(text, "nan");

    decimal->form = end ? DECIMAL_NAN : DECIMAL_INFINITY;
    if (!end)
        end = scan_word(text, "infinity");
    return end ? end : scan_word(text, "inf");
}

static const char *scan_digits(const char *text, struct decimal *decimal)
{
    int count = decimal->count;

    for (; is_digit(*text); text++)
        if (count > 0 || *text != '0')
            decimal->digits[count++] = *text;
    decimal->count = count;
    return text;
}

/* Fortran writes D for E. */
static const char *scan_exponent(const char *text, struct decimal *decimal)
{
    bool negative;
    int exponent = 0;

    if (lower(*text) != 'e' && lower(*text) != 'd')
        return text;
    text = scan_sign(text + 1, &negative);
    if (!is_digit(*text))
        return NULL;
    for (; is_digit(*text); text++)
        exponent = MIN(exponent * 10 + (*text - '0'), EXPONENT_LIMIT);
    decimal->exponent += negative ? -exponent : exponent;
    decimal->form = DECIMAL_REAL;
    return text;
}

static void trim_zeros(struct decimal *decimal)
{
    for (; decimal->count > 0 && decimal->digits[decimal->count - 1] == '0'; decimal->count--)
        decimal->exponent++;
    if (decimal->count == 0)
        decimal->exponent = 0;
}

const char *decimal_scan(const char *text, struct decimal *decimal)
{
    decimal->form = DECIMAL_INTEGER;
    decimal->count = decimal->exponent = 0;
    text = scan_sign(text, &decimal->negative);
    if (!is_digit(text[*text == '.']))
        return scan_special(text, decimal);

    text = scan_digits(text, decimal);
    if (*text == '.') {
        const char *fraction = text + 1;
        text = scan_digits(fraction, decimal);
        decimal->exponent = (int)(fraction - text);
        decimal->form = DECIMAL_REAL;
    }
    text = scan_exponent(text, decimal);
    trim_zeros(decimal);
    return text;
}

static bool is_finite(const struct decimal *decimal)
{
    return decimal->form == DECIMAL_INTEGER || decimal->form == DECIMAL_REAL;
}

bool decimal_to_integer(const struct decimal *decimal, long double *value)
{
    uint64_t magnitude = 0;

    if (!is_finite(decimal) || decimal->exponent < 0)
        return false;
    for (int i = 0; i < decimal->count + decimal->exponent; i++) {
        unsigned digit = i < decimal->count ? decimal->digits[i] - '0' : 0;
        if (__builtin_mul_overflow(magnitude, 10, &magnitude) ||
            __builtin_add_overflow(magnitude, digit, &magnitude))
            return false;
    }
    *value = decimal->negative ? -(long double)magnitude : (long double)magnitude;
    return true;
}

/* Writes "e-07" and a terminator, several times faster than printf. */
static void write_exponent(char *text, int exponent)
{
    int length = 2;
    int magnitude = abs(exponent);

    *text++ = 'e';
    *text++ = exponent < 0 ? '-' : '+';
    for (int rest = magnitude / 100; rest > 0; rest /= 10)
        length++;
    text[length] = '\0';
    for (; length > 0; magnitude /= 10)
        text[--length] = (char)('0' + magnitude % 10);
}

/* The magnitude, rounded in the thread's current direction. */
static double convert(const struct decimal *decimal)
{
    char text[DECIMAL_CHARACTERS + 16];

    memcpy(text, decimal->digits, decimal->count);
    write_exponent(text + decimal->count, decimal->exponent);
    return strtod(text, NULL);
}

static double nearest_double(const struct decimal *decimal)
{
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    size_t power = abs(decimal->exponent);
    int64_t digits = 0;

    if (decimal->count > DBL_DIG || power >= COUNT_OF(powers))
        return convert(decimal);

    /* Both operands are exact, so one operation rounds correctly. */
    for (int i = 0; i < decimal->count; i++)
        digits = digits * 10 + (decimal->digits[i] - '0');
    return decimal->exponent < 0 ? (double)digits / powers[power] : (double)digits * powers[power];
}

static uint64_t bits_of(double value)
{
    uint64_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Of the two neighbouring doubles, the odd one: it lies on the right side of every narrower tie. */
static double odd_double(const struct decimal *decimal)
{
    int direction = fegetround();

    fesetround(FE_DOWNWARD);
    double below = convert(decimal);
    fesetround(FE_UPWARD);
    double above = convert(decimal);
    fesetround(direction);
    return bits_of(below) & 1 ? below : above;
}

static double narrow(double value, enum dtype dtype)
{
    if (dtype_is_half(dtype))
        return half_decode(dtype, half_encode(dtype, value));
    return dtype_is_double(dtype) ? value : (float)value;
}

/* Rounding twice goes wrong only where the first rounding lands on a tie of the second. */
static double nearest_narrow(const struct decimal *decimal, double wide, enum dtype dtype)
{
    const uint64_t past_tie = (UINT64_C(1) << (DBL_MANT_DIG - FLT_MANT_DIG - 1)) - 1;
    double narrowed = narrow(wide, dtype);

    if (narrowed == wide || (bits_of(wide) & past_tie) != 0)
        return narrowed;
    return narrow(odd_double(decimal), dtype);
}

bool decimal_to_value(const struct decimal *decimal, enum dtype dtype, long double *value)
{
    double magnitude = decimal->form == DECIMAL_NAN ? NAN : INFINITY;

    if (dtype_kind(dtype) != KIND_FLOAT && !dtype_is_complex(dtype))
        return decimal_to_integer(decimal, value);
    if (is_finite(decimal)) {
        magnitude = nearest_narrow(decimal, nearest_double(decimal), dtype);
        if (isinf(magnitude))
            return false;
    }
    *value = decimal->negative ? -magnitude : magnitude;
    return true;
}

/* The 17 digits that tell any double from its neighbours. */
static void expand(double magnitude, struct decimal *decimal)
{
    char text[48];

    snprintf(text, sizeof text, "%.*e", DBL_DECIMAL_DIG - 1, magnitude);
    const char *exponent = strrchr(text, 'e');
    decimal->digits[0] = text[0];
    memcpy(decimal->digits + 1, exponent - (DBL_DECIMAL_DIG - 1), DBL_DECIMAL_DIG - 1);
    decimal->count = DBL_DECIMAL_DIG;
    decimal->exponent = (int)strtol(exponent + 1, NULL, 10) - (DBL_DECIMAL_DIG - 1);
    trim_zeros(decimal);
}

static void shorten(const struct decimal *full, int count, struct decimal *shorter)
{
    bool carry = full->digits[count] >= '5';

    while (carry && count > 0 && full->digits[count - 1] == '9')
        count--;
    memcpy(shorter->digits, full->digits, count);
    shorter->exponent = full->exponent + full->count - count;
    shorter->count = MAX(count, 1);
    if (count == 0)
        shorter->digits[0] = '1';
    else if (carry)
        shorter->digits[count - 1]++;
    trim_zeros(shorter);
}

static bool reads_back(const struct decimal *decimal, double magnitude, enum dtype dtype)
{
    double wide = nearest_double(decimal);

    return narrow(wide, dtype) == magnitude && nearest_narrow(decimal, wide, dtype) == magnitude;
}

/* Like Python, uses an exponent below 1e-4 and from 1e16. */
static void write_decimal(char *text, const struct decimal *decimal)
{
    int leading = decimal->count + decimal->exponent - 1;
    bool scientific = leading < -4 || leading >= 16;
    int first = scientific ? 0 : leading;
    int last = first - decimal->count + 1;

    for (int place = MAX(first, 0); place >= MIN(last, 0); place--) {
        if (place == -1)
            *text++ = '.';
        *text++ = (char)(place <= first && place >= last ? decimal->digits[first - place] : '0');
    }
    *text = '\0';
    if (scientific)
        write_exponent(text, leading);
}

struct phrase decimal_text(double value, enum dtype dtype)
{
    struct phrase phrase = {"-"};
    char *text = phrase.text + (signbit(value) != 0);
    struct decimal full;
    struct decimal shorter;

    if (!isfinite(value)) {
        memcpy(text, isnan(value) ? "nan" : "inf", sizeof "inf");
        return phrase;
    }

    /* Whatever is shorter than the type's sure digits shows up among them, followed by zeros. */
    int count = dtype_is_half(dtype) ? 2 : dtype_is_double(dtype) ? DBL_DIG : FLT_DIG;
    expand(fabs(value), &full);
    for (; count < full.count; count++) {
        shorten(&full, count, &shorter);
        if (reads_back(&shorter, fabs(value), dtype))
            break;
    }
    write_decimal(text, count < full.count ? &shorter : &full);
    return phrase;
}
