/* Finding the records of a piece of input, and mapping them. */

HCD_INLINE uint hcd_slice_end(struct hcd_piece piece, uint slice)
{
    return min((ulong)piece.size, (ulong)(slice + 1) * piece.slice_size);
}

/* The slice's first record. `numbers` has the count of delimiters before each slice. */
HCD_INLINE struct hcd_place hcd_enter_slice(struct hcd_piece piece, global const uchar *data,
                                            global const ulong *numbers, uint slice)
{
    struct hcd_place place = {.slice = slice};

    if (slice >= piece.slices)
        return place;

    uint begin = slice * piece.slice_size, end = hcd_slice_end(piece, slice);
    place.at = begin;
    place.number = piece.position + begin;
#if HCD_READS_LINES
    if (begin > 0)
        place.at = hcd_seek_byte(data, begin - 1, end, HCD_DELIMITER) + 1;
    if (HCD_WANTS_NUMBERS)
        place.number = numbers[slice] + (place.at > begin);
#elif HCD_READS_WORDS
    if (begin > 0)
        place.at = hcd_seek_space(data, begin - 1, end);
#endif
    return place;
}

/* The records that are left of a slice. */
struct hcd_reader {
    global const uchar *data; /* of the piece */
    uint size, at, end;
    hcd_bytes words; /* from `at` on */
};

HCD_INLINE struct hcd_reader hcd_reader_at(struct hcd_piece piece, global const uchar *data,
                                           struct hcd_place place)
{
    return (struct hcd_reader){data,
                               piece.size,
                               place.at,
                               hcd_slice_end(piece, place.slice),
                               {data + place.at, piece.size - place.at}};
}

/* Takes the next record, and says where it starts. */
HCD_INLINE bool hcd_read(struct hcd_reader *reader, uint *start, hcd_record *record)
{
    global const uchar *data = reader->data;

    if (reader->at >= reader->end)
        return false;
#if HCD_READS_WORDS
    bool is_found = hcd_take_word(&reader->words, reader->end - reader->at, record);
    reader->at = reader->size - reader->words.size;
    *start = reader->at - record->size;
    return is_found;
#elif HCD_READS_LINES
    uint stop = hcd_seek_byte(data, *start = reader->at, reader->size, HCD_DELIMITER);
    bool has_return = HCD_DELIMITER == '\n' && stop > *start && data[stop - 1] == '\r';
    *record = (hcd_bytes){data + *start, stop - *start - has_return};
    reader->at = stop + 1;
    return true;
#else
    *start = reader->at++;
    global const void *first = data + (size_t)*start * HCD_UNIT_BYTES;
    *record = (hcd_record){first, HCD_READS_ROWS ? HCD_COLUMNS : HCD_UNIT_BYTES};
    return true;
#endif
}

HCD_INLINE void hcd_map_record(hcd_emitter *out, struct hcd_piece piece, uint start, ulong number,
                               hcd_record record)
{
    out->input = piece.input;
    out->position = piece.position + start;
    out->number = number;
    hcd_forget(out);
    map(out, record);
}

#define HCD_MAP_ARGUMENTS                                                           \
    struct hcd_piece piece, global const uchar *input, global const ulong *numbers, \
        HCD_EMITTER_ARGUMENTS

#if HCD_HAS_TABLE

#define HCD_SAMPLED_RECORDS 8 /* by each work-item */
#define HCD_SAMPLED_SIZE 4096

/* False if it stopped short, at `place`. */
HCD_INLINE bool hcd_map_slice(hcd_emitter *out, struct hcd_piece piece, global const uchar *data,
                              struct hcd_place *place)
{
    struct hcd_reader reader = hcd_reader_at(piece, data, *place);
    uint start;
    hcd_record record;

    out->skipped = place->taken;
    for (; hcd_read(&reader, &start, &record); place->number++) {
        out->emitted = 0;
        hcd_map_record(out, piece, start, place->number, record);
        if (out->emitted < out->skipped || out->has_failed) {
            if (out->skipped != ULONG_MAX)
                hcd_raise(out->status, HCD_INCONSISTENT, HCD_MAP);
            place->at = start;
            place->taken = out->taken;
            return false;
        }
        out->skipped = 0;
    }
    return true;
}

/* Maps into the table. Once the host has made room in one that was full, it goes on from there. */
kernel void hcd_map(struct hcd_table_form form, global struct hcd_slot *slots, global ulong *heap,
                    global struct hcd_place *places, uint items, global struct hcd_status *status,
                    HCD_MAP_ARGUMENTS)
{
    uint item = get_global_id(0);
    global const uchar *data = input + piece.offset;
    hcd_emitter out = hcd_emitter_for(HCD_MAP, piece.round, status, params, scratch);
    HCD_OPEN_TABLE(table, form, slots, heap, status, places[item].keys);
    struct hcd_place place =
        piece.is_resumed ? places[item]
                         : hcd_enter_slice(piece, data, numbers, item < items ? item : UINT_MAX);

    /* Cores differ in speed, so they take slices as they come. A GPU's lanes stay side by side. */
    out.table = &table;
    while (place.slice < piece.slices && hcd_map_slice(&out, piece, data, &place))
        place =
            hcd_enter_slice(piece, data, numbers,
                            items + (HCD_IS_CPU ? atomic_inc(&status->next_slice) : place.slice));
    place.keys = hcd_close_table(&table);
    places[item] = place;
}

HCD_INLINE void hcd_rehearse_slice(hcd_emitter *out, struct hcd_piece piece,
                                   global const uchar *data, struct hcd_place place, bool is_sample)
{
    struct hcd_reader reader = hcd_reader_at(piece, data, place);
    uint most_records = is_sample ? HCD_SAMPLED_RECORDS : UINT_MAX;
    uint most_size = is_sample ? HCD_SAMPLED_SIZE : UINT_MAX;
    uint start;
    hcd_record record;

    for (uint i = 0; i < most_records && hcd_read(&reader, &start, &record); i++) {
        ulong earlier = 0;

        for (volatile uint pass = 0; pass < 2 && record.size <= most_size; pass++) {
            out->digest = 0;
            hcd_map_record(out, piece, start, place.number + i, record);
            if (pass > 0 && out->digest != earlier)
                hcd_raise(out->status, HCD_INCONSISTENT, HCD_MAP);
            earlier = out->digest;
        }
    }
}

/*
 * With a table nothing is counted, and a record is mapped again only if the table fills up during
 * it. This maps records twice beforehand, so that a map that varies fails whatever the input's
 * size.
 */
kernel void hcd_rehearse(uint is_sample, global struct hcd_status *status, HCD_MAP_ARGUMENTS)
{
    global const uchar *data = input + piece.offset;
    hcd_emitter out = hcd_emitter_for(HCD_MAP, piece.round, status, params, scratch);
    uint step = is_sample ? piece.slices : get_global_size(0);

    out.is_rehearsing = true;
    for (uint slice = get_global_id(0); slice < piece.slices; slice += step)
        hcd_rehearse_slice(&out, piece, data, hcd_enter_slice(piece, data, numbers, slice),
                           is_sample);
}

kernel void hcd_harvest(HCD_PRODUCER_ARGUMENTS, struct hcd_table_form form,
                        global const struct hcd_slot *slots, global const ulong *heap)
{
    struct hcd_writer writer;
    ulong count = (ulong)form.tables << form.bits;
    uint item = get_global_id(0);
    ulong begin = HCD_IS_CPU ? hcd_share(count, item, window.items) : item;
    ulong end = HCD_IS_CPU ? hcd_share(count, item + 1, window.items) : count;

    if (!hcd_open_writer(&writer, window, tallies, to, status))
        return;
    for (ulong i = begin; i < end; i += HCD_IS_CPU ? 1 : window.items)
        hcd_write_slot(&writer, slots + i, heap);
    hcd_close_writer(&writer, window, HCD_MAP);
}

#else

/* Maps a slice for each work-item, and writes the pairs in the order of their records. */
kernel void hcd_map(HCD_PRODUCER_ARGUMENTS, HCD_MAP_ARGUMENTS)
{
    global const uchar *data = input + piece.offset;
    hcd_emitter out = hcd_emitter_for(HCD_MAP, piece.round, status, params, scratch);
    struct hcd_writer writer;
    hcd_record record;

    if (!hcd_open_writer(&writer, window, tallies, to, status))
        return;

    struct hcd_place place = hcd_enter_slice(piece, data, numbers, get_global_id(0));
    struct hcd_reader reader = hcd_reader_at(piece, data, place);
    uint start;
    out.writer = &writer;
    while (!out.has_failed && hcd_read(&reader, &start, &record))
        hcd_map_record(&out, piece, start, place.number++, record);
    hcd_close_writer(&writer, window, HCD_MAP);
}

#endif
