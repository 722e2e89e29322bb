/* Every operation, with its arguments. A row's operands are in the order of reference BLAS. */
#include "proto/ops/ops.h"

const char *const precision_names[] = {
    [PRECISION_AUTO] = "auto", [PRECISION_IEEE] = "ieee", [PRECISION_FAST] = "fast", NULL};

/* A table reads best by rows. */
/* clang-format off */

/* Parameters */

#define FIELD(name, kind, field) name, kind, offsetof(struct params, field)
#define SCALAR(field, value) FIELD(#field, PARAM_SCALAR, field), .default_scalar = (value)
#define CHOICE(name, field, ...) \
    FIELD(name, PARAM_CHOICE, field), .choices = (const char *const[]){__VA_ARGS__, NULL}
#define FLAG(field) FIELD(#field, PARAM_FLAG, field)
#define SIZE(field) FIELD(#field, PARAM_SIZE, field)
#define REALS(field, number) FIELD(#field, PARAM_REALS, field), .count = (number)
#define REQUIRED .is_required = true

static const struct param_spec
    alpha = {SCALAR(alpha, 1), .help = "the factor of the product"},
    beta = {SCALAR(beta, 0), .help = "the factor of the old result, which is not read if this is 0"},
    trans = {CHOICE("trans", transa, "N", "T", "C"),
             .help = "the matrix as it is, transposed, or conjugated and transposed"},
    transa = {CHOICE("transa", transa, "N", "T", "C"),
              .help = "a as it is, transposed, or conjugated and transposed"},
    transb = {CHOICE("transb", transb, "N", "T", "C"),
              .help = "b as it is, transposed, or conjugated and transposed"},
    uplo = {CHOICE("uplo", uplo, "U", "L"), REQUIRED,
            .help = "whether the upper or the lower triangle is stored"},
    side = {CHOICE("side", side, "L", "R"), .help = "whether a stands to the left or right of b"},
    diag = {CHOICE("diag", diag, "N", "U"), .help = "U takes the diagonal for ones, unread"},
    precision = {FIELD("precision", PARAM_CHOICE, precision), .choices = precision_names,
                 .help = "the fastest accurate path, only plain multiply-adds, or also TF32"},
    kl = {SIZE(kl), REQUIRED, .help = "the diagonals below the main one"},
    ku = {SIZE(ku), REQUIRED, .help = "the diagonals above the main one"},
    k = {SIZE(k), .help = "the diagonals beside the main one; if left out, all that a has"},
    m = {SIZE(m), .help = "the matrix's rows; if left out, as the vectors say, or else square"},
    c = {REALS(c, 1), REQUIRED, .help = "the cosine"},
    s = {REALS(s, 1), REQUIRED, .help = "the sine"},
    sb = {REALS(sb, 1), .help = "what the sum starts from"},
    param = {REALS(param, ROTM_PARAM_COUNT), REQUIRED,
             .help = "[flag, h11, h21, h12, h22], as rotmg gives it"},
    conjugate = {FLAG(conjugate), .help = "conjugate complex elements too"},
    in_place = {FLAG(in_place), .help = "write the result over a, as passing a for b does"};

#define PARAMS(...) .params = (const struct param_spec *const[]){__VA_ARGS__, NULL}
#define NO_PARAMS .params = (const struct param_spec *const[]){NULL}

/* Operands */

#define IN(name, axes, help) {name, help, false, axes, false}
#define OUT(name, axes, help) {name, help, true, axes, false}
#define OPERANDS(...) \
    .operands = {__VA_ARGS__}, \
    .operand_count = sizeof((struct operand_spec[]){__VA_ARGS__}) / sizeof(struct operand_spec)

#define X IN("x", "n", "a vector")
#define Y IN("y", "n", "a vector")
#define NEW_X OUT("x", "n", "a vector, which is updated")
#define NEW_Y OUT("y", "n", "a vector, which is updated")
#define VALUE {"value", "the result, a number", true, "", true}
#define RESULT(name, axes) OUT(name, axes, "the result; may be left out if beta is 0")

/* The matrix of a level-2 operation, as IN or OUT, by its storage. */
#define FULL(role) role("a", "", "the matrix")
#define BAND(role) role("a", "", "the band: a row for each diagonal, from the highest")
#define PACKED(role) role("ap", "", "the triangle, packed by columns")

/* Types */

#define TYPE(name) (1U << DTYPE_##name)
#define REAL (TYPE(FLOAT32) | TYPE(FLOAT64))
#define FLOATING (REAL | TYPE(COMPLEX64) | TYPE(COMPLEX128))
#define HALF (TYPE(FLOAT16) | TYPE(BFLOAT16))
#define ANY (~0U)

/* Families */

#define FAMILY(name, letters, types) .family = FAMILY_##name, .axes = (letters), .dtypes = (types)
#define ARITHMETIC(name, letters, types) FAMILY(name, letters, types), .computes = true
#define FORM(shape, kept) .structure = STRUCTURE_##shape, .storage = STORAGE_##kept

#define MOVE(...) FAMILY(MAP, "n", FLOATING), OPERANDS(__VA_ARGS__), NO_PARAMS
#define MAP(types, ...) ARITHMETIC(MAP, "n", types), OPERANDS(__VA_ARGS__)
#define REDUCE(types, ...) ARITHMETIC(REDUCE, "n", types), OPERANDS(__VA_ARGS__, VALUE)
#define GEMV(types, shape, kept) \
    ARITHMETIC(GEMV, "mn", types), FORM(shape, kept), OPERANDS(kept(IN), X, RESULT("y", "m"))
#define TRIANGULAR_VECTOR(name, kept) \
    ARITHMETIC(name, "n", FLOATING), FORM(TRIANGULAR, kept), OPERANDS(kept(IN), NEW_X)
#define GER(types) \
    ARITHMETIC(GER, "mn", types), OPERANDS(IN("x", "m", "a vector"), Y, FULL(OUT)), PARAMS(&alpha)
#define SYR(types, shape, kept, ...) \
    ARITHMETIC(GER, "n", types), FORM(shape, kept), OPERANDS(__VA_ARGS__, kept(OUT)), \
    PARAMS(&uplo, &alpha)
#define GEMM(name, batch) \
    ARITHMETIC(name, "mnk" batch, FLOATING | HALF), \
    OPERANDS(IN("a", batch "mk", "the left factor"), IN("b", batch "kn", "the right factor"), \
             RESULT("c", batch "mn")), \
    PARAMS(&alpha, &beta, &transa, &transb, &precision)
#define SYMM(shape) \
    ARITHMETIC(SYMM, "mn", FLOATING), FORM(shape, FULL), \
    OPERANDS(IN("a", "", "the square factor"), IN("b", "mn", "the other factor"), \
             RESULT("c", "mn")), \
    PARAMS(&side, &uplo, &alpha, &beta, &precision)
#define FACTOR(name) IN(name, "nk", "a factor")
#define SYRK(shape, ...) \
    ARITHMETIC(SYRK, "nk", FLOATING), FORM(shape, FULL), \
    OPERANDS(__VA_ARGS__, OUT("c", "", "the result; if it is left out, both triangles are filled")), \
    PARAMS(&uplo, &trans, &alpha, &beta, &precision)
#define TRIANGULAR_MATRIX(name) \
    ARITHMETIC(name, "mn", FLOATING), FORM(TRIANGULAR, FULL), \
    OPERANDS(IN("a", "", "the triangle"), OUT("b", "mn", "a matrix, which is updated")), \
    PARAMS(&side, &uplo, &transa, &diag, &alpha, &precision)

const struct op op_table[OP_COUNT] = {
    [OP_TRANSPOSE] = {"transpose", "b is a with rows and columns exchanged, for elements of any type",
        FAMILY(TRANSPOSE, "mn", ANY), PARAMS(&conjugate, &in_place),
        OPERANDS(IN("a", "mn", "the matrix"), OUT("b", "nm", "the result; may be left out"))},

    [OP_SWAP] = {"swap", "exchanges x and y", MOVE(NEW_X, NEW_Y)},
    [OP_COPY] = {"copy", "y = x", MOVE(X, OUT("y", "n", "the result; may be left out"))},
    [OP_SCAL] = {"scal", "x = alpha * x", MAP(FLOATING, NEW_X), PARAMS(&alpha)},
    [OP_AXPY] = {"axpy", "y = alpha * x + y", MAP(FLOATING, X, NEW_Y), PARAMS(&alpha)},
    [OP_ROT] = {"rot", "plane rotation: (x, y) = (c * x + s * y, c * y - s * x)",
        MAP(FLOATING, NEW_X, NEW_Y), PARAMS(&c, &s)},
    [OP_ROTM] = {"rotm", "modified rotation: (x, y) = (h11 * x + h12 * y, h21 * x + h22 * y)",
        MAP(REAL, NEW_X, NEW_Y), PARAMS(&param)},

    [OP_DOT] = {"dot", "the sum of x * y",
        REDUCE(REAL, X, Y), NO_PARAMS, .for_complex = "dotu or dotc"},
    [OP_DOTU] = {"dotu", "the sum of x * y", REDUCE(FLOATING, X, Y), NO_PARAMS},
    [OP_DOTC] = {"dotc", "the sum of conjugated x * y",
        REDUCE(FLOATING, X, Y), NO_PARAMS, .conjugates = true},
    [OP_DSDOT] = {"dsdot", "the sum of x * y, in float64", REDUCE(TYPE(FLOAT32), X, Y), NO_PARAMS},
    [OP_SDSDOT] = {"sdsdot", "sb plus the sum of x * y, in float64 and then rounded",
        REDUCE(TYPE(FLOAT32), X, Y), PARAMS(&sb)},
    [OP_NRM2] = {"nrm2", "the Euclidean norm of x", REDUCE(FLOATING, X), NO_PARAMS},
    [OP_ASUM] = {"asum", "the sum of |re| + |im| over x", REDUCE(FLOATING, X), NO_PARAMS},
    [OP_IAMAX] = {"iamax", "the first index, from 0, of the largest |re| + |im| in x; -1 if empty",
        REDUCE(FLOATING, X), NO_PARAMS},

    [OP_GEMV] = {"gemv", "matrix times vector: y = alpha * a * x + beta * y",
        GEMV(FLOATING, GENERAL, FULL), PARAMS(&trans, &alpha, &beta)},
    [OP_GBMV] = {"gbmv", "gemv for a band",
        GEMV(FLOATING, GENERAL, BAND), PARAMS(&trans, &m, &kl, &ku, &alpha, &beta)},
    [OP_SYMV] = {"symv", "gemv for a real symmetric matrix",
        GEMV(REAL, SYMMETRIC, FULL), PARAMS(&uplo, &alpha, &beta), .for_complex = "hemv"},
    [OP_SBMV] = {"sbmv", "gemv for a real symmetric band",
        GEMV(REAL, SYMMETRIC, BAND), PARAMS(&uplo, &k, &alpha, &beta), .for_complex = "hbmv"},
    [OP_SPMV] = {"spmv", "gemv for a packed real symmetric matrix",
        GEMV(REAL, SYMMETRIC, PACKED), PARAMS(&uplo, &alpha, &beta), .for_complex = "hpmv"},
    [OP_HEMV] = {"hemv", "gemv for a Hermitian matrix",
        GEMV(FLOATING, HERMITIAN, FULL), PARAMS(&uplo, &alpha, &beta)},
    [OP_HBMV] = {"hbmv", "gemv for a Hermitian band",
        GEMV(FLOATING, HERMITIAN, BAND), PARAMS(&uplo, &k, &alpha, &beta)},
    [OP_HPMV] = {"hpmv", "gemv for a packed Hermitian matrix",
        GEMV(FLOATING, HERMITIAN, PACKED), PARAMS(&uplo, &alpha, &beta)},

    [OP_TRMV] = {"trmv", "triangle times vector: x = a * x",
        TRIANGULAR_VECTOR(TRMV, FULL), PARAMS(&uplo, &trans, &diag)},
    [OP_TBMV] = {"tbmv", "trmv for a band",
        TRIANGULAR_VECTOR(TRMV, BAND), PARAMS(&uplo, &trans, &diag, &k)},
    [OP_TPMV] = {"tpmv", "trmv for a packed triangle",
        TRIANGULAR_VECTOR(TRMV, PACKED), PARAMS(&uplo, &trans, &diag)},
    [OP_TRSV] = {"trsv", "solves a triangular system: x = inverse(a) * x",
        TRIANGULAR_VECTOR(TRSV, FULL), PARAMS(&uplo, &trans, &diag)},
    [OP_TBSV] = {"tbsv", "trsv for a band",
        TRIANGULAR_VECTOR(TRSV, BAND), PARAMS(&uplo, &trans, &diag, &k)},
    [OP_TPSV] = {"tpsv", "trsv for a packed triangle",
        TRIANGULAR_VECTOR(TRSV, PACKED), PARAMS(&uplo, &trans, &diag)},

    [OP_GER] = {"ger", "a = alpha * x * y^T + a", GER(REAL), .for_complex = "geru or gerc"},
    [OP_GERU] = {"geru", "a = alpha * x * y^T + a", GER(FLOATING)},
    [OP_GERC] = {"gerc", "a = alpha * x * y^H + a", GER(FLOATING), .conjugates = true},
    [OP_SYR] = {"syr", "a = alpha * x * x^T + a",
        SYR(REAL, SYMMETRIC, FULL, X), .for_complex = "her"},
    [OP_SPR] = {"spr", "syr for a packed real matrix",
        SYR(REAL, SYMMETRIC, PACKED, X), .for_complex = "hpr"},
    [OP_HER] = {"her", "a = alpha * x * x^H + a, with a real alpha",
        SYR(FLOATING, HERMITIAN, FULL, X)},
    [OP_HPR] = {"hpr", "her for a packed matrix", SYR(FLOATING, HERMITIAN, PACKED, X)},
    [OP_SYR2] = {"syr2", "a = alpha * (x * y^T + y * x^T) + a",
        SYR(REAL, SYMMETRIC, FULL, X, Y), .for_complex = "her2"},
    [OP_SPR2] = {"spr2", "syr2 for a packed real matrix",
        SYR(REAL, SYMMETRIC, PACKED, X, Y), .for_complex = "hpr2"},
    [OP_HER2] = {"her2", "a = alpha * x * y^H + conjugated alpha * y * x^H + a",
        SYR(FLOATING, HERMITIAN, FULL, X, Y)},
    [OP_HPR2] = {"hpr2", "her2 for a packed matrix", SYR(FLOATING, HERMITIAN, PACKED, X, Y)},

    [OP_GEMM] = {"gemm", "matrix product: c = alpha * a * b + beta * c", GEMM(GEMM, "")},
    [OP_GEMM_BATCHED] = {"gemm_batched", "gemm along a first dimension; all share a plain matrix",
        GEMM(BATCH, "l")},
    [OP_SYMM] = {"symm", "gemm for a symmetric a, on either side of b", SYMM(SYMMETRIC)},
    [OP_HEMM] = {"hemm", "gemm for a Hermitian a, on either side of b", SYMM(HERMITIAN)},
    [OP_SYRK] = {"syrk", "c = alpha * a * a^T + beta * c, in one triangle",
        SYRK(SYMMETRIC, FACTOR("a"))},
    [OP_HERK] = {"herk", "c = alpha * a * a^H + beta * c, in one triangle, with real alpha and beta",
        SYRK(HERMITIAN, FACTOR("a"))},
    [OP_SYR2K] = {"syr2k", "c = alpha * (a * b^T + b * a^T) + beta * c, in one triangle",
        SYRK(SYMMETRIC, FACTOR("a"), FACTOR("b"))},
    [OP_HER2K] = {"her2k", "c = alpha * a * b^H + conjugated alpha * b * a^H + beta * c, in one triangle",
        SYRK(HERMITIAN, FACTOR("a"), FACTOR("b"))},
    [OP_TRMM] = {"trmm", "triangle times matrix: b = alpha * a * b, or b * a",
        TRIANGULAR_MATRIX(TRMM)},
    [OP_TRSM] = {"trsm", "solves triangular systems: b = alpha * inverse(a) * b, or b * inverse(a)",
        TRIANGULAR_MATRIX(TRSM)},
};

/* clang-format on */
