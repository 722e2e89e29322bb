#include "kernels/runtime/crew.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define CREW_LIMIT 12 /* more would only wait for the memory */
#define PIECE_BYTES (512 * KIB)

struct crew {
    pthread_mutex_t lock;
    pthread_cond_t has_work, has_finished;
    struct list hauls; /* with pieces left to take */
    bool is_closing;
    size_t size;
    pthread_t threads[CREW_LIMIT];
};

/* Called with the lock, which it gives up while it copies. */
static void copy_piece(struct crew *crew, struct haul *haul)
{
    size_t start = haul->taken;
    size_t bytes = MIN(PIECE_BYTES, haul->bytes - start);

    haul->taken += bytes;
    if (haul->taken == haul->bytes)
        list_remove(&haul->link);
    pthread_mutex_unlock(&crew->lock);
    memcpy(haul->to + start, haul->from + start, bytes);
    pthread_mutex_lock(&crew->lock);
    haul->done += bytes;
    if (haul->done == haul->bytes)
        pthread_cond_broadcast(&crew->has_finished);
}

static void *work(void *context)
{
    struct crew *crew = context;

    pthread_mutex_lock(&crew->lock);
    while (!crew->is_closing) {
        struct haul *haul = list_first(&crew->hauls, struct haul, link);

        if (haul)
            copy_piece(crew, haul);
        else
            pthread_cond_wait(&crew->has_work, &crew->lock);
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

/* Leaves cores for the driver, the daemon and the client. */
static size_t best_size(void)
{
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) ? CREW_LIMIT : CPU_COUNT(&allowed);

    return MIN(cores - cores / 4, CREW_LIMIT);
}

struct crew *crew_open(struct error *error)
{
    struct crew *crew = malloc(sizeof *crew);

    if (!crew) {
        (void)error_no_memory(error);
        return NULL;
    }
    *crew = (struct crew){.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                          .has_work = PTHREAD_COND_INITIALIZER,
                          .has_finished = PTHREAD_COND_INITIALIZER};
    list_init(&crew->hauls);
    for (size_t wanted = best_size(); crew->size < wanted; crew->size++)
        if ((errno = pthread_create(&crew->threads[crew->size], NULL, work, crew)))
            break;
    if (crew->size > 0)
        return crew;
    error_format_errno(error, ERROR_SYSTEM, "starting a thread");
    free(crew);
    return NULL;
}

void crew_close(struct crew *crew)
{
    if (!crew)
        return;
    pthread_mutex_lock(&crew->lock);
    crew->is_closing = true;
    pthread_cond_broadcast(&crew->has_work);
    pthread_mutex_unlock(&crew->lock);
    for (size_t i = 0; i < crew->size; i++)
        pthread_join(crew->threads[i], NULL);
    free(crew);
}

void crew_post(struct crew *crew, struct haul *haul, void *to, const void *from, size_t bytes)
{
    pthread_mutex_lock(&crew->lock);
    *haul = (struct haul){.to = to, .from = from, .bytes = bytes};
    list_append(&crew->hauls, &haul->link);
    pthread_mutex_unlock(&crew->lock);
    pthread_cond_broadcast(&crew->has_work);
}

void crew_await(struct crew *crew, const struct haul *haul)
{
    pthread_mutex_lock(&crew->lock);
    while (haul->done < haul->bytes)
        pthread_cond_wait(&crew->has_finished, &crew->lock);
    pthread_mutex_unlock(&crew->lock);
}
