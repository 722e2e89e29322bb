#include "daemon/worker/builder.h"

#include "kernels/launch.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

struct builder {
    struct device *device;
    int wake;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct list waiting, finished;
};

struct build {
    struct list link;
    struct call call;
    struct link_prepared answer;
};

static void perform(struct builder *builder, struct build *build)
{
    struct error error;

    if (!launcher_get(build->call.op)->prepare(builder->device, &build->call, &error))
        build->answer.failure = error;
    pthread_mutex_lock(&builder->lock);
    list_append(&builder->finished, &build->link);
    pthread_mutex_unlock(&builder->lock);
    eventfd_write(builder->wake, 1);
}

static _Noreturn void *run(void *context)
{
    struct builder *builder = context;

    for (;;) {
        pthread_mutex_lock(&builder->lock);
        while (list_empty(&builder->waiting))
            pthread_cond_wait(&builder->has_work, &builder->lock);
        struct build *build = list_first(&builder->waiting, struct build, link);
        list_remove(&build->link);
        pthread_mutex_unlock(&builder->lock);
        perform(builder, build);
    }
}

struct builder *builder_start(struct device *device, int wake, struct error *error)
{
    struct builder *builder = malloc(sizeof *builder);
    pthread_t thread;

    if (!builder) {
        (void)error_no_memory(error);
        return NULL;
    }
    *builder = (struct builder){.device = device,
                                .wake = wake,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .has_work = PTHREAD_COND_INITIALIZER};
    list_init(&builder->waiting);
    list_init(&builder->finished);
    errno = pthread_create(&thread, NULL, run, builder);
    if (errno) {
        error_format_errno(error, ERROR_SYSTEM, "starting a thread");
        free(builder);
        return NULL;
    }
    pthread_detach(thread);
    return builder;
}

/* Oclgrind's compiler and interpreter share their state without a lock. */
static bool can_build_aside(const struct device *device)
{
    return strcmp(device->info.platform, "Oclgrind") != 0;
}

bool builder_submit(struct builder *builder, const struct call *call, struct error *error)
{
    struct build *build = calloc(1, sizeof *build);

    if (!build)
        return error_no_memory(error);
    build->call = *call;
    build->answer.kind = call_kind(call);
    if (!can_build_aside(builder->device)) {
        perform(builder, build);
        return true;
    }
    pthread_mutex_lock(&builder->lock);
    list_append(&builder->waiting, &build->link);
    pthread_cond_signal(&builder->has_work);
    pthread_mutex_unlock(&builder->lock);
    return true;
}

bool builder_collect(struct builder *builder, struct link_prepared *answer)
{
    pthread_mutex_lock(&builder->lock);
    struct build *build = list_first(&builder->finished, struct build, link);
    if (build)
        list_remove(&build->link);
    pthread_mutex_unlock(&builder->lock);
    if (!build)
        return false;
    *answer = build->answer;
    free(build);
    return true;
}
