/*
 * libhcd: run jobs on the devices that an hcd daemon shares. Link with -lhcd.
 *
 *     double a[] = {1, 2, 3, 4}, b[] = {5, 6, 7, 8}, c[4];
 *     struct hcd_error error;
 *     struct hcd *hcd = hcd_connect(NULL, &error);
 *
 *     if (!hcd || hcd_gemm(hcd, 1, hcd_matrix(HCD_FLOAT64, 2, 2, a),
 *                          hcd_matrix(HCD_FLOAT64, 2, 2, b), 0,
 *                          hcd_matrix(HCD_FLOAT64, 2, 2, c), &error) != HCD_OK)
 *         fprintf(stderr, "%s\n", error.message);
 *     hcd_close(hcd);
 *
 * Errors. A function that can fail returns a status, or a handle that is NULL on failure, and fills
 * its last argument unless that is NULL. The library never prints, exits or raises a signal.
 *
 * Threads. Any number may share a connection. Any other handle may be read by many, but changed,
 * finished or freed by only one at a time. The library starts no thread: whoever waits also reads.
 *
 * Lifetimes. Handles may be freed in any order, and freeing NULL does nothing. After fork, the
 * child can only free those that it inherited; all else fails with HCD_DISCONNECTED.
 *
 * Timeouts are in seconds: 0 does not block, and HCD_FOREVER has no limit.
 *
 * Later versions only add to this file. No number, structure or signature changes.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/* Keeps GCC from warning about a view of memory that a job has yet to write. */
#if defined(__GNUC__) && __GNUC__ >= 11
#define HCD_UNREAD(argument) __attribute__((access(none, argument)))
#else
#define HCD_UNREAD(argument)
#endif

#define HCD_API_VERSION 1 /* rises when something is added */
#define HCD_MAX_RANK 8
#define HCD_FOREVER (-1.0)

/* The library's own HCD_API_VERSION, and its release, such as "0.1.0". */
int hcd_api_version(void);
const char *hcd_version(void);

/* Errors */

enum hcd_status {
    HCD_PENDING = -1, /* no failure: the time to wait ran out, and the call goes on */
    HCD_OK = 0,
    HCD_BAD_MESSAGE = 1,
    HCD_TOO_LARGE = 2,
    HCD_UNKNOWN_METHOD = 3,
    HCD_UNKNOWN_OP = 4,
    HCD_BAD_ARGUMENT = 5,
    HCD_BAD_SHAPE = 6,
    HCD_BAD_TYPE = 7,
    HCD_BAD_FILE = 8,
    HCD_NOT_FOUND = 9,
    HCD_EXISTS = 10,
    HCD_KEY_CONFLICT = 11,
    HCD_DENIED = 12,
    HCD_QUOTA = 13,
    HCD_NO_DEVICE = 14,
    HCD_OUT_OF_MEMORY = 15,
    HCD_CANCELLED = 16,
    HCD_TIMEOUT = 17, /* the job ran past its own limit */
    HCD_DEPENDENCY_FAILED = 18,
    HCD_DATA_LOST = 19,
    HCD_DEVICE_FAILED = 20,
    HCD_STORE_FAILED = 21,
    HCD_STOPPING = 22,
    HCD_NO_DAEMON = 23,
    HCD_DISCONNECTED = 24,
    HCD_SYSTEM = 25,
    HCD_BUILD_FAILED = 26,  /* a program does not compile */
    HCD_KERNEL_FAILED = 27, /* a user's code crashed, or broke the rules */
    HCD_BAD_PROGRAM = 28,   /* a fault in the text of a sparse program */
    HCD_BAD_INDEX = 29,     /* an index or an address is out of range */
    HCD_NOT_CONVERGED = 30, /* a loop reached its limit */
    HCD_PROGRAM_FAILED = 31 /* a sparse program said `fail`, or compared a NaN */
};

struct hcd_error {
    enum hcd_status code;
    char message[512]; /* names the cause; UTF-8 without control characters */
    char log[8192];    /* the first lines of what a compiler or a program said; mostly empty */
};

/* The protocol's name for a status, such as "bad_shape". */
const char *hcd_status_name(enum hcd_status status);

/* Connections */

struct hcd;

/*
 * `address` is a socket's path. NULL tries $HCD_SOCKET, or else the user's daemon and then the
 * system's. A connection that breaks stays broken: make a new one.
 */
struct hcd *hcd_connect(const char *address, struct hcd_error *error);

/* Fails pending calls. The daemon drops the jobs that were run, leases, and unnamed arrays. */
void hcd_close(struct hcd *hcd);

/* The same, but the handle lasts until hcd_close. So other threads may still be using it. */
void hcd_disconnect(struct hcd *hcd);

/*
 * For Ctrl-C. A thread that waits in a function without a timeout, on any connection, calls `check`
 * 20 times a second. Once that is true the function fails, with HCD_CANCELLED if it had connected.
 * A job that it ran is cancelled. A lease or an array that it asked for is given back when the
 * answer is read. A transfer over TCP is finished first. NULL, as at first, ends the checks.
 */
void hcd_interrupt_when(bool (*check)(void));

/*
 * For code inside a program that may close descriptors which are not its own. False if that has
 * happened to this connection, or if it is NULL. It is then broken, and will not touch their
 * numbers again, even in hcd_close. No other thread may be using it. A child of fork may ask too.
 */
bool hcd_has_descriptors(struct hcd *hcd);

/* Sets the name that `hcd status` shows, and the share of time among this user's connections. */
enum hcd_status hcd_identify(struct hcd *hcd, const char *name, double weight,
                             struct hcd_error *error);

/* Views */

enum hcd_dtype {
    HCD_BOOL = 0,
    HCD_INT8 = 1,
    HCD_INT16 = 2,
    HCD_INT32 = 3,
    HCD_INT64 = 4,
    HCD_UINT8 = 5,
    HCD_UINT16 = 6,
    HCD_UINT32 = 7,
    HCD_UINT64 = 8,
    HCD_FLOAT16 = 9,
    HCD_FLOAT32 = 10,
    HCD_FLOAT64 = 11,
    HCD_COMPLEX64 = 12,
    HCD_COMPLEX128 = 13,
    HCD_BFLOAT16 = 14
};

/* NumPy's name for the type, and the bytes of an element. NULL and 0 if there is no such type. */
const char *hcd_dtype_name(enum hcd_dtype dtype);
size_t hcd_dtype_size(enum hcd_dtype dtype);

struct hcd_array;

/*
 * Some elements of plain memory or of a shared array. A view owns nothing, and may be filled in by
 * hand. Element (i, j) lies offset + i * strides[0] + j * strides[1] elements past `data`.
 */
struct hcd_view {
    enum hcd_dtype dtype;
    int rank;
    int64_t shape[HCD_MAX_RANK];
    int64_t strides[HCD_MAX_RANK];
    int64_t offset;
    void *data;
    struct hcd_array *array; /* the shared array that `data` maps, or NULL */
};

/* Gapless views of plain memory; the matrix is row-major. Only a job's output is ever written. */
struct hcd_view hcd_vector(enum hcd_dtype dtype, int64_t length, const void *data) HCD_UNREAD(3);
struct hcd_view hcd_matrix(enum hcd_dtype dtype, int64_t rows, int64_t columns, const void *data)
    HCD_UNREAD(4);

/* The same elements with the dimensions reversed. */
struct hcd_view hcd_transposed(struct hcd_view view);

/* `count` entries of one dimension, from `start`. Out of range, it is a view that all refuse. */
struct hcd_view hcd_slice(struct hcd_view view, int dimension, int64_t start, int64_t count);

/*
 * Shared arrays: memory that this program, the daemon and the devices use without copies between
 * them, and that stays on a device from one job to the next.
 */

enum hcd_order { HCD_ROW_MAJOR = 'C', HCD_COLUMN_MAJOR = 'F' };

/* A new array of zeros. Until it is first used in a job, it may be filled without a lease. */
struct hcd_array *hcd_array_create(struct hcd *hcd, enum hcd_dtype dtype, int rank,
                                   const int64_t *shape, enum hcd_order order,
                                   struct hcd_error *error);

/* One of this user's arrays, by its name or by its id in decimal. */
struct hcd_array *hcd_array_open(struct hcd *hcd, const char *name, struct hcd_error *error);

/* Unmaps the array. One that this handle made and never named is removed too. */
void hcd_array_close(struct hcd_array *array);

uint64_t hcd_array_id(const struct hcd_array *array);

/* Whether it is kept on disk, and so can be written only by a job from hcd_submit. */
bool hcd_array_is_persistent(const struct hcd_array *array);

/* The whole array. Its `data` points at the first element; a persistent array's is read-only. */
struct hcd_view hcd_array_view(struct hcd_array *array);

/* Learns the array's shape anew, after a job transposed it in place. */
enum hcd_status hcd_array_refresh(struct hcd_array *array, struct hcd_error *error);

enum {
    HCD_PERSIST = 1, /* keep it on disk, so that it outlasts the daemon */
    HCD_REPLACE = 2  /* take the name from the array that has it */
};

/* Names the array, so that it outlasts this connection. Fill it first, and it appears whole. */
enum hcd_status hcd_array_name(struct hcd_array *array, const char *name, unsigned flags,
                               struct hcd_error *error);

/* Removes an array by its name or id. Jobs that use it still finish. */
enum hcd_status hcd_array_remove(struct hcd *hcd, const char *name, struct hcd_error *error);

enum hcd_access {
    HCD_READ = 1,
    HCD_WRITE = 2, /* promises to overwrite every element */
    HCD_UPDATE = 3
};

struct hcd_lease;

/*
 * Bracket your own access to a view of a shared array with these. Acquiring waits for earlier jobs
 * and brings the data home. Later jobs that conflict wait for the release, which frees the lease.
 */
struct hcd_lease *hcd_acquire(struct hcd_view view, enum hcd_access access,
                              struct hcd_error *error);
enum hcd_status hcd_release(struct hcd_lease *lease, struct hcd_error *error);

/*
 * A sparse matrix in compressed rows. Row i has the entries from indptr[i] up to indptr[i + 1] of
 * the other two vectors. `indptr` and `indices` are int32 or int64. It owns nothing, as a view.
 */
struct hcd_csr {
    int64_t rows, columns;
    struct hcd_view indptr, indices, values;
    struct hcd_array *array; /* the shared sparse array that this is the whole of, or NULL */
};

/*
 * A shared sparse array, all zeros. It is named, opened, acquired and closed as a dense one is;
 * hcd_array_view gives its bytes. `index` is the type of `indptr` and `indices`.
 */
struct hcd_array *hcd_sparse_create(struct hcd *hcd, enum hcd_dtype dtype, enum hcd_dtype index,
                                    int64_t rows, int64_t columns, int64_t entries,
                                    struct hcd_error *error);

/* Whether an array is sparse. If so, `matrix`, which may be NULL, is set to its vectors. */
bool hcd_array_sparse(struct hcd_array *array, struct hcd_csr *matrix);

/*
 * Jobs: an operation and its arguments by name, as `hcd ops` lists them.
 *
 * A job may be run many times, on the connection that its shared arrays belong to. Setting a name
 * again replaces its value. The setters take a NULL job, and report nothing: the first fault, lack
 * of memory included, comes back when the job is run.
 *
 * A name with dots reaches into an argument, and makes the maps and lists on its way. "inputs.A" is
 * the entry A of the map "inputs", and "global.0" is the first entry of a list.
 */

struct hcd_job;

struct hcd_job *hcd_job_new(const char *operation);
void hcd_job_free(struct hcd_job *job);

/*
 * An array that the job reads, writes, or does both to. A shared array is used where it lies. Plain
 * memory is copied each time the job is started, and written when its call is finished. An output
 * may also be left out, and taken from the result.
 */
void hcd_job_input(struct hcd_job *job, const char *name, struct hcd_view view);
void hcd_job_output(struct hcd_job *job, const char *name, struct hcd_view view);
void hcd_job_update(struct hcd_job *job, const char *name, struct hcd_view view);

/* A sparse input. Unless it is one shared array, each vector travels as by hcd_job_input. */
void hcd_job_sparse(struct hcd_job *job, const char *name, const struct hcd_csr *matrix);

/* A whole array of the daemon's, dense or sparse, by its name. It need not be open. */
void hcd_job_named(struct hcd_job *job, const char *name, const char *array);

void hcd_job_number(struct hcd_job *job, const char *name, double value);
void hcd_job_complex(struct hcd_job *job, const char *name, double real, double imaginary);
void hcd_job_numbers(struct hcd_job *job, const char *name, const double *values, size_t count);
void hcd_job_integer(struct hcd_job *job, const char *name, int64_t value);
void hcd_job_flag(struct hcd_job *job, const char *name, bool value);
void hcd_job_text(struct hcd_job *job, const char *name, const char *value);

/* Any other argument, as one MessagePack value. */
void hcd_job_packed(struct hcd_job *job, const char *name, const void *value, size_t size);

/* Takes back an argument, with all that is inside it. */
void hcd_job_unset(struct hcd_job *job, const char *name);

/*
 * The parameters of a "kernel" job, counted from 0. An array that is written comes back as the
 * output `name`. A shared array goes with its address here, so a kernel can follow pointers to it.
 */
void hcd_kernel_array(struct hcd_job *job, size_t index, const char *name, struct hcd_view view,
                      enum hcd_access access);
void hcd_kernel_integer(struct hcd_job *job, size_t index, enum hcd_dtype dtype, int64_t value);
void hcd_kernel_real(struct hcd_job *job, size_t index, enum hcd_dtype dtype, double value);

enum hcd_priority { HCD_LOW = -1, HCD_NORMAL = 0, HCD_HIGH = 1 };

/* "auto", a class such as "gpu", a device such as "gpu0", several with commas, or "all". */
void hcd_job_device(struct hcd_job *job, const char *devices);
void hcd_job_priority(struct hcd_job *job, enum hcd_priority priority);
void hcd_job_timeout(struct hcd_job *job, double seconds); /* of running */
void hcd_job_key(struct hcd_job *job, const char *key);    /* makes hcd_submit safe to repeat */
void hcd_job_label(struct hcd_job *job, const char *label);
void hcd_job_after(struct hcd_job *job, const uint64_t *ids, size_t count);
void hcd_job_keep(struct hcd_job *job, bool keep); /* leave outputs on the device */

/* Any key of a job beside "op" and "args", such as "trace", as one MessagePack value. */
void hcd_job_option(struct hcd_job *job, const char *name, const void *value, size_t size);

/* Blocking calls. Each `result` may be NULL; otherwise it is set, to NULL on failure. */

struct hcd_result;

/* Runs a job to its end. It is not stored, and ends with the connection. */
enum hcd_status hcd_run(struct hcd *hcd, const struct hcd_job *job, struct hcd_result **result,
                        struct hcd_error *error);

/* c = alpha * a * b + beta * c. */
enum hcd_status hcd_gemm(struct hcd *hcd, double alpha, struct hcd_view a, struct hcd_view b,
                         double beta, struct hcd_view c, struct hcd_error *error);

/* b = a with rows and columns exchanged. */
enum hcd_status hcd_transpose(struct hcd *hcd, struct hcd_view a, struct hcd_view b,
                              struct hcd_error *error);

/*
 * Returns once the job and its inputs are on the daemon's disk. Plain memory is never written for
 * such a job: take its outputs from hcd_wait, on any connection.
 */
enum hcd_status hcd_submit(struct hcd *hcd, const struct hcd_job *job, uint64_t *id,
                           struct hcd_error *error);
enum hcd_status hcd_wait(struct hcd *hcd, uint64_t id, struct hcd_result **result,
                         struct hcd_error *error);

enum hcd_state {
    HCD_STATE_QUEUED = 0,
    HCD_STATE_RUNNING = 1,
    HCD_STATE_DONE = 2,
    HCD_STATE_FAILED = 3,
    HCD_STATE_CANCELLED = 4
};

/* Returns once the job has ended. `state`, if given, tells how: it may have finished first. */
enum hcd_status hcd_cancel(struct hcd *hcd, uint64_t id, enum hcd_state *state,
                           struct hcd_error *error);

struct hcd_progress {
    uint64_t id;
    enum hcd_state state;
    double fraction;   /* of the work, from 0 to 1 */
    char waiting[512]; /* what it waits for or where it runs; empty once it has ended */
};

enum hcd_status hcd_job_progress(struct hcd *hcd, uint64_t id, struct hcd_progress *progress,
                                 struct hcd_error *error);

/* Any method of the protocol. `params` is one MessagePack list, or NULL for an empty one. */
enum hcd_status hcd_request(struct hcd *hcd, const char *method, const void *params, size_t size,
                            struct hcd_result **result, struct hcd_error *error);

/*
 * Asynchronous calls. They take effect in the order in which they were started.
 *
 * What the socket does not take at once is sent while anyone waits on the connection. Starting
 * blocks only when much is already queued in that way. `context` is yours.
 */

struct hcd_call;

struct hcd_call *hcd_start_run(struct hcd *hcd, const struct hcd_job *job, void *context,
                               struct hcd_error *error);
struct hcd_call *hcd_start_submit(struct hcd *hcd, const struct hcd_job *job, void *context,
                                  struct hcd_error *error);
struct hcd_call *hcd_start_wait(struct hcd *hcd, uint64_t id, void *context,
                                struct hcd_error *error);
struct hcd_call *hcd_start_request(struct hcd *hcd, const char *method, const void *params,
                                   size_t size, void *context, struct hcd_error *error);

/* Waits for the call's outcome. Frees the call, unless it returns HCD_PENDING. */
enum hcd_status hcd_finish(struct hcd_call *call, double timeout, struct hcd_result **result,
                           struct hcd_error *error);

/* Frees a call without its outcome. A job that it runs is cancelled, and no memory is written. */
void hcd_abandon(struct hcd_call *call);

void *hcd_call_context(const struct hcd_call *call);

/* As hcd_cancel and hcd_job_progress, for the job that a call runs or waits for. */
enum hcd_status hcd_call_cancel(struct hcd_call *call, struct hcd_error *error);
enum hcd_status hcd_call_progress(struct hcd_call *call, struct hcd_progress *progress,
                                  struct hcd_error *error);

/*
 * Gives a started call that is ready for hcd_finish. Each is given once, and none while it is in
 * hcd_finish. HCD_PENDING means that there is none yet, and any other status that none will come.
 */
enum hcd_status hcd_next(struct hcd *hcd, double timeout, struct hcd_call **call,
                         struct hcd_error *error);

/*
 * A descriptor for poll, select or epoll, or -1. It is readable whenever hcd_next has something to
 * do or to give, whichever thread read the socket. Do not read or close it.
 */
int hcd_descriptor(struct hcd *hcd, struct hcd_error *error);

/* Results. What these return lasts as long as the result. */

void hcd_result_free(struct hcd_result *result);

/* The id of the job that was run, submitted or waited for. */
uint64_t hcd_result_id(const struct hcd_result *result);

/* The name of an output, and of a device that ran the job. NULL past the last. */
const char *hcd_result_output_name(const struct hcd_result *result, size_t index);
const char *hcd_result_device(const struct hcd_result *result, size_t index);

/* The arithmetic that was used, such as "ieee"; or "". */
const char *hcd_result_path(const struct hcd_result *result);

/* The time of a stage: "queued", "transfer", "compute" or "total". 0 for any other. */
double hcd_result_seconds(const struct hcd_result *result, const char *stage);

enum hcd_kind { HCD_ABSENT = 0, HCD_NUMBER = 1, HCD_DENSE = 2, HCD_SPARSE = 3 };

enum hcd_kind hcd_result_kind(const struct hcd_result *result, const char *name);

/* An output that is a number; and the one called "value", as of dot. `imaginary` may be NULL. */
enum hcd_status hcd_result_number(const struct hcd_result *result, const char *name, double *real,
                                  double *imaginary, struct hcd_error *error);
enum hcd_status hcd_result_value(const struct hcd_result *result, double *real, double *imaginary,
                                 struct hcd_error *error);

/*
 * A view for reading an output, which tells its size too. A large one is mapped, not copied; a kept
 * one is brought home. A number has rank 0, and is int64, uint64, float64 or complex128.
 */
enum hcd_status hcd_result_output(struct hcd_result *result, const char *name,
                                  struct hcd_view *view, struct hcd_error *error);

/* The same for a sparse output. */
enum hcd_status hcd_result_sparse(struct hcd_result *result, const char *name,
                                  struct hcd_csr *matrix, struct hcd_error *error);

/* Takes an output that stayed in the daemon, as with hcd_job_keep, for use in further jobs. */
struct hcd_array *hcd_result_array(struct hcd_result *result, const char *name,
                                   struct hcd_error *error);

/* The reply as the daemon sent it: one MessagePack value. */
const void *hcd_result_packed(const struct hcd_result *result, size_t *size);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif
