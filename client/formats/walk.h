/* Visits the elements of a view in C or Fortran order. */
#pragma once

#include "proto/view.h"

struct walk {
    struct view view; /* its last dimension varies fastest */
    int64_t index[LIMIT_RANK];
    int64_t offset;    /* of the current element */
    int64_t remaining; /* counting the current element */
};

static inline struct walk walk_start(const struct view *view, enum array_order order)
{
    return (struct walk){
        .view = order == ORDER_F ? view_transposed(view) : *view,
        .offset = view->offset,
        .remaining = view_count(view),
    };
}

static inline void walk_step(struct walk *walk)
{
    walk->remaining--;
    for (int i = walk->view.rank - 1; i >= 0; i--) {
        walk->offset += walk->view.strides[i];
        if (++walk->index[i] < walk->view.shape[i])
            return;
        walk->offset -= walk->view.strides[i] * walk->view.shape[i];
        walk->index[i] = 0;
    }
}
