/* Landlock: the files that a sandbox may use. It also shields every process outside. */
#include "daemon/worker/confine/confine.h"
#include "daemon/worker/confine/support.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/landlock.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel may be newer than its headers, so what came after version 1 is spelt out here. */
#define ACCESS_REFER (1ULL << 13)
#define ACCESS_TRUNCATE (1ULL << 14)
#define ALL_TCP 3ULL
#define ALL_SCOPES 3ULL /* signals, and abstract sockets */
enum { TRUNCATE_VERSION = 3, TCP_VERSION = 4, SCOPE_VERSION = 6 };

struct ruleset_attributes {
    uint64_t files, network, scopes;
};

#define READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define RUN (READ | LANDLOCK_ACCESS_FS_EXECUTE)
#define WRITE (READ | LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE)
#define OWN                                                              \
    (WRITE | LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_DIR | \
     LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR | ACCESS_REFER)
#define FOR_FILES ((RUN | WRITE) & ~LANDLOCK_ACCESS_FS_READ_DIR)

struct grant {
    const char *pattern;
    uint64_t access;
};

static const struct grant common_grants[] = {
    {"{,/usr,/usr/local}/{bin,lib,lib32,lib64,libexec}", RUN},
    {"{/usr,/usr/local}/{share,include}", READ},
    {"{/usr/local/{nvidia,cuda},/opt/{rocm,amdgpu,intel}}*", RUN},
    {"/etc/{OpenCL,ld.so.cache,ld.so.conf,ld.so.conf.d}", READ},
    {"/dev/{null,zero}", WRITE},
    {"/dev/urandom", READ},
    {"/proc/{self,cpuinfo,meminfo,stat,sys/vm}", READ},
    {"/sys/{devices/system,bus/cpu,bus/node,fs/cgroup,kernel/mm}", READ},
};

static const struct grant hardware_grants[] = {
    {"/dev/{nvidia*,dri/renderD*,kfd,accel,dxg,mali*,kgsl*}", WRITE},
    {"/dev/dri", LANDLOCK_ACCESS_FS_READ_DIR},
    {"/proc/{driver,devices,modules,version,filesystems,sys/kernel}", READ},
    {"/proc/self/task", WRITE}, /* drivers name their threads there */
    {"/sys/{devices,bus,class,module}", READ},
};

struct ruleset {
    int fd;
    uint64_t handled;
};

/*
 * What gets no rule stays closed. A rule holds for an inode, and /proc makes new ones unless the
 * old are in use, so its descriptors stay open.
 */
static void allow(struct ruleset *ruleset, const char *path, uint64_t access)
{
    int fd = open(path, O_PATH | O_CLOEXEC);
    struct stat status;

    if (fd < 0)
        return;
    if (fstat(fd, &status) || !S_ISDIR(status.st_mode))
        access &= FOR_FILES;
    struct landlock_path_beneath_attr rule = {access & ruleset->handled, fd};
    syscall(SYS_landlock_add_rule, ruleset->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
    if (strncmp(path, "/proc/", strlen("/proc/")) != 0)
        close(fd);
}

static void allow_all(struct ruleset *ruleset, const struct grant *grants, size_t count)
{
    for (const struct grant *grant = grants; grant < grants + count; grant++) {
        glob_t found = {0};

        glob(grant->pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++)
            allow(ruleset, found.gl_pathv[i], grant->access);
        globfree(&found);
    }
}

/* Calls `visit` for the plain files in a folder of `length` bytes whose names match. */
static void for_each_file(struct ruleset *ruleset, const char *folder, size_t length,
                          const char *names, void (*visit)(struct ruleset *, const char *))
{
    char pattern[PATH_MAX];
    glob_t found = {0};

    if (folder[0] != '/' ||
        snprintf(pattern, sizeof pattern, "%.*s/%s", (int)length, folder, names) >= PATH_MAX)
        return;
    glob(pattern, GLOB_BRACE | GLOB_MARK | GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (strrchr(found.gl_pathv[i], '/')[1] != '\0')
            visit(ruleset, found.gl_pathv[i]);
    globfree(&found);
}

static void allow_reading(struct ruleset *ruleset, const char *path)
{
    allow(ruleset, path, READ);
}

/* A folder that the environment names may be anyone's home, so only its libraries are opened. */
static void allow_libraries(struct ruleset *ruleset, const char *folder, size_t length)
{
    for_each_file(ruleset, folder, length, "{*.so,lib*.so.*}", allow_reading);
}

static void allow_driver(struct ruleset *ruleset, const char *icd_path)
{
    char library[PATH_MAX] = "";
    FILE *icd = fopen(icd_path, "re");

    if (!icd)
        return;
    allow_reading(ruleset, icd_path);
    if (fgets(library, sizeof library, icd) && strrchr(library, '/'))
        allow_libraries(ruleset, library, strrchr(library, '/') - library);
    fclose(icd);
}

/* The loader takes a folder of .icd files, one such file, or a library. */
static void allow_vendors(struct ruleset *ruleset, const char *path)
{
    struct stat status;

    if (!path || stat(path, &status))
        return;
    if (S_ISDIR(status.st_mode)) {
        allow(ruleset, path, LANDLOCK_ACCESS_FS_READ_DIR);
        for_each_file(ruleset, path, strlen(path), "*.icd", allow_driver);
    } else {
        allow_driver(ruleset, path);
    }
}

static void allow_drivers(struct ruleset *ruleset)
{
    allow_vendors(ruleset, "/etc/OpenCL/vendors");
    allow_vendors(ruleset, getenv("OCL_ICD_VENDORS"));
    allow_vendors(ruleset, getenv("OPENCL_VENDOR_PATH"));
    for (const char *folders = getenv("LD_LIBRARY_PATH"); folders && *folders;) {
        size_t length = strcspn(folders, ":");

        allow_libraries(ruleset, folders, length);
        folders += length + (folders[length] == ':');
    }
}

bool confine_files(const char *home, bool needs_hardware, struct error *error)
{
    int version = support_landlock_version();
    struct ruleset_attributes attributes = {
        .files = ((version >= TRUNCATE_VERSION ? ACCESS_TRUNCATE : ACCESS_REFER) << 1) - 1,
        .network = version >= TCP_VERSION ? ALL_TCP : 0,
        .scopes = version >= SCOPE_VERSION ? ALL_SCOPES : 0,
    };
    struct ruleset ruleset = {
        .fd = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0),
        .handled = attributes.files};

    if (ruleset.fd < 0)
        return error_errno(error, ERROR_SYSTEM, "making a Landlock ruleset");
    allow_all(&ruleset, common_grants, COUNT_OF(common_grants));
    if (needs_hardware)
        allow_all(&ruleset, hardware_grants, COUNT_OF(hardware_grants));
    allow_drivers(&ruleset);
    allow(&ruleset, home, OWN);

    bool is_confined = syscall(SYS_landlock_restrict_self, ruleset.fd, 0) == 0 ||
                       error_errno(error, ERROR_SYSTEM, "enforcing a Landlock ruleset");
    close(ruleset.fd);
    return is_confined;
}
