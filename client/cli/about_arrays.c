/* The subcommands about named arrays. */
#include "client/cli/bytes.h"
#include "client/cli/document.h"
#include "client/cli/item.h"
#include "client/cli/subcommands.h"
#include "client/cli/table.h"
#include "client/formats/array_file.h"
#include "client/formats/output.h"
#include "proto/value.h"

#include <unistd.h>

static bool describe(struct client *client, const struct held *held, struct error *error)
{
    struct buffer params;
    msgpack_packer *packer = buffer_init(&params);

    msgpack_pack_array(packer, 1);
    msgpack_pack_uint64(packer, hcd_array_id(held->array));
    return command_show(client, "array.info", &params, NULL, error);
}

static bool load(struct item *item, struct client *client, const char *path, struct error *error)
{
    struct item_request request = {
        .place = PLACE_SHARED, .form = client_has(client, OPTION_DENSE) ? WANT_DENSE : WANT_EITHER};

    if (client_has(client, OPTION_BYTES))
        return arguments_refuse(&client->arguments, TAKES(DENSE), "put --bytes", error) &&
               bytes_read(&item->held, client, path, PLACE_SHARED, error);
    if (!item_read(item, client, path, request, error)) {
        if (error->code == ERROR_BAD_FILE && !array_file_has_extension(path) &&
            !document_has_extension(path) && access(path, R_OK) == 0)
            text_append(error->message, sizeof error->message,
                        " (--bytes loads any file as it is)");
        return false;
    }
    if (item->held.is_named)
        return error_set(error, ERROR_BAD_FILE, "%s: it must hold its own data", path);
    return !item->is_sparse || item_share(item, client, error);
}

/* The array gets its name only once it is filled. */
bool command_put(struct client *client, struct words words, struct error *error)
{
    const char *name = client_option(client, OPTION_NAME);
    unsigned flags = (client_has(client, OPTION_PERSIST) ? HCD_PERSIST : 0) |
                     (client_has(client, OPTION_REPLACE) ? HCD_REPLACE : 0);
    struct item item = {0};
    struct hcd_error cause;

    if (!name)
        return error_set(error, ERROR_BAD_ARGUMENT, "put needs --name NAME");

    bool is_put =
        load(&item, client, words.items[0], error) &&
        (hcd_array_name(item.held.array, name + (name[0] == '@'), flags, &cause) == HCD_OK ||
         client_failed(&cause, error)) &&
        (!client_has(client, OPTION_JSON) || describe(client, &item.held, error));
    item_close(&item);
    return is_put;
}

static bool pack_document(const struct item *item, struct buffer *buffer, struct error *error)
{
    if (item_pack(item, true, buffer_init(buffer), error))
        return true;
    buffer_close(buffer);
    return false;
}

static bool write_file(const struct client *client, const struct item *item, const char *path,
                       struct error *error)
{
    struct buffer buffer;

    if (client_has(client, OPTION_BYTES))
        return output_save(path, item->held.memory, view_bytes(&item->held.view), error);
    if (document_has_extension(path))
        return pack_document(item, &buffer, error) && document_write(path, &buffer, error);
    return item_write(item, path, error);
}

static bool deliver(struct client *client, const struct item *item, const char *name,
                    const char *path, struct error *error)
{
    bool is_json = client_has(client, OPTION_JSON);
    struct buffer buffer;

    if (path)
        return write_file(client, item, path, error) &&
               (!is_json || describe(client, &item->held, error));
    if (is_json)
        return pack_document(item, &buffer, error) && document_print(&buffer, error);
    return item_print(item, name, error);
}

static bool check_file(const struct client *client, const char *path, struct error *error)
{
    if (client_has(client, OPTION_BYTES))
        return output_check(path, error);
    return document_has_extension(path) ? document_check_output(path, error)
                                        : array_file_check_output(path, error);
}

bool command_get(struct client *client, struct words words, struct error *error)
{
    const char *path = client_option(client, OPTION_OUTPUT);
    struct hcd_lease *lease = NULL;
    struct item item = {0};
    struct hcd_error cause;

    if (path ? strcmp(path, "-") == 0 : client_has(client, OPTION_BYTES))
        path = "/dev/stdout";
    if (path && !check_file(client, path, error))
        return false;

    /* A job that the lease waited for may have transposed the array in place. */
    bool is_got =
        item_open(&item, client, words.items[0], error) && held_lock(&item.held, &lease, error) &&
        (hcd_array_refresh(item.held.array, &cause) == HCD_OK || client_failed(&cause, error));
    if (is_got) {
        struct hcd_view view = hcd_array_view(item.held.array);

        item.held = held_borrow(&view);
        is_got = deliver(client, &item, words.items[0], path, error);
    }
    hcd_release(lease, NULL);
    item_close(&item);
    return is_got;
}

static void print_arrays(const msgpack_object *arrays)
{
    static const struct column columns[] = {
        {"NAME", "name", STYLE_TEXT},
        {"ID", "id", STYLE_COUNT},
        {"TYPE", "dtype", STYLE_TEXT},
        {"SHAPE", "shape", STYLE_SHAPE},
        {"FORMAT", "format", STYLE_TEXT},
        {"SIZE", "bytes", STYLE_BYTES},
        {"PERSISTENT", "persistent", STYLE_TEXT},
        {"ON", "devices", STYLE_TEXT},
        {0},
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
