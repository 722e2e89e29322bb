#include "client/formats/csv_layout.h"

#include "client/formats/csv_number.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define SAMPLE_LINES 128
#define SAMPLE_BYTES MIB
#define FEWEST_LINES 8 /* however long they are */

/* What a line holds, under some separator. */
struct shape {
    int64_t margin; /* empty cells before the first that is not */
    int64_t width;  /* cells up to the last that is not empty */
    int64_t numbers, damaged, gaps;
    int64_t names;      /* numbers in quotes that they do not need, as R writes names */
    struct field first; /* past the margin */
    bool starts_with_number;
};

struct sample {
    const char *path;
    struct line lines[SAMPLE_LINES];
    struct shape shapes[SAMPLE_LINES];
    int count;
    char separator;
    int first; /* the first line of numbers, or `count` */
};

#define line_fail(sample, index, error, format, ...)                            \
    error_set(error, ERROR_BAD_FILE, "%s:%" PRId64 ": " format, (sample)->path, \
              (sample)->lines[index].number, __VA_ARGS__)

static struct shape shape_of(const char *text, char separator)
{
    struct splitter splitter = {text, separator};
    struct shape shape = {0};
    struct field field;

    for (int64_t column = 0; splitter_next(&splitter, &field); column++) {
        if (field.length == 0)
            continue;

        bool is_number = number_fits(&field);
        if (shape.width == 0)
            shape = (struct shape){column, column, .first = field, .starts_with_number = is_number};
        shape.gaps += column - shape.width;
        shape.width = column + 1;
        shape.numbers += is_number;
        shape.names +=
            is_number && field.is_quoted && strspn(field.text, "-.0123456789") >= field.length;
        shape.damaged += !is_number && number_is_damaged(&field);
    }
    return shape;
}

static int64_t cells_of(const struct shape *shape)
{
    return shape->width - shape->margin - shape->gaps;
}

static bool is_blank(const struct shape *shape)
{
    return shape->width == 0;
}

static bool is_numeric(const struct shape *shape)
{
    return !is_blank(shape) && shape->numbers == cells_of(shape);
}

static bool is_labelled(const struct shape *shape)
{
    return !shape->starts_with_number && shape->numbers > 0 &&
           shape->numbers == cells_of(shape) - 1;
}

static bool is_text(const struct shape *shape)
{
    return shape->numbers == 0 && shape->damaged < cells_of(shape);
}

static bool read_sample(struct sample *sample, struct input *input, struct error *error)
{
    int64_t start = input->position;

    while (sample->count < SAMPLE_LINES &&
           (sample->count < FEWEST_LINES || input->position - start < (int64_t)SAMPLE_BYTES)) {
        struct line *line = &sample->lines[sample->count];

        if (!line_read(line, input, error))
            return false;
        if (line->number == 0)
            break;

        /* One blank line says as much as many. */
        sample->count += line->text[0] || (sample->count > 0 && line[-1].text[0]);
    }
    return true;
}

/* Splits the lines, and tells how well that went. */
static int try_separator(struct sample *sample, char separator)
{
    int score = 0;

    sample->separator = separator;
    for (int i = 0; i < sample->count; i++) {
        const struct shape *shape = &sample->shapes[i];

        sample->shapes[i] = shape_of(sample->lines[i].text, separator);
        score += is_numeric(shape) ? 2 * SAMPLE_LINES : is_labelled(shape) && shape->width > 1;
    }
    return score;
}

/* What Excel's first line "sep=;" states, or 0. */
static char stated_separator(const struct sample *sample)
{
    const char *text = sample->count > 0 ? sample->lines[0].text : "";

    text += *text == '"';
    return (char)(strncmp(text, "sep=", 4) == 0 && strchr(",;|\t ", text[4]) ? text[4] : 0);
}

static void choose_separator(struct sample *sample, char usual)
{
    char best = stated_separator(sample);

    if (!best) {
        int best_score = try_separator(sample, best = usual);

        for (const char *other = ";\t,| "; *other; other++) {
            int score = *other == usual ? 0 : try_separator(sample, *other);

            if (score > best_score) {
                best_score = score;
                best = *other;
            }
        }
    }
    try_separator(sample, best);
}

static int find_line(const struct sample *sample, int from, bool (*matches)(const struct shape *))
{
    while (from < sample->count && !matches(&sample->shapes[from]))
        from++;
    return from;
}

/* Whether a line's cells are written as 0, 1, 2 and so on, from `start`. */
static bool counts_across(const struct sample *sample, int index, int64_t start)
{
    struct splitter splitter = {sample->lines[index].text, sample->separator};
    struct field field;
    char expected[24];

    while (splitter_next(&splitter, &field)) {
        snprintf(expected, sizeof expected, "%" PRId64, start);
        if (field.length > 0 && !text_equals(field.text, field.length, expected))
            return false;
        start += field.length > 0;
    }
    return true;
}

/* The same for the first cells of the lines from `index` on. */
static bool counts_down(const struct sample *sample, int index, int64_t start)
{
    char expected[24];

    for (int i = index; i < sample->count; i++) {
        const struct shape *shape = &sample->shapes[i];

        snprintf(expected, sizeof expected, "%" PRId64, start);
        if (!is_blank(shape) && !text_equals(shape->first.text, shape->first.length, expected))
            return false;
        start += !is_blank(shape);
    }
    return true;
}

/* Whether a row's first number, and no other, is in quotes. */
static bool starts_with_name(const struct shape *shape)
{
    return shape->names == 1 && shape->numbers > 1 && shape->first.is_quoted;
}

/* Numbers beside an empty corner, above rows that start with a name or, as in pandas, 0, 1, 2. */
static bool is_numbered_header(const struct sample *sample, int index)
{
    const struct shape *shape = &sample->shapes[index];

    return index + 1 < sample->count && shape->margin == 1 && shape[1].margin == 0 &&
           shape[1].width == shape->width &&
           ((is_labelled(&shape[1]) && shape[1].damaged == 0) ||
            (shape->names == shape->numbers && starts_with_name(&shape[1])) ||
            (counts_across(sample, index, 0) &&
             (!shape[1].starts_with_number || counts_down(sample, index + 1, 0))));
}

/* The widest line of text in the block that is nearest above the numbers, or -1. */
static int find_header(const struct sample *sample)
{
    const struct shape *shapes = sample->shapes;
    int i = sample->first - 1, header = -1;

    while (i >= 0 && is_blank(&shapes[i]))
        i--;
    for (; i >= (stated_separator(sample) != 0) && is_text(&shapes[i]); i--)
        if (header < 0 || shapes[i].width > shapes[header].width ||
            (shapes[i].width == shapes[header].width && shapes[i].margin < shapes[header].margin))
            header = i;
    return header;
}

static bool touches_numbers(const struct sample *sample, int index)
{
    return find_line(sample, index, is_blank) > sample->first;
}

/* The first line above the numbers that may be a faulty row of them, or else their own first. */
static int find_suspect(const struct sample *sample)
{
    int64_t width = sample->shapes[sample->first].width;
    int suspect = sample->first;

    for (int i = sample->first - 1; i >= 0; i--) {
        const struct shape *shape = &sample->shapes[i];

        if (is_text(shape) && shape->width > 1 && shape->width + 1 >= width)
            break;
        if (!is_blank(shape) && !is_text(shape) &&
            (shape->width == width || (shape->numbers > 0 && touches_numbers(sample, i))))
            suspect = i;
        if (width == 1 && strcmp(sample->lines[i].text, "\"\"") == 0) /* a lone cell left empty */
            suspect = i;
    }
    return suspect;
}

static bool read_header(const struct sample *sample, int index, struct table_layout *layout,
                        struct error *error)
{
    const struct shape *header = &sample->shapes[index], *row = &sample->shapes[sample->first];
    bool has_names = !row->starts_with_number;

    if (header->width == row->width) {
        layout->labels = header->margin == row->margin + 1 ? LABELS_ANY
                         : has_names                       ? LABELS_TEXT
                                                           : LABELS_NONE;
        return true;
    }
    if (!touches_numbers(sample, index))
        return true;

    /* R's write.table has no cell above the rows' names. Or this is a title. */
    bool is_counted = counts_down(sample, sample->first, 1) && sample->count > sample->first + 1;
    if (header->width + 1 == row->width &&
        (has_names ? header->width > 1 || header->first.is_quoted
                   : is_counted && (header->width > 1 || row->first.is_quoted))) {
        layout->labels = LABELS_ANY;
        return true;
    }
    if (cells_of(header) == 1 || sample->separator == ' ')
        return true;
    return line_fail(sample, index, error,
                     "the header has %" PRId64 " cells, but the row below has %" PRId64
                     "%s; if it is a title, start it with #",
                     header->width, row->width,
                     sample->separator == ',' && row->width > header->width
                         ? " (numbers with commas need quotes, or semicolons between them)"
                         : "");
}

/* Whether every row is like "1,5": two cells, or one number with a decimal comma. */
static bool are_all_pairs(const struct sample *sample)
{
    for (int i = sample->first; i < sample->count; i++) {
        const char *text = sample->lines[i].text + (sample->lines[i].text[0] == '-');
        const char *comma = text + strspn(text, "0123456789");

        if (*text && (*comma != ',' || comma[1 + strspn(comma + 1, "0123456789")]))
            return false;
    }
    return sample->separator == ',' && !stated_separator(sample);
}

/* Whether the first row is "0,1,2", and nothing below it is written as a whole number. */
static bool may_be_numbered(const struct sample *sample)
{
    int64_t width = sample->shapes[sample->first].width;
    int below = sample->count - sample->first - 1;

    if (width < 2 || below < (width == 2 ? 3 : 1) || !counts_across(sample, sample->first, 0))
        return false;
    for (int i = sample->first + 1; i < sample->count; i++) {
        struct splitter splitter = {sample->lines[i].text, sample->separator};
        struct field field;

        while (splitter_next(&splitter, &field))
            if (field.length > 0 && strspn(field.text, "+-0123456789") >= field.length)
                return false;
    }
    return find_line(sample, sample->first + 1, is_numeric) < sample->count;
}

/* Whether quotes set the first row or the first column apart from all other numbers. */
static bool may_have_names(const struct sample *sample)
{
    const struct shape *top = &sample->shapes[sample->first];
    bool is_row = top->names == top->numbers, is_column = starts_with_name(top);
    int below = 0;

    for (const struct shape *shape = top + 1; shape < sample->shapes + sample->count; shape++) {
        below += !is_blank(shape);
        is_row &= shape->names == 0;
        is_column &= is_blank(shape) || starts_with_name(shape);
    }
    return below > 0 && (is_row || is_column);
}

static bool check_plain(const struct sample *sample, int header, struct error *error)
{
    if (header < 0 && may_have_names(sample))
        return line_fail(sample, sample->first, error,
                         "the numbers in quotes in %.40s may be names, as R writes them; remove "
                         "them, or their quotes if they are data",
                         sample->lines[sample->first].text);
    if (header >= 0 && sample->shapes[header].width == 1 && touches_numbers(sample, header) &&
        are_all_pairs(sample))
        return line_fail(sample, sample->first, error,
                         "under one name, \"%.40s\" may be two cells or have a decimal comma; make "
                         "the file's first line sep=, for two columns or sep=; for one",
                         sample->lines[sample->first].text);
    if (header < 0 && may_be_numbered(sample))
        return line_fail(sample, sample->first, error,
                         "\"%.40s\" may be a header that numbers the columns, as pandas writes; "
                         "remove it, or write 0.0 if it is data",
                         sample->lines[sample->first].text);
    return true;
}

static bool has_more_than_text(const struct shape *shape)
{
    return !is_blank(shape) && !is_text(shape);
}

static bool has_later_heading(const struct sample *sample)
{
    int blank = find_line(sample, sample->first, is_blank);

    return find_line(sample, blank, is_text) < sample->count;
}

/* Rows that start with a name are known by their header, so details above that do not count. */
static int find_labelled(struct sample *sample)
{
    for (sample->first = 0;
         (sample->first = find_line(sample, sample->first, is_labelled)) < sample->count;
         sample->first++) {
        int header = find_header(sample);
        const struct shape *row = &sample->shapes[sample->first];

        if (header >= 0 && sample->shapes[header].width + 1 >= row->width &&
            !has_later_heading(sample))
            break;
    }
    return sample->first;
}

static bool judge(struct sample *sample, struct table_layout *layout, struct error *error)
{
    *layout = (struct table_layout){.separator = sample->separator, .first_line = INT64_MAX};
    sample->first = find_line(sample, 0, is_numeric);
    if (sample->first < sample->count && is_numbered_header(sample, sample->first)) {
        layout->first_line = sample->lines[sample->first + 1].number;
        layout->labels = LABELS_ANY;
        return true;
    }
    if (sample->first == sample->count && find_labelled(sample) == sample->count) {
        int faulty = find_line(sample, 0, has_more_than_text);

        if (faulty < sample->count)
            layout->first_line = sample->lines[faulty].number;
        else if (sample->count == SAMPLE_LINES)
            layout->first_line = sample->lines[SAMPLE_LINES - 1].number;
        return true;
    }

    int suspect = find_suspect(sample), header = find_header(sample);
    layout->first_line = sample->lines[suspect].number;
    if (suspect != sample->first)
        return true;
    layout->margin = sample->shapes[suspect].margin;
    if (header >= 0 && sample->shapes[header].margin < layout->margin &&
        sample->shapes[header].width == sample->shapes[suspect].width)
        layout->margin = sample->shapes[header].margin;
    return (header < 0 || read_header(sample, header, layout, error)) &&
           (layout->labels != LABELS_NONE || check_plain(sample, header, error));
}

bool layout_find(struct table_layout *layout, struct input *input, char usual, struct error *error)
{
    struct sample sample = {.path = input->path};
    bool found = read_sample(&sample, input, error);

    if (found) {
        choose_separator(&sample, usual);
        found = judge(&sample, layout, error);
    }
    for (int i = 0; i < SAMPLE_LINES; i++)
        free(sample.lines[i].text);
    return found;
}
