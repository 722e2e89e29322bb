/* Waiting without the GIL, and turning failures into exceptions. */
#include "client/python/native/native.h"

static _Thread_local struct wait *current;

void wait_begin(struct wait *wait)
{
    wait->is_interrupted = false;
    wait->thread = PyEval_SaveThread();
    current = wait;
}

bool wait_is_interrupted(void)
{
    struct wait *wait = current;

    if (!wait || wait->is_interrupted)
        return wait;
    current = NULL; /* a handler may use libhcd too */
    PyEval_RestoreThread(wait->thread);
    wait->is_interrupted = PyErr_CheckSignals() < 0;
    wait->thread = PyEval_SaveThread();
    current = wait;
    return wait->is_interrupted;
}

static void raise_error(const struct hcd_error *error)
{
    PyObject *errors = PyImport_ImportModule("hcd.errors");
    PyObject *exception =
        errors ? PyObject_CallMethod(errors, "from_status", "syy", hcd_status_name(error->code),
                                     error->message, error->log)
               : NULL;

    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    Py_XDECREF(errors);
}

bool wait_end(struct wait *wait, bool succeeded)
{
    current = NULL;
    PyEval_RestoreThread(wait->thread);
    if (!succeeded && !wait->is_interrupted)
        raise_error(&wait->error);
    return succeeded && !wait->is_interrupted;
}
