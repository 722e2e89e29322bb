#include "tests/unit/store_rig.h"

#include <dirent.h>
#include <ftw.h>
#include <inttypes.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct pattern {
    struct pattern *next;
    max_align_t bytes[];
};

/* Memory that lasts as long as the rig, with a copy of `bytes` unless that is NULL. */
static void *keep(struct rig *rig, const void *bytes, size_t size)
{
    struct pattern *pattern = malloc(sizeof *pattern + size);

    if (!pattern)
        abort();
    pattern->next = rig->patterns;
    rig->patterns = pattern;
    return bytes ? memcpy(pattern->bytes, bytes, size) : pattern->bytes;
}

static struct store_job keep_job(struct rig *rig, const struct store_job *job)
{
    struct store_job kept = *job;

    kept.inputs = keep(rig, job->inputs, job->input_count * sizeof *job->inputs);
    kept.outputs = keep(rig, job->outputs, job->output_count * sizeof *job->outputs);
    return kept;
}

static bool on_drained(void *context, const char *device, struct error *error)
{
    struct rig *rig = context;

    (void)error;
    text_append(rig->replayed, sizeof rig->replayed, "drained %s;", device);
    return true;
}

static bool on_timing(void *context, const struct store_timing *timing, struct error *error)
{
    struct rig *rig = context;

    (void)error;
    text_append(rig->replayed, sizeof rig->replayed, "%s %s %.*s;", timing->device, timing->key,
                (int)timing->history.size, (const char *)timing->history.data);
    return true;
}

static bool on_array(void *context, const struct store_array *array, struct error *error)
{
    struct rig *rig = context;

    (void)error;
    text_append(rig->replayed, sizeof rig->replayed, "%s;", array->name ? array->name : "");
    if (rig->array_count < RIG_KEPT)
        rig->arrays[rig->array_count] = *array;
    rig->array_count++;
    return true;
}

static bool on_job(void *context, const struct store_job *job, struct error *error)
{
    struct rig *rig = context;

    (void)error;
    if (job->error)
        text_append(rig->replayed, sizeof rig->replayed, "%s;", error_code_name(job->error->code));
    if (rig->job_count < RIG_KEPT)
        rig->jobs[rig->job_count] = keep_job(rig, job);
    rig->job_count++;
    return true;
}

bool rig_try_open(struct rig *rig)
{
    struct store_replay replay = {rig, on_drained, on_timing, on_array, on_job};

    rig->job_count = rig->array_count = 0;
    rig->replayed[0] = '\0';
    rig->store = store_open(&rig->loop, &rig->options, &rig->error);
    if (rig->store && store_start(rig->store, &replay, &rig->error))
        return true;
    rig_close(rig);
    return false;
}

void rig_close(struct rig *rig)
{
    struct answer closed = {.rig = rig};

    if (!rig->store)
        return;
    store_close(rig->store, rig_done, &closed);
    rig_wait(&closed);
    rig->store = NULL;
}

void rig_reopen(struct rig *rig)
{
    rig_close(rig);
    if (!rig_try_open(rig))
        fail_msg("%s", rig->error.message);
}

int rig_set_up(void **state)
{
    struct rig *rig = *state = calloc(1, sizeof *rig);
    const char *temporary = getenv("TMPDIR");

    if (!rig)
        return -1;
    snprintf(rig->root, sizeof rig->root, "%s/hcd-store-XXXXXX", temporary ? temporary : "/tmp");
    if (!mkdtemp(rig->root) || uv_loop_init(&rig->loop) < 0)
        return -1;
    snprintf(rig->folder, sizeof rig->folder, "%s/local/state", rig->root);
    rig->options = (struct store_options){.folder = rig->folder, .keep_seconds = 3600};
    rig_reopen(rig);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

int rig_tear_down(void **state)
{
    struct rig *rig = *state;

    rig_close(rig);
    assert_int_equal(uv_loop_close(&rig->loop), 0);
    assert_int_equal(nftw(rig->root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    for (struct pattern *next; rig->patterns; rig->patterns = next) {
        next = rig->patterns->next;
        free(rig->patterns);
    }
    free(rig);
    return 0;
}

void rig_done(void *context, const struct error *error)
{
    struct answer *answer = context;

    assert_int_equal(answer->place, 0);
    answer->place = ++answer->rig->answers;
    if (error)
        answer->error = *error;
}

void rig_submitted(void *context, uint64_t id, const struct error *error)
{
    ((struct answer *)context)->id = id;
    rig_done(context, error);
}

static void on_found(void *context, const struct store_job *job, const struct error *error)
{
    struct answer *answer = context;

    if (job) {
        answer->job = keep_job(answer->rig, job);
        snprintf(answer->text, sizeof answer->text, "%s|%s|%.*s|%.*s", job->key ? job->key : "",
                 job->label ? job->label : "", (int)job->document.size,
                 job->document.data ? (const char *)job->document.data : "", (int)job->result.size,
                 job->result.data ? (const char *)job->result.data : "");
    }
    rig_done(context, job ? job->error : error);
}

static void on_listed(void *context, const struct store_job *jobs, size_t count,
                      const struct error *error)
{
    struct answer *answer = context;

    for (size_t i = 0; i < count; i++)
        text_append(answer->text, sizeof answer->text, "%s%" PRIu64, i ? " " : "", jobs[i].id);
    rig_done(context, error);
}

struct answer rig_wait(struct answer *answer)
{
    while (!answer->place)
        uv_run(&answer->rig->loop, UV_RUN_ONCE);
    return *answer;
}

static unsigned char pattern_byte(uint64_t seed, uint64_t index)
{
    return (unsigned char)(1 + (seed * 31 + index + index / 251) % 255);
}

struct store_content rig_content(struct rig *rig, uint64_t size, uint64_t seed)
{
    unsigned char *bytes = keep(rig, NULL, size);

    for (uint64_t i = 0; i < size; i++)
        bytes[i] = pattern_byte(seed, i);
    return (struct store_content){.data = bytes, .size = size};
}

struct store_job rig_job(struct rig *rig, struct store_content input)
{
    struct store_job job = {
        .owner = OWNER,
        .submitted = 1.5,
        .document_version = 3,
        .document = {"document", 8},
        .inputs = keep(rig, &input, sizeof input),
        .input_count = 1,
    };

    assert_true(store_take_id(rig->store, STORE_JOB_IDS, &job.id, &rig->error));
    return job;
}

struct store_outcome rig_outcome(struct rig *rig, uint64_t id, struct store_content output)
{
    const struct store_output outputs[] = {[2].content = output};

    return (struct store_outcome){
        .id = id,
        .owner = OWNER,
        .state = STORE_DONE,
        .started = 2.5,
        .finished = (double)time(NULL),
        .result = {"result", 6},
        .outputs = keep(rig, outputs, sizeof outputs),
        .output_count = COUNT_OF(outputs),
    };
}

struct store_array rig_array(struct rig *rig, const char *name, struct store_content content)
{
    struct store_array array = {
        .owner = OWNER,
        .name = name,
        .dtype = DTYPE_UINT8,
        .rank = 2,
        .shape = {1, (int64_t)content.size},
        .order = ORDER_F,
        .content = content,
    };

    assert_true(store_take_id(rig->store, STORE_ARRAY_IDS, &array.id, &rig->error));
    return array;
}

struct answer rig_submit(struct rig *rig, struct store_job *job)
{
    struct answer answer = {.rig = rig};

    assert_true(store_job_submit(rig->store, job, rig_submitted, &answer, &rig->error));
    return rig_wait(&answer);
}

struct answer rig_finish(struct rig *rig, struct store_outcome *outcome)
{
    struct answer answer = {.rig = rig};

    assert_true(store_job_finish(rig->store, outcome, rig_done, &answer, &rig->error));
    return rig_wait(&answer);
}

struct answer rig_put(struct rig *rig, struct store_array *array)
{
    struct answer answer = {.rig = rig};

    assert_true(store_array_put(rig->store, array, rig_done, &answer, &rig->error));
    return rig_wait(&answer);
}

struct answer rig_remove(struct rig *rig, uid_t owner, uint64_t id)
{
    struct answer answer = {.rig = rig};

    assert_true(store_array_remove(rig->store, owner, id, rig_done, &answer, &rig->error));
    return rig_wait(&answer);
}

struct answer rig_get(struct rig *rig, uint64_t id)
{
    struct answer answer = {.rig = rig};

    assert_true(store_job_get(rig->store, id, on_found, &answer, &rig->error));
    return rig_wait(&answer);
}

struct answer rig_get_by_output(struct rig *rig, uint64_t array)
{
    struct answer answer = {.rig = rig};

    assert_true(store_job_get_by_output(rig->store, array, on_found, &answer, &rig->error));
    return rig_wait(&answer);
}

struct answer rig_list(struct rig *rig, struct store_filter filter)
{
    struct answer answer = {.rig = rig};

    assert_true(store_job_list(rig->store, &filter, on_listed, &answer, &rig->error));
    return rig_wait(&answer);
}

struct answer rig_read(struct rig *rig, struct store_content content, uint64_t seed)
{
    struct answer answer = {.rig = rig};
    unsigned char *bytes = test_malloc(content.size);
    uint64_t same = 0;

    assert_true(store_blob_read(rig->store, content.blob, bytes, content.size, rig_done, &answer,
                                &rig->error));
    if (rig_wait(&answer).error.code == ERROR_NONE) {
        while (same < content.size && bytes[same] == pattern_byte(seed, same))
            same++;
        assert_int_equal(same, content.size);
    }
    test_free(bytes);
    return answer;
}

const char *rig_path(struct rig *rig, char path[static 400], const char *name)
{
    path[0] = '\0';
    text_append(path, 400, "%s/%s", rig->folder, name);
    return path;
}

int64_t rig_sql(struct rig *rig, const char *sql)
{
    char path[400];
    sqlite3 *connection;
    sqlite3_stmt *statement;

    assert_int_equal(sqlite3_open(rig_path(rig, path, "hcd.db"), &connection), SQLITE_OK);
    assert_int_equal(sqlite3_prepare_v2(connection, sql, -1, &statement, NULL), SQLITE_OK);

    int64_t value = sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;

    assert_int_equal(sqlite3_finalize(statement), SQLITE_OK);
    sqlite3_close(connection);
    return value;
}

size_t rig_spool_files(struct rig *rig)
{
    char path[400];
    DIR *folder = opendir(rig_path(rig, path, "spool"));
    size_t count = 0;

    if (!folder)
        abort();
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

void rig_check_error(struct error error, enum error_code code, const char *words)
{
    if (error.code != code || !strstr(error.message, words))
        fail_msg("expected %s with \"%s\", got %s: %s", error_code_name(code), words,
                 error_code_name(error.code), error.message);
}
