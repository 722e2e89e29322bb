/* Arguments that have several parts, written with the setters of single ones. */
#include "client/lib/job.h"
#include "client/lib/shared.h"

#include <stdio.h>

struct path {
    char text[LIMIT_NAME_BYTES + 32];
};

static struct path path_of(const char *name, const char *step)
{
    struct path path = {""};

    text_append(path.text, sizeof path.text, "%s.%s", name, step);
    return path;
}

/* Empties the argument, if it and what is to go there are fit to use. */
static bool begin(struct hcd_job *job, const char *name, const void *value)
{
    struct error fault;

    if (status_require(name, &fault) && status_require(value, &fault) &&
        (strlen(name) <= LIMIT_NAME_BYTES ||
         error_set(&fault, ERROR_TOO_LARGE, "the name \"%.40s...\" is too long", name))) {
        hcd_job_unset(job, name);
        return true;
    }
    job_fail(job, &fault);
    return false;
}

void hcd_job_sparse(struct hcd_job *job, const char *name, const struct hcd_csr *matrix)
{
    if (!begin(job, name, matrix))
        return;
    if (matrix->array) {
        hcd_job_input(job, name, hcd_array_view(matrix->array));
        return;
    }
    hcd_job_text(job, path_of(name, "format").text, "csr");
    hcd_job_integer(job, path_of(name, "shape.0").text, matrix->rows);
    hcd_job_integer(job, path_of(name, "shape.1").text, matrix->columns);
    hcd_job_input(job, path_of(name, "indptr").text, matrix->indptr);
    hcd_job_input(job, path_of(name, "indices").text, matrix->indices);
    hcd_job_input(job, path_of(name, "values").text, matrix->values);
}

void hcd_job_named(struct hcd_job *job, const char *name, const char *array)
{
    if (begin(job, name, array))
        hcd_job_text(job, path_of(name, "ref").text, array);
}

/* Kernels */

static struct path begin_param(struct hcd_job *job, size_t index)
{
    struct path param;

    snprintf(param.text, sizeof param.text, "params.%zu", index);
    hcd_job_unset(job, param.text);
    return param;
}

void hcd_kernel_array(struct hcd_job *job, size_t index, const char *name, struct hcd_view view,
                      enum hcd_access access)
{
    static const struct {
        const char *mode;
        void (*set)(struct hcd_job *job, const char *name, struct hcd_view view);
    } uses[] = {[HCD_READ] = {"in", hcd_job_input},
                [HCD_WRITE] = {"out", hcd_job_output},
                [HCD_UPDATE] = {"inout", hcd_job_update}};
    struct path param = begin_param(job, index);
    struct error fault;

    if ((unsigned)access >= COUNT_OF(uses) || !uses[access].set) {
        error_format(&fault, ERROR_BAD_ARGUMENT, "there is no access numbered %d", access);
        job_fail(job, &fault);
        return;
    }
    if (name)
        hcd_job_text(job, path_of(param.text, "name").text, name);
    hcd_job_text(job, path_of(param.text, "mode").text, uses[access].mode);
    uses[access].set(job, path_of(param.text, "array").text, view);
    if (view.array && view.array->memory)
        hcd_job_integer(job, path_of(param.text, "address").text,
                        (int64_t)((uintptr_t)view.array->memory +
                                  (uintptr_t)view.offset * hcd_dtype_size(view.dtype)));
}

void hcd_kernel_integer(struct hcd_job *job, size_t index, enum hcd_dtype dtype, int64_t value)
{
    struct path param = begin_param(job, index);

    hcd_job_text(job, path_of(param.text, "dtype").text, hcd_dtype_name(dtype));
    hcd_job_integer(job, path_of(param.text, "value").text, value);
}

void hcd_kernel_real(struct hcd_job *job, size_t index, enum hcd_dtype dtype, double value)
{
    struct path param = begin_param(job, index);

    hcd_job_text(job, path_of(param.text, "dtype").text, hcd_dtype_name(dtype));
    hcd_job_number(job, path_of(param.text, "value").text, value);
}
