/*
 * How the Fortran and CBLAS interfaces pass each kind of argument, and how to read it.
 *
 * The including file first defines the types `element` and `real`, and `cblas_scalar`.
 */
#pragma once

#include "client/blas/arguments.h"

#include <string.h>

/* The letters that an option may have, and CBLAS's number for the first of them. */
struct choices {
    const char *letters;
    int first_number;
};

#define CHOICES_order ((struct choices){"RC", 101})
#define CHOICES_trans ((struct choices){"NTC", 111})
#define CHOICES_transa CHOICES_trans
#define CHOICES_transb CHOICES_trans
#define CHOICES_uplo ((struct choices){"UL", 121})
#define CHOICES_diag ((struct choices){"NU", 131})
#define CHOICES_side ((struct choices){"LR", 141})

/* Fortran passes everything by address. */

typedef const void *fortran_letter, *fortran_integer, *fortran_scalar, *fortran_real;
typedef void *fortran_array, *fortran_other;

static inline char fortran_read_letter(const char *text, struct choices choices)
{
    for (const char *letter = choices.letters; *letter; letter++)
        if (*text == *letter || *text == *letter - 'A' + 'a')
            return *letter;
    return LETTER_INVALID;
}

#define fortran_letter_of(name) fortran_read_letter(name, CHOICES_##name)
#define fortran_integer_of(name) (is_wide ? *(const int64_t *)(name) : *(const int32_t *)(name))
#define fortran_count_of(name) ((uint64_t)fortran_integer_of(name))
#define fortran_letter_field(name) .name = fortran_letter_of(name),
#define fortran_integer_field(name) .name = fortran_integer_of(name),
#define fortran_scalar_field(name) .name = {name, false},
#define fortran_real_field(name) .name = {name, true},
#define fortran_array_field(name) .name = name,
#define fortran_other_field(name)

/*
 * Fortran also passes the length of each string, last. C callers often leave those out, so they are
 * never read. The local BLAS gets as many as any routine has, and ignores those that it lacks.
 */
#define fortran_hidden_parameters , size_t, size_t, size_t, size_t
#define fortran_hidden_arguments , 1, 1, 1, 1
#define fortran_first_index 1

/*
 * CBLAS passes an integer by value, in a whole register or stack slot whatever its width. All 64
 * bits are passed on, since some libraries have wide integers under the plain names.
 */

typedef int cblas_letter;
typedef int64_t cblas_integer;
typedef real cblas_real;
typedef void *cblas_array, *cblas_other;

static inline char cblas_read_letter(int number, struct choices choices)
{
    unsigned index = (unsigned)number - choices.first_number;

    return (char)(index < strlen(choices.letters) ? choices.letters[index] : LETTER_INVALID);
}

#define cblas_letter_of(name) cblas_read_letter(name, CHOICES_##name)
#define cblas_integer_of(name) (is_wide ? (name) : (int32_t)(name))
#define cblas_count_of(name) ((uint64_t)cblas_integer_of(name))
#define cblas_letter_field(name) .name = cblas_letter_of(name),
#define cblas_integer_field(name) .name = cblas_integer_of(name),
#define cblas_scalar_field(name) \
    .name = {_Generic(name, const void * : (name), default : &(name)), false},
#define cblas_real_field(name) .name = {&(name), true},
#define cblas_array_field(name) .name = name,
#define cblas_other_field(name)

#define cblas_hidden_parameters
#define cblas_hidden_arguments
#define cblas_first_index 0
