/* TLS 1.3 beneath a channel. It never blocks, even on a blocking socket, and raises no signal. */
#pragma once

#include "proto/channel.h"

/* The first byte that a TLS client sends. No request starts with it. */
#define TLS_FIRST_BYTE 0x16

/* A daemon's certificate and key. */
struct tls_identity;

/* Both files are PEM. The certificate may be followed by its chain. */
struct tls_identity *tls_identity_load(const char *certificate, const char *key,
                                       struct error *error);
void tls_identity_free(struct tls_identity *identity);

/* Each puts TLS beneath a channel that has not been used. The handshake comes next. */
bool tls_accept(struct channel *channel, struct tls_identity *identity, struct error *error);

/* The peer must prove to be `host`, by the certificates in `trusted` or, if NULL, the system's. */
bool tls_connect(struct channel *channel, const char *host, const char *trusted,
                 struct error *error);

/* After CHANNEL_AGAIN, repeat it once the socket is readable, or writable if `wants_room`. */
enum channel_status tls_handshake(struct channel *channel, bool *wants_room, struct error *error);
