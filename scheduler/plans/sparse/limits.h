/*
 * The limits of the sparse language, which docs/sparse-language.md states. Programs are compiled on
 * the daemon's loop, and these keep that to milliseconds.
 */
#pragma once

#include "proto/limits.h"

#define HSP_SOURCE_BYTES (64 * KIB)
#define HSP_NAME_BYTES 63
#define HSP_NAMES 512
#define HSP_STATEMENTS 1024
#define HSP_TERMS 8192                /* numbers, names and operations */
#define HSP_IR_VALUES (8 * HSP_TERMS) /* that they come to in the intermediate form */

/* These bound the compiler's recursion. */
#define HSP_NESTING 64 /* of brackets and the like */
#define HSP_HEIGHT 512 /* of an expression's tree, such as a long sum */
#define HSP_INDICES 12 /* that are bound at once */

#define HSP_DEVICES 16
#define HSP_GROUP_ITEMS 1024
