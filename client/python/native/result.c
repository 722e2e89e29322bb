/* What a result holds. */
#include "client/python/native/native.h"

static bool parse_output(PyObject *args, PyObject **handle, struct hcd_result **result,
                         const char **name)
{
    return PyArg_ParseTuple(args, "Os", handle, name) && as_result(*handle, result);
}

static PyObject *native_reply(PyObject *Py_UNUSED(module), PyObject *handle)
{
    struct hcd_result *result;

    return as_result(handle, &result) ? value_of_result(result) : NULL;
}

static PyObject *native_output(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct hcd_result *result;
    struct hcd_view view;
    PyObject *handle;
    const char *name;
    struct wait wait;

    if (!parse_output(args, &handle, &result, &name))
        return NULL;
    wait_begin(&wait);
    if (!wait_end(&wait, hcd_result_output(result, name, &view, &wait.error) == HCD_OK))
        return NULL;
    return view_layout(&view, handle, false);
}

static PyObject *native_sparse_output(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct hcd_result *result;
    struct hcd_csr matrix;
    PyObject *handle;
    const char *name;
    struct wait wait;

    if (!parse_output(args, &handle, &result, &name))
        return NULL;
    wait_begin(&wait);
    if (!wait_end(&wait, hcd_result_sparse(result, name, &matrix, &wait.error) == HCD_OK))
        return NULL;
    return view_sparse_layout(&matrix, handle, false);
}

static PyObject *native_take(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct hcd_result *result;
    PyObject *handle;
    const char *name;
    struct wait wait;

    if (!parse_output(args, &handle, &result, &name))
        return NULL;
    wait_begin(&wait);
    return array_handle(&wait, hcd_result_array(result, name, &wait.error));
}

PyMethodDef result_functions[] = {
    {"reply", native_reply, METH_O, NULL},
    {"output", native_output, METH_VARARGS, NULL},
    {"sparse_output", native_sparse_output, METH_VARARGS, NULL},
    {"take", native_take, METH_VARARGS, NULL},
    {0},
};
