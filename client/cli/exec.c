/* hcd exec: runs a program with the drop-in BLAS preloaded. */
#include "client/cli/exec_report.h"
#include "client/cli/subcommands.h"
#include "proto/endpoint.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define LIBRARY "libhcdblas.so"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNALLED = 128 }; /* as in the shell */

/* What another process may send to this one, meaning the program. */
static const int passed_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                     SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH};

/* Sets a variable to `first`, a separator and `second`; or to `second` if `first` is empty. */
static bool set_joined(const char *variable, const char *first, const char *separator,
                       const char *second, struct error *error)
{
    char *value;

    if (asprintf(&value, "%s%s%s", first, first[0] ? separator : "", second) < 0)
        return error_no_memory(error);

    bool is_set = setenv(variable, value, true) == 0;
    free(value);
    return is_set || error_no_memory(error);
}

static bool find_library(char library[PATH_MAX], struct error *error)
{
    static const char *const places[] = {HCD_LIBDIR_FROM_BINDIR, "../lib", "."};
    char folder[PATH_MAX], path[PATH_MAX + 32];

    if (!realpath("/proc/self/exe", folder))
        return error_errno(error, ERROR_SYSTEM, "finding hcd's own folder");
    *strrchr(folder, '/') = '\0';
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        snprintf(path, sizeof path, "%s/%s/" LIBRARY, folder, places[i]);
        if (realpath(path, library))
            return true;
    }
    return error_set(error, ERROR_NOT_FOUND, LIBRARY " is in neither %s nor %s/../lib", folder,
                     folder);
}

/* Last, since a sanitizer must come first, and what else was preloaded should keep its names. */
static bool preload(struct error *error)
{
    const char *others = getenv("LD_PRELOAD");
    char library[PATH_MAX];

    if (!find_library(library, error))
        return false;
    if (strpbrk(library, " :"))
        return error_set(error, ERROR_BAD_FILE,
                         "cannot preload \"%s\", since its path has a space or a colon", library);
    return set_joined("LD_PRELOAD", others ? others : "", ":", library, error);
}

/* The program may change its folder, so a relative path is made absolute. */
static bool pass_socket(const char *address, struct error *error)
{
    char folder[PATH_MAX] = "";

    if (!address)
        return true;
    if (address[0] != '/' && !strstr(address, "://") && !getcwd(folder, sizeof folder))
        return error_errno(error, ERROR_SYSTEM, "finding the current folder");
    return set_joined(ENDPOINT_VARIABLE, folder, "/", address, error);
}

static _Noreturn void become(struct words words)
{
    signal(SIGXFSZ, SIG_DFL);
    execvp(words.items[0], (char *const *)words.items);

    int cause = errno;
    fprintf(stderr, "hcd: cannot run %s: %s\n", words.items[0], strerror(cause));
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* The program opens it by a path, so that it reaches children that close their descriptors. */
static struct tally *share_tally(struct error *error)
{
    int fd = memfd_create("hcd-report", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    struct tally *tally;
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fd);
    if (fd >= 0 && ftruncate(fd, sizeof *tally) == 0 && fcntl(fd, F_ADD_SEALS, TALLY_SEALS) == 0 &&
        setenv(TALLY_VARIABLE, path, true) == 0 &&
        (tally = mmap(NULL, sizeof *tally, PROT_READ, MAP_SHARED, fd, 0)) != MAP_FAILED)
        return tally;
    error_format_errno(error, ERROR_SYSTEM, "making shared memory for the report");
    return NULL;
}

/* Passes on signals until the child ends. Those from the terminal have reached it already. */
static int supervise(pid_t child, const sigset_t *watched)
{
    siginfo_t received;
    int status;

    while (waitpid(child, &status, WNOHANG) != child)
        if (sigwaitinfo(watched, &received) > 0 && received.si_signo != SIGCHLD &&
            received.si_code <= SI_USER && received.si_pid != child)
            kill(child, received.si_signo);
    return status;
}

static bool run_child(struct words words, int *status, struct error *error)
{
    void (*on_child)(int) = signal(SIGCHLD, SIG_DFL); /* if it is ignored, no status is kept */
    pid_t parent = getpid();
    sigset_t watched, previous;

    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    for (size_t i = 0; i < COUNT_OF(passed_signals); i++)
        sigaddset(&watched, passed_signals[i]);
    sigprocmask(SIG_BLOCK, &watched, &previous);

    pid_t child = fork();
    if (child < 0)
        return error_errno(error, ERROR_SYSTEM, "starting %s", words.items[0]);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent)
            raise(SIGKILL);
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &previous, NULL);
        become(words);
    }
    *status = supervise(child, &watched);
    return true;
}

static _Noreturn void end_as(int status)
{
    sigset_t fatal;

    if (WIFEXITED(status))
        _exit(WEXITSTATUS(status));
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* the program's core is the one to keep */
    signal(WTERMSIG(status), SIG_DFL);
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(WTERMSIG(status));
    _exit(EXIT_SIGNALLED + WTERMSIG(status));
}

/* Returns only if it fails. */
bool command_exec(struct client *client, struct words words, struct error *error)
{
    bool is_json = client_has(client, OPTION_JSON);
    const struct tally *tally;
    int status;

    if (!preload(error) || !pass_socket(client_option(client, OPTION_SOCKET), error))
        return false;
    if (!is_json && !client_has(client, OPTION_REPORT))
        become(words);
    if (!(tally = share_tally(error)) || !run_child(words, &status, error))
        return false;

    /* The report goes to standard error. If nobody reads that, the status still stands. */
    signal(SIGPIPE, SIG_IGN);
    if (dup2(STDERR_FILENO, STDOUT_FILENO) >= 0 && !exec_report(tally, is_json, error))
        fprintf(stderr, "hcd: %s\n", error->message);
    fflush(stdout);
    end_as(status);
}
