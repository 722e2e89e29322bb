#include "client/lib/job.h"

#include "proto/value.h"

#include <stdio.h>
#include <stdlib.h>

#define PACKED_TRUE '\xc3'
#define MOST_STEPS                                                                 \
    16 /* of a name; a message nests no deeper, around them, than its limit allows \
        */

enum entry_kind { ENTRY_VALUE, ENTRY_ARRAY, ENTRY_BRANCH };

/* An argument, an option, or something inside one. */
struct entry {
    struct list link;
    enum entry_kind kind;
    struct buffer value;
    struct job_array array;
    struct list children; /* of a branch: a list if their names are numbers, else a map */
    char name[];
};

struct hcd_job {
    struct list args, options;
    struct error fault; /* the first */
    char operation[];
};

struct hcd_job *hcd_job_new(const char *operation)
{
    const char *name = operation ? operation : "";
    size_t size = strlen(name) + 1;
    struct hcd_job *job = malloc(sizeof *job + size);

    if (!job)
        return NULL;
    list_init(&job->args);
    list_init(&job->options);
    job->fault.code = ERROR_NONE;
    memcpy(job->operation, name, size);
    return job;
}

static void free_entries(struct list *entries);

static void free_entry(struct entry *entry)
{
    list_remove(&entry->link);
    free_entries(&entry->children);
    buffer_close(&entry->value);
    free(entry);
}

static void free_entries(struct list *entries)
{
    list_for_each (entry, entries, struct entry, link)
        free_entry(entry);
}

void hcd_job_free(struct hcd_job *job)
{
    if (!job)
        return;
    free_entries(&job->args);
    free_entries(&job->options);
    free(job);
}

static struct entry *find_step(const struct list *entries, const char *step, size_t length)
{
    list_for_each (entry, entries, struct entry, link)
        if (text_equals(step, length, entry->name))
            return entry;
    return NULL;
}

static struct entry *find_entry(const struct list *entries, const char *name)
{
    size_t length = strcspn(name, ".");
    struct entry *entry = find_step(entries, name, length);

    return entry && name[length] ? find_entry(&entry->children, name + length + 1) : entry;
}

static struct entry *add_step(struct list *entries, const char *step, size_t length)
{
    struct entry *entry = malloc(sizeof *entry + length + 1);

    if (!entry)
        return NULL;
    memcpy(entry->name, step, length);
    entry->name[length] = '\0';
    buffer_init(&entry->value);
    list_init(&entry->children);
    list_append(entries, &entry->link);
    return entry;
}

static struct entry *make_entry(struct list *entries, const char *name, struct error *error)
{
    const char *step = name;

    for (int depth = 0; depth < MOST_STEPS; depth++) {
        size_t length = strcspn(step, ".");
        struct entry *entry = find_step(entries, step, length);

        if (!entry && !(entry = add_step(entries, step, length))) {
            error_no_memory(error);
            return NULL;
        }
        if (!step[length])
            return entry;
        entry->kind = ENTRY_BRANCH;
        entries = &entry->children;
        step += length + 1;
    }
    error_format(error, ERROR_TOO_LARGE, "\"%s\" has more than %d steps", name, MOST_STEPS);
    return NULL;
}

enum section { ARGS, OPTIONS };

/* The entry of that name, emptied; or NULL if the job has a fault. */
static struct entry *reset_entry(struct hcd_job *job, enum section section, const char *name)
{
    if (!job || job->fault.code || !status_require(name, &job->fault))
        return NULL;

    struct entry *entry =
        make_entry(section == ARGS ? &job->args : &job->options, name, &job->fault);
    if (entry) {
        free_entries(&entry->children);
        entry->kind = ENTRY_VALUE;
        entry->value.size = 0;
    }
    return entry;
}

void hcd_job_unset(struct hcd_job *job, const char *name)
{
    struct entry *entry = job && name ? find_entry(&job->args, name) : NULL;

    if (entry)
        free_entry(entry);
}

void job_fail(struct hcd_job *job, const struct error *fault)
{
    if (job && !job->fault.code)
        job->fault = *fault;
}

static msgpack_packer *begin_value(struct hcd_job *job, enum section section, const char *name)
{
    struct entry *entry = reset_entry(job, section, name);

    return entry ? &entry->value.packer : NULL;
}

static void set_array(struct hcd_job *job, const char *name, const struct hcd_view *view,
                      enum hcd_access access)
{
    struct entry *entry = reset_entry(job, ARGS, name);

    if (!entry)
        return;
    entry->kind = ENTRY_ARRAY;
    if (!operand_import(&entry->array, view, access, &job->fault))
        error_format_context(&job->fault, "%s", name);
}

static void set_number(struct hcd_job *job, enum section section, const char *name, double value)
{
    msgpack_packer *packer = begin_value(job, section, name);

    if (packer)
        msgpack_pack_double(packer, value);
}

static void set_flag(struct hcd_job *job, enum section section, const char *name, bool value)
{
    msgpack_packer *packer = begin_value(job, section, name);

    if (packer)
        pack_bool(packer, value);
}

static void set_text(struct hcd_job *job, enum section section, const char *name, const char *value)
{
    msgpack_packer *packer = begin_value(job, section, name);

    if (packer)
        pack_text(packer, value);
}

static void set_packed(struct hcd_job *job, enum section section, const char *name,
                       const void *value, size_t size)
{
    msgpack_packer *packer = begin_value(job, section, name);

    if (!packer)
        return;
    if (packed_check(value, size, &job->fault))
        pack_verbatim(packer, value, size);
    else
        error_format_context(&job->fault, "%s", name);
}

void hcd_job_input(struct hcd_job *job, const char *name, struct hcd_view view)
{
    set_array(job, name, &view, HCD_READ);
}

void hcd_job_output(struct hcd_job *job, const char *name, struct hcd_view view)
{
    set_array(job, name, &view, HCD_WRITE);
}

void hcd_job_update(struct hcd_job *job, const char *name, struct hcd_view view)
{
    set_array(job, name, &view, HCD_UPDATE);
}

void hcd_job_number(struct hcd_job *job, const char *name, double value)
{
    set_number(job, ARGS, name, value);
}

void hcd_job_complex(struct hcd_job *job, const char *name, double real, double imaginary)
{
    msgpack_packer *packer = begin_value(job, ARGS, name);

    if (!packer)
        return;
    msgpack_pack_array(packer, 2);
    msgpack_pack_double(packer, real);
    msgpack_pack_double(packer, imaginary);
}

void hcd_job_numbers(struct hcd_job *job, const char *name, const double *values, size_t count)
{
    msgpack_packer *packer = begin_value(job, ARGS, name);

    if (!packer)
        return;
    msgpack_pack_array(packer, count);
    for (size_t i = 0; i < count; i++)
        msgpack_pack_double(packer, values[i]);
}

void hcd_job_integer(struct hcd_job *job, const char *name, int64_t value)
{
    msgpack_packer *packer = begin_value(job, ARGS, name);

    if (packer)
        msgpack_pack_int64(packer, value);
}

void hcd_job_flag(struct hcd_job *job, const char *name, bool value)
{
    set_flag(job, ARGS, name, value);
}

void hcd_job_text(struct hcd_job *job, const char *name, const char *value)
{
    set_text(job, ARGS, name, value);
}

void hcd_job_packed(struct hcd_job *job, const char *name, const void *value, size_t size)
{
    set_packed(job, ARGS, name, value, size);
}

void hcd_job_device(struct hcd_job *job, const char *devices)
{
    msgpack_packer *packer = begin_value(job, OPTIONS, "device");
    size_t count = 1;

    if (!packer || !status_require(devices, &job->fault))
        return;
    for (const char *at = devices; *at; at++)
        count += *at == ',';
    if (count > 1)
        msgpack_pack_array(packer, count);
    for (; count > 0; count--) {
        size_t length = strcspn(devices, ",");

        msgpack_pack_str_with_body(packer, devices, length);
        devices += length + 1;
    }
}

void hcd_job_priority(struct hcd_job *job, enum hcd_priority priority)
{
    set_text(job, OPTIONS, "priority",
             priority < HCD_NORMAL   ? "low"
             : priority > HCD_NORMAL ? "high"
                                     : "normal");
}

void hcd_job_timeout(struct hcd_job *job, double seconds)
{
    set_number(job, OPTIONS, "timeout", seconds);
}

void hcd_job_key(struct hcd_job *job, const char *key)
{
    set_text(job, OPTIONS, "key", key);
}

void hcd_job_label(struct hcd_job *job, const char *label)
{
    set_text(job, OPTIONS, "label", label);
}

void hcd_job_after(struct hcd_job *job, const uint64_t *ids, size_t count)
{
    msgpack_packer *packer = begin_value(job, OPTIONS, "after");

    if (!packer || (count > 0 && !status_require(ids, &job->fault)))
        return;
    msgpack_pack_array(packer, count);
    for (size_t i = 0; i < count; i++)
        msgpack_pack_uint64(packer, ids[i]);
}

void hcd_job_keep(struct hcd_job *job, bool keep)
{
    set_flag(job, OPTIONS, "keep", keep);
}

void hcd_job_option(struct hcd_job *job, const char *name, const void *value, size_t size)
{
    set_packed(job, OPTIONS, name, value, size);
}

/* Packing */

struct packing {
    struct shipment shipment;
    msgpack_packer *packer;
};

static bool pack_entry(struct packing *packing, const struct entry *entry,
                       const struct list *siblings, struct error *error);

/* The name of the output that an array becomes: the "name" beside it, or else its own. */
static void name_output(const struct entry *entry, const struct list *siblings, char *name,
                        size_t size)
{
    const struct entry *given = strcmp(entry->name, "array") ? NULL : find_entry(siblings, "name");
    msgpack_unpacked text = {0};
    struct error no_text;

    if (!given || given->kind != ENTRY_VALUE ||
        msgpack_unpack_next(&text, given->value.bytes, given->value.size, NULL) <= 0 ||
        !value_text(&text.data, "", name, size, &no_text))
        snprintf(name, size, "%s", entry->name);
    msgpack_unpacked_destroy(&text);
}

static bool pack_array(struct packing *packing, const struct entry *entry,
                       const struct list *siblings, struct error *error)
{
    char output[LIMIT_NAME_BYTES + 1] = "";

    if (entry->array.access & HCD_WRITE)
        name_output(entry, siblings, output, sizeof output);
    return operand_pack(&entry->array, output, &packing->shipment, error);
}

static size_t count_entries(const struct list *entries)
{
    size_t count = 0;

    list_for_each (entry, entries, struct entry, link)
        count++;
    return count;
}

static bool pack_list(struct packing *packing, const struct list *entries, struct error *error)
{
    size_t count = count_entries(entries);

    msgpack_pack_array(packing->packer, count);
    for (size_t i = 0; i < count; i++) {
        char name[24];

        snprintf(name, sizeof name, "%zu", i);

        const struct entry *entry = find_entry(entries, name);
        if (!entry)
            return error_set(error, ERROR_BAD_ARGUMENT, "entry %zu of its %zu is missing", i,
                             count);
        if (!pack_entry(packing, entry, entries, error))
            return error_context(error, "%s", name);
    }
    return true;
}

static bool pack_field(struct packing *packing, const struct entry *entry,
                       const struct list *siblings, struct error *error)
{
    pack_text(packing->packer, entry->name);
    return pack_entry(packing, entry, siblings, error) || error_context(error, "%s", entry->name);
}

static bool pack_fields(struct packing *packing, const struct list *entries, struct error *error)
{
    list_for_each (entry, entries, struct entry, link)
        if (!pack_field(packing, entry, entries, error))
            return false;
    return true;
}

static bool pack_entry(struct packing *packing, const struct entry *entry,
                       const struct list *siblings, struct error *error)
{
    if (entry->kind == ENTRY_ARRAY)
        return pack_array(packing, entry, siblings, error);
    if (entry->kind == ENTRY_VALUE) {
        pack_verbatim(packing->packer, entry->value.bytes, entry->value.size);
        return buffer_check(&entry->value, error);
    }

    const struct entry *first = list_first(&entry->children, struct entry, link);
    if (!first) {
        msgpack_pack_nil(packing->packer);
        return true;
    }
    if (first->name[0] >= '0' && first->name[0] <= '9')
        return pack_list(packing, &entry->children, error);
    msgpack_pack_map(packing->packer, count_entries(&entry->children));
    return pack_fields(packing, &entry->children, error);
}

/* Only a whole argument may be left out: inside one, an output tells its own size. */
static bool is_left_out(const struct packing *packing, const struct entry *entry)
{
    return entry->kind == ENTRY_ARRAY &&
           !operand_is_needed(&entry->array, packing->shipment.targets->is_stored);
}

static bool pack_args(struct packing *packing, const struct list *args, struct error *error)
{
    size_t count = 0;

    list_for_each (entry, args, struct entry, link)
        count += !is_left_out(packing, entry);
    pack_map_field(packing->packer, "args", count);
    list_for_each (entry, args, struct entry, link)
        if (is_left_out(packing, entry)
                ? !operand_expect(&entry->array, entry->name, packing->shipment.targets, error)
                : !pack_field(packing, entry, args, error))
            return false;
    return true;
}

bool job_pack(const struct hcd_job *job, struct hcd *hcd, struct request *request,
              struct targets *targets, struct error *error)
{
    struct packing packing = {{hcd, request, targets}, &request->params.packer};

    if (!job)
        return error_set(error, ERROR_OUT_OF_MEMORY, "the job is NULL; was memory short?");
    if (job->fault.code) {
        *error = job->fault;
        return false;
    }

    const struct entry *keep = find_entry(&job->options, "keep");
    targets->are_kept = keep && keep->value.size == 1 && keep->value.bytes[0] == PACKED_TRUE;
    msgpack_pack_map(packing.packer, 2 + count_entries(&job->options));
    pack_text_field(packing.packer, "op", job->operation);
    return pack_args(&packing, &job->args, error) && pack_fields(&packing, &job->options, error);
}
