#include "client/cli/table.h"

#include "proto/value.h"

#include <assert.h>
#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <wchar.h>

#define MOST_COLUMNS 16
#define GUTTER 2
#define GAUGE_CELLS 10

msgpack_object_array table_rows(const msgpack_object *list)
{
    return list && list->type == MSGPACK_OBJECT_ARRAY ? list->via.array : (msgpack_object_array){0};
}

static const msgpack_object *follow(const msgpack_object *value, const char *path)
{
    while (path && *path) {
        size_t length = strcspn(path, ".");
        char key[32];

        snprintf(key, sizeof key, "%.*s", (int)length, path);
        value = value_get(value, key);
        path += length + (path[length] == '.');
    }
    return value;
}

double table_number(const msgpack_object *map, const char *path)
{
    struct error absent;
    double number;

    return value_number(follow(map, path), path, &number, &absent) && isfinite(number) ? number : 0;
}

static void append_gauge(struct cell *cell, double fraction)
{
    for (int i = 0; i < GAUGE_CELLS; i++)
        text_append(cell->text, sizeof cell->text, "%c",
                    i + 0.5 < fraction * GAUGE_CELLS ? '#' : '.');
}

static void append_seconds(struct cell *cell, double seconds)
{
    static const struct {
        double below, seconds;
        const char *name;
    } units[] = {{999.5e-6, 1e-6, "us"}, {0.9995, 1e-3, "ms"}, {120, 1, "s"},
                 {7200, 60, "min"},      {172800, 3600, "h"},  {0, 86400, "d"}};
    size_t i = 0;

    while (i + 1 < COUNT_OF(units) && seconds >= units[i].below)
        i++;
    text_append(cell->text, sizeof cell->text, "%.3g %s", seconds / units[i].seconds,
                seconds == 0 ? "s" : units[i].name);
}

static void append_number(struct cell *cell, const msgpack_object *value, enum style style)
{
    bool is_count = value->type == MSGPACK_OBJECT_POSITIVE_INTEGER;
    struct error no_number;
    double number;

    if (!value_number(value, "", &number, &no_number))
        return;
    if (style == STYLE_SECONDS)
        append_seconds(cell, number);
    else if (style == STYLE_AGE)
        append_seconds(cell, MAX(floor((double)time(NULL) - number), 0));
    else if (style == STYLE_GAUGE)
        append_gauge(cell, number);
    else if (style == STYLE_PERCENT)
        text_append(cell->text, sizeof cell->text, "%.0f%%", 100 * number);
    else if (style == STYLE_BYTES && is_count)
        text_append(cell->text, sizeof cell->text, "%s", text_bytes(value->via.u64).text);
    else if (is_count)
        text_append(cell->text, sizeof cell->text, "%" PRIu64, value->via.u64);
    else
        text_append(cell->text, sizeof cell->text, "%g", number);
}

static void append_value(struct cell *cell, const msgpack_object *value, enum style style)
{
    msgpack_object_array items = table_rows(value);

    if (value->type == MSGPACK_OBJECT_STR && value->via.str.size > 0)
        text_append(cell->text, sizeof cell->text, "%.*s", (int)value->via.str.size,
                    value->via.str.ptr);
    else if (value->type == MSGPACK_OBJECT_BOOLEAN)
        text_append(cell->text, sizeof cell->text, "%s", value->via.boolean ? "yes" : "no");
    else
        append_number(cell, value, style);
    for (uint32_t i = 0; i < items.size; i++) {
        if (i > 0)
            text_append(cell->text, sizeof cell->text, "%s", style == STYLE_SHAPE ? "x" : ",");
        append_value(cell, &items.ptr[i], style);
    }
}

struct cell table_cell(const msgpack_object *map, const char *path, enum style style)
{
    const msgpack_object *value = follow(map, path);
    struct cell cell;

    cell.text[0] = '\0';
    if (value)
        append_value(&cell, value, style);
    text_sanitize(cell.text);
    return cell;
}

/* The text is UTF-8, whatever the user's locale says. */
static int clip(char *text, int most)
{
    mbstate_t state = {0};
    int width = 0;

    for (size_t left = strlen(text); left > 0;) {
        wchar_t character;
        size_t size = mbrtowc(&character, text, left, &state);
        int cells = size <= left && wcwidth(character) >= 0 ? wcwidth(character) : 1;

        if (cells > most - width)
            break;
        size = size <= left ? size : 1;
        width += cells;
        text += size;
        left -= size;
    }
    *text = '\0';
    return width;
}

int table_clip(char *text, int width)
{
    static locale_t utf8; /* the commands have one thread that prints */

    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);

    locale_t usual = uselocale(utf8);
    width = clip(text, width);
    uselocale(usual);
    return width;
}

/* Writes the titles if there is no map. Spaces wait for the next text, so no line ends in them. */
static void write_row(FILE *stream, const msgpack_object *map, const struct column *columns,
                      const int *widths)
{
    int spaces = 0;

    for (size_t i = 0; columns[i].title; i++) {
        struct cell cell = table_cell(map, columns[i].path, columns[i].style);
        bool is_right = columns[i].style >= STYLE_COUNT;

        if (widths[i] == 0)
            continue;
        if (!map || !cell.text[0])
            snprintf(cell.text, sizeof cell.text, "%s", map ? "-" : columns[i].title);

        int padding = widths[i] - table_clip(cell.text, widths[i]);
        fprintf(stream, "%*s%s", spaces + (is_right ? padding : 0), "", cell.text);
        spaces = GUTTER + (is_right ? 0 : padding);
    }
    putc('\n', stream);
}

static int column_width(msgpack_object_array rows, const struct column *column, int longest)
{
    int width = 0;

    for (uint32_t i = 0; i < rows.size; i++) {
        struct cell cell = table_cell(&rows.ptr[i], column->path, column->style);
        int needed = table_clip(cell.text, column->style == STYLE_TEXT ? longest : INT_MAX);

        width = MAX(width, needed);
    }
    return width > 0 ? MAX(width, (int)strlen(column->title)) : 0;
}

void table_write(FILE *stream, msgpack_object_array rows, const struct column *columns,
                 struct table_bounds bounds)
{
    int widths[MOST_COLUMNS] = {0};
    int room = bounds.width;

    for (size_t i = 0; columns[i].title; i++) {
        assert(i < MOST_COLUMNS);

        int width = column_width(rows, &columns[i], bounds.longest_cell);
        bool may_be_cut = columns[i].style == STYLE_TEXT && room >= (int)strlen(columns[i].title);
        if (width > room && !may_be_cut)
            break;
        widths[i] = MIN(width, room);
        room -= widths[i] + (width > 0 ? GUTTER : 0);
    }
    fputs(bounds.before_titles, stream);
    write_row(stream, NULL, columns, widths);
    for (uint32_t i = 0; i < rows.size; i++)
        write_row(stream, &rows.ptr[i], columns, widths);
}

void table_print(const msgpack_object *list, const struct column *columns, const char *if_none)
{
    if (table_rows(list).size > 0)
        table_write(stdout, table_rows(list), columns, (struct table_bounds){INT_MAX, INT_MAX, ""});
    else if (if_none)
        puts(if_none);
}

void table_print_fields(const msgpack_object *map, const struct column *columns)
{
    int width = 0;

    for (const struct column *column = columns; column->title; column++)
        width = MAX(width, (int)strlen(column->title) + GUTTER);
    for (const struct column *column = columns; column->title; column++) {
        struct cell cell = table_cell(map, column->path, column->style);

        if (cell.text[0])
            printf("%-*s%s\n", width, column->title, cell.text);
    }
}

void table_print_lines(const msgpack_object *text)
{
    if (!text || text->type != MSGPACK_OBJECT_STR)
        return;
    for (const char *at = text->via.str.ptr, *end = at + text->via.str.size; at < end;) {
        const char *ending = memchr(at, '\n', end - at);
        msgpack_object line = {MSGPACK_OBJECT_STR, .via.str = {(ending ? ending : end) - at, at}};
        struct cell cell = {""};

        append_value(&cell, &line, STYLE_TEXT);
        for (char *tab; (tab = strchr(cell.text, '\t'));)
            *tab = ' ';
        text_sanitize(cell.text);
        puts(cell.text);
        at += line.via.str.size + (ending != NULL);
    }
}
