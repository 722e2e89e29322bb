/*
 * What the fuzz targets share.
 *
 * A target is a file targets/NAME.c that defines LLVMFuzzerTestOneInput, with examples of good
 * input in seeds/NAME/. It is found by itself, and may use any part of hcd but the kernels.
 */
#pragma once

#include "proto/error.h"

#include <msgpack.h>
#include <stdint.h>

/* Aborts on a finding, and otherwise returns 0. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Aborts unless a failure has left a code, and a message that is safe to show. */
void fuzz_expect(bool succeeded, const struct error *error);

/* The path of a file that holds the bytes, until the next call. `extension` never changes. */
const char *fuzz_file(const uint8_t *data, size_t size, const char *extension);

/* Reads the bytes as an array file, in its own type and in one that depends on the size. */
void fuzz_array_file(const uint8_t *data, size_t size, const char *extension);

/* Takes a job document through all the checks that come before it gets any memory. */
void fuzz_job(const msgpack_object *job);
