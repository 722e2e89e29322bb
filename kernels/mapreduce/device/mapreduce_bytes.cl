/* Strings in global memory, which are read a word at a time. */
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#if HCD_CAN_INLINE
#define HCD_IN_PLACE __attribute__((always_inline))
#else
#define HCD_IN_PLACE
#endif
#define HCD_INLINE static inline HCD_IN_PLACE
#define HCD_EACH_BYTE(byte) ((byte)*0x0101010101010101UL)

#if HCD_IS_CPU && defined(__clang__)
#define hcd_prefetch(address) __builtin_prefetch(address)
#define hcd_is_likely(condition) __builtin_expect(condition, 1)
#else
#define hcd_prefetch(address)
#define hcd_is_likely(condition) (condition)
#endif

#if HCD_IS_CPU && defined(__clang__) && defined(__SSE2__)
#define HCD_HAS_SSE 1
#else
#define HCD_HAS_SSE 0
#endif

typedef struct {
    global const uchar *data;
    uint size;
#if HCD_HAS_SSE
    /* What hcd_next_word saw further on. It holds only while `data` and `size` are these. */
    uint seen_size;
    global const uchar *seen_data;
    ulong edges;
#endif
} hcd_bytes;

HCD_INLINE ulong hcd_mix(ulong seed, ulong word)
{
    ulong bits = (seed * 0x9e3779b97f4a7c15UL ^ word) * 0xd6e8feb86659fd93UL;

    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93UL;
    return bits ^ bits >> 32;
}

#if HCD_HAS_SSE

#define HCD_STRIDE 16
#define HCD_PAGE_BYTES 4096

struct __attribute__((packed)) hcd_loose_vector {
    char16 bytes;
};

struct __attribute__((packed)) hcd_loose_words {
    ulong first, second;
};

/* From byte 16 - n on, a mask for n bytes. */
constant ulong hcd_masks[] = {ULONG_MAX, ULONG_MAX, 0, 0};

/* Reading beyond a string's end is harmless within a page. */
HCD_INLINE bool hcd_can_read(global const uchar *data, uint size, uint wanted)
{
    return hcd_is_likely((size_t)data % HCD_PAGE_BYTES <= HCD_PAGE_BYTES - wanted && size > 0);
}

static __attribute__((noinline)) ulong hcd_load_with_care(global const uchar *data, uint size)
{
    ulong word = 0;

    for (uint i = 0; i < size && i < 8; i++)
        word |= (ulong)data[i] << 8 * i;
    return word;
}

/* The first 16 bytes, with zeros beyond `size`. */
HCD_INLINE ulong2 hcd_load_two(global const uchar *data, uint size)
{
    global const struct hcd_loose_words *words = (global const void *)data;
    constant struct hcd_loose_words *mask =
        (constant void *)((constant uchar *)hcd_masks + 16 - (size < 16 ? size : 16));

    if (hcd_can_read(data, size, 16))
        return (ulong2)(words->first & mask->first, words->second & mask->second);
    return (ulong2)(hcd_load_with_care(data, size),
                    hcd_load_with_care(data + 8, size > 8 ? size - 8 : 0));
}

HCD_INLINE ulong hcd_load(global const uchar *data, uint size)
{
    return hcd_load_two(data, size).x;
}

HCD_INLINE char16 hcd_load_vector(global const uchar *data)
{
    return ((global const struct hcd_loose_vector *)data)->bytes;
}

/* Beyond `size` it holds anything. */
HCD_INLINE char16 hcd_load_stride(global const uchar *data, uint size)
{
    return hcd_can_read(data, size, 16) ? hcd_load_vector(data)
                                        : as_char16(hcd_load_two(data, size));
}

HCD_INLINE uint hcd_bits_of(char16 marks)
{
    typedef char lanes __attribute__((vector_size(16)));

    return __builtin_ia32_pmovmskb128((lanes)marks);
}

HCD_INLINE uint hcd_space_bits(char16 bytes)
{
    return hcd_bits_of((bytes == (char)' ') | (as_uchar16(bytes) - (uchar)'\t' < (uchar)5));
}

HCD_INLINE uint hcd_first_space(global const uchar *data, uint size)
{
    return __builtin_ctz(hcd_space_bits(hcd_load_stride(data, size)) | 1 << 16);
}

HCD_INLINE uint hcd_first_byte(global const uchar *data, uint size, uchar byte)
{
    return __builtin_ctz(hcd_bits_of(hcd_load_stride(data, size) == (char)byte) | 1 << 16);
}

/* A bit for each place among the first 64 where a word begins or has ended; or none. */
HCD_INLINE ulong hcd_word_edges(global const uchar *data, uint size)
{
    ulong spaces = size < 64 ? ULONG_MAX << size : 0;

    if (size < 64 && !hcd_can_read(data, size, 64))
        return 0;
#pragma unroll
    for (uint at = 0; at < 64; at += 16)
        spaces |= (ulong)hcd_space_bits(hcd_load_vector(data + at)) << at;
    return spaces ^ (spaces << 1 | 1);
}

#else

#define HCD_STRIDE 8

/* The first 8 bytes, with zeros beyond `size`. It reads only aligned words that hold some. */
HCD_INLINE ulong hcd_load(global const uchar *data, uint size)
{
    uint skew = (size_t)data % 8, count = min(size, 8U);
    global const ulong *words = (global const ulong *)(data - skew);

    if (count == 0)
        return 0;

    ulong word = words[0] >> 8 * skew;
    if (skew + count > 8)
        word |= words[1] << (64 - 8 * skew);
    return word & ULONG_MAX >> (64 - 8 * count);
}

HCD_INLINE ulong2 hcd_load_two(global const uchar *data, uint size)
{
    return (ulong2)(hcd_load(data, size), size > 8 ? hcd_load(data + 8, size - 8) : 0);
}

/* Which byte is the first with its top bit set, or 8. */
HCD_INLINE uint hcd_first_mark(ulong marks)
{
    marks &= HCD_EACH_BYTE(0x80);
    return popcount((marks - 1) & ~marks) / 8;
}

HCD_INLINE ulong hcd_mark_zeros(ulong word)
{
    return ~(((word & HCD_EACH_BYTE(0x7f)) + HCD_EACH_BYTE(0x7f)) | word);
}

HCD_INLINE uint hcd_first_space(global const uchar *data, uint size)
{
    ulong word = hcd_load(data, size), low = word & HCD_EACH_BYTE(0x7f);
    ulong from_tab = low + HCD_EACH_BYTE(0x80 - '\t');
    ulong past_return = low + HCD_EACH_BYTE(0x7f - '\r');

    return hcd_first_mark((from_tab & ~past_return & ~word) |
                          hcd_mark_zeros(word ^ HCD_EACH_BYTE(' ')));
}

HCD_INLINE uint hcd_first_byte(global const uchar *data, uint size, uchar byte)
{
    return hcd_first_mark(hcd_mark_zeros(hcd_load(data, size) ^ HCD_EACH_BYTE(byte)));
}

#endif

HCD_INLINE bool hcd_is_space(uchar byte)
{
    return (byte == ' ') | ((uint)byte - '\t' < 5);
}

/* These three give the first place from `at` with such a byte, or `end`. */

HCD_INLINE uint hcd_seek_byte(global const uchar *data, uint at, uint end, uchar byte)
{
    uint passed = HCD_STRIDE;

    for (; passed == HCD_STRIDE && at < end; at += passed)
        passed = hcd_first_byte(data + at, end - at, byte);
    return at < end ? at : end;
}

HCD_INLINE uint hcd_seek_space(global const uchar *data, uint at, uint end)
{
    uint passed = HCD_STRIDE;

    for (; passed == HCD_STRIDE && at < end; at += passed)
        passed = hcd_first_space(data + at, end - at);
    return at < end ? at : end;
}

HCD_INLINE uint hcd_seek_word(global const uchar *data, uint at, uint end)
{
    while (at < end && hcd_is_space(data[at]))
        at++;
    return at;
}

/* Takes the next word, unless it starts `limit` bytes on or further. */
HCD_INLINE bool hcd_take_word(hcd_bytes *rest, uint limit, hcd_bytes *word)
{
    global const uchar *data = rest->data;
    uint size = rest->size;

#if HCD_HAS_SSE
    /* Looking at each word's bytes to find the next would be one long chain of latencies. */
    ulong edges = rest->seen_data == data && rest->seen_size == size ? rest->edges : 0;
    if ((edges & (edges - 1)) == 0)
        edges = hcd_word_edges(data, size);

    ulong later = edges & (edges - 1);
    if (hcd_is_likely(later != 0)) {
        uint first = __builtin_ctzl(edges), last = __builtin_ctzl(later);

        *word = (hcd_bytes){data + first, last - first};
        *rest = (hcd_bytes){data + last, size - last, size - last, data + last, later >> last ^ 1};
        return first < limit;
    }
#endif
    uint begin = hcd_seek_word(data, 0, limit);
    uint end = begin < limit ? hcd_seek_space(data, begin, size) : begin;

    *word = (hcd_bytes){data + begin, end - begin};
    *rest = (hcd_bytes){data + end, size - end};
    return end > begin;
}

/* With the first byte in the highest place, so that numbers compare as the bytes do. */
HCD_INLINE ulong hcd_big_endian(ulong word)
{
    return as_ulong(as_uchar8(word).s76543210);
}

HCD_INLINE int hcd_compare(hcd_bytes a, hcd_bytes b)
{
    uint size = min(a.size, b.size);

    for (uint at = 0; at < size; at += 8) {
        ulong left = hcd_load(a.data + at, size - at), right = hcd_load(b.data + at, size - at);

        if (left != right)
            return hcd_big_endian(left) < hcd_big_endian(right) ? -1 : 1;
    }
    return (a.size > b.size) - (a.size < b.size);
}

HCD_INLINE bool hcd_equal(hcd_bytes a, hcd_bytes b)
{
    return a.size == b.size && hcd_compare(a, b) == 0;
}

HCD_INLINE void hcd_copy(global uchar *to, hcd_bytes from)
{
    for (uint i = 0; i < from.size; i++)
        to[i] = from.data[i];
}
