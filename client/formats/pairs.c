#include "client/formats/pairs.h"

#include "client/formats/array_file.h"
#include "client/formats/element.h"
#include "client/formats/npy.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define SHOWN_BYTES 100
#define SHOWN_CELLS 10
#define SPREADSHEET_DIGITS 15
#define MOST_PADDING GIB /* that fixed records may add to text */

enum pairs_style { PAIRS_TSV, PAIRS_CSV, PAIRS_SHOWN };

struct row {
    FILE *stream;
    enum pairs_style style;
    int64_t cells;
};

static int64_t offset_at(const struct pairs_array *offsets, int64_t index)
{
    int64_t offset;

    if (!offsets->is_given)
        return index;
    memcpy(&offset,
           offsets->memory +
               (offsets->view.offset + index * offsets->view.strides[0]) * sizeof offset,
           sizeof offset);
    return offset;
}

static int64_t count_of(const struct pairs_array *items, const struct pairs_array *offsets)
{
    return offsets->is_given ? offsets->view.shape[0] - 1 : items->view.shape[0];
}

static bool check_offsets(const struct pairs_array *offsets, int64_t most)
{
    if (!offsets->is_given)
        return true;
    if (offsets->view.dtype != DTYPE_INT64 || offsets->view.rank != 1 || offsets->view.shape[0] < 1)
        return false;
    for (int64_t i = 0, previous = 0; i < offsets->view.shape[0]; i++) {
        int64_t offset = offset_at(offsets, i);

        if (offset < previous || offset > most)
            return false;
        previous = offset;
    }
    return true;
}

static bool check_items(const struct pairs_array *items, const struct pairs_array *offsets)
{
    const struct view *view = &items->view;

    return items->is_given && view->rank >= 1 && view_is_dense(view, ORDER_C) &&
           (!offsets->is_given || (view->dtype == DTYPE_UINT8 && view->rank == 1)) &&
           check_offsets(offsets, view->shape[0]);
}

int64_t pairs_count(const struct pairs *pairs)
{
    return count_of(&pairs->keys, &pairs->key_offsets);
}

bool pairs_check(const struct pairs *pairs, struct error *error)
{
    const struct pairs_array *groups = &pairs->group_offsets;
    bool fits = check_items(&pairs->keys, &pairs->key_offsets);

    if (fits && pairs->values.is_given)
        fits = check_items(&pairs->values, &pairs->value_offsets) &&
               check_offsets(groups, count_of(&pairs->values, &pairs->value_offsets)) &&
               pairs_count(pairs) ==
                   count_of(&pairs->values, groups->is_given ? groups : &pairs->value_offsets);
    return fits || error_set(error, ERROR_BAD_MESSAGE,
                             "the result's keys, values and offsets do not fit together");
}

/* Cells */

static bool begin_cell(struct row *row)
{
    if (row->style == PAIRS_SHOWN && row->cells >= SHOWN_CELLS) {
        if (row->cells++ == SHOWN_CELLS)
            fputs("  ...", row->stream);
        return false;
    }
    if (row->style == PAIRS_SHOWN)
        fputs("  ", row->stream);
    else if (row->cells > 0)
        putc_unlocked(row->style == PAIRS_CSV ? ',' : '\t', row->stream);
    row->cells++;
    return true;
}

static void write_tabbed(FILE *stream, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        const char *escape = text[i] == '\t'   ? "\\t"
                             : text[i] == '\n' ? "\\n"
                             : text[i] == '\r' ? "\\r"
                                               : NULL;
        if (escape)
            fputs(escape, stream);
        else
            putc_unlocked(text[i], stream);
    }
}

static bool is_among(char c, const char *set)
{
    return c && strchr(set, c);
}

static bool is_letter(char c)
{
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static bool spells(const char *text, size_t length, const char *word)
{
    return length == strlen(word) && strncasecmp(text, word, length) == 0;
}

/* Letters that a number, a date or a time can have. */
static bool goes_with_digits(const char *letters, size_t length)
{
    static const char *const marks[] = {"e", "t", "am", "pm"};
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    bool goes = false;

    for (size_t i = 0; i < COUNT_OF(marks); i++)
        goes |= spells(letters, length, marks[i]);
    for (size_t i = 0; i < COUNT_OF(months); i++)
        goes |= length >= 3 && strncasecmp(letters, months[i], length) == 0;
    return goes;
}

/* Such as "007", "1e5", "(3)" and "SEPT2", but not "42", which looks the same as a number. */
static bool would_be_reworded(const char *text, size_t length)
{
    size_t digits = 0;

    for (size_t i = 0; i < length; i++)
        digits += text[i] >= '0' && text[i] <= '9';
    if (digits == 0)
        return spells(text, length, "true") || spells(text, length, "false");
    if (digits == length)
        return digits > SPREADSHEET_DIGITS || (length > 1 && text[0] == '0');
    for (size_t begin = 0, end; begin < length; begin = end + 1) {
        for (end = begin; end < length && is_letter(text[end]);)
            end++;
        if (end > begin && !goes_with_digits(text + begin, end - begin))
            return false;
    }
    return true;
}

/* A text's own apostrophe gets another, so that removing one always gives the text back. */
static bool needs_guard(const char *text, size_t length)
{
    size_t spaces = 0;

    while (spaces < length && text[spaces] == ' ')
        spaces++;
    return spaces < length && (is_among(text[spaces], "=+-@#'\t\r\n") ||
                               would_be_reworded(text + spaces, length - spaces));
}

static void write_quoted(FILE *stream, const char *text, size_t length)
{
    bool is_guarded = needs_guard(text, length);
    bool is_quoted = length == 0;

    /* In much of the world, a spreadsheet also splits at semicolons. */
    for (size_t i = 0; i < length && !is_quoted; i++)
        is_quoted = is_among(text[i], ",;\"\t\r\n");
    if (is_quoted)
        putc_unlocked('"', stream);
    if (is_guarded)
        putc_unlocked('\'', stream);
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '"')
            putc_unlocked('"', stream);
        putc_unlocked(text[i], stream);
    }
    if (is_quoted)
        putc_unlocked('"', stream);
}

static void write_shown(FILE *stream, const char *text, size_t length)
{
    char shown[SHOWN_BYTES + 1] = "";

    for (size_t i = 0; i < MIN(length, SHOWN_BYTES); i++)
        shown[i] = (char)(text[i] ? text[i] : '?');
    text_sanitize(shown);
    fprintf(stream, "%s%s", shown, length > SHOWN_BYTES ? "..." : "");
}

/* Counts are most of what is written, and printf would take most of the time. */
static void write_number(FILE *stream, enum dtype dtype, const char *memory, int64_t index)
{
    char digits[24], *start = digits + sizeof digits;
    uint64_t value = 0;

    if (dtype_kind(dtype) != KIND_UINT) {
        fputs(element_text(dtype, memory, index).text, stream);
        return;
    }
    memcpy(&value, memory + index * (int64_t)dtype_size(dtype), dtype_size(dtype));
    do
        *--start = (char)('0' + value % 10);
    while ((value /= 10) > 0);
    fwrite_unlocked(start, 1, digits + sizeof digits - start, stream);
}

static void write_item(struct row *row, const struct pairs_array *items,
                       const struct pairs_array *offsets, int64_t index)
{
    static void (*const writers[])(FILE *, const char *, size_t) = {
        [PAIRS_TSV] = write_tabbed, [PAIRS_CSV] = write_quoted, [PAIRS_SHOWN] = write_shown};
    const struct view *view = &items->view;

    if (offsets->is_given) {
        int64_t start = offset_at(offsets, index), length = offset_at(offsets, index + 1) - start;

        if (begin_cell(row))
            writers[row->style](row->stream, length ? items->memory + view->offset + start : "",
                                length);
        return;
    }

    int64_t width = view_count(view) / view->shape[0];
    for (int64_t i = 0; i < width && begin_cell(row); i++)
        write_number(row->stream, view->dtype, items->memory, view->offset + index * width + i);
}

static void write_line(FILE *stream, const struct pairs *pairs, int64_t key, enum pairs_style style)
{
    struct row row = {stream, style, 0};

    write_item(&row, &pairs->keys, &pairs->key_offsets, key);
    if (pairs->values.is_given)
        for (int64_t i = offset_at(&pairs->group_offsets, key);
             i < offset_at(&pairs->group_offsets, key + 1); i++)
            write_item(&row, &pairs->values, &pairs->value_offsets, i);
    putc_unlocked('\n', stream);
}

void pairs_show(FILE *stream, const struct pairs *pairs, int64_t key)
{
    write_line(stream, pairs, key, PAIRS_SHOWN);
}

/* Records */

/* One field of a record. Text is padded with zeros to the longest, as NumPy does. */
struct field {
    const char *name;
    const struct pairs_array *items, *offsets;
    int64_t size;
};

static struct field field_of(const char *name, const struct pairs_array *items,
                             const struct pairs_array *offsets)
{
    struct field field = {name, items, offsets, (int64_t)dtype_size(items->view.dtype)};

    for (int i = 1; i < items->view.rank; i++)
        field.size *= items->view.shape[i];
    for (int64_t i = 0; offsets->is_given && i < count_of(items, offsets); i++)
        field.size = MAX(field.size, offset_at(offsets, i + 1) - offset_at(offsets, i));
    return field;
}

static void describe_field(char *text, size_t size, const struct field *field)
{
    enum dtype dtype = field->items->view.dtype;
    int64_t width = field->size / (int64_t)dtype_size(dtype);

    if (field->offsets->is_given)
        text_append(text, size, "('%s', '|S%" PRId64 "'), ", field->name, field->size);
    else if (field->items->view.rank == 1)
        text_append(text, size, "('%s', '<%c%zu'), ", field->name, dtype_kind(dtype),
                    dtype_size(dtype));
    else
        text_append(text, size, "('%s', '<%c%zu', (%" PRId64 ",)), ", field->name,
                    dtype_kind(dtype), dtype_size(dtype), width);
}

static void write_field(FILE *stream, const struct field *field, int64_t index)
{
    const struct view *view = &field->items->view;
    int64_t unit = field->offsets->is_given ? 1 : field->size;
    int64_t start = unit * offset_at(field->offsets, index);
    int64_t length = unit * offset_at(field->offsets, index + 1) - start;

    if (length > 0)
        fwrite_unlocked(field->items->memory + view->offset * dtype_size(view->dtype) + start, 1,
                        length, stream);
    for (; length < field->size; length++)
        putc_unlocked('\0', stream);
}

static bool write_records(struct output *output, const struct pairs *pairs, struct error *error)
{
    const struct pairs_array *groups = &pairs->group_offsets;
    struct field key = field_of("key", &pairs->keys, &pairs->key_offsets);
    struct field value = field_of("value", &pairs->values, &pairs->value_offsets);
    int64_t count = pairs_count(pairs), records = offset_at(groups, count) - offset_at(groups, 0);
    double bytes = (double)records * (double)(key.size + value.size);
    char header[256] = "{'descr': [";

    if (bytes > MOST_PADDING + 16.0 * (double)(view_bytes(&pairs->keys.view) +
                                               view_bytes(&pairs->values.view)))
        return error_set(error, ERROR_TOO_LARGE,
                         "%s: padded to the longest, the pairs would take %s; use .tsv",
                         output->path, text_bytes((uint64_t)bytes).text);
    describe_field(header, sizeof header, &key);
    if (pairs->values.is_given)
        describe_field(header, sizeof header, &value);
    text_append(header, sizeof header, "], 'fortran_order': False, 'shape': (%" PRId64 ",), }",
                records);
    npy_write_header(output->stream, header);
    for (int64_t at = 0; output_goes_on(output, count - at); at++) {
        for (int64_t i = offset_at(groups, at); i < offset_at(groups, at + 1); i++) {
            write_field(output->stream, &key, at);
            if (pairs->values.is_given)
                write_field(output->stream, &value, i);
        }
    }
    return true;
}

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');

    return dot && strcasecmp(dot, extension) == 0;
}

bool pairs_write(const char *path, const struct pairs *pairs, const struct progress *progress,
                 struct error *error)
{
    bool is_plain = pairs->values.is_given && !pairs->key_offsets.is_given &&
                    !pairs->value_offsets.is_given && !pairs->group_offsets.is_given;
    bool is_npy = has_extension(path, ".npy"), is_mtx = has_extension(path, ".mtx");
    enum pairs_style style = has_extension(path, ".csv") ? PAIRS_CSV : PAIRS_TSV;
    struct output output;

    if (is_plain && (is_npy || is_mtx))
        return array_file_write(path, &pairs->values.view, pairs->values.memory, progress, error);
    if (is_mtx)
        return error_set(error, ERROR_BAD_FILE, "%s: a matrix holds no text or groups; use .tsv",
                         path);
    if (!output_open(&output, path, error))
        return false;
    output.progress = *progress;
    if (is_npy && !write_records(&output, pairs, error)) {
        output_discard(&output);
        return false;
    }
    for (int64_t key = 0; !is_npy && output_goes_on(&output, pairs_count(pairs) - key); key++)
        write_line(output.stream, pairs, key, style);
    return output_commit(&output, error);
}
