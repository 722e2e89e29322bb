/* TCP addresses, as both ends read them. */
#pragma once

#include "proto/error.h"
#include "proto/text.h"

#include <netdb.h>

struct inet_place {
    char host[256]; /* a name or an address, without brackets */
    char port[6];
};

/* Reads "host:port" or "[IPv6]:port". */
bool inet_parse(const char *text, struct inet_place *place, struct error *error);

/* May block. The list is for freeaddrinfo. */
bool inet_resolve(const struct inet_place *place, struct addrinfo **list, struct error *error);

bool inet_is_loopback(const struct sockaddr *address);

/* "127.0.0.1:7878", or "[::1]:7878". */
struct phrase inet_text(const struct sockaddr *address);

/* Has a connected socket send small messages at once, and notice a peer that has vanished. */
void inet_tune(int socket);
