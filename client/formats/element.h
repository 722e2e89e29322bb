/* Elements of any type, read and converted. Memory need not be aligned. */
#pragma once

#include "proto/view.h"

#include <complex.h>

/* Unlike arithmetic with I, this keeps infinities, NaNs and the signs of zeros. */
long double complex element_complex(long double real, long double imaginary);

/* The element `index` elements past `memory`. Exact for every type. */
long double complex element_get(enum dtype dtype, const void *memory, int64_t index);

/*
 * Stores a value, rounded once to the nearest. Fails, storing nothing, where more than rounding
 * would be lost: an imaginary part, a fraction in an integer, or a value out of range.
 */
bool element_set(enum dtype dtype, void *memory, int64_t index, long double complex value,
                 struct error *error);

/*
 * Copies a view into `target`, dense in `order`, converting as element_set does. Between equal
 * types it keeps every bit and cannot fail.
 */
bool element_convert(const struct view *view, const void *memory, enum dtype dtype,
                     enum array_order order, void *target, struct error *error);

/* The fewest digits that read back as the same element: "0.1", "-inf", "1+2j". */
struct phrase element_text(enum dtype dtype, const void *memory, int64_t index);
