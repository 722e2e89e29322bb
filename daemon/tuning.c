#include "daemon/tuning.h"

#include "daemon/request.h"
#include "daemon/server.h"
#include "proto/text.h"

#include <string.h>

static struct phrase key_for(const struct server *server, int device)
{
    struct phrase key = {""};

    text_append(key.text, sizeof key.text, "tuning/%s", fleet_info(server->fleet, device)->driver);
    return key;
}

static void on_stored(void *context, const struct error *failure)
{
    struct error error;

    if (failure) {
        error = *failure;
        error_format_context(&error, "the tuning holds only until a restart");
    }
    request_finish(context, failure ? &error : NULL);
}

bool tuning_keep(struct request *request, int device, const struct tuning *tuning,
                 struct error *error)
{
    struct server *server = request->server;
    struct phrase key = key_for(server, device);
    msgpack_sbuffer map;
    msgpack_packer packer;

    msgpack_sbuffer_init(&map);
    msgpack_packer_init(&packer, &map, msgpack_sbuffer_write);
    tuning_pack(tuning, &packer);

    struct store_timing stored = {
        fleet_identity(server->fleet, device), key.text, {map.data, map.size}};
    bool is_sent = map.data
                       ? store_timings_save(server->store, &stored, 1, on_stored, request, error)
                       : error_no_memory(error);

    if (is_sent)
        server->devices.all[device].tuning = *tuning;
    msgpack_sbuffer_destroy(&map);
    return is_sent;
}

/* A tuning that this version cannot read leaves the defaults. */
void tuning_restore(struct server *server, int device, const struct store_timing *stored)
{
    struct store_bytes bytes = stored->history;
    msgpack_unpacked map;
    struct error ignored;

    if (strcmp(stored->key, key_for(server, device).text) != 0)
        return;
    msgpack_unpacked_init(&map);
    if (msgpack_unpack_next(&map, bytes.data, bytes.size, NULL) == MSGPACK_UNPACK_SUCCESS)
        tuning_read(&server->devices.all[device].tuning, &map.data, &ignored);
    msgpack_unpacked_destroy(&map);
}
