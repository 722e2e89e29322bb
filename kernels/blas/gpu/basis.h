/* The moduli of residues.cl, with the constants that take integers to their residues and back. */
#pragma once

#include <CL/cl.h>

#define MODULI 16
#define LIMBS 4

/* As in residues.cl. */
struct modulus {
    cl_uint value, byte_weights[2], bias;
    cl_float inverse;
    cl_uint reciprocal;
    cl_double unit[LIMBS];
};

struct basis {
    struct modulus moduli[MODULI];
    cl_double product[LIMBS];
};

const struct basis *basis_get(void);
