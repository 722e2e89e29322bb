#include "kernels/runtime/porters.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define PORTER_LIMIT 12 /* more would only wait for the memory */
#define PIECE_BYTES (512 * KIB)

struct porters {
    pthread_mutex_t lock;
    pthread_cond_t has_work, has_finished;
    struct list hauls; /* with pieces left to take */
    bool is_closing;
    size_t size;
    pthread_t threads[PORTER_LIMIT];
};

/* Called with the lock, which it gives up while it copies. */
static void copy_piece(struct porters *porters, struct haul *haul)
{
    size_t start = haul->taken;
    size_t bytes = MIN(PIECE_BYTES, haul->bytes - start);

    haul->taken += bytes;
    if (haul->taken == haul->bytes)
        list_remove(&haul->link);
    pthread_mutex_unlock(&porters->lock);
    memcpy(haul->to + start, haul->from + start, bytes);
    pthread_mutex_lock(&porters->lock);
    haul->done += bytes;
    if (haul->done == haul->bytes)
        pthread_cond_broadcast(&porters->has_finished);
}

static void *work(void *context)
{
    struct porters *porters = context;

    pthread_mutex_lock(&porters->lock);
    while (!porters->is_closing) {
        struct haul *haul = list_first(&porters->hauls, struct haul, link);

        if (haul)
            copy_piece(porters, haul);
        else
            pthread_cond_wait(&porters->has_work, &porters->lock);
    }
    pthread_mutex_unlock(&porters->lock);
    return NULL;
}

/* Leaves cores for the driver, the daemon and the client. */
static size_t best_size(void)
{
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) ? PORTER_LIMIT : CPU_COUNT(&allowed);

    return MIN(cores - cores / 4, PORTER_LIMIT);
}

struct porters *porters_open(struct error *error)
{
    struct porters *porters = malloc(sizeof *porters);

    if (!porters) {
        (void)error_no_memory(error);
        return NULL;
    }
    *porters = (struct porters){.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                                .has_work = PTHREAD_COND_INITIALIZER,
                                .has_finished = PTHREAD_COND_INITIALIZER};
    list_init(&porters->hauls);
    for (size_t wanted = best_size(); porters->size < wanted; porters->size++)
        if ((errno = pthread_create(&porters->threads[porters->size], NULL, work, porters)))
            break;
    if (porters->size > 0)
        return porters;
    error_format_errno(error, ERROR_SYSTEM, "starting a thread");
    free(porters);
    return NULL;
}

void porters_close(struct porters *porters)
{
    if (!porters)
        return;
    pthread_mutex_lock(&porters->lock);
    porters->is_closing = true;
    pthread_cond_broadcast(&porters->has_work);
    pthread_mutex_unlock(&porters->lock);
    for (size_t i = 0; i < porters->size; i++)
        pthread_join(porters->threads[i], NULL);
    free(porters);
}

void porters_post(struct porters *porters, struct haul *haul, void *to, const void *from,
                  size_t bytes)
{
    pthread_mutex_lock(&porters->lock);
    *haul = (struct haul){.to = to, .from = from, .bytes = bytes};
    list_append(&porters->hauls, &haul->link);
    pthread_mutex_unlock(&porters->lock);
    pthread_cond_broadcast(&porters->has_work);
}

void porters_await(struct porters *porters, const struct haul *haul)
{
    pthread_mutex_lock(&porters->lock);
    while (haul->done < haul->bytes)
        pthread_cond_wait(&porters->has_finished, &porters->lock);
    pthread_mutex_unlock(&porters->lock);
}
