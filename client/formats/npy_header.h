/* The Python dictionary that describes the array in a .npy file. */
#pragma once

#include "proto/view.h"

struct npy_header {
    struct view view; /* dense */
    bool big_endian;
};

/* `text` has a terminator after its `length` bytes. On failure, `*fault` indexes the cause. */
bool npy_header_parse(const char *text, size_t length, struct npy_header *header, size_t *fault,
                      struct error *error);

/* Appends the dictionary of an array that is stored in `order` to a terminated string. */
void npy_header_append(char *text, size_t size, const struct view *view, enum array_order order);
