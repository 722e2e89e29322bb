/*
 * Each warden of a home holds a shared lock on it. The last to leave empties a home that has grown
 * large, since a driver does not survive the loss of files that it is using.
 */
#include "daemon/worker/confine/confine.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define KEPT_BYTES (256 * MIB)
#define TOLERATED_BYTES GIB
#define WALK_STEP_BYTES (64 * MIB) /* that the disk must lose before the home is weighed again */
#define LEAST_FILE_BYTES (4 * KIB)
#define ROUND_SECONDS 1
#define WALK_DESCRIPTORS 16

static uint64_t weight; /* nftw passes no context */

static int add_weight(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)path;
    (void)walk;
    if (type != FTW_NS)
        weight += MAX((uint64_t)status->st_blocks * S_BLKSIZE, LEAST_FILE_BYTES);
    return 0;
}

static uint64_t weigh(const char *home)
{
    weight = 0;
    nftw(home, add_weight, WALK_DESCRIPTORS, FTW_PHYS | FTW_MOUNT);
    return weight;
}

static int remove_content(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    if (walk->level > 0)
        remove(path);
    return 0;
}

static uint64_t free_bytes(int folder)
{
    struct statvfs disk;

    return fstatvfs(folder, &disk) ? 0 : (uint64_t)disk.f_bfree * disk.f_frsize;
}

/* Returns when the sandbox has ended, or must. */
static void watch(pid_t sandbox, const char *home, int folder)
{
    const struct timespec round = {.tv_sec = ROUND_SECONDS};
    uint64_t mark = free_bytes(folder);
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    while (getppid() == sandbox && sigtimedwait(&signals, NULL, &round) < 0) {
        uint64_t now = free_bytes(folder);

        if (now + WALK_STEP_BYTES > mark) {
            mark = MAX(mark, now);
            continue;
        }
        mark = now;
        if (weigh(home) > TOLERATED_BYTES)
            return;
    }
}

/* It stays in the sandbox's session, which keeps the group's number from being used again. */
static _Noreturn void run_warden(pid_t sandbox, const char *home, int folder, bool is_temporary)
{
    prctl(PR_SET_NAME, "hcd-warden");
    for (int fd = 0; fd < folder; fd++)
        close(fd);
    closefrom(folder + 1);
    watch(sandbox, home, folder);
    kill(-sandbox, SIGKILL);

    if (is_temporary || (weigh(home) > KEPT_BYTES && flock(folder, LOCK_EX | LOCK_NB) == 0))
        nftw(home, remove_content, WALK_DESCRIPTORS, FTW_PHYS | FTW_MOUNT | FTW_DEPTH);
    if (is_temporary)
        rmdir(home);
    _exit(0);
}

bool warden_start(const char *home, bool is_temporary, struct error *error)
{
    pid_t sandbox = getpid();
    int folder = open(home, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (folder < 0)
        return error_errno(error, ERROR_SYSTEM, "opening %s", home);
    flock(folder, LOCK_SH);
    pid_t warden = fork();
    if (warden == 0)
        run_warden(sandbox, home, folder, is_temporary);
    bool is_started = (warden > 0 && setpgid(warden, warden) == 0) ||
                      error_errno(error, ERROR_SYSTEM, "starting its warden");
    close(folder);
    return is_started;
}
