/*
 * The optimiser's second half: gathers neighbouring maps and folds into passes.
 *
 * One pass is open at a time. An instruction joins it if each element then still depends on no
 * other. A scalar statement in between moves ahead of the pass if it can, and else waits behind it.
 * An array that is read only where it was just written needs no memory.
 */
#include "scheduler/plans/sparse/ir.h"

#define PASS_FOLDS 16

struct fuser {
    struct ir *ir;
    struct pass *pass;
    struct listing waiting;
};

/* What an instruction's reads mean for the open pass. */
struct reads {
    const struct instruction *instruction;
    bool conflict;
    int new_arrays; /* at most */
};

static bool reads_memory(const struct value *value)
{
    return value->variable && value->kind != VALUE_STORED;
}

static bool is_gather(const struct value *value, const struct instruction *instruction,
                      bool is_looped)
{
    return value->kind == VALUE_SCALAR || is_looped ||
           !value_is_own_element(value, &instruction->domain);
}

/* A sparse access may bring the starts, columns and values of a matrix, and its own values. */
static int count_arrays(const struct variable *variable)
{
    return variable->type == TYPE_SPARSE ? 4 : variable->type != TYPE_SCALAR;
}

static void survey(const struct pass *pass, struct reads *reads, const struct value *value,
                   bool is_looped)
{
    const struct variable *variable = value->variable;

    if (reads_memory(value) && variable->written_by == pass)
        reads->conflict |= is_gather(value, reads->instruction, is_looped);
    if (variable && (variable->type == TYPE_SPARSE || variable->used_by != pass))
        reads->new_arrays += count_arrays(variable);
    if (value->kind == VALUE_LOOP && value->index->along)
        reads->new_arrays += count_arrays(value->index->along);
    for (int i = 0; i < value->operand_count; i++)
        survey(pass, reads, value->operands[i], is_looped || value->kind == VALUE_LOOP);
}

static void note_reads(const struct pass *pass, const struct instruction *instruction,
                       const struct value *value, bool is_looped)
{
    if (reads_memory(value)) {
        struct variable *variable = value->variable;

        variable->used_by = pass;
        variable->is_loaded |= variable->written_by != pass;
        if (is_gather(value, instruction, is_looped))
            variable->gathered_by = pass;
    }
    for (int i = 0; i < value->operand_count; i++)
        note_reads(pass, instruction, value->operands[i], is_looped || value->kind == VALUE_LOOP);
}

static void note(const struct pass *pass, const struct instruction *instruction)
{
    note_reads(pass, instruction, instruction->value, false);
    instruction->target->written_by = instruction->target->used_by = pass;
}

static struct reads survey_instruction(const struct pass *pass,
                                       const struct instruction *instruction)
{
    struct reads reads = {instruction, .new_arrays = count_arrays(instruction->target)};

    survey(pass, &reads, instruction->value, false);
    return reads;
}

static bool domains_equal(const struct domain *a, const struct domain *b)
{
    const struct index *along_a = domain_entries(a), *along_b = domain_entries(b);

    if (along_a || along_b)
        return along_a && along_b && along_a->along->pattern == along_b->along->pattern &&
               along_a->is_transposed == along_b->is_transposed;
    for (int i = 0; i < MIN(a->rank, b->rank); i++)
        if (a->indices[i]->size != b->indices[i]->size)
            return false;
    return a->rank == b->rank;
}

static bool can_join(const struct pass *pass, const struct instruction *instruction)
{
    const struct instruction *first = pass->members.first;
    struct reads reads = survey_instruction(pass, instruction);

    return domains_equal(&first->domain, &instruction->domain) && !reads.conflict &&
           instruction->target->gathered_by != pass && !first->is_shared &&
           !instruction->is_shared && !(pass->looping && instruction->value->has_loop) &&
           pass->fold_count < PASS_FOLDS &&
           pass->array_count + reads.new_arrays <= HSP_KERNEL_ARRAYS;
}

static void close_pass(struct fuser *fuser)
{
    struct ir *ir = fuser->ir;

    if (!fuser->pass)
        return;
    ir->place = fuser->pass->members.first->place;
    if (ir->pass_count == HSP_PASSES)
        context_fail(ir->context, ir->place,
                     "the program is too large: the limit is %d passes over arrays", HSP_PASSES);
    fuser->pass->number = ir->pass_count++;
    EMIT(ir, IR_PASS, .pass = fuser->pass);
    for (struct instruction *each = fuser->waiting.first, *next; each; each = next) {
        next = each->next;
        listing_append(&ir->code, each);
    }
    *fuser = (struct fuser){.ir = ir};
}

static void add_member(struct fuser *fuser, struct instruction *instruction)
{
    if (fuser->pass && !can_join(fuser->pass, instruction))
        close_pass(fuser);
    if (!fuser->pass)
        fuser->pass = NEW(fuser->ir->context, struct pass, 1);

    struct pass *pass = fuser->pass;
    pass->array_count += survey_instruction(pass, instruction).new_arrays;
    pass->fold_count += instruction->kind == IR_FOLD;
    if (instruction->value->has_loop)
        pass->looping = instruction;
    note(pass, instruction);
    listing_append(&pass->members, instruction);
}

static void add_scalar(struct fuser *fuser, struct instruction *instruction)
{
    const struct pass *pass = fuser->pass;

    if (pass &&
        (instruction->target->used_by == pass || survey_instruction(pass, instruction).conflict)) {
        note(pass, instruction);
        listing_append(&fuser->waiting, instruction);
    } else {
        listing_append(&fuser->ir->code, instruction);
    }
}

void ir_fuse(struct ir *ir)
{
    struct fuser fuser = {.ir = ir};
    struct instruction *instruction = ir->code.first;

    ir->code = (struct listing){0};
    for (struct instruction *next; instruction; instruction = next) {
        next = instruction->next;
        if (instruction->kind == IR_MAP || instruction->kind == IR_FOLD) {
            add_member(&fuser, instruction);
        } else if (instruction->kind == IR_SET) {
            add_scalar(&fuser, instruction);
        } else {
            close_pass(&fuser);
            listing_append(&ir->code, instruction);
        }
    }
    close_pass(&fuser);
}
