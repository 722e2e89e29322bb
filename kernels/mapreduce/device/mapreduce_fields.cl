/*
 * Keys, values and results behind one interface, whether their size is fixed or varies. The engine
 * defines each type and applies one of these two macros to it.
 *
 * NAME_word gives an item's bytes, eight at a time, with zeros after the last. NAME_rank is a
 * number that is ordered as one of its elements is.
 */
struct hcd_column {
    global uchar *bytes;
    global ulong *ends;
};

#define HCD_FIXED_FIELD(name, element)                                                            \
    HCD_INLINE uint name##_size(const name *item)                                                 \
    {                                                                                             \
        return sizeof *item;                                                                      \
    }                                                                                             \
    HCD_INLINE ulong name##_word(const name *item, uint index)                                    \
    {                                                                                             \
        ulong word = 0;                                                                           \
        _Pragma("unroll") for (uint i = 0; i < 8; i++) if (8 * index + i < sizeof *item) word |=  \
            (ulong)((const uchar *)item)[8 * index + i] << 8 * i;                                 \
        return word;                                                                              \
    }                                                                                             \
    HCD_INLINE name name##_from(global const void *bytes, uint size)                              \
    {                                                                                             \
        return *(global const name *)bytes;                                                       \
    }                                                                                             \
    HCD_INLINE name name##_get(struct hcd_column column, ulong index)                             \
    {                                                                                             \
        return ((global const name *)column.bytes)[index];                                        \
    }                                                                                             \
    HCD_INLINE void name##_set(struct hcd_column column, ulong index, ulong at, const name *item) \
    {                                                                                             \
        ((global name *)column.bytes)[index] = *item;                                             \
    }                                                                                             \
    HCD_INLINE ulong name##_rank(const name *item, uint index)                                    \
    {                                                                                             \
        union {                                                                                   \
            element number;                                                                       \
            int narrow;                                                                           \
            long wide;                                                                            \
        } both = {((const element *)item)[index]};                                                \
        long bits = sizeof(element) == 4 ? both.narrow : both.wide;                               \
        if ((element)0.5f != 0)                                                                   \
            return bits < 0 ? ~bits : bits ^ LONG_MIN;                                            \
        return (element)-1 < 0 ? (long)both.number ^ LONG_MIN : (ulong)both.number;               \
    }                                                                                             \
    HCD_INLINE int name##_order(name a, name b)                                                   \
    {                                                                                             \
        for (uint i = 0; i < sizeof a / sizeof(element); i++)                                     \
            if (name##_rank(&a, i) != name##_rank(&b, i))                                         \
                return name##_rank(&a, i) < name##_rank(&b, i) ? -1 : 1;                          \
        return 0;                                                                                 \
    }

#define HCD_VARYING_FIELD(name, element)                                                          \
    HCD_INLINE uint name##_size(const name *item)                                                 \
    {                                                                                             \
        return item->size;                                                                        \
    }                                                                                             \
    HCD_INLINE ulong name##_word(const name *item, uint index)                                    \
    {                                                                                             \
        return hcd_load(item->data + 8 * index, item->size - 8 * index);                          \
    }                                                                                             \
    HCD_INLINE name name##_from(global const void *bytes, uint size)                              \
    {                                                                                             \
        return (name){bytes, size};                                                               \
    }                                                                                             \
    HCD_INLINE name name##_get(struct hcd_column column, ulong index)                             \
    {                                                                                             \
        ulong begin = index > 0 ? column.ends[index - 1] : 0;                                     \
        return (name){column.bytes + begin, column.ends[index] - begin};                          \
    }                                                                                             \
    HCD_INLINE void name##_set(struct hcd_column column, ulong index, ulong at, const name *item) \
    {                                                                                             \
        hcd_copy(column.bytes + at, *item);                                                       \
        column.ends[index] = at + item->size;                                                     \
    }                                                                                             \
    HCD_INLINE int name##_order(name a, name b)                                                   \
    {                                                                                             \
        return hcd_compare(a, b);                                                                 \
    }

/* Mixes all of an item into `digest`. */
#define HCD_DIGEST(name, item, digest)                           \
    do {                                                         \
        uint size_ = name##_size(item);                          \
        digest = hcd_mix(digest, size_);                         \
        for (uint index_ = 0; 8 * index_ < size_; index_++)      \
            digest = hcd_mix(digest, name##_word(item, index_)); \
    } while (0)
