/* Region arithmetic and the heap, against bitmaps and sorting, on seeded random cases. */
#include "scheduler/heap.h"
#include "scheduler/region.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define BYTES 400
#define CASES 20000

struct bitmap {
    bool at[BYTES];
};

static uint64_t below(unsigned short *random, uint64_t bound)
{
    return (uint64_t)nrand48(random) % bound;
}

static struct region random_region(unsigned short *random, uint64_t pitch)
{
    if (below(random, 3) == 0)
        return region_contiguous(below(random, BYTES / 2), 1 + below(random, BYTES / 2));
    return (struct region){below(random, BYTES / 2), 1 + below(random, pitch - 1),
                           2 + below(random, BYTES / 2 / pitch - 1), pitch};
}

static void paint(struct bitmap *bitmap, struct region region, bool value)
{
    for (uint64_t row = 0; row < region.rows; row++)
        memset(bitmap->at + region.offset + row * region.pitch, value, region.width);
}

static struct bitmap bitmap_of(const struct region *regions, size_t count)
{
    struct bitmap bitmap = {0};

    for (size_t i = 0; i < count; i++)
        paint(&bitmap, regions[i], true);
    return bitmap;
}

static uint64_t count_common(struct bitmap a, struct bitmap b)
{
    uint64_t count = 0;

    for (int i = 0; i < BYTES; i++)
        count += a.at[i] && b.at[i];
    return count;
}

static bool is_subset(struct bitmap inner, struct bitmap outer)
{
    return count_common(inner, outer) == count_common(inner, inner);
}

static void comparisons_are_exact_or_err_as_stated(void **state)
{
    unsigned short random[3] = {1};

    (void)state;
    for (int i = 0; i < CASES; i++) {
        bool same_pitch = i % 2;
        struct region a = random_region(random, 20);
        struct region b = random_region(random, same_pitch ? 20 : 17);
        uint64_t common = count_common(bitmap_of(&a, 1), bitmap_of(&b, 1));

        assert_true(region_overlaps(a, b) >= (common > 0));
        assert_true(region_contains(a, b) <= (common == region_bytes(b)));
        if (same_pitch) {
            assert_int_equal(region_overlaps(a, b), common > 0);
            assert_int_equal(region_contains(a, b), common == region_bytes(b));
        }
    }
}

static void sets_are_exact_or_err_as_told(void **state)
{
    unsigned short random[3] = {2};

    (void)state;
    for (int i = 0; i < CASES / 20; i++) {
        bool same_pitch = i % 3 == 0;
        enum doubt doubt = i % 2 ? DOUBT_KEEPS : DOUBT_DROPS;
        struct region_set set = {0};
        struct bitmap exact = {0};

        for (int step = 0; step < 20; step++) {
            struct region region = random_region(random, same_pitch ? 20 : 17 + below(random, 4));
            bool adds = below(random, 2);

            assert_true(adds ? region_set_add(&set, region)
                             : region_set_remove(&set, region, doubt));
            paint(&exact, region, adds);

            struct bitmap held = bitmap_of(set.items, set.count);
            if (same_pitch || doubt == DOUBT_KEEPS)
                assert_true(is_subset(exact, held));
            if (same_pitch || doubt == DOUBT_DROPS)
                assert_true(is_subset(held, exact));
        }
        region_set_free(&set);
    }
}

static void tiles_merge_into_their_whole(void **state)
{
    struct region_set set = {0};

    (void)state;
    for (uint64_t tile = 0; tile < 16; tile++)
        assert_true(region_set_add(&set, (struct region){tile / 4 * 100 + tile % 4 * 5, 5, 5, 20}));
    assert_int_equal(set.count, 1);
    assert_int_equal(set.items[0].rows, 1);
    assert_int_equal(set.items[0].width, 400);
    region_set_free(&set);
}

static void a_view_past_32_bits_has_the_right_region(void **state)
{
    const int64_t n = 1 << 17;
    struct view mirrored = {DTYPE_FLOAT64, 2, n * (n - 1) + 3, {n, 5}, {-n, 2}};
    struct region region = region_of_view(&mirrored);

    (void)state;
    assert_int_equal(region.offset, 3 * 8);
    assert_int_equal(region.width, 9 * 8);
    assert_int_equal(region_span(region), 8 * (n * (n - 1) + 9));
    assert_false(view_fills_region(&mirrored));
}

static void the_heap_always_knows_its_least(void **state)
{
    unsigned short random[3] = {3};
    struct heap_node nodes[100];
    bool is_in[COUNT_OF(nodes)] = {0};
    struct heap heap = {0};

    (void)state;
    for (int i = 0; i < CASES; i++) {
        size_t at = heap.least && i % 3 == 0 ? (size_t)(heap.least - nodes)
                                             : below(random, COUNT_OF(nodes));
        double least = 1000;

        if (!is_in[at])
            nodes[at].key = (double)below(random, 200);
        (is_in[at] ? heap_remove : heap_insert)(&heap, &nodes[at]);
        is_in[at] = !is_in[at];
        for (size_t j = 0; j < COUNT_OF(nodes); j++)
            least = is_in[j] ? MIN(least, nodes[j].key) : least;
        assert_true(least == (heap.least ? heap.least->key : 1000));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(comparisons_are_exact_or_err_as_stated),
        cmocka_unit_test(sets_are_exact_or_err_as_told),
        cmocka_unit_test(tiles_merge_into_their_whole),
        cmocka_unit_test(a_view_past_32_bits_has_the_right_region),
        cmocka_unit_test(the_heap_always_knows_its_least),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
