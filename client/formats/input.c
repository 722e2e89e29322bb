#include "client/formats/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROGRESS_BYTES MIB

bool input_open(struct input *input, const char *path, const struct array_request *request,
                struct error *error)
{
    struct stat status;

    *input = (struct input){.path = path, .request = request, .size = -1, .line = 1};
    input->stream = fopen(path, "rbe");
    if (!input->stream)
        return error_errno(error, ERROR_BAD_FILE, "cannot read %s", path);
    if (fstat(fileno(input->stream), &status) == 0 && S_ISREG(status.st_mode))
        input->size = status.st_size;
    return true;
}

bool input_close(struct input *input, struct error *error)
{
    fclose(input->stream);
    if (input->spool)
        fclose(input->spool);
    if (input->failure) {
        errno = input->failure;
        return error_errno(error, ERROR_BAD_FILE, "cannot read %s", input->path);
    }
    return true;
}

static void report_progress(const struct input *input)
{
    const struct array_request *request = input->request;

    if (request->progress)
        request->progress(request->context, input->position + input->rewound,
                          input->size < 0 ? 0 : input->size + input->repeated);
}

static void reach_end(struct input *input)
{
    if (ferror(input->stream) && !input->failure)
        input->failure = errno;
    report_progress(input);
}

int input_peek(struct input *input)
{
    int byte = getc_unlocked(input->stream);

    if (byte == EOF)
        reach_end(input);
    return ungetc(byte, input->stream);
}

size_t input_read(struct input *input, void *bytes, size_t size)
{
    size_t done = 0;

    while (done < size) {
        size_t wanted = MIN(size - done, PROGRESS_BYTES);
        size_t got = fread((char *)bytes + done, 1, wanted, input->stream);

        done += got;
        input->position += (int64_t)got;
        if (got < wanted) {
            reach_end(input);
            break;
        }
        report_progress(input);
    }
    return done;
}

bool input_allocate(struct input *input, const struct view *view, void **memory,
                    struct error *error)
{
    if (!input->request->allocate(input->request->context, view, memory, error))
        return error_context(error, "%s", input->path);
    return true;
}

static inline int next_byte(struct input *input)
{
    int byte = getc_unlocked(input->stream);

    if (byte == EOF) {
        reach_end(input);
        return EOF;
    }
    if (input->spool)
        putc_unlocked(byte, input->spool);
    if (++input->position % PROGRESS_BYTES == 0)
        report_progress(input);
    return byte;
}

void input_advance(struct input *input)
{
    int byte = next_byte(input);

    /* The end of the file belongs to the last line. */
    if (input->current == '\n' && byte != EOF)
        input->line++;
    if (byte == '\r' && input_peek(input) == '\n')
        next_byte(input);
    input->current = byte == '\r' ? '\n' : byte;
}

void input_skip_line(struct input *input)
{
    while (!input_at_line_end(input))
        input_advance(input);
    input_advance(input);
}

bool input_start_text(struct input *input, struct error *error)
{
    input_advance(input);
    if (input->current == 0xef && next_byte(input) == 0xbb && next_byte(input) == 0xbf)
        input_advance(input);
    if (input->current == 0xff || input->current == 0xfe)
        return input_fail(input, error, "this looks like UTF-16 text; save it as UTF-8");
    if (input->current == 0xef || input->current == 0x93 || input->current == 0x1f)
        return input_fail(input, error,
                          "the file starts with byte 0x%02x; only plain ASCII numbers are read",
                          input->current);
    return true;
}

static bool open_spool(struct input *input, struct error *error)
{
    const char *folder = getenv("TMPDIR");
    char path[PATH_MAX];

    folder = folder && *folder ? folder : P_tmpdir;
    snprintf(path, sizeof path, "%s/hcd-XXXXXX", folder);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, ERROR_SYSTEM, "cannot keep a copy of %s in %s", input->path,
                           folder);
    unlink(path);
    input->spool = fdopen(fd, "w+");
    if (!input->spool) {
        close(fd);
        return error_no_memory(error);
    }
    return true;
}

bool input_mark(struct input *input, struct error *error)
{
    input->mark.current = input->current;
    input->mark.line = input->line;
    input->mark.position = input->position;
    if (input->size < 0)
        return open_spool(input, error);
    input->repeated = input->size - input->position;
    return true;
}

bool input_rewind(struct input *input, struct error *error)
{
    off_t start = input->mark.position;

    if (input->spool) {
        if (fflush(input->spool) != 0 || ferror(input->spool))
            return error_errno(error, ERROR_SYSTEM, "cannot keep a temporary copy of %s",
                               input->path);
        fclose(input->stream);
        input->stream = input->spool;
        input->spool = NULL;
        input->size = input->position;
        start = 0;
    }
    if (fseeko(input->stream, start, SEEK_SET) != 0)
        return error_errno(error, ERROR_BAD_FILE, "cannot read %s again", input->path);
    input->repeated = input->rewound = input->position - input->mark.position;
    input->current = input->mark.current;
    input->line = input->mark.line;
    input->position = input->mark.position;
    return true;
}

void input_locate(const struct input *input, struct error *error)
{
    error->code = ERROR_BAD_FILE;
    error_format_context(error, "%s:%" PRId64, input->path, input->line);
}
