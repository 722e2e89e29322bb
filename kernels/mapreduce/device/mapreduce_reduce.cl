/* The program's functions of sorted pairs. */

#if HCD_HAS_REDUCE

/* The batch has each key once, and says where each one's values end. */
kernel void hcd_reduce(HCD_PRODUCER_ARGUMENTS, HCD_BATCH_ARGUMENTS, uint count, uint round,
                       HCD_EMITTER_ARGUMENTS)
{
    struct hcd_batch batch = hcd_batch_of(from, layout);
    global const ulong *ends = (global const ulong *)(from + layout.group_ends);
    hcd_emitter out = hcd_emitter_for(HCD_REDUCE, round, status, params, scratch);
    struct hcd_writer writer;

    if (!hcd_open_writer(&writer, window, tallies, to, status))
        return;

    uint end = hcd_share(count, get_global_id(0) + 1, window.items);
    out.writer = &writer;
    for (uint i = hcd_share(count, get_global_id(0), window.items); i < end; i++) {
        hcd_key key = hcd_key_get(batch.keys, i);
        uint first = i > 0 ? ends[i - 1] : 0;

        out.key = &key;
        hcd_forget(&out);
        reduce(&out, key, (hcd_values){ends[i] - first, first, 0, batch.values});
    }
    hcd_close_writer(&writer, window, HCD_REDUCE);
}

#endif

#if HCD_HAS_ITERATE

kernel void hcd_iterate(HCD_BATCH_ARGUMENTS, uint count, uint round,
                        global struct hcd_status *status, HCD_EMITTER_ARGUMENTS)
{
    hcd_emitter out = hcd_emitter_for(HCD_ITERATE, round, status, params, scratch);

    if (get_global_id(0) == 0)
        status->goes_on = iterate(&out, (hcd_pairs){count, 0, hcd_batch_of(from, layout)});
}

#endif
