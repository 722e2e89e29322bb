#include "client/cli/bytes.h"

#include "client/cli/bar.h"
#include "proto/value.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIECE_BYTES ((int64_t)(8 * MIB))
#define MOST_READERS 8 /* past these, the kernel's locks are the limit */
#define CUT_SHORT (-1)

/* Most of the time goes to making pages and copying to them, so threads share the pieces. */
struct transfer {
    int fd;
    off_t start;
    char *memory;
    int64_t size;
    _Atomic int64_t next;
    atomic_int failure; /* an errno, or CUT_SHORT */
};

static bool read_piece(struct transfer *transfer)
{
    int64_t at = atomic_fetch_add(&transfer->next, PIECE_BYTES);
    int64_t end = MIN(at + PIECE_BYTES, transfer->size);

    if (at >= end || transfer->failure)
        return false;
    madvise(transfer->memory + at, end - at, MADV_POPULATE_WRITE); /* beats a fault a page */
    while (at < end) {
        ssize_t got = TEMP_FAILURE_RETRY(
            pread(transfer->fd, transfer->memory + at, end - at, transfer->start + at));

        if (got <= 0) {
            transfer->failure = got < 0 ? errno : CUT_SHORT;
            return false;
        }
        at += got;
    }
    return true;
}

static void *read_pieces(void *transfer)
{
    while (read_piece(transfer))
        continue;
    return NULL;
}

static int64_t count_processors(void)
{
    cpu_set_t set;

    return sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1;
}

static bool fill(struct transfer *transfer, struct file_bar *bar, struct error *error)
{
    int64_t processors = count_processors();
    int64_t readers = MIN(MIN(processors, MOST_READERS), transfer->size / PIECE_BYTES);
    pthread_t others[MOST_READERS];
    int started = 0;

    while (started + 1 < readers &&
           pthread_create(&others[started], NULL, read_pieces, transfer) == 0)
        started++;
    while (read_piece(transfer))
        bar_report(bar, transfer->next, transfer->size);
    while (started > 0)
        pthread_join(others[--started], NULL);
    if (transfer->failure == CUT_SHORT)
        return error_set(error, ERROR_BAD_FILE, "%s shrank while it was read", bar->path);
    errno = transfer->failure;
    return !errno || error_errno(error, ERROR_BAD_FILE, "cannot read %s", bar->path);
}

static bool allocate(struct held *held, struct client *client, int64_t size, enum place place,
                     const char *path, struct error *error)
{
    struct view view;

    return (view_dense(&view, DTYPE_UINT8, 1, &size, ORDER_C, error) &&
            held_allocate(held, client, &view, place, error)) ||
           error_context(error, "%s", path);
}

/* A pipe, whose size is known only at its end */

struct stream {
    char *memory; /* grows by remapping, which copies nothing */
    size_t size, capacity;
    uint64_t limit; /* 0 until it matters */
};

/* A pipe may never end, and must not take the machine's memory to show that. */
static bool find_limit(struct stream *stream, struct client *client, enum place place,
                       struct error *error)
{
    struct answer status;

    stream->limit = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / 2;
    if (place == PLACE_PLAIN)
        return true;
    if (!client_ask(client, "status", NULL, &status, error))
        return false;

    const msgpack_object *limit = value_get(value_get(&status.value, "memory"), "host_limit");
    if (limit && limit->type == MSGPACK_OBJECT_POSITIVE_INTEGER && limit->via.u64 > 0)
        stream->limit = limit->via.u64;
    answer_close(&status);
    return true;
}

static bool grow(struct stream *stream, struct error *error)
{
    size_t capacity = MAX(2 * stream->capacity, PIECE_BYTES);
    void *memory = stream->memory
                       ? mremap(stream->memory, stream->capacity, capacity, MREMAP_MAYMOVE)
                       : mmap(NULL, capacity, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (memory == MAP_FAILED)
        return error_no_memory(error);
    stream->memory = memory;
    stream->capacity = capacity;
    return true;
}

static bool drain(struct stream *stream, int fd, struct client *client, enum place place,
                  struct file_bar *bar, struct error *error)
{
    fcntl(fd, F_SETPIPE_SZ, (int)MIB); /* fewer turns between the two ends */
    for (ssize_t got = 1; got > 0; stream->size += got) {
        if (stream->size == stream->capacity &&
            !(grow(stream, error) &&
              (stream->size != PIECE_BYTES || find_limit(stream, client, place, error))))
            return false;
        if (stream->limit && stream->size > stream->limit)
            return error_set(error, ERROR_OUT_OF_MEMORY, "%s goes on past the limit of %s",
                             bar->path, text_bytes(stream->limit).text);
        got = TEMP_FAILURE_RETRY(read(fd, stream->memory + stream->size,
                                      MIN(stream->capacity - stream->size, PIECE_BYTES)));
        if (got < 0)
            return error_errno(error, ERROR_BAD_FILE, "cannot read %s", bar->path);
        bar_report(bar, stream->size, 0);
    }
    return true;
}

/* Closes the stream. Each piece is given back once it is copied, so none is in memory twice. */
static bool settle(struct held *held, struct client *client, struct stream stream, bool was_read,
                   enum place place, const char *path, struct error *error)
{
    was_read = was_read && allocate(held, client, (int64_t)stream.size, place, path, error);
    for (size_t at = 0; was_read && at < stream.size; at += PIECE_BYTES) {
        size_t size = MIN(stream.size - at, PIECE_BYTES);

        madvise(held->memory + at, size, MADV_POPULATE_WRITE);
        memcpy(held->memory + at, stream.memory + at, size);
        madvise(stream.memory + at, size, MADV_DONTNEED);
    }
    if (stream.memory)
        munmap(stream.memory, stream.capacity);
    return was_read;
}

/* The files of /proc and /sys do not tell their true size, and are never large. */
static bool read_any(struct held *held, struct client *client, int fd, enum place place,
                     struct file_bar *bar, struct error *error)
{
    off_t start = lseek(fd, 0, SEEK_CUR);
    struct stat file;
    struct stream stream = {0};

    if (start < 0 || fstat(fd, &file) < 0 || !S_ISREG(file.st_mode) ||
        file.st_size - start <= (off_t)LIMIT_SMALL_ARRAY_BYTES) {
        bool was_read = drain(&stream, fd, client, place, bar, error);

        return settle(held, client, stream, was_read, place, bar->path, error);
    }
    return allocate(held, client, file.st_size - start, place, bar->path, error) &&
           fill(&(struct transfer){fd, start, held->memory, file.st_size - start, 0, 0}, bar,
                error);
}

static int open_file(const char *path, struct file_bar *bar, struct error *error)
{
    bool is_standard = strcmp(path, "-") == 0;
    int fd = is_standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    if (fd < 0)
        error_format_errno(error, ERROR_BAD_FILE, "cannot read %s", path);
    *bar = (struct file_bar){bar_begin(), is_standard ? "standard input" : path};
    bar->bar.is_on_terminal &= !isatty(fd); /* it would erase what is being typed */
    return fd;
}

static void close_file(int fd, struct file_bar *bar)
{
    bar_clear(&bar->bar);
    if (fd > STDIN_FILENO)
        close(fd);
}

bool bytes_read(struct held *held, struct client *client, const char *path, enum place place,
                struct error *error)
{
    struct file_bar bar;
    int fd = open_file(path, &bar, error);
    bool was_read = fd >= 0 && read_any(held, client, fd, place, &bar, error);

    close_file(fd, &bar);
    return was_read;
}

bool bytes_join(struct held *held, struct client *client, const char *const *paths, uint64_t *sizes,
                size_t count, enum place place, struct error *error)
{
    struct stream stream = {0};
    bool was_read = true;

    for (size_t i = 0; was_read && i < count; i++) {
        struct file_bar bar;
        int fd = open_file(paths[i], &bar, error);
        size_t before = stream.size;

        was_read = fd >= 0 && drain(&stream, fd, client, place, &bar, error);
        sizes[i] = stream.size - before;
        close_file(fd, &bar);
    }
    return settle(held, client, stream, was_read, place, "the inputs", error);
}
