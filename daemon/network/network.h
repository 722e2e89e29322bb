/*
 * The ways into the daemon: the Unix socket, TCP with or without TLS, and the port for metrics.
 *
 * A Unix client is known by its credentials, and gets a connection at once. A TCP client waits in
 * the lobby until it has shown a token.
 */
#pragma once

#include "daemon/network/listener.h"
#include "daemon/network/lobby.h"
#include "daemon/network/systemd.h"
#include "daemon/network/tokens.h"

struct network {
    struct systemd systemd;
    struct list listeners;
    int lock;                      /* on the Unix socket's path; -1 if that socket is inherited */
    bool has_socket_file;          /* of its own making */
    struct tls_identity *identity; /* NULL for plain TCP */
    size_t descriptor_limit;       /* of the process */
    struct tokens tokens;
    struct lobby lobby;
    struct list scrapes; /* see exporter.h */
};

void network_init(struct server *server, const struct systemd *systemd);

/* Claims every address. No client is served yet, and the Unix socket does not exist. */
bool network_open(struct server *server, struct error *error);

/* Lets clients in, and says so. */
bool network_start(struct server *server, struct error *error);

/* Lets no more in. Harmless when repeated. */
void network_stop(struct server *server);

/* Once the loop has ended. */
void network_free(struct server *server);
