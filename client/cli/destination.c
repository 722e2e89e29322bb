#include "client/cli/destination.h"

#include "client/cli/document.h"
#include "client/formats/array_file.h"
#include "proto/op.h"
#include "proto/procedure.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

void outputs_add(struct outputs *outputs, const char *name, size_t length, bool is_number)
{
    if (outputs->count == COUNT_OF(outputs->items))
        return;
    outputs->items[outputs->count].name = (msgpack_object_str){(uint32_t)length, name};
    outputs->items[outputs->count++].is_number = is_number;
}

static bool is_procedure(const char *operation, enum procedure_id id)
{
    return strcmp(operation, procedure_get(id)->name) == 0;
}

void outputs_init(struct outputs *outputs, const char *operation)
{
    struct error no_routine;
    enum op_id id;

    outputs->operation = operation;
    outputs->count = 0;
    if (is_procedure(operation, PROCEDURE_SPMM))
        outputs_add(outputs, "y", 1, false);
    if (!op_find(operation, strlen(operation), &id, &no_routine))
        return;
    for (int i = 0; i < op_get(id)->operand_count; i++) {
        const struct operand_spec *operand = &op_get(id)->operands[i];

        if (operand->is_output)
            outputs_add(outputs, operand->name, strlen(operand->name), operand->is_value);
    }
}

bool outputs_are_pairs(const struct outputs *outputs)
{
    return is_procedure(outputs->operation, PROCEDURE_MAPREDUCE);
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/*
 * A key is anyone's text, and must neither steer a file into another folder nor hide it. Slashes
 * and a first dot are written as in a URL, and so is a % where two keys might otherwise meet.
 */
static void append_key(char *path, const char *key)
{
    for (const char *at = key; *at; at++) {
        bool is_escaped = *at == '/' || (*at == '.' && at == key) || starts_with(at, "%2F") ||
                          starts_with(at, "%2E") || starts_with(at, "%25");

        text_append(path, PATH_MAX, is_escaped ? "%%%02X" : "%c", *at);
    }
}

static bool is_per_job(const char *pattern)
{
    return strstr(pattern, "{id}") || strstr(pattern, "{key}");
}

bool destination_expand(struct destination *destination, const char *pattern, uint64_t id,
                        const char *key, struct error *error)
{
    size_t name_length = arguments_name_length(pattern);
    const char *at = name_length ? pattern + name_length + 1 : pattern;
    char *path = destination->path;

    snprintf(destination->output, sizeof destination->output, "%.*s", (int)name_length, pattern);
    destination->is_per_job = is_per_job(pattern);
    if (strcmp(at, "-") == 0)
        at = "/dev/stdout";
    for (path[0] = '\0'; *at;) {
        if (starts_with(at, "{id}")) {
            text_append(path, PATH_MAX, "%" PRIu64, id);
            at += strlen("{id}");
        } else if (starts_with(at, "{key}")) {
            if (!key[0])
                return error_set(error, ERROR_BAD_ARGUMENT, "-o has {key}, but the job has no key");
            append_key(path, key);
            at += strlen("{key}");
        } else {
            text_append(path, PATH_MAX, "%c", *at++);
        }
    }
    if (strlen(path) == PATH_MAX - 1)
        return error_set(error, ERROR_BAD_FILE, "the path of -o is too long: %s", path);
    return true;
}

bool destination_choose(const struct destination *destination, const struct outputs *outputs,
                        size_t *index, struct error *error)
{
    char names[LIMIT_ERROR_BYTES / 2] = "";
    size_t matches = 0;

    for (size_t i = 0; i < outputs->count; i++) {
        msgpack_object_str name = outputs->items[i].name;

        text_append(names, sizeof names, "%s%.*s", i ? ", " : "", (int)name.size, name.ptr);
        if (destination->output[0] ? text_equals(name.ptr, name.size, destination->output)
                                   : !outputs->items[i].is_number || outputs->count == 1) {
            *index = i;
            matches++;
        }
    }
    if (outputs->count == 0)
        return error_set(error, ERROR_NOT_FOUND, "the result has no output for %s",
                         destination->path);
    if (matches == 0 && destination->output[0])
        return error_set(error, ERROR_BAD_ARGUMENT, "%s has no output \"%s\"; it gives %s",
                         outputs->operation, destination->output, names);
    return matches == 1 ||
           error_set(error, ERROR_BAD_ARGUMENT, "%s gives %s; pick one with -o NAME=FILE",
                     outputs->operation, names);
}

bool destination_make_folders(const struct destination *destination, struct error *error)
{
    const char *path = destination->path;
    char folder[PATH_MAX];

    for (const char *slash = path; destination->is_per_job && (slash = strchr(slash + 1, '/'));) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        if (access(folder, F_OK) != 0 && mkdir(folder, 0777) != 0 && errno != EEXIST)
            return error_errno(error, ERROR_BAD_FILE, "cannot make the folder %s", folder);
    }
    return true;
}

static bool check_file(const struct destination *destination, struct error *error)
{
    const char *path = destination->path;
    bool is_document = document_has_extension(path);

    if (destination->is_per_job && (is_document || array_file_has_extension(path)) &&
        access(path, F_OK) != 0 && errno == ENOENT)
        return true;
    return is_document ? document_check_output(path, error) : array_file_check_output(path, error);
}

static bool check_destination(const struct destination *destination, const struct outputs *outputs,
                              struct error *error)
{
    bool takes_all = !destination->output[0] && document_has_extension(destination->path);
    size_t index;

    return (takes_all || outputs->count == 0 ||
            destination_choose(destination, outputs, &index, error)) &&
           check_file(destination, error);
}

bool destinations_check(const struct client *client, const struct outputs *outputs, uint64_t id,
                        const char *key, struct error *error)
{
    for (size_t i = 0; i < client->arguments.option_count; i++) {
        const struct given_option *option = &client->arguments.options[i];
        struct destination destination;

        if (option->id == OPTION_OUTPUT &&
            !(destination_expand(&destination, option->value, id, key, error) &&
              check_destination(&destination, outputs, error)))
            return false;
    }
    return true;
}

bool destinations_differ(const struct client *client, struct error *error)
{
    for (size_t i = 0; i < client->arguments.option_count; i++) {
        const struct given_option *option = &client->arguments.options[i];

        if (option->id == OPTION_OUTPUT && !is_per_job(option->value))
            return error_set(error, ERROR_BAD_ARGUMENT,
                             "several jobs would write one file; put {key} or {id} in its name");
    }
    return true;
}
