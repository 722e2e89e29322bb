/* Documents: one value in a .msgpack or .json file, such as a job or a result. */
#pragma once

#include "client/lib/buffer.h"

bool document_has_extension(const char *path);

/* "-" is standard input. The first byte tells the format. All that is read lives in `zone`. */
bool document_read(const char *path, msgpack_zone *zone, msgpack_object *value,
                   struct error *error);

/* Decodes bytes that are known to be sound, and outlast the value. A NULL zone is an error. */
bool document_decode(const void *bytes, size_t size, msgpack_zone *zone, msgpack_object *value,
                     struct error *error);

/* Whether document_write is likely to succeed. */
bool document_check_output(const char *path, struct error *error);

/* Each writes what is in the buffer, and closes it. The first picks its format by the extension. */
bool document_write(const char *path, struct buffer *buffer, struct error *error);
bool document_write_json(const char *path, struct buffer *buffer, struct error *error);
bool document_print(struct buffer *buffer, struct error *error);

/* A program's text, as a string in UTF-8; or SPIR-V, as binary. It lives in `zone`. */
bool document_read_source(const char *path, msgpack_zone *zone, msgpack_object *source,
                          struct error *error);

/* Prints `count` values that were packed one after another, as a list. */
bool document_print_list(const struct buffer *items, size_t count, struct error *error);
