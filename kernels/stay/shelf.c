/* The shelf of kernels/engine.h. Goods are freed outside its lock, since that can take long. */
#include "kernels/runtime/segment.h"
#include "kernels/stay/holdings.h"

#include <stdlib.h>
#include <string.h>

struct entry {
    struct list link;
    void *data;
    void (*free)(void *data);
    struct list buffers;
    uint64_t bytes;
    unsigned holders;
    bool is_obsolete; /* nobody will ask for it again */
    struct origin *origins;
    size_t origin_count, key_size;
    char key[];
};

struct hold {
    struct list link;
    struct entry *entry;
};

static void entry_free(struct entry *entry)
{
    if (entry->free)
        entry->free(entry->data);
    buffers_free(&entry->buffers);
    free(entry->origins);
    free(entry);
}

/* Gives up the lock, and frees what is obsolete or beyond these bounds, unless it is held. */
static void unlock_and_sweep(struct shelf *shelf, size_t count, uint64_t bytes)
{
    struct list swept;

    list_init(&swept);
    list_for_each (entry, &shelf->entries, struct entry, link) {
        if (entry->holders > 0 ||
            (!entry->is_obsolete && shelf->count <= count && shelf->bytes <= bytes))
            continue;
        list_remove(&entry->link);
        list_append(&swept, &entry->link);
        shelf->count--;
        shelf->bytes -= entry->bytes;
    }
    pthread_mutex_unlock(&shelf->lock);
    list_for_each (entry, &swept, struct entry, link)
        entry_free(entry);
}

void shelf_trim(struct shelf *shelf)
{
    pthread_mutex_lock(&shelf->lock);
    unlock_and_sweep(shelf, 0, 0);
}

void shelf_shrink(struct shelf *shelf, uint64_t bytes)
{
    pthread_mutex_lock(&shelf->lock);
    unlock_and_sweep(shelf, shelf->limit, bytes);
}

void shelf_forget_segment(struct shelf *shelf, int number)
{
    pthread_mutex_lock(&shelf->lock);
    list_for_each (entry, &shelf->entries, struct entry, link)
        for (size_t i = 0; i < entry->origin_count; i++)
            entry->is_obsolete |= entry->origins[i].segment == number;
    unlock_and_sweep(shelf, shelf->limit, UINT64_MAX);
}

static void note_origin(struct holdings *holdings, const struct host_operand *visit)
{
    size_t place = 0;

    while (place < holdings->origin_count &&
           holdings->origins[place].stamp.array != visit->stamp.array)
        place++;
    if (place == COUNT_OF(holdings->origins) || !visit->segment)
        return;
    holdings->origins[place] = (struct origin){visit->stamp, visit->segment->number};
    holdings->origin_count = MAX(holdings->origin_count, place + 1);
}

static bool is_outdated(const struct entry *entry, const struct stamp *stamp)
{
    for (size_t i = 0; i < entry->origin_count; i++)
        if (entry->origins[i].stamp.array == stamp->array &&
            entry->origins[i].stamp.version < stamp->version)
            return true;
    return false;
}

void shelf_note_visits(const struct engine_call *call)
{
    struct holdings *holdings = call->stay->holdings;
    struct shelf *shelf = &holdings->workshop->shelf;

    pthread_mutex_lock(&shelf->lock);
    for (size_t i = 0; i < call->visit_count; i++) {
        note_origin(holdings, &call->visits[i]);
        list_for_each (entry, &shelf->entries, struct entry, link)
            entry->is_obsolete |= is_outdated(entry, &call->visits[i].stamp);
    }
    unlock_and_sweep(shelf, shelf->limit, UINT64_MAX);
}

static struct entry *find_entry(struct shelf *shelf, const void *key, size_t key_size)
{
    list_for_each (entry, &shelf->entries, struct entry, link)
        if (entry->key_size == key_size && memcmp(entry->key, key, key_size) == 0)
            return entry;
    return NULL;
}

/* Called with the lock. Takes `hold`. */
static const void *take_hold(struct holdings *holdings, struct entry *entry, struct hold *hold)
{
    list_remove(&entry->link);
    list_append(&holdings->workshop->shelf.entries, &entry->link);
    list_for_each (earlier, &holdings->holds, struct hold, link)
        if (earlier->entry == entry) {
            free(hold);
            return entry->data;
        }
    hold->entry = entry;
    list_append(&holdings->holds, &hold->link);
    entry->holders++;
    holdings->held_bytes += entry->bytes;
    return entry->data;
}

const void *shelf_take(struct stay *stay, const void *key, size_t key_size)
{
    struct shelf *shelf = &stay->holdings->workshop->shelf;

    pthread_mutex_lock(&shelf->lock);
    struct entry *entry = find_entry(shelf, key, key_size);
    struct hold *hold = entry ? malloc(sizeof *hold) : NULL;
    const void *data = hold ? take_hold(stay->holdings, entry, hold) : NULL;
    pthread_mutex_unlock(&shelf->lock);
    return data;
}

/* Of the arrays that the stay has seen, the goods come from those that the key names. */
static struct entry *new_entry(const struct holdings *holdings, const void *key, size_t key_size)
{
    struct entry *entry = calloc(1, sizeof *entry + key_size);

    if (!entry || !(entry->origins = calloc(holdings->origin_count + 1, sizeof *entry->origins))) {
        free(entry);
        return NULL;
    }
    list_init(&entry->buffers);
    memcpy(entry->key, key, entry->key_size = key_size);
    for (size_t i = 0; i < holdings->origin_count; i++)
        if (memmem(key, key_size, &holdings->origins[i].stamp, sizeof(struct stamp)))
            entry->origins[entry->origin_count++] = holdings->origins[i];
    return entry;
}

static void fill_entry(struct entry *entry, struct stay *stay, const struct goods *goods)
{
    entry->data = goods->data;
    entry->free = goods->free;
    for (size_t i = 0; i < goods->buffer_count; i++) {
        struct buffer *buffer = stay_give_up(stay, goods->buffers[i]);

        if (!buffer)
            continue;
        list_append(&entry->buffers, &buffer->link);
        entry->bytes += buffer->bytes;
    }
    stay->holdings->held_bytes -= entry->bytes;
}

static void discard(struct stay *stay, const struct goods *goods)
{
    for (size_t i = 0; i < goods->buffer_count; i++)
        stay_free(stay, goods->buffers[i]);
    if (goods->free)
        goods->free(goods->data);
}

const void *shelf_put(struct stay *stay, const void *key, size_t key_size,
                      const struct goods *goods, struct error *error)
{
    struct shelf *shelf = &stay->holdings->workshop->shelf;
    struct hold *hold = malloc(sizeof *hold);
    struct entry *entry = hold ? new_entry(stay->holdings, key, key_size) : NULL;

    if (!entry) {
        free(hold);
        discard(stay, goods);
        (void)error_no_memory(error);
        return NULL;
    }
    fill_entry(entry, stay, goods);

    pthread_mutex_lock(&shelf->lock);
    struct entry *earlier = find_entry(shelf, key, key_size);
    if (!earlier) {
        list_append(&shelf->entries, &entry->link);
        shelf->count++;
        shelf->bytes += entry->bytes;
    }
    const void *data = take_hold(stay->holdings, earlier ? earlier : entry, hold);
    unlock_and_sweep(shelf, shelf->limit, UINT64_MAX);
    if (earlier)
        entry_free(entry);
    return data;
}

void shelf_return(struct stay *stay)
{
    struct shelf *shelf = &stay->holdings->workshop->shelf;

    pthread_mutex_lock(&shelf->lock);
    list_for_each (hold, &stay->holdings->holds, struct hold, link) {
        hold->entry->holders--;
        free(hold);
    }
    unlock_and_sweep(shelf, shelf->limit, UINT64_MAX);
}
