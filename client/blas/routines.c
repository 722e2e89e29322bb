#include "client/blas/routines.h"

#include <stddef.h>

/* clang-format off */
#define VECTOR(name, use) {name, LAYOUT_VECTOR, "nn", use, FLIP_NEVER}
#define SQUARE(name, layout, use) {name, layout, "nn", use, FLIP_NEVER}
#define MATRIX(name, shape, use, flip) {name, LAYOUT_MATRIX, shape, use, flip}
#define SIDE_TRIANGLE {"a", LAYOUT_TRIANGLE, "ss", USE_READ, FLIP_NEVER}

#define SINGLE(op, x) {op, 1, {VECTOR("x", x)}, .needs_positive_increment = true}
#define PAIR(op, x, y) {op, 1, .roles = {VECTOR("x", x), VECTOR("y", y)}}

#define GENERAL_MV(op, layout)                                       \
    {op, 2, .roles = {{"a", layout, "mn", USE_READ, FLIP_NEVER},     \
                      {"x", LAYOUT_VECTOR, "nm", USE_READ, FLIP_TRANS}, \
                      {"y", LAYOUT_VECTOR, "mn", USE_SCALED, FLIP_TRANS}}}
#define SYMMETRIC_MV(op, a, layout) \
    {op, 2, .roles = {SQUARE(a, layout, USE_READ), VECTOR("x", USE_READ), VECTOR("y", USE_SCALED)}}
#define TRIANGULAR_MV(op, a, layout) \
    {op, 2, .roles = {SQUARE(a, layout, USE_READ), VECTOR("x", USE_UPDATE)}}
#define OUTER(op)                                                                               \
    {op, 2, .roles = {{"x", LAYOUT_VECTOR, "mm", USE_READ, FLIP_NEVER}, VECTOR("y", USE_READ), \
                      MATRIX("a", "mn", USE_UPDATE, FLIP_NEVER)}}
#define RANK_1(op, a, layout) \
    {op, 2, .roles = {VECTOR("x", USE_READ), SQUARE(a, layout, USE_UPDATE)}}
#define RANK_2(op, a, layout) \
    {op, 2, .roles = {VECTOR("x", USE_READ), VECTOR("y", USE_READ), SQUARE(a, layout, USE_UPDATE)}}

#define SYMMETRIC_MM(op)                                                    \
    {op, 3, .roles = {SIDE_TRIANGLE, MATRIX("b", "mn", USE_READ, FLIP_NEVER), \
                      MATRIX("c", "mn", USE_SCALED, FLIP_NEVER)}}
#define TRIANGULAR_MM(op) \
    {op, 3, .roles = {SIDE_TRIANGLE, MATRIX("b", "mn", USE_UPDATE, FLIP_NEVER)}}
#define RANK_K(op, trans)                                                                        \
    {op, 3, {MATRIX("a", "nk", USE_READ, FLIP_TRANS), SQUARE("c", LAYOUT_TRIANGLE, USE_SCALED)}, \
     .complex_trans = trans}
#define RANK_2K(op, trans)                                                                     \
    {op, 3, {MATRIX("a", "nk", USE_READ, FLIP_TRANS), MATRIX("b", "nk", USE_READ, FLIP_TRANS), \
             SQUARE("c", LAYOUT_TRIANGLE, USE_SCALED)}, .complex_trans = trans}
/* clang-format on */

const struct routine routines[ROUTINE_COUNT] = {
    [ROTG] = {.op = NULL},
    [ROTMG] = {.op = NULL},
    [ROT] = PAIR("rot", USE_UPDATE, USE_UPDATE),
    [ROTM] = PAIR("rotm", USE_UPDATE, USE_UPDATE),
    [SWAP] = PAIR("swap", USE_UPDATE, USE_UPDATE),
    [SCAL] = SINGLE("scal", USE_UPDATE),
    [REAL_SCAL] = SINGLE("scal", USE_UPDATE),
    [COPY] = PAIR("copy", USE_READ, USE_WRITE),
    [AXPY] = PAIR("axpy", USE_READ, USE_UPDATE),
    [DOT] = PAIR("dot", USE_READ, USE_READ),
    [DOTU] = PAIR("dotu", USE_READ, USE_READ),
    [DOTC] = PAIR("dotc", USE_READ, USE_READ),
    [DSDOT] = PAIR("dsdot", USE_READ, USE_READ),
    [SDSDOT] = PAIR("sdsdot", USE_READ, USE_READ),
    [NRM2] = SINGLE("nrm2", USE_READ),
    [ASUM] = SINGLE("asum", USE_READ),
    [IAMAX] = SINGLE("iamax", USE_READ),

    [GEMV] = GENERAL_MV("gemv", LAYOUT_MATRIX),
    [GBMV] = GENERAL_MV("gbmv", LAYOUT_BAND),
    [SYMV] = SYMMETRIC_MV("symv", "a", LAYOUT_TRIANGLE),
    [SBMV] = SYMMETRIC_MV("sbmv", "a", LAYOUT_HALF_BAND),
    [SPMV] = SYMMETRIC_MV("spmv", "ap", LAYOUT_PACKED),
    [HEMV] = SYMMETRIC_MV("hemv", "a", LAYOUT_TRIANGLE),
    [HBMV] = SYMMETRIC_MV("hbmv", "a", LAYOUT_HALF_BAND),
    [HPMV] = SYMMETRIC_MV("hpmv", "ap", LAYOUT_PACKED),
    [TRMV] = TRIANGULAR_MV("trmv", "a", LAYOUT_TRIANGLE),
    [TBMV] = TRIANGULAR_MV("tbmv", "a", LAYOUT_HALF_BAND),
    [TPMV] = TRIANGULAR_MV("tpmv", "ap", LAYOUT_PACKED),
    [TRSV] = TRIANGULAR_MV("trsv", "a", LAYOUT_TRIANGLE),
    [TBSV] = TRIANGULAR_MV("tbsv", "a", LAYOUT_HALF_BAND),
    [TPSV] = TRIANGULAR_MV("tpsv", "ap", LAYOUT_PACKED),
    [GER] = OUTER("ger"),
    [GERU] = OUTER("geru"),
    [GERC] = OUTER("gerc"),
    [SYR] = RANK_1("syr", "a", LAYOUT_TRIANGLE),
    [SPR] = RANK_1("spr", "ap", LAYOUT_PACKED),
    [HER] = RANK_1("her", "a", LAYOUT_TRIANGLE),
    [HPR] = RANK_1("hpr", "ap", LAYOUT_PACKED),
    [SYR2] = RANK_2("syr2", "a", LAYOUT_TRIANGLE),
    [SPR2] = RANK_2("spr2", "ap", LAYOUT_PACKED),
    [HER2] = RANK_2("her2", "a", LAYOUT_TRIANGLE),
    [HPR2] = RANK_2("hpr2", "ap", LAYOUT_PACKED),

    [GEMM] = {"gemm", 3,
              .roles = {MATRIX("a", "mk", USE_READ, FLIP_TRANSA),
                        MATRIX("b", "kn", USE_READ, FLIP_TRANSB),
                        MATRIX("c", "mn", USE_SCALED, FLIP_NEVER)}},
    [SYMM] = SYMMETRIC_MM("symm"),
    [HEMM] = SYMMETRIC_MM("hemm"),
    [SYRK] = RANK_K("syrk", 'T'),
    [HERK] = RANK_K("herk", 'C'),
    [SYR2K] = RANK_2K("syr2k", 'T'),
    [HER2K] = RANK_2K("her2k", 'C'),
    [TRMM] = TRIANGULAR_MM("trmm"),
    [TRSM] = TRIANGULAR_MM("trsm"),
};
