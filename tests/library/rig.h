/* What the tests of libhcd share. Each gets a connection to the daemon at $HCD_SOCKET as state. */
#pragma once

#include <hcd.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_connect, rig_close)

/* Both use a `struct hcd_error error` of the caller's. */
#define assert_ok(call) rig_expect((call), HCD_OK, "", &error, __LINE__)
#define assert_refused(call, status, words) rig_expect((call), status, words, &error, __LINE__)

void rig_expect(enum hcd_status status, enum hcd_status expected, const char *words,
                const struct hcd_error *error, int line);

int rig_connect(void **state);

/* Fails if a descriptor has leaked. */
int rig_close(void **state);

/* Plain float64 memory that holds small integers, so that products are exact. */
struct hcd_view rig_matrix(int64_t rows, int64_t columns, int seed);
struct hcd_array *rig_array(struct hcd *hcd, int64_t rows, int64_t columns, int seed);

/* Makes a view of a shared array current, on any transport, and returns it. */
struct hcd_view rig_fetch(struct hcd_view view);
double *rig_at(struct hcd_view matrix, int64_t row, int64_t column);

/* Whether c = factor * a * b. */
bool rig_is_product(struct hcd_view a, struct hcd_view b, double factor, struct hcd_view c);

/* A product whose output is left out. */
struct hcd_job *rig_job(struct hcd_view a, struct hcd_view b);

size_t rig_count_arrays(struct hcd *hcd);

int run_job_tests(void);
int run_waiting_tests(void);
int run_thread_tests(void);
int run_lease_tests(void);
int run_death_tests(void);
