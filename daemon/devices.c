#include "daemon/devices.h"

#include "daemon/log.h"
#include "daemon/request.h"
#include "daemon/server.h"
#include "daemon/tuning.h"
#include "daemon/user.h"
#include "proto/value.h"

#include <string.h>
#include <strings.h>

#define SAVE_SECONDS 4.0

/* Choosing */

uint64_t devices_all(const struct devices *devices)
{
    return UINT64_MAX >> (LIMIT_DEVICES - devices->count);
}

/* What follows a class's name at the start of the word, or NULL if there is none. */
static const char *after_class(const char *word)
{
    for (enum device_class class = 0; class < CLASS_COUNT; class ++) {
        const char *name = device_class_name(class);

        if (strncasecmp(word, name, strlen(name)) == 0)
            return word + strlen(name);
    }
    return NULL;
}

bool devices_match(const struct devices *devices, const msgpack_object *value, bool may_lack_class,
                   uint64_t *matches, struct error *error)
{
    char word[64];
    char known[LIMIT_ERROR_BYTES / 2] = "";

    if (!value_text(value, "a device", word, sizeof word, error))
        return false;
    *matches = 0;
    for (int i = 0; i < devices->count; i++)
        if (strcasecmp(word, devices->all[i].id) == 0 ||
            strcasecmp(word, device_class_name(devices->all[i].class)) == 0)
            *matches |= DEVICE_BIT(i);

    const char *number = after_class(word);
    if (*matches || (may_lack_class && number && !number[0]))
        return true;

    bool could_exist = number && !number[strspn(number, "0123456789")];
    for (int i = 0; i < devices->count; i++)
        text_append(known, sizeof known, "%s%s", i ? ", " : "", devices->all[i].id);
    return error_set(error, could_exist ? ERROR_NO_DEVICE : ERROR_BAD_ARGUMENT,
                     "there is no device \"%s\"; the devices are %s", word, known);
}

void devices_pack_field(const struct devices *devices, msgpack_packer *packer, const char *key,
                        uint64_t set)
{
    pack_list_field(packer, key, __builtin_popcountll(set));
    for (int i = 0; i < devices->count; i++)
        if (set & DEVICE_BIT(i))
            pack_text(packer, devices->all[i].id);
}

/* Draining */

/* Answers those that wait, unless a drain is still under way. */
static void answer_drainers(struct server *server, int index)
{
    struct devices *devices = &server->devices;
    enum device_state state = scheduler_device_facts(server->scheduler, index).state;

    if ((devices->drained & DEVICE_BIT(index)) &&
        (state != DEVICE_DRAINED || fleet_status(server->fleet, index)->pid != 0))
        return;
    list_for_each (request, &devices->all[index].drainers, struct request, wait_link)
        pack_text(request_reply(request), device_state_name(state));
}

static void on_drain_stored(void *context, const struct error *failure)
{
    struct request *request = context;
    struct server *server = request->server;
    struct device *device = request->state;
    struct error error;

    if (failure) {
        error = *failure;
        error_format_context(&error, "%s has changed, but only until a restart", device->id);
    }
    if (failure || !request_is_wanted(request, &error)) {
        request_fail(request, &error);
        return;
    }
    list_append(&device->drainers, &request->wait_link);
    answer_drainers(server, (int)(device - server->devices.all));
}

static bool store_drain(struct request *request, int device, bool drained, struct error *error)
{
    struct server *server = request->server;

    request->state = &server->devices.all[device];
    return store_set_drained(server->store, fleet_identity(server->fleet, device), drained,
                             on_drain_stored, request, error);
}

static void begin_drain(struct server *server, int device)
{
    if (server->devices.drained & DEVICE_BIT(device))
        return;
    server->devices.drained |= DEVICE_BIT(device);
    scheduler_device_drain(server->scheduler, device);
}

bool devices_drain(struct request *request, int device, struct error *error)
{
    if (!store_drain(request, device, true, error))
        return false;
    begin_drain(request->server, device);
    return true;
}

bool devices_resume(struct request *request, int device, struct error *error)
{
    struct server *server = request->server;

    if (!store_drain(request, device, false, error))
        return false;
    if (!(server->devices.drained & DEVICE_BIT(device)))
        return true;
    server->devices.drained &= ~DEVICE_BIT(device);
    scheduler_device_resume(server->scheduler, device);
    fleet_start_worker(server->fleet, device);
    list_for_each (user, &server->users, struct user, link)
        loader_unpark(&user->loader);
    return true;
}

void devices_on_drained(struct server *server, int device)
{
    if (!(server->devices.drained & DEVICE_BIT(device)))
        return;
    log_line("%s is drained", server->devices.all[device].id);
    server->devices.starting &= ~DEVICE_BIT(device);
    fleet_stop_worker(server->fleet, device);
    answer_drainers(server, device);
}

void devices_fail_waiters(struct server *server, const struct error *reason)
{
    for (int i = 0; i < server->devices.count; i++)
        list_for_each (request, &server->devices.all[i].drainers, struct request, wait_link)
            request_fail(request, reason);
}

bool devices_replay_drained(void *context, const char *identity, struct error *error)
{
    struct server *server = context;

    (void)error;
    for (int i = 0; i < server->devices.count; i++)
        if (strcmp(identity, fleet_identity(server->fleet, i)) == 0)
            begin_drain(server, i);
    return true;
}

/* Timings */

struct history_target {
    struct store *store;
    const char *identity;
};

/* A timing that is not saved is merely measured again. */
static void save_timing(void *context, const char *key, const void *bytes, size_t size)
{
    const struct history_target *target = context;
    struct store_timing timing = {target->identity, key, {bytes, size}};
    struct error ignored;

    store_timings_save(target->store, &timing, 1, NULL, NULL, &ignored);
}

void devices_save_history(struct server *server)
{
    server->devices.save_time = 0;
    for (int i = 0; server->fleet && i < server->devices.count; i++) {
        struct history_target target = {server->store, fleet_identity(server->fleet, i)};

        scheduler_history_save(server->scheduler, i, save_timing, &target);
    }
}

bool devices_sweep(struct server *server, double now)
{
    if (server->devices.save_time > now)
        return true;
    if (server->devices.save_time > 0)
        devices_save_history(server);
    return false;
}

bool devices_replay_timing(void *context, const struct store_timing *timing, struct error *error)
{
    struct server *server = context;

    (void)error;
    for (int i = 0; i < server->devices.count; i++) {
        if (strcmp(timing->device, fleet_identity(server->fleet, i)) != 0)
            continue;
        tuning_restore(server, i, timing);
        scheduler_history_load(server->scheduler, i, timing->key, timing->history.data,
                               timing->history.size);
    }
    return true;
}

/* The fleet's events */

static bool adjust(void *context, struct device_info *info)
{
    struct server *server = context;

    return config_admit_device(server->config, info) &&
           (!info->id[0] || config_adjust_device(server->config, info, &server->failure));
}

static void on_up(void *context, int device, const struct device_info *info)
{
    struct server *server = context;

    log_line("%s is up: %s, %s, %s", info->id, info->name, text_bytes(info->memory_bytes).text,
             memory_mode_name(info->memory_mode));
    server->devices.starting &= ~DEVICE_BIT(device);
    server->devices.all[device].is_up = true;
    server_now(server);
    scheduler_device_up(server->scheduler, device, info);
}

static void on_down(void *context, int device, const struct error *reason, bool is_failing)
{
    struct server *server = context;

    if (reason)
        log_line("%s is down: %s", server->devices.all[device].id, reason->message);
    server->devices.starting &= ~DEVICE_BIT(device);
    server->devices.all[device].is_up = false;
    server_now(server);
    scheduler_device_down(server->scheduler, device, reason, is_failing);
    answer_drainers(server, device);
}

static void on_prepared(void *context, int device, int kind, const struct error *failure)
{
    struct server *server = context;

    if (failure)
        log_line("%s cannot run %s: %s", server->devices.all[device].id, call_kind_name(kind).text,
                 failure->message);
    server_now(server);
    scheduler_device_prepared(server->scheduler, device, kind, failure);
}

static void on_answer(void *context, int device, const struct report *report, const void *answer,
                      size_t size)
{
    struct server *server = context;
    double now = server_now(server);

    scheduler_device_answer(server->scheduler, device, report, answer, size);
    if (server->devices.save_time == 0) {
        server->devices.save_time = now + SAVE_SECONDS;
        dispatcher_sweep_soon(&server->dispatcher);
    }
}

static void on_report(void *context, int device, const struct report *report)
{
    on_answer(context, device, report, NULL, 0);
}

/* Life cycle */

bool devices_open(struct server *server, struct error *error)
{
    struct devices *devices = &server->devices;
    struct fleet_options options = {.cache_dir = server->config->cache_dir,
                                    .hang_seconds = server->config->hang_timeout,
                                    .sandbox_idle_seconds = server->config->idle_seconds,
                                    .host_memory = server->config->host_memory,
                                    .context = server,
                                    .adjust = adjust,
                                    .on_up = on_up,
                                    .on_down = on_down,
                                    .on_prepared = on_prepared,
                                    .on_report = on_report,
                                    .on_answer = on_answer};
    struct error cause;

    server->fleet = fleet_open(&server->loop, &options, &cause);
    if (server->failure.code != ERROR_NONE || !server->fleet) {
        *error = server->failure.code != ERROR_NONE ? server->failure : cause;
        return false;
    }
    if (!config_check_selectors(server->config, error))
        return false;
    for (; devices->count < fleet_size(server->fleet); devices->count++) {
        const struct device_info *info = fleet_info(server->fleet, devices->count);
        struct device *device = &devices->all[devices->count];

        if (!scheduler_device_add(server->scheduler, info, error))
            return false;
        memcpy(device->id, info->id, sizeof device->id);
        device->class = info->class;
        list_init(&device->drainers);
    }
    devices->starting = devices_all(devices);
    return true;
}

bool devices_have_started(const struct server *server)
{
    return server->devices.starting == 0;
}

void devices_close(struct server *server)
{
    const struct error reason = {ERROR_STOPPING, "the daemon is stopping"};

    if (!server->fleet)
        return;
    fleet_close(server->fleet);
    server->fleet = NULL;
    for (int i = 0; i < server->devices.count; i++)
        if (server->devices.all[i].is_up)
            scheduler_device_down(server->scheduler, i, &reason, false);
}
