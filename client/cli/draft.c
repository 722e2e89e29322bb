#include "client/cli/draft.h"

#include "client/cli/document.h"
#include "client/cli/values.h"
#include "proto/value.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define MOST_DIGITS 18 /* that any int64 holds */

static const char *const job_keys[] = {"op",    "args",  "device", "priority", "timeout", "key",
                                       "label", "after", "keep",   "explain",  "trace",   NULL};
static const char *const *const option_keys = job_keys + 2;

static size_t settings_index(const struct settings *settings, const char *name)
{
    size_t i = 0;

    while (i < settings->count && strcmp(settings->items[i].name, name) != 0)
        i++;
    return i;
}

const msgpack_object *settings_get(const struct settings *settings, const char *name)
{
    size_t i = settings_index(settings, name);

    return i < settings->count ? &settings->items[i].value : NULL;
}

static void settings_set(struct settings *settings, const char *name, msgpack_object value)
{
    size_t i = settings_index(settings, name);

    assert(i < DRAFT_MOST_SETTINGS); /* the names are those of our own tables */
    settings->items[i].name = name;
    settings->items[i].value = value;
    settings->count = MAX(settings->count, i + 1);
}

static bool set_param(struct draft *draft, const struct param_spec *param, msgpack_object value,
                      struct error *error)
{
    settings_set(&draft->params, param->name, value);
    return call_set_param(&draft->call, param, &value, error);
}

bool draft_add_value(struct hcd_job *job,
                     void (*set)(struct hcd_job *, const char *, const void *, size_t),
                     const char *name, const msgpack_object *value, struct error *error)
{
    struct buffer buffer;

    msgpack_pack_object(buffer_init(&buffer), *value);
    set(job, name, buffer.bytes, buffer.size);

    bool packed = buffer_check(&buffer, error);
    buffer_close(&buffer);
    return packed;
}

/* What the words name counts as a document's `args` do, where two operations share a name. */
static bool means_routine(const char *name, const struct arguments *arguments)
{
    for (size_t i = 0; i < arguments->word_count; i++) {
        size_t length = arguments_name_length(arguments->words[i]);
        msgpack_object_kv pair = {text_value(arguments->words[i], length), flag_value(true)};
        enum procedure_id id;

        if (!procedure_find(name, strlen(name),
                            &(msgpack_object){MSGPACK_OBJECT_MAP, .via.map = {1, &pair}}, &id))
            return true;
    }
    return false;
}

static bool set_operation(struct draft *draft, const char *name, const msgpack_object *args,
                          const struct arguments *arguments, struct error *error)
{
    enum op_id id;

    if (procedure_find(name, strlen(name), args, &draft->procedure) &&
        !means_routine(name, arguments)) {
        draft->name = procedure_get(draft->procedure)->name;
        draft->args = args ? *args : (msgpack_object){.type = MSGPACK_OBJECT_MAP};
        return true;
    }
    if (!op_find(name, strlen(name), &id, error))
        return false;
    draft->op = op_get(id);
    draft->name = draft->op->name;
    call_init(&draft->call, id);
    return true;
}

/* Documents */

static bool rebase_path(struct draft *draft, msgpack_object_str *path, msgpack_object_str folder,
                        struct error *error)
{
    char *joined = msgpack_zone_malloc(draft->zone, (size_t)folder.size + path->size);

    if (!joined)
        return error_no_memory(error);
    memcpy(joined, folder.ptr, folder.size);
    memcpy(joined + folder.size, path->ptr, path->size);
    *path = (msgpack_object_str){folder.size + path->size, joined};
    return true;
}

/* Makes each {"file": PATH} inside a value start from the document's folder. */
static bool rebase(struct draft *draft, const msgpack_object *value, msgpack_object_str folder,
                   struct error *error)
{
    bool is_map = value->type == MSGPACK_OBJECT_MAP;
    uint32_t count = is_map                                ? value->via.map.size
                     : value->type == MSGPACK_OBJECT_ARRAY ? value->via.array.size
                                                           : 0;

    for (uint32_t i = 0; i < count; i++) {
        const msgpack_object *child =
            is_map ? &value->via.map.ptr[i].val : &value->via.array.ptr[i];
        const msgpack_object *path = value_get(child, "file");
        bool is_relative = path && child->via.map.size == 1 && path->type == MSGPACK_OBJECT_STR &&
                           path->via.str.size > 0 && path->via.str.ptr[0] != '/';

        if (is_relative ? !rebase_path(draft, &child->via.map.ptr->val.via.str, folder, error)
                        : !rebase(draft, child, folder, error))
            return false;
    }
    return true;
}

static bool take_argument(struct draft *draft, const msgpack_object_kv *pair, struct error *error)
{
    msgpack_object_str name = pair->key.via.str;
    int operand = op_operand_index(draft->op, name.ptr, name.size);

    if (operand >= 0) {
        draft->operands[operand] = pair->val;
        return true;
    }

    const struct param_spec *param = op_param(draft->op, name.ptr, name.size, error);
    return param &&
           (pair->val.type == MSGPACK_OBJECT_NIL || set_param(draft, param, pair->val, error));
}

static const char *file_name_of(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

static bool take_job(struct draft *draft, const struct origin *origin,
                     const struct arguments *arguments, struct error *error)
{
    const msgpack_object *job = origin->job, *args = value_get(job, "args");
    msgpack_object_str folder = {file_name_of(origin->path) - origin->path, origin->path};
    char name[LIMIT_NAME_BYTES + 1];

    if (!value_map(job, "the job", job_keys, error) ||
        !value_text(value_get(job, "op"), "op", name, sizeof name, error) ||
        !set_operation(draft, name, args, arguments, error) ||
        !value_map(args, "args", NULL, error) || !rebase(draft, args, folder, error))
        return false;
    for (uint32_t i = 0; draft->op && i < args->via.map.size; i++)
        if (!take_argument(draft, &args->via.map.ptr[i], error))
            return false;
    for (const char *const *key = option_keys; *key; key++)
        if (value_get(job, *key))
            settings_set(&draft->options, *key, *value_get(job, *key));
    return true;
}

bool draft_is_document(const char *word)
{
    return strcmp(word, "-") == 0 || document_has_extension(word) || strchr(word, '/');
}

bool draft_is_further_document(const char *word)
{
    return document_has_extension(word) && !arguments_name_length(word);
}

void origin_locate(const struct origin *origin, struct error *error)
{
    const char *name =
        origin->path && strcmp(origin->path, "-") == 0 ? "standard input" : origin->path;

    if (origin->position > 0)
        error_format_context(error, "%s, job %zu", name, origin->position);
    else if (name)
        error_format_context(error, "%s", name);
}

/* Values on the command line */

/* 2, 1,2,3 or [1,2,3]. A list of one becomes its number. */
static bool parse_reals(struct draft *draft, const struct param_spec *param, const char *text,
                        msgpack_object *value, struct error *error)
{
    bool has_brackets = text[0] == '[';
    const char *at = text + has_brackets;
    double number;

    if (!list_new(draft->zone, param->count, value, error))
        return false;
    for (int i = 0; i < param->count && (i == 0 || *at == ','); i++) {
        at += i > 0;
        if (!text_scan_number(&at, &number))
            break;
        list_add(value, number_value(number));
    }
    if ((int)value->via.array.size != param->count || strcmp(at, has_brackets ? "]" : "") != 0)
        return error_set(error, ERROR_BAD_ARGUMENT, "%s must be %d real number%s, not \"%s\"",
                         param->name, param->count, param->count > 1 ? "s with commas" : "", text);
    if (param->count == 1)
        *value = number_value(number);
    return true;
}

static bool parse_size(const char *name, const char *text, msgpack_object *value,
                       struct error *error)
{
    *value = (msgpack_object){.type = MSGPACK_OBJECT_POSITIVE_INTEGER};
    if (!text[0] || text[strspn(text, "0123456789")] || strlen(text) > MOST_DIGITS)
        return error_set(error, ERROR_BAD_ARGUMENT, "%s must be a whole number from 0, not \"%s\"",
                         name, text);
    value->via.u64 = strtoull(text, NULL, 10);
    return true;
}

bool draft_set_param(struct draft *draft, const struct param_spec *param, const char *text,
                     struct error *error)
{
    bool is_true = strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0;
    bool is_false = strcasecmp(text, "false") == 0 || strcmp(text, "0") == 0;
    msgpack_object value = text_value(text, strlen(text));

    if (param->kind == PARAM_SCALAR && !scalar_value(draft->zone, param->name, text, &value, error))
        return false;
    if (param->kind == PARAM_REALS && !parse_reals(draft, param, text, &value, error))
        return false;
    if (param->kind == PARAM_SIZE && !parse_size(param->name, text, &value, error))
        return false;
    if (param->kind == PARAM_FLAG && (is_true || is_false))
        value = flag_value(is_true);
    return set_param(draft, param, value, error);
}

/* NAME=VALUE. It replaces what a document says; `seen` has the operands that such words gave. */
static bool take_named_word(struct draft *draft, const char *word, unsigned *seen,
                            struct error *error)
{
    size_t length = arguments_name_length(word);
    int operand = op_operand_index(draft->op, word, length);

    if (operand < 0) {
        const struct param_spec *param = op_param(draft->op, word, length, error);

        return param && draft_set_param(draft, param, word + length + 1, error);
    }
    if (*seen & 1U << operand)
        return error_set(error, ERROR_BAD_ARGUMENT, "%.*s is given twice", (int)length, word);
    *seen |= 1U << operand;
    return array_value(draft->zone, word + length + 1, &draft->operands[operand], error);
}

static bool take_positional_word(struct draft *draft, const char *word, struct error *error)
{
    int count = draft_array_count(draft->op);

    for (int i = 0; i < count; i++)
        if (!draft_has_operand(draft, i))
            return array_value(draft->zone, word, &draft->operands[i], error);
    return error_set(error, ERROR_BAD_ARGUMENT, "%s takes %d array%s, so \"%s\" is one too many",
                     draft->op->name, count, count == 1 ? "" : "s", word);
}

static bool take_words(struct draft *draft, const struct arguments *arguments, bool has_document,
                       struct error *error)
{
    unsigned seen = 0;

    /* Named ones go first, so that positional ones fill the places that are left. */
    for (int is_named = 1; is_named >= 0; is_named--) {
        for (size_t i = 1; i < arguments->word_count; i++) {
            const char *word = arguments->words[i];

            if ((arguments_name_length(word) > 0) != is_named ||
                (has_document && draft_is_further_document(word)))
                continue;
            if (!draft->op ? !draft_take_for_procedure(draft, word, error)
                : is_named ? !take_named_word(draft, word, &seen, error)
                           : !take_positional_word(draft, word, error))
                return false;
        }
    }
    return true;
}

/* Options */

/* Joins the values of an option that may be repeated, and that may have commas, in one list. */
static bool split_option(struct draft *draft, const struct arguments *arguments, enum option_id id,
                         msgpack_object *list, struct error *error)
{
    size_t most = 0;

    for (size_t i = 0; i < arguments->option_count; i++)
        if (arguments->options[i].id == id)
            most += strlen(arguments->options[i].value) + 1;
    if (!list_new(draft->zone, most, list, error))
        return false;
    for (size_t i = 0; i < arguments->option_count; i++) {
        const char *at = arguments->options[i].id == id ? arguments->options[i].value : NULL;

        while (at) {
            size_t length = strcspn(at, ",");

            list_add(list, text_value(at, length));
            at = at[length] ? at + length + 1 : NULL;
        }
    }
    return true;
}

static bool take_devices(struct draft *draft, const struct arguments *arguments,
                         struct error *error)
{
    msgpack_object list;

    if (!split_option(draft, arguments, OPTION_DEVICE, &list, error))
        return false;
    settings_set(&draft->options, "device", list.via.array.size == 1 ? *list.via.array.ptr : list);
    return true;
}

static bool take_after(struct draft *draft, const struct arguments *arguments, struct error *error)
{
    msgpack_object list;

    if (!split_option(draft, arguments, OPTION_AFTER, &list, error))
        return false;
    for (uint32_t i = 0; i < list.via.array.size; i++) {
        msgpack_object *item = &list.via.array.ptr[i];
        uint64_t id;

        if (!arguments_count(item->via.str.ptr, item->via.str.size, "--after", &id, error))
            return false;
        *item = (msgpack_object){MSGPACK_OBJECT_POSITIVE_INTEGER, .via.u64 = id};
    }
    settings_set(&draft->options, "after", list);
    return true;
}

static bool take_timeout(struct draft *draft, const char *text, struct error *error)
{
    const char *rest = text;
    double seconds;

    if (!text_scan_number(&rest, &seconds) || *rest || !isfinite(seconds) || seconds <= 0)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "--timeout must be a number of seconds above 0, not \"%s\"", text);
    settings_set(&draft->options, "timeout", number_value(seconds));
    return true;
}

static bool take_key(struct draft *draft, const char *pattern, const struct origin *origin,
                     struct error *error)
{
    const size_t size = LIMIT_NAME_BYTES + 2; /* one that is cut short is still too long */
    const char *name = origin->path ? file_name_of(origin->path) : draft->name;
    const char *extension = strrchr(name, '.');
    char *key = msgpack_zone_malloc(draft->zone, size);

    if (!key)
        return error_no_memory(error);
    for (key[0] = '\0'; *pattern;) {
        if (strncmp(pattern, "{name}", strlen("{name}")) == 0) {
            text_append(key, size, "%.*s",
                        (int)(extension ? (size_t)(extension - name) : strlen(name)), name);
            if (origin->position > 0)
                text_append(key, size, "-%zu", origin->position);
            pattern += strlen("{name}");
        } else if (strncmp(pattern, "{number}", strlen("{number}")) == 0) {
            text_append(key, size, "%zu", MAX(origin->serial, 1));
            pattern += strlen("{number}");
        } else {
            text_append(key, size, "%c", *pattern++);
        }
    }
    settings_set(&draft->options, "key", word_value(key));
    return true;
}

static bool take_options(struct draft *draft, const struct arguments *arguments,
                         struct error *error)
{
    static const char *const text_keys[OPTION_COUNT] = {
        [OPTION_PRIORITY] = "priority", [OPTION_LABEL] = "label"};
    const char *timeout = arguments_value(arguments, OPTION_TIMEOUT);

    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        const char *text = text_keys[id] ? arguments_value(arguments, id) : NULL;

        if (text)
            settings_set(&draft->options, text_keys[id], text_value(text, strlen(text)));
    }
    return (!timeout || take_timeout(draft, timeout, error)) &&
           (!arguments_has(arguments, OPTION_DEVICE) || take_devices(draft, arguments, error)) &&
           (!arguments_has(arguments, OPTION_AFTER) || take_after(draft, arguments, error));
}

bool draft_read(struct draft *draft, const struct arguments *arguments, const struct origin *origin,
                struct error *error)
{
    const char *key = arguments_value(arguments, OPTION_KEY);

    *draft = (struct draft){.zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE)};
    if (!draft->zone)
        return error_no_memory(error);
    if (!origin->job && !set_operation(draft, arguments->words[0], NULL, arguments, error))
        return false;
    if (origin->job && !take_job(draft, origin, arguments, error)) {
        if (origin->serial == 0) /* a sweep locates all its failures */
            origin_locate(origin, error);
        return false;
    }
    return take_words(draft, arguments, origin->job, error) &&
           take_options(draft, arguments, error) && (!key || take_key(draft, key, origin, error));
}

void draft_close(struct draft *draft)
{
    msgpack_zone_free(draft->zone);
}
