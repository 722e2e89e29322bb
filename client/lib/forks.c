#include "client/lib/forks.h"

#include <pthread.h>

static unsigned generation; /* changes only while a new child has its one thread */
static bool is_watching;

static void count_fork(void)
{
    generation++;
}

static void start_watching(void)
{
    is_watching = pthread_atfork(NULL, NULL, count_fork) == 0;
}

bool forks_watch(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, start_watching);
    return is_watching;
}

unsigned forks_generation(void)
{
    return generation;
}
