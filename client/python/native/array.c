/* Shared arrays and their leases. */
#include "client/python/native/native.h"

#define HANDLE_LEASE "hcd.lease"
#define HANDLE_RELEASED "hcd.released"

static PyObject *native_create(PyObject *Py_UNUSED(module), PyObject *args)
{
    int64_t shape[HCD_MAX_RANK];
    PyObject *sizes;
    struct wait wait;
    struct hcd *hcd;
    int dtype, order;

    if (!PyArg_ParseTuple(args, "O&iO!C", as_connection, &hcd, &dtype, &PyTuple_Type, &sizes,
                          &order))
        return NULL;

    Py_ssize_t rank = PyTuple_Size(sizes);
    if (rank > HCD_MAX_RANK)
        return PyErr_Format(PyExc_ValueError, "hcd takes up to %d dimensions", HCD_MAX_RANK);
    for (Py_ssize_t i = 0; i < rank; i++)
        if ((shape[i] = PyLong_AsLongLong(PyTuple_GetItem(sizes, i))) == -1 && PyErr_Occurred())
            return NULL;
    wait_begin(&wait);
    return array_handle(&wait, hcd_array_create(hcd, dtype, (int)rank, shape, order, &wait.error));
}

static PyObject *native_create_sparse(PyObject *Py_UNUSED(module), PyObject *args)
{
    long long rows, columns, entries;
    struct wait wait;
    struct hcd *hcd;
    int dtype, index;

    if (!PyArg_ParseTuple(args, "O&ii(LL)L", as_connection, &hcd, &dtype, &index, &rows, &columns,
                          &entries))
        return NULL;
    wait_begin(&wait);
    return array_handle(&wait,
                        hcd_sparse_create(hcd, dtype, index, rows, columns, entries, &wait.error));
}

static PyObject *native_open(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name;
    struct wait wait;
    struct hcd *hcd;

    if (!PyArg_ParseTuple(args, "O&s", as_connection, &hcd, &name))
        return NULL;
    wait_begin(&wait);
    return array_handle(&wait, hcd_array_open(hcd, name, &wait.error));
}

static PyObject *native_array_id(PyObject *Py_UNUSED(module), PyObject *handle)
{
    struct hcd_array *array;

    return as_array(handle, &array) ? PyLong_FromUnsignedLongLong(hcd_array_id(array)) : NULL;
}

static PyObject *native_name(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct hcd_array *array;
    int persist, replace;
    const char *name;
    struct wait wait;

    if (!PyArg_ParseTuple(args, "O&spp", as_array, &array, &name, &persist, &replace))
        return NULL;

    unsigned flags = (persist ? HCD_PERSIST : 0) | (replace ? HCD_REPLACE : 0);
    wait_begin(&wait);
    return wait_outcome(&wait, hcd_array_name(array, name, flags, &wait.error));
}

static PyObject *native_refresh(PyObject *Py_UNUSED(module), PyObject *handle)
{
    struct hcd_array *array;
    struct wait wait;

    if (!as_array(handle, &array))
        return NULL;
    wait_begin(&wait);
    return wait_outcome(&wait, hcd_array_refresh(array, &wait.error));
}

static PyObject *native_layout(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct hcd_array *array;
    PyObject *handle;
    int is_writable;

    if (!PyArg_ParseTuple(args, "Op", &handle, &is_writable) || !as_array(handle, &array))
        return NULL;

    struct hcd_view view = hcd_array_view(array);
    return view_layout(&view, handle, is_writable);
}

static PyObject *native_sparse_layout(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct hcd_array *array;
    struct hcd_csr matrix;
    PyObject *handle;
    int is_writable;

    if (!PyArg_ParseTuple(args, "Op", &handle, &is_writable) || !as_array(handle, &array))
        return NULL;
    return hcd_array_sparse(array, &matrix) ? view_sparse_layout(&matrix, handle, is_writable)
                                            : Py_NewRef(Py_None);
}

/* For a lease that an exception made the package drop. It waits with the GIL. */
static void free_lease(PyObject *handle)
{
    if (PyCapsule_IsValid(handle, HANDLE_LEASE))
        hcd_release(PyCapsule_GetPointer(handle, HANDLE_LEASE), NULL);
}

static PyObject *native_acquire(PyObject *Py_UNUSED(module), PyObject *description)
{
    struct operand operand;
    struct hcd_view view;
    Py_buffer buffer;
    struct wait wait;

    if (!operand_parse(description, &operand) || !view_of_operand(&operand, &view, &buffer))
        return NULL;
    wait_begin(&wait);

    struct hcd_lease *lease = hcd_acquire(view, operand.access, &wait.error);
    PyObject *handle =
        wait_end(&wait, lease) ? PyCapsule_New(lease, HANDLE_LEASE, free_lease) : NULL;

    if (!handle)
        hcd_release(lease, NULL);
    PyBuffer_Release(&buffer);
    return handle;
}

static PyObject *native_release(PyObject *Py_UNUSED(module), PyObject *handle)
{
    struct hcd_lease *lease = PyCapsule_GetPointer(handle, HANDLE_LEASE);
    struct wait wait;

    if (!lease)
        return NULL;
    PyCapsule_SetName(handle, HANDLE_RELEASED);
    wait_begin(&wait);
    return wait_outcome(&wait, hcd_release(lease, &wait.error));
}

PyMethodDef array_functions[] = {
    {"create", native_create, METH_VARARGS, NULL},
    {"create_sparse", native_create_sparse, METH_VARARGS, NULL},
    {"open", native_open, METH_VARARGS, NULL},
    {"array_id", native_array_id, METH_O, NULL},
    {"name", native_name, METH_VARARGS, NULL},
    {"refresh", native_refresh, METH_O, NULL},
    {"layout", native_layout, METH_VARARGS, NULL},
    {"sparse_layout", native_sparse_layout, METH_VARARGS, NULL},
    {"acquire", native_acquire, METH_O, NULL},
    {"release", native_release, METH_O, NULL},
    {0},
};
