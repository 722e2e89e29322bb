#include "tests/bench/programs/contender.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

_Noreturn void fail(const char *what)
{
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, what);
    exit(EXIT_FAILURE);
}

size_t parse_count(const char *text)
{
    char *end;
    size_t count = strtoull(text, &end, 10);

    require(end != text && count > 0, "expected a positive number");
    return count;
}

double contender_now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void contender_serve(const char *description, void (*repeat)(void *context, size_t count),
                     void *context)
{
    char line[32];

    setlinebuf(stdout);
    puts(description);
    while (fgets(line, sizeof line, stdin)) {
        size_t count = parse_count(line);
        double start = contender_now();

        repeat(context, count);
        printf("%.9g\n", (contender_now() - start) / (double)count);
    }
}

void *contender_map(const char *fd_text, size_t bytes)
{
    int fd = (int)parse_count(fd_text);
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);

    require(memory != MAP_FAILED, "cannot map an array");
    return memory;
}

void contender_warm_pages(size_t bytes)
{
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    require(memory != MAP_FAILED, "out of memory");
    madvise(memory, bytes, MADV_HUGEPAGE);
    for (size_t i = 0; i < bytes; i += 4096)
        memory[i] = 1;
    munmap(memory, bytes);
}
