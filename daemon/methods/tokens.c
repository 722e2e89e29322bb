/*
 * The methods that create, list and revoke tokens.
 *
 * Changes take turns on libuv's pool. Each writes a new table to disk, which then takes the place
 * of the old one, so the table in use never changes under a reader.
 */
#include "daemon/connection.h"
#include "daemon/log.h"
#include "daemon/methods/methods.h"
#include "daemon/server.h"
#include "daemon/settings/values.h"
#include "daemon/user.h"
#include "proto/value.h"

#include <stdlib.h>

struct change {
    struct list link;
    struct request *request;
    uid_t uid;
    request_step *write, *conclude;
    struct token *table; /* the new one */
    size_t count;
    struct phrase secret; /* of a new token */
};

static struct tokens *tokens_of(const struct request *request)
{
    return &request->server->network.tokens;
}

static bool parse_user(const msgpack_object *value, uid_t *uid, struct error *error)
{
    char name[LIMIT_NAME_BYTES + 1] = "";

    if (value && value->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        text_append(name, sizeof name, "%llu", (unsigned long long)value->via.u64);
    else if (!value_text(value, "the user", name, sizeof name, error))
        return false;
    return setting_user(name, uid, error);
}

static void pack_token(msgpack_packer *packer, const struct token *token, const char *secret)
{
    msgpack_pack_map(packer, secret ? 5 : 4);
    pack_text_field(packer, "user", user_name(token->uid).text);
    pack_uint_field(packer, "uid", token->uid);
    pack_text_field(packer, "id", token_id(token).text);
    pack_int_field(packer, "created", token->created);
    if (secret)
        pack_text_field(packer, "token", secret);
}

/* Taking turns */

static void start_first(struct tokens *tokens);

static void on_written(struct request *request)
{
    struct change *change = request->state;

    change->conclude(request);
    list_remove(&change->link);
    free(change->table);
    free(change);
    start_first(tokens_of(request));
}

static void start_first(struct tokens *tokens)
{
    struct change *first = list_first(&tokens->changes, struct change, link);

    if (first)
        request_offload(first->request, UINT64_MAX, first->write, on_written);
}

static bool queue_change(struct request *request, request_step *write, request_step *conclude,
                         struct error *error)
{
    struct tokens *tokens = tokens_of(request);
    bool is_first = list_empty(&tokens->changes);
    struct change *change;
    struct token *table;
    uid_t uid;

    if (!parse_user(request_param(request, 0), &uid, error))
        return false;
    change = malloc(sizeof *change);
    table = malloc(MAX_TOKENS * sizeof *table);
    if (!change || !table) {
        free(change);
        free(table);
        return error_no_memory(error);
    }
    *change = (struct change){
        .request = request, .uid = uid, .write = write, .conclude = conclude, .table = table};
    request->state = change;
    request_hold(request);
    list_append(&tokens->changes, &change->link);
    if (is_first)
        start_first(tokens);
    return true;
}

static void save_table(struct request *request)
{
    const struct change *change = request->state;

    tokens_save(change->table, change->count, request->server->config->state_dir,
                &request->failure);
}

static void use_table(struct request *request)
{
    struct tokens *tokens = tokens_of(request);
    struct change *change = request->state;

    free(tokens->all);
    tokens->all = change->table;
    tokens->count = change->count;
    tokens->is_unsaved = request->failure.code != ERROR_NONE;
    change->table = NULL;
}

/* token.create */

static void write_with_new(struct request *request)
{
    const struct tokens *tokens = tokens_of(request);
    struct change *change = request->state;

    if (tokens->count == MAX_TOKENS) {
        error_format(&request->failure, ERROR_QUOTA, "there are %d tokens; revoke some",
                     MAX_TOKENS);
        return;
    }
    for (size_t i = 0; i < tokens->count; i++)
        change->table[change->count++] = tokens->all[i];
    if (token_make(&change->table[change->count++], change->uid, &change->secret,
                   &request->failure))
        save_table(request);
}

static void conclude_create(struct request *request)
{
    const struct change *change = request->state;

    if (request->failure.code) {
        request_fail(request, &request->failure);
        return;
    }

    const struct token *token = &change->table[change->count - 1];
    use_table(request);
    log_line("%s created the token %s for %s", request->user->name, token_id(token).text,
             user_name(token->uid).text);
    pack_token(request_reply(request), token, change->secret.text);
}

bool method_token_create(struct request *request, struct error *error)
{
    return queue_change(request, write_with_new, conclude_create, error);
}

/* token.revoke */

static void write_without_user(struct request *request)
{
    const struct tokens *tokens = tokens_of(request);
    struct change *change = request->state;

    for (size_t i = 0; i < tokens->count; i++)
        if (tokens->all[i].uid != change->uid)
            change->table[change->count++] = tokens->all[i];
    if (change->count < tokens->count || tokens->is_unsaved)
        save_table(request);
}

/* It takes effect even if the disk is full. */
static void conclude_revoke(struct request *request)
{
    const struct error reason = {ERROR_DENIED, "the token has been revoked"};
    const struct tokens *tokens = tokens_of(request);
    const struct change *change = request->state;
    struct phrase name = user_name(change->uid);
    struct error *failure = &request->failure;
    size_t revoked = tokens->count - change->count;

    if (revoked == 0 && !tokens->is_unsaved) {
        error_format(failure, ERROR_NOT_FOUND, "%s has no token", name.text);
        request_fail(request, failure);
        return;
    }
    use_table(request);
    log_line("%s revoked the tokens of %s", request->user->name, name.text);
    if (failure->code) {
        error_format_context(failure, "revoked only until the daemon restarts, so try again");
        request_fail(request, failure);
    } else {
        msgpack_pack_uint64(request_reply(request), revoked);
    }
    list_for_each (connection, &request->server->connections, struct connection, link)
        if (connection_is_remote(connection) && connection->user->uid == change->uid)
            connection_dismiss(connection, &reason);
}

bool method_token_revoke(struct request *request, struct error *error)
{
    return queue_change(request, write_without_user, conclude_revoke, error);
}

/* token.list */

bool method_token_list(struct request *request, struct error *error)
{
    const struct tokens *tokens = tokens_of(request);
    const msgpack_object *user = request_param(request, 0);
    size_t count = 0;
    uid_t uid = 0;

    if (user && !parse_user(user, &uid, error))
        return false;
    for (size_t i = 0; i < tokens->count; i++)
        count += !user || tokens->all[i].uid == uid;

    msgpack_packer *packer = request_reply(request);
    msgpack_pack_array(packer, count);
    for (size_t i = 0; i < tokens->count; i++)
        if (!user || tokens->all[i].uid == uid)
            pack_token(packer, &tokens->all[i], NULL);
    return true;
}
