/* Opening a connection, and telling the daemon who is at this end. */
#include "client/lib/connection.h"
#include "client/lib/dial.h"
#include "client/lib/locate.h"
#include "proto/value.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define TOKEN_VARIABLE "HCD_TOKEN_FILE"

struct token {
    char text[256];
};

/* It is the file's one word. */
static bool read_token(struct token *token, struct error *error)
{
    const char *path = secure_getenv(TOKEN_VARIABLE);
    char extra;

    if (!path || !path[0])
        return error_set(error, ERROR_DENIED,
                         "a daemon over TCP needs a token: set " TOKEN_VARIABLE " to a file with "
                         "what \"hcd token create USER\" printed there");

    FILE *file = fopen(path, "re");
    if (!file)
        return error_errno(error, ERROR_BAD_FILE, TOKEN_VARIABLE ": %s", path);

    int words = fscanf(file, "%255s %c", token->text, &extra);
    fclose(file);
    return (words == 1 && text_is_printable(token->text, strlen(token->text))) ||
           error_set(error, ERROR_BAD_FILE,
                     TOKEN_VARIABLE ": %s must hold a token and nothing else", path);
}

static void pack_hello(struct request *request, const char *token)
{
    msgpack_packer *packer = request_init(request, "hello", 1);
    char name[64];

    snprintf(name, sizeof name, "%s", program_invocation_short_name);
    text_sanitize(name);
    msgpack_pack_map(packer, 4);
    pack_text_field(packer, "token", token);
    pack_int_field(packer, "protocol", PROTOCOL_VERSION);
    pack_text_field(packer, "name", name[0] ? name : NULL);
    pack_uint_field(packer, "inline_bytes", LIMIT_SMALL_ARRAY_BYTES);
}

/* Closes the connection if it fails. */
static bool greet(struct hcd *hcd, const char *token, struct error *error)
{
    struct exchange exchange = {0};
    struct reply reply = {0};
    struct request request;

    pack_hello(&request, token);
    if (!exchange_start(&exchange, hcd, &request, error)) {
        hcd_close(hcd);
        return false;
    }

    bool greeted = exchange_await(&exchange, LOCATE_PATIENCE_SECONDS, error) &&
                   exchange_take(&exchange, &reply, error);
    if (!greeted)
        hcd_close(hcd);
    message_close(&reply.message);
    exchange_close(&exchange);
    return greeted;
}

static struct hcd *open_connection(const char *address, struct error *error)
{
    bool is_remote = address && dial_is_url(address);
    struct channel channel;
    struct token token;

    if (!locate_daemon(address, &channel, error))
        return NULL;
    if (is_remote && !read_token(&token, error)) {
        channel_close(&channel);
        return NULL;
    }

    struct hcd *hcd = connection_new(&channel, is_remote, error);
    return hcd && greet(hcd, is_remote ? token.text : NULL, error) ? hcd : NULL;
}

struct hcd *hcd_connect(const char *address, struct hcd_error *error)
{
    struct error cause;

    return status_handle(open_connection(locate_address(address), &cause), &cause, error);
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
