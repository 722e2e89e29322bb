#include "scheduler/plans/director.h"

#include "scheduler/region.h"

const struct director *director_get(enum procedure_id id)
{
    static const struct director *const directors[PROCEDURE_COUNT] = {
        [PROCEDURE_KERNEL] = &kernel_director, [PROCEDURE_MAPREDUCE] = &mapreduce_director,
        [PROCEDURE_SPMV] = &spmv_director,     [PROCEDURE_SPMM] = &spmv_director,
        [PROCEDURE_SPARSE] = &sparse_director,
    };

    return directors[id];
}

static bool overlap(const struct procedure_operand *a, const struct procedure_operand *b)
{
    return a != b && b->source == OPERAND_GIVEN && a->array == b->array &&
           view_count(&a->view) > 0 && view_count(&b->view) > 0 &&
           region_overlaps(region_of_view(&a->view), region_of_view(&b->view));
}

static bool check_output(const struct procedure *procedure, const struct procedure_operand *output,
                         struct error *error)
{
    if (!view_is_writable(&output->view))
        return error_set(error, ERROR_BAD_SHAPE,
                         "%s is written, so its strides must keep its elements apart",
                         output->path);
    for (size_t i = 0; i < procedure->operand_count; i++)
        if (overlap(output, &procedure->operands[i]))
            return error_set(error, ERROR_BAD_SHAPE,
                             "%s may overlap %s, which is written; pass a copy of one of them",
                             procedure->operands[i].path, output->path);
    return true;
}

bool procedure_check(struct procedure *procedure, struct error *error)
{
    if (!director_get(procedure->id)->check(procedure, error))
        return false;
    for (size_t i = 0; i < procedure->operand_count; i++) {
        const struct procedure_operand *operand = &procedure->operands[i];

        if (operand->source == OPERAND_GIVEN && (operand->access & ACCESS_WRITE) &&
            !check_output(procedure, operand, error))
            return false;
    }
    return true;
}

bool procedure_is_repeatable(const struct procedure *procedure)
{
    for (size_t i = 0; i < procedure->operand_count; i++) {
        const struct procedure_operand *operand = &procedure->operands[i];

        if (operand->source == OPERAND_GIVEN && (operand->access & ACCESS_WRITE) &&
            (operand->access == ACCESS_UPDATE || !view_fills_region(&operand->view)))
            return false;
    }
    return true;
}
