/* Reaching a daemon over TCP, with or without TLS. */
#pragma once

#include "proto/channel.h"

#define DIAL_CA_VARIABLE "HCD_CA_FILE"

/* Whether the address begins with tcp:// or tls://. */
bool dial_is_url(const char *address);

/* Makes a channel to such an address, on a blocking socket. On failure there is none. */
bool dial(const char *url, struct channel *channel, struct error *error);
