/*
 * <hcd/memory.cl>: following a client's own pointers into a job's arrays, on any device.
 *
 *     kernel void walk(HCD_SHARED, global const void *nodes, hcd_pointer first)
 *     {
 *         hcd_memory memory = HCD_MEMORY;
 *         for (hcd_pointer at = first; at; at = hcd_read(&memory, struct node, at)->next) ...
 *
 * An address outside the arrays fails the job, which names it. Until the kernel ends, such a read
 * gives zeros, so that a walk stops, and such a write goes nowhere.
 */
#ifndef HCD_MEMORY_CL
#define HCD_MEMORY_CL

/* How many arrays a translation tries. hcd lowers it to the job's number. */
#ifndef HCD_SHARED_COUNT
#define HCD_SHARED_COUNT 8
#endif

/* A pointer as a 64-bit client stores it. */
typedef ulong hcd_pointer;

/* The layout is that of struct stray in kernels/user/mmu.c. */
typedef struct {
    ulong address;
    uint size, fault;
    uint padding[28];
    ulong zeros[512], sink[512];
} hcd_stray;

enum { HCD_OUTSIDE = 1, HCD_MISALIGNED, HCD_READ_ONLY };

typedef struct {
    global hcd_stray *stray;
    global char *bases[8];
    ulong8 starts, sizes;
    uint writable; /* a bit for each array */
} hcd_memory;

/* Comes first among a kernel's parameters, and takes no place in the job's `params`. */
#define HCD_SHARED                                                                        \
    global hcd_stray *hcd_record, ulong8 hcd_starts, ulong8 hcd_sizes, uint hcd_writable, \
        global char *hcd_0, global char *hcd_1, global char *hcd_2, global char *hcd_3,   \
        global char *hcd_4, global char *hcd_5, global char *hcd_6, global char *hcd_7

/* clang-format off */
#define HCD_MEMORY \
    {hcd_record, {hcd_0, hcd_1, hcd_2, hcd_3, hcd_4, hcd_5, hcd_6, hcd_7}, hcd_starts, hcd_sizes, hcd_writable}
/* clang-format on */

/* The object of that type at a client's address. */
#define hcd_read(memory, type, address) ((global const type *)HCD_FIND(memory, type, address, 0))
#define hcd_write(memory, type, address) ((global type *)HCD_FIND(memory, type, address, 1))

/* A type must fit what stands in for it, or this is an array of negative size. */
#define HCD_FIND(memory, type, address, writes)                                                  \
    hcd_translate(memory, address, sizeof(char[sizeof(type) <= 4096 ? (long)sizeof(type) : -1]), \
                  __alignof__(type), writes)

/* Whether any work-item has gone astray, for a loop that zeros would not end. */
static inline bool hcd_has_strayed(const hcd_memory *memory)
{
    return *(volatile global uint *)&memory->stray->fault != 0;
}

static inline global char *hcd_go_astray(global hcd_stray *stray, hcd_pointer address, uint size,
                                         uint fault, bool writes)
{
    if (atomic_cmpxchg((volatile global uint *)&stray->fault, 0U, fault) == 0) {
        stray->address = address;
        stray->size = size;
    }
    return (global char *)(writes ? stray->sink : stray->zeros);
}

/* An address below the start wraps around to an offset that is too large. */
#define HCD_TRY(i)                                                          \
    if (i < HCD_SHARED_COUNT && size <= memory->sizes.s##i &&               \
        address - memory->starts.s##i <= memory->sizes.s##i - size) {       \
        ulong offset = address - memory->starts.s##i;                       \
        fault = offset % alignment                         ? HCD_MISALIGNED \
                : writes && !(memory->writable & (1 << i)) ? HCD_READ_ONLY  \
                                                           : 0;             \
        if (!fault)                                                         \
            return memory->bases[i] + offset;                               \
    }

static inline global char *hcd_translate(const hcd_memory *memory, hcd_pointer address, uint size,
                                         uint alignment, bool writes)
{
    uint fault = HCD_OUTSIDE;

    /* clang-format off */
    HCD_TRY(0) HCD_TRY(1) HCD_TRY(2) HCD_TRY(3) HCD_TRY(4) HCD_TRY(5) HCD_TRY(6) HCD_TRY(7)
    return hcd_go_astray(memory->stray, address, size, fault, writes);
    /* clang-format on */
}

#undef HCD_TRY
#endif
