/* Between libhcd's views and Python's buffers. */
#include "client/python/native/native.h"

/* Bytes that belong to another object, as a buffer. */
struct memory {
    PyObject base;
    PyObject *owner;
    char *start;
    Py_ssize_t size;
    bool is_writable;
};

static PyTypeObject *memory_type;

static int memory_export(PyObject *self, Py_buffer *buffer, int flags)
{
    struct memory *memory = (struct memory *)self;

    return PyBuffer_FillInfo(buffer, self, memory->start, memory->size, !memory->is_writable,
                             flags);
}

static void memory_free(PyObject *self)
{
    Py_DECREF(((struct memory *)self)->owner);
    PyObject_Free(self);
    Py_DECREF(memory_type);
}

bool views_init(void)
{
    static PyType_Slot slots[] = {
        {Py_bf_getbuffer, memory_export}, {Py_tp_dealloc, memory_free}, {0}};
    static PyType_Spec spec = {"hcd._native.Memory", sizeof(struct memory), 0,
                               Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};

    return (memory_type = (PyTypeObject *)PyType_FromSpec(&spec)) != NULL;
}

static PyObject *memory_new(PyObject *owner, char *start, Py_ssize_t size, bool is_writable)
{
    static max_align_t nowhere; /* NumPy would take NULL for no buffer at all */
    struct memory *memory = PyObject_New(struct memory, memory_type);

    if (memory)
        *memory = (struct memory){memory->base, Py_NewRef(owner), start ? start : (char *)&nowhere,
                                  size, is_writable};
    return (PyObject *)memory;
}

static bool describe(struct hcd_view *view, const Py_buffer *buffer)
{
    Py_ssize_t size = (Py_ssize_t)hcd_dtype_size(view->dtype);
    bool fits = size > 0 && size == buffer->itemsize && buffer->ndim <= HCD_MAX_RANK;

    for (int i = 0; fits && i < buffer->ndim; i++) {
        view->shape[i] = buffer->shape[i];
        view->strides[i] = buffer->strides[i] / size;
        fits = buffer->strides[i] % size == 0;
    }
    if (!fits) {
        PyErr_Format(PyExc_ValueError,
                     "hcd takes up to %d dimensions, with strides of whole elements", HCD_MAX_RANK);
        return false;
    }
    view->rank = buffer->ndim;
    view->data = view->array ? hcd_array_view(view->array).data : buffer->buf;
    if (buffer->len > 0)
        view->offset = ((char *)buffer->buf - (char *)view->data) / size;
    return true;
}

bool operand_parse(PyObject *description, struct operand *operand)
{
    PyObject *array;

    operand->array = NULL;
    return PyArg_ParseTuple(description, "OiOi", &operand->elements, &operand->dtype, &array,
                            &operand->access) &&
           (array == Py_None || as_array(array, &operand->array));
}

bool view_of_operand(const struct operand *operand, struct hcd_view *view, Py_buffer *buffer)
{
    bool is_written_here = (operand->access & HCD_WRITE) && !operand->array;

    *view = (struct hcd_view){.dtype = operand->dtype, .array = operand->array};
    if (PyObject_GetBuffer(operand->elements, buffer,
                           is_written_here ? PyBUF_STRIDED : PyBUF_STRIDES) < 0)
        return false;
    if (describe(view, buffer))
        return true;
    PyBuffer_Release(buffer);
    return false;
}

static PyObject *scaled_tuple(const int64_t *numbers, int count, int64_t factor)
{
    PyObject *tuple = PyTuple_New(count);

    for (int i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers[i] * factor);

        if (!number || PyTuple_SetItem(tuple, i, number) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *view_shape(const struct hcd_view *view)
{
    return scaled_tuple(view->shape, view->rank, 1);
}

PyObject *view_layout(const struct hcd_view *view, PyObject *owner, bool is_writable)
{
    int64_t size = (int64_t)hcd_dtype_size(view->dtype), last = view->offset;
    bool is_empty = false;

    for (int i = 0; i < view->rank; i++) {
        is_empty |= view->shape[i] == 0;
        last += view->strides[i] > 0 ? (view->shape[i] - 1) * view->strides[i] : 0;
    }
    return Py_BuildValue(
        "NiNLN", view_shape(view), view->dtype,
        memory_new(owner, view->data, is_empty ? 0 : (last + 1) * size, is_writable),
        is_empty ? 0LL : view->offset * size, scaled_tuple(view->strides, view->rank, size));
}

PyObject *view_sparse_layout(const struct hcd_csr *matrix, PyObject *owner, bool is_writable)
{
    return Py_BuildValue("(LL)(NNN)", (long long)matrix->rows, (long long)matrix->columns,
                         view_layout(&matrix->values, owner, is_writable),
                         view_layout(&matrix->indices, owner, is_writable),
                         view_layout(&matrix->indptr, owner, is_writable));
}
