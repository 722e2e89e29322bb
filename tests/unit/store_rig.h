/* A real store in a temporary folder, and calls on it that wait for their answers. */
#pragma once

#include "daemon/store/store.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define SMALL 100
#define LARGE (LIMIT_SMALL_ARRAY_BYTES + 1)
#define OWNER 1000
#define RIG_KEPT 16

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)

struct rig {
    char root[256], folder[300];
    uv_loop_t loop;
    struct store_options options;
    struct store *store;
    struct error error;
    int answers;
    struct pattern *patterns;

    /* What the last start replayed: the first few, without their texts. */
    size_t job_count, array_count;
    struct store_job jobs[RIG_KEPT];
    struct store_array arrays[RIG_KEPT];
    char replayed[512]; /* drained devices, timings, and the names of arrays */
};

struct answer {
    struct rig *rig;
    int place; /* among the rig's answers, from 1; 0 until it comes */
    uint64_t id;
    struct error error;
    struct store_job job; /* without its texts */
    char text[256];       /* "key|label|document|result", or the ids of a list */
};

int rig_set_up(void **state);
int rig_tear_down(void **state);

bool rig_try_open(struct rig *rig);
void rig_close(struct rig *rig);
void rig_reopen(struct rig *rig);

/* Callbacks whose context is a `struct answer`. */
store_done rig_done;
store_submitted rig_submitted;
struct answer rig_wait(struct answer *answer);

/* New bytes that depend on the seed, and last as long as the rig. */
struct store_content rig_content(struct rig *rig, uint64_t size, uint64_t seed);
struct store_job rig_job(struct rig *rig, struct store_content input);
struct store_outcome rig_outcome(struct rig *rig, uint64_t id, struct store_content output);
struct store_array rig_array(struct rig *rig, const char *name, struct store_content content);

struct answer rig_submit(struct rig *rig, struct store_job *job);
struct answer rig_finish(struct rig *rig, struct store_outcome *outcome);
struct answer rig_put(struct rig *rig, struct store_array *array);
struct answer rig_remove(struct rig *rig, uid_t owner, uint64_t id);
struct answer rig_get(struct rig *rig, uint64_t id);
struct answer rig_get_by_output(struct rig *rig, uint64_t array);
struct answer rig_list(struct rig *rig, struct store_filter filter);

/* If the read succeeds, the bytes must be those of the seed. */
struct answer rig_read(struct rig *rig, struct store_content content, uint64_t seed);

/* These look behind the store's back. */
const char *rig_path(struct rig *rig, char path[static 400], const char *name);
int64_t rig_sql(struct rig *rig, const char *sql);
size_t rig_spool_files(struct rig *rig);

#define assert_ok(answer) assert_string_equal((answer).error.message, "")
#define assert_fails(answer, code, words) rig_check_error((answer).error, code, words)
void rig_check_error(struct error error, enum error_code code, const char *words);
