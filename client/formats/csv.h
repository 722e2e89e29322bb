/*
 * Tables of numbers, as people, R and spreadsheets save them. The two extensions differ only in
 * which separator they suggest.
 *
 * The text is read three times: its start for the layout, all of it for its shape, type and
 * notation, and all again into the array.
 */
#pragma once

#include "client/formats/input.h"
#include "client/formats/output.h"

bool csv_read(struct input *input, struct view *view, struct error *error);
bool tsv_read(struct input *input, struct view *view, struct error *error);

/* The view has two dimensions. */
void csv_write(struct output *output, const struct view *view, const void *memory);
void tsv_write(struct output *output, const struct view *view, const void *memory);
