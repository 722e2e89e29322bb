#include "daemon/worker/chores.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>

struct chores {
    int wake;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct list waiting, finished;

    /* The main thread's. */
    int thread_limit, thread_count;
    int open_count; /* submitted, and not yet collected */
};

static void perform(struct chores *chores, struct chore *chore)
{
    chore->run(chore);
    pthread_mutex_lock(&chores->lock);
    list_append(&chores->finished, &chore->link);
    pthread_mutex_unlock(&chores->lock);
    eventfd_write(chores->wake, 1);
}

static _Noreturn void *work(void *context)
{
    struct chores *chores = context;

    for (;;) {
        pthread_mutex_lock(&chores->lock);
        while (list_empty(&chores->waiting))
            pthread_cond_wait(&chores->has_work, &chores->lock);
        struct chore *chore = list_first(&chores->waiting, struct chore, link);
        list_remove(&chore->link);
        pthread_mutex_unlock(&chores->lock);
        perform(chores, chore);
    }
}

static bool add_thread(struct chores *chores)
{
    pthread_t thread;

    if ((errno = pthread_create(&thread, NULL, work, chores)))
        return false;
    pthread_detach(thread);
    chores->thread_count++;
    return true;
}

struct chores *chores_open(int thread_limit, int wake, struct error *error)
{
    struct chores *chores = malloc(sizeof *chores);

    if (!chores) {
        (void)error_no_memory(error);
        return NULL;
    }
    *chores = (struct chores){.wake = wake,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .has_work = PTHREAD_COND_INITIALIZER,
                              .thread_limit = thread_limit};
    list_init(&chores->waiting);
    list_init(&chores->finished);
    if (thread_limit == 0 || add_thread(chores))
        return chores;
    error_format_errno(error, ERROR_SYSTEM, "starting a thread");
    free(chores);
    return NULL;
}

/* If no further thread can be had, the chore waits for one of those that there are. */
void chores_submit(struct chores *chores, struct chore *chore)
{
    chores->open_count++;
    if (chores->thread_limit == 0) {
        perform(chores, chore);
        return;
    }
    if (chores->thread_count < MIN(chores->open_count, chores->thread_limit))
        add_thread(chores);
    pthread_mutex_lock(&chores->lock);
    list_append(&chores->waiting, &chore->link);
    pthread_mutex_unlock(&chores->lock);
    pthread_cond_signal(&chores->has_work);
}

struct chore *chores_collect(struct chores *chores)
{
    if (chores->open_count == 0)
        return NULL;
    pthread_mutex_lock(&chores->lock);
    struct chore *chore = list_first(&chores->finished, struct chore, link);
    if (chore) {
        list_remove(&chore->link);
        chores->open_count--;
    }
    pthread_mutex_unlock(&chores->lock);
    return chore;
}
