#include "daemon/segment.h"

#include "daemon/server.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Giving back more pages than this takes long enough to be felt by other clients. */
#define SLOW_CLOSE_BYTES (4 * MIB)

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* from Linux 6.1 on */
#endif

struct disposal {
    uv_work_t work;
    struct segment segment;
};

bool segment_create(struct segment *segment, uint64_t size, struct error *error)
{
    int fd = memfd_create("hcd", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd >= 0 && ftruncate(fd, (off_t)size) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0) {
        *segment = (struct segment){.fd = fd, .size = size, .is_writable = true};
        return true;
    }
    error_format_errno(error, ERROR_OUT_OF_MEMORY, "making %s of shared memory",
                       text_bytes(size).text);
    if (fd >= 0)
        close(fd);
    return false;
}

bool segment_examine(struct segment *segment, int fd, struct inode *inode, struct error *error)
{
    int seals = fcntl(fd, F_GET_SEALS);
    int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
    struct stat status;

    if (seals < 0 || !(seals & F_SEAL_SHRINK))
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "the descriptor is not a memfd sealed with F_SEAL_SHRINK");
    if (mode != O_RDONLY && mode != O_RDWR)
        return error_set(error, ERROR_BAD_ARGUMENT, "the memfd is not open for reading");
    if (fstat(fd, &status) < 0)
        return error_errno(error, ERROR_SYSTEM, "examining the memfd");
    if (status.st_size > LIMIT_ARRAY_BYTES)
        return error_set(error, ERROR_TOO_LARGE, "a memfd of %s is past the limit of %s",
                         text_bytes(status.st_size).text, text_bytes(LIMIT_ARRAY_BYTES).text);
    *inode = (struct inode){status.st_dev, status.st_ino};
    *segment = (struct segment){
        .fd = fd,
        .size = status.st_size,
        .is_writable = mode == O_RDWR && !(seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)),
    };
    return true;
}

static size_t mapped_size(const struct segment *segment)
{
    return MAX(segment->size, 1); /* an empty array needs an address too */
}

bool segment_map(struct segment *segment, struct error *error)
{
    if (segment->mapping)
        return true;

    /* Older kernels share no mapping of a write-sealed memfd; a private one reads the same. */
    void *mapping =
        segment->is_writable
            ? mmap(NULL, mapped_size(segment), PROT_READ | PROT_WRITE, MAP_SHARED, segment->fd, 0)
            : mmap(NULL, mapped_size(segment), PROT_READ, MAP_PRIVATE, segment->fd, 0);
    if (mapping == MAP_FAILED)
        return error_errno(error, ERROR_SYSTEM, "mapping %s", text_bytes(segment->size).text);
    segment->mapping = mapping;
    return true;
}

/* This works even where huge pages are turned off for shared memory, but needs one page to exist.
 */
static void make_page_huge(const struct segment *segment, uint64_t offset)
{
    char *room = mmap(NULL, 2 * HUGE_PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (room == MAP_FAILED)
        return;

    char *page = room + -(uintptr_t)room % HUGE_PAGE_BYTES;
    if (mmap(page, HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, segment->fd,
             (off_t)offset) == page)
        madvise(page, HUGE_PAGE_BYTES, MADV_COLLAPSE);
    munmap(room, 2 * HUGE_PAGE_BYTES);
}

bool segment_write(const struct segment *segment, uint64_t offset, const char *bytes, size_t size)
{
    for (size_t done = 0, step; done < size; done += step, offset += step) {
        bool begins_page = size > LIMIT_SMALL_ARRAY_BYTES && offset % HUGE_PAGE_BYTES == 0 &&
                           offset + HUGE_PAGE_BYTES <= segment->size;

        step = begins_page ? 1 : MIN(size - done, HUGE_PAGE_BYTES - offset % HUGE_PAGE_BYTES);
        if (pwrite(segment->fd, bytes + done, step, (off_t)offset) != (ssize_t)step)
            return false;
        if (begins_page)
            make_page_huge(segment, offset);
    }
    return true;
}

static void unmap_and_close(const struct segment *segment)
{
    if (segment->mapping)
        munmap(segment->mapping, mapped_size(segment));
    close(segment->fd);
}

static void dispose(uv_work_t *work)
{
    unmap_and_close(&CONTAINER_OF(work, struct disposal, work)->segment);
}

static void on_disposed(uv_work_t *work, int status)
{
    (void)status;
    free(CONTAINER_OF(work, struct disposal, work));
}

void segment_close(struct server *server, struct segment *segment)
{
    bool is_slow = segment->size > SLOW_CLOSE_BYTES && server->phase != SERVER_STOPPED;
    struct disposal *disposal = is_slow ? malloc(sizeof *disposal) : NULL;

    if (server->fleet)
        fleet_forget_segment(server->fleet, segment->fd);
    if (!disposal) {
        unmap_and_close(segment);
        return;
    }
    disposal->segment = *segment;
    uv_queue_work(&server->loop, &disposal->work, dispose, on_disposed);
}
