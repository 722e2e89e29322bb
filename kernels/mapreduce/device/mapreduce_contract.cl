/*
 * What the engine and its kernels pass each other. It is both C and OpenCL C.
 *
 * The files of this folder are joined before the user's source, so every name in them at file scope
 * begins with hcd_. Those that docs/mapreduce.md does not list are the framework's own.
 */
#define HCD_FAN_IN 32       /* runs in one merge */
#define HCD_SORTED_BLOCK 8  /* entries that are sorted by insertion */
#define HCD_FOLDED_BLOCK 64 /* entries that one work-item combines ahead of the gathering */
#define HCD_QUEUED_PAIRS 64 /* that a CPU emits before it looks them up */
#define HCD_MESSAGE_BYTES 200

/* An amount of pairs. */
struct hcd_amount {
    ulong pairs, key_bytes, value_bytes;
};

/* A work-item's output: first how much, and after the scan where it starts. */
struct hcd_tally {
    struct hcd_amount amount;
    ulong digest;
};

/* Where a batch's columns start in its buffer. Item i of varying size ends at byte ends[i]. */
struct hcd_layout {
    ulong keys, key_ends, values, value_ends, group_ends;
};

/* The part of a producer's output that this launch writes. */
struct hcd_window {
    struct hcd_amount first, room;
    struct hcd_layout layout;
    uint is_counting;
    uint items; /* that share the work */
};

/* Whole records of one input. Text is measured in bytes, and the rest in records. */
struct hcd_piece {
    ulong offset;   /* in its buffer, in bytes */
    ulong position; /* in the input */
    uint size;
    uint slice_size, slices; /* a record belongs to the slice in which it starts */
    uint input, round;
    uint is_resumed;
};

/* Where a work-item stopped when its table was full. */
struct hcd_place {
    ulong number; /* of the record */
    uint slice, at;
    uint taken; /* pairs of that record that are in the table */
    uint keys;  /* in the item's own table */
};

struct hcd_table_form {
    uint tables;
    uint bits;      /* each has 2^bits slots */
    uint most_keys; /* in each; half of that or less */
    uint heap_words;
};

/* Consecutive pairs of a batch. */
struct hcd_part {
    uint first, count;
    uint has_more; /* their run goes on beyond them */
    uint taken;    /* how many are to be sorted */
};

/* Stands for a pair while it is sorted. */
struct hcd_entry {
    ulong high; /* with `low`, the start of the key, as a number in the keys' order */
    uint low;
    uint pair;
};

/* A param: its number; or its elements, further on in the same buffer. */
struct hcd_param_cell {
    ulong bits, offset, count;
};

enum hcd_fault { HCD_NO_FAULT, HCD_FAILED, HCD_INCONSISTENT, HCD_DISORDERED };
enum hcd_role { HCD_MAP, HCD_REDUCE, HCD_ITERATE };

struct hcd_status {
    struct hcd_amount total; /* that a producer counted */
    struct hcd_amount stop;  /* within the window, where the first pair that did not fit starts */
    ulong position;          /* of the record at fault */
    uint fault, role;
    uint largest_key, largest_value;
    uint next_slice;
    uint lacks_slots, lacks_heap_words;
    uint keys, heap_words; /* in use */
    uint goes_on;          /* what `iterate` returned */
    struct hcd_part parts[HCD_FAN_IN];
    char message[HCD_MESSAGE_BYTES];
};
