#include "daemon/worker/confine/confine.h"

#include "daemon/worker/confine/support.h"
#include "kernels/runtime/cache.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define FILE_BYTES (256 * MIB)
#define OPEN_FILES 1024
#define FURTHER_THREADS 1024
#define COMPILER_BYTES (2 * GIB)

/* Never raises one. */
static bool set_limit(int resource, rlim_t most, struct error *error)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max = MIN(most, limit.rlim_max);
        if (setrlimit(resource, &limit) == 0)
            return true;
    }
    return error_errno(error, ERROR_SYSTEM, "setting resource limit %d", resource);
}

/* The kernel counts all of a user's threads against the limit, wherever they run. */
static bool set_limits(struct error *error)
{
    struct sysinfo system = {0};

    sysinfo(&system);
    return set_limit(RLIMIT_CORE, 0, error) && set_limit(RLIMIT_FSIZE, FILE_BYTES, error) &&
           set_limit(RLIMIT_NOFILE, OPEN_FILES, error) && set_limit(RLIMIT_RTPRIO, 0, error) &&
           set_limit(RLIMIT_NICE, 0, error) &&
           set_limit(RLIMIT_NPROC, system.procs + get_nprocs() + FURTHER_THREADS, error);
}

static uint64_t data_bytes(void)
{
    const int data_field = 5;
    char text[256] = "";
    char *field = text;
    uint64_t pages = 0;
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);

    if (fd >= 0 && read(fd, text, sizeof text - 1) > 0)
        for (int i = 0; i <= data_field; i++)
            pages = strtoull(field, &field, 10);
    if (fd >= 0)
        close(fd);
    return pages * (uint64_t)sysconf(_SC_PAGESIZE);
}

/* A discrete device's driver may shadow buffers in host memory, and a MapReduce spills there. */
bool confine_memory(uint64_t device_bytes, uint64_t host_bytes, struct error *error)
{
    uint64_t all = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t bytes = MIN(MIN(device_bytes, all) + MIN(host_bytes, all), all);

    return set_limit(RLIMIT_DATA, data_bytes() + bytes + COMPILER_BYTES, error);
}

/* If memory runs out, a user's code goes before anything else does. */
static void volunteer_for_oom_killer(void)
{
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

    if (fd < 0)
        return;
    dprintf(fd, "1000");
    close(fd);
}

static bool drop_privileges(struct error *error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    return (syscall(SYS_capset, &header, none) == 0 &&
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0) ||
           error_errno(error, ERROR_SYSTEM, "giving up privileges");
}

static bool make_home(const char *cache_dir, char home[PATH_MAX])
{
    char path[PATH_MAX];

    return cache_make_folder(path, cache_dir, ".") && realpath(path, home);
}

static bool make_temporary_home(char home[PATH_MAX], struct error *error)
{
    snprintf(home, PATH_MAX, "%s/hcd-sandbox-XXXXXX", P_tmpdir);
    return mkdtemp(home) || error_errno(error, ERROR_SYSTEM, "making %s", home);
}

/* Relative paths in a user's #include must not start from the daemon's folder. */
static bool move_in(const char *home, struct error *error)
{
    static const char *const variables[] = {"HOME", "TMPDIR", "XDG_CACHE_HOME", "POCL_CACHE_DIR",
                                            "CUDA_CACHE_PATH"};
    const char *vendors = getenv("OCL_ICD_VENDORS");
    char path[PATH_MAX];

    if (vendors && realpath(vendors, path))
        setenv("OCL_ICD_VENDORS", path, 1);
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (setenv(variables[i], home, 1))
            return error_no_memory(error);
    umask(S_IRWXG | S_IRWXO);
    return chdir(home) == 0 || error_errno(error, ERROR_SYSTEM, "entering %s", home);
}

bool confine(const char *cache_dir, bool needs_hardware, char home[PATH_MAX], struct error *error)
{
    bool is_temporary = !make_home(cache_dir, home);

    if ((is_temporary && !make_temporary_home(home, error)) ||
        !warden_start(home, is_temporary, error) || !move_in(home, error))
        return false;
    volunteer_for_oom_killer();
    return set_limits(error) && drop_privileges(error) &&
           (support_landlock_version() < LEAST_LANDLOCK_VERSION ||
            confine_files(home, needs_hardware, error)) &&
           (!support_has_seccomp() || confine_calls(needs_hardware, error));
}
