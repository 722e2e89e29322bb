/* NumPy's .npy format: a magic string, a version, a Python dictionary, and the elements. */
#pragma once

#include "client/formats/input.h"

#define NPY_MAGIC "\x93NUMPY"

bool npy_read(struct input *input, struct view *view, struct error *error);
void npy_write(FILE *stream, const struct view *view, const void *memory);
