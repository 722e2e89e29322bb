/* What MessagePack-RPC puts around a request and around its reply. */
#pragma once

#include "proto/error.h"

#include <msgpack.h>

struct envelope {
    uint64_t msgid; /* 0 if it has none */
    bool is_notification;
    const msgpack_object *method, *params; /* a string, and a list */
};

/* Reads [0, msgid, method, params] or [2, method, params]. Sets `msgid` even if it fails. */
bool envelope_open(struct envelope *envelope, const msgpack_object *root, struct error *error);

/* The msgid of a request of which only the start can be read, or 0. */
uint64_t envelope_peek_msgid(const char *bytes, size_t size);

/* The error and the result come next. */
void envelope_pack_reply(msgpack_packer *packer, uint64_t msgid);
