/* The subcommands about the daemon itself and its devices. */
#include "client/cli/document.h"
#include "client/cli/subcommands.h"
#include "client/cli/table.h"
#include "proto/value.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

static void print_devices(const msgpack_object *devices)
{
    static const struct column columns[] = {
        {"DEVICE", "id", STYLE_TEXT},
        {"STATE", "state", STYLE_TEXT},
        {"MODE", "memory_mode", STYLE_TEXT},
        {"MEMORY", "memory_bytes", STYLE_BYTES},
        {"USED", "used_bytes", STYLE_BYTES},
        {"QUEUED", "queued_jobs", STYLE_COUNT},
        {"BUSY", "busy_seconds", STYLE_SECONDS},
        {"NAME", "name", STYLE_TEXT},
        {"PCI", "pci", STYLE_TEXT},
        {"UUID", "uuid", STYLE_TEXT},
        {"LAST FAILURE", "last_failure", STYLE_TEXT},
        {0},
    };

    table_print(devices, columns, "no devices; install an OpenCL driver, such as PoCL");
}

bool command_devices(struct client *client, struct words words, struct error *error)
{
    (void)words;
    return command_show(client, "devices", NULL, print_devices, error);
}

static void print_status(const msgpack_object *status)
{
    static const struct column fields[] = {
        {"version", "version", STYLE_TEXT},
        {"pid", "pid", STYLE_COUNT},
        {"uptime", "uptime", STYLE_SECONDS},
        {"listening on", "addresses", STYLE_TEXT},
        {"connections", "connections", STYLE_COUNT},
        {"jobs queued", "jobs.queued", STYLE_COUNT},
        {"  running", "jobs.running", STYLE_COUNT},
        {"  done", "jobs.done", STYLE_COUNT},
        {"  failed", "jobs.failed", STYLE_COUNT},
        {"  cancelled", "jobs.cancelled", STYLE_COUNT},
        {"arrays", "arrays", STYLE_COUNT},
        {"host memory", "memory.host_bytes", STYLE_BYTES},
        {"  limit", "memory.host_limit", STYLE_BYTES},
        {"  pinned", "memory.pinned_bytes", STYLE_BYTES},
        {"zero-copy", "memory.bytes_by_mode.zero-copy", STYLE_BYTES},
        {"in SVM", "memory.bytes_by_mode.svm", STYLE_BYTES},
        {"in buffers", "memory.bytes_by_mode.buffer", STYLE_BYTES},
        {0},
    };
    static const struct column clients[] = {
        {"CLIENT", "name", STYLE_TEXT},
        {"USER", "user", STYLE_TEXT},
        {"PID", "pid", STYLE_COUNT},
        {"FROM", "peer", STYLE_TEXT},
        {"JOBS", "jobs", STYLE_COUNT},
        {"DEVICE TIME", "device_seconds", STYLE_SECONDS},
        {0},
    };

    table_print_fields(status, fields);
    putchar('\n');
    table_print(value_get(status, "clients"), clients, NULL);
}

bool command_status(struct client *client, struct words words, struct error *error)
{
    (void)words;
    return command_show(client, "status", NULL, print_status, error);
}

static void print_metrics(const msgpack_object *text)
{
    if (text->type == MSGPACK_OBJECT_STR)
        fwrite(text->via.str.ptr, 1, text->via.str.size, stdout);
}

bool command_metrics(struct client *client, struct words words, struct error *error)
{
    (void)words;
    return command_show(client, "metrics", NULL, print_metrics, error);
}

static void print_ops(const msgpack_object *ops)
{
    static const struct column columns[] = {
        {"OPERATION", "name", STYLE_TEXT}, {"WHAT IT DOES", "help", STYLE_TEXT}, {0}};

    table_print(ops, columns, NULL);
}

static void print_op(const msgpack_object *op)
{
    static const struct column operands[] = {{"ARRAY", "name", STYLE_TEXT},
                                             {"OUTPUT", "output", STYLE_TEXT},
                                             {"MEANING", "help", STYLE_TEXT},
                                             {0}};
    static const struct column params[] = {
        {"PARAMETER", "name", STYLE_TEXT},  {"REQUIRED", "required", STYLE_TEXT},
        {"DEFAULT", "default", STYLE_TEXT}, {"CHOICES", "choices", STYLE_TEXT},
        {"MEANING", "help", STYLE_TEXT},    {0}};
    static const struct column arguments[] = {
        {"ARGUMENT", "name", STYLE_TEXT}, {"MEANING", "help", STYLE_TEXT}, {0}};
    const msgpack_object *value = value_get(op, "value");

    printf("%s: %s\n\n", table_cell(op, "name", STYLE_TEXT).text,
           table_cell(op, "help", STYLE_TEXT).text);
    if (value_get(op, "arguments")) {
        table_print(value_get(op, "arguments"), arguments, NULL);
        return;
    }
    table_print(value_get(op, "operands"), operands, NULL);
    putchar('\n');
    table_print(value_get(op, "params"), params, "no parameters");
    if (value && value->type == MSGPACK_OBJECT_BOOLEAN && value->via.boolean)
        puts("\nThe result is the number \"value\".");
}

bool command_ops(struct client *client, struct words words, struct error *error)
{
    struct answer answer;
    bool found = false;

    if (words.count == 0)
        return command_show(client, "ops", NULL, print_ops, error);
    if (!client_ask(client, "ops", NULL, &answer, error))
        return false;

    msgpack_object_array ops = table_rows(&answer.value);
    for (uint32_t i = ops.size; i-- > 0;) {
        if (!value_is(value_get(&ops.ptr[i], "name"), words.items[0]))
            continue;

        /* The sparse spmv comes last in the list, and is the one that is meant unless with uplo. */
        if (found && client_has(client, OPTION_JSON))
            break;
        if (found)
            printf("\nWith uplo, it is the routine of BLAS:\n\n");
        command_report(client, &ops.ptr[i], print_op);
        found = true;
    }
    answer_close(&answer);
    return found || error_set(error, ERROR_UNKNOWN_OP, "unknown operation \"%s\"; see hcd ops",
                              words.items[0]);
}

static bool change_device(struct client *client, const char *method, const char *device,
                          struct error *error)
{
    struct buffer buffer;
    struct answer answer;
    msgpack_packer *packer = buffer_init(&buffer);

    msgpack_pack_array(packer, 1);
    pack_text(packer, device);
    if (!client_ask(client, method, &buffer, &answer, error))
        return false;

    struct cell state = table_cell(&answer.value, NULL, STYLE_TEXT);
    answer_close(&answer);
    if (!client_has(client, OPTION_JSON)) {
        printf("%s is %s\n", device, state.text);
        return true;
    }
    msgpack_pack_map(packer, 2);
    pack_text_field(packer, "id", device);
    pack_text_field(packer, "state", state.text);
    return document_print(&buffer, error);
}

bool command_drain(struct client *client, struct words words, struct error *error)
{
    return change_device(client, "drain", words.items[0], error);
}

bool command_resume(struct client *client, struct words words, struct error *error)
{
    return change_device(client, "resume", words.items[0], error);
}

/* A pidfd, or -1 where there is none to be had. */
static bool watch_daemon(struct client *client, int *process, struct error *error)
{
    struct answer answer;
    int64_t pid;

    if (!client_ask(client, "hello", NULL, &answer, error))
        return false;

    const msgpack_object *given = value_get(&answer.value, "pid"); /* none over TCP */
    bool is_sound = !given || value_int(given, "the daemon's pid", &pid, error);

    *process = given && is_sound ? (int)syscall(SYS_pidfd_open, (pid_t)pid, 0) : -1;
    answer_close(&answer);
    return is_sound;
}

/*
 * The daemon closes its connections a little before it lets go of its state. That last wait has a
 * limit, because in another pid namespace the number may be some other process's.
 */
static void await_exit(struct client *client, int process)
{
    const int patience_ms = 20000;
    struct hcd_call *none;

    hcd_next(client->hcd, HCD_FOREVER, &none, NULL);
    if (process >= 0)
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){process, POLLIN, 0}, 1, patience_ms));
}

bool command_stop(struct client *client, struct words words, struct error *error)
{
    int process;

    (void)words;
    if (!watch_daemon(client, &process, error))
        return false;

    bool stops = command_show(client, "stop", NULL, NULL, error) || error->code == ERROR_STOPPING;
    if (stops)
        await_exit(client, process);
    if (process >= 0)
        close(process);
    return stops;
}
