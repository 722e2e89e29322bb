/* hcd-worker: the only program that loads OpenCL. The daemon starts one for each device. */
#include "daemon/worker/link.h"
#include "daemon/worker/worker.h"
#include "kernels/runtime/cache.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

static const char usage[] = "usage: hcd-worker --list|--serve|--sandbox [CACHE_DIR]\n"
                            "Not for use by hand: `hcd serve` starts it.\n";

/* If the daemon died before this, the link is already closed. */
static void tie_to_daemon(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGINT, SIG_IGN); /* a terminal sends it to all, and the daemon must stop first */
    unsetenv("NOTIFY_SOCKET");
    fcntl(LINK_FD, F_SETFD, FD_CLOEXEC);
    closefrom(LINK_FD + 1); /* whatever the daemon inherited */
}

static void place_driver_caches(const char *cache_dir)
{
    char path[PATH_MAX];

    if (!getenv("POCL_CACHE_DIR") && cache_make_folder(path, cache_dir, "pocl"))
        setenv("POCL_CACHE_DIR", path, 0);
    if (!getenv("CUDA_CACHE_PATH") && cache_make_folder(path, cache_dir, "cuda"))
        setenv("CUDA_CACHE_PATH", path, 0);
}

static void list_devices(struct channel *channel)
{
    struct device_info infos[LIMIT_DEVICES];
    size_t count = device_list(infos, LIMIT_DEVICES);

    for (size_t i = 0; i < count; i++)
        link_send(channel, LINK_DEVICE, &infos[i]);
}

static bool serve(struct channel *channel, const char *cache_dir, bool is_sandbox)
{
    struct worker_options options = {cache_dir, is_sandbox};
    struct error error = {0};

    prctl(PR_SET_TIMERSLACK, 1000); /* nanoseconds; the default would double the shortest naps */
    fcntl(LINK_FD, F_SETFL, O_NONBLOCK);
    if (worker_run(channel, &options, &error))
        return true;
    link_send(channel, LINK_FAILED, &error);
    return false;
}

int main(int count, char **arguments)
{
    bool is_listing = count > 1 && strcmp(arguments[1], "--list") == 0;
    bool is_sandbox = count > 1 && strcmp(arguments[1], "--sandbox") == 0;
    bool is_serving = is_sandbox || (count > 1 && strcmp(arguments[1], "--serve") == 0);
    struct stat link;

    if (!(is_listing || is_serving) || count > 3 || fstat(LINK_FD, &link) ||
        !S_ISSOCK(link.st_mode)) {
        fputs(usage, stderr);
        return 2;
    }
    const char *cache_dir = arguments[2];
    struct phrase build = link_build();
    struct channel channel;
    struct error error;

    tie_to_daemon();
    if (!is_sandbox)
        place_driver_caches(cache_dir);
    channel_init(&channel, LINK_FD);
    link_send(&channel, LINK_HELLO, &build);
    if (is_listing)
        list_devices(&channel);
    bool has_failed = is_serving && !serve(&channel, cache_dir, is_sandbox);

    fcntl(LINK_FD, F_SETFL, 0);
    while (channel_flush(&channel, &error) == CHANNEL_AGAIN)
        continue;
    /* Drivers' exit handlers hang or crash while a kernel or a build is running. */
    _exit(has_failed);
}
