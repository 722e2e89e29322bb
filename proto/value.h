/* Reading decoded MessagePack values, with errors that name the field, and writing new ones. */
#pragma once

#include "proto/view.h"

#include <msgpack.h>

/* "an integer", "a map", and so on. NULL is "nothing". */
const char *value_type_name(const msgpack_object *value);

/* Whether the value is that string. */
bool value_is(const msgpack_object *value, const char *word);

/* The value under `key`. NULL if it is absent or nil, or if `map` is NULL or no map. */
const msgpack_object *value_get(const msgpack_object *map, const char *key);

/* Each of the following fails on NULL or the wrong type, naming the value as `what`. */

/* A map whose keys are distinct strings from `keys`, which ends with NULL. NULL allows any. */
bool value_map(const msgpack_object *value, const char *what, const char *const *keys,
               struct error *error);
bool value_bool(const msgpack_object *value, const char *what, bool *result, struct error *error);
bool value_int(const msgpack_object *value, const char *what, int64_t *result, struct error *error);
bool value_uint(const msgpack_object *value, const char *what, uint64_t *result,
                struct error *error);

/* An integer, a float, or one of the strings "inf", "-inf" and "nan". */
bool value_number(const msgpack_object *value, const char *what, double *result,
                  struct error *error);

/* Printable UTF-8 that fits `size` with its terminator. */
bool value_text(const msgpack_object *value, const char *what, char *text, size_t size,
                struct error *error);

/* The index of a string among `choices`, which ends with NULL. Case does not matter. */
bool value_choice(const msgpack_object *value, const char *what, const char *const *choices,
                  int *result, struct error *error);

/* A list of at most LIMIT_RANK integers, such as a shape. */
bool value_dimensions(const msgpack_object *value, const char *what, int64_t *dimensions, int *rank,
                      struct error *error);

bool value_dtype(const msgpack_object *value, enum dtype *dtype, struct error *error);

/* Reads an error map, however malformed. */
void value_error(const msgpack_object *value, struct error *error);

/* These do not report failure: a channel remembers that it ran out of memory. */
void pack_text(msgpack_packer *packer, const char *text);
void pack_bool(msgpack_packer *packer, bool value);
void pack_bytes(msgpack_packer *packer, const void *bytes, size_t size);
void pack_dimensions(msgpack_packer *packer, const int64_t *dimensions, int rank);
void pack_error(msgpack_packer *packer, const struct error *error);

/* A key and its value. A NULL text is nil. */
void pack_text_field(msgpack_packer *packer, const char *key, const char *text);
void pack_bool_field(msgpack_packer *packer, const char *key, bool value);
void pack_int_field(msgpack_packer *packer, const char *key, int64_t value);
void pack_uint_field(msgpack_packer *packer, const char *key, uint64_t value);
void pack_double_field(msgpack_packer *packer, const char *key, double value);

/* A key, and the value that it has in `map`, or nil. */
void pack_copied_field(msgpack_packer *packer, const msgpack_object *map, const char *key);

/* A key, and the head of the map or list that follows. */
void pack_map_field(msgpack_packer *packer, const char *key, size_t count);
void pack_list_field(msgpack_packer *packer, const char *key, size_t count);
