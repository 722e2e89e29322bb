/*
 * Seeded random calls of every operation, and a plain reference for checked calls.
 *
 * The reference computes exactly, modulo a prime, so no order of summation changes a result and any
 * triangle can be solved. An element is a pair of residues, whatever its type says.
 */
#pragma once

#include "proto/op.h"

struct number {
    int32_t re, im;
};

/* What an element holds that must not be used. Reading it fails the test. */
#define NUMBER_POISON ((struct number){-1, -1})

/* Uniform in [0, bound). */
int64_t rig_below(uint64_t *seed, int64_t bound);

struct number rig_number(uint64_t *seed, enum dtype dtype);

/*
 * An unchecked, valid call with sizes up to `largest`. Operand i lies in array i + 1, or is left
 * out, or is an input in the output's array.
 */
struct call rig_call(uint64_t *seed, enum op_id id, int64_t largest);

/* The index of a view's nth element, counting with the last dimension fastest. */
int64_t rig_index(const struct view *view, int64_t nth);

/* Reads all inputs before it writes. `start` is where a reduction's x begins in its job. */
void rig_compute(const struct call *call, struct number *const *memory, int64_t start);
