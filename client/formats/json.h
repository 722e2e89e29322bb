/* JSON text to MessagePack and back. Nothing here shares state between calls. */
#pragma once

#include "proto/error.h"

#include <msgpack.h>
#include <stdio.h>

/*
 * Appends one JSON value to `buffer`. A fault, such as a duplicate key, is ERROR_BAD_FILE and reads
 * "NAME:LINE:COLUMN: cause". Comments, last commas, and Python's NaN and Infinity are read too.
 */
bool json_to_msgpack(const char *name, const char *bytes, size_t size, msgpack_sbuffer *buffer,
                     struct error *error);

/*
 * Prints a value as one line of JSON, with its newline. The caller checks the stream for failure.
 *
 * Non-finite numbers are "inf", "-inf" and "nan". The binary `data` of an inline array is a flat
 * list in its stated order, with complex elements as [re, im]. Other binary data is a list of
 * bytes.
 */
void json_print(FILE *stream, const msgpack_object *value);
