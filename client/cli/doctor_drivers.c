/* Each driver is loaded in a child process of its own, since a broken one may crash or hang. */
#include "client/cli/doctor.h"
#include "proto/text.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define VENDORS "/etc/OpenCL/vendors"
#define PATIENCE_SECONDS 60
#define MOST_PLATFORMS 16
#define ANY_DEVICE 0xffffffffU

static const struct known_driver {
    const char *icd, *library, *stem;
} known_drivers[] = {
    {"nvidia.icd", "libnvidia-opencl.so.1", "libnvidia-opencl"},
    {"amdocl64.icd", "libamdocl64.so", "libamdocl"},
    {"intel.icd", "/usr/lib/x86_64-linux-gnu/intel-opencl/libigdrcl.so", "libigdrcl"},
    {"pocl.icd", "libpocl.so.2", "libpocl"},
};

/* What the child found, in memory that it shares. */
struct probe {
    bool has_finished;
    unsigned devices;
    char fault[LIMIT_ERROR_BYTES]; /* why it does not load */
};

/* The start of a platform, as the cl_khr_icd extension lays it out. */
struct platform {
    const struct {
        void *get_platform_ids, *get_platform_info;
        int (*get_device_ids)(const struct platform *, uint64_t, unsigned, void *, unsigned *);
    } * dispatch;
};

static void count_devices(const char *library, struct probe *probe)
{
    void *driver = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
    void *(*find)(const char *name) = NULL;
    int (*list)(unsigned, const struct platform **, unsigned *) = NULL;
    const struct platform *platforms[MOST_PLATFORMS];
    unsigned count = 0;

    if (driver)
        *(void **)&find = dlsym(driver, "clGetExtensionFunctionAddress");
    if (find)
        *(void **)&list = find("clIcdGetPlatformIDsKHR");
    if (!list) {
        snprintf(probe->fault, sizeof probe->fault, "%s",
                 driver ? "it is no OpenCL driver" : dlerror());
        return;
    }
    if (list(MOST_PLATFORMS, platforms, &count) != 0)
        return;
    for (unsigned i = 0; i < MIN(count, MOST_PLATFORMS); i++) {
        unsigned devices;

        if (platforms[i]->dispatch->get_device_ids(platforms[i], ANY_DEVICE, 0, NULL, &devices) ==
            0)
            probe->devices += devices;
    }
}

static struct probe probe_driver(const char *library)
{
    struct probe *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct probe probe = {0};
    pid_t child = shared == MAP_FAILED ? -1 : fork();
    int status = 0;

    if (child == 0) {
        dup2(STDERR_FILENO, STDOUT_FILENO); /* a driver's chatter must not spoil the JSON */
        alarm(PATIENCE_SECONDS);
        count_devices(library, shared);
        shared->has_finished = true;
        _exit(0);
    }
    if (child < 0)
        snprintf(probe.fault, sizeof probe.fault, "no process can try it: %s", strerror(errno));
    else if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), shared->has_finished)
        probe = *shared;
    else
        snprintf(probe.fault, sizeof probe.fault, "it %s when it is loaded",
                 WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM ? "hangs" : "crashes");
    if (shared != MAP_FAILED)
        munmap(shared, sizeof *shared);
    return probe;
}

struct driver {
    const char *icd;
    char library[PATH_MAX];
    int unreadable; /* the errno of reading its ICD file */
    struct probe probe;
};

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* $OCL_ICD_VENDORS may also name a library itself. */
static void examine(struct driver *driver, const char *icd)
{
    FILE *file = ends_with(icd, ".icd") ? fopen(icd, "re") : NULL;

    driver->icd = icd;
    if (!ends_with(icd, ".icd"))
        snprintf(driver->library, sizeof driver->library, "%s", icd);
    else if (!file)
        driver->unreadable = errno;
    else if (fgets(driver->library, sizeof driver->library, file))
        driver->library[strcspn(driver->library, "\r\n")] = '\0';
    if (file)
        fclose(file);
    if (driver->library[0])
        driver->probe = probe_driver(driver->library);
}

static void report(struct doctor *doctor, const struct driver *driver, enum health if_faulty)
{
    const char *icd = driver->icd, *library = driver->library;
    unsigned devices = driver->probe.devices;

    if (driver->unreadable)
        doctor_note(
            doctor, if_faulty, "driver",
            sentence("%s cannot be read: %s", icd, strerror(driver->unreadable)).text,
            sentence(driver->unreadable == EACCES ? "sudo chmod a+r %s" : "sudo rm %s", icd).text);
    else if (!library[0] || driver->probe.fault[0])
        doctor_note(doctor, if_faulty, "driver",
                    sentence("%s names \"%s\", which does not load: %s", icd, library,
                             library[0] ? driver->probe.fault : "the file is empty")
                        .text,
                    sentence("install that driver again, or remove %s", icd).text);
    else if (devices == 0)
        doctor_note(doctor, if_faulty, "driver",
                    sentence("%s loads %s, but that driver has no device", icd, library).text,
                    sentence("check that the hardware is there, its kernel module is loaded and no "
                             "variable such as CUDA_VISIBLE_DEVICES or POCL_DEVICES hides it; "
                             "otherwise remove %s",
                             icd)
                        .text);
    else
        doctor_note(doctor, HEALTH_OK, "driver",
                    sentence("%s loads %s, with %u device%s", icd, library, devices,
                             devices == 1 ? "" : "s")
                        .text,
                    NULL);
}

static bool is_listed(const struct known_driver *known, const struct driver *drivers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strstr(drivers[i].library, known->stem))
            return true;
    return false;
}

/* Containers often get a driver's library without the file that announces it. */
static bool report_unlisted(struct doctor *doctor, const char *folder, const struct driver *drivers,
                            size_t count, enum health health)
{
    bool has_found = false;

    for (size_t i = 0; i < COUNT_OF(known_drivers); i++) {
        const struct known_driver *known = &known_drivers[i];

        if (is_listed(known, drivers, count) || probe_driver(known->library).devices == 0)
            continue;
        doctor_note(
            doctor, health, "driver",
            sentence("%s is installed and has a device, but its ICD file is missing from %s",
                     known->library, folder)
                .text,
            sentence("sudo mkdir -p %s && echo %s | sudo tee %s/%s, and start the daemon again",
                     folder, known->library, folder, known->icd)
                .text);
        has_found = true;
    }
    return has_found;
}

static void check_device_files(struct doctor *doctor)
{
    glob_t files = {0};

    glob("/dev/{nvidia[0-9]*,nvidiactl,nvidia-uvm,kfd,dri/renderD*}", GLOB_BRACE, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++)
        if (access(files.gl_pathv[i], R_OK | W_OK) != 0 && errno == EACCES)
            doctor_note_access(doctor, HEALTH_WARNING, "driver", files.gl_pathv[i],
                               "give it to a group such as render, and join that");
    globfree(&files);
}

void doctor_check_drivers(struct doctor *doctor)
{
    const char *chosen = getenv("OCL_ICD_VENDORS");
    const char *place = chosen && chosen[0] ? chosen : VENDORS;
    bool is_one = ends_with(place, ".icd") || strstr(place, ".so");
    struct sentence pattern =
        is_one ? sentence("%s%s",
                          ends_with(place, ".icd") && !strchr(place, '/') ? VENDORS "/" : "", place)
               : sentence("%s/*.icd", place);
    glob_t files = {0};
    unsigned devices = 0;

    glob(pattern.text, is_one ? GLOB_NOCHECK : 0, NULL, &files);

    struct driver *drivers = calloc(files.gl_pathc + 1, sizeof *drivers);
    size_t count = drivers ? files.gl_pathc : 0;
    for (size_t i = 0; i < count; i++) {
        examine(&drivers[i], files.gl_pathv[i]);
        devices += drivers[i].probe.devices;
    }

    enum health if_faulty = devices > 0 ? HEALTH_WARNING : HEALTH_PROBLEM;
    for (size_t i = 0; i < count; i++)
        report(doctor, &drivers[i], if_faulty);
    if (!is_one && access(place, R_OK | X_OK) != 0 && errno == EACCES)
        doctor_note_access(doctor, HEALTH_PROBLEM, "driver", place,
                           sentence("sudo chmod a+rx %s", place).text);
    else if (!is_one && !report_unlisted(doctor, place, drivers, count, if_faulty) && count == 0)
        doctor_note(doctor, HEALTH_PROBLEM, "driver",
                    sentence("%s has no ICD file, so there is no OpenCL driver", place).text,
                    "install your GPU's OpenCL driver, or for the CPU: sudo apt-get install "
                    "pocl-opencl-icd");
    check_device_files(doctor);
    free(drivers);
    globfree(&files);
}
