/* What kernels for CPUs want of their compiler. Without Clang they are only slower. */
#define LINE_BYTES 64

#ifdef __clang__
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE
#endif

/*
 * NVIDIA's Clang refuses these builtins a global pointer, even in dead code. Stores past the cache
 * are weakly ordered; the locks with which a driver ends a kernel flush them.
 */
#if defined(__clang__) && (!defined(ON_CPU) || ON_CPU)
#define fetch_to_l2(address) __builtin_prefetch(address, 0, 2)
#define store_past_cache(value, address) __builtin_nontemporal_store(value, address)
#else
#define fetch_to_l2(address) prefetch(address, 1)
#define store_past_cache(value, address) (*(address) = (value))
#endif

/*
 * Declares `struct name`, whose `value` may lie at any address. It takes the place of vloadn and
 * vstoren, which PoCL may split into single words.
 */
#define UNALIGNED(name, type)             \
    struct __attribute__((packed)) name { \
        type value;                       \
    }
