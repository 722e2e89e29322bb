/*
 * The element type of a BLAS program, chosen by the build options DOUBLE and COMPLEX (each 0 or 1).
 * With NARROW, elements are floats that a matrix may store in 16 bits. element.h is the host's side
 * of this file.
 *
 * A complex element is a vector of two reals, so that addition, and scaling by a real, are the
 * plain operators for every type.
 */
#define JOIN(a, b) JOIN_TOKENS(a, b)
#define JOIN_TOKENS(a, b) a##b

#if DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define REAL double
#else
#define REAL float
#endif

typedef REAL real;

#if COMPLEX

typedef JOIN(REAL, 2) element;
#define ELEMENT_ONE ((element)(1, 0))

/* a * b + c */
element element_mad(element a, element b, element c)
{
    c = a.x * b + c;
    return a.y * (element)(-b.y, b.x) + c;
}

element element_mul(element a, element b)
{
    return a.x * b + a.y * (element)(-b.y, b.x);
}

element element_conjugate_if(bool conjugate, element a)
{
    return (element)(a.x, conjugate ? -a.y : a.y);
}

bool element_equals(element a, real b)
{
    return a.x == b && a.y == 0;
}

element element_real_if(bool is_real, element a)
{
    return (element)(a.x, is_real ? 0 : a.y);
}

/* 1 / a, scaled so that the squares neither overflow nor vanish. */
element element_reciprocal(element a)
{
    real size = fmax(fabs(a.x), fabs(a.y));
    element unit = a / size;

    return (element)(unit.x, -unit.y) / (unit.x * unit.x + unit.y * unit.y) / size;
}

#else

typedef real element;
#define ELEMENT_ONE 1

element element_mad(element a, element b, element c)
{
    return a * b + c;
}

element element_mul(element a, element b)
{
    return a * b;
}

element element_conjugate_if(bool conjugate, element a)
{
    return a;
}

bool element_equals(element a, real b)
{
    return a == b;
}

element element_real_if(bool is_real, element a)
{
    return a;
}

element element_reciprocal(element a)
{
    return 1 / a;
}

#endif

/* A factor of 1 changes nothing, whereas a complex product would turn Inf into NaN. */
element element_scale(element factor, element a)
{
    return COMPLEX && element_equals(factor, 1) ? a : element_mul(factor, a);
}

/* Adding to it changes nothing, not even a zero's sign. */
#define EMPTY_SUM ((element)(-(real)0))

/*
 * sum + factor * a, which rounds alike wherever it stands. Left to itself, a compiler fuses one of
 * two products, and not the same in every copy of an unrolled loop.
 */
element element_add_scaled(element sum, element factor, element a)
{
#if COMPLEX
    if (element_equals(factor, 1))
        return sum + a;
    return fma(factor.xx, a, fma(factor.yy, (element)(-a.y, a.x), sum));
#else
    return fma(factor, a, sum);
#endif
}

/* *c = alpha * sum + beta * *c, where a beta of zero never reads *c. */
void element_update(global element *c, element alpha, element sum, element beta)
{
    element product = element_add_scaled(EMPTY_SUM, alpha, sum);

    *c = element_equals(beta, 0) ? product : element_add_scaled(product, beta, *c);
}

enum { ENCODING_PLAIN, ENCODING_FLOAT16, ENCODING_BFLOAT16 };

/*
 * Where a matrix lies in its memory, in elements. If it has a `side`, only that triangle is stored:
 * a factor's other elements are their mirror images, and an output's are left alone.
 */
struct matrix {
    long offset;
    long rows, columns;
    long row_stride, column_stride;
    long conjugate;    /* whether its elements are read conjugated */
    long batch_stride; /* to the next matrix of a batch */
    long diagonal;     /* column - row along the diagonal of the matrix that it is a part of */
    int side;          /* 1 for the upper triangle, -1 for the lower, or 0 */
    short is_hermitian;
    short encoding;
};

long matrix_index(struct matrix matrix, long row, long column)
{
    return matrix.offset + row * matrix.row_stride + column * matrix.column_stride;
}

/* A copy that begins that many elements on. PoCL's work-items share a kernel's own arguments. */
struct matrix matrix_moved(struct matrix matrix, long distance)
{
    matrix.offset += distance;
    return matrix;
}

struct matrix matrix_member(struct matrix batch, long member)
{
    return matrix_moved(batch, member * batch.batch_stride);
}

bool matrix_is_narrow(struct matrix matrix)
{
    return NARROW && matrix.encoding != ENCODING_PLAIN;
}

element matrix_load(global const void *memory, struct matrix matrix, long index)
{
#if NARROW
    if (matrix.encoding == ENCODING_FLOAT16)
        return vload_half(0, (global const half *)((global const ushort *)memory + index));
    if (matrix.encoding == ENCODING_BFLOAT16)
        return as_float((uint)((global const ushort *)memory)[index] << 16);
#endif
    return ((global const element *)memory)[index];
}

/* Rounds to the nearest value, or of two to the even one. */
void matrix_store(global element *memory, struct matrix matrix, long index, element value)
{
#if NARROW
    global ushort *narrow = (global ushort *)memory + index;
    uint bits = as_uint(value);

    if (matrix.encoding == ENCODING_FLOAT16)
        vstore_half_rte(value, 0, (global half *)narrow);
    else if (matrix.encoding == ENCODING_BFLOAT16)
        *narrow = isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    else
#endif
        memory[index] = value;
}

/* An element that is stored. */
element matrix_read(global const element *memory, struct matrix matrix, long row, long column)
{
    return element_conjugate_if(matrix.conjugate,
                                matrix_load(memory, matrix, matrix_index(matrix, row, column)));
}

bool matrix_stores(struct matrix matrix, long row, long column)
{
    return matrix.side * (column - row - matrix.diagonal) >= 0;
}

enum placing { STORED, ON_DIAGONAL, UNSTORED };

/* Where the block of that size lies. A matrix without a side has no diagonal either. */
enum placing matrix_placing(struct matrix matrix, long row, long column, long rows, long columns)
{
    long ahead = column - row - matrix.diagonal;

    if (matrix.side == 0)
        return STORED;
    if (ahead < rows && -ahead < columns)
        return ON_DIAGONAL;
    return (ahead > 0) == (matrix.side > 0) ? STORED : UNSTORED;
}

/* A view in which the elements that are not stored can be read as if they were. */
struct matrix matrix_mirrored(struct matrix matrix)
{
    struct matrix mirror = matrix;

    mirror.offset += matrix.diagonal * (matrix.column_stride - matrix.row_stride);
    mirror.row_stride = matrix.column_stride;
    mirror.column_stride = matrix.row_stride;
    mirror.conjugate = matrix.conjugate != matrix.is_hermitian;
    return mirror;
}

/* The value as it counts at that place: a Hermitian diagonal is real. */
element matrix_tidy(struct matrix matrix, long row, long column, element value)
{
    return element_real_if(matrix.is_hermitian && column - row == matrix.diagonal, value);
}

/* Any element of a factor. */
element matrix_read_any(global const element *memory, struct matrix matrix, long row, long column)
{
    bool is_stored = matrix_stores(matrix, row, column);
    long index = is_stored ? matrix_index(matrix, row, column)
                           : matrix_index(matrix_mirrored(matrix), row, column);
    bool conjugate = matrix.conjugate != (!is_stored && matrix.is_hermitian);

    return matrix_tidy(matrix, row, column,
                       element_conjugate_if(conjugate, matrix_load(memory, matrix, index)));
}

/* The stored columns of one row, counted from some column. */
struct span {
    int begin, end;
};

struct span matrix_span(struct matrix matrix, long row, long column)
{
    long diagonal = row + matrix.diagonal - column;
    long width = row < matrix.rows ? matrix.columns - column : 0;
    struct span span = {
        matrix.side > 0 ? clamp(diagonal, 0L, (long)INT_MAX) : 0,
        clamp(matrix.side < 0 ? min(diagonal + 1, width) : width, 0L, (long)INT_MAX),
    };

    return span;
}
