#include "client/lib/mirror.h"

#include <stdlib.h>
#include <sys/mman.h>

static void free_mirror(struct mirror *mirror)
{
    munmap(mirror->memory, mirror->size);
    pthread_mutex_destroy(&mirror->lock);
    free(mirror);
}

static struct mirror *add_mirror(struct mirror_table *table, uint64_t id, const struct view *whole,
                                 bool is_fresh, struct error *error)
{
    size_t size = view_bytes(whole);
    struct mirror *mirror = malloc(sizeof *mirror);
    void *memory = mirror ? mmap(NULL, size, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                          : MAP_FAILED;

    if (memory == MAP_FAILED) {
        error_format_errno(error, ERROR_OUT_OF_MEMORY, "mapping an array of %s",
                           text_bytes(size).text);
        free(mirror);
        return NULL;
    }
    madvise(memory, size, MADV_HUGEPAGE);
    *mirror = (struct mirror){.id = id,
                              .whole = *whole,
                              .memory = memory,
                              .size = size,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .is_fresh = is_fresh};
    HASH_ADD(hh, table->by_id, id, sizeof id, mirror);
    if (mirror->hh.tbl)
        return mirror;
    free_mirror(mirror);
    (void)error_no_memory(error);
    return NULL;
}

struct mirror *mirror_open(struct mirror_table *table, uint64_t id, const struct view *whole,
                           bool is_fresh, struct error *error)
{
    struct mirror *mirror;

    pthread_mutex_lock(&table->lock);
    HASH_FIND(hh, table->by_id, &id, sizeof id, mirror);
    if (!mirror) {
        mirror = add_mirror(table, id, whole, is_fresh, error);
    } else if (mirror->size != view_bytes(whole)) {
        error_format(error, ERROR_BAD_MESSAGE, "the array has changed its size");
        mirror = NULL;
    }
    if (mirror)
        mirror->references++;
    pthread_mutex_unlock(&table->lock);
    return mirror;
}

struct mirror *mirror_find(struct mirror_table *table, uint64_t id)
{
    struct mirror *mirror;

    if (!table)
        return NULL;
    pthread_mutex_lock(&table->lock);
    HASH_FIND(hh, table->by_id, &id, sizeof id, mirror);
    if (mirror)
        mirror->references++;
    pthread_mutex_unlock(&table->lock);
    return mirror;
}

void mirror_drop(struct mirror_table *table, struct mirror *mirror)
{
    if (!table || !mirror)
        return;
    pthread_mutex_lock(&table->lock);

    bool is_last = --mirror->references == 0;
    if (is_last)
        HASH_DELETE(hh, table->by_id, mirror);
    pthread_mutex_unlock(&table->lock);
    if (is_last)
        free_mirror(mirror);
}
