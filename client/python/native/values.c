/* Python's plain values as MessagePack, and back. */
#include "client/python/native/native.h"
#include "proto/limits.h"

static bool pack(msgpack_packer *packer, PyObject *value, int depth);

static bool check(int outcome)
{
    if (outcome != 0)
        PyErr_NoMemory();
    return outcome == 0;
}

static bool pack_integer(msgpack_packer *packer, PyObject *value)
{
    int overflow;
    long long narrow = PyLong_AsLongLongAndOverflow(value, &overflow);

    if (!overflow)
        return check(msgpack_pack_int64(packer, narrow));

    unsigned long long wide = PyLong_AsUnsignedLongLong(value);
    if (!PyErr_Occurred())
        return check(msgpack_pack_uint64(packer, wide));
    PyErr_SetString(PyExc_OverflowError, "an integer for hcd must fit in 64 bits");
    return false;
}

static bool pack_text(msgpack_packer *packer, PyObject *value)
{
    Py_ssize_t size;
    const char *text = PyUnicode_AsUTF8AndSize(value, &size);

    return text && check(msgpack_pack_str_with_body(packer, text, size));
}

/* Takes `items`, a tuple, which no other code can change meanwhile. */
static bool pack_list(msgpack_packer *packer, PyObject *items, int depth)
{
    bool is_packed = items && check(msgpack_pack_array(packer, PyTuple_Size(items)));

    for (Py_ssize_t i = 0; is_packed && i < PyTuple_Size(items); i++)
        is_packed = pack(packer, PyTuple_GetItem(items, i), depth + 1);
    Py_XDECREF(items);
    return is_packed;
}

/* Takes `entries`, a dictionary of its own. */
static bool pack_map(msgpack_packer *packer, PyObject *entries, int depth)
{
    bool is_packed = entries && check(msgpack_pack_map(packer, PyDict_Size(entries)));
    PyObject *key, *value;

    for (Py_ssize_t at = 0; is_packed && PyDict_Next(entries, &at, &key, &value);)
        is_packed = pack(packer, key, depth + 1) && pack(packer, value, depth + 1);
    Py_XDECREF(entries);
    return is_packed;
}

/* NumPy's scalars and arrays give their plain values. */
static bool pack_other(msgpack_packer *packer, PyObject *value, int depth)
{
    if (!PyObject_HasAttrString(value, "tolist")) {
        PyErr_Format(PyExc_TypeError, "hcd cannot send a value of %R", Py_TYPE(value));
        return false;
    }

    PyObject *plain = PyObject_CallMethod(value, "tolist", NULL);
    if (plain && Py_TYPE(plain) == Py_TYPE(value)) {
        PyErr_Format(PyExc_TypeError, "hcd has no type as wide as %R", Py_TYPE(value));
        Py_CLEAR(plain);
    }

    bool is_packed = plain && pack(packer, plain, depth + 1);
    Py_XDECREF(plain);
    return is_packed;
}

static bool pack(msgpack_packer *packer, PyObject *value, int depth)
{
    if (depth > LIMIT_MESSAGE_DEPTH) {
        PyErr_Format(PyExc_ValueError, "a value nests deeper than %d levels", LIMIT_MESSAGE_DEPTH);
        return false;
    }
    if (value == Py_None)
        return check(msgpack_pack_nil(packer));
    if (PyBool_Check(value))
        return check(value == Py_True ? msgpack_pack_true(packer) : msgpack_pack_false(packer));
    if (PyUnicode_Check(value))
        return pack_text(packer, value);
    if (PyLong_Check(value))
        return pack_integer(packer, value);
    if (PyFloat_Check(value))
        return check(msgpack_pack_double(packer, PyFloat_AsDouble(value)));
    if (PyComplex_Check(value))
        return check(msgpack_pack_array(packer, 2)) &&
               check(msgpack_pack_double(packer, PyComplex_RealAsDouble(value))) &&
               check(msgpack_pack_double(packer, PyComplex_ImagAsDouble(value)));
    if (PyBytes_Check(value))
        return check(
            msgpack_pack_bin_with_body(packer, PyBytes_AsString(value), PyBytes_Size(value)));
    if (PyList_Check(value) || PyTuple_Check(value))
        return pack_list(packer, PySequence_Tuple(value), depth);
    if (PyDict_Check(value))
        return pack_map(packer, PyDict_Copy(value), depth);
    return pack_other(packer, value, depth);
}

bool value_pack(PyObject *value, msgpack_sbuffer *packed)
{
    msgpack_packer packer;

    msgpack_packer_init(&packer, packed, msgpack_sbuffer_write);
    return pack(&packer, value, 0);
}

static PyObject *unpack(const msgpack_object *value);

static PyObject *unpack_list(const msgpack_object_array *items)
{
    PyObject *list = PyList_New(items->size);

    for (uint32_t i = 0; list && i < items->size; i++) {
        PyObject *item = unpack(&items->ptr[i]);

        if (!item || PyList_SetItem(list, i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *unpack_map(const msgpack_object_map *entries)
{
    PyObject *map = PyDict_New();

    for (uint32_t i = 0; map && i < entries->size; i++) {
        PyObject *key = unpack(&entries->ptr[i].key);
        PyObject *value = key ? unpack(&entries->ptr[i].val) : NULL;

        if (!value || PyDict_SetItem(map, key, value) < 0)
            Py_CLEAR(map);
        Py_XDECREF(key);
        Py_XDECREF(value);
    }
    return map;
}

static PyObject *unpack(const msgpack_object *value)
{
    switch (value->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        return PyBool_FromLong(value->via.boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return PyLong_FromUnsignedLongLong(value->via.u64);
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return PyLong_FromLongLong(value->via.i64);
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return PyFloat_FromDouble(value->via.f64);
    case MSGPACK_OBJECT_STR:
        return PyUnicode_DecodeUTF8(value->via.str.ptr, value->via.str.size, "replace");
    case MSGPACK_OBJECT_BIN:
        return PyBytes_FromStringAndSize(value->via.bin.ptr, value->via.bin.size);
    case MSGPACK_OBJECT_ARRAY:
        return unpack_list(&value->via.array);
    case MSGPACK_OBJECT_MAP:
        return unpack_map(&value->via.map);
    default:
        return Py_NewRef(Py_None);
    }
}

/* libhcd has checked the reply, so only memory can be short. */
PyObject *value_of_result(const struct hcd_result *result)
{
    msgpack_unpacked reply = {0};
    size_t size;
    const char *bytes = hcd_result_packed(result, &size);
    PyObject *value = msgpack_unpack_next(&reply, bytes, size, NULL) == MSGPACK_UNPACK_SUCCESS
                          ? unpack(&reply.data)
                          : PyErr_NoMemory();

    msgpack_unpacked_destroy(&reply);
    return value;
}
