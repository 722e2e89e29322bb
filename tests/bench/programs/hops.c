/* Four hops over Unix sockets: from this process through a second to a third, and back. */
#include "tests/bench/programs/contender.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MESSAGE_BYTES 256

static void exchange(void *context, size_t count)
{
    const int *next = context;
    char message[MESSAGE_BYTES] = {0};

    while (count--)
        require(write(*next, message, sizeof message) == sizeof message &&
                    read(*next, message, sizeof message) == sizeof message,
                "lost the next process");
}

/* Starts a chain of that many processes, and returns the socket to the first. */
static int start_chain(int length)
{
    char message[MESSAGE_BYTES];
    int ends[2];

    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "cannot make sockets");
    pid_t child = fork();
    require(child >= 0, "cannot fork");
    close(ends[child ? 1 : 0]);
    if (child)
        return ends[0];

    int next = length > 1 ? start_chain(length - 1) : -1;
    while (read(ends[1], message, sizeof message) == sizeof message) {
        exchange(&next, next >= 0);
        require(write(ends[1], message, sizeof message) == sizeof message, "cannot answer");
    }
    _exit(0);
}

int main(void)
{
    int first = start_chain(2);

    contender_serve("four hops", exchange, &first);
    close(first);
    wait(NULL);
    return 0;
}
