/* Stands in for proto/tls.c in a wheel that is built without OpenSSL's headers. */
#include "proto/tls.h"

static bool refuse(struct error *error)
{
    return error_set(error, ERROR_SYSTEM,
                     "the Python package was built without TLS; install OpenSSL 3's headers "
                     "(libssl-dev), and then the package again with pip's --no-cache-dir");
}

bool tls_connect(struct channel *channel, const char *host, const char *trusted,
                 struct error *error)
{
    (void)channel, (void)host, (void)trusted;
    return refuse(error);
}

enum channel_status tls_handshake(struct channel *channel, bool *wants_room, struct error *error)
{
    (void)channel, (void)wants_room;
    refuse(error);
    return CHANNEL_FAILED;
}
