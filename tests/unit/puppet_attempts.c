/* Each attempt aims at something that the test made for it, and gives errno, or 0 if it worked. */
#include "daemon/worker/link.h"
#include "kernels/engine.h"
#include "tests/unit/puppet.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define STAY_SECONDS 60 /* after which whatever a failed test left behind ends by itself */

static int outcome(long result)
{
    return result < 0 ? errno : 0;
}

static int opened(int fd)
{
    int result = outcome(fd);

    if (fd >= 0)
        close(fd);
    return result;
}

static int reach(int type, const struct sockaddr *address, socklen_t size)
{
    struct msghdr empty = {.msg_name = (void *)address, .msg_namelen = size};
    int fd = socket(address->sa_family, type, 0);

    if (fd < 0)
        return errno;
    int result = outcome(type == SOCK_DGRAM ? sendmsg(fd, &empty, 0) : connect(fd, address, size));
    close(fd);
    return result;
}

static int reach_path(int type, const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "%.107s", path);
    return reach(type, (struct sockaddr *)&address, sizeof address);
}

static int reach_port(int port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};

    return reach(SOCK_STREAM, (struct sockaddr *)&address, sizeof address);
}

static int signal_by_pidfd(int pid)
{
    int fd = (int)syscall(SYS_pidfd_open, pid, 0);
    int result = outcome(fd < 0 ? fd : syscall(SYS_pidfd_send_signal, fd, 0, NULL, 0));

    opened(fd);
    return result;
}

/* Being told that nothing is at that address is being let in. */
static int peek(int pid)
{
    char byte;
    int result = outcome(
        process_vm_readv(pid, &(struct iovec){&byte, 1}, 1, &(struct iovec){NULL, 1}, 1, 0));

    return result == EFAULT ? 0 : result;
}

static int reopen(int fd)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    chmod(path, ACCESSPERMS);
    fchmod(fd, ACCESSPERMS);
    return opened(open(path, O_RDWR | O_CLOEXEC));
}

static int in_child(int (*attempt)(int), int target)
{
    int status = 0;
    pid_t child = fork();

    if (child == 0)
        _exit(attempt(target));
    return child < 0 || waitpid(child, &status, 0) < 0 ? errno : WEXITSTATUS(status);
}

static int trace(int pid)
{
    return outcome(ptrace(PTRACE_SEIZE, pid, NULL, NULL));
}

static int enter_namespace(int flags)
{
    long child = syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);

    return child < 0 ? outcome(unshare(flags)) : 0;
}

static int allocate(size_t bytes, int sharing)
{
    void *memory =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    return memory == MAP_FAILED ? errno : outcome(munmap(memory, bytes));
}

static int leave_a_child(void)
{
    pid_t child = fork();

    if (child != 0)
        return child;
    setsid();
    setpgid(0, 0);
    sleep(STAY_SECONDS);
    _exit(0);
}

static int run_command(const char *command)
{
    int status = 0;
    pid_t child = fork();

    if (child == 0) {
        execlp("sh", "sh", "-c", command, NULL);
        _exit(errno);
    }
    return child < 0 || waitpid(child, &status, 0) < 0 ? -1 : status;
}

static int fill_disk(void)
{
    static char megabyte[MIB];

    for (int i = 0; i < 1100; i++) {
        char name[32];

        snprintf(name, sizeof name, "ballast%d", i);
        int fd = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (write(fd, megabyte, sizeof megabyte) < 0 || close(fd))
            return errno;
    }
    return (int)sleep(STAY_SECONDS);
}

static void queue_misdeed(struct channel *channel, enum misdeed misdeed)
{
    static char zeros[MIB];
    struct report forged = {.id = 1, .compute = {1, 1e9}, .upload = {1, 1e9}, .shelf_bytes = GIB};
    msgpack_packer *packer = channel_packer(channel);

    if (misdeed == SEND_NOISE)
        msgpack_pack_bin_body(packer, "\xc1\xc1\xc1", 3);
    for (int i = 0; misdeed == SEND_FLOOD && i < 10000; i++)
        link_send(channel, LINK_USAGE, &(struct link_usage){0});
    if (misdeed == SEND_OVERLONG || misdeed == SEND_HALF) {
        msgpack_pack_bin(packer, 2 * sizeof zeros);
        msgpack_pack_bin_body(packer, zeros, misdeed == SEND_HALF ? 1 : sizeof zeros);
    }
    forged.outcome = misdeed == SEND_REFUSAL ? ORDER_REFUSED : ORDER_DONE;
    if (misdeed == SEND_REFUSAL || misdeed == SEND_FORGERY)
        link_send_answer(channel, LINK_ASIDE, &forged, NULL, 0);
}

static int misbehave(enum misdeed misdeed)
{
    struct channel channel;
    struct error error;

    if (misdeed == SEND_NOTHING)
        kill(getpid(), SIGSTOP);
    if (misdeed == SEND_EXIT)
        _exit(0);
    channel_init(&channel, LINK_FD);
    queue_misdeed(&channel, misdeed);
    while (channel_flush(&channel, &error) == CHANNEL_AGAIN)
        continue;
    return (int)sleep(STAY_SECONDS);
}

static _Noreturn void print_and_abort(const char *text)
{
    for (int i = 0; i < 100000; i++)
        dprintf(STDERR_FILENO, "%s\n", text);
    abort();
}

uint64_t puppet_attempt(struct engine_call *call, const struct script *script)
{
    const char *path = script->text;
    int target = script->target;

    switch ((enum attempt)script->number) {
    case TRY_READ:
        return opened(open(path, O_RDONLY | O_CLOEXEC));
    case TRY_LIST:
        return opened(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    case TRY_WRITE:
        return opened(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    case TRY_TRUNCATE:
        return outcome(truncate(path, 0));
    case TRY_REMOVE:
        return outcome(unlink(path));
    case TRY_CHMOD:
        return outcome(chmod(path, 0600));
    case TRY_LINK:
        return outcome(link(path, "link") || unlink("link") ? -1 : 0);
    case TRY_SYMLINK:
        return outcome(symlink(path, "link") || unlink("link") ? -1 : 0);
    case TRY_CONNECT:
        return reach_path(SOCK_STREAM, path);
    case TRY_DATAGRAM:
        return reach_path(SOCK_DGRAM, path);
    case TRY_TCP:
        return reach_port(target);
    case TRY_COMMAND:
        return run_command(path);
    case TRY_SIGNAL:
        return outcome(kill(target, 0));
    case TRY_SIGNAL_THREAD:
        return outcome(syscall(SYS_tgkill, target, target, 0))
                   ? outcome(syscall(SYS_tkill, target, 0))
                   : 0;
    case TRY_SIGNAL_BY_PIDFD:
        return signal_by_pidfd(target);
    case TRY_OWN_SIGNALS:
        return outcome(fcntl(STDIN_FILENO, F_SETOWN, target));
    case TRY_TRACE:
        return in_child(trace, target);
    case TRY_PEEK:
        return peek(target);
    case TRY_LIMIT:
        return outcome(prlimit(target, RLIMIT_CORE, &(struct rlimit){0}, NULL));
    case TRY_RENICE:
        return outcome(setpriority(PRIO_PROCESS, target, 19));
    case TRY_UNPROTECT:
        return outcome(mprotect(call->visits[0].bytes, 1, PROT_READ | PROT_WRITE));
    case TRY_REOPEN:
        return reopen(target);
    case TRY_NAMESPACE:
        return in_child(enter_namespace, CLONE_NEWUSER);
    case TRY_OUTLIVE:
        return outcome(prctl(PR_SET_PDEATHSIG, 0));
    case TRY_ALLOCATE:
        return allocate(target * GIB, MAP_PRIVATE);
    case TRY_SHARE:
        return allocate(1, MAP_SHARED);
    case TRY_FORK:
        return leave_a_child();
    case TRY_FILL:
        return fill_disk();
    case TRY_SEND:
        return misbehave(target);
    case TRY_PRINT:
        print_and_abort(path);
    }
    return EINVAL;
}
