#include "daemon/operand.h"

#include "daemon/connection.h"

bool operands_grow(struct operands *operands, int count, struct error *error)
{
    if (count <= operands->count)
        return true;

    struct job_operand *all = reallocarray(operands->all, count, sizeof *all);
    if (!all)
        return error_no_memory(error);
    memset(all + operands->count, 0, (count - operands->count) * sizeof *all);
    operands->all = all;
    operands->count = count;
    return true;
}

void operands_free(struct operands *operands)
{
    operands_for_each (operand, operands)
        array_drop(operand->array);
    free(operands->all);
    procedure_free(operands->procedure);
    *operands = (struct operands){0};
}

struct job_operand *operands_first_use(const struct operands *operands,
                                       const struct job_operand *operand)
{
    struct job_operand *first = operands->all;

    while (first != operand && (!operand->array || first->array != operand->array))
        first++;
    return first;
}

enum access operands_access(const struct operands *operands, const struct array *array)
{
    enum access access = ACCESS_NONE;

    operands_for_each (operand, operands)
        if (operand->array == array)
            access |= operand->access;
    return access;
}

static bool is_read_by_daemon(const struct job_operand *operand)
{
    return operand->output &&
           (operand->origin == ORIGIN_PRIVATE || operand->origin == ORIGIN_VALUE);
}

void operands_route(const struct operands *operands, struct job_operand *output,
                    const struct connection *connection, bool keep)
{
    uint64_t size = output->array->backing->size, promised = 0;

    if (!output->output || output->origin != ORIGIN_PRIVATE)
        return;
    operands_for_each (other, operands)
        if (is_read_by_daemon(other) && other->array && backing_has_home(other->array->backing))
            promised += other->array->backing->size;
    if (keep || size > connection->inline_bytes || promised + size > CONNECTION_INLINE_BYTES)
        output->origin = ORIGIN_NEW;
}

/* A user's code can write all over its process, so nothing else may lie in a memfd that it gets. */
static enum backing_use choose_use(const struct operands *operands,
                                   const struct job_operand *operand)
{
    if (operands->procedure && operands->procedure->is_sandboxed)
        return operand->access == ACCESS_READ ? BACKING_OUTPUT : BACKING_ZEROED;
    if (operand->origin == ORIGIN_NEW || operand->array->kind == ARRAY_PERSISTENT)
        return BACKING_OUTPUT;
    return BACKING_PRIVATE;
}

bool operands_house(const struct operands *operands, const struct job_operand *operand,
                    struct error *error)
{
    struct array *array = operand->array;

    return (backing_has_home(array->backing) ||
            array_allocate(array, choose_use(operands, operand), error)) &&
           (!is_read_by_daemon(operand) || backing_map(array->backing, error));
}
