/*
 * Word count on several threads, each with an open-addressed table of its own in huge pages. Words
 * are found and hashed eight bytes at a time, and a slot holds the first sixteen. Then each thread
 * merges one range of hashes from all tables. It does not sort, and writes only its last result.
 */
#include "tests/bench/programs/contender.h"

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define EACH_BYTE(byte) ((byte)*0x0101010101010101U)
#define FIRST_BITS 16

struct slot {
    uint64_t start[2];
    uint32_t offset, size; /* 0 in an empty slot */
    uint32_t hash, count;
};

struct table {
    struct slot *slots;
    size_t mask, used;
};

struct worker {
    pthread_t thread;
    struct contest *contest;
    struct table own, merged;
};

struct contest {
    const unsigned char *text;
    size_t bytes, threads;
    struct worker *workers;
    pthread_barrier_t counted;
};

static struct table table_new(size_t count)
{
    size_t bytes = count * sizeof(struct slot);
    void *slots = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    require(slots != MAP_FAILED, "out of memory");
    madvise(slots, bytes, MADV_HUGEPAGE);
    return (struct table){slots, count - 1, 0};
}

static void table_free(struct table *table)
{
    if (table->slots)
        munmap(table->slots, (table->mask + 1) * sizeof *table->slots);
    *table = (struct table){0};
}

/* The hash's top bits pick the slot, so that a range of hashes is a range of slots. */
static size_t home_of(const struct table *table, uint32_t hash)
{
    return (uint64_t)hash * (table->mask + 1) >> 32;
}

static void grow(struct table *table)
{
    struct table grown = table_new(4 * (table->mask + 1));

    for (const struct slot *slot = table->slots; slot <= table->slots + table->mask; slot++) {
        size_t at = home_of(&grown, slot->hash);

        while (slot->size > 0 && grown.slots[at].size > 0)
            at = (at + 1) & grown.mask;
        if (slot->size > 0)
            grown.slots[at] = *slot;
    }
    grown.used = table->used;
    table_free(table);
    *table = grown;
}

static inline void add(struct table *table, const unsigned char *text, struct slot word)
{
    for (size_t at = home_of(table, word.hash);; at = (at + 1) & table->mask) {
        struct slot *slot = &table->slots[at];

        if (slot->start[0] == word.start[0] && slot->start[1] == word.start[1] &&
            slot->size == word.size &&
            (word.size <= 16 || memcmp(text + slot->offset, text + word.offset, word.size) == 0)) {
            slot->count += word.count;
            return;
        }
        if (slot->size == 0) {
            *slot = word;
            if (++table->used > table->mask / 2)
                grow(table);
            return;
        }
    }
}

static bool is_space(unsigned char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* Up to eight bytes of a word, with zeros after them. Returns how many. */
static inline unsigned load_letters(const struct contest *contest, size_t at, uint64_t *letters)
{
    uint64_t bytes = EACH_BYTE(' ');

    if (at + 8 <= contest->bytes)
        memcpy(&bytes, contest->text + at, 8);
    else
        memcpy(&bytes, contest->text + at, contest->bytes - at);

    uint64_t low = bytes & EACH_BYTE(0x7f);
    uint64_t controls = (low + EACH_BYTE(0x80 - '\t')) & ~(low + EACH_BYTE(0x7f - '\r'));
    uint64_t blanks = ~((low ^ EACH_BYTE(' ')) + EACH_BYTE(0x7f));
    uint64_t spaces = (controls | blanks) & ~bytes & EACH_BYTE(0x80);
    *letters = bytes & (((spaces & -spaces) >> 7) - 1);
    return spaces ? (unsigned)__builtin_ctzll(spaces) / 8 : 8;
}

static inline uint64_t stir(uint64_t hash, uint64_t letters)
{
    __uint128_t product = (__uint128_t)(hash ^ letters) * 0x9e3779b97f4a7c15U;

    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

static void count_words(struct worker *worker, size_t at, size_t end)
{
    const struct contest contest = *worker->contest;
    struct table table = table_new((size_t)1 << FIRST_BITS);

    while (at > 0 && at < end && !is_space(contest.text[at - 1]))
        at++;
    for (; at < end; at++) {
        struct slot word = {.offset = (uint32_t)at, .count = 1};
        unsigned found = load_letters(&contest, at, &word.start[0]);
        uint64_t hash = stir(0, word.start[0]), letters;

        for (at += found; found == 8; at += found) {
            found = load_letters(&contest, at, &letters);
            word.start[1] = at == word.offset + 8 ? letters : word.start[1];
            hash = stir(hash, letters);
        }
        word.size = (uint32_t)(at - word.offset);
        word.hash = (uint32_t)(hash >> 32);
        if (word.size > 0)
            add(&table, contest.text, word);
    }
    worker->own = table;
}

static void merge(struct worker *worker, size_t index)
{
    const struct contest *contest = worker->contest;
    size_t slots = (size_t)1 << FIRST_BITS;

    while (slots < 4 * worker->own.used / contest->threads)
        slots *= 2;
    worker->merged = table_new(slots);
    for (size_t i = 0; i < contest->threads; i++) {
        const struct table *table = &contest->workers[i].own;
        size_t at = (table->mask + 1) * index / contest->threads;
        size_t end = (table->mask + 1) * (index + 1) / contest->threads;

        for (; at <= end || table->slots[at & table->mask].size > 0; at++) {
            struct slot word = table->slots[at & table->mask];
            uint64_t scaled = (uint64_t)word.hash * contest->threads;

            word.hash = (uint32_t)scaled;
            if (word.size > 0 && scaled >> 32 == index)
                add(&worker->merged, contest->text, word);
        }
    }
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct contest *contest = worker->contest;
    size_t index = (size_t)(worker - contest->workers);

    table_free(&worker->own);
    table_free(&worker->merged);
    count_words(worker, contest->bytes * index / contest->threads,
                contest->bytes * (index + 1) / contest->threads);
    pthread_barrier_wait(&contest->counted);
    if (contest->threads > 1)
        merge(worker, index);
    return NULL;
}

static void repeat(void *context, size_t count)
{
    struct contest *contest = context;

    for (; count > 0; count--) {
        for (size_t i = 0; i < contest->threads; i++) {
            struct worker *worker = &contest->workers[i];

            worker->contest = contest;
            require(pthread_create(&worker->thread, NULL, work, worker) == 0,
                    "cannot start a thread");
        }
        for (size_t i = 0; i < contest->threads; i++)
            pthread_join(contest->workers[i].thread, NULL);
    }
}

static void write_counts(const struct contest *contest, const char *path)
{
    FILE *file = fopen(path, "w");

    require(file, "cannot write the counts");
    for (size_t i = 0; i < contest->threads; i++) {
        const struct worker *worker = &contest->workers[i];
        const struct table *table = contest->threads > 1 ? &worker->merged : &worker->own;

        for (size_t at = 0; table->slots && at <= table->mask; at++)
            if (table->slots[at].size > 0)
                fprintf(file, "%.*s %u\n", (int)table->slots[at].size,
                        contest->text + table->slots[at].offset, table->slots[at].count);
    }
    require(fclose(file) == 0, "cannot write the counts");
}

int main(int argc, char **argv)
{
    require(argc == 5, "takes THREADS BYTES FD OUTPUT");
    struct contest contest = {.threads = parse_count(argv[1]), .bytes = parse_count(argv[2])};

    require(contest.bytes < UINT32_MAX, "takes less than 4 GiB");
    contest.text = contender_map(argv[3], contest.bytes);
    contest.workers = calloc(contest.threads, sizeof *contest.workers);
    require(contest.workers, "out of memory");
    pthread_barrier_init(&contest.counted, NULL, (unsigned)contest.threads);
    contender_serve("C hash tables", repeat, &contest);
    write_counts(&contest, argv[4]);
    free(contest.workers);
    return 0;
}
