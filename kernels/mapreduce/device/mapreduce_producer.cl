/*
 * Producers: kernels whose output has an unknown size. Each is launched once to count, and after
 * hcd_scan once for each window of its output that a batch can hold.
 *
 * A writer never leaves its window, whatever the second pass emits.
 */
struct hcd_batch {
    struct hcd_column keys, values;
};

HCD_INLINE struct hcd_batch hcd_batch_of(global uchar *buffer, struct hcd_layout layout)
{
    return (struct hcd_batch){
        {buffer + layout.keys, (global ulong *)(buffer + layout.key_ends)},
        {buffer + layout.values, (global ulong *)(buffer + layout.value_ends)}};
}

/* Whether this is the first fault, which alone is reported. */
HCD_INLINE bool hcd_raise(global struct hcd_status *status, uint fault, uint role)
{
    if (atomic_cmpxchg(&status->fault, HCD_NO_FAULT, fault) != HCD_NO_FAULT)
        return false;
    status->role = role;
    return true;
}

HCD_INLINE struct hcd_amount hcd_plus(struct hcd_amount a, struct hcd_amount b)
{
    return (struct hcd_amount){a.pairs + b.pairs, a.key_bytes + b.key_bytes,
                               a.value_bytes + b.value_bytes};
}

HCD_INLINE struct hcd_amount hcd_minus(struct hcd_amount a, struct hcd_amount b)
{
    return (struct hcd_amount){a.pairs - b.pairs, a.key_bytes - b.key_bytes,
                               a.value_bytes - b.value_bytes};
}

HCD_INLINE bool hcd_fits(struct hcd_amount amount, struct hcd_amount room)
{
    return (amount.pairs <= room.pairs) & (amount.key_bytes <= room.key_bytes) &
           (amount.value_bytes <= room.value_bytes);
}

/* Where share `index` of `shares` starts. */
HCD_INLINE ulong hcd_share(ulong count, uint index, uint shares)
{
    return count * index / shares;
}

#define HCD_PRODUCER_ARGUMENTS                                                    \
    struct hcd_window window, global struct hcd_tally *tallies, global uchar *to, \
        global struct hcd_status *status

struct hcd_writer {
    struct hcd_batch batch;
    struct hcd_amount at; /* from the window's start; before that it has wrapped around */
    struct hcd_amount room;
    ulong digest;
    uint largest_key, largest_value;
    bool is_counting;
    global struct hcd_tally *tally;
    global struct hcd_status *status;
};

/* False if the work-item has nothing to do in this launch. */
HCD_INLINE bool hcd_open_writer(struct hcd_writer *writer, HCD_PRODUCER_ARGUMENTS)
{
    global struct hcd_tally *tally = tallies + get_global_id(0);

    if (get_global_id(0) >= window.items)
        return false;
    *writer = (struct hcd_writer){.batch = hcd_batch_of(to, window.layout),
                                  .room = window.room,
                                  .is_counting = window.is_counting,
                                  .tally = tally,
                                  .status = status};
    if (window.is_counting)
        return true;

    ulong begin = tally[0].amount.pairs, end = tally[1].amount.pairs;
    writer->at = hcd_minus(tally->amount, window.first);
    return end > max(begin, window.first.pairs) &&
           (begin < window.first.pairs || hcd_fits(writer->at, window.room));
}

/* Counts a pair, and says whether to write it at the place that the writer had before. */
HCD_INLINE bool hcd_advance(struct hcd_writer *writer, uint key_size, uint value_size)
{
    struct hcd_amount at = writer->at;

    writer->at = hcd_plus(at, (struct hcd_amount){1, key_size, value_size});
    writer->largest_key = max(writer->largest_key, key_size);
    writer->largest_value = max(writer->largest_value, value_size);
    if (writer->is_counting || !hcd_fits(at, writer->room))
        return false;
    if (hcd_fits(writer->at, writer->room))
        return true;
    writer->status->stop = at;
    return false;
}

HCD_INLINE void hcd_write_pair(struct hcd_writer *writer, const hcd_key *key,
                               const hcd_value *value)
{
    struct hcd_amount at = writer->at;

    if (hcd_advance(writer, hcd_key_size(key), hcd_value_size(value))) {
        hcd_key_set(writer->batch.keys, at.pairs, at.key_bytes, key);
        hcd_value_set(writer->batch.values, at.pairs, at.value_bytes, value);
    }
}

HCD_INLINE void hcd_write_result(struct hcd_writer *writer, const hcd_key *key,
                                 const hcd_result *result)
{
    struct hcd_amount at = writer->at;

    if (hcd_advance(writer, hcd_key_size(key), hcd_result_size(result))) {
        hcd_key_set(writer->batch.keys, at.pairs, at.key_bytes, key);
        hcd_result_set(writer->batch.values, at.pairs, at.value_bytes, result);
    }
}

HCD_INLINE void hcd_close_writer(struct hcd_writer *writer, struct hcd_window window, uint role)
{
    if (window.is_counting) {
        *writer->tally = (struct hcd_tally){writer->at, writer->digest};
        if (writer->at.pairs > 0) {
            atomic_max(&writer->status->largest_key, writer->largest_key);
            atomic_max(&writer->status->largest_value, writer->largest_value);
        }
        return;
    }

    struct hcd_amount end = hcd_minus(writer->tally[1].amount, window.first);
    if (!hcd_fits(writer->at, end) || !hcd_fits(end, writer->at) ||
        writer->digest != writer->tally->digest)
        hcd_raise(writer->status, HCD_INCONSISTENT, role);
}

/* Turns each amount into the sum of those before it, and appends the total. One work-group. */
kernel void hcd_scan(global struct hcd_tally *tallies, uint count, global struct hcd_status *status)
{
    local struct hcd_amount sums[HCD_LANES];
    uint lane = get_local_id(0);
    uint begin = hcd_share(count, lane, HCD_LANES), end = hcd_share(count, lane + 1, HCD_LANES);
    struct hcd_amount sum = {0, 0, 0}, before = {0, 0, 0};

    for (uint i = begin; i < end; i++)
        sum = hcd_plus(sum, tallies[i].amount);
    sums[lane] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint i = 0; i < lane; i++)
        before = hcd_plus(before, sums[i]);
    for (uint i = begin; i < end; i++) {
        struct hcd_amount own = tallies[i].amount;

        tallies[i].amount = before;
        before = hcd_plus(before, own);
    }
    if (lane == HCD_LANES - 1) {
        tallies[count].amount = before;
        status->total = before;
    }
}
