/* The subcommands about named arrays. */
#include "client/cli/document.h"
#include "client/cli/held.h"
#include "client/cli/subcommands.h"
#include "client/cli/table.h"
#include "client/formats/array_file.h"
#include "proto/value.h"

static bool describe(struct client *client, const struct held *held, struct error *error)
{
    struct buffer params;
    msgpack_packer *packer = buffer_init(&params);

    msgpack_pack_array(packer, 1);
    msgpack_pack_uint64(packer, hcd_array_id(held->array));
    return command_show(client, "array.info", &params, NULL, error);
}

/* The array gets its name only once it is filled. */
bool command_put(struct client *client, struct words words, struct error *error)
{
    const char *name = client_option(client, OPTION_NAME);
    unsigned flags = (client_has(client, OPTION_PERSIST) ? HCD_PERSIST : 0) |
                     (client_has(client, OPTION_REPLACE) ? HCD_REPLACE : 0);
    struct held held = {0};
    struct hcd_error cause;

    if (!name)
        return error_set(error, ERROR_BAD_ARGUMENT, "put needs --name NAME");

    bool is_put = held_read(&held, client, words.items[0], NULL, PLACE_SHARED, error) &&
                  (hcd_array_name(held.array, name + (name[0] == '@'), flags, &cause) == HCD_OK ||
                   client_failed(&cause, error)) &&
                  (!client_has(client, OPTION_JSON) || describe(client, &held, error));
    held_close(&held);
    return is_put;
}

static bool pack_document(const struct held *held, struct buffer *buffer, struct error *error)
{
    if (held_pack(held, buffer_init(buffer), error))
        return true;
    buffer_close(buffer);
    return false;
}

static bool deliver(struct client *client, const struct held *held, const char *name,
                    const char *path, struct error *error)
{
    bool is_json = client_has(client, OPTION_JSON);
    struct buffer buffer;

    if (path) {
        bool written =
            document_has_extension(path)
                ? pack_document(held, &buffer, error) && document_write(path, &buffer, error)
                : array_file_write(path, &held->view, held->memory, error);

        return written && (!is_json || describe(client, held, error));
    }
    if (is_json)
        return pack_document(held, &buffer, error) && document_print(&buffer, error);
    held_print(held, name);
    return true;
}

bool command_get(struct client *client, struct words words, struct error *error)
{
    const char *path = client_option(client, OPTION_OUTPUT);
    struct hcd_lease *lease = NULL;
    struct held held = {0};
    struct hcd_error cause;

    if (path && strcmp(path, "-") == 0)
        path = "/dev/stdout";
    if (path && !(document_has_extension(path) ? document_check_output(path, error)
                                               : array_file_check_output(path, error)))
        return false;

    /* A job that the lease waited for may have transposed the array in place. */
    bool is_got = held_open(&held, client, words.items[0], error) &&
                  held_lock(&held, &lease, error) &&
                  (hcd_array_refresh(held.array, &cause) == HCD_OK || client_failed(&cause, error));
    if (is_got) {
        struct hcd_view view = hcd_array_view(held.array);

        held = held_borrow(&view);
        is_got = deliver(client, &held, words.items[0], path, error);
    }
    hcd_release(lease, NULL);
    held_close(&held);
    return is_got;
}

static void print_arrays(const msgpack_object *arrays)
{
    static const struct column columns[] = {
        {"NAME", "name", STYLE_TEXT},   {"ID", "id", STYLE_COUNT},
        {"TYPE", "dtype", STYLE_TEXT},  {"SHAPE", "shape", STYLE_SHAPE},
        {"SIZE", "bytes", STYLE_BYTES}, {"PERSISTENT", "persistent", STYLE_TEXT},
        {"ON", "devices", STYLE_TEXT},  {0},
    };

    table_print(arrays, columns, "no arrays");
}

bool command_arrays(struct client *client, struct words words, struct error *error)
{
    (void)words;
    return command_show(client, "array.list", NULL, print_arrays, error);
}

/* Goes on past a name that fails, as rm does. */
bool command_rm(struct client *client, struct words words, struct error *error)
{
    bool is_removed = client_connect(client, error);

    for (size_t i = 0; client->hcd && i < words.count; i++) {
        const char *name = words.items[i];
        struct hcd_error cause;

        if (hcd_array_remove(client->hcd, name + (name[0] == '@'), &cause) == HCD_OK)
            continue;
        if (!is_removed)
            fprintf(stderr, "%s: %s\n", client->program, error->message);
        is_removed = client_failed(&cause, error);
    }
    return is_removed;
}
