/*
 * The element type of a BLAS program, chosen by the build options DOUBLE and COMPLEX (each 0 or 1).
 * element.h is the host's side of this file.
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

#endif

/* A factor of 1 changes nothing, whereas a complex product would turn Inf into NaN. */
element element_scale(element factor, element a)
{
    return element_equals(factor, 1) ? a : element_mul(factor, a);
}

/* *c = alpha * sum + beta * *c, where a beta of zero never reads *c. */
void element_update(global element *c, element alpha, element sum, element beta)
{
    element product = element_scale(alpha, sum);

    *c = element_equals(beta, 0) ? product : product + element_scale(beta, *c);
}

/* Where a matrix lies in its memory, in elements. */
struct matrix {
    long offset;
    long rows, columns;
    long row_stride, column_stride;
    long conjugate; /* whether its elements are read conjugated */
};

long matrix_index(struct matrix matrix, long row, long column)
{
    return matrix.offset + row * matrix.row_stride + column * matrix.column_stride;
}

element matrix_read(global const element *memory, struct matrix matrix, long row, long column)
{
    return element_conjugate_if(matrix.conjugate, memory[matrix_index(matrix, row, column)]);
}
