#include "client/cli/draft.h"

#include "client/cli/document.h"
#include "proto/value.h"

#include <assert.h>
#include <errno.h>
#include <math.h>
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

static bool set_operation(struct draft *draft, const char *name, struct error *error)
{
    enum op_id id;

    if (!op_find(name, strlen(name), &id, error))
        return false;
    draft->op = op_get(id);
    call_init(&draft->call, id);
    return true;
}

/* Documents */

static bool take_argument(struct draft *draft, const msgpack_object_kv *pair, const char *folder,
                          struct error *error)
{
    msgpack_object_str name = pair->key.via.str;
    int operand = op_operand_index(draft->op, name.ptr, name.size);

    if (operand >= 0) {
        draft->operands[operand].descriptor = pair->val;
        draft->operands[operand].folder = folder;
        return true;
    }

    const struct param_spec *param = op_param(draft->op, name.ptr, name.size, error);
    return param &&
           (pair->val.type == MSGPACK_OBJECT_NIL || set_param(draft, param, pair->val, error));
}

static bool take_job(struct draft *draft, const msgpack_object *job, const char *folder,
                     struct error *error)
{
    const msgpack_object *args = value_get(job, "args");
    char name[LIMIT_NAME_BYTES + 1];

    if (!value_map(job, "the job", job_keys, error) ||
        !value_text(value_get(job, "op"), "op", name, sizeof name, error) ||
        !set_operation(draft, name, error) || !value_map(args, "args", NULL, error))
        return false;
    for (uint32_t i = 0; i < args->via.map.size; i++)
        if (!take_argument(draft, &args->via.map.ptr[i], folder, error))
            return false;
    for (const char *const *key = option_keys; *key; key++)
        if (value_get(job, *key))
            settings_set(&draft->options, *key, *value_get(job, *key));
    return true;
}

static bool take_document(struct draft *draft, const char *path, struct error *error)
{
    const char *slash = strrchr(path, '/');
    size_t length = slash ? slash + 1 - path : 0;
    char *folder = msgpack_zone_malloc(draft->zone, length + 1);
    msgpack_object job;

    if (!folder)
        return error_no_memory(error);
    memcpy(folder, path, length);
    folder[length] = '\0';
    if (!document_read(path, draft->zone, &job, error))
        return false;
    return take_job(draft, &job, folder, error) ||
           error_context(error, "%s", strcmp(path, "-") == 0 ? "standard input" : path);
}

static bool is_document(const char *word)
{
    return strcmp(word, "-") == 0 || document_has_extension(word) || strchr(word, '/');
}

/* Values on the command line */

static msgpack_object text_value(const char *text, size_t length)
{
    return (msgpack_object){MSGPACK_OBJECT_STR, .via.str = {(uint32_t)length, text}};
}

static msgpack_object number_value(double number)
{
    return (msgpack_object){MSGPACK_OBJECT_FLOAT64, .via.f64 = number};
}

static msgpack_object flag_value(bool flag)
{
    return (msgpack_object){MSGPACK_OBJECT_BOOLEAN, .via.boolean = flag};
}

/* An empty list with room for `count`. */
static bool new_list(struct draft *draft, size_t count, msgpack_object *list, struct error *error)
{
    msgpack_object *items = msgpack_zone_malloc(draft->zone, count * sizeof *items);

    *list = (msgpack_object){MSGPACK_OBJECT_ARRAY, .via.array = {0, items}};
    return items || error_no_memory(error);
}

static void append_item(msgpack_object *list, msgpack_object item)
{
    list->via.array.ptr[list->via.array.size++] = item;
}

static bool scan_number(const char **text, double *number)
{
    char *end;

    errno = 0;
    *number = strtod(*text, &end);
    if (end == *text || (errno == ERANGE && isinf(*number)))
        return false;
    *text = end + strspn(end, " ");
    return true;
}

/* 2, 2j, 1+2j or [1,2]. */
static bool scan_scalar(const char *text, struct scalar *scalar)
{
    bool is_list = text[0] == '[';

    *scalar = (struct scalar){0};
    text += is_list;
    if (!scan_number(&text, &scalar->re))
        return false;
    if (is_list)
        return *text++ == ',' && scan_number(&text, &scalar->im) && strcmp(text, "]") == 0;
    if (*text == '+' || *text == '-')
        return scan_number(&text, &scalar->im) && strcasecmp(text, "j") == 0;
    if (strcasecmp(text, "j") == 0)
        *scalar = (struct scalar){0, scalar->re};
    return !*text || strcasecmp(text, "j") == 0;
}

static bool parse_scalar(struct draft *draft, const char *name, const char *text,
                         msgpack_object *value, struct error *error)
{
    struct scalar scalar;

    if (!scan_scalar(text, &scalar))
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "%s must be a number, such as 2, 1+2j or [1,2], not \"%s\"", name, text);
    *value = number_value(scalar.re);
    if (scalar.im == 0)
        return true;
    if (!new_list(draft, 2, value, error))
        return false;
    append_item(value, number_value(scalar.re));
    append_item(value, number_value(scalar.im));
    return true;
}

/* 2, 1,2,3 or [1,2,3]. A list of one becomes its number. */
static bool parse_reals(struct draft *draft, const struct param_spec *param, const char *text,
                        msgpack_object *value, struct error *error)
{
    bool has_brackets = text[0] == '[';
    const char *at = text + has_brackets;
    double number;

    if (!new_list(draft, param->count, value, error))
        return false;
    for (int i = 0; i < param->count && (i == 0 || *at == ','); i++) {
        at += i > 0;
        if (!scan_number(&at, &number))
            break;
        append_item(value, number_value(number));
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

    if (param->kind == PARAM_SCALAR && !parse_scalar(draft, param->name, text, &value, error))
        return false;
    if (param->kind == PARAM_REALS && !parse_reals(draft, param, text, &value, error))
        return false;
    if (param->kind == PARAM_SIZE && !parse_size(param->name, text, &value, error))
        return false;
    if (param->kind == PARAM_FLAG && (is_true || is_false))
        value = flag_value(is_true);
    return set_param(draft, param, value, error);
}

/* @NAME, or a file. */
static bool set_operand(struct draft *draft, int operand, const char *text, struct error *error)
{
    msgpack_object_kv *pair = msgpack_zone_malloc(draft->zone, sizeof *pair);
    bool is_ref = text[0] == '@';
    const char *form = is_ref ? "ref" : "file";

    if (!pair)
        return error_no_memory(error);
    *pair = (msgpack_object_kv){text_value(form, strlen(form)),
                                text_value(text + is_ref, strlen(text + is_ref))};
    draft->operands[operand].descriptor =
        (msgpack_object){MSGPACK_OBJECT_MAP, .via.map = {1, pair}};
    draft->operands[operand].folder = "";
    return true;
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
    return set_operand(draft, operand, word + length + 1, error);
}

static bool take_positional_word(struct draft *draft, const char *word, struct error *error)
{
    int count = draft_array_count(draft->op);

    for (int i = 0; i < count; i++)
        if (!draft_has_operand(draft, i))
            return set_operand(draft, i, word, error);
    return error_set(error, ERROR_BAD_ARGUMENT, "%s takes %d array%s, so \"%s\" is one too many",
                     draft->op->name, count, count == 1 ? "" : "s", word);
}

static bool take_words(struct draft *draft, const char **words, size_t count, struct error *error)
{
    unsigned seen = 0;

    for (size_t i = 0; i < count; i++)
        if (arguments_name_length(words[i]) && !take_named_word(draft, words[i], &seen, error))
            return false;
    for (size_t i = 0; i < count; i++)
        if (!arguments_name_length(words[i]) && !take_positional_word(draft, words[i], error))
            return false;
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
    if (!new_list(draft, most, list, error))
        return false;
    for (size_t i = 0; i < arguments->option_count; i++) {
        const char *at = arguments->options[i].id == id ? arguments->options[i].value : NULL;

        while (at) {
            size_t length = strcspn(at, ",");

            append_item(list, text_value(at, length));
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

    if (!scan_number(&rest, &seconds) || *rest || !isfinite(seconds) || seconds <= 0)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "--timeout must be a number of seconds above 0, not \"%s\"", text);
    settings_set(&draft->options, "timeout", number_value(seconds));
    return true;
}

static bool take_options(struct draft *draft, const struct arguments *arguments,
                         struct error *error)
{
    static const char *const text_keys[OPTION_COUNT] = {
        [OPTION_PRIORITY] = "priority", [OPTION_KEY] = "key", [OPTION_LABEL] = "label"};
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

bool draft_read(struct draft *draft, const struct arguments *arguments, struct error *error)
{
    const char *first = arguments->words[0];

    *draft = (struct draft){.zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE)};
    if (!draft->zone)
        return error_no_memory(error);
    if (is_document(first) ? !take_document(draft, first, error)
                           : !set_operation(draft, first, error))
        return false;
    return take_words(draft, arguments->words + 1, arguments->word_count - 1, error) &&
           take_options(draft, arguments, error);
}

void draft_close(struct draft *draft)
{
    msgpack_zone_free(draft->zone);
}
