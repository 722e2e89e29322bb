#include "kernels/user/text.h"

#include "kernels/user/mmu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern const char hcd_memory_cl[], hcd_matrix_cl[];

static const struct {
    const char *name, *text;
} headers[] = {{"hcd/memory.cl", hcd_memory_cl}, {"hcd/matrix.cl", hcd_matrix_cl}};

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

/* The header of ours that a line includes, or NULL. */
static const char *included_header(const char *line)
{
    if (*(line = skip_blanks(line)) != '#')
        return NULL;
    if (strncmp(line = skip_blanks(line + 1), "include", strlen("include")) != 0)
        return NULL;
    line = skip_blanks(line + strlen("include"));
    for (size_t i = 0; i < COUNT_OF(headers) && (*line == '<' || *line == '"'); i++)
        if (text_equals(line + 1, strcspn(line + 1, ">\"\n"), headers[i].name))
            return headers[i].text;
    return NULL;
}

static void put_position(FILE *stream, const char *file, size_t line)
{
    fprintf(stream, "#line %zu \"", line);
    for (; *file; file++)
        fprintf(stream, "%s%c", strchr("\"\\", *file) ? "\\" : "", *file);
    fputs("\"\n", stream);
}

static void put_source(FILE *stream, const struct kernel_brief *brief)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    const char *line = kernel_source(brief);

    if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0)
        line += strlen(byte_order_mark);
    put_position(stream, brief->file, 1);
    for (size_t number = 1, length; *line; number++, line += length + (line[length] == '\n')) {
        const char *header = included_header(line);

        length = strcspn(line, "\n");
        if (header == hcd_memory_cl)
            fprintf(stream, "#define HCD_SHARED_COUNT %zu\n", mmu_array_count(brief));
        if (header) {
            fputs(header, stream);
            put_position(stream, brief->file, number + 1);
        } else {
            fprintf(stream, "%.*s\n", (int)length, line);
        }
    }
}

char *kernel_text(const struct kernel_brief *brief, struct error *error)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);

    if (stream) {
        put_source(stream, brief);

        bool is_whole = !ferror(stream);
        if (fclose(stream) == 0 && is_whole && text)
            return text;
    }
    free(text);
    error_no_memory(error);
    return NULL;
}
