/*
 * Moves an array of BYTES through libhcd, at $HCD_SOCKET: "up" into a new array of the daemon, or
 * "down" into new memory here. A turn is one move, and filling and checking are not timed.
 */
#include "client/include/hcd.h"
#include "tests/bench/programs/contender.h"

#include <stdio.h>
#include <string.h>

#define NAME "moved"

static struct hcd *hcd;
static struct hcd_error error;

static double upload(int64_t count)
{
    struct hcd_array *array = hcd_array_create(hcd, HCD_INT64, 1, &count, HCD_ROW_MAJOR, &error);

    require(array, error.message);

    int64_t *elements = hcd_array_view(array).data;
    for (int64_t i = 0; i < count; i++)
        elements[i] = i;
    contender_warm_pages(count * sizeof *elements);

    double start = contender_now();
    require(hcd_array_name(array, NAME, HCD_REPLACE, &error) == HCD_OK, error.message);

    double seconds = contender_now() - start;
    hcd_array_close(array);
    return seconds;
}

static double download(int64_t count)
{
    contender_warm_pages(count * sizeof(int64_t));

    double start = contender_now();
    struct hcd_array *array = hcd_array_open(hcd, NAME, &error);
    struct hcd_lease *lease = array ? hcd_acquire(hcd_array_view(array), HCD_READ, &error) : NULL;

    require(lease && hcd_release(lease, &error) == HCD_OK, error.message);

    double seconds = contender_now() - start;
    const int64_t *elements = hcd_array_view(array).data;
    for (int64_t i = 0; i < count; i++)
        require(elements[i] == i, "an element came back changed");
    hcd_array_close(array);
    return seconds;
}

int main(int argc, char **argv)
{
    char line[32];

    require(argc == 3, "usage: remote_array up|down BYTES");
    hcd = hcd_connect(NULL, &error);
    require(hcd, error.message);

    bool goes_up = strcmp(argv[1], "up") == 0;
    int64_t count = (int64_t)(parse_count(argv[2]) / sizeof(int64_t));
    for (puts("libhcd"); fflush(stdout) == 0 && fgets(line, sizeof line, stdin);) {
        if (goes_up)
            hcd_array_remove(hcd, NAME, NULL);
        printf("%.9f\n", goes_up ? upload(count) : download(count));
    }
    hcd_close(hcd);
    return 0;
}
