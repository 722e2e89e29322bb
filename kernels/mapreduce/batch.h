/* Batches: pairs on the device, and their ways to and from runs. */
#pragma once

#include "kernels/mapreduce/session.h"

struct batch {
    cl_mem memory;
    struct hcd_layout layout;
    struct hcd_amount amount;
    uint64_t largest; /* as in a run */
};

/* Keys `begin` to `end` of a run, with their values. */
struct stretch {
    const struct run *run;
    uint64_t begin, end;
};

/* Bytes of a batch with that amount, short of its padding. A width is 0 where sizes vary. */
uint64_t batch_bytes(struct hcd_amount amount, uint32_t key_width, uint32_t value_width);

/* Gives the batch memory with room for its amount. */
bool batch_place(struct session *session, struct batch *batch, struct depot *depot,
                 uint32_t value_width, struct error *error);

/* As much from `begin` as is within the limits, and at least one key. */
struct stretch stretch_within(const struct run *run, uint64_t begin, uint64_t bytes, uint64_t keys);

/* Joins the stretches in the raw batch. A grouped run can give only one. */
bool batch_upload(struct session *session, struct batch *batch, const struct stretch *stretches,
                  size_t count, struct error *error);

/* Appends to the run. */
bool batch_download(struct session *session, const struct batch *batch, struct run *run,
                    struct error *error);
