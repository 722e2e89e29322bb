#include "daemon/memory.h"

#include "daemon/server.h"
#include "daemon/user.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define SPARE_COUNT 8
#define SPARE_SECONDS 2.0

/* Spares */

static void give_up_home(struct backing *backing)
{
    if (backing->slot.slab)
        arena_give_back(&backing->user->arena, &backing->slot);
    else if (backing_has_home(backing))
        segment_close(backing->user->server, &backing->own);
    backing->slot = (struct slot){0};
    backing->is_shared = false;
}

static void destroy(struct backing *backing)
{
    give_up_home(backing);
    list_remove(&backing->link);
    free(backing);
}

static void drop_spare(struct memory *memory, struct backing *spare)
{
    memory->spare_count--;
    memory->spare_bytes -= spare->size;
    destroy(spare);
}

/* Drops the oldest spares until they fit beside what is in use. */
static void trim_spares(struct server *server)
{
    struct memory *memory = &server->memory;

    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that a dropped spare left the list */
    list_for_each (spare, &memory->spares, struct backing, link) {
        if (memory->spare_count <= SPARE_COUNT &&
            memory_used(server) + memory->spare_bytes <= server->config->host_memory)
            return;
        drop_spare(memory, spare);
    }
}

static void keep_spare(struct server *server, struct backing *backing)
{
    struct memory *memory = &server->memory;

    backing->expiry = server_now(server) + SPARE_SECONDS;
    list_remove(&backing->link);
    list_append(&memory->spares, &backing->link);
    memory->spare_count++;
    memory->spare_bytes += backing->size;
    trim_spares(server);
    dispatcher_sweep_soon(&server->dispatcher);
}

/* Only the same user's will do, since the old contents stay. */
static bool take_spare(struct memory *memory, struct backing *backing)
{
    list_for_each (spare, &memory->spares, struct backing, link) {
        if (spare->user != backing->user || spare->size != backing->size)
            continue;
        backing->own = spare->own;
        spare->slot.segment = NULL;
        drop_spare(memory, spare);
        return true;
    }
    return false;
}

bool memory_sweep(struct server *server, double now)
{
    list_for_each (spare, &server->memory.spares, struct backing, link)
        if (spare->expiry <= now)
            drop_spare(&server->memory, spare);
    list_for_each (user, &server->users, struct user, link)
        arena_trim(&user->arena);
    return server->memory.spare_count > 0;
}

/* Accounts */

uint64_t memory_used(const struct server *server)
{
    uint64_t used = server->memory.array_bytes;

    for (int i = 0; server->fleet && i < server->devices.count; i++)
        used += fleet_status(server->fleet, i)->pool_bytes;
    return used;
}

static bool check_quota(const struct user *user, uint64_t held, uint64_t size, struct error *error)
{
    if (held + size > user->limits.memory_bytes)
        return error_set(error, ERROR_QUOTA, "%s needs %s and holds %s, but its memory quota is %s",
                         user->name, text_bytes(size).text, text_bytes(held).text,
                         text_bytes(user->limits.memory_bytes).text);
    return true;
}

static bool check_limit(const struct server *server, uint64_t used, uint64_t size,
                        struct error *error)
{
    if (used + size > server->config->host_memory)
        return error_set(error, ERROR_OUT_OF_MEMORY,
                         "%s is needed and %s is in use, but --host-memory is %s",
                         text_bytes(size).text, text_bytes(used).text,
                         text_bytes(server->config->host_memory).text);
    return true;
}

bool memory_could_admit(const struct user *user, uint64_t size, struct error *error)
{
    return check_quota(user, 0, size, error) && check_limit(user->server, 0, size, error);
}

bool memory_admit(struct user *user, uint64_t size, struct error *error)
{
    struct server *server = user->server;

    while (!check_quota(user, user->memory_bytes, size, error))
        if (size > user->limits.memory_bytes || !arrays_shed(user))
            return false;
    list_for_each (other, &server->users, struct user, link) {
        bool can_shed = size <= server->config->host_memory;

        while (can_shed && memory_used(server) + size > server->config->host_memory)
            can_shed = arrays_shed(other);
    }
    return check_limit(server, memory_used(server), size, error);
}

/* Each takes a descriptor, and one user must not leave none for the others' connections. */
static bool admit_memfd(struct user *user, struct error *error)
{
    struct rlimit descriptors = {RLIM_INFINITY, RLIM_INFINITY};

    getrlimit(RLIMIT_NOFILE, &descriptors);
    while (user->arrays.memfd_count >= descriptors.rlim_cur / 2)
        if (!arrays_shed(user))
            return error_set(error, ERROR_QUOTA,
                             "%s has %zu arrays in shared memory, which is half of the daemon's "
                             "limit on open files",
                             user->name, user->arrays.memfd_count);
    return true;
}

static void charge(struct backing *backing)
{
    struct server *server = backing->user->server;

    backing->is_charged = true;
    backing->user->memory_bytes += backing->size;
    backing->user->arrays.memfd_count += !backing->slot.slab;
    server->memory.array_bytes += backing->size;
    trim_spares(server);
}

void backing_discharge(struct backing *backing)
{
    if (!backing->is_charged)
        return;
    backing->is_charged = false;
    backing->user->memory_bytes -= backing->size;
    backing->user->arrays.memfd_count -= !backing->slot.slab;
    backing->user->server->memory.array_bytes -= backing->size;
}

/* Backings */

struct backing *backing_new(struct user *user, uint64_t size, struct error *error)
{
    struct backing *backing = malloc(sizeof *backing);

    if (!backing) {
        (void)error_no_memory(error);
        return NULL;
    }
    *backing = (struct backing){.user = user, .size = size};
    list_append(&user->server->memory.backings, &backing->link);
    return backing;
}

static bool find_home(struct backing *backing, enum backing_use use, struct error *error)
{
    struct user *user = backing->user;

    if (use == BACKING_PRIVATE && backing->size <= LIMIT_SMALL_ARRAY_BYTES)
        return arena_take(&user->arena, backing->size, &backing->slot, error);
    if (!admit_memfd(user, error))
        return false;

    bool is_reused = use != BACKING_ZEROED && take_spare(&user->server->memory, backing);
    if (!is_reused && !segment_create(&backing->own, backing->size, error))
        return false;
    backing->slot.segment = &backing->own;
    return true;
}

bool backing_allocate(struct backing *backing, enum backing_use use, struct error *error)
{
    if (!memory_admit(backing->user, backing->size, error) || !find_home(backing, use, error))
        return false;
    charge(backing);
    return true;
}

bool backing_adopt(struct backing *backing, const struct segment *segment, struct error *error)
{
    if (!memory_admit(backing->user, backing->size, error) || !admit_memfd(backing->user, error))
        return false;
    backing->own = *segment;
    backing->slot.segment = &backing->own;
    backing->is_shared = true;
    charge(backing);
    return true;
}

struct home backing_home(const struct backing *backing)
{
    return (struct home){backing->slot.segment->fd, backing->slot.offset};
}

bool backing_map(struct backing *backing, struct error *error)
{
    return segment_map(backing->slot.segment, error);
}

void backing_write(const struct backing *backing, uint64_t offset, const void *bytes, size_t size)
{
    const struct slot *slot = &backing->slot;

    if (!segment_write(slot->segment, slot->offset + offset, bytes, size))
        memcpy(backing_bytes(backing) + offset, bytes, size);
}

void backing_vacate(struct backing *backing)
{
    backing_discharge(backing);
    give_up_home(backing);
}

void backing_free(struct backing *backing)
{
    struct server *server = backing->user->server;

    backing_discharge(backing);
    if (backing_has_home(backing) && backing->size > LIMIT_SMALL_ARRAY_BYTES &&
        !backing->is_shared && server->phase == SERVER_SERVING)
        keep_spare(server, backing);
    else
        destroy(backing);
}

void memory_init(struct memory *memory)
{
    *memory = (struct memory){0};
    list_init(&memory->backings);
    list_init(&memory->spares);
}

void memory_close(struct server *server)
{
    list_for_each (backing, &server->memory.backings, struct backing, link)
        destroy(backing);
    list_for_each (spare, &server->memory.spares, struct backing, link)
        destroy(spare);
}
