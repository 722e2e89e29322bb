/*
 * The RPC methods: one table, and a handler for each row.
 *
 * A handler that returns false has its error sent. One that returns true has answered the request,
 * or has arranged for that.
 */
#pragma once

#include "daemon/request.h"

typedef bool method_handler(struct request *request, struct error *error);

/* Starts a request that holds its connection. */
void methods_dispatch(struct request *request, const msgpack_object *name);

/* admin.c */
method_handler method_hello, method_ops, method_drain, method_resume, method_tune, method_stop;

/* status.c */
method_handler method_devices, method_status, method_metrics;

/* transfer.c */
method_handler method_lease_read, method_lease_write;

/* tokens.c */
method_handler method_token_create, method_token_list, method_token_revoke;

/* run.c, submit.c, jobs.c and retry.c */
method_handler method_run, method_submit;
method_handler method_wait, method_cancel, method_retry, method_job, method_jobs;

/* arrays.c */
method_handler method_array_create, method_array_name, method_array_info;
method_handler method_array_remove, method_array_list;

/* access.c */
method_handler method_array_read, method_array_write, method_array_acquire, method_array_release;
