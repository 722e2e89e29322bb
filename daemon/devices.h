/* Devices: passes the fleet's events to the scheduler, and stores drains and timings. */
#pragma once

#include "daemon/store/store.h"
#include "proto/device.h"
#include "proto/list.h"
#include "proto/tuning.h"

#include <msgpack.h>

struct request;
struct server;

/* A set of devices has a bit for each. */
#define DEVICE_BIT(device) ((uint64_t)1 << (device))

struct device {
    char id[sizeof((struct device_info *)0)->id];
    enum device_class class;
    bool is_up;
    struct tuning tuning;
    struct list drainers; /* requests that wait for its worker to exit */
};

struct devices {
    struct device all[LIMIT_DEVICES];
    int count;
    uint64_t starting; /* their first worker has neither come up nor failed */
    uint64_t drained;  /* or draining */
    double save_time;  /* when the timings are next saved; 0 if none has changed */
};

bool devices_open(struct server *server, struct error *error);

/* Ends the workers, and with them the tasks that they run. Harmless when repeated. */
void devices_close(struct server *server);

bool devices_have_started(const struct server *server);

/* The devices that a class or an id stands for. Only with `may_lack_class` can there be none. */
bool devices_match(const struct devices *devices, const msgpack_object *value, bool may_lack_class,
                   uint64_t *matches, struct error *error);
uint64_t devices_all(const struct devices *devices);

/* A key, and the list of those devices' ids. */
void devices_pack_field(const struct devices *devices, msgpack_packer *packer, const char *key,
                        uint64_t set);

/* Each answers the request with the device's state. */
bool devices_drain(struct request *request, int device, struct error *error);
bool devices_resume(struct request *request, int device, struct error *error);

void devices_on_drained(struct server *server, int device);
void devices_fail_waiters(struct server *server, const struct error *reason);

void devices_save_history(struct server *server);

/* Saves the timings if they are due. Returns whether some are still unsaved. */
bool devices_sweep(struct server *server, double now);

/* For struct store_replay. */
bool devices_replay_drained(void *context, const char *identity, struct error *error);
bool devices_replay_timing(void *context, const struct store_timing *timing, struct error *error);
