/*
 * What the code that is generated for a sparse program leans on. It follows sparse.cl, and
 * proto/ops/sparse_plan.h tells how passes and `steer` take turns.
 */
#if HAS_DOUBLES
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

/* From WHOLE_NUMBERS on, a value may be the rounding of its neighbour. */
#if IS_DOUBLE
typedef double real;
#define WHOLE_NUMBERS 0x1p53
#else
typedef float real;
#define WHOLE_NUMBERS 0x1p24f
#endif
#define INF ((real)INFINITY)

/* A CPU's work-item adds up long runs, which float32 would blur. */
#if HAS_DOUBLES && WALK_SOLO
typedef double total;
#else
typedef real total;
#endif

enum { DUE_STEER = -1, DUE_NOTHING = -2 };

struct control {
    int due, label, fault, has_paused, is_resuming, stage;
    long launches, fuel;
    real culprit;
    struct {
        long count, done;
    } turns[BLOCKS];
};

/* Arithmetic. A NaN wins, so that a reduction cannot hide a breakdown. */

WALK_INLINE real least(real a, real b)
{
    return a < b || a != a ? a : b;
}

WALK_INLINE real greatest(real a, real b)
{
    return a > b || a != a ? a : b;
}

/* This one addition may be reordered, which lets a loop around it become vectors. */
WALK_INLINE total add_up(total sum, total term)
{
#if WALK_SOLO && defined(__clang__) && __clang_major__ >= 12
#pragma clang fp reassociate(on)
#endif
    return sum + term;
}

/* Checks. A pass goes on after one has failed, and steer then ends the program. */

static void fail_check(global struct control *control, int check, real culprit)
{
    if (atomic_cmpxchg(&control->fault, 0, check) == 0)
        control->culprit = culprit;
}

WALK_INLINE real valid(global struct control *control, int check, real value)
{
    if (value != value)
        fail_check(control, check, value);
    return value;
}

WALK_INLINE long subscript(global struct control *control, int check, real value, long size)
{
    long at = value >= 0 && value < WHOLE_NUMBERS ? (long)value : size;

    if (at < size && (real)at == value)
        return at;
    fail_check(control, check, value);
    return -1;
}

/* Plain rows. Row -1 is empty. */

WALK_INLINE long row_start(global const uint *starts, long row)
{
    return row < 0 ? 0 : starts[row];
}

WALK_INLINE long row_length(global const uint *starts, long row)
{
    return row < 0 ? 0 : starts[row + 1] - starts[row];
}

/* The number of the entry there, or -1. */
static long find_entry(global const uint *starts, global const uint *columns, long row, long column)
{
    long low = row_start(starts, row), end = low + row_length(starts, row);

    for (long high = end; low < high;) {
        long middle = (low + high) / 2;

        if (columns[middle] < column)
            low = middle + 1;
        else
            high = middle;
    }
    return low < end && columns[low] == column ? low : -1;
}

/* The row of an entry, which is `low` or one after it, and most often close by. */
WALK_INLINE long find_row(global const uint *starts, long rows, long entry, long low)
{
    long high = rows - 1;

    if (entry < starts[low + 1])
        return low;
    if (entry < starts[low + 2])
        return low + 1;
    while (low < high) {
        long middle = (low + high) / 2;

        if (starts[middle + 1] <= entry)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Passes */

/* One that steer calls. Kept out of line, many of them build several times faster. */
#define INLINE_PASS static __attribute__((noinline)) void

struct frame {
    long step;
    total sum;
};

/* `room` has a real for each work-item. A shared walk's rows begin at `first`. */
#define PASS_PARAMETERS                                                       \
    global struct state *s, global real *restrict partials, local real *room, \
        global struct frame *restrict frames, long first, long last, long fuel

/* On a CPU each work-item takes a run of elements; on a GPU, neighbours take neighbours. */
#if WALK_SOLO
#define SHARE_STRIDE 1

WALK_INLINE long share_length(long first, long last)
{
    return (last - first + (long)get_global_size(0) - 1) / (long)get_global_size(0);
}

WALK_INLINE long share_start(long first, long last)
{
    return first + (long)get_global_id(0) * share_length(first, last);
}

WALK_INLINE long share_end(long first, long last)
{
    return min(share_start(first, last) + share_length(first, last), last);
}
#else
#define SHARE_STRIDE ((long)get_global_size(0))
#define share_start(first, last) ((first) + (long)get_global_id(0))
#define share_end(first, last) (last)
#endif

#define EACH(at, first, last)                                                        \
    for (long at = share_start(first, last), end = share_end(first, last); at < end; \
         at += SHARE_STRIDE)

#define PAUSE_IF_SPENT() \
    if (fuel < 0)        \
    goto pause

WALK_INLINE void note_pause(global struct control *control)
{
    atomic_or(&control->has_paused, 1);
}

/* Reductions. Each work-group leaves a partial result, and steer combines them in a fixed order. */

enum { FOLD_SUM, FOLD_MIN, FOLD_MAX };

struct fold {
    int kind, scalar;
};

WALK_INLINE real combine(int kind, real a, real b)
{
    return kind == FOLD_SUM ? a + b : kind == FOLD_MIN ? least(a, b) : greatest(a, b);
}

/* Every item of the work-group calls it, and the first gets the result. */
WALK_INLINE real combine_items(int kind, real value, local real *room)
{
#if !IS_ALONE
    size_t item = get_local_id(0);

    room[item] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < 16 && item < get_local_size(0)) {
        for (size_t other = item + 16; other < get_local_size(0); other += 16)
            value = combine(kind, value, room[other]);
        room[item] = value;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item == 0)
        for (size_t other = 1; other < 16 && other < get_local_size(0); other++)
            value = combine(kind, value, room[other]);
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    return value;
}

WALK_INLINE void leave_partial(int kind, real value, local real *room, global real *partials,
                               int fold)
{
    value = combine_items(kind, value, room);
    if (get_local_id(0) == 0)
        partials[fold * MOST_GROUPS + get_group_id(0)] = value;
}

/* Steering, in one work-group */

/* The launch that steer follows. */
struct lead {
    int pass, first_fold, fold_count, groups, is_last_slice;
    int fuel; /* for steer from now on, unless it is 0 */
};

#define STEER_PARAMETERS \
    global struct state *s, global const real *restrict partials, local real *room, struct lead lead
#define STEER_BEGINS(scalars) steer_begins(control, scalars, folds, partials, room, lead)

WALK_INLINE real gather_partials(int kind, global const real *partials, int groups)
{
    real value = kind == FOLD_MIN ? INF : -INF;
    total sum = 0;

    if (kind == FOLD_SUM) {
#pragma unroll 8
        for (int group = get_local_id(0); group < groups; group += get_local_size(0))
            sum += partials[group];
        return sum;
    }
    for (int group = get_local_id(0); group < groups; group += get_local_size(0))
        value = combine(kind, value, partials[group]);
    return value;
}

/* Whether this work-item is to go on with the program. */
WALK_INLINE bool steer_begins(global struct control *control, global real *scalars,
                              constant struct fold *folds, global const real *partials,
                              local real *room, struct lead lead)
{
    bool was_due = control->due == lead.pass, is_first = get_local_id(0) == 0;

    for (int i = 0; i < lead.fold_count; i++) {
        struct fold fold = folds[lead.first_fold + i];
        real value = gather_partials(fold.kind, partials + i * MOST_GROUPS, was_due * lead.groups);

        value = combine_items(fold.kind, value, room);
        if (was_due && is_first)
            scalars[fold.scalar] = combine(fold.kind, scalars[fold.scalar], value);
    }
#if !IS_ALONE
    barrier(CLK_GLOBAL_MEM_FENCE);
#endif
    if (is_first && lead.fuel > 0)
        control->fuel = lead.fuel;
    if (!is_first || !was_due)
        return false;

    int has_paused = control->has_paused, fault = control->fault;
    control->launches++;
    control->is_resuming = has_paused;
    control->has_paused = 0;
    if (!fault && (has_paused || !lead.is_last_slice))
        return false;
    control->due = DUE_NOTHING;
    return !fault;
}

WALK_INLINE long count_turns(global struct control *control, int check, real count)
{
    if (count >= 0 && count < INF && count == floor(count))
        return (long)min(count, (real)0x1p62f);
    fail_check(control, check, count);
    return 0;
}

WALK_INLINE void begin_loop(global struct control *control, int depth, long count)
{
    control->stage += depth == 0;
    control->turns[depth].count = count;
    control->turns[depth].done = 0;
}

WALK_INLINE bool take_turn(global struct control *control, int depth)
{
    if (control->turns[depth].done == control->turns[depth].count)
        return false;
    control->turns[depth].done++;
    return true;
}

/* These are statements within steer's switch. */

#define JUMP(to)    \
    {               \
        label = to; \
        continue;   \
    }

#define AWAIT(pass, then)      \
    {                          \
        control->due = pass;   \
        control->label = then; \
        control->fuel = fuel;  \
        return;                \
    }

#define SPEND(here, work)       \
    if (fuel < 0)               \
        AWAIT(DUE_STEER, here); \
    fuel -= work

#define FAIL(check, culprit)                 \
    {                                        \
        fail_check(control, check, culprit); \
        return;                              \
    }
