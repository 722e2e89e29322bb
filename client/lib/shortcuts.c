/* The commonest jobs in one call each, written on the public interface alone. */
#include "client/include/hcd.h"

static enum hcd_status run_once(struct hcd *hcd, struct hcd_job *job, struct hcd_error *error)
{
    enum hcd_status status = hcd_run(hcd, job, NULL, error);

    hcd_job_free(job);
    return status;
}

enum hcd_status hcd_gemm(struct hcd *hcd, double alpha, struct hcd_view a, struct hcd_view b,
                         double beta, struct hcd_view c, struct hcd_error *error)
{
    struct hcd_job *job = hcd_job_new("gemm");

    hcd_job_input(job, "a", a);
    hcd_job_input(job, "b", b);
    if (alpha != 1)
        hcd_job_number(job, "alpha", alpha);
    if (beta == 0) {
        hcd_job_output(job, "c", c);
    } else {
        hcd_job_number(job, "beta", beta);
        hcd_job_update(job, "c", c);
    }
    return run_once(hcd, job, error);
}

enum hcd_status hcd_transpose(struct hcd *hcd, struct hcd_view a, struct hcd_view b,
                              struct hcd_error *error)
{
    struct hcd_job *job = hcd_job_new("transpose");

    hcd_job_input(job, "a", a);
    hcd_job_output(job, "b", b);
    return run_once(hcd, job, error);
}

enum hcd_status hcd_result_value(const struct hcd_result *result, double *real, double *imaginary,
                                 struct hcd_error *error)
{
    return hcd_result_number(result, "value", real, imaginary, error);
}
