#include "client/blas/tally.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct tally *tally_open(void)
{
    const char *path = secure_getenv(TALLY_VARIABLE);
    struct stat file;

    if (!path || stat(path, &file) < 0 || !S_ISREG(file.st_mode) ||
        file.st_size != sizeof(struct tally))
        return NULL;

    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return NULL;

    void *memory = MAP_FAILED;
    if (fcntl(fd, F_GET_SEALS) == TALLY_SEALS)
        memory = mmap(NULL, sizeof(struct tally), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    return memory == MAP_FAILED ? NULL : memory;
}
