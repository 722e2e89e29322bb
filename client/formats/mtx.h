/* Matrix Market files as dense arrays. */
#pragma once

#include "client/formats/input.h"

bool mtx_read(struct input *input, struct view *view, struct error *error);

/* The view has two dimensions. */
void mtx_write(FILE *stream, const struct view *view, const void *memory);
