#include "kernels/mapreduce/bindings.h"

#include "kernels/mapreduce/elements.h"

static bool upload(struct session *session, int index, const char *bytes, const struct view *view,
                   struct error *error)
{
    const struct mapreduce_param *param = &session->setup->program.params[index];

    return elements_upload(session->call, session->params.memory,
                           session->setup->bindings[index].offset, bytes, view, param->type.dtype,
                           false, error) ||
           error_context(error, "params.%s", param->name);
}

/* Its text; or the one number for all of its elements. */
static bool upload_literal(struct session *session, int index, struct error *error)
{
    const struct mapreduce_type *type = &session->setup->program.params[index].type;
    const struct mapreduce_binding *binding = &session->setup->bindings[index];
    const char *text = (const char *)(session->setup + 1) + binding->text_offset;
    struct view view = {type->dtype, 1, .shape = {(int64_t)binding->count},
                        .strides = {type->is_bytes}};

    return upload(session, index, type->is_bytes ? text : (const char *)&binding->bits, &view,
                  error);
}

bool bindings_load(struct session *session, struct error *error)
{
    const struct mapreduce_setup *setup = session->setup;
    const struct host_operand *visit = session->call->visits;
    struct hcd_param_cell cells[MAPREDUCE_PARAMS];

    if (setup->program.param_count == 0)
        return true;
    for (int i = 0; i < MAPREDUCE_PARAMS; i++)
        cells[i] = (struct hcd_param_cell){setup->bindings[i].bits, setup->bindings[i].offset,
                                           setup->bindings[i].count};

    bool succeeded =
        engine_upload(session->call, session->params.memory, 0, cells, sizeof cells, error);
    for (int i = 0; succeeded && i < setup->program.param_count; i++) {
        if (setup->bindings[i].is_visited) {
            succeeded = upload(session, i, visit->bytes, &visit->view, error);
            visit++;
        } else if (setup->bindings[i].offset >= sizeof cells) {
            succeeded = upload_literal(session, i, error);
        }
    }
    return succeeded;
}

bool bindings_move_states(struct session *session, bool is_upload, struct error *error)
{
    const struct mapreduce_setup *setup = session->setup;
    const struct host_operand *visit = session->call->visits;

    for (int i = 0; i < setup->program.param_count; i++) {
        if (!setup->program.params[i].is_state)
            continue;
        if (is_upload
                ? !upload(session, i, visit->bytes, &visit->view, error)
                : !engine_download(session->call, visited_start(visit), session->params.memory,
                                   setup->bindings[i].offset, view_bytes(&visit->view), error))
            return false;
        visit++;
    }
    return true;
}
