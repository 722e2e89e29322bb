#include "kernels/blas/gpu/basis.h"

#include <math.h>
#include <pthread.h>
#include <stdint.h>

/* The largest that fit a byte and share no factor. Their product is about 2^125.4. */
static const unsigned values[MODULI] = {256, 255, 253, 251, 247, 241, 239, 233,
                                        229, 227, 223, 217, 211, 199, 197, 193};

static struct basis basis;

static void limbs_multiply(cl_double limbs[LIMBS], unsigned factor)
{
    uint64_t carry = 0;

    for (int i = 0; i < LIMBS; i++, carry >>= 32) {
        carry += (uint64_t)limbs[i] * factor;
        limbs[i] = (uint32_t)carry;
    }
}

/* The multiple of all other moduli that leaves 1. */
static void find_unit(struct modulus *modulus)
{
    unsigned residue = 1, inverse = 1;

    modulus->unit[0] = 1;
    for (int i = 0; i < MODULI; i++) {
        if (values[i] == modulus->value)
            continue;
        limbs_multiply(modulus->unit, values[i]);
        residue = residue * values[i] % modulus->value;
    }
    while (residue * inverse % modulus->value != 1)
        inverse++;
    limbs_multiply(modulus->unit, inverse);
}

static struct modulus modulus_of(unsigned value)
{
    struct modulus modulus = {
        .value = value,
        .bias = value - (UINT64_C(1) << 63) % value,
        .inverse = nextafterf(0x1p127F / (float)value, INFINITY),
        .reciprocal = ((UINT64_C(1) << 39) + value - 1) / value,
    };

    for (int i = 0; i < 8; i++)
        modulus.byte_weights[i / 4] |= (UINT64_C(1) << 8 * i) % value << i % 4 * 8;
    find_unit(&modulus);
    return modulus;
}

static void make_basis(void)
{
    basis.product[0] = 1;
    for (int i = 0; i < MODULI; i++) {
        basis.moduli[i] = modulus_of(values[i]);
        limbs_multiply(basis.product, values[i]);
    }
}

const struct basis *basis_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, make_basis);
    return &basis;
}
