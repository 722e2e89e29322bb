/* A pass as OpenCL, in each of its modes. Its body is written first, to learn what it uses. */
#include "scheduler/plans/sparse/generator.h"

#define TEXT(...) context_format(generator->context, __VA_ARGS__)

#define for_each_member(member, pass) \
    for (const struct instruction *member = (pass)->members.first; member; member = member->next)

static const struct domain *domain_of(const struct pass *pass)
{
    return &pass->members.first->domain;
}

static void enter_member(struct generator *generator, const struct instruction *member)
{
    generator->ir->place = member->place;
    generator->draft->domain = &member->domain;
    for (int i = 0; i < member->domain.rank; i++)
        member->domain.indices[i]->name = i == 0 ? "i" : "j";
    if (domain_entries(&member->domain))
        member->domain.indices[1]->entry = "at";
}

/* Nothing is stored until all is computed, so a patient pass may go through an element again. */
static void write_element(struct generator *generator, const struct pass *pass)
{
    const struct kernel_draft *draft = generator->draft;
    int quoted = -1;

    for_each_member(member, pass)
    {
        struct variable *target = member->target;

        enter_member(generator, member);
        if (member->place.offset != quoted)
            write_source(generator, member->place);
        quoted = member->place.offset;
        target->held_as =
            write_constant(generator, "real", target->name[0] == 't' ? NULL : target->name,
                           emit_real(generator, member->value));
        target->held_in = pass;
    }
    for_each_member(member, pass)
    {
        struct variable *target = member->target;

        if (member->kind == IR_FOLD)
            write_line(generator, "%s%s = %s(%s%s, %s);", draft->prefix, target->name,
                       combiner_name(member->operation), draft->prefix, target->name,
                       target->held_as);
        else if (target->is_loaded && target->held_in)
            write_line(generator, "%s[%s] = %s;", use_array(generator, target, true),
                       draft->element, target->held_as);
        target->held_in = NULL;
    }
}

static const char *count_elements(struct generator *generator, const struct domain *domain)
{
    if (domain->rank == 0)
        return "1";

    const char *rows = use_size(generator, domain->indices[0]->size);
    if (domain_entries(domain))
        return TEXT("%s[%s]",
                    use_part(generator, find_rows(generator, domain_entries(domain)), HSP_STARTS),
                    rows);
    return domain->rank == 1 ? rows
                             : TEXT("%s * %s", rows, use_size(generator, domain->indices[1]->size));
}

static void write_indices(struct generator *generator, const struct domain *domain)
{
    if (domain_entries(domain)) {
        const struct known_matrix *rows = find_rows(generator, domain_entries(domain));
        const char *starts = use_part(generator, rows, HSP_STARTS);

        write_line(generator, "i = find_row(%s, %s, at, i);", starts,
                   use_size(generator, domain->indices[0]->size));
        write_line(generator, "const long j = %s[at];", use_part(generator, rows, HSP_COLUMNS));
    } else if (domain->rank == 2) {
        const char *columns = use_size(generator, domain->indices[1]->size);

        write_line(generator, "const long i = at / %s, j = at %% %s;", columns, columns);
    }
}

static double element_work(const struct pass *pass)
{
    double work = 1;

    for_each_member(member, pass) work += step_work(member->value);
    return work;
}

static void write_loop(struct generator *generator, const struct pass *pass)
{
    struct kernel_draft *draft = generator->draft;
    const char *at = draft->element;
    struct lines resets = {0};

    if (domain_entries(domain_of(pass)))
        write_line(generator, "long i = 0;");
    if (pass->mode == HSP_INLINE) {
        write_line(generator, "for (long %s = 0; %s < %s; %s++) {", at, at,
                   count_elements(generator, domain_of(pass)), at);
    } else if (pass->mode == HSP_PLAIN) {
        write_line(generator, "EACH (%s, first, last) {", at);
    } else {
        write_line(generator, "for (; %s < end; %s += SHARE_STRIDE) {", at, at);
        write_line(generator, "PAUSE_IF_SPENT();");
    }
    write_indices(generator, domain_of(pass));
    draft->resets = &resets;
    write_element(generator, pass);
    draft->resets = NULL;
    if (pass->mode == HSP_PATIENT)
        write_line(generator, "%sfuel -= %.0f;", lines_text(&resets), element_work(pass));
    write_line(generator, "}");
}

static const char *fold_kind(enum operation operation)
{
    return operation == DO_ADD ? "FOLD_SUM" : operation == DO_MIN ? "FOLD_MIN" : "FOLD_MAX";
}

static const char *identity_of(struct generator *generator, const struct instruction *fold)
{
    return real_literal(generator, operation_identity(fold->operation));
}

static void write_fold_results(struct generator *generator, const struct pass *pass,
                               const char *prefix)
{
    int count = 0;

    for_each_member(member, pass)
    {
        const struct variable *target = member->target;

        if (member->kind != IR_FOLD)
            continue;
        if (pass->mode == HSP_INLINE) {
            write_line(generator, "s->%s = %s;", target->name, target->name);
            continue;
        }
        write_line(generator, "leave_partial(%s, %s%s, room, partials, %d);",
                   fold_kind(member->operation), prefix, target->name, count++);
        lines_add(generator, &generator->folds, "    {%s, %d}, /* %s */\n",
                  fold_kind(member->operation), target->number, target->name);
    }
    generator->fold_count += count;
}

static void write_guard(struct generator *generator, const struct pass *pass)
{
    write_line(generator, "if (s->control.due != %d)", pass->number);
    write_line(generator, "    return;");
}

static void write_resumption(struct generator *generator)
{
    const struct kernel_draft *draft = generator->draft;

    write_line(generator, "global struct frame *frame = frames + %d * get_global_id(0);",
               draft->frame_count);
    write_line(generator, "const bool resumes = control->is_resuming;");
    write_line(generator, "const long end = share_end(first, last);");
    write_line(generator, "long %s = resumes ? frame[0].step : share_start(first, last);",
               draft->element);
    write_lines(generator, &draft->resumes);
}

static void write_pause(struct generator *generator)
{
    const struct kernel_draft *draft = generator->draft;

    write_line(generator, "pause:");
    write_line(generator, "frame[0].step = %s;", draft->element);
    write_lines(generator, &draft->pauses);
    write_line(generator, "if (%s < end)", draft->element);
    write_line(generator, "    note_pause(control);");
}

static void emit_looped(struct generator *generator, const struct pass *pass)
{
    struct lines *out = generator->out, body = {0};

    generator->out = &body;
    generator->indent = 1;
    write_loop(generator, pass);
    generator->out = out;
    generator->indent = 0;

    if (pass->mode == HSP_INLINE) {
        write_signature(generator, TEXT("INLINE_PASS pass%d", pass->number),
                        "global struct state *s");
    } else {
        write_signature(generator, TEXT("kernel void pass%d", pass->number), "PASS_PARAMETERS");
        write_guard(generator, pass);
    }
    write_line(generator, "global struct control *control = &s->control;");
    write_lines(generator, &generator->draft->constants);
    for_each_member(member, pass) if (member->kind == IR_FOLD)
        write_line(generator, "%s %s = %s;", accumulator_type(member->operation),
                   member->target->name, identity_of(generator, member));
    if (pass->mode == HSP_PATIENT)
        write_resumption(generator);
    write_line(generator, "%s", "");
    write_lines(generator, &body);
    if (pass->mode == HSP_PATIENT)
        write_pause(generator);
    write_fold_results(generator, pass, "");
    write_line(generator, "}");
}

/* Walks */

static const char *walked_type(const struct pass *pass)
{
    return variable_is_input(pass->looping->product->index->along) ? "real" : "uint";
}

static void write_walk_functions(struct generator *generator, const struct pass *pass)
{
    const struct value *product = pass->looping->product;
    int number = pass->number;

    enter_member(generator, pass->looping);
    product->index->name = "j";
    product->index->entry = "entry";
    write_line(generator, "\nWALK_INLINE real term%d(struct walk%d *c, long i, long j, %s entry)",
               number, number, walked_type(pass));
    write_line(generator, "{");
    write_line(generator, "return %s;", emit_real(generator, product->operands[0]));
    write_line(generator, "}");

    generator->draft->product = product;
    write_line(generator, "\nWALK_INLINE void finish%d(struct walk%d *c, long i, real product)",
               number, number);
    write_line(generator, "{");
    write_element(generator, pass);
    write_line(generator, "}");
}

static void write_walk_context(struct generator *generator, const struct pass *pass)
{
    struct kernel_draft *draft = generator->draft;

    write_line(generator, "struct walk%d {", pass->number);
    write_line(generator, "global struct control *control;");
    write_lines(generator, &draft->fields);
    for (int i = 0; i < draft->parameters.count; i++) {
        const struct parameter *parameter = &draft->parameters.list[i];

        write_line(generator, "global %s%s *%s;", parameter->memory.is_written ? "" : "const ",
                   parameter->type, parameter->name);
        lines_add(generator, &draft->settings, ", %s", parameter->name);
    }
    for_each_member(member, pass)
    {
        if (member->kind != IR_FOLD)
            continue;
        write_line(generator, "%s %s;", accumulator_type(member->operation), member->target->name);
        lines_add(generator, &draft->settings, ", %s", identity_of(generator, member));
    }
    if (pass->looping->is_shared) {
        write_line(generator, "long first_row;");
        lines_add(generator, &draft->settings, ", first");
    }
    write_line(generator, "};");
}

static void emit_walk(struct generator *generator, const struct pass *pass)
{
    enum operation operation = pass->looping->product->operation;
    const char *row = pass->looping->is_shared ? "(c)->first_row + (i)" : "i";
    struct lines *out = generator->out, functions = {0};
    int number = pass->number;

    generator->out = &functions;
    write_walk_functions(generator, pass);
    generator->out = out;
    write_walk_context(generator, pass);
    write_lines(generator, &functions);

    write_line(generator,
               "\n#define WALK walk%d\n#define CONTEXT struct walk%d\n#define VALUE %s\n"
               "#define SUM real\n#define IDENTITY %s",
               number, number, walked_type(pass),
               real_literal(generator, operation_identity(operation)));
    write_line(generator, "#define TERM(c, i, j, entry) term%d(c, %s, j, entry)", number, row);
    write_line(generator, "#define COMBINE(a, b) %s",
               operation == DO_ADD ? "((a) + (b))" : TEXT("%s(a, b)", combiner_name(operation)));
    write_line(generator, "#define FINISH(c, i, product) finish%d(c, %s, product)", number, row);
    write_line(generator, "#include \"walk.cl\"\n");

    write_signature(generator, TEXT("kernel void pass%d", number),
                    "MATRIX_PARAMETERS, PASS_PARAMETERS");
    write_guard(generator, pass);
    write_line(generator, "struct walk%d c = {&s->control%s};", number,
               lines_text(&generator->draft->settings));
    write_line(generator, "walk%d(MATRIX, &c, room);", number);
    write_fold_results(generator, pass, "c.");
    write_line(generator, "}");
}

void emit_pass(struct generator *generator, const struct pass *pass)
{
    struct kernel_draft *draft = generator->draft;

    *draft = (struct kernel_draft){
        .pass = pass,
        .element = domain_of(pass)->rank == 1 ? "i" : "at",
        .prefix = pass->mode == HSP_WALK ? "c->" : "",
        .frame_count = pass->mode == HSP_PATIENT,
    };
    generator->local_count = 0;
    write_line(generator, "%s", "");
    if (pass->mode == HSP_WALK)
        emit_walk(generator, pass);
    else
        emit_looped(generator, pass);
}
