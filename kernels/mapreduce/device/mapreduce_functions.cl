/* The functions that a program defines. One that differs is a build error on the user's line. */
typedef struct hcd_emitter hcd_emitter;

#if HCD_READS_ROWS
typedef struct {
    global const hcd_element *data;
    uint size;
} hcd_row;
typedef hcd_row hcd_record;
#else
typedef hcd_bytes hcd_record;
#endif

/* The values of one key. */
typedef struct {
    uint count;
    uint first, taken;
    struct hcd_column column;
} hcd_values;

/* All that a round came to. */
typedef struct {
    uint count;
    uint taken;
    struct hcd_batch batch;
} hcd_pairs;

static HCD_IN_PLACE void map(hcd_emitter *out, hcd_record record);
#if HCD_HAS_COMBINE
static HCD_IN_PLACE hcd_value combine(hcd_value a, hcd_value b);
#endif
#if HCD_HAS_REDUCE
static HCD_IN_PLACE void reduce(hcd_emitter *out, hcd_key key, hcd_values values);
#endif
#if HCD_HAS_COMPARE
static int compare(hcd_key a, hcd_key b);
#endif
#if HCD_HAS_ITERATE
static bool iterate(hcd_emitter *out, hcd_pairs pairs);
#endif
