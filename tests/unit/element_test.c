/* Numbers as text, and conversion between element types. */
#include "client/formats/decimal.h"
#include "client/formats/element.h"
#include "proto/half.h"
#include "tests/unit/formats_rig.h"

#include <math.h>

static bool try_parse(const char *text, enum dtype dtype, long double *value)
{
    struct decimal decimal;
    const char *end = decimal_scan(text, &decimal);

    return end && !*end && decimal_to_value(&decimal, dtype, value);
}

static long double parse(const char *text, enum dtype dtype)
{
    long double value = 0;

    if (!try_parse(text, dtype, &value))
        fail_msg("%s is refused as %s", text, dtype_name(dtype));
    return value;
}

static void parsing_agrees_with_the_c_library(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int i = 0; i < 50000; i++) {
        char text[64];
        uint64_t fraction = rig_random(&seed);

        fraction >>= rig_random(&seed) % 64;
        snprintf(text, sizeof text, "%d.%jue%d", i % 100, (uintmax_t)fraction, i % 83 - 48);
        assert_true(parse(text, DTYPE_FLOAT64) == strtod(text, NULL));
        assert_true(parse(text, DTYPE_FLOAT32) == strtof(text, NULL));
    }
}

/* Each text is so near a tie that float64 cannot tell on which side it lies. */
static void narrow_types_are_rounded_once(void **state)
{
    (void)state;
    assert_true(parse("1.00000005960464477539062500001", DTYPE_FLOAT32) == 1 + 0x1p-23);
    assert_true(parse("1.000000059604644775390625", DTYPE_FLOAT32) == 1);
    assert_true(parse("1.00000017881393432617187499999", DTYPE_COMPLEX64) == 1 + 0x1p-23);
    assert_true(parse("1.00048828125000000000000000001", DTYPE_FLOAT16) == 1 + 0x1p-10);
    assert_true(parse("-65519.999999999999999999999999", DTYPE_FLOAT16) == -65504);
}

static void integers_are_exact(void **state)
{
    (void)state;
    assert_true(parse("9007199254740993", DTYPE_INT64) == 9007199254740993);
    assert_true(parse("18446744073709551615", DTYPE_UINT64) == UINT64_MAX);
    assert_true(parse("-9.223372036854775808e18", DTYPE_INT64) == INT64_MIN);
    assert_true(parse("0e999999999999", DTYPE_INT8) == 0);
}

static void bad_numbers_are_refused(void **state)
{
    static const char *const texts[] = {"",     ".",   "-",      "e5", "1e",    "1e+",  "--1",
                                        "0x10", "1_0", "nan(1)", "in", "1.2.3", ".inf", "1e309"};
    long double value;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_false(try_parse(texts[i], DTYPE_FLOAT64, &value));
    assert_false(try_parse("65520", DTYPE_FLOAT16, &value));
    assert_false(try_parse("18446744073709551616", DTYPE_UINT64, &value));
    assert_false(try_parse("1.0000000000000000000000001", DTYPE_INT64, &value));
    assert_false(try_parse("nan", DTYPE_INT64, &value));
}

static void text_is_short(void **state)
{
    static const char *const texts[] = {"0",   "-0",   "0.1", "100",  "0.0001", "1e-05", "1e+16",
                                        "inf", "-inf", "nan", "-nan", "1e+23",  "-12.25"};

    (void)state;
    for (enum dtype dtype = DTYPE_FLOAT32; dtype <= DTYPE_FLOAT64; dtype++)
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            assert_string_equal(decimal_text((double)parse(texts[i], dtype), dtype).text, texts[i]);
    assert_string_equal(decimal_text(0.1 + 0.2, DTYPE_FLOAT64).text, "0.30000000000000004");
}

/* The shortest digits of this float, 7.038531e-26, give its neighbour when read as float64. */
static void float32_text_survives_float64(void **state)
{
    float value = strtof("7.038531e-26", NULL);

    (void)state;
    assert_true((float)strtod(decimal_text(value, DTYPE_FLOAT32).text, NULL) == value);
}

static void read_back(enum dtype dtype, unsigned bits, unsigned quiet_nan)
{
    double value = half_decode(dtype, bits);
    struct phrase phrase = decimal_text(value, dtype);
    unsigned expected = isnan(value) ? (bits & 0x8000) | quiet_nan : bits;

    assert_int_equal(half_encode(dtype, parse(phrase.text, dtype)), expected);
}

static void every_half_reads_back(void **state)
{
    (void)state;
    for (unsigned bits = 0; bits <= UINT16_MAX; bits++) {
        union {
            uint32_t bits;
            float value;
        } wide = {bits << 16};

        read_back(DTYPE_FLOAT16, bits, 0x7e00);
        read_back(DTYPE_BFLOAT16, bits, 0x7fc0);
        assert_true(isnan(wide.value) || half_decode(DTYPE_BFLOAT16, bits) == wide.value);
    }
}

static void conversion_follows_strides_and_order(void **state)
{
    const int16_t source[] = {1, -2, 3, -4, 5, -6};
    const struct view view = {DTYPE_INT16, 2, 2, {2, 2}, {3, -2}};
    const double widened[] = {3, 0, -6, 0, 1, 0, -4, 0};
    const int16_t gathered[] = {3, 1, -6, -4};
    char target[sizeof widened];
    struct error error;

    (void)state;
    assert_true(element_convert(&view, source, DTYPE_COMPLEX128, ORDER_F, target, &error));
    assert_memory_equal(target, widened, sizeof widened);
    assert_true(element_convert(&view, source, DTYPE_INT16, ORDER_C, target, &error));
    assert_memory_equal(target, gathered, sizeof gathered);
    assert_false(element_convert(&view, source, DTYPE_UINT8, ORDER_C, target, &error));
    assert_string_equal(error.message, "-6 does not fit uint8");
}

static void integer_types_hold_just_their_range(void **state)
{
    static const struct {
        enum dtype dtype;
        long double smallest;
        long double largest;
    } ranges[] = {
        {DTYPE_BOOL, 0, 1},
        {DTYPE_INT8, INT8_MIN, INT8_MAX},
        {DTYPE_INT32, INT32_MIN, INT32_MAX},
        {DTYPE_INT64, INT64_MIN, INT64_MAX},
        {DTYPE_UINT16, 0, UINT16_MAX},
        {DTYPE_UINT64, 0, UINT64_MAX},
    };
    char memory[17];
    char *unaligned = memory + 1;
    struct error error;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        enum dtype dtype = ranges[i].dtype;

        assert_true(element_set(dtype, unaligned, 1, ranges[i].largest, &error));
        assert_true(element_set(dtype, unaligned, 0, ranges[i].smallest, &error));
        assert_false(element_set(dtype, unaligned, 0, ranges[i].smallest - 1, &error));
        assert_false(element_set(dtype, unaligned, 0, ranges[i].largest + 1, &error));
        assert_false(element_set(dtype, unaligned, 0, 0.5, &error));
        assert_false(element_set(dtype, unaligned, 0, NAN, &error));
        assert_true(element_get(dtype, unaligned, 0) == ranges[i].smallest);
        assert_true(element_get(dtype, unaligned, 1) == ranges[i].largest);
    }
}

static void floats_lose_nothing_but_rounding(void **state)
{
    float memory;
    struct error error;

    (void)state;
    assert_false(element_set(DTYPE_FLOAT32, &memory, 0, element_complex(1, -2), &error));
    assert_string_equal(error.message, "1-2j does not fit float32");
    assert_false(element_set(DTYPE_FLOAT32, &memory, 0, 1e39, &error));
    assert_true(element_set(DTYPE_FLOAT32, &memory, 0, -INFINITY, &error));
    assert_true(memory == -INFINITY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parsing_agrees_with_the_c_library),
        cmocka_unit_test(narrow_types_are_rounded_once),
        cmocka_unit_test(integers_are_exact),
        cmocka_unit_test(bad_numbers_are_refused),
        cmocka_unit_test(text_is_short),
        cmocka_unit_test(float32_text_survives_float64),
        cmocka_unit_test(every_half_reads_back),
        cmocka_unit_test(conversion_follows_strides_and_order),
        cmocka_unit_test(integer_types_hold_just_their_range),
        cmocka_unit_test(floats_lose_nothing_but_rounding),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
