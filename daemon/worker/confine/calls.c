/*
 * Seccomp: the system calls that a sandbox may make.
 *
 * One filter lists what is allowed, and a second takes back single uses of those calls. The rest
 * fails as if the kernel lacked it, which is the one refusal that libraries have a fallback for.
 */
#include "daemon/worker/confine/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define INT_BITS 0xffffffffU /* the kernel ignores the upper half of an int's register */
#define IOCTL_GROUP_BITS 0xff00U
#define SOCKET_TYPE_BITS 0xfU

/* None of these reaches past the sandbox, but through files, which Landlock guards. */
static const char common_calls[] =
    /* Memory */
    "brk mmap munmap mremap mprotect madvise msync mincore mlock munlock membarrier "
    "get_mempolicy set_mempolicy mbind "
    /* Descriptors */
    "read readv pread64 preadv write writev pwrite64 pwritev sendmsg recvmsg lseek close "
    "close_range dup dup2 dup3 fcntl flock pipe pipe2 eventfd2 poll ppoll select pselect6 "
    "epoll_create1 epoll_ctl epoll_wait epoll_pwait fsync fdatasync ftruncate fadvise64 "
    /* Files, but not their owners, modes, times and attributes, which Landlock leaves open */
    "open openat stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 "
    "readlink readlinkat getdents getdents64 getcwd chdir fchdir umask mkdir mkdirat rmdir unlink "
    "unlinkat rename renameat renameat2 link linkat "
    /* Threads and processes, which cannot leave their group */
    "clone fork vfork execve wait4 waitid exit exit_group futex set_robust_list set_tid_address "
    "rseq arch_prctl prctl sched_yield getrlimit setrlimit getrusage "
    "rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend rt_sigtimedwait sigaltstack "
    "restart_syscall pause "
    /* Facts */
    "getpid getppid gettid getuid geteuid getgid getegid getgroups getpgrp uname sysinfo getcpu "
    "getrandom getpriority sched_getaffinity sched_getparam sched_getscheduler "
    "sched_get_priority_min sched_get_priority_max "
    "clock_gettime clock_getres gettimeofday time times nanosleep clock_nanosleep ";

/* NVIDIA's driver listens on a local socket. Without connect and accept, that leads nowhere. */
static const char hardware_calls[] =
    "ioctl memfd_create fallocate sched_setaffinity bind listen getsockname getsockopt setsockopt "
    "timerfd_create timerfd_settime ";

/* These name a process first, which must be the caller, as 0 or by its id. */
static const char calls_on_zero[] = "prlimit64 sched_setaffinity sched_setscheduler ";
static const char calls_on_self[] = "kill tgkill rt_sigqueueinfo rt_tgsigqueueinfo ";

/* A use of a call: one in which those bits of an argument have that value. */
struct use {
    int call;
    unsigned argument, bits, value;
};

#define CLONE_WITH(flag)               \
    {                                  \
        SCMP_SYS(clone), 0, flag, flag \
    }

static const struct use barred_uses[] = {
    CLONE_WITH(CLONE_NEWUSER), /* without which no other namespace can be had */
    CLONE_WITH(CLONE_PARENT),
    {SCMP_SYS(prctl), 0, INT_BITS, PR_SET_PDEATHSIG},

    /* These have the kernel signal another process, or make one wait. */
    {SCMP_SYS(fcntl), 1, INT_BITS, F_SETOWN},
    {SCMP_SYS(fcntl), 1, INT_BITS, F_SETOWN_EX},
    {SCMP_SYS(fcntl), 1, INT_BITS, F_SETLEASE},
    {SCMP_SYS(fcntl), 1, INT_BITS, F_ADD_SEALS},

    /* Those of sockets, of terminals and of file systems. */
    {SCMP_SYS(ioctl), 1, IOCTL_GROUP_BITS, 0x89 << 8},
    {SCMP_SYS(ioctl), 1, INT_BITS, TIOCSTI},
    {SCMP_SYS(ioctl), 1, IOCTL_GROUP_BITS, 'f' << 8},
    {SCMP_SYS(ioctl), 1, IOCTL_GROUP_BITS, 'X' << 8},
    {SCMP_SYS(ioctl), 1, IOCTL_GROUP_BITS, 0x94 << 8},
};

/* It would escape the limit on private memory. A driver may need it. */
static const struct use anonymous_sharing = {SCMP_SYS(mmap), 3, MAP_SHARED | MAP_ANONYMOUS,
                                             MAP_SHARED | MAP_ANONYMOUS};

/* Each name ends with a space. One that this architecture lacks is passed over. */
static int allow(scmp_filter_ctx filter, const char *names, unsigned condition_count,
                 const struct scmp_arg_cmp *conditions)
{
    int status = 0;

    for (const char *end; status == 0 && (end = strchr(names, ' ')); names = end + 1) {
        char name[32];

        snprintf(name, sizeof name, "%.*s", (int)(end - names), names);
        int call = seccomp_syscall_resolve_name(name);
        if (call >= 0)
            status =
                seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, call, condition_count, conditions);
    }
    return status;
}

/* A datagram socket could send to any address without connecting. */
static int allow_hardware(scmp_filter_ctx filter)
{
    static const int types[] = {SOCK_STREAM, SOCK_SEQPACKET};
    int status = allow(filter, hardware_calls, 0, NULL);

    for (size_t i = 0; status == 0 && i < COUNT_OF(types); i++) {
        struct scmp_arg_cmp local[] = {{0, SCMP_CMP_EQ, AF_UNIX, 0},
                                       {1, SCMP_CMP_MASKED_EQ, SOCKET_TYPE_BITS, types[i]}};

        status = allow(filter, "socket socketpair ", COUNT_OF(local), local);
    }
    return status;
}

static int add_allowed(scmp_filter_ctx filter, bool needs_hardware)
{
    int status = allow(filter, common_calls, 0, NULL);

    if (status == 0)
        status = allow(filter, calls_on_zero, 1, &(struct scmp_arg_cmp){0, SCMP_CMP_EQ, 0, 0});
    if (status == 0)
        status =
            allow(filter, calls_on_self, 1, &(struct scmp_arg_cmp){0, SCMP_CMP_EQ, getpid(), 0});
    return status == 0 && needs_hardware ? allow_hardware(filter) : status;
}

static int bar(scmp_filter_ctx filter, const struct use *use)
{
    struct scmp_arg_cmp condition = {use->argument, SCMP_CMP_MASKED_EQ, use->bits, use->value};

    return seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(EPERM), use->call, 1, &condition);
}

static int add_barred(scmp_filter_ctx filter, bool needs_hardware)
{
    int status = needs_hardware ? 0 : bar(filter, &anonymous_sharing);

    for (size_t i = 0; status == 0 && i < COUNT_OF(barred_uses); i++)
        status = bar(filter, &barred_uses[i]);
    return status;
}

bool confine_calls(bool needs_hardware, struct error *error)
{
    scmp_filter_ctx barred = seccomp_init(SCMP_ACT_ALLOW);
    scmp_filter_ctx allowed = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int status = barred && allowed ? add_barred(barred, needs_hardware) : -ENOMEM;

    if (status == 0)
        status = add_allowed(allowed, needs_hardware);
    if (status == 0)
        status = seccomp_load(barred);
    if (status == 0)
        status = seccomp_load(allowed);
    seccomp_release(barred);
    seccomp_release(allowed);
    errno = -status;
    return status == 0 || error_errno(error, ERROR_SYSTEM, "installing a seccomp filter");
}
