/*
 * The algebra of cutting a triangle or a band: what is done for one block of its diagonal.
 *
 * A block's work is a few steps: the operation itself on the block, and general products with the
 * panels beside it. A band or packed matrix is only ever read by its stored columns, so that it
 * streams through a device once.
 */
#pragma once

#include "scheduler/plans/plan.h"

#define STEP_STAGES 4

/* Whether the blocks must be taken from the last to the first. */
bool steps_go_backwards(const struct call *call);

/* A block's step at one of the stages, which run in order. False if there is none. */
bool steps_make(const struct step *whole, struct range block, int stage, struct step *step);

/* The operation itself on a block. For a general band, on all that lies in the block's rows. */
struct step steps_diagonal(const struct step *whole, struct range block);

/* The operation that the panels go to, without operands. */
struct call steps_general_call(const struct call *call);
