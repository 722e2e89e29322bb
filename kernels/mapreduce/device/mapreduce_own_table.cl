/*
 * Combining in a hash table for each work-item: the shape for CPUs, and on a GPU for values too
 * wide for an atomic operation. Linear probing from the hash's top bits, at most half full.
 *
 * A key of up to 15 bytes is its slot's two words, with its size + 1 in the last byte. For a longer
 * one they are its hash and its place in the heap.
 */
#define HCD_SHORT_KEY_BYTES 15
#define HCD_LONG_KEY 0xffUL
#define HCD_MOVED_KEY 0xfeUL /* to another table, by hcd_unite */

/* A CPU fetches the slots of many pairs before it needs the first. */
#define HCD_QUEUES (HCD_IS_CPU && HCD_VALUE_BYTES <= 32)

struct hcd_slot {
    ulong head, tail;
    hcd_value value;
};

struct hcd_queued {
    struct hcd_slot pair;
    uint at;
};

struct hcd_table {
    global struct hcd_slot *slots;
    uint bits, keys, most_keys;
    struct hcd_heap heap;
    struct hcd_queued *queue;
    uint queued;
};

HCD_INLINE uint hcd_kind_of(ulong tail)
{
    return tail >> 56;
}

HCD_INLINE uint hcd_home_of(ulong head, ulong tail, uint bits)
{
    ulong hash = head * 0x9e3779b97f4a7c15UL ^ tail;

    return (hash ^ hash >> 29) * 0xd6e8feb86659fd93UL >> (64 - bits);
}

HCD_INLINE uint hcd_home_of_slot(ulong head, ulong tail, uint bits)
{
    return hcd_home_of(head, hcd_kind_of(tail) == HCD_LONG_KEY ? 0 : tail, bits);
}

HCD_INLINE uint hcd_after(uint at, uint bits)
{
    return (at + 1) & ((1U << bits) - 1);
}

/* The slot with that short key, or the empty one where it belongs. */
HCD_INLINE global struct hcd_slot *hcd_find_short(global struct hcd_slot *slots, uint bits, uint at,
                                                  ulong head, ulong tail)
{
    while (((slots[at].head ^ head) | (slots[at].tail ^ tail)) != 0 && slots[at].tail != 0)
        at = hcd_after(at, bits);
    return slots + at;
}

HCD_INLINE global struct hcd_slot *hcd_find_long(global struct hcd_slot *slots, uint bits,
                                                 global const ulong *heap, ulong hash,
                                                 const hcd_key *key)
{
    uint at = hcd_home_of(hash, 0, bits);

    while (slots[at].tail != 0 &&
           !(slots[at].head == hash && hcd_kind_of(slots[at].tail) == HCD_LONG_KEY &&
             hcd_is_kept_key(heap + (uint)slots[at].tail, key)))
        at = hcd_after(at, bits);
    return slots + at;
}

HCD_INLINE void hcd_settle(struct hcd_table *table, global struct hcd_slot *slot, ulong head,
                           ulong tail, const hcd_value *value)
{
    if (slot->tail != 0) {
        slot->value = combine(slot->value, *value);
        return;
    }
    slot->head = head;
    slot->tail = tail;
    slot->value = *value;
    table->keys++;
}

HCD_INLINE void hcd_empty_queue(struct hcd_table *table)
{
    for (const struct hcd_queued *next = table->queue; next < table->queue + table->queued;
         next++) {
        ulong head = next->pair.head, tail = next->pair.tail;
        global struct hcd_slot *home = table->slots + next->at;

        if (hcd_is_likely(home->head == head) && hcd_is_likely(home->tail == tail))
            home->value = combine(home->value, next->pair.value);
        else
            hcd_settle(table, hcd_find_short(table->slots, table->bits, next->at, head, tail), head,
                       tail, &next->pair.value);
    }
    table->queued = 0;
}

/* The other half of the slots leaves room for what is queued. */
HCD_INLINE bool hcd_has_room(const struct hcd_table *table)
{
    if (table->keys < table->most_keys)
        return true;
    atomic_or(&table->heap.status->lacks_slots, 1);
    return false;
}

HCD_INLINE bool hcd_add_long(struct hcd_table *table, const hcd_key *key, const hcd_value *value)
{
    ulong hash = hcd_hash_key(key);
    global struct hcd_slot *slot =
        hcd_find_long(table->slots, table->bits, table->heap.words, hash, key);
    uint kept = 0;

    if (slot->tail == 0 &&
        (!hcd_has_room(table) || (kept = hcd_keep_key(table->heap, key)) == HCD_NOWHERE))
        return false;
    hcd_settle(table, slot, hash, HCD_LONG_KEY << 56 | kept, value);
    return true;
}

/* False if the table is too full to take the pair. */
HCD_INLINE bool hcd_add(struct hcd_table *table, const hcd_key *key, const hcd_value *value)
{
    uint size = hcd_key_size(key);

    if (size > HCD_SHORT_KEY_BYTES)
        return hcd_add_long(table, key, value);

#if HCD_KEY_BYTES
    ulong2 words = (ulong2)(hcd_key_word(key, 0), hcd_key_word(key, 1));
#else
    ulong2 words = hcd_load_two(key->data, size);
#endif
    ulong head = words.x, tail = words.y | (ulong)(size + 1) << 56;
    uint at = hcd_home_of(head, tail, table->bits);

#if HCD_QUEUES
    if (table->queued == HCD_QUEUED_PAIRS) {
        hcd_empty_queue(table);
        if (!hcd_has_room(table))
            return false;
    }
    hcd_prefetch(table->slots + at);
    hcd_prefetch((global uchar *)(table->slots + at + 1) - 1);
    table->queue[table->queued++] = (struct hcd_queued){{head, tail, *value}, at};
#else
    global struct hcd_slot *slot = hcd_find_short(table->slots, table->bits, at, head, tail);
    if (slot->tail == 0 && !hcd_has_room(table))
        return false;
    hcd_settle(table, slot, head, tail, value);
#endif
    return true;
}

/* Declares `name`, for the work-item. It must be closed by all of them. */
#define HCD_OPEN_TABLE(name, form, all_slots, words, status, own_keys)    \
    struct hcd_queued queue[HCD_QUEUES ? HCD_QUEUED_PAIRS : 1];           \
    struct hcd_table name = {all_slots + (get_global_id(0) << form.bits), \
                             form.bits,                                   \
                             own_keys,                                    \
                             form.most_keys,                              \
                             {words, form.heap_words, status},            \
                             queue,                                       \
                             0}

/* Returns how many keys it holds. Each launch may add a queue's worth, so the host must know. */
HCD_INLINE uint hcd_close_table(struct hcd_table *table)
{
    if (HCD_QUEUES) {
        hcd_empty_queue(table);
        hcd_has_room(table);
    }
    return table->keys;
}

HCD_INLINE void hcd_write_slot(struct hcd_writer *writer, global const struct hcd_slot *slot,
                               global const ulong *heap)
{
    uint kind = hcd_kind_of(slot->tail);

    if (kind == 0 || kind == HCD_MOVED_KEY)
        return;

    hcd_key key =
        kind == HCD_LONG_KEY ? hcd_kept_key(heap + (uint)slot->tail) : hcd_key_from(slot, kind - 1);
    hcd_value value = slot->value;
    hcd_write_pair(writer, &key, &value);
}

/* Clears the tables, and moves into them what smaller ones held. A work-item for each. */
kernel void hcd_renew(struct hcd_table_form form, global struct hcd_slot *all_slots, uint old_bits,
                      global const struct hcd_slot *all_old, global struct hcd_place *places)
{
    size_t table = get_global_id(0);
    global struct hcd_slot *slots = all_slots + (table << form.bits);
    global const struct hcd_slot *old = all_old + (table << old_bits);

    if (table >= form.tables)
        return;
    if (old_bits == 0)
        places[table].keys = 0;
    for (uint i = 0; i < 1U << form.bits; i++)
        slots[i].head = slots[i].tail = 0;
    for (uint i = 0; old_bits > 0 && i < 1U << old_bits; i++) {
        if (old[i].tail == 0)
            continue;

        uint at = hcd_home_of_slot(old[i].head, old[i].tail, form.bits);
        while (slots[at].tail != 0)
            at = hcd_after(at, form.bits);
        slots[at] = old[i];
    }
}

#if HCD_IS_CPU

HCD_INLINE void hcd_move_to_earlier(global struct hcd_slot *slot, uint home, uint tables, uint bits,
                                    global struct hcd_slot *slots, global const ulong *heap)
{
    for (uint i = 0; i < tables; i++, slots += 1U << bits) {
        global struct hcd_slot *same;

        if (hcd_kind_of(slot->tail) == HCD_LONG_KEY) {
            hcd_key key = hcd_kept_key(heap + (uint)slot->tail);
            same = hcd_find_long(slots, bits, heap, slot->head, &key);
        } else {
            same = hcd_find_short(slots, bits, home, slot->head, slot->tail);
        }
        if (same->tail != 0) {
            same->value = combine(same->value, slot->value);
            slot->tail = HCD_MOVED_KEY << 56;
            return;
        }
    }
}

/*
 * Leaves each key in the first table that has it, which is cheaper than sorting them all. A
 * work-item alone changes the keys whose home is in its range; to the rest those only look taken.
 */
kernel void hcd_unite(struct hcd_table_form form, global struct hcd_slot *all_slots,
                      global const ulong *heap)
{
    uint size = 1U << form.bits;
    uint begin = hcd_share(size, get_global_id(0), get_global_size(0));
    uint end = hcd_share(size, get_global_id(0) + 1, get_global_size(0));

    for (uint table = 1; table < form.tables; table++) {
        global struct hcd_slot *slots = all_slots + ((size_t)table << form.bits);

        for (uint i = begin; i < end || slots[i % size].tail != 0; i++) {
            global struct hcd_slot *slot = slots + (i & (size - 1));
            ulong tail = *(volatile global ulong *)&slot->tail;

            if (tail == 0 || hcd_kind_of(tail) == HCD_MOVED_KEY)
                continue;

            uint home = hcd_home_of_slot(slot->head, tail, form.bits);
            if (home >= begin && home < end)
                hcd_move_to_earlier(slot, home, table, form.bits, all_slots, heap);
        }
    }
}

#endif
