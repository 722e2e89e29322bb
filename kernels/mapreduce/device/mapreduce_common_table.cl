/*
 * Combining in one hash table for all work-items: the shape for GPUs, where a value fits a word.
 * Nothing here waits for another work-item.
 *
 * A slot's tag is set once, by compare-and-swap. It is a key of up to 7 bytes with its size + 1; or
 * for a longer one, the top of its hash and its place in the heap, where it was written before. A
 * key that is not visible yet only gets a second slot, and the two are combined after sorting.
 *
 * Values reach a slot through two caches, which spare a hot key's cell: a work-item holds on to its
 * last one, and a work-group combines in local memory for the slots that it met first.
 */
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable

#define HCD_SHORT_KEY_BYTES 7
#define HCD_LONG_KEY (1UL << 63)

/*
 * A cell is a value's bits. Where `combine` is not a sum, no identity is known, so they are stored
 * exclusive-or this, and 0 is an empty cell. The one value that would read as empty is counted.
 */
#define HCD_BLANK 0xfff7a5c31e9d4b62UL

struct hcd_slot {
    ulong tag, cell;
#if !HCD_COMBINE_ADDS
    ulong blanks;
#endif
};

struct hcd_table {
    global struct hcd_slot *slots;
    uint bits, most_keys;
    struct hcd_heap heap;
    local uint *owners; /* slots, or HCD_NOWHERE */
    local ulong *cells;
    uint held_slot;
    hcd_value held;
};

#if HCD_COMBINE_ADDS

HCD_INLINE hcd_value hcd_value_in(ulong cell)
{
    return (hcd_value)cell;
}

HCD_INLINE void hcd_pour_global(global ulong *cell, hcd_value value, global struct hcd_slot *slot)
{
    atom_add(cell, (ulong)value);
}

/* In halves, which is all that local memory adds in one step. */
HCD_INLINE void hcd_pour_local(local ulong *cell, hcd_value value, global struct hcd_slot *slot)
{
    local uint *halves = (local uint *)cell;
    uint low = (ulong)value, high = (ulong)value >> 32;

    high += atomic_add(halves, low) + low < low;
    if (high != 0)
        atomic_add(halves + 1, high);
}

#else

HCD_INLINE hcd_value hcd_value_in(ulong cell)
{
    union {
        ulong bits;
        hcd_value value;
    } both = {cell ^ HCD_BLANK};

    return both.value;
}

/* A swap fails only because another has succeeded. */
#define HCD_DEFINE_POUR(name, space)                                                           \
    HCD_INLINE void name(space ulong *cell, hcd_value value, global struct hcd_slot *slot)     \
    {                                                                                          \
        ulong seen = *(volatile space ulong *)cell, expected, wanted;                          \
        do {                                                                                   \
            hcd_value sum = seen != 0 ? combine(hcd_value_in(seen), value) : value;            \
            expected = seen;                                                                   \
            wanted = hcd_value_word(&sum, 0) ^ HCD_BLANK;                                      \
        } while (wanted != seen && (seen = atom_cmpxchg(cell, expected, wanted)) != expected); \
        if (wanted == 0)                                                                       \
            atom_inc(&slot->blanks);                                                           \
    }
HCD_DEFINE_POUR(hcd_pour_global, global)
HCD_DEFINE_POUR(hcd_pour_local, local)

#endif

HCD_INLINE bool hcd_owns_cell(struct hcd_table *table, uint at, uint slot)
{
    uint owner = *(volatile local uint *)(table->owners + at);

    if (owner == HCD_NOWHERE)
        owner = atomic_cmpxchg(table->owners + at, HCD_NOWHERE, slot);
    return owner == HCD_NOWHERE || owner == slot;
}

HCD_INLINE void hcd_let_go(struct hcd_table *table)
{
    uint slot = table->held_slot, at = slot % HCD_LOCAL_CELLS;

    if (slot == HCD_NOWHERE)
        return;
    if (hcd_owns_cell(table, at, slot) || hcd_owns_cell(table, at ^= 1, slot))
        hcd_pour_local(table->cells + at, table->held, table->slots + slot);
    else
        hcd_pour_global(&table->slots[slot].cell, table->held, table->slots + slot);
}

/* NVIDIA's mem_fence reaches no further than the work-group. */
HCD_INLINE void hcd_publish(void)
{
#if HCD_IS_NVIDIA
    __asm__ volatile("membar.gl;" ::: "memory");
#else
    mem_fence(CLK_GLOBAL_MEM_FENCE);
#endif
}

/* Makes room for one more key, and returns its whole tag; or 0. */
HCD_INLINE ulong hcd_reserve(struct hcd_table *table, ulong tag, const hcd_key *key)
{
    global struct hcd_status *status = table->heap.status;
    uint kept = HCD_NOWHERE;

    if (atomic_inc(&status->keys) >= table->most_keys)
        atomic_or(&status->lacks_slots, 1);
    else
        kept = tag & HCD_LONG_KEY ? hcd_keep_key(table->heap, key) : 0;
    if (kept == HCD_NOWHERE) {
        atomic_dec(&status->keys);
        return 0;
    }
    if (tag & HCD_LONG_KEY)
        hcd_publish();
    return tag | kept;
}

/* The cache may hold words from before the key was written, so a difference is read again. */
HCD_INLINE bool hcd_is_long_key(global const ulong *kept, const hcd_key *key)
{
    if (hcd_is_kept_key(kept, key))
        return true;

    volatile global const ulong *fresh = kept;
    bool is_same = fresh[0] == hcd_key_size(key);
    for (uint i = 0; is_same && i < hcd_words_of(hcd_key_size(key)); i++)
        is_same = fresh[1 + i] == hcd_key_word(key, i);
    return is_same;
}

HCD_INLINE uint hcd_home_of(ulong tag, uint bits)
{
    return (tag & HCD_LONG_KEY ? tag << 1 : hcd_mix(0, tag)) >> (64 - bits);
}

/* The key's slot, or HCD_NOWHERE. Half of the slots stay empty, which ends the search. */
HCD_INLINE uint hcd_claim(struct hcd_table *table, const hcd_key *key)
{
    uint size = hcd_key_size(key);
    bool is_long = size > HCD_SHORT_KEY_BYTES;
    ulong tag = is_long ? HCD_LONG_KEY | hcd_hash_key(key) >> 32 << 32
                        : (ulong)(size + 1) << 56 | hcd_key_word(key, 0);
    ulong reserved = 0;

    for (uint at = hcd_home_of(tag, table->bits);; at = (at + 1) & ((1U << table->bits) - 1)) {
        global ulong *place = &table->slots[at].tag;
        ulong seen = *place; /* from the cache: what is set is final */

        if (seen == 0)
            seen = *(volatile global ulong *)place;
        if (seen == 0) {
            if (reserved == 0 && (reserved = hcd_reserve(table, tag, key)) == 0)
                return HCD_NOWHERE;
            if ((seen = atom_cmpxchg(place, 0UL, reserved)) == 0)
                return at;
        }
        if (is_long
                ? seen >> 32 == tag >> 32 && hcd_is_long_key(table->heap.words + (uint)seen, key)
                : seen == tag) {
            if (reserved != 0)
                atomic_dec(&table->heap.status->keys);
            return at;
        }
    }
}

/* False if the table is too full to take the pair. */
HCD_INLINE bool hcd_add(struct hcd_table *table, const hcd_key *key, const hcd_value *value)
{
    uint slot = hcd_claim(table, key);

    if (slot == HCD_NOWHERE)
        return false;
    if (slot == table->held_slot) {
        table->held = combine(table->held, *value);
    } else {
        hcd_let_go(table);
        table->held_slot = slot;
        table->held = *value;
    }
    return true;
}

/* Declares `name`, for the work-item. It must be closed by all of them. */
#define HCD_OPEN_TABLE(name, form, all_slots, words, status, own_keys)          \
    local uint owners[HCD_LOCAL_CELLS];                                         \
    local ulong cells[HCD_LOCAL_CELLS];                                         \
    struct hcd_table name = {                                                   \
        all_slots, form.bits, form.most_keys, {words, form.heap_words, status}, \
        owners,    cells,     HCD_NOWHERE};                                     \
    for (uint i = get_local_id(0); i < HCD_LOCAL_CELLS; i += HCD_LANES) {       \
        owners[i] = HCD_NOWHERE;                                                \
        cells[i] = 0;                                                           \
    }                                                                           \
    barrier(CLK_LOCAL_MEM_FENCE)

HCD_INLINE uint hcd_close_table(struct hcd_table *table)
{
    hcd_let_go(table);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = get_local_id(0); i < HCD_LOCAL_CELLS; i += HCD_LANES) {
        if (table->cells[i] == 0)
            continue;

        global struct hcd_slot *slot = table->slots + table->owners[i];
        hcd_pour_global(&slot->cell, hcd_value_in(table->cells[i]), slot);
    }
    return 0;
}

HCD_INLINE void hcd_write_slot(struct hcd_writer *writer, global const struct hcd_slot *slot,
                               global const ulong *heap)
{
    ulong tag = slot->tag;

    if (tag == 0)
        return;

    hcd_key key =
        tag & HCD_LONG_KEY ? hcd_kept_key(heap + (uint)tag) : hcd_key_from(slot, (tag >> 56) - 1);
    hcd_value value = hcd_value_in(slot->cell);
#if !HCD_COMBINE_ADDS
    for (ulong i = slot->cell == 0; i < slot->blanks; i++)
        value = combine(value, hcd_value_in(0));
#endif
    hcd_write_pair(writer, &key, &value);
}

/* Moves what a smaller table held into one that the host has cleared. */
kernel void hcd_renew(struct hcd_table_form form, global struct hcd_slot *slots, uint old_bits,
                      global const struct hcd_slot *old)
{
    for (uint i = get_global_id(0); i < 1U << old_bits; i += get_global_size(0)) {
        if (old[i].tag == 0)
            continue;

        uint at = hcd_home_of(old[i].tag, form.bits);
        while (atom_cmpxchg(&slots[at].tag, 0UL, old[i].tag) != 0)
            at = (at + 1) & ((1U << form.bits) - 1);
        slots[at].cell = old[i].cell;
#if !HCD_COMBINE_ADDS
        slots[at].blanks = old[i].blanks;
#endif
    }
}
