/*
 * A stable merge sort of a batch, through entries that settle most comparisons by themselves. Pairs
 * move only once, when they are gathered in order, and equal keys are combined on that way.
 */

#if HCD_KEY_BYTES

#define HCD_KEY_LENGTH (HCD_KEY_BYTES / sizeof(hcd_key_element))

HCD_INLINE struct hcd_entry hcd_entry_for(struct hcd_column keys, uint pair)
{
    hcd_key key = hcd_key_get(keys, pair);
    ulong second = HCD_KEY_LENGTH > 1 ? hcd_key_rank(&key, HCD_KEY_LENGTH > 1) : 0;

    return (struct hcd_entry){hcd_key_rank(&key, 0), min(second, (ulong)UINT_MAX), pair};
}

HCD_INLINE bool hcd_holds_whole_key(struct hcd_entry entry)
{
    return HCD_KEY_LENGTH <= 2 && entry.low < UINT_MAX;
}

#else

#define HCD_ENTRY_KEY_BYTES 11U

/* Eleven bytes, and then the size as far as it tells a key from one with more zeros at its end. */
HCD_INLINE struct hcd_entry hcd_entry_for(struct hcd_column keys, uint pair)
{
    hcd_bytes key = hcd_key_get(keys, pair);
    ulong2 words = hcd_load_two(key.data, min(key.size, HCD_ENTRY_KEY_BYTES));
    uint low = hcd_big_endian(words.y) >> 32 | min(key.size, HCD_ENTRY_KEY_BYTES + 1);

    return (struct hcd_entry){hcd_big_endian(words.x), low, pair};
}

HCD_INLINE bool hcd_holds_whole_key(struct hcd_entry entry)
{
    return (entry.low & 0xff) <= HCD_ENTRY_KEY_BYTES;
}

#endif

static __attribute__((noinline)) int hcd_compare_pairs(global uchar *bytes, global ulong *ends,
                                                       uint a, uint b)
{
    struct hcd_column keys = {bytes, ends};

    return hcd_key_order(hcd_key_get(keys, a), hcd_key_get(keys, b));
}

HCD_INLINE bool hcd_begin_alike(struct hcd_entry a, struct hcd_entry b)
{
    return ((a.high ^ b.high) | (a.low ^ b.low)) == 0;
}

HCD_INLINE bool hcd_have_same_key(struct hcd_column keys, struct hcd_entry a, struct hcd_entry b)
{
    return hcd_begin_alike(a, b) && (hcd_holds_whole_key(a) ||
                                     hcd_compare_pairs(keys.bytes, keys.ends, a.pair, b.pair) == 0);
}

HCD_INLINE bool hcd_is_less(struct hcd_column keys, struct hcd_entry a, struct hcd_entry b)
{
#if HCD_HAS_COMPARE
    int order = compare(hcd_key_get(keys, a.pair), hcd_key_get(keys, b.pair));
    if (order != 0)
        return order < 0;
#endif
    if (hcd_begin_alike(a, b) && !hcd_holds_whole_key(a))
        return hcd_compare_pairs(keys.bytes, keys.ends, a.pair, b.pair) < 0;
    return (a.high < b.high) | ((a.high == b.high) & (a.low < b.low));
}

HCD_INLINE int hcd_compare_values(struct hcd_column values, struct hcd_entry a, struct hcd_entry b)
{
    return hcd_value_order(hcd_value_get(values, a.pair), hcd_value_get(values, b.pair));
}

/* Values that are to be distinct are sorted too, which brings the repeats together. */
HCD_INLINE bool hcd_precedes(struct hcd_batch batch, struct hcd_entry a, struct hcd_entry b)
{
    if (HCD_IS_DISTINCT && hcd_have_same_key(batch.keys, a, b))
        return hcd_compare_values(batch.values, a, b) < 0;
    return HCD_DESCENDS ? hcd_is_less(batch.keys, b, a) : hcd_is_less(batch.keys, a, b);
}

#define HCD_BATCH_ARGUMENTS global uchar *from, struct hcd_layout layout

/*
 * Each part is the head of a sorted run. Finds how many of its pairs are sure to come before all
 * that is not here yet. Among equal keys earlier runs go first, unless they are to be combined.
 */
kernel void hcd_cut(HCD_BATCH_ARGUMENTS, uint parts, global struct hcd_status *status)
{
    struct hcd_batch batch = hcd_batch_of(from, layout);
    uint own = get_global_id(0), limiting = parts;
    struct hcd_entry limit = {0};

    if (own >= parts)
        return;
    for (uint i = 0; i < parts; i++) {
        if (!status->parts[i].has_more)
            continue;

        struct hcd_entry last =
            hcd_entry_for(batch.keys, status->parts[i].first + status->parts[i].count - 1);
        if (limiting == parts || hcd_precedes(batch, last, limit)) {
            limiting = i;
            limit = last;
        }
    }

    uint high = status->parts[own].count, low = limiting == parts || limiting == own ? high : 0;
    bool takes_equal = HCD_HAS_COMBINE || own < limiting;
    while (low < high) {
        uint middle = (low + high) / 2;
        struct hcd_entry entry = hcd_entry_for(batch.keys, status->parts[own].first + middle);

        if (takes_equal ? !hcd_precedes(batch, limit, entry) : hcd_precedes(batch, entry, limit))
            low = middle + 1;
        else
            high = middle;
    }
    status->parts[own].taken = low;
}

/* Makes entries for the pairs that are taken from the parts, and sorts each `block` of them. */
kernel void hcd_enter(HCD_BATCH_ARGUMENTS, uint count, uint span, uint block,
                      global struct hcd_entry *entries, global const struct hcd_status *status)
{
    struct hcd_batch batch = hcd_batch_of(from, layout);
    global const struct hcd_part *part = status->parts;
    uint begin = min(get_global_id(0) * span, (size_t)count), end = min(begin + span, count);

    for (uint i = begin, passed = 0; i < end; i++) {
        for (; i - passed >= part->taken; part++)
            passed += part->taken;

        struct hcd_entry entry = hcd_entry_for(batch.keys, part->first + i - passed);
        uint at = i;
        for (; (at & (block - 1)) > 0 && hcd_precedes(batch, entry, entries[at - 1]); at--)
            entries[at] = entries[at - 1];
        entries[at] = entry;
    }
}

/* How many of the first `count` of the two lists' merger come from the left one. */
HCD_INLINE uint hcd_split(struct hcd_batch batch, global const struct hcd_entry *left,
                          uint left_count, uint right_count, uint count)
{
    global const struct hcd_entry *right = left + left_count;
    uint low = sub_sat(count, right_count), high = min(count, left_count);

    while (low < high) {
        uint middle = (low + high) / 2;

        if (hcd_precedes(batch, right[count - 1 - middle], left[middle]))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Where the two lists around `at` start and end. Each is `width` entries, or that many parts. */
HCD_INLINE uint3 hcd_lists_around(uint at, uint count, uint width, uint part_count,
                                  global const struct hcd_part *parts)
{
    uint3 bounds = 0;

    if (part_count == 0)
        return min((at & ~(2 * width - 1)) + (uint3)(0, width, 2 * width), (uint3)count);
    for (uint i = 0; i < part_count && (bounds.z <= at || (i & (2 * width - 1)) > 0); i++) {
        if ((i & (2 * width - 1)) == 0)
            bounds.x = bounds.z;
        bounds.z += parts[i].taken;
        if ((i & width) == 0)
            bounds.y = bounds.z;
    }
    return bounds;
}

/* Merges each two sorted lists. A work-item makes `span` of the output. */
kernel void hcd_merge(HCD_BATCH_ARGUMENTS, uint count, uint span, uint width, uint part_count,
                      global const struct hcd_status *status,
                      global const struct hcd_entry *entries, global struct hcd_entry *merged)
{
    struct hcd_batch batch = hcd_batch_of(from, layout);
    uint at = min(get_global_id(0) * span, (size_t)count), end = min(at + span, count);

    while (at < end) {
        uint3 bounds = hcd_lists_around(at, count, width, part_count, status->parts);
        uint first = bounds.x, middle = bounds.y, last = bounds.z, stop = min(last, end);

        if (first == middle || middle == last ||
            !hcd_precedes(batch, entries[middle], entries[middle - 1])) {
            for (; at < stop; at++)
                merged[at] = entries[at];
            continue;
        }

        uint left =
            first + hcd_split(batch, entries + first, middle - first, last - middle, at - first);
        uint right = middle + at - left;
        while (at < stop && left < middle && right < last) {
            bool takes_right = hcd_precedes(batch, entries[right], entries[left]);

            merged[at++] = entries[takes_right ? right : left];
            right += takes_right;
            left += !takes_right;
        }
        for (uint rest = left < middle ? left : right; at < stop; at++)
            merged[at] = entries[rest++];
    }
}

#if HCD_HAS_TABLE && !HCD_IS_CPU

/* Thousands of tables may share a key. This combines each block's values into the key's first. */
kernel void hcd_fold(HCD_BATCH_ARGUMENTS, uint count, global const struct hcd_entry *entries)
{
    struct hcd_batch batch = hcd_batch_of(from, layout);
    global hcd_value *values = (global hcd_value *)batch.values.bytes;
    uint head = min(get_global_id(0) * HCD_FOLDED_BLOCK, (size_t)count);
    uint end = min(head + HCD_FOLDED_BLOCK, count);

    for (uint i = head + 1; i < end; i++) {
        if (hcd_have_same_key(batch.keys, entries[head], entries[i]))
            values[entries[head].pair] =
                combine(values[entries[head].pair], values[entries[i].pair]);
        else
            head = i;
    }
}

#endif

/* Pairs are met in no order in memory, so a CPU asks for them early. */
HCD_INLINE void hcd_look_ahead(struct hcd_batch batch, global const struct hcd_entry *entries,
                               uint at, uint count)
{
    if (!HCD_IS_CPU || at + 16 >= count)
        return;

    uint far = entries[at + 16].pair, near = entries[at + 8].pair;
    hcd_prefetch(HCD_KEY_BYTES ? batch.keys.bytes + (size_t)far * HCD_KEY_BYTES
                               : (global uchar *)(batch.keys.ends + far));
    hcd_prefetch(HCD_VALUE_BYTES ? batch.values.bytes + (size_t)far * HCD_VALUE_BYTES
                                 : (global uchar *)(batch.values.ends + far));
    if (!HCD_KEY_BYTES)
        hcd_prefetch(batch.keys.bytes + batch.keys.ends[near] - 1);
}

/* Only a program's own `compare` can leave sorted neighbours otherwise. */
HCD_INLINE bool hcd_is_in_order(struct hcd_batch batch, struct hcd_entry a, struct hcd_entry b)
{
    return !HCD_HAS_COMPARE || hcd_have_same_key(batch.keys, a, b) ||
           (hcd_precedes(batch, a, b) && !hcd_precedes(batch, b, a));
}

/* Whether `b` is combined into the pair before it, or repeats that. */
HCD_INLINE bool hcd_is_absorbed(struct hcd_batch batch, struct hcd_entry a, struct hcd_entry b)
{
    if (HCD_HAS_COMBINE)
        return hcd_have_same_key(batch.keys, a, b);
    return HCD_IS_DISTINCT && hcd_have_same_key(batch.keys, a, b) &&
           hcd_compare_values(batch.values, a, b) == 0;
}

/* After hcd_fold, `block` is HCD_FOLDED_BLOCK; otherwise 1. */
kernel void hcd_gather(HCD_PRODUCER_ARGUMENTS, HCD_BATCH_ARGUMENTS, uint count, uint block,
                       global const struct hcd_entry *entries)
{
    struct hcd_batch batch = hcd_batch_of(from, layout);
    struct hcd_writer writer;

    if (!hcd_open_writer(&writer, window, tallies, to, status))
        return;

    uint end = hcd_share(count, get_global_id(0) + 1, window.items);
    for (uint i = hcd_share(count, get_global_id(0), window.items); i < end; i++) {
        struct hcd_entry entry = entries[i];

        hcd_look_ahead(batch, entries, i, count);
        if (i > 0 && !hcd_is_in_order(batch, entries[i - 1], entry))
            hcd_raise(status, HCD_DISORDERED, HCD_MAP);
        if (i > 0 && hcd_is_absorbed(batch, entries[i - 1], entry))
            continue;

        hcd_key key = hcd_key_get(batch.keys, entry.pair);
        hcd_value value = hcd_value_get(batch.values, entry.pair);
#if HCD_HAS_COMBINE
        for (uint next = (i | (block - 1)) + 1;
             next < count && hcd_have_same_key(batch.keys, entry, entries[next]); next += block)
            value = combine(value, hcd_value_get(batch.values, entries[next].pair));
#endif
        hcd_write_pair(&writer, &key, &value);
    }
    hcd_close_writer(&writer, window, HCD_MAP);
}
