#include "client/cli/outcome.h"

#include "client/cli/document.h"
#include "client/cli/table.h"
#include "client/formats/array_file.h"
#include "client/formats/element.h"
#include "proto/value.h"

#include <inttypes.h>
#include <limits.h>

/* One -o, filled in for a job. */
struct destination {
    char output[64]; /* empty if none was named */
    char path[PATH_MAX];
};

bool outcome_open(struct outcome *outcome, const struct answer *answer, struct error *error)
{
    const char *name;

    *outcome = (struct outcome){.answer = answer};
    for (size_t i = 0; i < LIMIT_OPERANDS && (name = hcd_result_output_name(answer->result, i));
         i++) {
        struct hcd_error cause;
        struct hcd_view view;

        if (hcd_result_output(answer->result, name, &view, &cause) != HCD_OK)
            return client_failed(&cause, error);
        outcome->outputs[i].name = name;
        outcome->outputs[i].held = held_borrow(&view);
        if (!held_lock(&outcome->outputs[i].held, &outcome->outputs[i].lease, error))
            return false;
        outcome->output_count++;
    }
    return true;
}

void outcome_close(struct outcome *outcome)
{
    while (outcome->output_count > 0)
        hcd_release(outcome->outputs[--outcome->output_count].lease, NULL);
}

const struct held *outcome_output(const struct outcome *outcome, const char *name)
{
    for (size_t i = 0; i < outcome->output_count; i++)
        if (strcmp(outcome->outputs[i].name, name) == 0)
            return &outcome->outputs[i].held;
    return NULL;
}

/* Destinations */

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* A key is anyone's text, and must not steer a file into another folder. */
static bool check_key(const char *key, struct error *error)
{
    if (!key[0])
        return error_set(error, ERROR_BAD_ARGUMENT, "-o has {key}, but the job has no key");
    if (strchr(key, '/') || strcmp(key, ".") == 0 || strcmp(key, "..") == 0)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "the key \"%s\" cannot be part of a file's name", key);
    return true;
}

static bool expand(const char *pattern, uint64_t id, const char *key,
                   struct destination *destination, struct error *error)
{
    size_t name_length = arguments_name_length(pattern);
    const char *at = name_length ? pattern + name_length + 1 : pattern;
    char *path = destination->path;

    snprintf(destination->output, sizeof destination->output, "%.*s", (int)name_length, pattern);
    if (strcmp(at, "-") == 0)
        at = "/dev/stdout";
    for (path[0] = '\0'; *at;) {
        if (starts_with(at, "{id}")) {
            text_append(path, PATH_MAX, "%" PRIu64, id);
            at += strlen("{id}");
        } else if (starts_with(at, "{key}")) {
            if (!check_key(key, error))
                return false;
            text_append(path, PATH_MAX, "%s", key);
            at += strlen("{key}");
        } else {
            text_append(path, PATH_MAX, "%c", *at++);
        }
    }
    if (strlen(path) == PATH_MAX - 1)
        return error_set(error, ERROR_BAD_FILE, "the path of -o is too long: %s", path);
    return true;
}

static bool check_destination(const struct destination *destination, const struct op *op,
                              struct error *error)
{
    bool is_document = document_has_extension(destination->path);
    char outputs[LIMIT_ERROR_BYTES / 2] = "";
    int count = 0, matches = 0;

    for (int i = 0; i < op->operand_count; i++) {
        if (!op->operands[i].is_output)
            continue;
        text_append(outputs, sizeof outputs, "%s%s", count++ ? ", " : "", op->operands[i].name);
        matches +=
            !destination->output[0] || strcmp(destination->output, op->operands[i].name) == 0;
    }
    if (matches == 0)
        return error_set(error, ERROR_BAD_ARGUMENT, "%s has no output \"%s\"; it gives %s",
                         op->name, destination->output, outputs);
    if (matches > 1 && !is_document)
        return error_set(error, ERROR_BAD_ARGUMENT, "%s gives %s; pick one with -o NAME=FILE",
                         op->name, outputs);
    return is_document ? document_check_output(destination->path, error)
                       : array_file_check_output(destination->path, error);
}

bool outcome_check_files(const struct client *client, const struct op *op, uint64_t id,
                         const char *key, struct error *error)
{
    for (size_t i = 0; i < client->arguments.option_count; i++) {
        const struct given_option *option = &client->arguments.options[i];
        struct destination destination;

        if (option->id == OPTION_OUTPUT && !(expand(option->value, id, key, &destination, error) &&
                                             check_destination(&destination, op, error)))
            return false;
    }
    return true;
}

bool outcome_files_differ(const struct client *client)
{
    for (size_t i = 0; i < client->arguments.option_count; i++) {
        const struct given_option *option = &client->arguments.options[i];

        if (option->id == OPTION_OUTPUT && !strstr(option->value, "{id}") &&
            !strstr(option->value, "{key}"))
            return false;
    }
    return true;
}

/* Writing */

/* A scalar result as the daemon gave it, or NULL if the output is an array. */
static const msgpack_object *number_of(const struct outcome *outcome, size_t output)
{
    const msgpack_object *value =
        value_get(value_get(&outcome->answer->value, "outputs"), outcome->outputs[output].name);

    return value && value->type != MSGPACK_OBJECT_MAP ? value : NULL;
}

static bool pack_outputs(const struct outcome *outcome, bool with_data, msgpack_packer *packer,
                         struct error *error)
{
    msgpack_pack_map(packer, outcome->output_count);
    for (size_t i = 0; i < outcome->output_count; i++) {
        const struct held *held = &outcome->outputs[i].held;

        pack_text(packer, outcome->outputs[i].name);
        if (number_of(outcome, i)) {
            msgpack_pack_object(packer, *number_of(outcome, i));
            continue;
        }
        if (with_data) {
            if (!held_pack(held, packer, error))
                return false;
            continue;
        }
        msgpack_pack_map(packer, 2);
        pack_text_field(packer, "dtype", dtype_name(held->view.dtype));
        pack_text(packer, "shape");
        pack_dimensions(packer, held->view.shape, held->view.rank);
    }
    return true;
}

/* The daemon's result, with outputs that mean something once this connection is gone. */
static bool pack_result(const struct outcome *outcome, bool with_data, struct buffer *buffer,
                        struct error *error)
{
    const msgpack_object *result = &outcome->answer->value;
    msgpack_packer *packer = buffer_init(buffer);

    if (!value_map(result, "the result", NULL, error))
        return false;
    msgpack_pack_map(packer, result->via.map.size);
    for (uint32_t i = 0; i < result->via.map.size; i++) {
        const msgpack_object_kv *pair = &result->via.map.ptr[i];

        msgpack_pack_object(packer, pair->key);
        if (!value_is(&pair->key, "outputs")) {
            msgpack_pack_object(packer, pair->val);
        } else if (!pack_outputs(outcome, with_data, packer, error)) {
            buffer_close(buffer);
            return false;
        }
    }
    return true;
}

static bool write_destination(const struct destination *destination, const struct outcome *outcome,
                              struct error *error)
{
    struct buffer buffer;

    if (document_has_extension(destination->path))
        return pack_result(outcome, true, &buffer, error) &&
               document_write(destination->path, &buffer, error);

    const struct held *held = destination->output[0] || outcome->output_count == 0
                                  ? outcome_output(outcome, destination->output)
                                  : &outcome->outputs[0].held;
    if (!held)
        return error_set(error, ERROR_NOT_FOUND, "the result has no output for %s",
                         destination->path);
    return array_file_write(destination->path, &held->view, held->memory, error);
}

bool outcome_write_files(const struct client *client, const struct outcome *outcome,
                         const char *key, struct error *error)
{
    uint64_t id = hcd_result_id(outcome->answer->result);

    for (size_t i = 0; i < client->arguments.option_count; i++) {
        const struct given_option *option = &client->arguments.options[i];
        struct destination destination;

        if (option->id == OPTION_OUTPUT && !(expand(option->value, id, key, &destination, error) &&
                                             write_destination(&destination, outcome, error)))
            return false;
    }
    return true;
}

static void print_summary(const struct outcome *outcome)
{
    const msgpack_object *result = &outcome->answer->value;
    struct cell devices = table_cell(result, "devices", STYLE_TEXT);
    struct cell path = table_cell(result, "path", STYLE_TEXT);

    printf("job %s done in %s", table_cell(result, "id", STYLE_COUNT).text,
           table_cell(result, "seconds.total", STYLE_SECONDS).text);
    if (devices.text[0])
        printf(" on %s", devices.text);
    if (path.text[0])
        printf(" (%s)", path.text);
    putchar('\n');
    for (size_t i = 0; i < outcome->output_count; i++) {
        const struct held *held = &outcome->outputs[i].held;
        const char *name = outcome->outputs[i].name;

        if (number_of(outcome, i))
            printf("%s: %s\n", name, element_text(held->view.dtype, held->memory, 0).text);
        else
            held_print(held, name);
    }
}

bool outcome_print(const struct client *client, const struct outcome *outcome, struct error *error)
{
    bool is_elsewhere = client_has(client, OPTION_OUTPUT) || client_has(client, OPTION_IN_PLACE);
    struct buffer buffer;

    if (client_has(client, OPTION_JSON))
        return pack_result(outcome, !is_elsewhere, &buffer, error) &&
               document_print(&buffer, error);
    if (!client_has(client, OPTION_OUTPUT))
        print_summary(outcome);
    return true;
}
