/* Where a table keeps the keys that are too long for a slot: each is its size, then its words. */
#define HCD_NOWHERE UINT_MAX
#define HCD_FEW_WORDS 1024

struct hcd_heap {
    global ulong *words;
    uint capacity;
    global struct hcd_status *status;
};

HCD_INLINE uint hcd_words_of(uint size)
{
    return (size + 7) / 8;
}

HCD_INLINE ulong hcd_hash_key(const hcd_key *key)
{
    ulong hash = 0;

    HCD_DIGEST(hcd_key, key, hash);
    return hash;
}

/* Failed additions are left in the count, so large ones must not be made, or it could wrap. */
HCD_INLINE uint hcd_take_words(struct hcd_heap heap, uint words)
{
    uint seen = 0, expected;

    if (words <= HCD_FEW_WORDS)
        return atomic_add(&heap.status->heap_words, words);
    do {
        expected = seen;
        if ((ulong)seen + words > heap.capacity)
            return HCD_NOWHERE;
    } while ((seen = atomic_cmpxchg(&heap.status->heap_words, seen, seen + words)) != expected);
    return seen;
}

/* Returns the key's place, or HCD_NOWHERE after telling the host how much was lacking. */
HCD_INLINE uint hcd_keep_key(struct hcd_heap heap, const hcd_key *key)
{
    uint size = hcd_key_size(key), words = 1 + hcd_words_of(size);
    uint at = hcd_take_words(heap, words);

    if ((ulong)at + words > heap.capacity) {
        atomic_max(&heap.status->lacks_heap_words, words);
        return HCD_NOWHERE;
    }
    heap.words[at] = size;
    for (uint i = 0; i < hcd_words_of(size); i++)
        heap.words[at + 1 + i] = hcd_key_word(key, i);
    return at;
}

HCD_INLINE hcd_key hcd_kept_key(global const ulong *kept)
{
    return hcd_key_from(kept + 1, kept[0]);
}

HCD_INLINE bool hcd_is_kept_key(global const ulong *kept, const hcd_key *key)
{
    uint size = hcd_key_size(key);
    bool is_same = kept[0] == size;

    for (uint i = 0; is_same && i < hcd_words_of(size); i++)
        is_same = kept[1 + i] == hcd_key_word(key, i);
    return is_same;
}
