/*
 * hcd._native: libhcd for the Python package, on Python's stable ABI.
 *
 * Handles are capsules, which free what they hold. hcd/_native.pyi describes each function. All
 * here is entered with the GIL, and gives it up around whatever may wait or copy much.
 */
#pragma once

#define Py_LIMITED_API 0x030b0000 /* the first with buffers */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "client/include/hcd.h"

#define MSGPACK_SBUFFER_INIT_SIZE 64 /* most values are a word or a number */
#include <msgpack.h>

extern PyMethodDef array_functions[], call_functions[], connection_functions[], result_functions[],
    shortcut_functions[];

/* waiting.c */

/* Brackets a use of libhcd without the GIL, during which Python's signal handlers still run. */
struct wait {
    struct hcd_error error;
    PyThreadState *thread;
    bool is_interrupted;
};

void wait_begin(struct wait *wait);

/* Whether it `succeeded` and no handler has raised. If not, an exception is set. */
bool wait_end(struct wait *wait, bool succeeded);

/* For hcd_interrupt_when. */
bool wait_is_interrupted(void);

/* handles.c */

#define HANDLE_CONNECTION "hcd.connection"
#define HANDLE_ARRAY "hcd.array"
#define HANDLE_RESULT "hcd.result"

/* Converters for PyArg_ParseTuple's "O&". */
int as_connection(PyObject *handle, struct hcd **hcd);
int as_array(PyObject *handle, struct hcd_array **array);
int as_result(PyObject *handle, struct hcd_result **result);

/* Each ends a wait, and takes what it gave, which is NULL if it failed. */
PyObject *connection_handle(struct wait *wait, struct hcd *hcd);
PyObject *array_handle(struct wait *wait, struct hcd_array *array);
PyObject *result_handle(struct wait *wait, struct hcd_result *result);

/* None, or NULL. */
PyObject *wait_outcome(struct wait *wait, enum hcd_status status);

/* values.c */

bool value_pack(PyObject *value, msgpack_sbuffer *packed);
PyObject *value_of_result(const struct hcd_result *result);

/* views.c */

bool views_init(void);

struct operand {
    PyObject *elements; /* borrowed */
    int dtype;
    struct hcd_array *array; /* which they lie in, or NULL */
    enum hcd_access access;
};

/* Reads an Operand. */
bool operand_parse(PyObject *description, struct operand *operand);

/* On success `buffer` pins the memory, and the caller releases it. */
bool view_of_operand(const struct operand *operand, struct hcd_view *view, Py_buffer *buffer);

PyObject *view_shape(const struct hcd_view *view);

/* A Layout and a SparseLayout, whose memory keeps `owner` alive. */
PyObject *view_layout(const struct hcd_view *view, PyObject *owner, bool is_writable);
PyObject *view_sparse_layout(const struct hcd_csr *matrix, PyObject *owner, bool is_writable);

/* job.c */

/* A job, and the buffers that pin its arrays. */
struct job {
    struct hcd_job *job;
    Py_buffer *buffers;
    Py_ssize_t buffer_count;
};

/* The first reads a Job, and the second makes an empty one. On failure there is none to close. */
bool job_init(struct job *job, PyObject *description);
bool job_open(struct job *job, const char *operation, Py_ssize_t most_arrays);

bool job_set_array(struct job *job, PyObject *key, const struct operand *operand);

/* None stands for one that is left out. */
bool job_set_value(struct job *job, PyObject *key, PyObject *value);
bool job_set_option(struct job *job, PyObject *key, PyObject *value);
void job_close(struct job *job);
