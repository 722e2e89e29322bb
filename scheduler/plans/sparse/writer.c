/* The generator's text, and the names of what a kernel uses. */
#include "scheduler/plans/sparse/generator.h"

#include "proto/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void append(struct generator *generator, struct lines *lines, const char *text,
                   size_t length)
{
    if (lines->length + length >= lines->room) {
        const char *old = lines_text(lines);

        lines->room = 2 * (lines->length + length + 128);
        lines->text = memcpy(context_allocate(generator->context, lines->room), old, lines->length);
    }
    memcpy(lines->text + lines->length, text, length);
    lines->length += length;
}

void lines_add(struct generator *generator, struct lines *lines, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const char *text = context_format_list(generator->context, format, arguments);
    va_end(arguments);
    append(generator, lines, text, strlen(text));
}

static bool is_label(const char *line)
{
    return strncmp(line, "case ", strlen("case ")) == 0 || strcmp(line, "pause:") == 0;
}

void write_line(struct generator *generator, const char *format, ...)
{
    static const char spaces[] = "                                                ";
    va_list arguments;

    va_start(arguments, format);
    const char *text = context_format_list(generator->context, format, arguments);
    va_end(arguments);

    size_t length = strlen(text);
    generator->indent -= text[0] == '}';
    if (length > 0 && text[0] != '\n') {
        int indent = generator->indent - is_label(text);

        append(generator, generator->out, spaces, MIN(4 * (size_t)indent, sizeof spaces - 1));
    }
    append(generator, generator->out, text, length);
    append(generator, generator->out, "\n", 1);
    generator->indent += length > 0 && text[length - 1] == '{';
}

void write_lines(struct generator *generator, const struct lines *lines)
{
    append(generator, generator->out, lines_text(lines), lines->length);
}

/* What parses holds nothing that could end a comment: only `fail` has free text. */
void write_source(struct generator *generator, struct place place)
{
    write_line(generator, "/* %d: %s */", place.line, context_quote(generator->context, place));
}

const char *new_local(struct generator *generator, const char *stem)
{
    return context_format(generator->context, "%s%d", stem ? stem : "v", ++generator->local_count);
}

const char *write_constant(struct generator *generator, const char *type, const char *stem,
                           const char *expression)
{
    const char *name = new_local(generator, stem);

    write_line(generator, "const %s %s = %s;", type, name, expression);
    return name;
}

const char *real_literal(struct generator *generator, double number)
{
    bool is_single = generator->plan.dtype == DTYPE_FLOAT32;
    double rounded = is_single ? (float)number : number;

    if (isinf(rounded))
        return rounded > 0 ? "INF" : "-INF";

    const char *text = context_format(generator->context, "%.*g", is_single ? 6 : 15, rounded);
    if ((is_single ? strtof(text, NULL) : strtod(text, NULL)) != rounded)
        text = context_format(generator->context, "%.*g", is_single ? 9 : 17, rounded);
    return context_format(generator->context, "%s%s%s", text, strpbrk(text, ".e") ? "" : ".0",
                          is_single ? "f" : "");
}

void write_signature(struct generator *generator, const char *head, const char *fixed)
{
    const struct parameters *parameters = &generator->draft->parameters;

    lines_add(generator, generator->out, "%s(%s", head, fixed);
    for (int i = 0; i < parameters->count; i++) {
        const struct parameter *parameter = &parameters->list[i];

        lines_add(generator, generator->out, ",\n%*sglobal %s%s *restrict %s",
                  (int)strlen(head) + 1, "", parameter->memory.is_written ? "" : "const ",
                  parameter->type, parameter->name);
    }
    write_line(generator, ")");
    write_line(generator, "{");
}

static const char *prefixed(struct generator *generator, const char *name)
{
    const char *prefix = generator->draft->prefix;

    return prefix[0] ? context_format(generator->context, "%s%s", prefix, name) : name;
}

static void declare_constant(struct generator *generator, const char *type, const char *name)
{
    struct kernel_draft *draft = generator->draft;

    lines_add(generator, &draft->constants, "    const %s %s = s->%s;\n", type, name, name);
    if (!draft->pass || draft->pass->mode != HSP_WALK)
        return;
    lines_add(generator, &draft->fields, "    %s %s;\n", type, name);
    lines_add(generator, &draft->settings, ", s->%s", name);
}

const char *use_scalar(struct generator *generator, struct variable *variable)
{
    if (variable->declared_in != generator->draft->pass)
        declare_constant(generator, "real", variable->name);
    variable->declared_in = generator->draft->pass;
    return prefixed(generator, variable->name);
}

const char *use_size(struct generator *generator, const struct size *size)
{
    if (size->literal >= 0)
        return context_format(generator->context, "%" PRId64 "L", size->literal);

    const char *name = ir_name(generator->ir, size->name);
    if (!generator->draft->has_size[size->number])
        declare_constant(generator, "long", name);
    generator->draft->has_size[size->number] = true;
    return prefixed(generator, name);
}

void use_parameter(struct generator *generator, const struct parameter *parameter)
{
    struct parameters *parameters = &generator->draft->parameters;

    for (int i = 0; i < parameters->count; i++) {
        struct hsp_memory *memory = &parameters->list[i].memory;

        if (memory->part == parameter->memory.part && memory->number == parameter->memory.number) {
            memory->is_written |= parameter->memory.is_written;
            return;
        }
    }
    if (parameters->count == HSP_KERNEL_ARRAYS) {
        context_advise(generator->context, "assign a part of it to a variable");
        context_fail(generator->context, generator->ir->place,
                     "this statement uses too many arrays: the limit is %d", HSP_KERNEL_ARRAYS);
    }
    parameters->list[parameters->count++] = *parameter;
}

const char *use_array(struct generator *generator, const struct variable *variable, bool is_written)
{
    use_parameter(
        generator,
        &(struct parameter){{HSP_BUFFER, variable->number, is_written}, "real", variable->name});
    return prefixed(generator, variable->name);
}

const char *use_part(struct generator *generator, const struct known_matrix *known,
                     enum hsp_part part)
{
    const struct matrix_form *form = &known->matrix.form;
    const char *word = part == HSP_STARTS                ? "starts"
                       : part == HSP_COLUMNS             ? "columns"
                       : form->holds_places              ? "places"
                       : form->format == FORMAT_DIAGONAL ? "diagonal"
                                                         : "values";
    struct parameter parameter = {
        .memory = {.part = part, .number = known->number},
        .type = part == HSP_VALUES && !form->holds_places ? "real" : "uint",
        .name = context_format(generator->context, "%s%s%d",
                               generator->ir->of_symbol[known->pattern->number]->name, word,
                               known->number),
    };

    use_parameter(generator, &parameter);
    return prefixed(generator, parameter.name);
}

static bool forms_equal(const struct matrix_form *a, const struct matrix_form *b)
{
    return a->format == b->format && a->partition == b->partition &&
           a->group_items == b->group_items && a->is_transposed == b->is_transposed &&
           a->holds_places == b->holds_places && a->first_row == b->first_row &&
           a->row_count == b->row_count;
}

const struct known_matrix *find_matrix(struct generator *generator, const struct symbol *pattern,
                                       struct matrix_form form)
{
    struct known_matrix *known = generator->matrices;

    for (; known; known = known->next)
        if (known->pattern == pattern && forms_equal(&known->matrix.form, &form))
            return known;

    known = NEW(generator->context, struct known_matrix, 1);
    known->matrix.form = form;
    known->matrix.form.dtype = generator->plan.dtype;
    known->matrix.operand = generator->ir->facts->operands[pattern->number];
    known->matrix.rows = ir_size(generator->ir, pattern->sizes[0]);
    known->matrix.columns = ir_size(generator->ir, pattern->sizes[1]);
    known->matrix.most_entries = ir_entries(generator->ir, pattern);
    text_append(known->matrix.name, sizeof known->matrix.name, "%s", pattern->name.word->text);
    known->pattern = pattern;
    known->number = generator->plan.matrix_count++;
    known->next = generator->matrices;
    return generator->matrices = known;
}

const struct known_matrix *find_rows(struct generator *generator, const struct index *index)
{
    return find_matrix(generator, index->along->pattern,
                       (struct matrix_form){
                           .format = FORMAT_CSR,
                           .is_transposed = index->is_transposed,
                           .holds_places = index->is_transposed && !variable_is_input(index->along),
                       });
}
