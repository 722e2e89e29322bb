/* Copies BYTES over loopback TCP with write and read, into new memory of another process. */
#include "tests/bench/programs/contender.h"

#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

struct link {
    int socket;
    size_t size;
};

static char *map_new(size_t size)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    require(memory != MAP_FAILED, "out of memory");
    madvise(memory, size, MADV_HUGEPAGE); /* as NumPy does */
    return memory;
}

static bool send_all(const struct link *link, const char *source)
{
    ssize_t step = 1;

    for (size_t done = 0; done < link->size && step > 0; done += step)
        step = write(link->socket, source + done, link->size - done);
    return step > 0;
}

static double receive_all(const struct link *link)
{
    contender_warm_pages(link->size);

    char *target = map_new(link->size);
    double start = contender_now();

    require(write(link->socket, "", 1) == 1 &&
                recv(link->socket, target, link->size, MSG_WAITALL) == (ssize_t)link->size,
            "lost the other process");

    double seconds = contender_now() - start;
    munmap(target, link->size);
    return seconds;
}

int main(int argc, char **argv)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *any = (struct sockaddr *)&address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), near = socket(AF_INET, SOCK_STREAM, 0);
    char line[32];

    require(argc == 2, "usage: socket_copy BYTES");
    require(bind(listener, any, sizeof address) == 0 && listen(listener, 1) == 0 &&
                getsockname(listener, any, &(socklen_t){sizeof address}) == 0 &&
                connect(near, any, sizeof address) == 0,
            "cannot connect");

    struct link link = {accept(listener, NULL, NULL), parse_count(argv[1])};
    pid_t child = fork();
    require(child >= 0, "cannot fork");
    if (child == 0) {
        close(near);
        const char *source = memset(map_new(link.size), 1, link.size);
        while (read(link.socket, line, 1) == 1 && send_all(&link, source))
            continue;
        _exit(0);
    }
    link.socket = near;
    for (puts("a plain socket copy"); fflush(stdout) == 0 && fgets(line, sizeof line, stdin);)
        printf("%.9f\n", receive_all(&link));
    close(near);
    wait(NULL);
    return 0;
}
