#include "daemon/network/network.h"

#include "daemon/connection.h"
#include "daemon/log.h"
#include "daemon/network/exporter.h"
#include "daemon/network/socket_file.h"
#include "daemon/server.h"
#include "proto/inet.h"
#include "proto/tls.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

#define TABLE_DESCRIPTORS 16384 /* 128 KiB of the kernel's memory */

enum service { SERVICE_CLIENTS, SERVICE_METRICS };

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6; /* its port lies where v4's does */
    struct sockaddr_un local;
};

static union address address_of(int socket)
{
    union address address;

    memset(&address, 0, sizeof address);
    getsockname(socket, &address.any, &(socklen_t){sizeof address});
    return address;
}

static void accept_local(struct server *server, int socket, const struct sockaddr *address)
{
    struct channel channel;
    struct ucred credentials;
    struct error error;

    (void)address;
    channel_init(&channel, socket);
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials,
                   &(socklen_t){sizeof credentials}) < 0)
        error_format_errno(&error, ERROR_SYSTEM, "asking who the client is");
    else if (connection_open(server, &channel,
                             &(struct peer){.uid = credentials.uid, .pid = credentials.pid}, NULL,
                             &error))
        return;
    log_sparingly("refused a connection: %s", error.message);
    connection_refuse(&channel, 0, &error);
}

/* Takes the socket, even if it fails. */
static bool add_listener(struct server *server, int socket, enum service service,
                         struct error *error)
{
    union address address = address_of(socket);
    bool is_local = address.any.sa_family == AF_UNIX;
    listener_accepted *accepted = service == SERVICE_METRICS ? exporter_accept
                                  : is_local                 ? accept_local
                                                             : lobby_accept;
    const char *scheme = service == SERVICE_METRICS ? "http"
                         : server->network.identity ? "tls"
                                                    : "tcp";
    struct listener *listener = listener_open(server, socket, accepted, error);

    if (!listener)
        return false;
    if (is_local)
        snprintf(listener->address, sizeof listener->address, "%.107s", address.local.sun_path);
    else
        snprintf(listener->address, sizeof listener->address, "%s://%s", scheme,
                 inet_text(&address.any).text);
    list_append(&server->network.listeners, &listener->link);
    return true;
}

/* Whatever is not encrypted must stay on this machine. */
static bool check_reach(const struct server *server, const struct sockaddr *address,
                        enum service service, struct error *error)
{
    if (address->sa_family == AF_UNIX || inet_is_loopback(address))
        return true;
    if (service == SERVICE_METRICS)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "metrics are served only on a loopback address, which %s is not",
                         inet_text(address).text);
    return server->network.identity ||
           error_set(error, ERROR_BAD_ARGUMENT,
                     "plain TCP is only for a loopback address, which %s is not; "
                     "give --tls-cert and --tls-key",
                     inet_text(address).text);
}

/* Returns a listening socket, or -1 with errno set. */
static int listen_at(const struct addrinfo *entry)
{
    int fd = socket(entry->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){true}, sizeof(int)) == 0 &&
                   bind(fd, entry->ai_addr, entry->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0))
        return fd;

    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static bool is_repeated(const struct addrinfo *list, const struct addrinfo *entry)
{
    for (; list != entry; list = list->ai_next)
        if (list->ai_addrlen == entry->ai_addrlen &&
            memcmp(list->ai_addr, entry->ai_addr, entry->ai_addrlen) == 0)
            return true;
    return false;
}

/* On each of a name's addresses that this machine has, and all on one port, even if 0 was given. */
static bool listen_at_all(struct server *server, const struct addrinfo *list, enum service service,
                          struct error *error)
{
    in_port_t port = 0;

    for (const struct addrinfo *entry = list; entry; entry = entry->ai_next) {
        if (port)
            ((struct sockaddr_in *)entry->ai_addr)->sin_port = port;
        if (!check_reach(server, entry->ai_addr, service, error))
            return false;
        if (port && is_repeated(list, entry))
            continue;

        int fd = listen_at(entry), cause = errno;
        if (fd < 0) {
            error_format(error, ERROR_SYSTEM, "listening on %s: %s", inet_text(entry->ai_addr).text,
                         strerror(cause));
            if (cause != EADDRNOTAVAIL && cause != EAFNOSUPPORT)
                return false;
            continue;
        }
        port = ((struct sockaddr_in *)entry->ai_addr)->sin_port = address_of(fd).v4.sin_port;
        if (!add_listener(server, fd, service, error))
            return false;
    }
    return port != 0;
}

static bool open_port(struct server *server, const char *text, enum service service,
                      struct error *error)
{
    struct inet_place place;
    struct addrinfo *list;

    if (!text)
        return true;
    if (!inet_parse(text, &place, error) || !inet_resolve(&place, &list, error))
        return false;

    bool listens = listen_at_all(server, list, service, error);
    freeaddrinfo(list);
    return listens;
}

static bool adopt_inherited(struct server *server, struct error *error)
{
    const struct systemd *systemd = &server->network.systemd;

    for (int i = 0; i < systemd->socket_count; i++) {
        enum service service =
            systemd->metrics_sockets >> i & 1 ? SERVICE_METRICS : SERVICE_CLIENTS;
        union address address = address_of(SYSTEMD_FIRST_SOCKET + i);

        if (!check_reach(server, &address.any, service, error) ||
            !add_listener(server, SYSTEMD_FIRST_SOCKET + i, service, error))
            return false;
    }
    return true;
}

static const struct listener *find_listener(const struct network *network,
                                            listener_accepted *accepted)
{
    list_for_each (listener, &network->listeners, struct listener, link)
        if (listener->accepted == accepted)
            return listener;
    return NULL;
}

bool network_open(struct server *server, struct error *error)
{
    const struct config *config = server->config;
    struct network *network = &server->network;
    struct error opening;

    if (config->tls_cert &&
        !(network->identity = tls_identity_load(config->tls_cert, config->tls_key, error)))
        return false;
    if (!adopt_inherited(server, error) || (!find_listener(network, accept_local) &&
                                            !socket_file_claim(config, &network->lock, error)))
        return false;

    /* An address that was passed over leaves its error behind. */
    if (!open_port(server, config->listen, SERVICE_CLIENTS, &opening) ||
        !open_port(server, config->metrics_listen, SERVICE_METRICS, &opening)) {
        *error = opening;
        return false;
    }
    if (find_listener(network, lobby_accept))
        return tokens_prepare(error);
    return !network->identity ||
           error_set(error, ERROR_BAD_ARGUMENT, "a certificate is of no use without --listen");
}

bool network_start(struct server *server, struct error *error)
{
    struct network *network = &server->network;

    list_for_each (listener, &network->listeners, struct listener, link)
        if (listener->accepted != accept_local)
            log_line("listening on %s", listener->address);
    if (network->lock >= 0) {
        int socket = socket_file_listen(server->config, error);

        network->has_socket_file = true;
        if (socket < 0 || !add_listener(server, socket, SERVICE_CLIENTS, error))
            return false;
    }
    list_for_each (listener, &network->listeners, struct listener, link)
        listener_start(listener);
    log_line("ready on %s", find_listener(network, accept_local)->address);
    systemd_notify(&network->systemd, "READY=1");
    return true;
}

/* Each connection and each large array takes a descriptor. */
static size_t raise_descriptor_limit(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        return limit.rlim_max;
    return limit.rlim_cur;
}

/* Once there are threads, each doubling of the kernel's table would stall the loop for 10 ms. */
static void grow_descriptor_table(int any_fd, size_t limit)
{
    int last = fcntl(any_fd, F_DUPFD_CLOEXEC, (int)MIN(limit, TABLE_DESCRIPTORS) - 1);

    if (last >= 0)
        close(last);
}

void network_init(struct server *server, const struct systemd *systemd)
{
    struct network *network = &server->network;

    *network = (struct network){
        .systemd = *systemd, .lock = -1, .descriptor_limit = raise_descriptor_limit()};
    grow_descriptor_table(uv_backend_fd(&server->loop), network->descriptor_limit);
    list_init(&network->listeners);
    list_init(&network->scrapes);
    tokens_init(&network->tokens);
    lobby_init(server);
}

void network_stop(struct server *server)
{
    struct network *network = &server->network;

    if (!list_empty(&network->listeners))
        systemd_notify(&network->systemd, "STOPPING=1");
    if (network->has_socket_file)
        unlink(server->config->socket);
    network->has_socket_file = false;
    list_for_each (listener, &network->listeners, struct listener, link)
        listener_close(listener);
    lobby_close(server);
    exporter_close(server);
}

void network_free(struct server *server)
{
    struct network *network = &server->network;

    tokens_free(&network->tokens);
    tls_identity_free(network->identity);
    systemd_close(&network->systemd);
    if (network->lock >= 0)
        close(network->lock);
}
