/* What the store keeps, shares, orders and lets go. */
#include "tests/unit/store_rig.h"

#define NONE ((struct store_content){0})
#define POOL_THREADS 4

static void assert_blobs(struct rig *rig, int64_t rows, size_t files)
{
    rig_close(rig);
    assert_int_equal(rig_sql(rig, "SELECT count(*) FROM blobs"), rows);
    assert_int_equal(rig_spool_files(rig), files);
    rig_reopen(rig);
}

static void queued_jobs_are_replayed_with_their_inputs(void **state)
{
    struct rig *rig = *state;
    const uint64_t sizes[] = {0, SMALL, LIMIT_SMALL_ARRAY_BYTES, LARGE, 9 * MIB + 7};

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct store_job job = rig_job(rig, rig_content(rig, sizes[i], i));

        assert_ok(rig_submit(rig, &job));
    }
    assert_blobs(rig, 5, 2);
    assert_int_equal(store_usage(rig->store).spool_bytes, sizes[3] + sizes[4]);
    assert_int_equal(rig->job_count, COUNT_OF(sizes));
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_int_equal(rig->jobs[i].id, i + 1);
        assert_int_equal(rig->jobs[i].inputs[0].size, sizes[i]);
        assert_int_equal(rig->jobs[i].input_count, 1);
        assert_ok(rig_read(rig, rig->jobs[i].inputs[0], i));
    }
    rig->jobs[3].inputs[0].size--;
    assert_fails(rig_read(rig, rig->jobs[3].inputs[0], 3), ERROR_DATA_LOST, "not 65536");
}

static void a_done_job_keeps_its_outputs_only(void **state)
{
    struct rig *rig = *state;
    struct store_job job = rig_job(rig, rig_content(rig, LARGE, 1));
    struct store_outcome outcome = rig_outcome(rig, job.id, rig_content(rig, SMALL, 2));

    job.key = "it's";
    job.label = "a sweep\"; --";
    outcome.outputs[2].array = 77;
    assert_ok(rig_submit(rig, &job));
    assert_ok(rig_finish(rig, &outcome));
    outcome.outputs[2].content = rig_content(rig, LARGE, 3);
    assert_fails(rig_finish(rig, &outcome), ERROR_NOT_FOUND, "job 1 is not queued");
    assert_blobs(rig, 1, 0);
    assert_int_equal(rig->job_count, 0);

    struct answer found = rig_get(rig, job.id);

    assert_string_equal(found.text, "it's|a sweep\"; --|document|result");
    assert_int_equal(found.job.state, STORE_DONE);
    assert_int_equal(found.job.owner, OWNER);
    assert_int_equal(found.job.document_version, 3);
    assert_true(found.job.submitted == 1.5 && found.job.started == 2.5);
    assert_int_equal(found.job.input_count, 0);
    assert_ok(rig_read(rig, found.job.outputs[2].content, 2));
    assert_int_equal(rig_get_by_output(rig, 77).job.id, job.id);
    assert_fails(rig_get_by_output(rig, 78), ERROR_NOT_FOUND, "array 78");
    assert_fails(rig_get(rig, 2), ERROR_NOT_FOUND, "job 2");
}

static void a_failed_job_keeps_its_cause_and_inputs(void **state)
{
    struct rig *rig = *state;
    struct store_job job = rig_job(rig, rig_content(rig, LARGE, 1));
    struct store_outcome outcome = rig_outcome(rig, job.id, NONE);

    outcome.state = STORE_FAILED;
    outcome.result = (struct store_bytes){0};
    outcome.error = &(struct error){ERROR_TIMEOUT, "100% too slow"};
    assert_ok(rig_submit(rig, &job));
    assert_ok(rig_finish(rig, &outcome));
    rig_reopen(rig);
    assert_fails(rig_get(rig, job.id), ERROR_TIMEOUT, "100% too slow");
    assert_ok(rig_read(rig, rig_get(rig, job.id).job.inputs[0], 1));
}

static struct answer submit_keyed(struct rig *rig, uid_t owner, uint8_t digest)
{
    struct store_job job = rig_job(rig, rig_content(rig, LARGE, 1));

    job.owner = owner;
    job.key = "k";
    job.digest[STORE_DIGEST_BYTES - 1] = digest;
    return rig_submit(rig, &job);
}

static void a_key_makes_a_repeat_harmless(void **state)
{
    struct rig *rig = *state;

    assert_int_equal(submit_keyed(rig, OWNER, 1).id, 1);
    rig_reopen(rig);
    assert_int_equal(submit_keyed(rig, OWNER, 1).id, 1);
    assert_fails(submit_keyed(rig, OWNER, 2), ERROR_KEY_CONFLICT, "\"k\" belongs to job 1");
    assert_int_equal(submit_keyed(rig, OWNER + 1, 2).id, 4);
    assert_blobs(rig, 2, 2);
    rig->options.max_bytes = 1;
    rig_reopen(rig);
    assert_ok(submit_keyed(rig, OWNER, 1));
}

static void share_a_snapshot(struct rig *rig, uint64_t size)
{
    struct store_content snapshot = rig_content(rig, size, 5);
    struct answer answers[3];
    struct store_job jobs[3];

    for (int i = 0; i < 3; i++) {
        answers[i] = (struct answer){.rig = rig};
        jobs[i] = rig_job(rig, snapshot);
        assert_true(
            store_job_submit(rig->store, &jobs[i], rig_submitted, &answers[i], &rig->error));
        snapshot = jobs[i].inputs[0];
    }
    assert_ok(rig_wait(&answers[2]));
    assert_blobs(rig, 1, size == LARGE);
    for (int i = 0; i < 3; i++) {
        struct store_outcome outcome = rig_outcome(rig, jobs[i].id, NONE);

        assert_ok(rig_read(rig, snapshot, 5));
        assert_ok(rig_finish(rig, &outcome));
    }
    assert_fails(rig_read(rig, snapshot, 5), ERROR_DATA_LOST, "no longer stored");

    struct store_job without_bytes = rig_job(rig, (struct store_content){.blob = snapshot.blob});
    struct store_job with_bytes = rig_job(rig, snapshot);

    assert_fails(rig_submit(rig, &without_bytes), ERROR_DATA_LOST, "no longer stored");
    assert_ok(rig_submit(rig, &with_bytes));
    assert_blobs(rig, 1, size == LARGE);
    assert_int_equal(rig->job_count, 1);
    assert_ok(rig_read(rig, rig->jobs[0].inputs[0], 5));
}

static void jobs_share_a_small_snapshot(void **state)
{
    share_a_snapshot(*state, SMALL);
}

static void jobs_share_a_large_snapshot(void **state)
{
    share_a_snapshot(*state, LARGE);
}

static void an_output_outlasts_its_job_for_those_that_read_it(void **state)
{
    struct rig *rig = *state;
    struct store_job first = rig_job(rig, NONE);
    struct store_outcome outcome = rig_outcome(rig, first.id, rig_content(rig, LARGE, 9));

    assert_ok(rig_submit(rig, &first));
    assert_ok(rig_finish(rig, &outcome));

    struct store_job reader = rig_job(rig, rig_get(rig, first.id).job.outputs[2].content);
    assert_ok(rig_submit(rig, &reader));
    rig->options.keep_seconds = 0;
    rig_reopen(rig);
    assert_fails(rig_get(rig, first.id), ERROR_NOT_FOUND, "job 1");
    assert_int_equal(rig->jobs[0].inputs[0].size, LARGE);
    assert_ok(rig_read(rig, rig->jobs[0].inputs[0], 9));
}

static void arrays_are_put_replaced_and_removed(void **state)
{
    struct rig *rig = *state;
    struct store_array old = rig_array(rig, "A", rig_content(rig, LARGE, 1));
    struct store_array new = rig_array(rig, "A", rig_content(rig, LARGE, 2));
    struct store_array others = rig_array(rig, "A", rig_content(rig, SMALL, 3));

    others.owner = OWNER + 1;
    others.rank = 0;
    assert_ok(rig_put(rig, &old));
    assert_ok(rig_put(rig, &others));
    assert_ok(rig_put(rig, &new));
    assert_ok(rig_remove(rig, OWNER, others.id));
    assert_blobs(rig, 2, 1);
    assert_string_equal(rig->replayed, "A;A;");
    assert_int_equal(rig->arrays[0].id, new.id);
    assert_int_equal(rig->arrays[0].dtype, DTYPE_UINT8);
    assert_int_equal(rig->arrays[0].order, ORDER_F);
    assert_int_equal(rig->arrays[0].rank, 2);
    assert_memory_equal(rig->arrays[0].shape, new.shape, sizeof new.shape);
    assert_int_equal(rig->arrays[1].rank, 0);
    assert_ok(rig_read(rig, rig->arrays[0].content, 2));

    struct store_job reader = rig_job(rig, rig->arrays[0].content);

    assert_ok(rig_submit(rig, &reader));
    assert_ok(rig_remove(rig, OWNER, new.id));
    assert_ok(rig_remove(rig, OWNER + 1, others.id));
    assert_blobs(rig, 1, 1);
    assert_int_equal(rig->array_count, 0);
    assert_ok(rig_read(rig, rig->jobs[0].inputs[0], 2));
}

static void a_finish_replaces_arrays_or_nothing(void **state)
{
    struct rig *rig = *state;
    struct store_array a = rig_array(rig, "a", rig_content(rig, LARGE, 1));
    struct store_array b = rig_array(rig, "b", rig_content(rig, SMALL, 2));
    struct store_job job = rig_job(rig, NONE);
    struct store_content written = rig_content(rig, 2 * LARGE, 3);
    struct store_outcome outcome = rig_outcome(rig, job.id, written);

    assert_ok(rig_put(rig, &a));
    assert_ok(rig_put(rig, &b));
    assert_ok(rig_submit(rig, &job));
    outcome.arrays = (struct store_array[3]){0};
    outcome.array_count = 3;
    outcome.arrays[0] = (struct store_array){.id = a.id, .order = ORDER_C, .content = written};
    outcome.arrays[1] = (struct store_array){.id = b.id, .content.blob = 999};
    outcome.arrays[2] = rig_array(rig, "removed", rig_content(rig, LARGE, 4));
    assert_fails(rig_finish(rig, &outcome), ERROR_DATA_LOST, "blob 999");
    assert_blobs(rig, 2, 1);
    assert_int_equal(rig->job_count, 1);
    assert_ok(rig_read(rig, rig->arrays[0].content, 1));

    outcome.outputs[2].content = written;
    outcome.arrays[0].content = written;
    outcome.arrays[1].content.blob = a.content.blob;
    outcome.arrays[2].content.blob = 0;
    assert_ok(rig_finish(rig, &outcome));
    assert_blobs(rig, 3, 3);
    assert_string_equal(rig->replayed, "a;b;");
    assert_int_equal(rig->arrays[0].order, ORDER_C);
    assert_ok(rig_read(rig, rig->arrays[0].content, 3));
    assert_ok(rig_read(rig, rig->arrays[1].content, 1));
}

static void jobs_are_listed_newest_first(void **state)
{
    struct rig *rig = *state;
    const struct {
        struct store_filter filter;
        const char *ids;
    } cases[] = {
        {{.owner = STORE_ANY_OWNER, .limit = SIZE_MAX}, "6 5 4 3 2 1"},
        {{.owner = STORE_ANY_OWNER, .before = 5, .limit = 3}, "4 3 2"},
        {{.owner = OWNER, .limit = 9}, "5 3 1"},
        {{.owner = OWNER, .label = "early", .limit = 9}, "3 1"},
        {{.owner = STORE_ANY_OWNER, .label = "early", .limit = 9}, "4 3 2 1"},
        {{.owner = OWNER, .states = 1 << STORE_QUEUED, .limit = 9}, "5 1"},
        {{.owner = STORE_ANY_OWNER, .states = 1 << STORE_DONE, .limit = 9}, "3"},
        {{.owner = OWNER, .label = "%", .limit = 9}, ""},
    };
    struct store_outcome outcome = rig_outcome(rig, 3, NONE);

    for (unsigned i = 0; i < 6; i++) {
        struct store_job job = rig_job(rig, NONE);

        job.owner += i % 2;
        job.label = i < 4 ? "early" : NULL;
        assert_ok(rig_submit(rig, &job));
    }
    assert_ok(rig_finish(rig, &outcome));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct answer answer = rig_list(rig, cases[i].filter);

        assert_ok(answer);
        assert_string_equal(answer.text, cases[i].ids);
    }
}

static void occupy_thread(uv_work_t *work)
{
    uv_sem_wait(work->data);
}

static void a_large_write_holds_up_only_what_must_follow_it(void **state)
{
    struct rig *rig = *state;
    struct store_job early = rig_job(rig, NONE), large = rig_job(rig, rig_content(rig, LARGE, 1));
    struct store_job small = rig_job(rig, NONE), strangers = rig_job(rig, NONE);
    struct store_outcome early_end = rig_outcome(rig, early.id, NONE);
    struct store_outcome small_end = rig_outcome(rig, small.id, NONE);
    struct answer answers[] = {{.rig = rig}, {.rig = rig}, {.rig = rig}, {.rig = rig}};
    uv_work_t works[POOL_THREADS];
    uv_sem_t gate;

    assert_ok(rig_submit(rig, &early));
    uv_sem_init(&gate, 0);
    for (int i = 0; i < POOL_THREADS; i++) {
        works[i].data = &gate;
        uv_queue_work(&rig->loop, &works[i], occupy_thread, NULL);
    }
    assert_true(store_job_submit(rig->store, &large, rig_submitted, &answers[0], &rig->error));
    assert_true(store_job_submit(rig->store, &small, rig_submitted, &answers[1], &rig->error));
    assert_ok(rig_finish(rig, &early_end));
    assert_true(store_job_finish(rig->store, &small_end, rig_done, &answers[2], &rig->error));
    assert_true(store_array_remove(rig->store, OWNER, 1, rig_done, &answers[3], &rig->error));
    strangers.owner++;
    assert_ok(rig_submit(rig, &strangers));
    assert_ok(rig_get(rig, early.id));

    int before = rig->answers;

    for (int i = 0; i < POOL_THREADS; i++)
        uv_sem_post(&gate);
    rig_close(rig);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
    uv_sem_destroy(&gate);
    for (int i = 0; i < 4; i++) {
        assert_ok(answers[i]);
        assert_int_equal(answers[i].place, before + 1 + i);
    }
}

static void a_bad_request_spoils_none_of_its_batch(void **state)
{
    struct rig *rig = *state;
    struct store_content good = rig_content(rig, SMALL, 1), gone = {.blob = 999};
    struct answer answers[9];

    /* Requests made before the start are sure to share a transaction. */
    rig_close(rig);
    rig->store = store_open(&rig->loop, &rig->options, &rig->error);
    for (int i = 0; i < 9; i++) {
        struct store_job job = rig_job(rig, i == 4 ? gone : good);

        answers[i] = (struct answer){.rig = rig};
        assert_true(store_job_submit(rig->store, &job, rig_submitted, &answers[i], &rig->error));
    }
    assert_blobs(rig, 8, 0);
    assert_int_equal(rig->job_count, 8);
    for (int i = 0; i < 9; i++)
        assert_int_equal(answers[i].error.code, i == 4 ? ERROR_DATA_LOST : ERROR_NONE);
}

static void finished_jobs_expire(void **state)
{
    struct rig *rig = *state;
    struct store_content input = rig_content(rig, 4 * KIB, 1);
    uint64_t last_old = 0;

    for (int i = 0; i < 600; i++) {
        struct store_job job = rig_job(rig, input);
        struct store_outcome outcome =
            rig_outcome(rig, job.id, i ? input : rig_content(rig, LARGE, 2));
        struct answer answer = {.rig = rig};

        outcome.state = i % 2 ? STORE_DONE : STORE_CANCELLED;
        outcome.finished -= i < 598 ? 7200 : 0;
        last_old = i < 598 ? job.id : last_old;
        assert_true(store_job_submit(rig->store, &job, rig_submitted, &answer, &rig->error));
        assert_ok(i < 599 ? rig_finish(rig, &outcome) : rig_wait(&answer));
    }
    rig_reopen(rig);
    while (rig_get(rig, last_old).job.id)
        continue;
    assert_blobs(rig, 3, 0);
    assert_string_equal(rig_list(rig, (struct store_filter){OWNER, .limit = 9}).text, "600 599");
    assert_in_range(store_usage(rig->store).database_bytes, 1, 256 * KIB);
}

static void devices_are_remembered(void **state)
{
    struct rig *rig = *state;
    const struct store_timing timings[] = {
        {"card", "gemm", {"old", 3}},
        {"card", "transpose", {"kept", 4}},
        {"card", "gemm", {"new", 3}},
    };

    assert_true(store_timings_save(rig->store, timings, 2, NULL, NULL, &rig->error));
    assert_true(store_timings_save(rig->store, timings + 2, 1, NULL, NULL, &rig->error));
    assert_true(store_set_drained(rig->store, "card", true, NULL, NULL, &rig->error));
    assert_true(store_set_drained(rig->store, "card", true, NULL, NULL, &rig->error));
    assert_true(store_set_drained(rig->store, "chip", true, NULL, NULL, &rig->error));
    assert_true(store_set_drained(rig->store, "chip", false, NULL, NULL, &rig->error));
    rig_reopen(rig);
    assert_string_equal(rig->replayed, "drained card;card gemm new;card transpose kept;");
    rig_close(rig);
    rig_sql(rig, "UPDATE timings SET history = 'bad' WHERE key = 'gemm'");
    rig_reopen(rig);
    assert_string_equal(rig->replayed, "drained card;card transpose kept;");
}

static void ids_wait_for_no_commit_and_go_on_after_a_restart(void **state)
{
    struct rig *rig = *state;
    uint64_t id = 0, count = 0;

    while (store_take_id(rig->store, STORE_JOB_IDS, &id, &rig->error))
        count++;
    assert_fails(*rig, ERROR_STORE_FAILED, "no new job ids");
    assert_true(count >= 500000 && id == count);
    assert_fails(rig_get(rig, 1), ERROR_NOT_FOUND, "job 1");
    assert_int_equal(rig_job(rig, NONE).id, count + 1);
    rig_reopen(rig);
    assert_int_equal(rig_job(rig, NONE).id, count + 2);
    assert_int_equal(rig_array(rig, NULL, NONE).id, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(queued_jobs_are_replayed_with_their_inputs),
        RIG_TEST(a_done_job_keeps_its_outputs_only),
        RIG_TEST(a_failed_job_keeps_its_cause_and_inputs),
        RIG_TEST(a_key_makes_a_repeat_harmless),
        RIG_TEST(jobs_share_a_small_snapshot),
        RIG_TEST(jobs_share_a_large_snapshot),
        RIG_TEST(an_output_outlasts_its_job_for_those_that_read_it),
        RIG_TEST(arrays_are_put_replaced_and_removed),
        RIG_TEST(a_finish_replaces_arrays_or_nothing),
        RIG_TEST(jobs_are_listed_newest_first),
        RIG_TEST(a_large_write_holds_up_only_what_must_follow_it),
        RIG_TEST(a_bad_request_spoils_none_of_its_batch),
        RIG_TEST(finished_jobs_expire),
        RIG_TEST(devices_are_remembered),
        RIG_TEST(ids_wait_for_no_commit_and_go_on_after_a_restart),
    };

    uv_os_unsetenv("UV_THREADPOOL_SIZE");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
