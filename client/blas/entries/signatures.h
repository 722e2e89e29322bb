/*
 * The argument lists of BLAS, and the size of a call with each.
 *
 * In a list, _(kind, name) is an argument in both interfaces, and C(kind, name) only in CBLAS. The
 * name is a field of struct blas_arguments, unless the kind is `other`.
 *
 * A size is about the number of multiply-adds. It reads integers with N and letters with L.
 */
#pragma once

/* clang-format off */
#define ORDER(C) C(letter, order)
#define VEC(_, x) _(array, x) _(integer, inc##x)
#define MAT(_, a) _(array, a) _(integer, ld##a)
#define X_AND_Y(_) VEC(_, x) VEC(_, y)
#define M_AND_N(_) _(integer, m) _(integer, n)
#define N_AND_K(_) _(integer, n) _(integer, k)

#define ROTG_LIST(_, C) _(other, a) _(other, b) _(other, c) _(other, s)
#define ROTMG_LIST(_, C) _(other, d1) _(other, d2) _(other, x1) _(real, alpha) _(other, param)
#define SCALARS_SIZE(N, L) 0

#define SINGLE_LIST(_, C) _(integer, n) VEC(_, x)
#define PAIR_LIST(_, C) _(integer, n) X_AND_Y(_)
#define COMPLEX_DOT_LIST(_, C) PAIR_LIST(_, C) C(array, result)
#define SDSDOT_LIST(_, C) _(integer, n) _(real, sb) X_AND_Y(_)
#define ROT_LIST(_, C) PAIR_LIST(_, C) _(real, cosine) _(real, sine)
#define ROTM_LIST(_, C) PAIR_LIST(_, C) _(array, param)
#define SCAL_LIST(_, C) _(integer, n) _(scalar, alpha) VEC(_, x)
#define REAL_SCAL_LIST(_, C) _(integer, n) _(real, alpha) VEC(_, x)
#define AXPY_LIST(_, C) _(integer, n) _(scalar, alpha) X_AND_Y(_)
#define VECTOR_SIZE(N, L) N(n)

#define MV_TAIL(_) VEC(_, x) _(scalar, beta) VEC(_, y)
#define GEMV_LIST(_, C) \
    ORDER(C) _(letter, trans) M_AND_N(_) _(scalar, alpha) MAT(_, a) MV_TAIL(_)
#define GBMV_LIST(_, C)                                                                 \
    ORDER(C) _(letter, trans) M_AND_N(_) _(integer, kl) _(integer, ku) _(scalar, alpha) \
    MAT(_, a) MV_TAIL(_)
#define SBMV_LIST(_, C) ORDER(C) _(letter, uplo) N_AND_K(_) _(scalar, alpha) MAT(_, a) MV_TAIL(_)
#define SYMMETRIC_HEAD(_, C, kind) ORDER(C) _(letter, uplo) _(integer, n) _(kind, alpha)
#define SYMV_LIST(_, C) SYMMETRIC_HEAD(_, C, scalar) MAT(_, a) MV_TAIL(_)
#define SPMV_LIST(_, C) SYMMETRIC_HEAD(_, C, scalar) _(array, a) MV_TAIL(_)
#define SYR_LIST(_, C) SYMMETRIC_HEAD(_, C, real) VEC(_, x) MAT(_, a)
#define SPR_LIST(_, C) SYMMETRIC_HEAD(_, C, real) VEC(_, x) _(array, a)
#define SYR2_LIST(_, C) SYMMETRIC_HEAD(_, C, scalar) X_AND_Y(_) MAT(_, a)
#define SPR2_LIST(_, C) SYMMETRIC_HEAD(_, C, scalar) X_AND_Y(_) _(array, a)
#define GER_LIST(_, C) ORDER(C) M_AND_N(_) _(scalar, alpha) X_AND_Y(_) MAT(_, a)
#define TRIANGULAR_HEAD(_, C) ORDER(C) _(letter, uplo) _(letter, trans) _(letter, diag)
#define TRMV_LIST(_, C) TRIANGULAR_HEAD(_, C) _(integer, n) MAT(_, a) VEC(_, x)
#define TBMV_LIST(_, C) TRIANGULAR_HEAD(_, C) N_AND_K(_) MAT(_, a) VEC(_, x)
#define TPMV_LIST(_, C) TRIANGULAR_HEAD(_, C) _(integer, n) _(array, a) VEC(_, x)
#define MATRIX_SIZE(N, L) (N(m) * N(n))
#define TRIANGLE_SIZE(N, L) (N(n) * N(n) / 2)
#define BAND_SIZE(N, L) (MIN(N(m), N(n)) * (N(kl) + N(ku) + 1))
#define HALF_BAND_SIZE(N, L) (N(n) * (N(k) + 1))

#define MM_TAIL(_, beta_kind) \
    _(scalar, alpha) MAT(_, a) MAT(_, b) _(beta_kind, beta) MAT(_, c)
#define GEMM_LIST(_, C) \
    ORDER(C) _(letter, transa) _(letter, transb) M_AND_N(_) _(integer, k) MM_TAIL(_, scalar)
#define SYMM_LIST(_, C) ORDER(C) _(letter, side) _(letter, uplo) M_AND_N(_) MM_TAIL(_, scalar)
#define RANK_K_HEAD(_, C) ORDER(C) _(letter, uplo) _(letter, trans) N_AND_K(_)
#define SYRK_LIST(_, C) RANK_K_HEAD(_, C) _(scalar, alpha) MAT(_, a) _(scalar, beta) MAT(_, c)
#define HERK_LIST(_, C) RANK_K_HEAD(_, C) _(real, alpha) MAT(_, a) _(real, beta) MAT(_, c)
#define SYR2K_LIST(_, C) RANK_K_HEAD(_, C) MM_TAIL(_, scalar)
#define HER2K_LIST(_, C) RANK_K_HEAD(_, C) MM_TAIL(_, real)
#define TRMM_LIST(_, C)                                                                   \
    ORDER(C) _(letter, side) _(letter, uplo) _(letter, transa) _(letter, diag) M_AND_N(_) \
    _(scalar, alpha) MAT(_, a) MAT(_, b)
#define GEMM_SIZE(N, L) (N(m) * N(n) * N(k))
#define SYMM_SIZE(N, L) (N(m) * N(n) * (L(side) == 'L' ? N(m) : N(n)))
#define TRMM_SIZE(N, L) (SYMM_SIZE(N, L) / 2)
#define SYR2K_SIZE(N, L) (N(n) * N(n) * N(k))
#define SYRK_SIZE(N, L) (SYR2K_SIZE(N, L) / 2)
/* clang-format on */
