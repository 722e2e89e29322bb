#include "tests/unit/puppet.h"

#include "kernels/engine.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool reply(struct engine_call *call, uint64_t number)
{
    return msgpack_sbuffer_write(&call->answer, (const char *)&number, sizeof number) == 0;
}

static char *start_of(const struct host_operand *visit)
{
    return visit->bytes + visit->view.offset * (int64_t)dtype_size(visit->view.dtype);
}

static bool relay(struct engine_call *call, bool is_ahead, struct error *error)
{
    const uint64_t offset = 12;
    uint64_t bytes = view_bytes(&call->visits[0].view);
    cl_mem buffer = stay_allocate(call->stay, offset + bytes, error);

    return buffer &&
           (is_ahead ? engine_upload_ahead : engine_upload)(
               call, buffer, offset, start_of(&call->visits[0]), bytes, error) &&
           engine_download(call, start_of(&call->visits[1]), buffer, offset, bytes, error);
}

static bool upload(struct engine_call *call, uint64_t piece, struct error *error)
{
    uint64_t bytes = view_bytes(&call->visits[0].view);
    cl_mem buffer = stay_allocate(call->stay, piece, error);

    for (uint64_t at = 0; at < bytes; at += piece)
        if (!buffer || !engine_upload_ahead(call, buffer, 0, start_of(&call->visits[0]) + at,
                                            MIN(piece, bytes - at), error))
            return false;
    return true;
}

/* An operand is a buffer and the offset of its first float. */
struct place {
    cl_mem memory;
    cl_ulong first;
};

static bool reach(struct engine_call *call, size_t index, struct place *place, struct error *error)
{
    uint64_t offset = 0;

    if (call->visit_count == 0) {
        *place = (struct place){call->launch->memory[index],
                                call->launch->call->operands[index].view.offset};
        return true;
    }
    const struct host_operand *visit = &call->visits[index];
    uint64_t bytes = view_bytes(&visit->view);
    if (call->stay->device->info.memory_mode == MEMORY_ZERO_COPY) {
        place->memory = engine_wrap(call, start_of(visit), bytes, &offset, error);
        place->first = offset / sizeof(float);
        return place->memory;
    }
    *place = (struct place){stay_allocate(call->stay, bytes, error), 0};
    return place->memory && engine_upload(call, place->memory, 0, start_of(visit), bytes, error);
}

static cl_program build(struct engine_call *call, const char *text, struct error *error)
{
    return engine_build(call, &text, 1, NULL, error);
}

static bool launch(struct engine_call *call, const struct script *script, struct error *error)
{
    cl_program program = build(call, script->text, error);
    cl_kernel kernel = program ? stay_kernel(call->stay, program, "go", error) : NULL;
    struct grid grid = {.groups = {script->number}, .local = {1}};
    struct place x;
    struct place y;

    if (!kernel || !reach(call, 0, &x, error) || !reach(call, 1, &y, error))
        return false;
    struct argument arguments[] = {ARG(x.memory), ARG(x.first), ARG(y.memory), ARG(y.first)};
    if (!launch_kernel(call->launch, kernel, &grid, arguments, COUNT_OF(arguments), error))
        return false;
    return call->visit_count == 0 || call->stay->device->info.memory_mode == MEMORY_ZERO_COPY ||
           engine_download(call, start_of(&call->visits[1]), y.memory, 0,
                           view_bytes(&call->visits[1].view), error);
}

static bool shelve(struct engine_call *call, uint64_t bytes, struct error *error)
{
    const struct stamp *key = &call->visits[0].stamp;

    if (shelf_take(call->stay, key, sizeof *key))
        return reply(call, true);
    cl_mem buffer = stay_allocate(call->stay, bytes, error);
    return buffer &&
           shelf_put(call->stay, key, sizeof *key, &(struct goods){malloc(1), free, &buffer, 1},
                     error) &&
           reply(call, false);
}

static bool run(struct engine_call *call, struct error *error)
{
    const struct script *script = call->brief;
    struct stay *stay = call->stay;

    if (!stay->state && !(stay->state = calloc(1, sizeof(uint64_t))))
        return error_no_memory(error);
    uint64_t count = ++*(uint64_t *)stay->state;

    switch (script->act) {
    case ACT_COUNT:
        return reply(call, count);
    case ACT_FAIL:
        msgpack_sbuffer_write(&call->answer, script->text, strlen(script->text));
        return error_set(error, (enum error_code)script->number, "as was asked");
    case ACT_ALLOCATE:
        return stay_allocate(stay, script->number, error) && reply(call, stay_spare_bytes(stay));
    case ACT_RELAY:
        return relay(call, script->number, error);
    case ACT_UPLOAD:
        return upload(call, script->number, error);
    case ACT_BUILD:
        return build(call, script->text, error);
    case ACT_LAUNCH:
        return launch(call, script, error);
    case ACT_SHELVE:
        return shelve(call, script->number, error);
    case ACT_LINGER:
        while (!stay->is_abandoned)
            usleep(1000);
        return true;
    case ACT_ATTEMPT:
        return reply(call, puppet_attempt(call, script));
    }
    return error_set(error, ERROR_BAD_ARGUMENT, "no such act");
}

static void end(struct stay *stay)
{
    free(stay->state);
}

/* The linker puts this in engine_get's place. */
const struct engine *puppet_get(enum procedure_id id) __asm__("__wrap_engine_get");

const struct engine *puppet_get(enum procedure_id id)
{
    static const struct engine puppet = {run, end};

    (void)id;
    return &puppet;
}
