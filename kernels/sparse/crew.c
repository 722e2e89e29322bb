#include "kernels/sparse/crew.h"

#include "kernels/engine.h"

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

#define ELEMENTS_FOR_A_THREAD (256 * KIB)

struct member {
    void (*work)(void *context, size_t member);
    void *context;
    size_t number;
    pthread_t thread;
    bool is_started;
};

size_t crew_size(uint64_t elements)
{
    uint64_t wanted = MIN(elements / ELEMENTS_FOR_A_THREAD, CREW_MOST);
    cpu_set_t allowed;

    if (wanted < 2 || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return 1;
    return MIN(wanted, (uint64_t)CPU_COUNT(&allowed));
}

static void *run_member(void *argument)
{
    struct member *member = argument;

    member->work(member->context, member->number);
    return NULL;
}

void crew_run(size_t members, void (*work)(void *context, size_t member), void *context)
{
    struct member crew[CREW_MOST];

    for (size_t i = 1; i < members; i++) {
        crew[i] = (struct member){.work = work, .context = context, .number = i};
        crew[i].is_started = pthread_create(&crew[i].thread, NULL, run_member, &crew[i]) == 0;
    }
    work(context, 0);
    for (size_t i = 1; i < members; i++) {
        if (crew[i].is_started)
            pthread_join(crew[i].thread, NULL);
        else
            work(context, i);
    }
}

void *bulk_allocate(uint64_t bytes)
{
    if (bytes < 2 * HUGE_PAGE_BYTES)
        return malloc(MAX(bytes, 1));

    size_t size = ROUND_UP(bytes, HUGE_PAGE_BYTES);
    void *memory = aligned_alloc(HUGE_PAGE_BYTES, size);
    if (memory)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}
