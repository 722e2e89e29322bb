/* Jobs from their descriptions. */
#include "client/python/native/native.h"

typedef void packed_setter(struct hcd_job *job, const char *name, const void *value, size_t size);

static const char *name_of(PyObject *key)
{
    const char *name;

    return PyArg_Parse(key, "s", &name) ? name : NULL;
}

/* None stands for a value that is left out. */
static bool set_values(struct hcd_job *job, PyObject *values, packed_setter *set)
{
    msgpack_sbuffer packed = {0};
    PyObject *key, *value;
    bool is_set = true;

    for (Py_ssize_t at = 0; is_set && PyDict_Next(values, &at, &key, &value);) {
        const char *name = name_of(key);

        is_set = name && value_pack(value, &packed);
        if (is_set && value != Py_None)
            set(job, name, packed.data, packed.size);
    }
    msgpack_sbuffer_destroy(&packed);
    return is_set;
}

static bool set_operands(struct job *job, PyObject *operands)
{
    PyObject *key, *operand;

    for (Py_ssize_t at = 0; PyDict_Next(operands, &at, &key, &operand); job->buffer_count++) {
        const char *name = name_of(key);
        struct hcd_view view;
        enum hcd_access access;

        if (!name || !view_of_operand(operand, &view, &access, &job->buffers[job->buffer_count]))
            return false;
        if (access == HCD_READ)
            hcd_job_input(job->job, name, view);
        else if (access == HCD_WRITE)
            hcd_job_output(job->job, name, view);
        else
            hcd_job_update(job->job, name, view);
    }
    return true;
}

bool job_init(struct job *job, PyObject *description)
{
    PyObject *operands, *values, *options;
    const char *operation;

    *job = (struct job){0};
    if (!PyArg_ParseTuple(description, "sO!O!O!", &operation, &PyDict_Type, &operands, &PyDict_Type,
                          &values, &PyDict_Type, &options))
        return false;
    job->job = hcd_job_new(operation);
    job->buffers = PyMem_Calloc(PyDict_Size(operands), sizeof *job->buffers);
    if (!job->job || !job->buffers)
        PyErr_NoMemory();
    else if (set_operands(job, operands) && set_values(job->job, values, hcd_job_packed) &&
             set_values(job->job, options, hcd_job_option))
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
