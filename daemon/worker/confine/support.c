#include "daemon/worker/confine/support.h"

#include <errno.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int support_landlock_version(void)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

    return (int)MAX(version, 0);
}

/* A kernel that knows filters gets as far as reading this one. */
bool support_has_seccomp(void)
{
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL) < 0 && errno == EFAULT;
}

bool support_check(struct error *error)
{
    int version = support_landlock_version();

    if (version == 0)
        return error_set(error, ERROR_SYSTEM,
                         "the kernel has no Landlock (it needs Linux 5.19 or later, with "
                         "landlock among its security modules)");
    if (version < LEAST_LANDLOCK_VERSION)
        return error_set(error, ERROR_SYSTEM,
                         "the kernel's Landlock is too old (it needs Linux 5.19 or later)");
    return support_has_seccomp() ||
           error_set(error, ERROR_SYSTEM, "the kernel has no seccomp filters");
}
