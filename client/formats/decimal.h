/*
 * Real numbers as text: read with one rounding, and written so that they read back.
 *
 * The C library does the hard conversions, but its decimal point is never used, so the locale does
 * not matter. Where a complex dtype is passed, the type of its parts is meant.
 */
#pragma once

#include "proto/dtype.h"
#include "proto/text.h"

/* Room for any float64 written out in full. */
#define DECIMAL_CHARACTERS 1100

enum decimal_form { DECIMAL_INTEGER, DECIMAL_REAL, DECIMAL_INFINITY, DECIMAL_NAN };

/* A finite value is exactly `digits` times ten to `exponent`. */
struct decimal {
    enum decimal_form form; /* as written: "1.0" and "1e3" are real */
    bool negative;
    int exponent;
    int count;
    char digits[DECIMAL_CHARACTERS]; /* no zero at either end, and no terminator */
};

/*
 * Reads the number that starts a text of at most DECIMAL_CHARACTERS. Returns where the number
 * ends, or NULL if there is none.
 */
const char *decimal_scan(const char *text, struct decimal *decimal);

/* The exact value, if it is a whole number of at most 64 bits and a sign. */
bool decimal_to_integer(const struct decimal *decimal, long double *value);

/*
 * The nearest value of a floating type, or decimal_to_integer for the other types. Fails rather
 * than round a finite number to infinity.
 */
bool decimal_to_value(const struct decimal *decimal, enum dtype dtype, long double *value);

/* The fewest digits that give this value of a floating type, read directly or through float64. */
struct phrase decimal_text(double value, enum dtype dtype);
