#include "client/python/native/native.h"

/* In the order of their numbers. */
static bool add_dtypes(PyObject *module)
{
    PyObject *names = PyList_New(0);
    bool is_added = names && PyModule_AddObjectRef(module, "DTYPES", names) == 0;

    for (enum hcd_dtype dtype = 0; is_added && hcd_dtype_name(dtype); dtype++) {
        PyObject *name = PyUnicode_FromString(hcd_dtype_name(dtype));

        is_added = name && PyList_Append(names, name) == 0;
        Py_XDECREF(name);
    }
    Py_XDECREF(names);
    return is_added;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "hcd._native", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);

    if (!module || !views_init() || !add_dtypes(module) ||
        PyModule_AddStringConstant(module, "VERSION", hcd_version()) < 0 ||
        PyModule_AddFunctions(module, array_functions) < 0 ||
        PyModule_AddFunctions(module, call_functions) < 0 ||
        PyModule_AddFunctions(module, connection_functions) < 0 ||
        PyModule_AddFunctions(module, result_functions) < 0 ||
        PyModule_AddFunctions(module, shortcut_functions) < 0) {
        Py_XDECREF(module);
        return NULL;
    }
    hcd_interrupt_when(wait_is_interrupted);
    return module;
}
