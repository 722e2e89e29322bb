#include "client/formats/element.h"

#include "client/formats/decimal.h"
#include "client/formats/walk.h"
#include "proto/half.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Little-endian, so a narrow integer is the start of a wide one. */
union element {
    uint64_t integer;
    uint16_t half;
    float singles[2];
    double doubles[2];
};

/* Constant sizes let the compiler turn each copy into one move. */
static inline void copy_element(void *target, const void *source, size_t size)
{
    if (size == 4)
        memcpy(target, source, 4);
    else if (size == 8)
        memcpy(target, source, 8);
    else if (size == 16)
        memcpy(target, source, 16);
    else
        memcpy(target, source, size);
}

long double complex element_complex(long double real, long double imaginary)
{
    union {
        long double parts[2];
        long double complex value;
    } number = {{real, imaginary}};

    return number.value;
}

long double complex element_get(enum dtype dtype, const void *memory, int64_t index)
{
    size_t size = dtype_size(dtype);
    union element element = {.doubles = {0, 0}};

    copy_element(&element, (const char *)memory + index * (int64_t)size, size);
    switch (dtype_kind(dtype)) {
    case KIND_BOOL:
        return element.integer != 0;
    case KIND_UINT:
        return element.integer;
    case KIND_INT: {
        size_t unused_bits = 64 - 8 * size;
        return (int64_t)(element.integer << unused_bits) >> unused_bits;
    }
    default:
        if (dtype_is_half(dtype))
            return half_decode(dtype, element.half);
        if (dtype_is_double(dtype))
            return element_complex(element.doubles[0], element.doubles[1]);
        return element_complex(element.singles[0], element.singles[1]);
    }
}

static bool encode_integer(enum dtype dtype, long double value, union element *element)
{
    bool is_signed = dtype_kind(dtype) == KIND_INT;
    size_t bits = dtype == DTYPE_BOOL ? 1 : 8 * dtype_size(dtype) - is_signed;
    long double largest = UINT64_MAX >> (64 - bits);
    long double smallest = is_signed ? -largest - 1 : 0;

    if (!(value >= smallest && value <= largest) || value != rintl(value))
        return false;
    element->integer = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
    return true;
}

static bool encode_float(enum dtype dtype, long double value, union element *element, int part)
{
    double rounded;

    if (dtype_is_half(dtype))
        rounded = half_decode(dtype, element->half = half_encode(dtype, value));
    else if (dtype_is_double(dtype))
        rounded = element->doubles[part] = (double)value;
    else
        rounded = element->singles[part] = (float)value;
    return !isinf(rounded) || isinf(value);
}

static bool encode(enum dtype dtype, long double complex value, union element *element)
{
    enum dtype_kind kind = dtype_kind(dtype);

    if (kind == KIND_COMPLEX)
        return encode_float(dtype, creall(value), element, 0) &&
               encode_float(dtype, cimagl(value), element, 1);
    if (cimagl(value) != 0)
        return false;
    if (kind == KIND_FLOAT)
        return encode_float(dtype, creall(value), element, 0);
    return encode_integer(dtype, creall(value), element);
}

static struct phrase complex_text(long double complex value, enum dtype dtype)
{
    struct phrase phrase = decimal_text((double)creall(value), dtype);

    text_append(phrase.text, sizeof phrase.text, "%s%sj", signbit(cimagl(value)) ? "" : "+",
                decimal_text((double)cimagl(value), dtype).text);
    return phrase;
}

static struct phrase integer_text(long double value)
{
    struct phrase phrase;

    snprintf(phrase.text, sizeof phrase.text, "%s%ju", value < 0 ? "-" : "",
             (uintmax_t)fabsl(value));
    return phrase;
}

static struct phrase any_text(long double complex value)
{
    long double real = creall(value);

    if (cimagl(value) != 0)
        return complex_text(value, DTYPE_COMPLEX128);
    if (fabsl(real) <= UINT64_MAX && real == rintl(real))
        return integer_text(real);
    return decimal_text((double)real, DTYPE_FLOAT64);
}

bool element_set(enum dtype dtype, void *memory, int64_t index, long double complex value,
                 struct error *error)
{
    size_t size = dtype_size(dtype);
    union element element;

    if (!encode(dtype, value, &element))
        return error_set(error, ERROR_BAD_TYPE, "%s does not fit %s", any_text(value).text,
                         dtype_name(dtype));
    copy_element((char *)memory + index * (int64_t)size, &element, size);
    return true;
}

static void gather(const struct view *view, const char *memory, enum array_order order,
                   char *target)
{
    int64_t size = (int64_t)dtype_size(view->dtype);

    if (view_count(view) > 0 && view_is_dense(view, order)) {
        memcpy(target, memory + view->offset * size, view_bytes(view));
        return;
    }
    for (struct walk walk = walk_start(view, order); walk.remaining > 0; walk_step(&walk)) {
        copy_element(target, memory + walk.offset * size, size);
        target += size;
    }
}

bool element_convert(const struct view *view, const void *memory, enum dtype dtype,
                     enum array_order order, void *target, struct error *error)
{
    int64_t index = 0;

    if (dtype == view->dtype) {
        gather(view, memory, order, target);
        return true;
    }
    for (struct walk walk = walk_start(view, order); walk.remaining > 0; walk_step(&walk))
        if (!element_set(dtype, target, index++, element_get(view->dtype, memory, walk.offset),
                         error))
            return false;
    return true;
}

struct phrase element_text(enum dtype dtype, const void *memory, int64_t index)
{
    long double complex value = element_get(dtype, memory, index);

    if (dtype_is_complex(dtype))
        return complex_text(value, dtype);
    if (dtype_kind(dtype) == KIND_FLOAT)
        return decimal_text((double)creall(value), dtype);
    return integer_text(creall(value));
}
