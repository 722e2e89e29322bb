/* The port for Prometheus: just enough HTTP to answer GET /metrics, once for each connection. */
#pragma once

#include <sys/socket.h>

struct server;

/* A listener_accepted. */
void exporter_accept(struct server *server, int socket, const struct sockaddr *peer);

/* Ends the scrapes that are under way. */
void exporter_close(struct server *server);
