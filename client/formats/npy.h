/* NumPy's .npy format: a magic string, a version, a Python dictionary, and the elements. */
#pragma once

#include "client/formats/input.h"
#include "client/formats/output.h"

#define NPY_MAGIC "\x93NUMPY"

bool npy_read(struct input *input, struct view *view, struct error *error);
void npy_write(struct output *output, const struct view *view, const void *memory);

/* What comes before the elements, with that dictionary. */
void npy_write_header(FILE *stream, const char *text);
