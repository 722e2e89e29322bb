/*
 * A library to preload into the daemon, which makes its allocations or its disk fail on cue, and
 * keeps track of what a power cut would leave. tests/harness/faults.py is the other end.
 *
 * HCD_FAULTS_CUE     a file that holds a struct cue, which the test changes while the daemon runs
 * HCD_FAULTS_FOLDER  the state folder; no other file is affected
 * HCD_FAULTS_DISK    optional: a folder that gets, at each sync, N.file with the contents of the
 *                    file whose inode is N, or N.folder with a line "inode name" for each entry
 */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum kind { KIND_NONE, KIND_MEMORY, KIND_DISK };

/* The calls of that kind are counted from 0, and those from `first` up to `end` fail. */
struct cue {
    _Atomic uint64_t kind, count, first, end, error_number;
};

static struct cue *cue;
static const char *folder;
static int disk = -1;

/* The function that `name` would be without this library. */
#define REAL(name)                             \
    __extension__({                            \
        static __typeof__(name) *_Atomic real; \
        if (!real)                             \
            real = dlsym(RTLD_NEXT, #name);    \
        atomic_load(&real);                    \
    })

static bool is_cued(enum kind kind)
{
    if (!cue || cue->kind != kind)
        return false;

    uint64_t number = cue->count++;
    if (number < cue->first || number >= cue->end)
        return false;
    errno = (int)cue->error_number;
    return true;
}

/* Memory */

void *malloc(size_t size)
{
    return is_cued(KIND_MEMORY) ? NULL : REAL(malloc)(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return is_cued(KIND_MEMORY) ? NULL : REAL(calloc)(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    return is_cued(KIND_MEMORY) ? NULL : REAL(realloc)(ptr, size);
}

void *reallocarray(void *ptr, size_t nmemb, size_t size)
{
    return is_cued(KIND_MEMORY) ? NULL : REAL(reallocarray)(ptr, nmemb, size);
}

int memfd_create(const char *name, unsigned flags)
{
    return is_cued(KIND_MEMORY) ? -1 : REAL(memfd_create)(name, flags);
}

/* What has reached the disk */

static void require(bool has_worked)
{
    if (!has_worked) {
        perror("the library of faults");
        abort();
    }
}

/* A link keeps a deleted file's inode from being given to another. */
static void pin(int parent, const char *name, ino_t inode)
{
    char pin_name[32];

    snprintf(pin_name, sizeof pin_name, "%ju.pin", (uintmax_t)inode);
    linkat(parent, name, disk, pin_name, AT_SYMLINK_FOLLOW);
}

static void copy_entries(int source, int copy)
{
    DIR *entries = fdopendir(dup(source));

    require(entries);
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (entry->d_name[0] == '.')
            continue;
        pin(source, entry->d_name, entry->d_ino);
        dprintf(copy, "%ju %s\n", (uintmax_t)entry->d_ino, entry->d_name);
    }
    closedir(entries);
}

static int remember(const char *path, const struct stat *status, int type, struct FTW *place)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    bool is_folder = S_ISDIR(status->st_mode);
    char name[32];

    (void)type, (void)place;
    snprintf(name, sizeof name, "%ju.%s", (uintmax_t)status->st_ino, is_folder ? "folder" : "file");
    pthread_mutex_lock(&mutex);

    int source = open(path, O_RDONLY | O_CLOEXEC);
    int copy = openat(disk, "partial", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    require(source >= 0 && copy >= 0);
    if (is_folder) {
        copy_entries(source, copy);
    } else {
        pin(AT_FDCWD, path, status->st_ino);
        while (sendfile(copy, source, NULL, INT_MAX) > 0)
            continue;
    }
    require(renameat(disk, "partial", disk, name) == 0);
    close(copy);
    close(source);
    pthread_mutex_unlock(&mutex);
    return 0;
}

/* The disk */

struct link {
    char path[32];
};

static struct link link_to(int fd)
{
    struct link link;

    snprintf(link.path, sizeof link.path, "/proc/self/fd/%d", fd);
    return link;
}

static bool is_in_folder(int fd)
{
    char path[PATH_MAX] = "";

    return folder && readlink(link_to(fd).path, path, sizeof path - 1) > 0 &&
           strncmp(path, folder, strlen(folder)) == 0;
}

static bool disk_fails(int fd)
{
    return cue && cue->kind == KIND_DISK && is_in_folder(fd) && is_cued(KIND_DISK);
}

ssize_t write(int fd, const void *buf, size_t n)
{
    return disk_fails(fd) ? -1 : REAL(write)(fd, buf, n);
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset)
{
    return disk_fails(fd) ? -1 : REAL(pwrite64)(fd, buf, n, offset);
}

/* Only the copy is the disk here, so the real one need not be waited for. */
int fsync(int fd)
{
    struct stat status;

    if (!is_in_folder(fd))
        return REAL(fsync)(fd);
    if (is_cued(KIND_DISK))
        return -1;
    if (disk >= 0 && fstat(fd, &status) == 0)
        remember(link_to(fd).path, &status, 0, NULL);
    return 0;
}

int fdatasync(int fildes)
{
    return fsync(fildes);
}

__attribute__((constructor)) static void set_up(void)
{
    const char *cue_path = getenv("HCD_FAULTS_CUE"), *disk_path = getenv("HCD_FAULTS_DISK");
    int fd = cue_path ? open(cue_path, O_RDWR | O_CLOEXEC) : -1;
    void *mapping = mmap(NULL, sizeof *cue, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    folder = getenv("HCD_FAULTS_FOLDER");
    require(folder && mapping != MAP_FAILED);
    close(fd);
    cue = mapping;
    unsetenv("LD_PRELOAD"); /* workers are spared */
    if (!disk_path)
        return;
    disk = open(disk_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    require(disk >= 0 && nftw(folder, remember, 8, FTW_PHYS) == 0);
}
