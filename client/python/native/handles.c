/* libhcd's handles as capsules. None of their destructors waits. */
#include "client/python/native/native.h"

int as_connection(PyObject *handle, struct hcd **hcd)
{
    return (*hcd = PyCapsule_GetPointer(handle, HANDLE_CONNECTION)) != NULL;
}

int as_array(PyObject *handle, struct hcd_array **array)
{
    return (*array = PyCapsule_GetPointer(handle, HANDLE_ARRAY)) != NULL;
}

int as_result(PyObject *handle, struct hcd_result **result)
{
    return (*result = PyCapsule_GetPointer(handle, HANDLE_RESULT)) != NULL;
}

static void free_connection(PyObject *handle)
{
    hcd_close(PyCapsule_GetPointer(handle, HANDLE_CONNECTION));
}

static void free_array(PyObject *handle)
{
    hcd_array_close(PyCapsule_GetPointer(handle, HANDLE_ARRAY));
}

static void free_result(PyObject *handle)
{
    hcd_result_free(PyCapsule_GetPointer(handle, HANDLE_RESULT));
}

static PyObject *wrap(struct wait *wait, void *pointer, const char *name,
                      PyCapsule_Destructor destructor)
{
    return wait_end(wait, pointer) ? PyCapsule_New(pointer, name, destructor) : NULL;
}

PyObject *connection_handle(struct wait *wait, struct hcd *hcd)
{
    PyObject *handle = wrap(wait, hcd, HANDLE_CONNECTION, free_connection);

    if (!handle)
        hcd_close(hcd);
    return handle;
}

PyObject *array_handle(struct wait *wait, struct hcd_array *array)
{
    PyObject *handle = wrap(wait, array, HANDLE_ARRAY, free_array);

    if (!handle)
        hcd_array_close(array);
    return handle;
}

PyObject *result_handle(struct wait *wait, struct hcd_result *result)
{
    PyObject *handle = wrap(wait, result, HANDLE_RESULT, free_result);

    if (!handle)
        hcd_result_free(result);
    return handle;
}

PyObject *wait_outcome(struct wait *wait, enum hcd_status status)
{
    return wait_end(wait, status == HCD_OK) ? Py_NewRef(Py_None) : NULL;
}
