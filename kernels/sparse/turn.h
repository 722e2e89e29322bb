/*
 * Jobs that come with the same new matrix take turns at it, so that the first does the work and
 * the others find it on the shelf. Jobs with other matrices do not wait.
 */
#pragma once

#include "kernels/sparse/csr.h"
#include "proto/list.h"

struct turn {
    struct csr_key key;
    struct list link;
};

/* Only aside. The turn stays in place until it ends. */
void turn_take(struct turn *turn, const struct csr_source *source);
void turn_end(struct turn *turn);
