#include "daemon/intake.h"

#include "daemon/server.h"
#include "daemon/sharing.h"
#include "daemon/user.h"

static bool bind_inline(struct draft *draft, int operand, struct user *user, struct error *error)
{
    const struct view *view = &draft->document.operands[operand].spec.view;
    struct array *array = array_new(user, view, view_bytes(view), error);

    if (array)
        draft_bind(draft, operand, array, view, ORIGIN_PRIVATE);
    return array;
}

static bool bind_ref(struct draft *draft, int operand, struct user *user, struct error *error)
{
    const struct array_spec *spec = &draft->document.operands[operand].spec;
    struct array *array = array_find(user, spec->data, error);
    struct view view;

    if (!array || !array_ref_view(spec, &array->view, view_bytes(&array->view), &view, error))
        return false;
    draft_bind(draft, operand, array_hold(array), &view,
               spec->data->type == MSGPACK_OBJECT_STR ? ORIGIN_NAME : ORIGIN_ID);
    return true;
}

static bool bind_fd(struct draft *draft, int operand, struct request *request, struct error *error)
{
    struct document_operand *given = &draft->document.operands[operand];
    struct array *array =
        sharing_import(request, given->fd_index, &given->spec.view, &given->is_writable, error);

    if (array)
        draft_bind(draft, operand, array, &given->spec.view, ORIGIN_FD);
    return array;
}

static bool bind_operand(struct draft *draft, int operand, struct request *request,
                         struct error *error)
{
    const struct array_spec *spec = &draft->document.operands[operand].spec;

    if (!spec->map)
        return true;
    if (spec->form == ARRAY_INLINE)
        return bind_inline(draft, operand, request->user, error);
    if (spec->form == ARRAY_REF)
        return bind_ref(draft, operand, request->user, error);
    return bind_fd(draft, operand, request, error);
}

bool intake_read(struct draft *draft, struct request *request, struct error *error)
{
    struct document *document = &draft->document;

    request_hold(request);
    if (!document_parse(document, request_param(request, 0), &request->server->devices, error) ||
        !after_parse(&draft->after, request->user, document->after, error))
        return false;
    for (int i = 0; i < draft_op(draft)->operand_count; i++)
        if (!bind_operand(draft, i, request, error))
            return error_context(error, "%s", draft_op(draft)->operands[i].name);
    return draft_complete(draft, request->user, error);
}

static bool is_inline(const struct draft *draft, int operand)
{
    const struct array_spec *spec = &draft->document.operands[operand].spec;

    return spec->map && spec->form == ARRAY_INLINE;
}

static void fill(struct request *request)
{
    const struct draft *draft = request->state;

    for (int i = 0; i < LIMIT_OPERANDS; i++) {
        if (is_inline(draft, i) &&
            !array_fill(&draft->document.operands[i].spec, backing_bytes(draft->arrays[i]->backing),
                        &request->failure)) {
            error_format_context(&request->failure, "%s", draft_op(draft)->operands[i].name);
            return;
        }
    }
}

bool intake_fill(struct request *request, request_step *filled, struct error *error)
{
    const struct draft *draft = request->state;
    uint64_t bytes = 0;

    for (int i = 0; i < LIMIT_OPERANDS; i++) {
        struct array *array = draft->arrays[i];

        if (!is_inline(draft, i))
            continue;
        if ((!backing_has_home(array->backing) && !array_allocate(array, BACKING_PRIVATE, error)) ||
            !backing_map(array->backing, error))
            return error_context(error, "%s", draft_op(draft)->operands[i].name);
        bytes += array->backing->size;
    }
    request_offload(request, bytes, fill, filled);
    return true;
}
