/*
 * Plain tables of numbers, separated by commas or tabs.
 *
 * The text is read twice: first for its shape and type, then into the array.
 */
#pragma once

#include "client/formats/input.h"

bool csv_read(struct input *input, struct view *view, struct error *error);
bool tsv_read(struct input *input, struct view *view, struct error *error);

/* The view has two dimensions. */
void csv_write(FILE *stream, const struct view *view, const void *memory);
void tsv_write(FILE *stream, const struct view *view, const void *memory);
