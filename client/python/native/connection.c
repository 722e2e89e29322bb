/* Connections, and the calls that block. */
#include "client/python/native/native.h"

static PyObject *native_connect(PyObject *Py_UNUSED(module), PyObject *address)
{
    const char *text = NULL;
    struct wait wait;

    if (address != Py_None && !PyArg_Parse(address, "y", &text))
        return NULL;
    wait_begin(&wait);
    return connection_handle(&wait, hcd_connect(text, &wait.error));
}

static PyObject *native_disconnect(PyObject *Py_UNUSED(module), PyObject *handle)
{
    struct hcd *hcd;

    if (!as_connection(handle, &hcd))
        return NULL;
    hcd_disconnect(hcd);
    return Py_NewRef(Py_None);
}

static bool parse_job(PyObject *args, struct hcd **hcd, struct job *job)
{
    PyObject *description;

    return PyArg_ParseTuple(args, "O&O", as_connection, hcd, &description) &&
           job_init(job, description);
}

static PyObject *native_run(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct hcd_result *result;
    struct wait wait;
    struct job job;
    struct hcd *hcd;

    if (!parse_job(args, &hcd, &job))
        return NULL;
    wait_begin(&wait);
    hcd_run(hcd, job.job, &result, &wait.error);

    PyObject *handle = result_handle(&wait, result);
    job_close(&job);
    return handle;
}

static PyObject *native_submit(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct wait wait;
    struct job job;
    struct hcd *hcd;
    uint64_t id;

    if (!parse_job(args, &hcd, &job))
        return NULL;
    wait_begin(&wait);

    bool is_stored = wait_end(&wait, hcd_submit(hcd, job.job, &id, &wait.error) == HCD_OK);
    job_close(&job);
    return is_stored ? PyLong_FromUnsignedLongLong(id) : NULL;
}

static PyObject *native_wait(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct hcd_result *result;
    unsigned long long id;
    struct wait wait;
    struct hcd *hcd;

    if (!PyArg_ParseTuple(args, "O&K", as_connection, &hcd, &id))
        return NULL;
    wait_begin(&wait);
    hcd_wait(hcd, id, &result, &wait.error);
    return result_handle(&wait, result);
}

static PyObject *native_request(PyObject *Py_UNUSED(module), PyObject *args)
{
    msgpack_sbuffer packed = {0};
    PyObject *params, *handle = NULL;
    struct hcd_result *result;
    const char *method;
    struct wait wait;
    struct hcd *hcd;

    if (PyArg_ParseTuple(args, "O&sO", as_connection, &hcd, &method, &params) &&
        value_pack(params, &packed)) {
        wait_begin(&wait);
        hcd_request(hcd, method, packed.data, packed.size, &result, &wait.error);
        handle = result_handle(&wait, result);
    }
    msgpack_sbuffer_destroy(&packed);
    return handle;
}

PyMethodDef connection_functions[] = {
    {"connect", native_connect, METH_O, NULL},
    {"disconnect", native_disconnect, METH_O, NULL},
    {"run", native_run, METH_VARARGS, NULL},
    {"submit", native_submit, METH_VARARGS, NULL},
    {"wait", native_wait, METH_VARARGS, NULL},
    {"request", native_request, METH_VARARGS, NULL},
    {0},
};
