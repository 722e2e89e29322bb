/*
 * Counts the walks of 16 steps around a ring, by squaring its adjacency matrix four times.
 *
 * The matrices are shared arrays and the jobs keep their outputs, so nothing leaves the device
 * until the answer is read.
 */
#include <hcd.h>

#include <stdio.h>

#define NODES 256
#define SQUARINGS 4

static bool make_ring(struct hcd_view matrix, struct hcd_error *error)
{
    struct hcd_lease *lease = hcd_acquire(matrix, HCD_UPDATE, error);
    float(*edges)[NODES] = matrix.data;

    if (!lease)
        return false;
    for (int i = 0; i < NODES; i++)
        edges[i][(i + 1) % NODES] = edges[(i + 1) % NODES][i] = 1;
    return hcd_release(lease, error) == HCD_OK;
}

static bool square(struct hcd *hcd, struct hcd_view from, struct hcd_view to,
                   struct hcd_error *error)
{
    struct hcd_job *job = hcd_job_new("gemm");

    hcd_job_input(job, "a", from);
    hcd_job_input(job, "b", from);
    hcd_job_output(job, "c", to);
    hcd_job_keep(job, true);

    enum hcd_status status = hcd_run(hcd, job, NULL, error);
    hcd_job_free(job);
    return status == HCD_OK;
}

static bool count_walks(struct hcd *hcd, const struct hcd_view powers[2], struct hcd_error *error)
{
    if (!make_ring(powers[0], error))
        return false;
    for (int i = 0; i < SQUARINGS; i++)
        if (!square(hcd, powers[i % 2], powers[(i + 1) % 2], error))
            return false;

    struct hcd_view walks = powers[SQUARINGS % 2];
    struct hcd_lease *lease = hcd_acquire(hcd_slice(walks, 0, 0, 1), HCD_READ, error);
    if (!lease)
        return false;
    printf("%.0f walks of %d steps end where they began\n", *(float *)walks.data, 1 << SQUARINGS);
    return hcd_release(lease, error) == HCD_OK;
}

int main(void)
{
    const int64_t shape[] = {NODES, NODES};
    struct hcd_array *even = NULL, *odd = NULL;
    struct hcd_error error;
    struct hcd *hcd = hcd_connect(NULL, &error);
    bool counted =
        hcd && (even = hcd_array_create(hcd, HCD_FLOAT32, 2, shape, HCD_ROW_MAJOR, &error)) &&
        (odd = hcd_array_create(hcd, HCD_FLOAT32, 2, shape, HCD_ROW_MAJOR, &error)) &&
        count_walks(hcd, (struct hcd_view[]){hcd_array_view(even), hcd_array_view(odd)}, &error);

    if (!counted)
        fprintf(stderr, "%s\n", error.message);
    hcd_array_close(odd);
    hcd_array_close(even);
    hcd_close(hcd);
    return !counted;
}
