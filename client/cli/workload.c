#include "client/cli/workload.h"

#include "proto/macros.h"

#include <stdlib.h>

/* A product takes this part of each side, since its work grows faster than its operands. */
#define GEMM_DIVISOR 2

enum { A, B, C };

/* One job of some work: c = a * b, for these parts of the squares. */
struct trial {
    enum work work;
    struct hcd_view a, b, c;
};

const char *work_name(enum work work)
{
    return (const char *const[]){"gemm", "dot", "gemv", "trmm"}[work];
}

bool workload_open(struct workload *workload, struct error *error)
{
    int64_t shape[] = {workload->order, workload->order};
    unsigned short seed[3] = {1, 2, 3};
    struct hcd_error cause;

    for (int i = A; i <= C; i++) {
        workload->arrays[i] =
            hcd_array_create(workload->client->hcd, HCD_FLOAT32, 2, shape, HCD_ROW_MAJOR, &cause);
        if (!workload->arrays[i])
            return client_failed(&cause, error);

        float *values = hcd_array_view(workload->arrays[i]).data;
        for (int64_t j = 0; i != C && j < shape[0] * shape[1]; j++)
            values[j] = (float)(nrand48(seed) % 3 - 1);
    }
    return true;
}

void workload_close(struct workload *workload)
{
    for (int i = A; i <= C; i++)
        hcd_array_close(workload->arrays[i]);
}

/* The first elements of a square, as a matrix of that shape. */
static struct hcd_view part(const struct workload *workload, int array, int64_t rows,
                            int64_t columns)
{
    struct hcd_view view = hcd_array_view(workload->arrays[array]);

    view.shape[0] = rows;
    view.shape[1] = view.strides[0] = columns;
    return view;
}

static struct trial trial_of(const struct workload *workload, enum work work)
{
    int64_t n = workload->order / (work == WORK_GEMM ? GEMM_DIVISOR : 1);
    int64_t rows = work == WORK_DOT ? 1 : n, depth = n * n / rows;
    int64_t columns = work == WORK_DOT || work == WORK_GEMV ? 1 : n;

    return (struct trial){work, part(workload, A, rows, depth), part(workload, B, depth, columns),
                          part(workload, C, rows, columns)};
}

/* Frees the job. */
static bool run(const struct workload *workload, struct hcd_job *job, struct hcd_result **result,
                struct error *error)
{
    struct hcd_error cause;

    hcd_job_device(job, workload->device);
    hcd_job_keep(job, true);

    enum hcd_status status = hcd_run(workload->client->hcd, job, result, &cause);
    hcd_job_free(job);
    return status == HCD_OK || client_failed(&cause, error);
}

/* Makes c a copy of b, which trmm needs, and which wipes out any earlier result. */
static bool reset(const struct workload *workload, const struct trial *trial, struct error *error)
{
    int64_t count = trial->c.shape[0] * trial->c.shape[1];
    struct hcd_job *job = hcd_job_new("copy");

    hcd_job_input(job, "x", part(workload, B, count, 1));
    hcd_job_output(job, "y", part(workload, C, count, 1));
    return run(workload, job, NULL, error);
}

static struct hcd_job *job_for(const struct trial *trial, const struct tuning *tuning)
{
    struct hcd_job *job = hcd_job_new(work_name(trial->work));
    struct buffer map;

    hcd_job_input(job, trial->work == WORK_DOT ? "x" : "a", trial->a);
    if (trial->work == WORK_DOT) {
        hcd_job_input(job, "y", trial->b);
    } else if (trial->work == WORK_GEMV) {
        hcd_job_input(job, "x", trial->b);
        hcd_job_output(job, "y", trial->c);
    } else if (trial->work == WORK_TRMM) {
        hcd_job_update(job, "b", trial->c);
        hcd_job_text(job, "uplo", "L");
    } else {
        hcd_job_input(job, "b", trial->b);
        hcd_job_output(job, "c", trial->c);
        hcd_job_text(job, "precision", "ieee");
    }
    tuning_pack(tuning, buffer_init(&map));
    hcd_job_option(job, "tuning", map.bytes, map.size);
    buffer_close(&map);
    return job;
}

static double element(const struct hcd_view *view, int64_t row, int64_t column)
{
    return ((const float *)view->data)[row * view->strides[0] + column * view->strides[1]];
}

/* A row's product with the vector (1, 2, 3, ...), which any one wrong element changes. */
static double weigh(const struct hcd_view *view, int64_t row)
{
    double sum = 0;

    for (int64_t column = 0; column < view->shape[1]; column++)
        sum += element(view, row, column) * (double)(column + 1);
    return sum;
}

/* The first row of c that does not weigh as much as that of a * b, or -1. `weights` is for b's. */
static int64_t find_wrong_row(const struct trial *trial, double *weights)
{
    for (int64_t k = 0; weights && k < trial->b.shape[0]; k++)
        weights[k] = weigh(&trial->b, k);
    for (int64_t row = 0; row < trial->c.shape[0]; row++) {
        int64_t depth = trial->work == WORK_TRMM ? row + 1 : trial->a.shape[1];
        double sum = 0;

        for (int64_t k = 0; k < depth; k++)
            sum += element(&trial->a, row, k) * (weights ? weights[k] : weigh(&trial->b, k));
        if (sum != weigh(&trial->c, row))
            return row;
    }
    return -1;
}

static bool check(struct trial trial, const struct hcd_result *result, struct error *error)
{
    struct hcd_error cause;
    struct hcd_lease *lease = hcd_acquire(trial.c, HCD_READ, &cause);
    double value = 0;

    if (!lease)
        return client_failed(&cause, error);
    hcd_result_value(result, &value, NULL, NULL);

    float sum = (float)value;
    double *weights = trial.work == WORK_DOT ? NULL : calloc(trial.b.shape[0], sizeof *weights);
    if (trial.work == WORK_DOT)
        trial.c.data = &sum;

    int64_t row = find_wrong_row(&trial, weights);
    free(weights);
    hcd_release(lease, NULL);
    return row < 0 || error_set(error, ERROR_DEVICE_FAILED, "row %lld of a %s is wrong",
                                (long long)row, work_name(trial.work));
}

/* gemv goes both ways through its matrix. */
bool workload_run(const struct workload *workload, enum work work, const struct tuning *tuning,
                  bool checks, double *seconds, struct error *error)
{
    struct trial trial = trial_of(workload, work);
    bool is_sound = true;

    *seconds = 0;
    for (int i = 0; i < (work == WORK_GEMV ? 2 : 1) && is_sound; i++) {
        struct hcd_result *result = NULL;

        is_sound = reset(workload, &trial, error) &&
                   run(workload, job_for(&trial, tuning), &result, error) &&
                   (!checks || check(trial, result, error));
        *seconds += is_sound ? hcd_result_seconds(result, "compute") : 0;
        hcd_result_free(result);
        trial.a = hcd_transposed(trial.a);
    }
    return is_sound;
}
