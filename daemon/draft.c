#include "daemon/draft.h"

int draft_first_use(const struct draft *draft, int operand)
{
    int first = 0;

    while (draft->arrays[first] != draft->arrays[operand])
        first++;
    return first;
}

enum access draft_access(const struct draft *draft, const struct array *array)
{
    enum access access = ACCESS_NONE;

    for (int i = 0; i < LIMIT_OPERANDS; i++)
        if (draft->arrays[i] == array)
            access |= draft->document.call.operands[i].access;
    return access;
}

/* In the call, an array goes by the number of the first operand that was given it, from 1. */
void draft_bind(struct draft *draft, int operand, struct array *array, const struct view *view,
                enum origin origin)
{
    struct operand *bound = &draft->document.call.operands[operand];

    draft->arrays[operand] = array;
    draft->origins[operand] = origin;
    draft->views[operand] = bound->view = *view;
    bound->array = draft_first_use(draft, operand) + 1;
}

bool draft_complete(struct draft *draft, struct user *user, struct error *error)
{
    struct call *call = &draft->document.call;

    if (!call_check(call, error))
        return false;
    for (int i = 0; i < draft_op(draft)->operand_count; i++) {
        struct operand *operand = &call->operands[i];

        if (draft->arrays[i])
            continue;
        draft->views[i] = operand->is_transposed ? view_transposed(&operand->view) : operand->view;
        if (operand->array) {
            draft->arrays[i] = array_hold(draft->arrays[operand->array - 1]);
            draft->origins[i] = draft->origins[operand->array - 1];
            continue;
        }
        draft->arrays[i] = array_new(user, &draft->views[i], view_bytes(&operand->view), error);
        if (!draft->arrays[i])
            return false;
        draft->origins[i] = draft_op(draft)->operands[i].is_value ? ORIGIN_VALUE : ORIGIN_PRIVATE;
        operand->array = i + 1;
    }
    return true;
}

void draft_free(struct draft *draft)
{
    for (int i = 0; i < LIMIT_OPERANDS; i++)
        array_drop(draft->arrays[i]);
    after_free(&draft->after);
}
