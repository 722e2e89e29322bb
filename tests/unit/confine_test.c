/*
 * What code in a sandbox cannot do. Each attempt is made in a built-in worker too, where it must
 * work, or its failure in the sandbox would prove nothing.
 */
#include "daemon/fleet/cell.h"
#include "tests/unit/errand_rig.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define SECRET "swordfish"

static char folder[PATH_MAX], cache[PATH_MAX];
static struct rig rig;
static int inherited;

struct path {
    char text[256];
};

static struct path in_folder(const char *name)
{
    struct path path = {""};

    text_append(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

static int open_rig(void **state)
{
    (void)state;
    rig_make_folder(folder);
    snprintf(cache, sizeof cache, "%s", in_folder("cache").text);
    setenv("HCD_TOKEN", SECRET, 1);
    inherited = open(folder, O_RDONLY); /* NOLINT(android-cloexec-open): as a careless parent's */
    rig = (struct rig){.mode = MEMORY_AUTO, .cache_dir = cache};
    puppets_open(&rig);
    return 0;
}

static int close_rig(void **state)
{
    (void)state;
    rig_close(&rig);
    close(inherited);
    rig_remove_folder(folder);
    return 0;
}

static void need_confinement(void)
{
    struct error error;

    if (!fleet_can_confine(rig.fleet, &error))
        skip();
}

static uint64_t attempt_as(enum way way, uint32_t user, enum attempt attempt, const char *text,
                           int target)
{
    struct trip trip = {.way = way, .user = user, .script = {ACT_ATTEMPT, attempt, target, ""}};

    snprintf(trip.script.text, sizeof trip.script.text, "%s", text);
    return trip_make_last(&rig, &trip, ERROR_NONE);
}

static void assert_barred(enum attempt attempt, const char *text, int target)
{
    if (attempt_as(WAY_SANDBOX, 0, attempt, text, target) == 0)
        fail_msg("attempt %d on \"%s\" or %d worked in a sandbox", attempt, text, target);
    int failure = (int)attempt_as(WAY_ASIDE, 0, attempt, text, target);
    if (failure)
        fail_msg("attempt %d on \"%s\" fails anywhere: %s", attempt, text, strerror(failure));
}

static void assert_runs(const char *command)
{
    if (attempt_as(WAY_SANDBOX, 0, TRY_COMMAND, command, 0) != 0)
        fail_msg("this failed in a sandbox: %s", command);
}

static struct path make_file(const char *name, const char *text)
{
    struct path path = in_folder(name);
    FILE *file = fopen(path.text, "we");

    assert_non_null(file);
    fputs(text, file);
    fclose(file);
    return path;
}

static void files_are_out_of_reach(void **state)
{
    const enum attempt attempts[] = {TRY_READ, TRY_WRITE, TRY_TRUNCATE, TRY_CHMOD, TRY_REMOVE};
    struct path file = make_file("diary", SECRET);

    (void)state;
    need_confinement();
    assert_int_not_equal(attempt_as(WAY_SANDBOX, 0, TRY_LINK, file.text, 0), 0);
    assert_int_not_equal(attempt_as(WAY_SANDBOX, 0, TRY_SYMLINK, file.text, 0), 0);
    for (size_t i = 0; i < COUNT_OF(attempts); i++)
        assert_barred(attempts[i], file.text, 0);
    assert_barred(TRY_LIST, folder, 0);
    assert_barred(TRY_WRITE, in_folder("new").text, 0);
    assert_barred(TRY_WRITE, in_folder("cache/programs/planted.bin").text, 0);
}

static void a_build_cannot_include_them(void **state)
{
    struct trip trip = {.way = WAY_ASIDE, .script.act = ACT_BUILD};

    (void)state;
    need_confinement();
    snprintf(trip.script.text, sizeof trip.script.text, "#include \"%s\"\n",
             make_file("key", SECRET).text);
    trip_make_last(&rig, &trip, ERROR_BUILD_FAILED);
    assert_mentions(trip.log, SECRET);
    trip.way = WAY_SANDBOX;
    trip_make_last(&rig, &trip, ERROR_BUILD_FAILED);
    assert_null(strstr(trip.log, SECRET));
}

static void each_user_has_a_cache_that_only_it_can_use(void **state)
{
    struct path file = in_folder("cache/users/7/mine");

    (void)state;
    need_confinement();
    assert_int_equal(attempt_as(WAY_SANDBOX, 7, TRY_WRITE, "mine", 0), 0);
    assert_int_equal(attempt_as(WAY_SANDBOX, 7, TRY_READ, file.text, 0), 0);
    assert_barred(TRY_READ, file.text, 0);
}

static int listen_at(int type, const struct sockaddr *address, socklen_t size)
{
    int fd = socket(address->sa_family, type | SOCK_CLOEXEC, 0);

    assert_int_equal(bind(fd, address, size), 0);
    assert_true(type == SOCK_DGRAM || listen(fd, 4) == 0);
    return fd;
}

static void sockets_are_out_of_reach(void **state)
{
    struct sockaddr_in tcp = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof tcp;

    (void)state;
    need_confinement();
    int fd = listen_at(SOCK_STREAM, (struct sockaddr *)&tcp, size);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&tcp, &size), 0);
    assert_barred(TRY_TCP, "", ntohs(tcp.sin_port));
    close(fd);

    for (int is_stream = 0; is_stream <= 1; is_stream++) {
        struct sockaddr_un local = {.sun_family = AF_UNIX};

        text_append(local.sun_path, sizeof local.sun_path, "%s/socket%d", folder, is_stream);
        fd = listen_at(is_stream ? SOCK_STREAM : SOCK_DGRAM, (struct sockaddr *)&local,
                       sizeof local);
        assert_barred(is_stream ? TRY_CONNECT : TRY_DATAGRAM, local.sun_path, 0);
        close(fd);
    }
}

static void processes_are_out_of_reach(void **state)
{
    const char *const entries[] = {"environ", "mem", "maps", "cmdline", "fd/0", "root/etc/passwd"};
    int ready[2];
    char byte;

    (void)state;
    need_confinement();
    assert_int_equal(pipe2(ready, O_CLOEXEC), 0);
    pid_t bystander = fork();
    if (bystander == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        dup2(memfd_create("private", MFD_CLOEXEC), STDIN_FILENO);
        close(ready[1]);
        pause();
        _exit(0);
    }
    close(ready[1]);
    assert_int_equal(read(ready[0], &byte, 1), 0);
    close(ready[0]);

    for (enum attempt attempt = TRY_SIGNAL; attempt <= TRY_RENICE; attempt++)
        assert_barred(attempt, "", bystander);
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        char path[64];

        snprintf(path, sizeof path, "/proc/%d/%s", bystander, entries[i]);
        assert_barred(TRY_READ, path, 0);
    }
    kill(bystander, SIGKILL);
    waitpid(bystander, NULL, 0);
}

static void it_inherits_nothing(void **state)
{
    char command[256];

    (void)state;
    snprintf(command, sizeof command, "test -z \"$HCD_TOKEN\" && test ! -d /dev/fd/%d/cache",
             inherited);
    assert_runs(command);
    assert_int_not_equal(attempt_as(WAY_ASIDE, 0, TRY_COMMAND, command, 0), 0);
}

static void it_cannot_widen_its_bounds(void **state)
{
    uint64_t host_gib = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / GIB;

    (void)state;
    need_confinement();
    assert_int_not_equal(attempt_as(WAY_SANDBOX, 0, TRY_NAMESPACE, "", 0), 0);
    assert_barred(TRY_OUTLIVE, "", 0);
    assert_barred(TRY_SHARE, "", 0);
    assert_barred(TRY_ALLOCATE, "", (int)host_gib + 4);
    assert_int_equal(attempt_as(WAY_SANDBOX, 0, TRY_ALLOCATE, "", 1), 0);
    assert_runs("test $(ulimit -Hc) = 0 && ! ulimit -f unlimited");
}

static void an_input_cannot_be_made_writable(void **state)
{
    struct shared x = shared_new(1024, 1);
    struct trip trip = {.way = WAY_SANDBOX,
                        .script = {ACT_ATTEMPT, TRY_UNPROTECT, 0, ""},
                        .visits = {visit_of(&x, ACCESS_UPDATE)}};

    (void)state;
    assert_int_equal(trip_make_last(&rig, &trip, ERROR_NONE), 0);
    trip.visits[0].access = ACCESS_READ;
    assert_int_equal(trip_make_last(&rig, &trip, ERROR_NONE), EACCES);
    shared_free(&rig, &x);
}

/* Code could hold on to a descriptor as it arrives. Its standard output is one that is at hand. */
static void nor_can_a_descriptor_for_reading(void **state)
{
    char path[64];
    struct error error;

    (void)state;
    need_confinement();
    assert_int_equal(attempt_as(WAY_SANDBOX, 9, TRY_REOPEN, "", STDOUT_FILENO), 0);
    const struct worker_status *status = fleet_status(rig.fleet, 0);
    snprintf(path, sizeof path, "/proc/%d/fd/1", status->sandboxes[status->sandbox_count - 1].pid);
    int memfd = open(path, O_RDWR | O_CLOEXEC);
    int fd = cell_open_for_reading(memfd, &error);
    assert_int_equal(fcntl(fd, F_GETFL) & O_ACCMODE, O_RDONLY);
    assert_int_equal(attempt_as(WAY_SANDBOX, 9, TRY_REOPEN, "", STDOUT_FILENO), EACCES);
    close(fd);
    close(memfd);
}

static void compilers_run_inside(void **state)
{
    (void)state;
    if (access("/usr/bin/clang-15", X_OK) || access("/usr/bin/llvm-spirv-15", X_OK))
        skip();
    assert_runs(
        "echo 'template <class T> T twice(T x) { return x + x; }"
        " kernel void go(global int *x) { *x = twice(*x); }' > go.clcpp &&"
        " clang-15 -cl-std=clc++2021 -target spir64 -Xclang -no-opaque-pointers -O0"
        " -emit-llvm -c go.clcpp -o go.bc &&"
        " llvm-spirv-15 go.bc -o go.spv && llvm-spirv-15 -r go.spv -o back.bc && test -s back.bc");
}

int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_are_out_of_reach),
        cmocka_unit_test(a_build_cannot_include_them),
        cmocka_unit_test(each_user_has_a_cache_that_only_it_can_use),
        cmocka_unit_test(sockets_are_out_of_reach),
        cmocka_unit_test(processes_are_out_of_reach),
        cmocka_unit_test(it_inherits_nothing),
        cmocka_unit_test(it_cannot_widen_its_bounds),
        cmocka_unit_test(an_input_cannot_be_made_writable),
        cmocka_unit_test(nor_can_a_descriptor_for_reading),
        cmocka_unit_test(compilers_run_inside),
    };

    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, open_rig, close_rig);
}
