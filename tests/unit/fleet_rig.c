#include "tests/unit/fleet_rig.h"

#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define OCLGRIND_ICD "/usr/lib/oclgrind/liboclgrind-rt-icd.so"
#define GIVE_UP_NANOSECONDS 300000000000ULL

void rig_add_oclgrind(const char *folder)
{
    char path[PATH_MAX];
    glob_t installed;

    if (getenv("OCL_ICD_VENDORS") || access(OCLGRIND_ICD, R_OK) != 0)
        return;
    assert_int_equal(glob("/etc/OpenCL/vendors/*.icd", 0, NULL, &installed), 0);
    for (size_t i = 0; i < installed.gl_pathc; i++) {
        snprintf(path, sizeof path, "%s/%s", folder, strrchr(installed.gl_pathv[i], '/') + 1);
        assert_int_equal(symlink(installed.gl_pathv[i], path), 0);
    }
    globfree(&installed);
    snprintf(path, sizeof path, "%s/oclgrind.icd", folder);
    FILE *file = fopen(path, "wxe");
    if (file) {
        fputs(OCLGRIND_ICD "\n", file);
        fclose(file);
    }
    setenv("OCL_ICD_VENDORS", folder, 1);
}

void rig_make_folder(char folder[PATH_MAX])
{
    const char *parent = getenv("TMPDIR");

    snprintf(folder, PATH_MAX, "%s/hcd-fleet-XXXXXX", parent ? parent : "/tmp");
    assert_non_null(mkdtemp(folder));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

void rig_remove_folder(const char *folder)
{
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static bool adjust(void *context, struct device_info *info)
{
    struct rig *rig = context;

    if (info->id[0] == '\0')
        return true;
    info->memory_mode = rig->mode;
    if (rig->memory_bytes > 0)
        info->memory_bytes = rig->memory_bytes;
    if (rig->id)
        return strcmp(info->id, rig->id) == 0;
    return rig->named++ == rig->only || rig->only == RIG_ALL_DEVICES;
}

static void on_up(void *context, int device, const struct device_info *info)
{
    struct rig *rig = context;

    assert_string_equal(info->id, fleet_info(rig->fleet, device)->id);
    rig->ups++;
}

static void on_down(void *context, int device, const struct error *reason, bool is_failing)
{
    struct rig *rig = context;

    assert_int_equal(fleet_status(rig->fleet, device)->pid, 0);
    rig->downs++;
    rig->reason = reason ? *reason : (struct error){0};
    rig->is_failing = is_failing;
}

static void on_prepared(void *context, int device, int kind, const struct error *failure)
{
    struct rig *rig = context;

    if (failure)
        fail_msg("%s on device %d: %s", call_kind_name(kind).text, device, failure->message);
    rig->prepared++;
}

static void on_report(void *context, int device, const struct report *report)
{
    struct rig *rig = context;

    assert_int_equal(device, 0);
    assert_int_equal(report->id, rig->reported);
    rig->reports[rig->reported++ % RIG_REPORTS] = *report;
}

static void on_answer(void *context, int device, const struct report *report, const void *answer,
                      size_t size)
{
    struct rig *rig = context;

    assert_int_equal(device, 0);
    rig->on_answer(report, answer, size);
}

bool rig_try_open(struct rig *rig, struct error *error)
{
    struct fleet_options options = {.cache_dir = rig->cache_dir,
                                    .program = rig->program ? rig->program : HCD_WORKER_PATH,
                                    .context = rig,
                                    .adjust = adjust,
                                    .on_up = on_up,
                                    .on_down = on_down,
                                    .on_prepared = on_prepared,
                                    .on_report = on_report,
                                    .on_answer = on_answer,
                                    .sandbox_idle_seconds = rig->sandbox_idle_seconds};

    assert_int_equal(uv_loop_init(&rig->loop), 0);
    rig->fleet = fleet_open(&rig->loop, &options, error);
    if (!rig->fleet)
        assert_int_equal(uv_loop_close(&rig->loop), 0);
    return rig->fleet;
}

void rig_open(struct rig *rig)
{
    struct error error;

    if (!rig_try_open(rig, &error))
        fail_msg("%s", error.message);
    rig_await(rig, rig->ups == fleet_size(rig->fleet) || rig->downs > 0);
    assert_string_equal(rig->reason.message, "");
}

void rig_close(struct rig *rig)
{
    int downs = rig->downs;

    fleet_close(rig->fleet);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&rig->loop), 0);
    assert_int_equal(rig->downs, downs);
}

/* Never blocks in the loop, where a condition that will never hold would hang the test. */
void rig_turn(struct rig *rig, uint64_t since)
{
    if (uv_hrtime() - since > GIVE_UP_NANOSECONDS)
        fail_msg("gave up waiting; the last failure was \"%s\"", rig->reason.message);
    uv_run(&rig->loop, UV_RUN_NOWAIT);
    uv_sleep(1);
}

void rig_prepare(struct rig *rig, const struct call *call)
{
    int prepared = rig->prepared;

    fleet_prepare(rig->fleet, 0, call);
    rig_await(rig, rig->prepared > prepared);
}

const struct report *rig_send(struct rig *rig, struct order order, const struct transfer *transfers,
                              size_t count)
{
    order.id = order.job = rig->sent;
    order.epoch = rig->epoch;
    order.transfer_count = count;
    fleet_send(rig->fleet, 0, &order, transfers);
    return &rig->reports[rig->sent++ % RIG_REPORTS];
}

void rig_settle(struct rig *rig)
{
    int downs = rig->downs;

    rig_await(rig, rig->reported == rig->sent || rig->downs > downs);
    if (rig->downs > downs)
        fail_msg("the worker went down: %s", rig->reason.message);
}

const struct report *rig_run(struct rig *rig, struct order order, const struct transfer *transfers,
                             size_t count)
{
    const struct report *report = rig_send(rig, order, transfers, count);

    rig_settle(rig);
    assert_string_equal(report->error.message, "");
    assert_int_equal(report->outcome, ORDER_DONE);
    return report;
}

struct shared shared_new(size_t count, float first)
{
    struct shared shared = {.fd = memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING),
                            .size = count * sizeof(float)};

    assert_int_equal(ftruncate(shared.fd, (off_t)shared.size), 0);
    shared.values = mmap(NULL, shared.size, PROT_READ | PROT_WRITE, MAP_SHARED, shared.fd, 0);
    assert_true(shared.values != MAP_FAILED);
    for (size_t i = 0; first != 0 && i < count; i++)
        shared.values[i] = first + (float)i;
    return shared;
}

void shared_free(struct rig *rig, struct shared *shared)
{
    fleet_forget_segment(rig->fleet, shared->fd);
    munmap(shared->values, shared->size);
    close(shared->fd);
}

struct transfer transfer_run(bool is_upload, const struct shared *shared, struct block block,
                             uint64_t bytes)
{
    return (struct transfer){.is_upload = is_upload,
                             .home = {.segment = shared->fd},
                             .region = {.width = bytes, .rows = 1, .pitch = bytes},
                             .block = block,
                             .block_pitch = bytes};
}

struct order order_square(enum op_id op, int64_t size)
{
    struct order order = {.has_task = true, .scratch_bytes = MIB};
    struct error error;

    call_init(&order.call, op);
    for (int i = 0; i < op_get(op)->operand_count; i++) {
        order.call.operands[i].array = i + 1;
        assert_true(view_dense(&order.call.operands[i].view, DTYPE_FLOAT32, 2,
                               (int64_t[]){size, size}, ORDER_C, &error));
    }
    assert_true(call_check(&order.call, &error));
    return order;
}

void order_bind_home(struct order *order, int operand, const struct shared *shared, uint64_t base)
{
    order->bindings[operand] = (struct binding){
        .home = {shared->fd, base}, .span_bytes = view_bytes(&order->call.operands[operand].view)};
}

int count_descriptors(int pid)
{
    char pattern[64];
    glob_t found;

    snprintf(pattern, sizeof pattern, "/proc/%d/fd/*", pid);
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    int count = (int)found.gl_pathc;
    globfree(&found);
    return count;
}
