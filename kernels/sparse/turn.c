#include "kernels/sparse/turn.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_ended = PTHREAD_COND_INITIALIZER;
static struct list turns = {&turns, &turns};

static bool is_taken(const struct csr_key *key)
{
    list_for_each (turn, &turns, struct turn, link)
        if (memcmp(&turn->key, key, sizeof *key) == 0)
            return true;
    return false;
}

void turn_take(struct turn *turn, const struct csr_source *source)
{
    turn->key = csr_key(source);
    pthread_mutex_lock(&lock);
    while (is_taken(&turn->key))
        pthread_cond_wait(&has_ended, &lock);
    list_append(&turns, &turn->link);
    pthread_mutex_unlock(&lock);
}

void turn_end(struct turn *turn)
{
    pthread_mutex_lock(&lock);
    list_remove(&turn->link);
    pthread_cond_broadcast(&has_ended);
    pthread_mutex_unlock(&lock);
}
