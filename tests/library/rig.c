#include "tests/library/rig.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

static int descriptors_at_start;

static int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;

    if (!folder)
        abort();
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

void rig_expect(enum hcd_status status, enum hcd_status expected, const char *words,
                const struct hcd_error *error, int line)
{
    const char *message = status == HCD_OK ? "" : error->message;

    if (status != expected || !strstr(message, words))
        fail_msg("line %d: expected %s \"%s\", got %s \"%s\"", line, hcd_status_name(expected),
                 words, hcd_status_name(status), message);
    if (status != HCD_OK)
        assert_int_equal(error->code, status);
}

int rig_connect(void **state)
{
    struct hcd_error error;

    descriptors_at_start = count_descriptors();
    *state = hcd_connect(NULL, &error);
    assert_ok(*state ? HCD_OK : error.code);
    return 0;
}

int rig_close(void **state)
{
    hcd_close(*state);
    assert_int_equal(count_descriptors(), descriptors_at_start);
    return 0;
}

double *rig_at(struct hcd_view matrix, int64_t row, int64_t column)
{
    return (double *)matrix.data + matrix.offset + row * matrix.strides[0] +
           column * matrix.strides[1];
}

static void fill(struct hcd_view matrix, int seed)
{
    for (int64_t i = 0; i < matrix.shape[0]; i++)
        for (int64_t j = 0; j < matrix.shape[1]; j++)
            *rig_at(matrix, i, j) = (double)((7 * i + 3 * j + i * j + seed) % 11 - 5);
}

struct hcd_view rig_matrix(int64_t rows, int64_t columns, int seed)
{
    void *data = calloc(rows * columns + 1, sizeof(double));

    if (!data)
        abort();
    fill(hcd_matrix(HCD_FLOAT64, rows, columns, data), seed);
    return (struct hcd_view){HCD_FLOAT64, 2, {rows, columns}, {columns, 1}, .data = data};
}

struct hcd_array *rig_array(struct hcd *hcd, int64_t rows, int64_t columns, int seed)
{
    struct hcd_error error;
    struct hcd_array *array =
        hcd_array_create(hcd, HCD_FLOAT64, 2, (int64_t[]){rows, columns}, HCD_ROW_MAJOR, &error);

    assert_ok(array ? HCD_OK : error.code);
    fill(hcd_array_view(array), seed);
    return array;
}

struct hcd_view rig_fetch(struct hcd_view view)
{
    struct hcd_error error;
    struct hcd_lease *lease = hcd_acquire(view, HCD_READ, &error);

    assert_ok(lease ? hcd_release(lease, &error) : error.code);
    return view;
}

bool rig_is_product(struct hcd_view a, struct hcd_view b, double factor, struct hcd_view c)
{
    if (c.shape[0] != a.shape[0] || c.shape[1] != b.shape[1])
        return false;
    for (int64_t i = 0; i < c.shape[0]; i++) {
        for (int64_t j = 0; j < c.shape[1]; j++) {
            const double *row = rig_at(a, i, 0), *column = rig_at(b, 0, j);
            double sum = 0;

            for (int64_t p = 0; p < a.shape[1]; p++)
                sum += row[p * a.strides[1]] * column[p * b.strides[0]];
            if (*rig_at(c, i, j) != factor * sum)
                return false;
        }
    }
    return true;
}

struct hcd_job *rig_job(struct hcd_view a, struct hcd_view b)
{
    struct hcd_job *job = hcd_job_new("gemm");

    hcd_job_input(job, "a", a);
    hcd_job_input(job, "b", b);
    return job;
}

size_t rig_count_arrays(struct hcd *hcd)
{
    struct hcd_result *result;
    struct hcd_error error;
    size_t size;

    assert_ok(hcd_request(hcd, "array.list", NULL, 0, &result, &error));

    unsigned char head = *(const unsigned char *)hcd_result_packed(result, &size);
    hcd_result_free(result);
    assert_int_equal(head & 0xf0, 0x90); /* a list of under 16 */
    return head & 0x0f;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(void);
    } groups[] = {{"jobs", run_job_tests},
                  {"waiting", run_waiting_tests},
                  {"threads", run_thread_tests},
                  {"leases", run_lease_tests},
                  {"death", run_death_tests}};

    for (size_t i = 0; argc == 2 && getenv("HCD_SOCKET") && i < sizeof groups / sizeof *groups; i++)
        if (strcmp(argv[1], groups[i].name) == 0)
            return groups[i].run();
    print_error("usage: HCD_SOCKET=PATH library_test jobs|waiting|threads|leases|death\n");
    return 2;
}
