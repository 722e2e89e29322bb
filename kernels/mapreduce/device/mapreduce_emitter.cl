/* For programs: emitting, failing, params, and building text. */

struct hcd_emitter {
    uint role;
    global struct hcd_status *status;
    global uchar *params, *scratch;
    uint scratch_used;
    uint input, round;
    ulong position, number; /* of the record */
    bool has_failed;
    struct hcd_writer *writer;
    const hcd_key *key; /* that is being reduced */
#if HCD_HAS_TABLE
    struct hcd_table *table;
    ulong emitted; /* for this record */
    ulong skipped; /* how many of those to pass over: all, once the table is full */
    uint taken;    /* by the table, before it was full */
    bool is_rehearsing;
    ulong digest; /* of what a rehearsal emitted */
#endif
};

#define HCD_EMITTER_ARGUMENTS global uchar *params, global uchar *scratch

HCD_INLINE hcd_emitter hcd_emitter_for(uint role, uint round, global struct hcd_status *status,
                                       HCD_EMITTER_ARGUMENTS)
{
    return (hcd_emitter){.role = role,
                         .status = status,
                         .params = params,
                         .scratch = scratch + get_global_id(0) * HCD_SCRATCH_BYTES,
                         .round = round};
}

static __attribute__((noinline)) void hcd_report(global struct hcd_status *status, uint role,
                                                 ulong position, constant char *message)
{
    if (!hcd_raise(status, HCD_FAILED, role))
        return;
    status->position = position;
    for (uint i = 0; i < HCD_MESSAGE_BYTES && message[i]; i++)
        status->message[i] = message[i];
}

HCD_INLINE void hcd_fail(hcd_emitter *out, constant char *message)
{
    if (!out->has_failed)
        hcd_report(out->status, out->role, out->position, message);
    out->has_failed = true;
}

/* Keys are the same if their bytes are, so there is one zero and one NaN. */
HCD_INLINE void hcd_normalize(hcd_key *key)
{
#if HCD_KEY_IS_FLOAT
    hcd_key_element *elements = (hcd_key_element *)key;

    for (uint i = 0; i < HCD_KEY_BYTES / sizeof *elements; i++)
        elements[i] = isnan(elements[i]) ? nan(0U) : elements[i] == 0 ? 0 : elements[i];
#endif
}

HCD_INLINE void hcd_emit(hcd_emitter *out, hcd_key key, hcd_value value)
{
    if (out->role != HCD_MAP) {
        hcd_fail(out, "hcd_emit is for map; reduce has hcd_yield");
        return;
    }
    hcd_normalize(&key);
#if HCD_HAS_TABLE
    if (out->is_rehearsing) {
        HCD_DIGEST(hcd_key, &key, out->digest);
        HCD_DIGEST(hcd_value, &value, out->digest);
    } else if (out->emitted++ >= out->skipped && !hcd_add(out->table, &key, &value)) {
        out->taken = out->emitted - 1;
        out->skipped = ULONG_MAX;
    }
#else
    HCD_DIGEST(hcd_key, &key, out->writer->digest);
    HCD_DIGEST(hcd_value, &value, out->writer->digest);
    hcd_write_pair(out->writer, &key, &value);
#endif
}

HCD_INLINE void hcd_yield(hcd_emitter *out, hcd_result result)
{
    if (out->role != HCD_REDUCE) {
        hcd_fail(out, "hcd_yield is for reduce; map has hcd_emit");
        return;
    }
    HCD_DIGEST(hcd_result, &result, out->writer->digest);
    hcd_write_result(out->writer, out->key, &result);
}

HCD_INLINE uint hcd_input_number(const hcd_emitter *out)
{
    return out->input;
}

HCD_INLINE ulong hcd_record_number(const hcd_emitter *out)
{
    return out->number;
}

HCD_INLINE ulong hcd_offset(const hcd_emitter *out)
{
    return out->position * HCD_UNIT_BYTES;
}

HCD_INLINE uint hcd_round(const hcd_emitter *out)
{
    return out->round;
}

/* Values and pairs */

HCD_INLINE hcd_value hcd_value_of(hcd_values values, uint index)
{
    return hcd_value_get(values.column, values.first + min(index, values.count - 1));
}

HCD_INLINE bool hcd_next_value(hcd_values *values, hcd_value *value)
{
    if (values->taken == values->count)
        return false;
    *value = hcd_value_of(*values, values->taken++);
    return true;
}

HCD_INLINE bool hcd_next_pair(hcd_pairs *pairs, hcd_key *key, hcd_value *value)
{
    if (pairs->taken == pairs->count)
        return false;
    *key = hcd_key_get(pairs->batch.keys, pairs->taken);
    *value = hcd_value_get(pairs->batch.values, pairs->taken++);
    return true;
}

/* Text of the program's own making */

HCD_INLINE void hcd_forget(hcd_emitter *out)
{
    out->scratch_used = 0;
}

/* Without room for them the job fails, and this is 0. */
HCD_INLINE global uchar *hcd_new(hcd_emitter *out, uint size)
{
    if (size > HCD_SCRATCH_BYTES - out->scratch_used) {
        hcd_fail(out, "no room to build text: call hcd_forget, or raise #pragma hcd scratch");
        return 0;
    }
    out->scratch_used += size;
    return out->scratch + out->scratch_used - size;
}

HCD_INLINE hcd_bytes hcd_text(hcd_emitter *out, constant char *literal)
{
    uint size = hcd_literal_size(literal);
    global uchar *data = hcd_new(out, size);

    for (uint i = 0; data && i < size; i++)
        data[i] = literal[i];
    return (hcd_bytes){data, data ? size : 0};
}

HCD_INLINE hcd_bytes hcd_lower(hcd_emitter *out, hcd_bytes text)
{
    global uchar *data = hcd_new(out, text.size);

    for (uint i = 0; data && i < text.size; i++)
        data[i] = hcd_to_lower(text.data[i]);
    return (hcd_bytes){data, data ? text.size : 0};
}

HCD_INLINE hcd_bytes hcd_join(hcd_emitter *out, hcd_bytes a, constant char *between, hcd_bytes b)
{
    uint gap = hcd_literal_size(between), size = add_sat(a.size + gap, b.size);
    global uchar *data = hcd_new(out, size);

    if (!data)
        return (hcd_bytes){0, 0};
    hcd_copy(data, a);
    for (uint i = 0; i < gap; i++)
        data[a.size + i] = between[i];
    hcd_copy(data + a.size + gap, b);
    return (hcd_bytes){data, size};
}

HCD_INLINE hcd_bytes hcd_decimal(hcd_emitter *out, long number)
{
    ulong magnitude = number < 0 ? -(ulong)number : number;
    uint size = 1 + (number < 0);

    for (ulong rest = magnitude; rest >= 10; rest /= 10)
        size++;

    global uchar *data = hcd_new(out, size);
    for (uint i = size; data && i-- > 0; magnitude /= 10)
        data[i] = i == 0 && number < 0 ? '-' : '0' + magnitude % 10;
    return (hcd_bytes){data, data ? size : 0};
}

/* Params. The engine applies these macros to each. */

#define hcd_param(out, name) hcd_param_called_##name(out)
#define hcd_length(out, name) hcd_length_called_##name(out)
#define hcd_state(out, name) hcd_state_called_##name(out)

HCD_INLINE global struct hcd_param_cell *hcd_cell(const hcd_emitter *out, uint index)
{
    return (global struct hcd_param_cell *)out->params + index;
}

HCD_INLINE global uchar *hcd_elements(const hcd_emitter *out, uint index)
{
    return out->params + hcd_cell(out, index)->offset;
}

#define HCD_NUMBER_PARAM(name, type, index)                         \
    HCD_INLINE type hcd_param_called_##name(const hcd_emitter *out) \
    {                                                               \
        return *(global const type *)&hcd_cell(out, index)->bits;   \
    }

#define HCD_BYTES_PARAM(name, type, index)                                         \
    HCD_INLINE hcd_bytes hcd_param_called_##name(const hcd_emitter *out)           \
    {                                                                              \
        return (hcd_bytes){hcd_elements(out, index), hcd_cell(out, index)->count}; \
    }

#define HCD_ARRAY_PARAM(name, type, index)                                        \
    HCD_INLINE global const type *hcd_param_called_##name(const hcd_emitter *out) \
    {                                                                             \
        return (global const type *)hcd_elements(out, index);                     \
    }                                                                             \
    HCD_INLINE ulong hcd_length_called_##name(const hcd_emitter *out)             \
    {                                                                             \
        return hcd_cell(out, index)->count;                                       \
    }

#define HCD_STATE(name, type, index)                                            \
    HCD_INLINE global type *hcd_state_called_##name(hcd_emitter *out)           \
    {                                                                           \
        if (out->role != HCD_ITERATE)                                           \
            hcd_fail(out, "hcd_state is for iterate; hcd_param reads a state"); \
        return (global type *)hcd_elements(out, index);                         \
    }
