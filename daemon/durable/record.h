/*
 * Records: a durable job's document and result, as the store keeps them.
 *
 * The stored document is {"job", "operands"}. "job" is a job document in which each array is a
 * mark for its place in "operands". That has nil for an operand that was left out, and otherwise
 * {"dtype", "shape", "offset", "strides", "same_as", "bytes", "persistent", "by_name", "matrix"},
 * where "matrix" is the shape of the sparse matrix that it is a part of, or nil. A tiny input has
 * its bytes there too, as "literal", since a blob's rows would cost more than its job does.
 *
 * The stored result is the reply to `wait`, with every output as a ref; or, for a job that is not
 * done, what is known of its run, and its "log".
 */
#pragma once

#include "daemon/draft.h"
#include "daemon/store/store.h"

#define RECORD_VERSION 1
#define RECORD_LITERAL_BYTES 512

/* MessagePack in memory that, unlike msgpack_sbuffer alone, remembers running out. */
struct parcel {
    msgpack_packer packer;
    msgpack_sbuffer buffer;
    bool is_incomplete;
};

void parcel_init(struct parcel *parcel);
bool parcel_bytes(const struct parcel *parcel, struct store_bytes *bytes, struct error *error);
void parcel_free(struct parcel *parcel);

/* Gives a queued job's own array the bytes that it starts from. */
bool record_set_literal(struct array *array, const void *bytes, struct error *error);

/* The draft's arrays are persistent, or the job's own. */
void record_pack_document(const struct draft *draft, msgpack_packer *packer);

/* A call's parameters, the same however the client spelt them: that many keys and values. */
size_t record_param_count(const struct call *call);
void record_pack_params(const struct call *call, msgpack_packer *packer);

/* It holds copies, and outlasts the store_job. What could not be read is NULL. */
struct record {
    msgpack_zone *zone;
    const msgpack_object *document, *operands, *result;
    const char *log;
};

/* Close it even if this fails. */
bool record_open(struct record *record, const struct store_job *job, struct error *error);
void record_close(struct record *record);

/*
 * Makes a checked draft of a queued job. Free the draft even if this fails. `persistent`, if not
 * NULL, has its persistent arrays by input; they are otherwise looked up.
 */
bool record_read_draft(const struct record *record, const struct store_job *job,
                       struct array *const *persistent, struct user *user, struct draft *draft,
                       struct error *error);

/* An array that stands for one of a done job's new outputs, without a home yet. */
struct array *record_output(const struct record *record, const struct store_output *output,
                            struct user *user, struct error *error);

/* The id in one of a stored result's outputs, or 0 if it goes by name. */
uint64_t record_output_id(const msgpack_object *output);
