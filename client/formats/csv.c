#include "client/formats/csv.h"

#include "client/formats/census.h"
#include "client/formats/decimal.h"
#include "client/formats/element.h"
#include "client/formats/walk.h"

#include <inttypes.h>
#include <string.h>

struct cell {
    char text[DECIMAL_CHARACTERS + 1];
    bool is_complex;
    struct decimal real;
    struct decimal imaginary; /* if it is complex */
};

struct table {
    struct input *input;
    char separator;
    int64_t row; /* of the current cell */
    int64_t column;
    int64_t columns; /* of the first row */
    struct cell cell;

    /* What the first reading finds. */
    bool any_complex;
    bool any_real;
    struct census census;

    /* What the second reading fills. */
    const struct view *view;
    void *memory;
};

typedef bool cell_visitor(struct table *table, struct error *error);

#define cell_fail(table, error, format, ...)                                              \
    input_fail((table)->input, error, "column %" PRId64 ": " format, (table)->column + 1, \
               __VA_ARGS__)

static bool is_padding(const struct table *table, int c)
{
    return (c == ' ' || c == '\t') && c != table->separator;
}

static void skip_padding(struct table *table)
{
    while (is_padding(table, table->input->current))
        input_advance(table->input);
}

/* Collects characters up to `stop` or the end of the line, without the padding around them. */
static bool read_until(struct table *table, char stop, struct error *error)
{
    struct input *input = table->input;
    char *text = table->cell.text;
    size_t length = 0;

    skip_padding(table);
    for (; input->current != stop && !input_at_line_end(input); input_advance(input)) {
        if (input->current == '\0')
            return cell_fail(table, error, "%s", "a zero byte; this is not UTF-8 text");
        if (length < DECIMAL_CHARACTERS)
            text[length++] = (char)input->current;
        else if (!is_padding(table, input->current))
            return cell_fail(table, error, "\"%.40s...\" is longer than %d characters", text,
                             DECIMAL_CHARACTERS);
    }
    while (length > 0 && is_padding(table, text[length - 1]))
        length--;
    text[length] = '\0';
    return true;
}

/* Leaves the input at the separator or the end of the line. */
static bool read_cell_text(struct table *table, struct error *error)
{
    struct input *input = table->input;

    skip_padding(table);
    if (input->current != '"')
        return read_until(table, table->separator, error);

    input_advance(input);
    if (!read_until(table, '"', error))
        return false;
    if (input->current != '"')
        return cell_fail(table, error, "the quote before %.40s is not closed on its line",
                         table->cell.text);
    input_advance(input);
    skip_padding(table);
    if (input->current != table->separator && !input_at_line_end(input))
        return cell_fail(table, error, "expected a %s after \"%.40s\"",
                         table->separator == ',' ? "comma" : "tab", table->cell.text);
    return true;
}

static bool is_imaginary_unit(char c)
{
    return c == 'j' || c == 'i' || c == 'J' || c == 'I';
}

/* Reads "1", "2j" or "1+2j", and returns where that ends, or NULL. */
static const char *scan_number(const char *text, struct cell *cell)
{
    const char *end = decimal_scan(text, &cell->real);

    cell->is_complex = end && (is_imaginary_unit(*end) || *end == '+' || *end == '-');
    if (!cell->is_complex)
        return end;
    if (is_imaginary_unit(*end)) {
        decimal_scan("0", &cell->real);
        end = text;
    } else if (end[0] == '+' && end[1] == '-') {
        end++; /* as older versions of numpy.savetxt write */
    }
    end = decimal_scan(end, &cell->imaginary);
    return end && is_imaginary_unit(*end) ? end + 1 : NULL;
}

/* Only complex numbers may have parentheses: in accounts, "(5)" is negative. */
static bool scan_cell(struct cell *cell)
{
    bool enclosed = cell->text[0] == '(';
    const char *end = scan_number(cell->text + enclosed, cell);

    if (!end)
        return false;
    return enclosed ? cell->is_complex && strcmp(end, ")") == 0 : *end == '\0';
}

static bool is_ascii(const char *text)
{
    while (*text && (unsigned char)*text < 0x80)
        text++;
    return *text == '\0';
}

/* The likeliest remedy for a cell that is not a number. */
static const char *advice(const struct table *table)
{
    const char *text = table->cell.text;
    struct decimal decimal;
    const char *end = decimal_scan(text, &decimal);

    if (!is_ascii(text))
        return "; only ASCII digits, signs and spaces are read";
    if (!end)
        return table->row == 0 ? "; a table has no header, labels or other text" : "";
    if (*end == '\t')
        return "; a file with tabs between cells must be named .tsv";
    if (strpbrk(text, ";| ") || (*end == ',' && table->separator == '\t'))
        return table->separator == ','
                   ? "; use commas between cells, a decimal point, and no thousands separator"
                   : "; use tabs between cells, a decimal point, and no thousands separator";
    return strchr(text, ',') ? "; use a decimal point, and no thousands separator" : "";
}

/* A row such as "1,05" or "2,000" is more likely one number than two. */
static bool looks_like_a_split_number(const struct table *table)
{
    const char *text = table->cell.text;

    return table->separator == ',' && table->column == 1 && input_at_line_end(table->input) &&
           text[0] == '0' && text[1] >= '0' && text[1] <= '9';
}

static bool read_cell(struct table *table, struct error *error)
{
    if (!read_cell_text(table, error))
        return false;
    if (table->cell.text[0] == '\0')
        return cell_fail(table, error, "%s", "the cell is empty; write 0 or nan, or remove it");
    if (looks_like_a_split_number(table))
        return cell_fail(
            table, error,
            "\"%.40s\" may continue the number before the comma; use a decimal point, and no "
            "thousands separator or leading zero",
            table->cell.text);
    if (!scan_cell(&table->cell))
        return cell_fail(table, error, "\"%.40s\" is not a number%s", table->cell.text,
                         advice(table));
    return true;
}

static bool read_row(struct table *table, cell_visitor *visit, struct error *error)
{
    struct input *input = table->input;

    for (table->column = 0;; input_advance(input)) {
        if (!read_cell(table, error) || !visit(table, error))
            return false;
        table->column++;
        if (input_at_line_end(input))
            break;
    }
    if (table->row == 0)
        table->columns = table->column;
    if (table->column != table->columns)
        return input_fail(input, error,
                          "this row has %" PRId64 " cell%s, but the first has %" PRId64,
                          table->column, table->column == 1 ? "" : "s", table->columns);
    table->row++;
    return true;
}

/* The space tells a comment of numpy.savetxt from a spreadsheet's "#N/A". */
static bool at_comment(struct input *input)
{
    return input->current == '#' && input_peek(input) == ' ';
}

static bool read_rows(struct table *table, cell_visitor *visit, struct error *error)
{
    struct input *input = table->input;
    int64_t blank_line = 0;

    for (table->row = 0; input->current != EOF; input_skip_line(input)) {
        skip_padding(table);
        if (input_at_line_end(input)) {
            blank_line = blank_line ? blank_line : input->line;
        } else if (!at_comment(input)) {
            if (!read_row(table, visit, error))
                return false;
            if (blank_line && table->columns == 1)
                return error_set(error, ERROR_BAD_FILE,
                                 "%s:%" PRId64 ": a blank line in a single column may be a missing "
                                 "value; write 0 or nan, or remove it",
                                 input->path, blank_line);
        }
    }
    return table->row > 0 || input_fail(input, error, "the file holds no numbers");
}

static bool survey_cell(struct table *table, struct error *error)
{
    const struct cell *cell = &table->cell;
    long double integer;

    (void)error;
    table->any_complex |= cell->is_complex;
    if (cell->real.form == DECIMAL_INTEGER && decimal_to_integer(&cell->real, &integer))
        census_add(&table->census, integer);
    else
        table->any_real = true;
    return true;
}

static enum dtype choose_dtype(const struct table *table)
{
    if (table->input->request->dtype)
        return *table->input->request->dtype;
    if (table->any_complex)
        return DTYPE_COMPLEX128;
    if (table->any_real || !census_is_exact(&table->census))
        return DTYPE_FLOAT64;
    return census_dtype(&table->census);
}

static bool fail_changed(const struct table *table, struct error *error)
{
    return input_fail(table->input, error, "the file changed while it was read");
}

static bool store_cell(struct table *table, struct error *error)
{
    const struct cell *cell = &table->cell;
    const struct view *view = table->view;
    long double real;
    long double imaginary = 0;

    if (table->row >= view->shape[0] || table->column >= view->shape[1])
        return fail_changed(table, error);
    if (!decimal_to_value(&cell->real, view->dtype, &real) ||
        (cell->is_complex && !decimal_to_value(&cell->imaginary, view->dtype, &imaginary)) ||
        !element_set(view->dtype, table->memory, table->row * view->shape[1] + table->column,
                     element_complex(real, imaginary), error))
        return cell_fail(table, error, "%.60s does not fit %s", cell->text,
                         dtype_name(view->dtype));
    return true;
}

static bool read_table(struct input *input, char separator, struct view *view, struct error *error)
{
    struct table table = {.input = input, .separator = separator, .view = view};

    if (!input_start_text(input, error) || !input_mark(input, error) ||
        !read_rows(&table, survey_cell, error) || !input_rewind(input, error))
        return false;

    const int64_t shape[] = {table.row, table.columns};
    if (!view_dense(view, choose_dtype(&table), 2, shape, ORDER_C, error))
        return input_fail(input, error, "%s", error->message);
    if (!input_allocate(input, view, &table.memory, error) || !read_rows(&table, store_cell, error))
        return false;
    return (table.row == shape[0] && table.columns == shape[1]) || fail_changed(&table, error);
}

bool csv_read(struct input *input, struct view *view, struct error *error)
{
    return read_table(input, ',', view, error);
}

bool tsv_read(struct input *input, struct view *view, struct error *error)
{
    return read_table(input, '\t', view, error);
}

static void write_table(FILE *stream, char separator, const struct view *view, const void *memory)
{
    for (struct walk walk = walk_start(view, ORDER_C); walk.remaining > 0 && !ferror(stream);
         walk_step(&walk)) {
        fputs(element_text(view->dtype, memory, walk.offset).text, stream);
        putc(walk.index[1] == view->shape[1] - 1 ? '\n' : separator, stream);
    }
}

void csv_write(FILE *stream, const struct view *view, const void *memory)
{
    write_table(stream, ',', view, memory);
}

void tsv_write(FILE *stream, const struct view *view, const void *memory)
{
    write_table(stream, '\t', view, memory);
}
