#include "client/cli/outcome.h"

#include "client/cli/bar.h"
#include "client/cli/document.h"
#include "client/cli/table.h"
#include "client/formats/element.h"
#include "client/formats/pairs.h"
#include "proto/value.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#define SHOWN_PAIRS 20

static const char *name_of(const struct outcome *outcome, size_t output)
{
    return hcd_result_output_name(outcome->answer->result, output);
}

static const msgpack_object *descriptor_of(const struct outcome *outcome, size_t output)
{
    return value_get(value_get(&outcome->answer->value, "outputs"), name_of(outcome, output));
}

bool outcome_open(struct outcome *outcome, const char *operation, const struct answer *answer,
                  struct error *error)
{
    struct outputs *outputs = &outcome->outputs;
    const char *name;

    outcome->answer = answer;
    outputs->operation = operation;
    outputs->count = 0;
    for (size_t i = 0; (name = name_of(outcome, i)); i++)
        outputs_add(outputs, name, strlen(name),
                    hcd_result_kind(answer->result, name) == HCD_NUMBER);
    if (!(outcome->arrays = calloc(outputs->count + 1, sizeof *outcome->arrays)))
        return error_no_memory(error);
    for (size_t i = 0; i < outputs->count; i++) {
        struct item *item = &outcome->arrays[i].item;

        /* What the daemon made for this result states its order, and nobody else writes it. */
        if (!item_borrow(item, answer->result, name_of(outcome, i), error) ||
            (!value_get(descriptor_of(outcome, i), "order") &&
             !held_lock(&item->held, &outcome->arrays[i].lease, error)))
            return false;
    }
    return true;
}

void outcome_close(struct outcome *outcome)
{
    for (size_t i = 0; outcome->arrays && i < outcome->outputs.count; i++)
        hcd_release(outcome->arrays[i].lease, NULL);
    free(outcome->arrays);
    outcome->arrays = NULL;
}

const struct held *outcome_output(const struct outcome *outcome, const char *name)
{
    for (size_t i = 0; i < outcome->outputs.count; i++)
        if (strcmp(name_of(outcome, i), name) == 0 && !outcome->arrays[i].item.is_sparse)
            return &outcome->arrays[i].item.held;
    return NULL;
}

/* Pairs */

static const char *const pairs_names[] = {"keys", "key_offsets", "values", "value_offsets",
                                          "group_offsets"};

static bool gather_pairs(const struct outcome *outcome, struct pairs *pairs, struct error *error)
{
    struct pairs_array *arrays[COUNT_OF(pairs_names)] = {&pairs->keys, &pairs->key_offsets,
                                                         &pairs->values, &pairs->value_offsets,
                                                         &pairs->group_offsets};

    for (size_t i = 0; i < COUNT_OF(pairs_names); i++) {
        const struct held *held = outcome_output(outcome, pairs_names[i]);

        *arrays[i] =
            held ? (struct pairs_array){true, held->view, held->memory} : (struct pairs_array){0};
    }
    return pairs_check(pairs, error);
}

static bool is_part_of_pairs(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(pairs_names); i++)
        if (strcmp(name, pairs_names[i]) == 0)
            return true;
    return false;
}

static bool write_pairs(const struct outcome *outcome, const char *path, struct error *error)
{
    struct file_bar bar = {bar_begin(), path};
    struct pairs pairs;
    bool written = gather_pairs(outcome, &pairs, error) &&
                   pairs_write(path, &pairs, &(struct progress){bar_report, &bar}, error);

    bar_clear(&bar.bar);
    return written;
}

static bool print_pairs(const struct outcome *outcome, struct error *error)
{
    struct pairs pairs;

    if (!gather_pairs(outcome, &pairs, error))
        return false;

    int64_t count = pairs_count(&pairs);
    printf("%" PRId64 " key%s\n", count, count == 1 ? "" : "s");
    for (int64_t key = 0; key < MIN(count, SHOWN_PAIRS); key++)
        pairs_show(stdout, &pairs, key);
    if (count > SHOWN_PAIRS)
        puts("  ... (-o - prints them all)");
    return true;
}

/* Writing */

static bool pack_outputs(const struct outcome *outcome, bool with_data, msgpack_packer *packer,
                         struct error *error)
{
    msgpack_pack_map(packer, outcome->outputs.count);
    for (size_t i = 0; i < outcome->outputs.count; i++) {
        pack_text(packer, name_of(outcome, i));
        if (outcome->outputs.items[i].is_number && descriptor_of(outcome, i))
            msgpack_pack_object(packer, *descriptor_of(outcome, i));
        else if (!item_pack(&outcome->arrays[i].item, with_data, packer, error))
            return false;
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
    size_t index;

    if (!destination_make_folders(destination, error))
        return false;
    if (document_has_extension(destination->path))
        return pack_result(outcome, true, &buffer, error) &&
               document_write(destination->path, &buffer, error);
    if (!destination->output[0] && outputs_are_pairs(&outcome->outputs))
        return write_pairs(outcome, destination->path, error);
    return destination_choose(destination, &outcome->outputs, &index, error) &&
           item_write(&outcome->arrays[index].item, destination->path, error);
}

/* One that fails does not cost the others. The first failure is the one that is told. */
bool outcome_write_files(const struct client *client, const struct outcome *outcome,
                         const char *key, struct error *error)
{
    uint64_t id = hcd_result_id(outcome->answer->result);
    struct error later;
    bool are_written = true;

    for (size_t i = 0; i < client->arguments.option_count; i++) {
        const struct given_option *option = &client->arguments.options[i];
        struct error *cause = are_written ? error : &later;
        struct destination destination;

        if (option->id == OPTION_OUTPUT)
            are_written &= destination_expand(&destination, option->value, id, key, cause) &&
                           write_destination(&destination, outcome, cause);
    }
    return are_written;
}

static bool print_summary(const struct outcome *outcome, struct error *error)
{
    const msgpack_object *result = &outcome->answer->value;
    struct cell devices = table_cell(result, "devices", STYLE_TEXT);
    struct cell path = table_cell(result, "path", STYLE_TEXT);
    bool has_pairs = outputs_are_pairs(&outcome->outputs) && outcome_output(outcome, "keys");

    printf("job %s done in %s", table_cell(result, "id", STYLE_COUNT).text,
           table_cell(result, "seconds.total", STYLE_SECONDS).text);
    if (devices.text[0])
        printf(" on %s", devices.text);
    if (path.text[0])
        printf(" (%s)", path.text);
    putchar('\n');
    if (has_pairs && !print_pairs(outcome, error))
        return false;
    for (size_t i = 0; i < outcome->outputs.count; i++) {
        const struct item *item = &outcome->arrays[i].item;
        const char *name = name_of(outcome, i);

        if (outcome->outputs.items[i].is_number)
            printf("%s: %s\n", name, element_text(item_dtype(item), item->held.memory, 0).text);
        else if (!(has_pairs && is_part_of_pairs(name)) && !item_print(item, name, error))
            return false;
    }
    return true;
}

bool outcome_print(const struct client *client, const struct outcome *outcome, struct error *error)
{
    bool is_elsewhere = client_has(client, OPTION_OUTPUT) || client_has(client, OPTION_IN_PLACE);
    struct buffer buffer;

    if (client_has(client, OPTION_JSON))
        return pack_result(outcome, !is_elsewhere, &buffer, error) &&
               document_print(&buffer, error);
    return client_has(client, OPTION_OUTPUT) || print_summary(outcome, error);
}
