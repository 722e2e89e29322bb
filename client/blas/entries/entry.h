/*
 * The template of the exported functions. The including file defines DTYPE and what interfaces.h
 * needs, and then lists its routines.
 *
 * For each routine and interface there is one function that describes a call and dispatches it, and
 * a thin one under each name that libraries give it. A small call sees only the thin one.
 */
#pragma once

#include "client/blas/dispatch.h"
#include "client/blas/entries/interfaces.h"
#include "client/blas/entries/signatures.h"
#include "proto/macros.h"

/* clang-format off */

/* An argument list as parameters, as arguments, and as fields of struct blas_arguments. */
#define NOTHING(kind, name)
#define ARGUMENT(kind, name) , name
#define FORTRAN_PARAMETER(kind, name) , fortran_##kind name
#define FORTRAN_FIELD(kind, name) fortran_##kind##_field(name)
#define CBLAS_PARAMETER(kind, name) , cblas_##kind name
#define CBLAS_FIELD(kind, name) cblas_##kind##_field(name)

#define AFTER_FIRST(first, ...) __VA_ARGS__
#define JOINED(...) AFTER_FIRST(__VA_ARGS__)
#define fortran_parameters(list) JOINED(list(FORTRAN_PARAMETER, NOTHING))
#define fortran_arguments(list) JOINED(list(ARGUMENT, NOTHING))
#define fortran_fields(list) list(FORTRAN_FIELD, NOTHING)
#define cblas_parameters(list) JOINED(list(CBLAS_PARAMETER, CBLAS_PARAMETER))
#define cblas_arguments(list) JOINED(list(ARGUMENT, ARGUMENT))
#define cblas_fields(list) list(CBLAS_FIELD, CBLAS_FIELD)

#define CALL_LOCAL(entry, api, type, list)                                            \
    ((type (*)(api##_parameters(list) api##_hidden_parameters))                       \
         (entry)->owner.function)(api##_arguments(list) api##_hidden_arguments)

#define DISPATCHER(api, stem, type, id, list, size_of)                                \
    __attribute__((noinline)) static type dispatch_##api##_##stem(                    \
        api##_parameters(list), const struct entry *entry, bool is_wide)              \
    {                                                                                 \
        __attribute__((cleanup(dispatch_end))) struct dispatch dispatch = {           \
            .given = {.routine = id, .dtype = DTYPE, api##_fields(list)},             \
            .name = #stem,                                                            \
            .size = size_of(api##_count_of, api##_letter_of)};                        \
                                                                                      \
        (void)is_wide;                                                                \
        if (!dispatch_begin(&dispatch))                                               \
            return CALL_LOCAL(entry, api, type, list);                                \
        return (type)(id == IAMAX ? dispatch.value + api##_first_index : dispatch.value); \
    }

#define EXPORT(symbol, bits, api, stem, type, list, size_of)                          \
    __attribute__((visibility("default"))) type symbol(api##_parameters(list));       \
    type symbol(api##_parameters(list))                                               \
    {                                                                                 \
        static entry_list entries;                                                    \
        const struct entry *entry =                                                   \
            dispatch_entry(&entries, #symbol, __builtin_return_address(0));           \
        const bool is_wide = bits == 64;                                              \
        uint64_t size = size_of(api##_count_of, api##_letter_of);                     \
                                                                                      \
        if (__builtin_expect(size < entry->floor, true))                              \
            return CALL_LOCAL(entry, api, type, list);                                \
        return dispatch_##api##_##stem(api##_arguments(list), entry, is_wide);        \
    }

/* The wheels of NumPy and SciPy prefix scipy_. OpenBLAS marks wide integers with 64_. */
#define FORTRAN(stem, type, id, list, size_of)                                        \
    DISPATCHER(fortran, stem, type, id, list, size_of)                                \
    EXPORT(stem##_, 32, fortran, stem, type, list, size_of)                           \
    EXPORT(stem##_64_, 64, fortran, stem, type, list, size_of)                        \
    EXPORT(scipy_##stem##_, 32, fortran, stem, type, list, size_of)                   \
    EXPORT(scipy_##stem##_64_, 64, fortran, stem, type, list, size_of)

#define CBLAS(stem, suffix, type, id, list, size_of)                                  \
    DISPATCHER(cblas, stem, type, id, list, size_of)                                  \
    EXPORT(cblas_##stem##suffix, 32, cblas, stem, type, list, size_of)                \
    EXPORT(cblas_##stem##suffix##64_, 64, cblas, stem, type, list, size_of)           \
    EXPORT(scipy_cblas_##stem##suffix, 32, cblas, stem, type, list, size_of)          \
    EXPORT(scipy_cblas_##stem##suffix##64_, 64, cblas, stem, type, list, size_of)

#define FUNCTION(stem, type, id, list, size)                                          \
    FORTRAN(stem, type, id, list##_LIST, size##_SIZE)                                 \
    CBLAS(stem, , type, id, list##_LIST, size##_SIZE)

#define SUBROUTINE(stem, id, list, size) FUNCTION(stem, void, id, list, size)

#define COMPLEX_DOT(stem, id)                                                         \
    FORTRAN(stem, element, id, COMPLEX_DOT_LIST, VECTOR_SIZE)                         \
    CBLAS(stem, _sub, void, id, COMPLEX_DOT_LIST, VECTOR_SIZE)

/* The routines of every type. `t` is the type's letter. */
#define COMMON_ROUTINES(t)                                   \
    SUBROUTINE(t##rotg, ROTG, ROTG, SCALARS)                 \
    SUBROUTINE(t##swap, SWAP, PAIR, VECTOR)                  \
    SUBROUTINE(t##scal, SCAL, SCAL, VECTOR)                  \
    SUBROUTINE(t##copy, COPY, PAIR, VECTOR)                  \
    SUBROUTINE(t##axpy, AXPY, AXPY, VECTOR)                  \
    FUNCTION(i##t##amax, int64_t, IAMAX, SINGLE, VECTOR)     \
    SUBROUTINE(t##gemv, GEMV, GEMV, MATRIX)                  \
    SUBROUTINE(t##gbmv, GBMV, GBMV, BAND)                    \
    SUBROUTINE(t##trmv, TRMV, TRMV, TRIANGLE)                \
    SUBROUTINE(t##tbmv, TBMV, TBMV, HALF_BAND)               \
    SUBROUTINE(t##tpmv, TPMV, TPMV, TRIANGLE)                \
    SUBROUTINE(t##trsv, TRSV, TRMV, TRIANGLE)                \
    SUBROUTINE(t##tbsv, TBSV, TBMV, HALF_BAND)               \
    SUBROUTINE(t##tpsv, TPSV, TPMV, TRIANGLE)                \
    SUBROUTINE(t##gemm, GEMM, GEMM, GEMM)                    \
    SUBROUTINE(t##symm, SYMM, SYMM, SYMM)                    \
    SUBROUTINE(t##syrk, SYRK, SYRK, SYRK)                    \
    SUBROUTINE(t##syr2k, SYR2K, SYR2K, SYR2K)                \
    SUBROUTINE(t##trmm, TRMM, TRMM, TRMM)                    \
    SUBROUTINE(t##trsm, TRSM, TRMM, TRMM)

#define REAL_ROUTINES(t)                                     \
    COMMON_ROUTINES(t)                                       \
    SUBROUTINE(t##rotmg, ROTMG, ROTMG, SCALARS)              \
    SUBROUTINE(t##rot, ROT, ROT, VECTOR)                     \
    SUBROUTINE(t##rotm, ROTM, ROTM, VECTOR)                  \
    FUNCTION(t##dot, real, DOT, PAIR, VECTOR)                \
    FUNCTION(t##nrm2, real, NRM2, SINGLE, VECTOR)            \
    FUNCTION(t##asum, real, ASUM, SINGLE, VECTOR)            \
    SUBROUTINE(t##symv, SYMV, SYMV, TRIANGLE)                \
    SUBROUTINE(t##sbmv, SBMV, SBMV, HALF_BAND)               \
    SUBROUTINE(t##spmv, SPMV, SPMV, TRIANGLE)                \
    SUBROUTINE(t##ger, GER, GER, MATRIX)                     \
    SUBROUTINE(t##syr, SYR, SYR, TRIANGLE)                   \
    SUBROUTINE(t##spr, SPR, SPR, TRIANGLE)                   \
    SUBROUTINE(t##syr2, SYR2, SYR2, TRIANGLE)                \
    SUBROUTINE(t##spr2, SPR2, SPR2, TRIANGLE)

/* `r` is the letter of the type's real counterpart. */
#define COMPLEX_ROUTINES(t, r)                               \
    COMMON_ROUTINES(t)                                       \
    SUBROUTINE(t##r##rot, ROT, ROT, VECTOR)                  \
    SUBROUTINE(t##r##scal, REAL_SCAL, REAL_SCAL, VECTOR)     \
    COMPLEX_DOT(t##dotu, DOTU)                               \
    COMPLEX_DOT(t##dotc, DOTC)                               \
    FUNCTION(r##t##nrm2, real, NRM2, SINGLE, VECTOR)         \
    FUNCTION(r##t##asum, real, ASUM, SINGLE, VECTOR)         \
    SUBROUTINE(t##hemv, HEMV, SYMV, TRIANGLE)                \
    SUBROUTINE(t##hbmv, HBMV, SBMV, HALF_BAND)               \
    SUBROUTINE(t##hpmv, HPMV, SPMV, TRIANGLE)                \
    SUBROUTINE(t##geru, GERU, GER, MATRIX)                   \
    SUBROUTINE(t##gerc, GERC, GER, MATRIX)                   \
    SUBROUTINE(t##her, HER, SYR, TRIANGLE)                   \
    SUBROUTINE(t##hpr, HPR, SPR, TRIANGLE)                   \
    SUBROUTINE(t##her2, HER2, SYR2, TRIANGLE)                \
    SUBROUTINE(t##hpr2, HPR2, SPR2, TRIANGLE)                \
    SUBROUTINE(t##hemm, HEMM, SYMM, SYMM)                    \
    SUBROUTINE(t##herk, HERK, HERK, SYRK)                    \
    SUBROUTINE(t##her2k, HER2K, HER2K, SYR2K)

/* clang-format on */
