/* Matrix Market files as dense arrays, and those of the coordinate format as sparse ones too. */
#pragma once

#include "client/formats/mtx_parser.h"
#include "client/formats/output.h"

bool mtx_read(struct input *input, struct view *view, struct error *error);

/* The view has two dimensions. */
void mtx_write(struct output *output, const struct view *view, const void *memory);
void mtx_write_sparse(struct output *output, const struct sparse *sparse);

/* Between mtx.c and mtx_sparse.c. */
bool mtx_read_sparse(struct input *input, const struct mtx_header *header, enum dtype dtype,
                     struct error *error);
const char *mtx_field_name(const struct view *view, const void *memory);
void mtx_write_value(FILE *stream, enum dtype dtype, const void *memory, int64_t index);
