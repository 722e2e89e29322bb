/* Opening a connection, and telling the daemon who is at this end. */
#include "client/lib/connection.h"
#include "client/lib/locate.h"
#include "proto/value.h"

#include <errno.h>
#include <stdio.h>

static void pack_hello(struct request *request)
{
    msgpack_packer *packer = request_init(request, "hello", 1);
    char name[64];

    snprintf(name, sizeof name, "%s", program_invocation_short_name);
    text_sanitize(name);
    msgpack_pack_map(packer, 3);
    pack_int_field(packer, "protocol", PROTOCOL_VERSION);
    pack_text_field(packer, "name", name[0] ? name : NULL);
    pack_uint_field(packer, "inline_bytes", LIMIT_SMALL_ARRAY_BYTES);
}

/* Closes the connection if it fails. */
static bool greet(struct hcd *hcd, struct error *error)
{
    struct exchange exchange = {0};
    struct reply reply = {0};
    struct request request;

    pack_hello(&request);
    if (!exchange_start(&exchange, hcd, &request, error)) {
        hcd_close(hcd);
        return false;
    }

    bool greeted = exchange_wait(&exchange, LOCATE_PATIENCE_SECONDS)
                       ? exchange_take(&exchange, &reply, error)
                       : error_set(error, ERROR_NO_DAEMON, "the daemon did not answer within %d s",
                                   LOCATE_PATIENCE_SECONDS);
    if (!greeted)
        hcd_close(hcd);
    message_close(&reply.message);
    exchange_close(&exchange);
    return greeted;
}

struct hcd *hcd_connect(const char *address, struct hcd_error *error)
{
    struct error cause;
    struct hcd *hcd;
    int socket;

    if (locate_daemon(address, &socket, &cause) && (hcd = connection_new(socket, &cause)) &&
        greet(hcd, &cause))
        return hcd;
    return status_handle(NULL, &cause, error);
}

enum hcd_status hcd_identify(struct hcd *hcd, const char *name, double weight,
                             struct hcd_error *error)
{
    struct request request;
    struct error cause;
    msgpack_packer *packer = request_init(&request, "hello", 1);

    msgpack_pack_map(packer, 2);
    pack_text_field(packer, "name", name);
    pack_double_field(packer, "weight", weight);
    return status_of(connection_ask(hcd, &request, NULL, &cause), &cause, error);
}
