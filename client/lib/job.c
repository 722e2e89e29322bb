#include "client/lib/job.h"

#include "proto/value.h"

#include <stdlib.h>

#define PACKED_TRUE '\xc3'

/* An argument or an option. */
struct entry {
    struct list link;
    bool is_array;
    struct job_array array;
    struct buffer value;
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

static void free_entries(struct list *entries)
{
    list_for_each (entry, entries, struct entry, link) {
        buffer_close(&entry->value);
        free(entry);
    }
}

void hcd_job_free(struct hcd_job *job)
{
    if (!job)
        return;
    free_entries(&job->args);
    free_entries(&job->options);
    free(job);
}

static struct entry *find_entry(const struct list *entries, const char *name)
{
    list_for_each (entry, entries, struct entry, link)
        if (strcmp(entry->name, name) == 0)
            return entry;
    return NULL;
}

enum section { ARGS, OPTIONS };

/* The entry of that name, emptied; or NULL if the job has a fault. */
static struct entry *reset_entry(struct hcd_job *job, enum section section, const char *name)
{
    if (!job || job->fault.code || !status_require(name, &job->fault))
        return NULL;

    struct list *entries = section == ARGS ? &job->args : &job->options;
    struct entry *entry = find_entry(entries, name);
    size_t size = strlen(name) + 1;

    if (!entry) {
        if (!(entry = malloc(sizeof *entry + size))) {
            error_format(&job->fault, ERROR_OUT_OF_MEMORY, "out of memory");
            return NULL;
        }
        memcpy(entry->name, name, size);
        buffer_init(&entry->value);
        list_append(entries, &entry->link);
    }
    entry->is_array = false;
    entry->value.size = 0;
    return entry;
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
    entry->is_array = true;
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

static size_t count_sent(const struct list *entries, bool is_stored)
{
    size_t count = 0;

    list_for_each (entry, entries, struct entry, link)
        count += !entry->is_array || operand_is_sent(&entry->array, is_stored);
    return count;
}

static bool pack_entry(const struct entry *entry, const struct hcd *hcd, struct request *request,
                       struct targets *targets, struct error *error)
{
    if (entry->is_array && entry->array.array && entry->array.hcd != hcd)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "the array belongs to another connection; open it on this one");
    if (entry->is_array)
        return operand_pack(&entry->array, entry->name, request, targets, error);
    pack_text(&request->params.packer, entry->name);
    pack_verbatim(&request->params.packer, entry->value.bytes, entry->value.size);
    return buffer_check(&entry->value, error);
}

static bool pack_entries(const struct list *entries, const struct hcd *hcd, struct request *request,
                         struct targets *targets, struct error *error)
{
    list_for_each (entry, entries, struct entry, link)
        if (!pack_entry(entry, hcd, request, targets, error))
            return error_context(error, "%s", entry->name);
    return true;
}

bool job_pack(const struct hcd_job *job, const struct hcd *hcd, struct request *request,
              struct targets *targets, struct error *error)
{
    msgpack_packer *packer = &request->params.packer;

    if (!job)
        return error_set(error, ERROR_OUT_OF_MEMORY, "the job is NULL; was memory short?");
    if (job->fault.code) {
        *error = job->fault;
        return false;
    }

    const struct entry *keep = find_entry(&job->options, "keep");
    if (targets)
        targets->are_kept = keep && keep->value.size == 1 && keep->value.bytes[0] == PACKED_TRUE;
    msgpack_pack_map(packer, 2 + count_sent(&job->options, !targets));
    pack_text_field(packer, "op", job->operation);
    pack_map_field(packer, "args", count_sent(&job->args, !targets));
    return pack_entries(&job->args, hcd, request, targets, error) &&
           pack_entries(&job->options, hcd, request, targets, error);
}
