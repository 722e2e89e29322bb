#include "client/cli/declared.h"

#include "proto/text.h"

#include <ctype.h>

static void skip(msgpack_object_str *text, size_t count)
{
    text->ptr += count;
    text->size -= count;
}

/* The next name, or other character, of a line. */
static msgpack_object_str next_token(msgpack_object_str *line)
{
    uint32_t length = 0;

    while (line->size > 0 && isspace((unsigned char)line->ptr[0]))
        skip(line, 1);
    while (length < line->size &&
           (isalnum((unsigned char)line->ptr[length]) || line->ptr[length] == '_'))
        length++;

    msgpack_object_str token = {length ? length : line->size > 0, line->ptr};
    skip(line, token.size);
    return token;
}

static bool next_is(msgpack_object_str *line, const char *word)
{
    msgpack_object_str token = next_token(line);

    return text_equals(token.ptr, token.size, word);
}

bool declared_next(msgpack_object_str *text, const char *keyword, struct declaration *declaration)
{
    while (text->size > 0) {
        const char *end = memchr(text->ptr, '\n', text->size);
        msgpack_object_str line = {end ? end + 1 - text->ptr : text->size, text->ptr};

        skip(text, line.size);
        if (!next_is(&line, keyword))
            continue;
        declaration->name = next_token(&line);
        declaration->type = next_is(&line, ":") ? next_token(&line) : (msgpack_object_str){0, ""};
        return true;
    }
    return false;
}
