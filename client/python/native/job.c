/* Jobs from their descriptions. */
#include "client/python/native/native.h"

typedef void packed_setter(struct hcd_job *job, const char *name, const void *value, size_t size);

static bool set_packed(struct job *job, PyObject *key, PyObject *value, packed_setter *set)
{
    if (value == Py_None)
        return true;

    const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
    msgpack_sbuffer packed = {0};
    bool is_packed = name && value_pack(value, &packed);

    if (is_packed)
        set(job->job, name, packed.data, packed.size);
    msgpack_sbuffer_destroy(&packed);
    return is_packed;
}

bool job_set_value(struct job *job, PyObject *key, PyObject *value)
{
    return set_packed(job, key, value, hcd_job_packed);
}

bool job_set_option(struct job *job, PyObject *key, PyObject *value)
{
    return set_packed(job, key, value, hcd_job_option);
}

bool job_set_array(struct job *job, PyObject *key, const struct operand *operand)
{
    const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
    struct hcd_view view;

    if (!name || !view_of_operand(operand, &view, &job->buffers[job->buffer_count]))
        return false;
    job->buffer_count++;
    if (operand->access == HCD_READ)
        hcd_job_input(job->job, name, view);
    else if (operand->access == HCD_WRITE)
        hcd_job_output(job->job, name, view);
    else
        hcd_job_update(job->job, name, view);
    return true;
}

static bool set_operand(struct job *job, PyObject *key, PyObject *description)
{
    struct operand operand;

    return operand_parse(description, &operand) && job_set_array(job, key, &operand);
}

static bool set_each(struct job *job, PyObject *entries,
                     bool (*set)(struct job *job, PyObject *key, PyObject *value))
{
    PyObject *key, *value;

    for (Py_ssize_t at = 0; PyDict_Next(entries, &at, &key, &value);)
        if (!set(job, key, value))
            return false;
    return true;
}

bool job_open(struct job *job, const char *operation, Py_ssize_t most_arrays)
{
    *job = (struct job){hcd_job_new(operation), PyMem_New(Py_buffer, most_arrays), 0};
    if (job->job && job->buffers)
        return true;
    job_close(job);
    PyErr_NoMemory();
    return false;
}

bool job_init(struct job *job, PyObject *description)
{
    PyObject *operands, *values, *options;
    const char *operation;

    if (!PyArg_ParseTuple(description, "sO!O!O!", &operation, &PyDict_Type, &operands, &PyDict_Type,
                          &values, &PyDict_Type, &options) ||
        !job_open(job, operation, PyDict_Size(operands)))
        return false;
    if (set_each(job, operands, set_operand) && set_each(job, values, job_set_value) &&
        set_each(job, options, job_set_option))
        return true;
    job_close(job);
    return false;
}

void job_close(struct job *job)
{
    while (job->buffer_count > 0)
        PyBuffer_Release(&job->buffers[--job->buffer_count]);
    PyMem_Free(job->buffers);
    hcd_job_free(job->job);
    *job = (struct job){0};
}
