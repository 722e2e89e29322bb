/* Blocking calls: operands of every kind, results, and refusals. */
#include "tests/library/rig.h"

#include <stdlib.h>
#include <string.h>

static const int64_t sizes[] = {0, 1, 8, 90, 91, 200}; /* 90 is the last that goes inline */
#define SIZE_COUNT (sizeof sizes / sizeof *sizes)

static void plain_memory_of_any_size(void **state)
{
    struct hcd_error error;

    for (size_t i = 0; i < SIZE_COUNT; i++) {
        int64_t n = sizes[i];
        struct hcd_view a = rig_matrix(n, 93, 1), b = rig_matrix(93, n, 2), c = rig_matrix(n, n, 3);

        assert_ok(hcd_gemm(*state, 2, a, b, 0, c, &error));
        assert_true(rig_is_product(a, b, 2, c));
        assert_ok(hcd_gemm(*state, 1, a, b, 3, c, &error));
        assert_true(rig_is_product(a, b, 7, c));
        free(a.data);
        free(b.data);
        free(c.data);
    }
}

static void views_leave_their_gaps_alone(void **state)
{
    struct hcd_error error;

    for (size_t i = 1; i < SIZE_COUNT; i++) {
        int64_t n = sizes[i];
        struct hcd_view source = rig_matrix(n + 2, n + 3, 1), target = rig_matrix(n + 1, n + 2, 2);
        struct hcd_view untouched = rig_matrix(n + 1, n + 2, 2);
        struct hcd_view a = hcd_slice(hcd_slice(source, 0, 2, n), 1, 1, n), backwards = a;
        struct hcd_view c = hcd_transposed(hcd_slice(hcd_slice(target, 0, 1, n), 1, 1, n));

        backwards.offset += n - 1;
        backwards.strides[1] = -1;
        assert_ok(hcd_gemm(*state, 1, hcd_transposed(a), backwards, 0, c, &error));
        assert_true(rig_is_product(hcd_transposed(a), backwards, 1, c));
        for (int64_t row = 0; row <= n; row++)
            assert_true(*rig_at(target, row, 0) == *rig_at(untouched, row, 0) &&
                        *rig_at(target, row, n + 1) == *rig_at(untouched, row, n + 1));
        free(source.data);
        free(target.data);
        free(untouched.data);
    }
}

static void transposes(void **state)
{
    const int16_t a[] = {1, 2, 3, 4, 5, 6}, expected[] = {1, 4, 2, 5, 3, 6};
    int16_t b[6];
    struct hcd_error error;

    assert_ok(hcd_transpose(*state, hcd_matrix(HCD_INT16, 2, 3, a), hcd_matrix(HCD_INT16, 3, 2, b),
                            &error));
    assert_memory_equal(b, expected, sizeof b);
}

static void lists_go_in_and_scalars_come_out(void **state)
{
    float x[] = {1, 2}, y[] = {3, -4};
    struct hcd_job *rotation = hcd_job_new("rotm"), *product = hcd_job_new("dotc");
    struct hcd_result *result;
    struct hcd_error error;
    struct hcd_view value;
    double real, imaginary;

    hcd_job_update(rotation, "x", hcd_vector(HCD_FLOAT32, 2, x));
    hcd_job_update(rotation, "y", hcd_vector(HCD_FLOAT32, 2, y));
    hcd_job_numbers(rotation, "param", (double[]){-1, 1, 2, 3, 4}, 5);
    assert_ok(hcd_run(*state, rotation, &result, &error));
    assert_true(x[0] == 10 && x[1] == -10 && y[0] == 14 && y[1] == -12);
    assert_int_equal(hcd_result_value(result, &real, NULL, NULL), HCD_NOT_FOUND);
    hcd_result_free(result);

    hcd_job_input(product, "x", hcd_vector(HCD_COMPLEX64, 1, x));
    hcd_job_input(product, "y", hcd_vector(HCD_COMPLEX64, 1, y));
    assert_ok(hcd_run(*state, product, &result, &error));
    assert_ok(hcd_result_value(result, &real, &imaginary, &error));
    assert_true(real == 260 && imaginary == 20);
    assert_ok(hcd_result_output(result, "value", &value, &error));
    assert_true(value.rank == 0 && value.dtype == HCD_COMPLEX128 && *(double *)value.data == real);
    hcd_result_free(result);
    hcd_job_free(rotation);
    hcd_job_free(product);
}

static void results_tell_all_and_leave_nothing(void **state)
{
    size_t arrays = rig_count_arrays(*state);
    struct hcd_result *result;
    struct hcd_error error;

    for (size_t i = 1; i < SIZE_COUNT; i++) {
        struct hcd_view a = rig_matrix(sizes[i], sizes[i], 1), c;
        struct hcd_job *job = rig_job(a, a);

        hcd_job_number(job, "alpha", 5);
        hcd_job_integer(job, "alpha", -2);
        hcd_job_text(job, "precision", "ieee");
        hcd_job_device(job, "cpu,cpu0");
        hcd_job_priority(job, HCD_HIGH);
        hcd_job_timeout(job, 600);
        assert_ok(hcd_run(*state, job, &result, &error));
        assert_ok(hcd_result_output(result, "c", &c, &error));
        assert_true(rig_is_product(a, a, -2, c));
        assert_refused(hcd_result_output(result, "d", &c, &error), HCD_NOT_FOUND, "\"d\"");
        assert_string_equal(hcd_result_output_name(result, 0), "c");
        assert_null(hcd_result_output_name(result, 1));
        assert_string_equal(hcd_result_device(result, 0), "cpu0");
        assert_null(hcd_result_device(result, 1));
        assert_string_equal(hcd_result_path(result), "ieee");
        assert_true(hcd_result_id(result) > 0 && hcd_result_seconds(result, "total") > 0);
        hcd_result_free(result);
        hcd_job_free(job);
        free(a.data);
    }
    assert_int_equal(rig_count_arrays(*state), arrays);
}

static void kept_outputs_feed_further_jobs(void **state)
{
    struct hcd_view a = rig_matrix(9, 9, 1), c = rig_matrix(9, 9, 0);
    struct hcd_job *job = rig_job(a, a);
    struct hcd_result *result;
    struct hcd_error error;

    hcd_job_keep(job, true);
    assert_ok(hcd_run(*state, job, &result, &error));

    struct hcd_array *kept = hcd_result_array(result, "c", &error);
    hcd_result_free(result);
    assert_ok(hcd_gemm(*state, 1, hcd_array_view(kept), a, 0, c, &error));

    struct hcd_lease *lease = hcd_acquire(hcd_array_view(kept), HCD_READ, &error);
    assert_true(rig_is_product(a, a, 1, hcd_array_view(kept)));
    assert_true(rig_is_product(hcd_array_view(kept), a, 1, c));
    assert_ok(hcd_release(lease, &error));
    hcd_array_close(kept);
    hcd_job_free(job);
    free(a.data);
    free(c.data);
}

static void shared_arrays_are_used_where_they_lie(void **state)
{
    struct hcd_array *left = rig_array(*state, 20, 30, 1), *product = rig_array(*state, 20, 25, 0);
    struct hcd_view a = hcd_array_view(left), c = hcd_slice(hcd_array_view(product), 1, 5, 20);
    struct hcd_error error;

    for (int round = 0; round < 3; round++) {
        struct hcd_lease *lease = hcd_acquire(hcd_slice(a, 0, round, 1), HCD_UPDATE, &error);

        *rig_at(a, round, 2) += 9;
        assert_ok(hcd_release(lease, &error));
        assert_ok(hcd_gemm(*state, 1, a, hcd_transposed(a), 0, c, &error));
        assert_true(rig_is_product(a, hcd_transposed(a), 1, rig_fetch(c)));
    }

    struct hcd_job *job = hcd_job_new("transpose");
    double corner = *rig_at(a, 0, 29);
    hcd_job_update(job, "a", a);
    hcd_job_flag(job, "in_place", true);
    assert_ok(hcd_run(*state, job, NULL, &error));
    assert_ok(hcd_array_refresh(left, &error));
    assert_int_equal(hcd_array_view(left).shape[0], 30);
    assert_true(*rig_at(rig_fetch(hcd_array_view(left)), 29, 0) == corner);
    hcd_job_free(job);
    hcd_array_close(left);
    hcd_array_close(product);
}

static void names_outlast_connections(void **state)
{
    struct hcd *other = hcd_connect(NULL, NULL);
    struct hcd_array *made = rig_array(other, 3, 4, 1);
    struct hcd_view expected = rig_matrix(3, 4, 1), theirs = hcd_array_view(made);
    struct hcd_error error;

    assert_refused(hcd_transpose(*state, theirs, hcd_transposed(expected), &error),
                   HCD_BAD_ARGUMENT, "another connection");
    assert_ok(hcd_array_name(made, "weights", HCD_PERSIST, &error));
    hcd_close(other);
    hcd_array_close(made);

    struct hcd_array *opened = hcd_array_open(*state, "weights", &error);
    struct hcd_array *rival = rig_array(*state, 1, 1, 0);
    assert_memory_equal(rig_fetch(hcd_array_view(opened)).data, expected.data, 12 * sizeof(double));
    assert_refused(hcd_array_name(rival, "weights", 0, &error), HCD_EXISTS, "weights");
    assert_ok(hcd_array_name(rival, "weights", HCD_REPLACE, &error));
    assert_ok(hcd_array_remove(*state, "weights", &error));
    assert_null(hcd_array_open(*state, "weights", &error));
    assert_int_equal(error.code, HCD_NOT_FOUND);
    hcd_array_close(opened);
    hcd_array_close(rival);
    free(expected.data);
}

static void stored_jobs_are_fetched_by_id(void **state)
{
    struct hcd_progress progress;
    struct hcd_result *result;
    struct hcd_error error;
    enum hcd_state ended;
    uint64_t id = 0, again;

    for (size_t i = 1; i < SIZE_COUNT; i++) {
        struct hcd_view a = rig_matrix(sizes[i], sizes[i], 1), c;
        struct hcd_job *job = rig_job(a, a);

        hcd_job_key(job, (char[]){(char)('a' + i), '\0'});
        hcd_job_label(job, "library");
        hcd_job_after(job, &id, id != 0);
        assert_ok(hcd_submit(*state, job, &id, &error));
        assert_ok(hcd_submit(*state, job, &again, &error));
        assert_int_equal(again, id);
        for (int round = 0; round < 2; round++) {
            assert_ok(hcd_wait(*state, id, &result, &error));
            assert_ok(hcd_result_output(result, "c", &c, &error));
            assert_true(rig_is_product(a, a, 1, c));
            hcd_result_free(result);
        }
        hcd_job_free(job);
        free(a.data);
    }
    assert_ok(hcd_job_progress(*state, id, &progress, &error));
    assert_true(progress.id == id && progress.state == HCD_STATE_DONE && progress.fraction == 1);
    assert_ok(hcd_cancel(*state, id, &ended, &error));
    assert_int_equal(ended, HCD_STATE_DONE);
}

static void bad_operands_are_named(void **state)
{
    double data[6] = {0};
    struct hcd_view square = hcd_matrix(HCD_FLOAT64, 2, 2, data), piled = square, deep = square;
    struct hcd_view wide = hcd_matrix(HCD_FLOAT64, 2, 3, data);
    struct hcd_error error;

    piled.strides[0] = 0;
    deep.rank = 9;
    const struct {
        struct hcd_view a, c;
        enum hcd_status status;
        const char *words;
    } cases[] = {
        {wide, square, HCD_BAD_SHAPE, "inner sizes"},
        {square, wide, HCD_BAD_SHAPE, "c: it has shape 2x3"},
        {square, hcd_matrix(HCD_FLOAT32, 2, 2, data), HCD_BAD_TYPE, "float32"},
        {square, piled, HCD_BAD_SHAPE, "overlap"},
        {deep, square, HCD_BAD_SHAPE, "not 9"},
        {hcd_vector(HCD_FLOAT64, 2, data), square, HCD_BAD_SHAPE, "matrix"},
        {hcd_slice(square, 0, 1, 2), square, HCD_BAD_SHAPE, "out of range"},
        {hcd_matrix(HCD_FLOAT64, 2, 2, NULL), square, HCD_BAD_ARGUMENT, "NULL"},
        {hcd_matrix(HCD_FLOAT64, -2, 2, data), square, HCD_BAD_SHAPE, "negative"},
        {hcd_matrix(HCD_FLOAT64, INT64_MAX, 2, data), square, HCD_TOO_LARGE, "limit"},
        {hcd_matrix(99, 2, 2, data), square, HCD_BAD_TYPE, "99"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_refused(hcd_gemm(*state, 1, cases[i].a, square, 0, cases[i].c, &error),
                       cases[i].status, cases[i].words);
    assert_ok(hcd_gemm(*state, 1, square, square, 0, square, &error));
}

static void bad_requests_leave_the_connection_usable(void **state)
{
    struct hcd_job *job = hcd_job_new("nonesuch");
    struct hcd_error error;

    assert_refused(hcd_run(*state, job, NULL, &error), HCD_UNKNOWN_OP, "nonesuch");
    hcd_job_packed(job, "alpha", "\x92\x01", 2);
    assert_refused(hcd_run(*state, job, NULL, &error), HCD_BAD_MESSAGE, "alpha");
    assert_refused(hcd_run(*state, NULL, NULL, &error), HCD_OUT_OF_MEMORY, "NULL");
    assert_refused(hcd_run(NULL, job, NULL, &error), HCD_BAD_ARGUMENT, "NULL");
    assert_refused(hcd_request(*state, "status", "\x90\x90", 2, NULL, &error), HCD_BAD_MESSAGE, "");
    assert_refused(hcd_request(*state, "status", "\x01", 1, NULL, &error), HCD_BAD_ARGUMENT,
                   "list");
    assert_int_equal(hcd_request(*state, "nonesuch", NULL, 0, NULL, NULL), HCD_UNKNOWN_METHOD);
    assert_ok(hcd_identify(*state, "tester", 2, &error));
    hcd_job_free(job);
}

int run_job_tests(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(plain_memory_of_any_size),
        RIG_TEST(views_leave_their_gaps_alone),
        RIG_TEST(transposes),
        RIG_TEST(lists_go_in_and_scalars_come_out),
        RIG_TEST(results_tell_all_and_leave_nothing),
        RIG_TEST(kept_outputs_feed_further_jobs),
        RIG_TEST(shared_arrays_are_used_where_they_lie),
        RIG_TEST(names_outlast_connections),
        RIG_TEST(stored_jobs_are_fetched_by_id),
        RIG_TEST(bad_operands_are_named),
        RIG_TEST(bad_requests_leave_the_connection_usable),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
