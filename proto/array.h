/* Array descriptors: the ways in which a document or a result gives a dense array. */
#pragma once

#include "proto/view.h"

#include <msgpack.h>

enum array_form {
    ARRAY_INLINE, /* {"dtype", "shape", "data"}, or nested lists */
    ARRAY_REF,    /* {"ref"} */
    ARRAY_FD,     /* {"fd": true} */
    ARRAY_FILE,   /* {"file"}, which only hc-submit may act on */
};

/* It points into the value that it was parsed from. */
struct array_spec {
    enum array_form form;
    struct view view;           /* inline: dense. fd: not yet checked against the memory */
    const msgpack_object *data; /* inline: the elements. ref: the name or id. file: the path */
    const msgpack_object *map;  /* the whole descriptor */
};

bool array_parse(const msgpack_object *value, struct array_spec *spec, struct error *error);

/* Checks an inline array's `data` against its view, as array_parse does. */
bool array_check_data(const struct array_spec *spec, struct error *error);

/* Writes an inline array's elements to view_bytes(&spec->view) bytes, aligned for its type. */
bool array_fill(const struct array_spec *spec, void *elements, struct error *error);

/* The checked view that a ref asks for, of an array that is `whole` and has `bytes`. */
bool array_ref_view(const struct array_spec *spec, const struct view *whole, uint64_t bytes,
                    struct view *view, struct error *error);

/* Reads "dtype", "shape" and the optional "order" of a map, as a dense view. */
bool array_parse_layout(const msgpack_object *map, struct view *view, struct error *error);

/* Packs "dtype", "shape" and "order" if the view is dense from 0, else "offset" and "strides". */
void array_pack_layout(msgpack_packer *packer, const struct view *view);
size_t array_layout_fields(const struct view *view);
