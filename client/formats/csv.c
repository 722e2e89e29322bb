#include "client/formats/csv.h"

#include "client/formats/census.h"
#include "client/formats/csv_layout.h"
#include "client/formats/csv_number.h"
#include "client/formats/element.h"
#include "client/formats/walk.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define QUOTED_BYTES 40 /* of a cell, in a message */

/* A cell that tells something about the notation. Its line is 0 if there is none. */
struct witness {
    int64_t line;
    char text[QUOTED_BYTES + 1];
};

struct table {
    struct input *input;
    struct table_layout layout;
    struct line line;
    int64_t row;     /* of the array */
    int64_t column;  /* of the file */
    int64_t columns; /* of the array */
    struct field field;
    struct cell_number number;

    /* What the survey finds. */
    struct witness only[NOTATION_COUNT]; /* a cell that only that notation reads */
    struct witness either;               /* one that they read differently, such as "1,234" */
    bool any_complex, any_point, any_comma, any_unmarked;
    struct {
        bool any_real;
        struct census census;
    } tallies[NOTATION_COUNT];

    /* What the last reading fills. */
    enum notation notation;
    const struct view *view;
    void *memory;
};

typedef bool cell_visitor(struct table *table, struct error *error);

#define line_fail(table, line, error, format, ...)                                          \
    error_set(error, ERROR_BAD_FILE, "%s:%" PRId64 ": " format, (table)->input->path, line, \
              __VA_ARGS__)

/* Names the current cell, before the rest of the message. */
#define cell_fail(table, error, format, ...)                                              \
    line_fail(table, (table)->line.number, error, "column %" PRId64 ": \"%.*s\" " format, \
              (table)->column + 1, (int)MIN((table)->field.length, QUOTED_BYTES),         \
              (table)->field.text, __VA_ARGS__)

static int64_t skipped_columns(const struct table *table)
{
    return table->layout.margin + (table->layout.labels != LABELS_NONE);
}

static bool fail_empty(const struct table *table, int64_t line, int64_t column, struct error *error)
{
    return line_fail(table, line, error,
                     "column %" PRId64 ": the cell is empty; write 0 or nan, or remove it",
                     column + 1);
}

static bool skip_cell(struct table *table, struct error *error)
{
    const struct field *field = &table->field;

    if (table->column < table->layout.margin)
        return fail_empty(table, table->layout.first_line, table->column, error);
    if (table->layout.labels == LABELS_TEXT && (number_fits(field) || number_is_damaged(field)))
        return cell_fail(table, error, "%s",
                         "may be a value, in a column that otherwise names the rows; to have the "
                         "column skipped, leave its header empty");
    return true;
}

/* A row such as "1,05" or "2,000" is more likely one number than two. */
static bool looks_like_a_split_number(const struct table *table, const struct splitter *splitter)
{
    const char *text = table->field.text;

    return splitter->separator == ',' && table->column == 1 && !splitter->rest &&
           skipped_columns(table) == 0 && text[0] == '0' && text[1] >= '0' && text[1] <= '9';
}

/* Sets `width` to the cells up to the last that is not empty. */
static bool read_row(struct table *table, cell_visitor *visit, int64_t *width, struct error *error)
{
    struct splitter splitter = {table->line.text, table->layout.separator};
    int64_t skipped = skipped_columns(table);

    *width = 0;
    for (table->column = 0; splitter_next(&splitter, &table->field); table->column++) {
        if (table->field.length == 0)
            continue;
        if (table->column > MAX(*width, skipped))
            return fail_empty(table, table->line.number, MAX(*width, skipped), error);
        if (looks_like_a_split_number(table, &splitter))
            return cell_fail(table, error, "%s",
                             "may continue the number before the comma; if so, make the file's "
                             "first line sep=; and otherwise remove the leading zero");
        if (!(table->column < skipped ? skip_cell : visit)(table, error))
            return false;
        *width = table->column + 1;
    }
    return true;
}

static bool check_width(struct table *table, int64_t width, struct error *error)
{
    int64_t skipped = skipped_columns(table);

    if (table->row == 0)
        table->columns = MAX(width - skipped, 1);
    if (width == table->columns + skipped)
        return true;
    if (width < table->columns + skipped && table->column > width)
        return fail_empty(table, table->line.number, width, error);
    return line_fail(table, table->line.number, error,
                     "this row has %" PRId64 " cell%s, but the first has %" PRId64 "%s", width,
                     width == 1 ? "" : "s", table->columns + skipped,
                     table->layout.separator == ',' && MIN(width, table->columns) == 1
                         ? "; for one column with decimal commas, make the file's first line sep=;"
                         : "");
}

static bool read_rows(struct table *table, cell_visitor *visit, struct error *error)
{
    int64_t blank_line = 0, width;

    for (table->row = 0; line_read(&table->line, table->input, error);) {
        if (table->line.number == 0)
            return table->row > 0 || input_fail(table->input, error, "the file holds no numbers");
        if (table->line.number < table->layout.first_line)
            continue;
        if (!read_row(table, visit, &width, error))
            return false;
        if (width == 0) {
            blank_line = blank_line ? blank_line : table->line.number;
            continue;
        }
        if (!check_width(table, width, error))
            return false;
        if (blank_line && table->columns == 1)
            return line_fail(table, blank_line, error, "%s",
                             "a blank line in a single column may be a missing value; write 0 or "
                             "nan, or remove it");
        table->row++;
    }
    return false;
}

/* The survey */

static void note_witness(const struct table *table, struct witness *witness)
{
    if (witness->line)
        return;
    witness->line = table->line.number;
    snprintf(witness->text, sizeof witness->text, "%.*s",
             (int)MIN(table->field.length, QUOTED_BYTES), table->field.text);
}

static void tally(struct table *table, enum notation notation)
{
    const struct cell_number *number = &table->number;
    long double integer;

    table->any_complex |= number->is_complex;
    if (number->real.form == DECIMAL_INTEGER && decimal_to_integer(&number->real, &integer))
        census_add(&table->tallies[notation].census, integer);
    else
        table->tallies[notation].any_real = true;
}

static bool fail_not_a_number(const struct table *table, struct error *error)
{
    const char *advice = number_advice(&table->field);

    if (!advice[0] && table->row == 0 && !number_is_damaged(&table->field))
        advice = "; start a line that is no data with #, and give a column of names a header";
    return cell_fail(table, error, "is not a number%s", advice);
}

static bool survey_cell(struct table *table, struct error *error)
{
    const struct field *field = &table->field;
    bool has_point = memchr(field->text, '.', field->length);
    bool has_comma = memchr(field->text, ',', field->length);
    bool has_mark = has_point || has_comma;
    bool fits[NOTATION_COUNT] = {number_read(field, NOTATION_POINT, &table->number)};

    if (fits[NOTATION_POINT])
        tally(table, NOTATION_POINT);
    if (fits[NOTATION_POINT] && table->only[NOTATION_POINT].line)
        return true;
    fits[NOTATION_COMMA] =
        has_mark ? number_read(field, NOTATION_COMMA, &table->number) : fits[NOTATION_POINT];
    if (fits[NOTATION_COMMA])
        tally(table, NOTATION_COMMA);
    if (!fits[NOTATION_POINT] && !fits[NOTATION_COMMA])
        return fail_not_a_number(table, error);
    table->any_point |= has_point;
    table->any_comma |= has_comma;
    table->any_unmarked |= !has_mark;
    if (fits[NOTATION_POINT] && fits[NOTATION_COMMA]) {
        if (has_mark)
            note_witness(table, &table->either);
        return true;
    }

    enum notation notation = fits[NOTATION_COMMA] ? NOTATION_COMMA : NOTATION_POINT;
    const struct witness *other = &table->only[!notation];
    note_witness(table, &table->only[notation]);
    return !other->line ||
           cell_fail(table, error, "and \"%s\" on line %" PRId64 " have different decimal marks",
                     other->text, other->line);
}

/* Where no cell settles it, only semicolons speak for a decimal comma, and nothing for groups. */
static bool choose_notation(struct table *table, struct error *error)
{
    const struct witness *either = &table->either;
    bool has_semicolons = table->layout.separator == ';';

    table->notation = table->only[NOTATION_COMMA].line ? NOTATION_COMMA : NOTATION_POINT;
    if (table->only[table->notation].line || !either->line)
        return true;
    if (table->any_comma ? table->any_point || !has_semicolons
                         : has_semicolons && table->any_unmarked)
        return line_fail(table, either->line, error,
                         "\"%s\" may have decimals or thousands; save the file without thousands "
                         "separators, or write this number with a fourth decimal",
                         either->text);
    table->notation = table->any_comma ? NOTATION_COMMA : NOTATION_POINT;
    return true;
}

static enum dtype choose_dtype(const struct table *table)
{
    const struct census *census = &table->tallies[table->notation].census;

    if (table->input->request->dtype)
        return *table->input->request->dtype;
    if (table->any_complex)
        return DTYPE_COMPLEX128;
    if (table->tallies[table->notation].any_real || !census_is_exact(census))
        return DTYPE_FLOAT64;
    return census_dtype(census);
}

/* The last reading */

static bool fail_changed(const struct table *table, struct error *error)
{
    return input_fail(table->input, error, "the file changed while it was read");
}

static bool store_cell(struct table *table, struct error *error)
{
    const struct cell_number *number = &table->number;
    const struct view *view = table->view;
    int64_t column = table->column - skipped_columns(table);
    long double real;
    long double imaginary = 0;

    if (table->row >= view->shape[0] || column >= view->shape[1] ||
        !number_read(&table->field, table->notation, &table->number))
        return fail_changed(table, error);
    if (!decimal_to_value(&number->real, view->dtype, &real) ||
        (number->is_complex && !decimal_to_value(&number->imaginary, view->dtype, &imaginary)) ||
        !element_set(view->dtype, table->memory, table->row * view->shape[1] + column,
                     element_complex(real, imaginary), error))
        return cell_fail(table, error, "does not fit %s", dtype_name(view->dtype));
    return true;
}

static bool fill(struct table *table, char usual, struct view *view, struct error *error)
{
    struct input *input = table->input;

    if (!input_start_text(input, error) || !input_mark(input, error) ||
        !layout_find(&table->layout, input, usual, error) || !input_rewind(input, 2, error) ||
        !read_rows(table, survey_cell, error) || !choose_notation(table, error) ||
        !input_rewind(input, 1, error))
        return false;

    const int64_t shape[] = {table->row, table->columns};
    if (!view_dense(view, choose_dtype(table), 2, shape, ORDER_C, error))
        return input_fail(input, error, "%s", error->message);
    if (!input_allocate(input, view, &table->memory, error) || !read_rows(table, store_cell, error))
        return false;
    return (table->row == shape[0] && table->columns == shape[1]) || fail_changed(table, error);
}

static bool read_table(struct input *input, char usual, struct view *view, struct error *error)
{
    struct table table = {.input = input, .view = view};
    bool was_read = fill(&table, usual, view, error);

    free(table.line.text);
    return was_read;
}

bool csv_read(struct input *input, struct view *view, struct error *error)
{
    return read_table(input, ',', view, error);
}

bool tsv_read(struct input *input, struct view *view, struct error *error)
{
    return read_table(input, '\t', view, error);
}

static void write_table(struct output *output, char separator, const struct view *view,
                        const void *memory)
{
    for (struct walk walk = walk_start(view, ORDER_C); output_goes_on(output, walk.remaining);
         walk_step(&walk)) {
        fputs(element_text(view->dtype, memory, walk.offset).text, output->stream);
        putc(walk.index[1] == view->shape[1] - 1 ? '\n' : separator, output->stream);
    }
}

void csv_write(struct output *output, const struct view *view, const void *memory)
{
    write_table(output, ',', view, memory);
}

void tsv_write(struct output *output, const struct view *view, const void *memory)
{
    write_table(output, '\t', view, memory);
}
