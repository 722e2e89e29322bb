#include "client/cli/doctor.h"

#include "client/cli/document.h"
#include "client/cli/subcommands.h"
#include "client/cli/table.h"
#include "client/lib/dial.h"
#include "client/lib/locate.h"
#include "proto/endpoint.h"
#include "proto/value.h"

#include <errno.h>
#include <grp.h>
#include <libgen.h>
#include <pwd.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define TRIAL_SIZE 24
#define TRIAL_SECONDS 120 /* a driver's first build is slow */
#define NEARLY_FULL 0.9

struct sentence sentence(const char *format, ...)
{
    struct sentence sentence;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(sentence.text, sizeof sentence.text, format, arguments);
    va_end(arguments);
    text_sanitize(sentence.text);
    return sentence;
}

void doctor_note(struct doctor *doctor, enum health health, const char *subject,
                 const char *finding, const char *fix)
{
    static const char *const names[] = {"ok", "warning", "problem"};
    msgpack_packer *packer = &doctor->json.packer;

    doctor->findings++;
    doctor->problems += health == HEALTH_PROBLEM;
    if (client_has(doctor->client, OPTION_JSON)) {
        msgpack_pack_map(packer, 4);
        pack_text_field(packer, "health", names[health]);
        pack_text_field(packer, "subject", subject);
        pack_text_field(packer, "finding", finding);
        pack_text_field(packer, "fix", fix);
        return;
    }
    printf("%-8s %s: %s\n", names[health], subject, finding);
    if (fix)
        printf("%-8s fix: %s\n", "", fix);
    fflush(stdout);
}

void doctor_note_access(struct doctor *doctor, enum health health, const char *subject,
                        const char *path, const char *if_private)
{
    struct stat file = {0};
    bool is_seen = stat(path, &file) == 0;
    const struct passwd *owner = is_seen ? getpwuid(file.st_uid) : NULL;
    const struct group *group = is_seen ? getgrgid(file.st_gid) : NULL;
    mode_t needed = S_ISDIR(file.st_mode) ? S_IXGRP : S_IWGRP;
    struct sentence fix = sentence("%s", if_private);

    if (is_seen && file.st_uid == geteuid())
        fix = sentence("chmod u+%s %s", S_ISDIR(file.st_mode) ? "rwx" : "rw", path);
    else if (group && file.st_gid != 0 && (file.st_mode & needed))
        fix = sentence("sudo usermod -aG %s $USER, and log in again", group->gr_name);
    doctor_note(doctor, health, subject,
                sentence("permission denied: %s belongs to %s and the group %s, with mode %03o",
                         path, owner ? owner->pw_name : "an unknown user",
                         group ? group->gr_name : "unknown", file.st_mode & ACCESSPERMS)
                    .text,
                fix.text);
}

/* The socket */

static bool may_exist(const char *path)
{
    return access(path, F_OK) == 0 || errno == EACCES;
}

static bool is_abandoned(const char *path)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_un address;
    struct error too_long;
    bool is_refused = fd >= 0 && endpoint_address(path, &address, &too_long) &&
                      connect(fd, (struct sockaddr *)&address, sizeof address) < 0 &&
                      errno == ECONNREFUSED;

    if (fd >= 0)
        close(fd);
    return is_refused;
}

static void explain_socket(struct doctor *doctor, const char *path, const char *start,
                           const struct error *failure)
{
    struct sentence reachable = sentence("%s", path);
    struct stat file;
    int fault = stat(path, &file) == 0 ? 0 : errno;

    if (fault == EACCES || (!fault && S_ISSOCK(file.st_mode) && access(path, W_OK) != 0)) {
        while (stat(reachable.text, &file) != 0 && errno == EACCES &&
               strcmp(reachable.text, ".") != 0)
            reachable = sentence("%s", dirname(reachable.text));
        doctor_note_access(
            doctor, HEALTH_PROBLEM, "socket", reachable.text,
            "have its owner set socket_group in the configuration, and join that group");
    } else if (fault == ENOENT) {
        doctor_note(doctor, HEALTH_PROBLEM, "socket",
                    sentence("%s does not exist, so no daemon runs", path).text, start);
    } else if (!fault && !S_ISSOCK(file.st_mode)) {
        doctor_note(doctor, HEALTH_PROBLEM, "socket", sentence("%s is not a socket", path).text,
                    "move it away, or name the right socket in " ENDPOINT_VARIABLE);
    } else if (!fault && is_abandoned(path)) {
        doctor_note(doctor, HEALTH_PROBLEM, "socket",
                    sentence("%s is stale: its daemon is gone", path).text,
                    sentence("%s; it replaces the stale socket", start).text);
    } else {
        doctor_note(
            doctor, HEALTH_PROBLEM, "socket", failure->message,
            "check the socket's path, and the daemon's log; restart the daemon if it hangs");
    }
}

static void explain_silence(struct doctor *doctor, const char *address, const struct error *failure)
{
    struct endpoint_path own = endpoint_for_user();

    if (address && dial_is_url(address))
        doctor_note(doctor, HEALTH_PROBLEM, "daemon", failure->message,
                    failure->code == ERROR_DENIED
                        ? "check HCD_TOKEN_FILE and HCD_CA_FILE; \"hcd token create USER\" on the "
                          "daemon's machine makes a token"
                        : "check that the daemon runs there with --listen, and that no firewall is "
                          "in between");
    else if (address)
        explain_socket(doctor, address, sentence("hcd serve --socket %s", address).text, failure);
    else if (!may_exist(own.text) && may_exist(ENDPOINT_SYSTEM))
        explain_socket(doctor, ENDPOINT_SYSTEM, "sudo systemctl restart hcd", failure);
    else
        explain_socket(doctor, own.text, "hcd serve", failure);
}

/* The daemon */

static void check_room(struct doctor *doctor, const char *subject, double used, double limit,
                       const char *fix)
{
    if (limit > 0 && used > NEARLY_FULL * limit)
        doctor_note(doctor, HEALTH_WARNING, subject,
                    sentence("%s of %s is in use", text_bytes((uint64_t)used).text,
                             text_bytes((uint64_t)limit).text)
                        .text,
                    fix);
}

static void check_status(struct doctor *doctor, const msgpack_object *status)
{
    bool is_same = value_is(value_get(status, "version"), hcd_version());

    doctor_note(
        doctor, is_same ? HEALTH_OK : HEALTH_WARNING, "daemon",
        sentence("version %s answers, and has been up for %s",
                 table_cell(status, "version", STYLE_TEXT).text,
                 table_cell(status, "uptime", STYLE_SECONDS).text)
            .text,
        is_same
            ? NULL
            : sentence("restart it from version %s, as these commands are", hcd_version()).text);
    check_room(doctor, "memory", table_number(status, "memory.host_bytes"),
               table_number(status, "memory.host_limit"),
               "remove arrays with \"hcd rm\", or raise --host-memory");
    check_room(doctor, "store",
               table_number(status, "store.database_bytes") +
                   table_number(status, "store.spool_bytes"),
               table_number(status, "store.limit"),
               "remove persistent arrays with \"hcd rm\", or give the store more room in the "
               "configuration");
}

/* Small whole numbers, so that the product is exact on any device. */
struct trial {
    float a[TRIAL_SIZE][TRIAL_SIZE], c[TRIAL_SIZE][TRIAL_SIZE];
};

static bool check_trial(const struct trial *trial, struct error *error)
{
    for (int i = 0; i < TRIAL_SIZE; i++) {
        for (int j = 0; j < TRIAL_SIZE; j++) {
            float sum = 0;

            for (int k = 0; k < TRIAL_SIZE; k++)
                sum += trial->a[i][k] * trial->a[k][j];
            if (trial->c[i][j] != sum)
                return error_set(error, ERROR_DEVICE_FAILED, "it gave %g in place of %g",
                                 trial->c[i][j], sum);
        }
    }
    return true;
}

static bool run_trial(struct client *client, const char *device, struct error *error)
{
    struct hcd_job *job = hcd_job_new("gemm");
    struct hcd_error cause;
    struct trial trial;

    for (int i = 0; i < TRIAL_SIZE; i++)
        for (int j = 0; j < TRIAL_SIZE; j++)
            trial.a[i][j] = (float)((3 * i + j * j) % 11 - 4);
    hcd_job_input(job, "a", hcd_matrix(HCD_FLOAT32, TRIAL_SIZE, TRIAL_SIZE, trial.a));
    hcd_job_input(job, "b", hcd_matrix(HCD_FLOAT32, TRIAL_SIZE, TRIAL_SIZE, trial.a));
    hcd_job_output(job, "c", hcd_matrix(HCD_FLOAT32, TRIAL_SIZE, TRIAL_SIZE, trial.c));
    hcd_job_device(job, device);

    struct hcd_call *call = hcd_start_run(client->hcd, job, NULL, &cause);
    enum hcd_status status = call ? hcd_finish(call, TRIAL_SECONDS, NULL, &cause) : cause.code;
    hcd_job_free(job);
    if (status == HCD_PENDING) {
        hcd_abandon(call);
        return error_set(error, ERROR_TIMEOUT, "it took over %d s", TRIAL_SECONDS);
    }
    return status == HCD_OK ? check_trial(&trial, error) : client_failed(&cause, error);
}

static void check_device(struct doctor *doctor, const msgpack_object *device)
{
    const char *restart =
        "look in the daemon's log; after a change of driver, start the daemon again";
    const msgpack_object *state = value_get(device, "state");
    struct cell id = table_cell(device, "id", STYLE_TEXT);
    struct cell name = table_cell(device, "name", STYLE_TEXT);
    struct error failure;

    if (value_is(state, "drained") || value_is(state, "draining"))
        doctor_note(doctor, HEALTH_WARNING, id.text, sentence("%s is drained", name.text).text,
                    sentence("hcd resume %s", id.text).text);
    else if (value_is(state, "failing"))
        doctor_note(doctor, HEALTH_PROBLEM, id.text,
                    sentence("%s is failing: %s", name.text,
                             table_cell(device, "last_failure", STYLE_TEXT).text)
                        .text,
                    restart);
    else if (!run_trial(doctor->client, id.text, &failure))
        doctor_note(doctor, HEALTH_PROBLEM, id.text,
                    sentence("%s failed a small gemm: %s", name.text, failure.message).text,
                    restart);
    else
        doctor_note(doctor, HEALTH_OK, id.text,
                    sentence("%s ran a small gemm correctly", name.text).text, NULL);
}

static bool check_daemon(struct doctor *doctor, struct error *error)
{
    struct answer status = {0}, devices = {0};
    bool has_answered = client_ask(doctor->client, "status", NULL, &status, error) &&
                        client_ask(doctor->client, "devices", NULL, &devices, error);
    msgpack_object_array rows = table_rows(&devices.value);

    if (has_answered)
        check_status(doctor, &status.value);
    if (has_answered && rows.size == 0)
        doctor_note(doctor, HEALTH_PROBLEM, "daemon", "it has no device",
                    "install a driver, check that the configuration leaves one on, and start the "
                    "daemon again");
    for (uint32_t i = 0; i < rows.size; i++)
        check_device(doctor, &rows.ptr[i]);
    answer_close(&status);
    answer_close(&devices);
    return has_answered;
}

bool command_doctor(struct client *client, struct words words, struct error *error)
{
    const char *address = locate_address(client_option(client, OPTION_SOCKET));
    struct doctor doctor = {.client = client};
    struct error silence;

    (void)words;
    buffer_init(&doctor.json);
    if (!address || !dial_is_url(address))
        doctor_check_drivers(&doctor);
    if (!check_daemon(&doctor, &silence))
        explain_silence(&doctor, address, &silence);

    bool is_told = !client_has(client, OPTION_JSON) ||
                   document_print_list(&doctor.json, doctor.findings, error);
    buffer_close(&doctor.json);
    return is_told &&
           (doctor.problems == 0 || error_set(error, ERROR_SYSTEM, "found %u problem%s",
                                              doctor.problems, doctor.problems == 1 ? "" : "s"));
}
