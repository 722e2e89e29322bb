/* Leases on views of every kind, against a model in plain memory and a second connection. */
#include "tests/library/rig.h"

#include <stdlib.h>
#include <string.h>

static const int64_t shape[] = {23, 67, 131}; /* of int32: a few chunks over TCP */
#define COUNT ((size_t)23 * 67 * 131)

static struct hcd_view random_view(struct hcd_array *array)
{
    struct hcd_view view = hcd_array_view(array);

    for (int i = 0; i < 3; i++) {
        int64_t start = lrand48() % 2 ? 0 : lrand48() % shape[i], step = 1 + lrand48() % 5 / 3;

        view = hcd_slice(view, i, start, lrand48() % 3 ? shape[i] - start : lrand48() % 2);
        view.shape[i] = (view.shape[i] + step - 1) / step;
        view.strides[i] *= step;
        if (lrand48() % 3 == 0 && view.shape[i] > 0) {
            view.offset += (view.shape[i] - 1) * view.strides[i];
            view.strides[i] = -view.strides[i];
        }
    }
    return lrand48() % 2 ? hcd_transposed(view) : view;
}

/* Checks the view's elements if they may be read, and changes them if they may be written. */
static void visit(struct hcd_view view, enum hcd_access access, int32_t *model)
{
    struct hcd_error error;
    struct hcd_lease *lease = hcd_acquire(view, access, &error);
    int64_t count = view.shape[0] * view.shape[1] * view.shape[2];
    int32_t *elements = view.data;

    assert_ok(lease ? HCD_OK : error.code);
    for (int64_t n = 0; n < count; n++) {
        int64_t at = view.offset + n / view.shape[2] / view.shape[1] * view.strides[0] +
                     n / view.shape[2] % view.shape[1] * view.strides[1] +
                     n % view.shape[2] * view.strides[2];

        if (access & HCD_READ)
            assert_int_equal(elements[at], model[at]);
        if (access & HCD_WRITE)
            elements[at] = model[at] = (int32_t)lrand48();
    }
    assert_ok(hcd_release(lease, &error));
}

static void two_connections_agree_on_any_view(void **state)
{
    struct hcd *other = hcd_connect(NULL, NULL);
    struct hcd_array *arrays[2] = {
        hcd_array_create(*state, HCD_INT32, 3, shape, HCD_ROW_MAJOR, NULL)};
    int32_t *model = test_calloc(COUNT, sizeof *model), *fresh = hcd_array_view(arrays[0]).data;
    struct hcd_error error;

    fresh[0] = model[0] = 1; /* with whole chunks of zeros between */
    fresh[COUNT - 1] = model[COUNT - 1] = 2;
    assert_ok(hcd_array_name(arrays[0], "cube", 0, &error));
    arrays[1] = hcd_array_open(other, "cube", NULL);
    visit(hcd_array_view(arrays[1]), HCD_READ, model);

    srand48(1);
    for (int round = 0; round < 200; round++)
        visit(random_view(arrays[lrand48() % 2]), HCD_READ + lrand48() % 3, model);
    for (int i = 0; i < 2; i++) {
        visit(hcd_array_view(arrays[i]), HCD_READ, model);
        hcd_array_close(arrays[i]);
    }
    assert_ok(hcd_array_remove(other, "cube", &error));
    hcd_close(other);
    test_free(model);
}

static void handles_share_memory_and_a_lease_outlasts_them(void **state)
{
    struct hcd_array *made = rig_array(*state, 3, 3, 1), *opened;
    struct hcd_error error;

    assert_ok(hcd_array_name(made, "twice", 0, &error));
    opened = hcd_array_open(*state, "twice", NULL);

    struct hcd_lease *lease = hcd_acquire(hcd_array_view(made), HCD_UPDATE, NULL);
    *rig_at(hcd_array_view(opened), 1, 1) = 77;
    hcd_array_close(made);
    hcd_array_close(opened);
    assert_ok(hcd_release(lease, &error));

    opened = hcd_array_open(*state, "twice", NULL);
    assert_true(*rig_at(rig_fetch(hcd_array_view(opened)), 1, 1) == 77);
    hcd_array_close(opened);
    assert_ok(hcd_array_remove(*state, "twice", &error));
}

static void a_stored_job_updates_a_copy_of_large_plain_memory(void **state)
{
    struct hcd_view a = rig_matrix(150, 150, 1), c = rig_matrix(150, 150, 0), stored;
    struct hcd_job *job = rig_job(a, a);
    struct hcd_result *result;
    struct hcd_error error;
    uint64_t id;

    assert_ok(hcd_gemm(*state, 1, a, a, 0, c, &error));
    hcd_job_update(job, "c", c);
    hcd_job_number(job, "beta", 2);
    assert_ok(hcd_submit(*state, job, &id, &error));
    assert_ok(hcd_wait(*state, id, &result, &error));
    assert_ok(hcd_result_output(result, "c", &stored, &error));
    assert_true(rig_is_product(a, a, 3, stored) && rig_is_product(a, a, 1, c));
    hcd_result_free(result);
    hcd_job_free(job);
    free(a.data);
    free(c.data);
}

int run_lease_tests(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(two_connections_agree_on_any_view),
        RIG_TEST(handles_share_memory_and_a_lease_outlasts_them),
        RIG_TEST(a_stored_job_updates_a_copy_of_large_plain_memory),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
