/* `hcd token`: the secrets by which users are known over TCP. */
#include "client/cli/subcommands.h"
#include "client/cli/table.h"
#include "proto/value.h"

#include <stdio.h>

/* Nothing but the secret, so that it can go straight to a file. */
static void print_secret(const msgpack_object *token)
{
    puts(table_cell(token, "token", STYLE_TEXT).text);
}

static void print_tokens(const msgpack_object *tokens)
{
    static const struct column columns[] = {
        {"USER", "user", STYLE_TEXT},
        {"ID", "id", STYLE_TEXT},
        {"AGE", "created", STYLE_AGE},
        {0},
    };

    table_print(tokens, columns, "no tokens");
}

bool command_token(struct client *client, struct words words, struct error *error)
{
    static const struct {
        const char *word, *method;
        size_t fewest_words;
        void (*print)(const msgpack_object *value);
    } actions[] = {
        {"create", "token.create", 2, print_secret},
        {"list", "token.list", 1, print_tokens},
        {"revoke", "token.revoke", 2, NULL},
    };

    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (strcmp(words.items[0], actions[i].word) != 0 || words.count < actions[i].fewest_words)
            continue;

        struct buffer params;
        msgpack_packer *packer = buffer_init(&params);
        msgpack_pack_array(packer, words.count - 1);
        if (words.count > 1)
            pack_text(packer, words.items[1]);
        return command_show(client, actions[i].method, &params, actions[i].print, error);
    }
    return error_set(error, ERROR_BAD_ARGUMENT,
                     "usage: hcd token create USER | list [USER] | revoke USER");
}
