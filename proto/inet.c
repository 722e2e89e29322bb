#include "proto/inet.h"

#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A silent peer is probed after a minute, and given up after another. */
#define QUIET_SECONDS 60
#define PROBE_SECONDS 10
#define PROBES 6

static bool is_port(const char *text)
{
    size_t length = strlen(text);

    return length > 0 && length <= 5 && strspn(text, "0123456789") == length &&
           strtol(text, NULL, 10) <= UINT16_MAX;
}

bool inet_parse(const char *text, struct inet_place *place, struct error *error)
{
    bool is_bracketed = text[0] == '[';
    const char *host = text + is_bracketed;
    size_t length = strcspn(host, is_bracketed ? "]" : ":");
    const char *rest = host + length + (host[length] == ']');

    if (length == 0 || length >= sizeof place->host || rest[0] != ':' || !is_port(rest + 1))
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "\"%s\" is not HOST:PORT, such as localhost:7878 or [::1]:7878", text);
    snprintf(place->host, sizeof place->host, "%.*s", (int)length, host);
    snprintf(place->port, sizeof place->port, "%.5s", rest + 1);
    return true;
}

bool inet_resolve(const struct inet_place *place, struct addrinfo **list, struct error *error)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int status = getaddrinfo(place->host, place->port, &hints, list);

    return status == 0 || error_set(error, ERROR_NOT_FOUND, "cannot find the host %s: %s",
                                    place->host, gai_strerror(status));
}

bool inet_is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 ==
               IN_LOOPBACKNET;
    if (address->sa_family != AF_INET6)
        return false;

    const struct in6_addr *host = &((const struct sockaddr_in6 *)address)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(host) ||
           (IN6_IS_ADDR_V4MAPPED(host) && host->s6_addr[12] == IN_LOOPBACKNET);
}

struct phrase inet_text(const struct sockaddr *address)
{
    bool is_v6 = address->sa_family == AF_INET6;
    char host[64] = "?", port[8] = "?";
    struct phrase phrase;

    getnameinfo(address, is_v6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in), host,
                sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(phrase.text, sizeof phrase.text, is_v6 ? "[%s]:%s" : "%s:%s", host, port);
    return phrase;
}

static void set_option(int socket, int level, int name, int value)
{
    setsockopt(socket, level, name, &value, sizeof value);
}

void inet_tune(int socket)
{
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, true);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, true);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, QUIET_SECONDS);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_SECONDS);
    set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, PROBES);
}
