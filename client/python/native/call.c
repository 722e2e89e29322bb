/*
 * Asynchronous calls. Each one's handle is its context, and keeps itself and its owner alive until
 * next_call gives both. The package sees to it that a call is not finished while it is asked about.
 */
#include "client/python/native/native.h"

#define HANDLE_CALL "hcd.call"

struct call {
    struct hcd_call *call; /* NULL once it is finished */
    struct job job;
    PyObject *owner;
};

static int as_call(PyObject *handle, struct call **call)
{
    return (*call = PyCapsule_GetPointer(handle, HANDLE_CALL)) != NULL;
}

static void free_call(PyObject *handle)
{
    struct call *call = PyCapsule_GetPointer(handle, HANDLE_CALL);

    hcd_abandon(call->call);
    job_close(&call->job);
    Py_XDECREF(call->owner);
    PyMem_Free(call);
}

static PyObject *call_new(PyObject *owner, struct call **call)
{
    if (!(*call = PyMem_Calloc(1, sizeof **call)))
        return PyErr_NoMemory();

    PyObject *handle = PyCapsule_New(*call, HANDLE_CALL, free_call);
    if (handle)
        (*call)->owner = Py_NewRef(owner);
    else
        PyMem_Free(*call);
    return handle;
}

/* A connection's capsule counts, as its context, the calls that next_call has yet to give. */
static Py_ssize_t count_calls(PyObject *connection, Py_ssize_t change)
{
    Py_ssize_t count = (Py_ssize_t)PyCapsule_GetContext(connection) + change;

    PyCapsule_SetContext(connection, (void *)count); /* NOLINT(performance-no-int-to-ptr) */
    return count;
}

static PyObject *native_start(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *connection, *work, *owner, *handle;
    unsigned long long id = 0;
    struct call *call;
    struct wait wait;
    struct hcd *hcd;

    if (!PyArg_ParseTuple(args, "OOO", &connection, &work, &owner) ||
        !as_connection(connection, &hcd) || !(handle = call_new(owner, &call)))
        return NULL;
    if (!(PyLong_Check(work) ? PyArg_Parse(work, "K", &id) : job_init(&call->job, work))) {
        Py_DECREF(handle);
        return NULL;
    }
    Py_INCREF(handle);
    count_calls(connection, 1);
    wait_begin(&wait);

    /* Once it has started, it may be collected at any moment, so next_call too notes it. */
    struct hcd_call *started = call->job.job
                                   ? hcd_start_run(hcd, call->job.job, handle, &wait.error)
                                   : hcd_start_wait(hcd, id, handle, &wait.error);
    bool succeeded = wait_end(&wait, started);
    if (call->owner)
        call->call = started;
    if (!started) {
        count_calls(connection, -1);
        Py_DECREF(handle);
    }
    if (!succeeded)
        Py_CLEAR(handle);
    return handle;
}

static PyObject *native_has_calls(PyObject *Py_UNUSED(module), PyObject *connection)
{
    struct hcd *hcd;

    return as_connection(connection, &hcd) ? PyBool_FromLong(count_calls(connection, 0)) : NULL;
}

static PyObject *native_next_call(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct hcd_call *ready;
    PyObject *connection;
    struct wait wait;
    struct hcd *hcd;
    double timeout;

    if (!PyArg_ParseTuple(args, "Od", &connection, &timeout) || !as_connection(connection, &hcd))
        return NULL;
    wait_begin(&wait);
    hcd_next(hcd, timeout, &ready, NULL);
    wait_end(&wait, true);
    if (!ready)
        return Py_NewRef(Py_None);

    PyObject *handle = hcd_call_context(ready);
    struct call *call = PyCapsule_GetPointer(handle, HANDLE_CALL);
    PyObject *owner = call->owner;

    call->call = ready;
    call->owner = NULL;
    count_calls(connection, -1);
    return Py_BuildValue("NN", handle, owner);
}

static PyObject *native_finish(PyObject *Py_UNUSED(module), PyObject *handle)
{
    struct hcd_result *result;
    struct call *call;
    struct wait wait;

    if (!as_call(handle, &call))
        return NULL;

    struct hcd_call *ready = call->call;
    call->call = NULL;
    wait_begin(&wait);
    hcd_finish(ready, HCD_FOREVER, &result, &wait.error);

    PyObject *outcome = result_handle(&wait, result);
    job_close(&call->job);
    return outcome;
}

static PyObject *native_cancel(PyObject *Py_UNUSED(module), PyObject *handle)
{
    struct call *call;
    struct wait wait;

    if (!as_call(handle, &call))
        return NULL;
    wait_begin(&wait);
    return wait_outcome(&wait, hcd_call_cancel(call->call, &wait.error));
}

static PyObject *native_progress(PyObject *Py_UNUSED(module), PyObject *handle)
{
    struct hcd_progress progress;
    struct call *call;
    struct wait wait;

    if (!as_call(handle, &call))
        return NULL;
    wait_begin(&wait);
    if (!wait_end(&wait, hcd_call_progress(call->call, &progress, &wait.error) == HCD_OK))
        return NULL;
    return Py_BuildValue("ids", progress.state, progress.fraction, progress.waiting);
}

PyMethodDef call_functions[] = {
    {"start", native_start, METH_VARARGS, NULL},
    {"has_calls", native_has_calls, METH_O, NULL},
    {"next_call", native_next_call, METH_VARARGS, NULL},
    {"finish", native_finish, METH_O, NULL},
    {"cancel", native_cancel, METH_O, NULL},
    {"progress", native_progress, METH_O, NULL},
    {0},
};
