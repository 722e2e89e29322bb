/* The transpose launcher, bit for bit against a plain loop, with every other byte unchanged. */
#include "tests/unit/kernel_rig.h"

#include <string.h>

#define SIGN_BIT 0x80

/* One of each size. */
static const enum dtype dtypes[] = {DTYPE_UINT8, DTYPE_COMPLEX128, DTYPE_FLOAT16, DTYPE_FLOAT32,
                                    DTYPE_COMPLEX64};

/* A CPU is slow to build a GPU's kernels, so a quick run leaves it the two extremes. */
static size_t dtype_count(const struct rig *rig)
{
    return rig->is_disguised && !rig->is_full ? 2 : COUNT_OF(dtypes);
}

static int64_t largest_side(const struct rig *rig)
{
    return rig->scale == SCALE_SIMULATOR ? 40 : rig->is_disguised ? 150 : 600;
}

static enum dtype random_dtype(struct rig *rig)
{
    return dtypes[rig_random(rig, (int64_t)dtype_count(rig))];
}

/* Often a multiple of every tile, and often thin. */
static int64_t random_side(struct rig *rig)
{
    int64_t side = 1 + rig_random(rig, largest_side(rig));

    switch (rig_random(rig, 6)) {
    case 0:
        return ROUND_UP(side, 64);
    case 1:
        return 1 + side % 20;
    default:
        return side;
    }
}

static void put(unsigned char *to, const unsigned char *from, enum dtype dtype, bool conjugate)
{
    size_t size = dtype_size(dtype);

    memcpy(to, from, size);
    if (conjugate && dtype_is_complex(dtype))
        to[size - 1] ^= SIGN_BIT;
}

/* Does on the host what the task must do on the device. */
static void expect(struct sample *a, struct sample *b, struct params params)
{
    enum dtype dtype = a->view.dtype;

    for (int64_t i = 0; i < a->view.shape[0]; i++) {
        for (int64_t j = a == b ? i : 0; j < a->view.shape[1]; j++) {
            unsigned char *in_a = a->bytes + sample_place(a, i, j);
            unsigned char *in_b = b->bytes + sample_place(b, j, i);
            unsigned char old_a[16], old_b[16];

            put(old_a, in_a, dtype, false);
            put(old_b, in_b, dtype, false);
            put(in_b, old_a, dtype, params.conjugate);
            if (params.in_place)
                put(in_a, old_b, dtype, params.conjugate);
        }
    }
}

/* Runs one task on samples that are already on the device. */
static void check_task(struct rig *rig, struct sample *a, struct sample *b, bool in_place)
{
    struct call call = {
        .op = OP_TRANSPOSE,
        .dtype = a->view.dtype,
        .extents = {a->view.shape[0], a->view.shape[1]},
        .params = {.conjugate = rig_random(rig, 2), .in_place = in_place},
        .operands = {{.view = a->view}, {.view = b->view}},
    };

    rig_launch(rig, &(struct launch){.call = &call, .memory = {a->memory, b->memory}});
    expect(a, b, call.params);
    sample_assert_held(rig, b, "b");
    sample_assert_held(rig, a, "a");
}

static void check_pair(struct rig *rig, struct sample a, struct sample b, bool in_place)
{
    sample_upload(rig, &a);
    sample_upload(rig, &b);
    check_task(rig, &a, &b, in_place);
    sample_free(&a);
    sample_free(&b);
}

static void check_arrangements(struct rig *rig, int arrangements_of_a, bool in_place)
{
    for (int of_a = 0; of_a < arrangements_of_a; of_a++) {
        for (int of_b = 0; of_b < WRITABLE_ARRANGEMENTS; of_b++) {
            for (int round = 0; round < (rig->scale == SCALE_SIMULATOR ? 1 : 8); round++) {
                enum dtype dtype = random_dtype(rig);
                int64_t rows = random_side(rig), columns = random_side(rig);
                struct sample a = sample_new(rig, dtype, rows, columns, of_a);

                check_pair(rig, a, sample_new(rig, dtype, columns, rows, of_b), in_place);
            }
        }
    }
}

static void moves_between_any_views(void **state)
{
    check_arrangements(*state, ARRANGEMENTS, false);
}

static void exchanges_any_views(void **state)
{
    check_arrangements(*state, WRITABLE_ARRANGEMENTS, true);
}

static void moves_long_and_thin_matrices(void **state)
{
    struct rig *rig = *state;
    int64_t length = rig->scale == SCALE_SIMULATOR ? 300 : 70001;

    for (int64_t width = 1; width < 30; width *= 3) {
        for (int orders = 0; orders < 4; orders++) {
            enum dtype dtype = random_dtype(rig);
            struct sample a = sample_new(rig, dtype, length, width, orders / 2);

            check_pair(rig, a, sample_new(rig, dtype, width, length, orders % 2), false);
        }
    }
}

static void transposes_a_square_in_place(void **state)
{
    struct rig *rig = *state;

    for (size_t i = 0; i < dtype_count(rig); i++) {
        for (int arrangement = 0; arrangement < WRITABLE_ARRANGEMENTS; arrangement++) {
            int64_t side = random_side(rig);
            struct sample a = sample_new(rig, dtypes[i], side, side, arrangement);

            sample_upload(rig, &a);
            check_task(rig, &a, &a, true);
            sample_free(&a);
        }
    }
}

static void exchanges_two_tiles_of_one_array(void **state)
{
    struct rig *rig = *state;
    int64_t side = largest_side(rig), cut = side / 3;

    for (size_t i = 0; i < dtype_count(rig); i++) {
        struct sample upper = sample_new(rig, dtypes[i], side, side, BY_ROWS), lower;

        sample_upload(rig, &upper);
        lower = upper;
        view_narrow(&upper.view, 0, 0, cut);
        view_narrow(&upper.view, 1, cut, side - cut);
        view_narrow(&lower.view, 0, cut, side - cut);
        view_narrow(&lower.view, 1, 0, cut);
        check_task(rig, &upper, &lower, true);
        sample_free(&upper);
    }
}

static void reaches_past_32_bits(void **state)
{
    struct rig *rig = *state;

    for (int round = 0; round < 3; round++) {
        struct sample a = sample_new(rig, DTYPE_UINT8, 131, 259, round == 0 ? BY_COLUMNS : BY_ROWS);
        struct sample b = sample_new(rig, DTYPE_UINT8, 259, 131, BY_ROWS);

        if (!sample_move_far(rig, &a) || !sample_move_far(rig, &b)) {
            sample_free(&a);
            sample_free(&b);
            skip();
            return;
        }
        check_pair(rig, a, b, round == 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(moves_between_any_views),
        cmocka_unit_test(exchanges_any_views),
        cmocka_unit_test(moves_long_and_thin_matrices),
        cmocka_unit_test(transposes_a_square_in_place),
        cmocka_unit_test(exchanges_two_tiles_of_one_array),
        cmocka_unit_test(reaches_past_32_bits),
    };

    return rig_run(tests, COUNT_OF(tests));
}
