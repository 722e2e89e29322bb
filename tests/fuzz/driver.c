/*
 * Runs a fuzz target without libFuzzer: on each seed, and then on seeded, unguided mutations.
 *
 * It takes libFuzzer's `-runs=N -seed=N FOLDER`. After a crash, ./last-input holds the cause.
 */
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_BYTES (8 * KIB)
#define LAST_INPUT "last-input"

struct sample {
    uint8_t bytes[MOST_BYTES];
    size_t size;
};

static size_t random_below(size_t bound)
{
    return bound ? (size_t)lrand48() % bound : 0;
}

static void replace(struct sample *sample, size_t at, size_t removed, const void *added,
                    size_t size)
{
    removed = MIN(removed, sample->size - at);
    if (sample->size - removed + size > MOST_BYTES)
        return;
    memmove(sample->bytes + at + size, sample->bytes + at + removed, sample->size - at - removed);
    memcpy(sample->bytes + at, added, size);
    sample->size += size - removed;
}

static void mutate(struct sample *sample, const struct sample *donor)
{
    static const char *const extremes[] = {
        "0",     "-1",  "2147483648",       "9223372036854775807",
        "1e999", "nan", "\xff\xff\xff\xff", "\xcf\x7f\xff\xff\xff\xff\xff\xff\xff"};
    const char *extreme = extremes[random_below(COUNT_OF(extremes))];
    size_t at = random_below(sample->size + 1), from = random_below(donor->size);
    size_t length = random_below(MIN(donor->size - from, 64) + 1);
    uint8_t byte = (uint8_t)random_below(256);

    switch (random_below(5)) {
    case 0:
        replace(sample, at, 1, &byte, 1);
        break;
    case 1:
        replace(sample, at, 1, donor->bytes + from, MIN(length, 1));
        break;
    case 2:
        replace(sample, at, random_below(2), extreme, strlen(extreme));
        break;
    case 3:
        replace(sample, at, random_below(2) * length, donor->bytes + from, length);
        break;
    default:
        replace(sample, at, random_below(8) ? length : MOST_BYTES, "", 0);
    }
}

/* On a copy of just that size, so that a sanitizer sees a read past the end. */
static void try_sample(const struct sample *sample, int record)
{
    uint8_t *copy = malloc(MAX(sample->size, 1));

    if (!copy || pwrite(record, sample->bytes, sample->size, 0) < 0 ||
        ftruncate(record, (off_t)sample->size) < 0)
        abort();
    LLVMFuzzerTestOneInput(memcpy(copy, sample->bytes, sample->size), sample->size);
    free(copy);
}

static struct sample *read_seeds(const char *folder, size_t *count)
{
    char pattern[PATH_MAX];
    glob_t found;

    snprintf(pattern, sizeof pattern, "%s/*", folder);
    if (glob(pattern, 0, NULL, &found) != 0)
        return NULL;

    struct sample *seeds = calloc(*count = found.gl_pathc, sizeof *seeds);
    for (size_t i = 0; seeds && i < *count; i++) {
        FILE *file = fopen(found.gl_pathv[i], "rb");

        if (!file)
            abort();
        seeds[i].size = fread(seeds[i].bytes, 1, MOST_BYTES, file);
        fclose(file);
    }
    globfree(&found);
    return seeds;
}

int main(int argc, char **argv)
{
    size_t runs = 0, count = 0;
    struct sample *seeds = argc > 1 ? read_seeds(argv[argc - 1], &count) : NULL;

    if (!seeds) {
        fprintf(stderr, "usage: %s [-runs=N] [-seed=N] FOLDER_OF_SEEDS\n", argv[0]);
        return 2;
    }
    for (int i = 1; i < argc - 1; i++) {
        if (strncmp(argv[i], "-runs=", 6) == 0)
            runs = strtoull(argv[i] + 6, NULL, 10);
        if (strncmp(argv[i], "-seed=", 6) == 0)
            srand48(strtol(argv[i] + 6, NULL, 10));
    }

    int record = open(LAST_INPUT, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    for (size_t run = 0; run < MAX(runs, count); run++) {
        struct sample sample = seeds[run % count];

        for (size_t left = run < count ? 0 : 1 + random_below(3); left > 0; left--)
            mutate(&sample, &seeds[random_below(count)]);
        try_sample(&sample, record);
    }
    unlink(LAST_INPUT);
    free(seeds);
    fprintf(stderr, "Done %zu runs\n", MAX(runs, count));
    return 0;
}
