#include "client/cli/cargo.h"

#include "client/cli/bytes.h"
#include "client/cli/declared.h"
#include "client/cli/document.h"
#include "client/cli/operands.h"
#include "client/cli/table.h"
#include "client/cli/values.h"
#include "client/formats/array_file.h"
#include "proto/ops/mapreduce/program.h"
#include "proto/value.h"

#include <limits.h>
#include <stdlib.h>
#include <strings.h>

#define MOST_SEPARATE_FILES 128

/* The source */

static bool takes_argument(const struct draft *draft, const char *name)
{
    for (const struct procedure_argument *argument = procedure_get(draft->procedure)->arguments;
         argument->name; argument++)
        if (strcmp(argument->name, name) == 0)
            return true;
    return false;
}

bool cargo_read_source(struct draft *draft, struct error *error)
{
    const msgpack_object *file = value_get(value_get(&draft->args, "source"), "file");
    char path[PATH_MAX];
    msgpack_object text;

    if (!file)
        return true;
    if (!item_path(value_get(&draft->args, "source"), path, error) ||
        !document_read_source(path, draft->zone, &text, error))
        return error_context(error, "source");
    return (value_get(&draft->args, "file") || !takes_argument(draft, "file") ||
            map_set(draft->zone, &draft->args, word_value("file"), *file, error)) &&
           map_set(draft->zone, &draft->args, word_value("source"), text, error);
}

static msgpack_object_str source_of(const msgpack_object *args)
{
    const msgpack_object *source = value_get(args, "source");

    return source && source->type == MSGPACK_OBJECT_STR ? source->via.str : (msgpack_object_str){0};
}

static bool is_product(enum procedure_id id)
{
    return id == PROCEDURE_SPMV || id == PROCEDURE_SPMM;
}

/* Of an entry in a kernel's params. Without a mode, the kernel's own text decides. */
static bool may_be_written(const msgpack_object *param)
{
    return value_get(param, "array") && !value_is(value_get(param, "mode"), "in");
}

static void list_kernel_outputs(const msgpack_object *args, struct outputs *outputs)
{
    msgpack_object_array params = table_rows(value_get(args, "params"));

    for (uint32_t i = 0; i < params.size; i++) {
        const msgpack_object *name = value_get(&params.ptr[i], "name");

        if (!may_be_written(&params.ptr[i]))
            continue;
        if (!name || name->type != MSGPACK_OBJECT_STR || !value_get(&params.ptr[i], "mode")) {
            outputs->count = 0;
            return;
        }
        outputs_add(outputs, name->via.str.ptr, name->via.str.size, false);
    }
}

void cargo_outputs(const struct draft *draft, struct outputs *outputs)
{
    msgpack_object_str source = source_of(&draft->args);
    struct declaration output;

    outputs_init(outputs, draft->name);
    if (draft->procedure == PROCEDURE_KERNEL)
        list_kernel_outputs(&draft->args, outputs);
    while (draft->procedure == PROCEDURE_SPARSE && declared_next(&source, "output", &output))
        outputs_add(outputs, output.name.ptr, output.name.size,
                    text_equals(output.type.ptr, output.type.size, "scalar"));
}

/* Loading */

static bool note_parcel(void *context, struct procedure *procedure, const char *path,
                        const msgpack_object *array, struct error *error)
{
    struct cargo *cargo = context;
    struct procedure_operand operand = {0};

    snprintf(operand.path, sizeof operand.path, "%s", path);
    if (procedure_add(procedure, &operand, error) < 0)
        return false;

    struct parcel *parcels = reallocarray(cargo->parcels, cargo->count + 1, sizeof *parcels);
    if (!parcels)
        return error_no_memory(error);
    cargo->parcels = parcels;
    parcels[cargo->count++] = (struct parcel){.descriptor = *array};
    return true;
}

struct item *cargo_item(const struct cargo *cargo, const char *argument)
{
    int index = procedure_marked(value_get(cargo->procedure->args, argument));

    return index < 0 ? NULL : &cargo->parcels[index].item;
}

static bool is_file(const struct parcel *parcel)
{
    return value_get(&parcel->descriptor, "file");
}

static bool is_under(const char *path, const char *argument)
{
    return strncmp(path, argument, strlen(argument)) == 0 && path[strlen(argument)] == '.';
}

static enum form_wanted form_of_input(const struct procedure *procedure, const char *name)
{
    msgpack_object_str source = source_of(procedure->args);
    struct declaration input;

    while (declared_next(&source, "input", &input))
        if (text_equals(input.name.ptr, input.name.size, name))
            return text_equals(input.type.ptr, input.type.size, "sparse") ? WANT_SPARSE
                                                                          : WANT_DENSE;
    return WANT_EITHER;
}

static enum form_wanted form_of(const struct procedure *procedure, const char *path)
{
    if (is_product(procedure->id))
        return strcmp(path, "a") == 0 ? WANT_SPARSE : WANT_DENSE;
    if (procedure->id == PROCEDURE_SPARSE)
        return form_of_input(procedure, path + strlen("inputs."));
    return WANT_DENSE;
}

/* To word count, a .csv file is text like any other. */
static bool is_read_as_bytes(const struct cargo *cargo, const char *path, const char *file)
{
    const char *extension = strrchr(file, '.');

    if (extension && strcasecmp(extension, ".npy") == 0)
        return false;
    if (!is_under(path, "inputs"))
        return !array_file_has_extension(file) && !document_has_extension(file);
    return !cargo->takes_only_rows && !(cargo->takes_rows && array_file_has_extension(file));
}

static bool load_parcel(struct cargo *cargo, size_t index, struct client *client,
                        struct item_request request, struct error *error)
{
    struct parcel *parcel = &cargo->parcels[index];
    const char *path = cargo->procedure->operands[index].path;
    char file[PATH_MAX];

    request.form = form_of(cargo->procedure, path);
    if (!is_file(parcel))
        return item_load(&parcel->item, client, &parcel->descriptor, request, error) ||
               error_context(error, "%s", path);
    if (!item_path(&parcel->descriptor, file, error))
        return error_context(error, "%s", path);
    if (cargo->is_joined && is_under(path, "inputs")) {
        parcel->item.held = cargo->joined;
        cargo->is_joined = false;
        return true;
    }
    if (cargo->procedure->id == PROCEDURE_MAPREDUCE && is_read_as_bytes(cargo, path, file))
        return bytes_read(&parcel->item.held, client, file, request.place, error);
    return item_read(&parcel->item, client, file, request, error);
}

static bool is_complex_scalar(const msgpack_object *value)
{
    return table_rows(value).size == 2;
}

/* As for a routine of BLAS: files are widened to a common type, and other arrays keep theirs. */
static bool widen_files(struct cargo *cargo, struct client *client, enum place place,
                        struct error *error)
{
    const msgpack_object *args = cargo->procedure->args;
    struct demands demands = {.is_complex = is_complex_scalar(value_get(args, "alpha")) ||
                                            is_complex_scalar(value_get(args, "beta"))};

    for (size_t i = 0; i < cargo->count; i++)
        demands_add(&demands, item_dtype(&cargo->parcels[i].item));

    enum dtype common = demands_dtype(&demands);
    for (size_t i = 0; i < cargo->count; i++) {
        struct item *item = &cargo->parcels[i].item;

        if (is_file(&cargo->parcels[i]) && item_dtype(item) != common &&
            !item_convert(item, client, common, place, error))
            return false;
        if (cargo->procedure->id == PROCEDURE_SPMV && !item->is_sparse)
            held_flatten(&item->held);
    }
    return true;
}

static bool name_array(struct draft *draft, msgpack_object *value, struct error *error)
{
    msgpack_object_str text = value->via.str;
    char *word = msgpack_zone_malloc(draft->zone, (size_t)text.size + 1);

    if (!word)
        return error_no_memory(error);
    snprintf(word, (size_t)text.size + 1, "%.*s", (int)text.size, text.size ? text.ptr : "");
    return array_value(draft->zone, word, value, error);
}

/* Only the program tells whether a.csv is a pattern or a file, and whether that is rows or text. */
static bool consult_program(struct cargo *cargo, struct draft *draft, struct error *error)
{
    const msgpack_object *params = value_get(&draft->args, "params");
    struct cell app = table_cell(&draft->args, "app", STYLE_TEXT);
    struct cell file = table_cell(&draft->args, "file", STYLE_TEXT);
    msgpack_object_str source = source_of(&draft->args);
    struct mapreduce_program program;

    if (app.text[0] && !source.ptr) {
        if (!(source.ptr = mapreduce_app(app.text, strlen(app.text), error)))
            return false;
        source.size = strlen(source.ptr);
    }
    if (!source.ptr)
        return true;
    if (!mapreduce_read(&program, source.ptr, source.size, file.text[0] ? file.text : "source",
                        error))
        return false;
    cargo->record_bytes = (uint64_t)MAX(program.record_bytes, 1);
    cargo->takes_rows = program.input == INPUT_ROWS;
    cargo->takes_only_rows =
        cargo->takes_rows && !value_is(value_get(&draft->args, "app"), "histogram");
    for (uint32_t i = 0; params && params->type == MSGPACK_OBJECT_MAP && i < params->via.map.size;
         i++) {
        msgpack_object_kv *param = &params->via.map.ptr[i];
        int index =
            param->key.type == MSGPACK_OBJECT_STR && param->val.type == MSGPACK_OBJECT_STR
                ? mapreduce_find_param(&program, param->key.via.str.ptr, param->key.via.str.size)
                : -1;

        if (index >= 0 && program.params[index].type.is_array &&
            !name_array(draft, &param->val, error))
            return false;
    }
    return true;
}

/* The files' paths; or NULL for the first, if some input is no file that is read as bytes. */
static const char **list_files(const struct cargo *cargo, struct draft *draft,
                               msgpack_object_array inputs, struct error *error)
{
    const char **paths = msgpack_zone_malloc(draft->zone, inputs.size * sizeof *paths);
    char file[PATH_MAX];

    for (uint32_t i = 0; paths && i < inputs.size; i++) {
        if (!item_path(&inputs.ptr[i], file, error) || !is_read_as_bytes(cargo, "inputs.0", file)) {
            paths[0] = NULL;
            return paths;
        }

        char *path = msgpack_zone_malloc(draft->zone, strlen(file) + 1);
        if (path)
            paths[i] = memcpy(path, file, strlen(file) + 1);
        else
            paths = NULL;
    }
    if (!paths)
        error_no_memory(error);
    return paths;
}

/* More files than a job has arrays become one input, which `sizes` cuts up again. */
static bool join_files(struct cargo *cargo, struct client *client, struct draft *draft,
                       enum place place, struct error *error)
{
    msgpack_object inputs = {MSGPACK_OBJECT_ARRAY,
                             .via.array = table_rows(value_get(&draft->args, "inputs"))};
    uint32_t count = inputs.via.array.size;
    msgpack_object sizes;

    if (count <= MOST_SEPARATE_FILES || value_get(&draft->args, "sizes") || !cargo->record_bytes)
        return true;

    const char **paths = list_files(cargo, draft, inputs.via.array, error);
    if (!paths || !paths[0])
        return paths;

    uint64_t *bytes = msgpack_zone_malloc(draft->zone, count * sizeof *bytes);
    if (!bytes)
        return error_no_memory(error);
    cargo->is_joined = bytes_join(&cargo->joined, client, paths, bytes, count, place, error);
    if (!cargo->is_joined || !list_new(draft->zone, count, &sizes, error))
        return false;
    for (uint32_t i = 0; i < count; i++) {
        if (bytes[i] % cargo->record_bytes != 0)
            return error_set(error, ERROR_BAD_SHAPE, "%s is no whole number of records of %llu",
                             paths[i], (unsigned long long)cargo->record_bytes);
        list_add(&sizes, (msgpack_object){MSGPACK_OBJECT_POSITIVE_INTEGER,
                                          .via.u64 = bytes[i] / cargo->record_bytes});
    }
    inputs.via.array.size = 1;
    return map_set(draft->zone, &draft->args, word_value("inputs"), inputs, error) &&
           map_set(draft->zone, &draft->args, word_value("sizes"), sizes, error);
}

bool cargo_load(struct cargo *cargo, struct client *client, struct draft *draft, enum place place,
                struct error *error)
{
    struct item_request request = {.place = place};
    bool computes = is_product(draft->procedure);
    enum dtype text_dtype;

    if ((draft->procedure == PROCEDURE_MAPREDUCE &&
         !(consult_program(cargo, draft, error) &&
           join_files(cargo, client, draft, place, error))) ||
        !(cargo->procedure =
              procedure_read(draft->procedure, &draft->args, note_parcel, cargo, error)))
        return false;
    for (size_t i = 0; i < cargo->count; i++) {
        if (is_file(&cargo->parcels[i]))
            continue;
        if (!load_parcel(cargo, i, client, request, error))
            return false;
        if (computes && !request.text_dtype) {
            text_dtype = item_dtype(&cargo->parcels[i].item);
            request.text_dtype = &text_dtype;
        }
    }
    for (size_t i = 0; i < cargo->count; i++)
        if (is_file(&cargo->parcels[i]) && !load_parcel(cargo, i, client, request, error))
            return false;
    return !computes || widen_files(cargo, client, place, error);
}

void cargo_close(struct cargo *cargo)
{
    for (size_t i = 0; i < cargo->count; i++)
        item_close(&cargo->parcels[i].item);
    if (cargo->is_joined)
        held_close(&cargo->joined);
    free(cargo->parcels);
    procedure_free(cargo->procedure);
}

/* The arguments, whose maps have strings for keys */

static uint32_t count_children(const msgpack_object *value)
{
    return value->type == MSGPACK_OBJECT_MAP ? value->via.map.size : table_rows(value).size;
}

static const msgpack_object *child_at(const msgpack_object *value, uint32_t index)
{
    return value->type == MSGPACK_OBJECT_MAP ? &value->via.map.ptr[index].val
                                             : &value->via.array.ptr[index];
}

static bool holds_arrays(const msgpack_object *value)
{
    for (uint32_t i = 0; i < count_children(value); i++)
        if (holds_arrays(child_at(value, i)))
            return true;
    return procedure_marked(value) >= 0;
}

static bool pack_value(const struct cargo *cargo, const msgpack_object *value,
                       msgpack_packer *packer, struct error *error)
{
    int index = procedure_marked(value);

    if (index >= 0) {
        const struct item *item = &cargo->parcels[index].item;
        struct hcd_lease *lease;
        bool packed = held_lock(&item->held, &lease, error) && item_pack(item, true, packer, error);

        hcd_release(lease, NULL);
        return packed;
    }
    if (!holds_arrays(value))
        msgpack_pack_object(packer, *value);
    else if (value->type == MSGPACK_OBJECT_MAP)
        msgpack_pack_map(packer, count_children(value));
    else
        msgpack_pack_array(packer, count_children(value));
    for (uint32_t i = 0, count = holds_arrays(value) ? count_children(value) : 0; i < count; i++) {
        if (value->type == MSGPACK_OBJECT_MAP)
            msgpack_pack_object(packer, value->via.map.ptr[i].key);
        if (!pack_value(cargo, child_at(value, i), packer, error))
            return false;
    }
    return true;
}

bool cargo_pack(const struct cargo *cargo, msgpack_packer *packer, struct error *error)
{
    return pack_value(cargo, cargo->procedure->args, packer, error);
}

struct building {
    struct cargo *cargo;
    struct client *client;
    struct hcd_job *job;
    bool is_stored, writes_named;
    char path[2 * (LIMIT_NAME_BYTES + 1)];
};

static bool add_item(struct building *building, struct item *item, bool is_written,
                     struct error *error)
{
    struct held *held = &item->held;
    bool in_place = held->is_named && client_has(building->client, OPTION_IN_PLACE);

    building->writes_named |= is_written && in_place;
    if (!is_written || in_place || item->is_sparse) {
        item_add(item, building->job, building->path);
        return true;
    }
    return held_add_value(held, building->client, building->is_stored, building->job,
                          building->path, error);
}

static bool append_step(struct building *building, const msgpack_object *parent, uint32_t index,
                        struct error *error)
{
    char step[LIMIT_NAME_BYTES + 1];

    snprintf(step, sizeof step, "%u", index);
    if (parent->type == MSGPACK_OBJECT_MAP) {
        if (!value_text(&parent->via.map.ptr[index].key, "a name", step, sizeof step, error))
            return false;
        if (strchr(step, '.') || strspn(step, "0123456789") > 0)
            return error_set(error, ERROR_BAD_ARGUMENT,
                             "\"%s\" is no name: it has a dot, or starts with a digit", step);
    }
    text_append(building->path, sizeof building->path, "%s%s", building->path[0] ? "." : "", step);
    return true;
}

static bool add_children(struct building *building, const msgpack_object *parent,
                         struct error *error)
{
    enum procedure_id id = building->cargo->procedure->id;
    size_t length = strlen(building->path);

    for (uint32_t i = 0; i < count_children(parent); i++) {
        const msgpack_object *child = child_at(parent, i);
        int index = procedure_marked(child);

        if (!append_step(building, parent, i, error))
            return false;

        bool is_written = id == PROCEDURE_KERNEL
                              ? may_be_written(parent)
                              : is_product(id) && strcmp(building->path, "y") == 0;
        if (index >= 0
                ? !add_item(building, &building->cargo->parcels[index].item, is_written, error)
            : holds_arrays(child)
                ? !add_children(building, child, error)
                : !draft_add_value(building->job, hcd_job_packed, building->path, child, error))
            return false;
        building->path[length] = '\0';
    }
    return true;
}

bool cargo_build(struct cargo *cargo, struct client *client, bool is_stored, struct hcd_job *job,
                 struct error *error)
{
    struct building building = {cargo, client, job, is_stored, false, ""};

    return add_children(&building, cargo->procedure->args, error) &&
           (building.writes_named || !client_has(client, OPTION_IN_PLACE) ||
            error_set(error, ERROR_BAD_ARGUMENT, NOTHING_IN_PLACE));
}
