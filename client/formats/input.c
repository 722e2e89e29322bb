#include "client/formats/input.h"

#include "client/formats/encoding.h"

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

static FILE *open_spool(const struct input *input, struct error *error)
{
    const char *folder = getenv("TMPDIR");
    char path[PATH_MAX];

    folder = folder && *folder ? folder : P_tmpdir;
    snprintf(path, sizeof path, "%s/hcd-XXXXXX", folder);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0) {
        error_format_errno(error, ERROR_SYSTEM, "cannot keep a copy of %s in %s", input->path,
                           folder);
        return NULL;
    }
    unlink(path);

    FILE *spool = fdopen(fd, "w+");
    if (!spool) {
        close(fd);
        error_no_memory(error);
    }
    return spool;
}

/* Goes on from a temporary file, which holds the rest of the text in UTF-8. */
static bool spool_rest(struct input *input, struct encoding encoding, struct error *error)
{
    FILE *spool = open_spool(input, error);

    if (!spool)
        return false;

    bool is_copied = encoding_convert(encoding, input->stream, spool, error) ||
                     error_context(error, "%s", input->path);
    if (ferror(input->stream))
        input->failure = errno;
    if (is_copied && (fflush(spool) != 0 || ferror(spool)))
        is_copied =
            error_errno(error, ERROR_SYSTEM, "cannot keep a temporary copy of %s", input->path);
    fclose(input->stream);
    input->stream = spool;
    input->size = ftello(spool);
    input->position = 0;
    return is_copied && (fseeko(spool, 0, SEEK_SET) == 0 ||
                         error_errno(error, ERROR_SYSTEM, "cannot read %s again", input->path));
}

bool input_start_text(struct input *input, struct error *error)
{
    char start[ENCODING_MARK_BYTES] = "";
    size_t size = fread(start, 1, sizeof start, input->stream);
    struct encoding encoding = encoding_of(start, size);

    input->position = (int64_t)encoding.mark_size;
    while (size > encoding.mark_size) /* Linux's C libraries all take back a few bytes. */
        ungetc((unsigned char)start[--size], input->stream);
    if (encoding.name && !spool_rest(input, encoding, error))
        return false;
    input_advance(input);
    if (input->current == 0x93 || input->current == 0x1f ||
        (input->current == 'P' && start[1] == 'K' && start[2] == '\3'))
        return input_fail(input, error, "this is %s, not text",
                          input->current == 0x93  ? "a .npy file"
                          : input->current == 'P' ? "a workbook or a zip archive"
                                                  : "a compressed file");
    return true;
}

bool input_mark(struct input *input, struct error *error)
{
    if (input->size < 0 && !spool_rest(input, (struct encoding){0}, error))
        return false;
    input->mark.current = input->current;
    input->mark.line = input->line;
    input->mark.position = input->position;
    input->repeated = input->size - input->position;
    return true;
}

bool input_rewind(struct input *input, int readings, struct error *error)
{
    if (fseeko(input->stream, input->mark.position, SEEK_SET) != 0)
        return error_errno(error, ERROR_BAD_FILE, "cannot read %s again", input->path);
    input->rewound += input->position - input->mark.position;
    input->repeated = input->rewound + (readings - 1) * (input->size - input->mark.position);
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
