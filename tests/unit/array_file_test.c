/* Array files: what is read, what is refused, round trips and mutated files. */
#include "client/formats/array_file.h"
#include "client/formats/element.h"
#include "client/formats/walk.h"
#include "tests/unit/formats_rig.h"

#include <math.h>

#define COORDINATE "%%MatrixMarket matrix coordinate "
#define ARRAY "%%MatrixMarket matrix array "
#define ALLOCATION_LIMIT (8 * MIB)

struct loaded {
    struct view view;
    void *memory;
    struct error error;
    int reports;
    uint64_t done;
    uint64_t total;
};

struct sample {
    const char *path;
    const char *text;
    const char *expected;
};

static const struct sample good_samples[] = {
    {"a.csv", "1,2\n3,4\n", "2x2 float64: 1 2 3 4"},
    {"a.CsV", "\xef\xbb\xbf \"1\" , +2.\r\n\r\n.5,\t1D2", "2x2 float64: 1 2 0.5 100"},
    {"a.csv", "# x,y\r-Inf,NaN\r", "1x2 float64: -inf nan"},
    {"a.csv", "1\n-0\n\n\n", "2x1 float64: 1 -0"},
    {"a.csv", "1,2j, (3-4j),5+-infi\n", "1x4 complex128: 1+0j 0+2j 3-4j 5-infj"},
    {"a.csv", "9007199254740993,-1\n", "1x2 int64: 9007199254740993 -1"},
    {"a.csv", "9007199254740993,0.5\n", "1x2 float64: 9007199254740992 0.5"},
    {"a.tsv", "1 \t 2\n", "1x2 float64: 1 2"},
    {"a.mtx", ARRAY "double general\n2 2\n1\n2\n3\n-0", "2x2 float64: 1 3 2 -0"},
    {"a.mtx", ARRAY "integer skew-symmetric\n2 2\n5\n", "2x2 float64: 0 -5 5 0"},
    {"a.mtx", ARRAY "complex hermitian\n2 2\n1 0\n2 3\n4 0\n",
     "2x2 complex128: 1+0j 2-3j 2+3j 4+0j"},
    {"a.mtx", ARRAY "integer general\n1 1\n18446744073709551615\n",
     "1x1 uint64: 18446744073709551615"},
    {"a.mtx", ARRAY "real skew-symmetric\n0 0\n", "0x0 float64:"},
    {"a.mtx", COORDINATE "real general\n1 2 2\n1 2 1.5\n% again\n1 2 2\n", "1x2 float64: 0 3.5"},
    {"a.mtx", COORDINATE "pattern symmetric\n2 2 2\n1 2\n2 2\n", "2x2 float64: 0 1 1 1"},
};

static const struct sample bad_samples[] = {
    {"a.mtx", COORDINATE "real general\n2 2 3\n1 1 1.0000\n2 2 2.0000\n",
     "a.mtx:4: the file ends after 2 of the 3 entries that line 2 declares"},
    {"a.mtx", COORDINATE "real general\n2 2 3\n1 1 1\n2 2 2\n", "a.mtx:2: the file declares 3"},
    {"a.mtx", COORDINATE "real general\n2 2 1\n1 1 1\n2 2 2\n", "a.mtx:4: the file holds more"},
    {"a.mtx", COORDINATE "real general\n2 2 1\n0 1 1\n", ":3: the row 0 is not between 1 and 2"},
    {"a.mtx", COORDINATE "real general\n2 2 1\n1 3 1\n", ":3: the column 3 is not between"},
    {"a.mtx", COORDINATE "real general\n2 2 1\n1 1 1 2\n", ":3: unexpected \"2\""},
    {"a.mtx", COORDINATE "real general\n2 2 1\n1 1 1,5\n", ":3: the value \"1,5\" is not a number"},
    {"a.mtx", COORDINATE "complex general\n2 2 1\n1 1 1.5\n", ":3: the imaginary part is missing"},
    {"a.mtx", COORDINATE "integer general\n2 2 1\n1 1 1.5\n", ":3: the field is integer"},
    {"a.mtx", COORDINATE "integer general\n1 1 2\n1 1 9007199254740992\n1 1 1\n",
     ":4: duplicate entries sum to 9007199254740993"},
    {"a.mtx", COORDINATE "real symmetric\n2 2 2\n1 2 1\n2 1 1\n",
     ":4: this entry and the one on line 3"},
    {"a.mtx", COORDINATE "real symmetric\n2 3 0\n", ":2: a symmetric matrix must be square"},
    {"a.mtx", COORDINATE "real general\n99999999999 99999999999 0\n", "past the limit"},
    {"a.mtx", COORDINATE "real lower\n", ":1: the symmetry \"lower\" is not one of"},
    {"a.mtx", ARRAY "integer general\n2 1\n-1\n18446744073709551615\n", ":4: none of float64"},
    {"a.mtx", ARRAY "pattern general\n", ":1: a pattern needs the coordinate format"},
    {"a.mtx", "1 1 1\n", ":1: the file does not start with %%MatrixMarket"},
    {"a.csv", "", "a.csv:1: the file holds no numbers"},
    {"a.csv", "1,2\r\n3\r\n", "a.csv:2: this row has 1 cell, but the first has 2"},
    {"a.csv", "1,,2\n", ":1: column 2: the cell is empty"},
    {"a.csv", "1\n\n2\n", ":2: a blank line in a single column"},
    {"a.csv", "1,2\n#N/A,3\n", ":2: column 1: \"#N/A\" is not a number"},
    {"a.csv", "1,5\n2,05\n", ":2: column 2: \"05\" may continue the number before the comma"},
    {"a.csv", "(5)\n", "\"(5)\" is not a number"},
    {"a.tsv", "1\t\t2\n", ":1: column 2: the cell is empty"},
    {"a.npy", "\x93NUMPY\x04\x01", "a.npy: byte 6: version 4.1"},
    {"a.npy", "1,2\n", "a.npy: byte 0: this is not a .npy file"},
    {"a.dat", "1,2\n", "a.dat: unknown format"},
};

static const char *const paths[] = {"a.npy", "a.mtx", "a.csv", "a.tsv"};

static bool allocate(void *context, const struct view *view, void **memory, struct error *error)
{
    struct loaded *loaded = context;

    assert_null(loaded->memory);
    if (view_bytes(view) > ALLOCATION_LIMIT)
        return error_set(error, ERROR_QUOTA, "no room");
    *memory = loaded->memory = calloc(MAX(view_bytes(view), 1), 1);
    assert_non_null(*memory);
    return true;
}

static void progress(void *context, uint64_t done, uint64_t total)
{
    struct loaded *loaded = context;

    assert_in_range(done, loaded->done, total);
    loaded->reports++;
    loaded->done = done;
    loaded->total = total;
}

static bool load(const char *path, const enum dtype *dtype, struct loaded *loaded)
{
    struct array_request request = {allocate, progress, loaded, dtype, NULL};

    *loaded = (struct loaded){0};
    return array_file_read(path, &request, &loaded->view, &loaded->error);
}

static bool load_text(const char *path, const char *text, const enum dtype *dtype,
                      struct loaded *loaded)
{
    rig_save(path, text, strlen(text));
    return load(path, dtype, loaded);
}

static struct phrase describe(const struct loaded *loaded)
{
    const struct view *view = &loaded->view;
    struct phrase phrase = view_shape_text(view);

    text_append(phrase.text, sizeof phrase.text, " %s:", dtype_name(view->dtype));
    for (struct walk walk = walk_start(view, ORDER_C); walk.remaining > 0; walk_step(&walk))
        text_append(phrase.text, sizeof phrase.text, " %s",
                    element_text(view->dtype, loaded->memory, walk.offset).text);
    return phrase;
}

static void good_files_are_read(void **state)
{
    struct loaded loaded;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(good_samples); i++) {
        if (!load_text(good_samples[i].path, good_samples[i].text, NULL, &loaded))
            fail_msg("%s", loaded.error.message);
        assert_string_equal(describe(&loaded).text, good_samples[i].expected);
        free(loaded.memory);
    }
}

static void faults_name_their_place_and_cause(void **state)
{
    struct loaded loaded;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(bad_samples); i++) {
        if (load_text(bad_samples[i].path, bad_samples[i].text, NULL, &loaded))
            fail_msg("read in spite of: %s", bad_samples[i].expected);
        assert_contains(loaded.error.message, bad_samples[i].expected);
        assert_int_equal(loaded.error.code, ERROR_BAD_FILE);
        free(loaded.memory);
    }
}

static void a_wanted_type_must_hold_the_values(void **state)
{
    const enum dtype dtype = DTYPE_INT8;
    struct loaded loaded;

    (void)state;
    assert_false(load_text("a.csv", "127\n128\n", &dtype, &loaded));
    assert_string_equal(loaded.error.message, "a.csv:2: column 1: \"128\" does not fit int8");
    free(loaded.memory);
    assert_false(load_text("a.mtx", ARRAY "complex general\n1 1\n1 2\n", &dtype, &loaded));
    assert_string_equal(loaded.error.message, "a.mtx:3: 1+2j does not fit int8");
    free(loaded.memory);
}

static void the_allocator_may_refuse(void **state)
{
    struct loaded loaded;

    (void)state;
    assert_false(load_text("a.mtx", COORDINATE "real general\n9999 9999 0\n", NULL, &loaded));
    assert_int_equal(loaded.error.code, ERROR_QUOTA);
    assert_string_equal(loaded.error.message, "a.mtx: no room");
}

static void a_npy_of_the_wrong_length_gets_no_memory(void **state)
{
    const double values[] = {1, 2, 3};
    const struct view view = {DTYPE_FLOAT64, 1, 0, {3}, {1}};
    struct loaded loaded;
    char bytes[256];

    (void)state;
    assert_true(array_file_write("a.npy", &view, values, NULL, &loaded.error));
    size_t size = rig_load("a.npy", bytes, sizeof bytes);
    for (size_t length = 6; length <= size + 1; length += length + 1 == size ? 2 : 1) {
        rig_save("a.npy", bytes, length);
        assert_false(load("a.npy", NULL, &loaded));
        assert_contains(loaded.error.message, length < size ? "truncated" : "goes on after");
        assert_null(loaded.memory);
    }
}

static void progress_rises_to_its_total(void **state)
{
    const double value = 12345.5;
    const struct view view = {DTYPE_FLOAT64, 2, 0, {512, 600}, {0, 0}};
    struct loaded loaded;

    (void)state;
    for (size_t i = 0; i < 3; i++) {
        assert_true(array_file_write(paths[i], &view, &value, NULL, &loaded.error));
        assert_true(load(paths[i], NULL, &loaded));
        assert_in_range(loaded.reports, 3, 12);
        assert_int_equal(loaded.done, loaded.total);
        free(loaded.memory);
    }
}

/* Any bits, except those that text does not carry: NaN payloads, and booleans past 1. */
static void fill(enum dtype dtype, uint64_t *memory, size_t words, uint64_t *seed)
{
    struct error error;

    for (size_t i = 0; i < words; i++)
        memory[i] = rig_random(seed);
    for (int64_t i = 0; i < (int64_t)(words * sizeof *memory / dtype_size(dtype)); i++) {
        long double complex value = element_get(dtype, memory, i);

        if (isnan(creall(value)) || isnan(cimagl(value)))
            value = copysignl(NAN, creall(value));
        assert_true(element_set(dtype, memory, i, value, &error));
    }
}

/* Stays within 200 elements of element 256. */
static struct view random_view(enum dtype dtype, int rank, uint64_t *seed)
{
    struct view view = {.dtype = dtype, .rank = rank, .offset = 256};

    for (int i = 0; i < rank; i++) {
        view.shape[i] = 1 + (int64_t)(rig_random(seed) % (rank > 2 ? 2 : 9));
        view.strides[i] = (int64_t)(rig_random(seed) % 13) - 3;
    }
    return view;
}

static void check_round_trip(const char *path, const struct view *view, const void *memory)
{
    char expected[256 * 16];
    char actual[sizeof expected];
    struct loaded loaded;
    struct error error;

    assert_true(array_file_write(path, view, memory, NULL, &error));
    if (!load(path, &view->dtype, &loaded))
        fail_msg("%s", loaded.error.message);
    assert_int_equal(view_count(&loaded.view), view_count(view));
    assert_memory_equal(loaded.view.shape, view->shape, view->rank * sizeof *view->shape);
    assert_true(element_convert(view, memory, view->dtype, ORDER_C, expected, &error));
    assert_true(element_convert(&loaded.view, loaded.memory, view->dtype, ORDER_C, actual, &error));
    assert_memory_equal(actual, expected, view_bytes(view));
    free(loaded.memory);
}

static void views_read_back_to_the_same_bits(void **state)
{
    uint64_t memory[1024];
    uint64_t seed = 2;

    (void)state;
    for (enum dtype dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        fill(dtype, memory, COUNT_OF(memory), &seed);
        for (int rank = 0; rank <= LIMIT_RANK; rank++) {
            struct view view = random_view(dtype, rank, &seed);

            for (size_t i = 0; i < (rank > 2 ? 1 : COUNT_OF(paths)); i++)
                check_round_trip(paths[i], &view, memory);
        }
    }
}

static void text_refuses_three_dimensions(void **state)
{
    const struct view view = {DTYPE_INT8, 3, 0, {1, 1, 1}, {1, 1, 1}};
    struct error error;

    (void)state;
    assert_false(array_file_write("a.csv", &view, "", NULL, &error));
    assert_contains(error.message, "at most two dimensions, not 1x1x1");
    assert_int_equal(access("a.csv", F_OK), -1);
}

/* Replaces, inserts or deletes a byte, or cuts the file short. Returns the new size. */
static size_t mutate(char *bytes, size_t size, uint64_t *seed)
{
    static const char likely[] = "0123456789999-+.ej,\t\n\r \"'()%";
    size_t at = rig_random(seed) % (size + 1);
    uint64_t choice = rig_random(seed) % 16;
    uint64_t pick = rig_random(seed);

    if (choice == 0 || at == size)
        return at;
    if (choice < 4) {
        memmove(bytes + at, bytes + at + 1, size - at - 1);
        return size - 1;
    }
    if (choice < 9)
        memmove(bytes + at + 1, bytes + at, size++ - at);
    bytes[at] = (char)(choice % 4 ? (uint64_t)likely[pick % sizeof likely] : pick);
    return size;
}

static void read_mutations(const char *path, const char *original, size_t size, int count)
{
    uint64_t seed = size;
    struct loaded loaded;

    for (int i = 0; i < count; i++) {
        char bytes[512];
        size_t length = size;
        enum dtype dtype = rig_random(&seed) % DTYPE_COUNT;

        memcpy(bytes, original, size);
        for (int changes = 0; changes <= i % 3; changes++)
            length = mutate(bytes, length, &seed);
        rig_save(path, bytes, length);
        if (load(path, i % 2 ? &dtype : NULL, &loaded))
            assert_non_null(loaded.memory);
        else
            assert_contains(loaded.error.message, path);
        free(loaded.memory);
    }
}

static void mutated_files_are_read_or_refused(void **state)
{
    const float values[6] = {0};
    const struct view view = {DTYPE_FLOAT32, 2, 0, {2, 3}, {3, 1}};
    struct error error;
    char bytes[256];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(good_samples); i++)
        read_mutations(good_samples[i].path, good_samples[i].text, strlen(good_samples[i].text),
                       1000);
    assert_true(array_file_write("a.npy", &view, values, NULL, &error));
    read_mutations("a.npy", bytes, rig_load("a.npy", bytes, sizeof bytes), 5000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(good_files_are_read),
        scratch_test(faults_name_their_place_and_cause),
        scratch_test(a_wanted_type_must_hold_the_values),
        scratch_test(the_allocator_may_refuse),
        scratch_test(a_npy_of_the_wrong_length_gets_no_memory),
        scratch_test(progress_rises_to_its_total),
        scratch_test(views_read_back_to_the_same_bits),
        scratch_test(text_refuses_three_dimensions),
        scratch_test(mutated_files_are_read_or_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
