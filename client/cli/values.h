/* MessagePack values made from the words of a command line. They point into those, or a zone. */
#pragma once

#include "proto/error.h"

#include <msgpack.h>

static inline msgpack_object text_value(const char *text, size_t length)
{
    return (msgpack_object){MSGPACK_OBJECT_STR, .via.str = {(uint32_t)length, text}};
}

static inline msgpack_object word_value(const char *word)
{
    return text_value(word, strlen(word));
}

static inline msgpack_object number_value(double number)
{
    return (msgpack_object){MSGPACK_OBJECT_FLOAT64, .via.f64 = number};
}

static inline msgpack_object flag_value(bool flag)
{
    return (msgpack_object){MSGPACK_OBJECT_BOOLEAN, .via.boolean = flag};
}

/* An empty list with room for `count`. */
bool list_new(msgpack_zone *zone, size_t count, msgpack_object *list, struct error *error);

static inline void list_add(msgpack_object *list, msgpack_object item)
{
    list->via.array.ptr[list->via.array.size++] = item;
}

/* Sets a key of a map, which may be nil so far. */
bool map_set(msgpack_zone *zone, msgpack_object *map, msgpack_object key, msgpack_object value,
             struct error *error);

/* Reads a number, and moves past it and any spaces. */
bool text_scan_number(const char **text, double *number);

/* 2, 2j, 1+2j or [1,2], as a number or [re, im]. */
bool scalar_value(msgpack_zone *zone, const char *name, const char *text, msgpack_object *value,
                  struct error *error);

/* The descriptor of @NAME, or of a file. */
bool array_value(msgpack_zone *zone, const char *word, msgpack_object *value, struct error *error);
bool file_value(msgpack_zone *zone, const char *path, msgpack_object *value, struct error *error);
