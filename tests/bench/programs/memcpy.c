/* memcpy from one memfd mapping to another, in equal parts on several threads. */
#include "tests/bench/programs/contender.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct part {
    pthread_t thread;
    const char *from;
    char *to;
    size_t bytes, count;
};

struct copy {
    struct part *parts;
    size_t threads;
};

static void *copy_part(void *context)
{
    const struct part *part = context;

    for (size_t i = 0; i < part->count; i++)
        memcpy(part->to, part->from, part->bytes);
    return NULL;
}

static void copy_all(void *context, size_t count)
{
    const struct copy *copy = context;

    for (struct part *part = copy->parts; part < copy->parts + copy->threads; part++) {
        part->count = count;
        require(pthread_create(&part->thread, NULL, copy_part, part) == 0, "cannot start a thread");
    }
    for (size_t i = 0; i < copy->threads; i++)
        pthread_join(copy->parts[i].thread, NULL);
}

int main(int argc, char **argv)
{
    require(argc == 5, "takes THREADS BYTES FROM_FD TO_FD");
    struct copy copy = {.threads = parse_count(argv[1])};
    size_t bytes = parse_count(argv[2]);
    const char *from = contender_map(argv[3], bytes);
    char *to = contender_map(argv[4], bytes);

    copy.parts = calloc(copy.threads, sizeof *copy.parts);
    require(copy.parts, "out of memory");
    for (size_t i = 0; i < copy.threads; i++) {
        size_t start = bytes * i / copy.threads;
        size_t end = bytes * (i + 1) / copy.threads;

        copy.parts[i] = (struct part){.from = from + start, .to = to + start, .bytes = end - start};
    }
    contender_serve("memcpy", copy_all, &copy);
    free(copy.parts);
    return 0;
}
