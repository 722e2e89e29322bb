#include "kernels/runtime/positions.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What drivers call the sources as a whole. */
#define OCLGRIND_NAME "input.cl:"
#define NVIDIA_NAME "<kernel>:"

#define DIRECTIVE "#line "

struct position {
    const char *file;
    int file_length;
    long line;
};

/* `text` is the start of a line. Returns the position of the next. */
static struct position advance(struct position position, const char *text)
{
    char *rest;

    position.line++;
    if (strncmp(text, DIRECTIVE, strlen(DIRECTIVE)) != 0)
        return position;
    position.line = strtol(text + strlen(DIRECTIVE), &rest, 10);
    if (strncmp(rest, " \"", 2) == 0) {
        position.file = rest + 2;
        position.file_length = (int)strcspn(position.file, "\"\n");
    }
    return position;
}

static struct position locate(const struct blueprint *blueprint, const char *name, long joined_line)
{
    struct position position = {name, (int)strlen(name) - 1, 1};

    for (size_t i = 0; i < blueprint->count; i++)
        for (const char *text = blueprint->sources[i], *end;
             joined_line > 1 && (end = strchr(text, '\n')); text = end + 1, joined_line--)
            position = advance(position, text);
    return position;
}

bool positions_restore(char **log, const struct blueprint *blueprint)
{
    char *restored = NULL;
    char *rest = *log;
    size_t size;
    const char *name = strstr(rest, OCLGRIND_NAME) == rest ? OCLGRIND_NAME : NVIDIA_NAME;
    FILE *stream = strstr(rest, name) ? open_memstream(&restored, &size) : NULL;

    if (!stream)
        return false;
    for (char *found; (found = strstr(rest, name));) {
        fwrite(rest, 1, (size_t)(found - rest), stream);

        struct position position = locate(blueprint, name, strtol(found + strlen(name), &rest, 10));
        fprintf(stream, "%.*s:%ld", position.file_length, position.file, position.line);
    }
    fputs(rest, stream);
    if (fclose(stream) != 0 || !restored) {
        free(restored);
        return false;
    }
    free(*log);
    *log = restored;
    return true;
}
