/* What is said of a job: its result, and its description for `job` and `jobs`. */
#pragma once

#include "daemon/job.h"
#include "daemon/store/store.h"
#include "proto/channel.h"

/* Lists the new arrays of a volatile job that is done, as its connection's. */
bool result_publish(struct job *job, struct error *error);

/* Answers with the result of a volatile job that is done. Only its own `run` gets the outputs. */
void result_reply(const struct job *job, struct request *request);

/* A durable job's result for the store: every output is a ref, and `explain` is always there. */
void result_pack_stored(const struct job *job, bool is_done, msgpack_packer *packer);

/* Packs a mapped array as an inline one, which is held until it is sent. */
void result_pack_inline(struct channel *channel, struct array *array, const struct view *view);

void result_describe(const struct job *job, bool with_explain, msgpack_packer *packer);
void result_describe_stored(struct server *server, const struct store_job *job, bool with_explain,
                            msgpack_packer *packer);

enum job_state result_stored_state(const struct store_job *job);
