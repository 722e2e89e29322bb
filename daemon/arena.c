#include "daemon/arena.h"

#include "daemon/server.h"

#include <assert.h>
#include <stdlib.h>

#define SLAB_BYTES (2 * MIB)
#define SLOT_BYTES(class) ((size_t)256 << 2 * (class))

static_assert(SLOT_BYTES(ARENA_CLASSES - 1) == LIMIT_SMALL_ARRAY_BYTES, "every small array fits");

struct slab {
    struct list link;
    struct segment segment;
    int class;
    size_t free_count;
    uint16_t free_slots[]; /* a stack, so that the next slot is the one still in the cache */
};

static size_t slot_count(int class)
{
    return SLAB_BYTES / SLOT_BYTES(class);
}

static void free_slab(struct arena *arena, struct slab *slab)
{
    list_remove(&slab->link);
    segment_close(arena->server, &slab->segment);
    free(slab);
}

static struct slab *add_slab(struct arena *arena, int class, struct error *error)
{
    size_t count = slot_count(class);
    struct slab *slab = malloc(sizeof *slab + count * sizeof *slab->free_slots);

    if (!slab) {
        (void)error_no_memory(error);
        return NULL;
    }
    if (!segment_create(&slab->segment, SLAB_BYTES, error)) {
        free(slab);
        return NULL;
    }
    slab->class = class;
    slab->free_count = count;
    for (size_t i = 0; i < count; i++)
        slab->free_slots[i] = count - 1 - i;
    list_prepend(&arena->slabs[class], &slab->link);
    return slab;
}

bool arena_take(struct arena *arena, uint64_t size, struct slot *slot, struct error *error)
{
    int class = 0;

    assert(size <= LIMIT_SMALL_ARRAY_BYTES);
    while (SLOT_BYTES(class) < size)
        ++class;

    struct slab *slab = list_first(&arena->slabs[class], struct slab, link);
    if (!slab || slab->free_count == 0)
        slab = add_slab(arena, class, error);
    if (!slab || !segment_map(&slab->segment, error))
        return false;

    size_t index = slab->free_slots[--slab->free_count];
    *slot = (struct slot){slab, &slab->segment, index * SLOT_BYTES(class)};
    if (slab->free_count == 0) {
        list_remove(&slab->link);
        list_append(&arena->slabs[class], &slab->link);
    }
    return true;
}

void arena_give_back(struct arena *arena, const struct slot *slot)
{
    struct slab *slab = slot->slab;

    if (slab->free_count == 0) {
        list_remove(&slab->link);
        list_prepend(&arena->slabs[slab->class], &slab->link);
    }
    slab->free_slots[slab->free_count++] = slot->offset / SLOT_BYTES(slab->class);
    if (slab->free_count == slot_count(slab->class))
        dispatcher_sweep_soon(&arena->server->dispatcher);
}

void arena_trim(struct arena *arena)
{
    for (int class = 0; class < ARENA_CLASSES; ++class) {
        bool has_spare = false;

        list_for_each (slab, &arena->slabs[class], struct slab, link) {
            if (slab->free_count < slot_count(class))
                continue;
            if (has_spare)
                free_slab(arena, slab);
            has_spare = true;
        }
    }
}

void arena_init(struct arena *arena, struct server *server)
{
    arena->server = server;
    for (int class = 0; class < ARENA_CLASSES; ++class)
        list_init(&arena->slabs[class]);
}

void arena_close(struct arena *arena)
{
    for (int class = 0; class < ARENA_CLASSES; ++class)
        list_for_each (slab, &arena->slabs[class], struct slab, link)
            free_slab(arena, slab);
}
