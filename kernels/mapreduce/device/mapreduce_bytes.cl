/* Strings in global memory, which are read a word at a time. */
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define HCD_INLINE static inline __attribute__((always_inline))
#define HCD_EACH_BYTE(byte) ((byte)*0x0101010101010101UL)

#if HCD_IS_CPU && defined(__clang__)
#define hcd_prefetch(address) __builtin_prefetch(address)
#else
#define hcd_prefetch(address)
#endif

typedef struct {
    global const uchar *data;
    uint size;
} hcd_bytes;

HCD_INLINE ulong hcd_mix(ulong seed, ulong word)
{
    ulong bits = (seed * 0x9e3779b97f4a7c15UL ^ word) * 0xd6e8feb86659fd93UL;

    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93UL;
    return bits ^ bits >> 32;
}

#if HCD_IS_CPU && defined(__clang__) && defined(__SSE2__)

#define HCD_STRIDE 16
#define HCD_PAGE_BYTES 4096

struct __attribute__((packed)) hcd_unaligned {
    char16 bytes;
};

static __attribute__((noinline)) char16 hcd_load_with_care(global const uchar *data, uint size)
{
    char16 bytes = 0;

    for (uint i = 0; i < min(size, 16U); i++)
        ((uchar *)&bytes)[i] = data[i];
    return bytes;
}

/* Beyond `size` it holds anything. Reading on is harmless within a page. */
HCD_INLINE char16 hcd_load_stride(global const uchar *data, uint size)
{
    if (__builtin_expect((size_t)data % HCD_PAGE_BYTES > HCD_PAGE_BYTES - 16 || size == 0, 0))
        return hcd_load_with_care(data, size);
    return ((global const struct hcd_unaligned *)data)->bytes;
}

HCD_INLINE ulong2 hcd_load_two(global const uchar *data, uint size)
{
    char16 places = (char16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);

    return as_ulong2(hcd_load_stride(data, size) & (places < (char)(size < 16 ? size : 16)));
}

HCD_INLINE ulong hcd_load(global const uchar *data, uint size)
{
    return hcd_load_two(data, size).x;
}

HCD_INLINE uint hcd_first_mark(char16 marks)
{
    typedef char lanes __attribute__((vector_size(16)));

    return __builtin_ctz(__builtin_ia32_pmovmskb128((lanes)marks) | 1 << 16);
}

HCD_INLINE uint hcd_first_space(global const uchar *data, uint size)
{
    char16 bytes = hcd_load_stride(data, size);

    return hcd_first_mark((bytes == (char)' ') | (as_uchar16(bytes) - (uchar)'\t' < (uchar)5));
}

HCD_INLINE uint hcd_first_byte(global const uchar *data, uint size, uchar byte)
{
    return hcd_first_mark(hcd_load_stride(data, size) == (char)byte);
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
