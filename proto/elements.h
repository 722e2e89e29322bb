/* A view's elements as one run of bytes, in C order, so that any view can travel in chunks. */
#pragma once

#include "proto/view.h"

/* The same elements, in as few dimensions as may be and in the order in which memory has them. */
struct view elements_in_order(const struct view *view);

/* Each copies `size` bytes of that run from `start`. Both are multiples of the element's size. */
void elements_gather(const struct view *view, const char *memory, uint64_t start, size_t size,
                     char *run);
void elements_scatter(const struct view *view, char *memory, uint64_t start, size_t size,
                      const char *run);
