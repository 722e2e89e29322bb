/* An array in hand that may be sparse: from wherever a job or a command names it, to a file. */
#pragma once

#include "client/cli/held.h"
#include "client/formats/sparse.h"

/* A zeroed one holds nothing. Close it also when filling it fails. */
struct item {
    struct held held; /* a dense array, or the bytes of a sparse one in the daemon */
    bool is_sparse;
    struct sparse sparse;
    struct held parts[CSR_PARTS]; /* what `sparse` views, unless that is `held` */
    bool is_borrowed;
};

enum form_wanted { WANT_EITHER, WANT_DENSE, WANT_SPARSE };

struct item_request {
    enum place place;
    enum form_wanted form;
    const enum dtype *text_dtype; /* what text is parsed to, or NULL */
};

/* From an array file, or a document that is one inline array. "-" is standard input. */
bool item_read(struct item *item, struct client *client, const char *path,
               struct item_request request, struct error *error);

/* From any descriptor that a job document may have. */
bool item_load(struct item *item, struct client *client, const msgpack_object *descriptor,
               struct item_request request, struct error *error);

/* By name or id, with or without an @. */
bool item_open(struct item *item, struct client *client, const char *name, struct error *error);

/* An output, which stays the result's. A number is a dense array of rank 0. */
bool item_borrow(struct item *item, struct hcd_result *result, const char *name,
                 struct error *error);

void item_close(struct item *item);

/* The path in a descriptor {"file": PATH}, in PATH_MAX bytes. */
bool item_path(const msgpack_object *descriptor, char *path, struct error *error);

enum dtype item_dtype(const struct item *item);
uint64_t item_bytes(const struct item *item);

/* Replaces its elements, or a sparse one's values, with a copy in that type. */
bool item_convert(struct item *item, struct client *client, enum dtype dtype, enum place place,
                  struct error *error);

/* Makes a sparse one a single array in the daemon, which `held` then is. */
bool item_share(struct item *item, struct client *client, struct error *error);

/* Passes it to a job as an input. */
void item_add(const struct item *item, struct hcd_job *job, const char *name);

/* Lock `held` for the rest. Without data, only the type and the shape are packed. */
bool item_pack(const struct item *item, bool with_data, msgpack_packer *packer,
               struct error *error);
bool item_write(const struct item *item, const char *path, struct error *error);
bool item_print(const struct item *item, const char *name, struct error *error);
