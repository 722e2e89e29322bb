/*
 * A routine on NumPy's own arrays, from its arguments to its result. The package can do the same
 * in Python, but a thread that has just slept finds the interpreter out of the processor's caches.
 */
#include "client/python/native/native.h"

#define SMALL_COPY_BYTES 65536 /* not worth giving up the GIL for */

/* What `introduce` gives, as _native.pyi describes it, and some names. */
static struct {
    PyObject *ndarray, *empty, *dtypes, *defaults, *options;
    PyObject *dtype_name, *self_name, *options_name, *columns_name;
} known;

static PyObject *native_introduce(PyObject *Py_UNUSED(module), PyObject *args)
{
    if (!PyArg_ParseTuple(args, "OOO!O!O!", &known.ndarray, &known.empty, &PyTuple_Type,
                          &known.dtypes, &PyDict_Type, &known.defaults, &PyFrozenSet_Type,
                          &known.options) ||
        !(known.dtype_name = PyUnicode_InternFromString("dtype")) ||
        !(known.self_name = PyUnicode_InternFromString("self")) ||
        !(known.options_name = PyUnicode_InternFromString("options")) ||
        !(known.columns_name = PyUnicode_InternFromString("F")))
        return NULL;
    Py_INCREF(args); /* for good */
    return Py_NewRef(Py_None);
}

/* By identity, which will do for NumPy's ordinary types and the names of variables. */
static int index_of(PyObject *item, PyObject *tuple)
{
    int index = (int)PyTuple_Size(tuple) - 1;

    while (index >= 0 && PyTuple_GetItem(tuple, index) != item)
        index--;
    return index;
}

static bool set_plain_array(struct job *job, PyObject *name, PyObject *array,
                            enum hcd_access access)
{
    if ((PyObject *)Py_TYPE(array) != known.ndarray)
        return false;

    PyObject *dtype = PyObject_GetAttr(array, known.dtype_name);
    struct operand operand = {array, index_of(dtype, known.dtypes), NULL, access};

    Py_XDECREF(dtype);
    return operand.dtype >= 0 && job_set_array(job, name, &operand);
}

static bool set_options(struct job *job, PyObject *options)
{
    PyObject *name, *value;

    for (Py_ssize_t at = 0; PyDict_Next(options, &at, &name, &value);)
        if (PySet_Contains(known.options, name) != 1 || !job_set_option(job, name, value))
            return false;
    return true;
}

/* Sets `given` if the output is among them. */
static bool set_arguments(struct job *job, PyObject *arguments, PyObject *reads, PyObject *writes,
                          PyObject **given)
{
    PyObject *name, *value;
    bool is_set = true;

    for (Py_ssize_t at = 0; is_set && PyDict_Next(arguments, &at, &name, &value);) {
        if (name == known.options_name)
            is_set = set_options(job, value);
        else if (index_of(name, reads) >= 0)
            is_set = set_plain_array(job, name, value, HCD_READ);
        else if (value != Py_None && index_of(name, writes) >= 0)
            is_set = set_plain_array(job, name, *given = value, HCD_UPDATE);
        else if (name != known.self_name && value != PyDict_GetItem(known.defaults, name))
            is_set = job_set_value(job, name, value);
    }
    return is_set;
}

/* What the daemon makes is dense, in either order. */
static PyObject *copy_of(const struct hcd_view *view)
{
    bool is_by_columns = view->rank > 1 && view->strides[0] < view->strides[view->rank - 1];
    PyObject *shape = view_shape(view), *array = NULL;
    Py_buffer buffer;

    if (shape)
        array = PyObject_CallFunctionObjArgs(known.empty, shape,
                                             PyTuple_GetItem(known.dtypes, view->dtype),
                                             is_by_columns ? known.columns_name : NULL, NULL);
    Py_XDECREF(shape);
    if (!array || PyObject_GetBuffer(array, &buffer, PyBUF_STRIDED) < 0) {
        Py_XDECREF(array);
        return NULL;
    }

    PyThreadState *thread = buffer.len > SMALL_COPY_BYTES ? PyEval_SaveThread() : NULL;
    if (buffer.len > 0)
        memcpy(buffer.buf, view->data, buffer.len);
    if (thread)
        PyEval_RestoreThread(thread);
    PyBuffer_Release(&buffer);
    return array;
}

static PyObject *run(struct hcd *hcd, const struct job *job, PyObject *given)
{
    struct hcd_view view = {0};
    struct hcd_result *result;
    PyObject *output = NULL;
    struct wait wait;

    wait_begin(&wait);

    enum hcd_status status = hcd_run(hcd, job->job, &result, &wait.error);
    if (status == HCD_OK && !given)
        status = hcd_result_output(result, hcd_result_output_name(result, 0), &view, &wait.error);
    if (wait_end(&wait, status == HCD_OK))
        output = given ? Py_NewRef(given) : copy_of(&view);
    hcd_result_free(result);
    return output;
}

static PyObject *native_run_plain(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *arguments, *reads, *writes, *given = NULL, *output = NULL;
    const char *operation;
    struct hcd *hcd;
    struct job job;

    if (!PyArg_ParseTuple(args, "O&sOOO", as_connection, &hcd, &operation, &arguments, &reads,
                          &writes) ||
        !job_open(&job, operation, PyTuple_Size(reads) + PyTuple_Size(writes)))
        return NULL;
    if (PyTuple_Size(writes) < 2 && set_arguments(&job, arguments, reads, writes, &given)) {
        output = run(hcd, &job, given);
    } else if (!PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_Exception)) {
        PyErr_Clear(); /* the long way converts the argument, or says what is wrong with it */
        output = Py_NewRef(Py_None);
    }
    job_close(&job);
    return output;
}

PyMethodDef shortcut_functions[] = {
    {"introduce", native_introduce, METH_VARARGS, NULL},
    {"run_plain", native_run_plain, METH_VARARGS, NULL},
    {0},
};
