#include "client/formats/encoding.h"

#include <errno.h>
#include <iconv.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK_BYTES (16 * KIB)

struct encoding encoding_of(const char *start, size_t size)
{
    static const struct {
        const char *mark;
        struct encoding encoding;
    } known[] = {
        {"\xef\xbb\xbf", {3, NULL}},       {"\xff\xfe\0\0", {4, "UTF-32LE"}},
        {"\0\0\xfe\xff", {4, "UTF-32BE"}}, {"\xff\xfe", {2, "UTF-16LE"}},
        {"\xfe\xff", {2, "UTF-16BE"}},
    };

    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (size >= known[i].encoding.mark_size &&
            memcmp(start, known[i].mark, known[i].encoding.mark_size) == 0)
            return known[i].encoding;
    return (struct encoding){0};
}

static bool convert_stream(iconv_t converter, FILE *from, FILE *to)
{
    char in[BLOCK_BYTES], out[2 * BLOCK_BYTES];
    size_t left = 0;

    for (size_t got; (got = fread(in + left, 1, sizeof in - left, from)) > 0;) {
        char *source = in, *target = out;
        size_t room = sizeof out;

        left += got;
        if (iconv(converter, &source, &left, &target, &room) == (size_t)-1 && errno != EINVAL)
            return false;
        fwrite(out, 1, sizeof out - room, to);
        memmove(in, source, left);
    }
    return left == 0;
}

bool encoding_convert(struct encoding encoding, FILE *from, FILE *to, struct error *error)
{
    char block[BLOCK_BYTES];

    if (!encoding.name) {
        for (size_t got; !ferror(to) && (got = fread(block, 1, sizeof block, from)) > 0;)
            fwrite(block, 1, got, to);
        return true;
    }

    iconv_t converter = iconv_open("UTF-8", encoding.name);
    if ((intptr_t)converter == -1)
        return error_errno(error, ERROR_SYSTEM, "converting from %s", encoding.name);

    bool is_valid = convert_stream(converter, from, to);
    iconv_close(converter);
    return is_valid ||
           error_set(error, ERROR_BAD_FILE, "it starts as %s text, but is damaged or cut short",
                     encoding.name);
}

bool encoding_decode(const char *bytes, size_t size, char **text, size_t *length,
                     struct error *error)
{
    struct encoding encoding = encoding_of(bytes, size);
    size_t left = size - encoding.mark_size;
    FILE *from = left > 0 ? fmemopen((void *)(bytes + encoding.mark_size), left, "r") : NULL;
    FILE *to = open_memstream(text, length);
    bool decoded = to && (from || left == 0) ? !from || encoding_convert(encoding, from, to, error)
                                             : error_no_memory(error);

    if (from)
        fclose(from);
    if (!to)
        return false;

    bool is_whole = !ferror(to);
    if ((fclose(to) != 0 || !is_whole) && decoded)
        decoded = error_no_memory(error);
    if (!decoded)
        free(*text);
    return decoded;
}
