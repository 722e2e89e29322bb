#include "client/cli/group.h"

#include "client/cli/table.h"
#include "proto/value.h"

#include <stdlib.h>

#define PAGE_JOBS 500

uint64_t group_job_id(const msgpack_object *job)
{
    const msgpack_object *id = value_get(job, "id");

    return id && id->type == MSGPACK_OBJECT_POSITIVE_INTEGER ? id->via.u64 : 0;
}

static void close_answer(void *answer)
{
    answer_close(answer);
}

/* The answer lasts as long as the group. */
static const msgpack_object *ask(struct group *group, struct client *client, const char *method,
                                 struct buffer *params, struct error *error)
{
    struct answer *answer = NULL;

    if (group->zone || (group->zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE)))
        answer = msgpack_zone_malloc(group->zone, sizeof *answer);
    if (!answer || !msgpack_zone_push_finalizer(group->zone, close_answer, answer)) {
        buffer_close(params);
        error_format(error, ERROR_OUT_OF_MEMORY, "no memory for the list of jobs");
        return NULL;
    }
    return client_ask(client, method, params, answer, error) ? &answer->value : NULL;
}

static bool append(struct group *group, const msgpack_object *jobs, size_t count,
                   struct error *error)
{
    msgpack_object_array *list = &group->list.via.array;
    msgpack_object *items = reallocarray(list->ptr, list->size + count, sizeof *items);

    if (!items)
        return error_no_memory(error);
    memcpy(items + list->size, jobs, count * sizeof *items);
    *list = (msgpack_object_array){list->size + count, items};
    return true;
}

static void pack_filter(const struct client *client, uint64_t limit, uint64_t before,
                        struct buffer *params)
{
    msgpack_packer *packer = buffer_init(params);

    msgpack_pack_array(packer, 1);
    msgpack_pack_map(packer, before ? 4 : 3);
    pack_text_field(packer, "state", client_option(client, OPTION_STATE));
    pack_text_field(packer, "label", client_option(client, OPTION_LABEL));
    pack_uint_field(packer, "limit", limit);
    if (before)
        pack_uint_field(packer, "before", before);
}

bool group_list(struct group *group, struct client *client, uint64_t limit, struct error *error)
{
    uint64_t before = 0;

    group->list.type = MSGPACK_OBJECT_ARRAY;
    while (group->list.via.array.size < limit) {
        struct buffer params;

        pack_filter(client, MIN(limit - group->list.via.array.size, PAGE_JOBS), before, &params);

        const msgpack_object *answer = ask(group, client, "jobs", &params, error);
        msgpack_object_array page = table_rows(answer);
        if (page.size == 0)
            return answer;
        if (!append(group, page.ptr, page.size, error))
            return false;
        if ((before = group_job_id(&page.ptr[page.size - 1])) <= 1)
            break;
    }
    return true;
}

static bool select_label(struct group *group, struct client *client, struct error *error)
{
    msgpack_object_array *list = &group->list.via.array;

    if (!group_list(group, client, UINT32_MAX - PAGE_JOBS, error))
        return false;
    for (uint32_t i = 0; i < list->size / 2; i++) {
        msgpack_object newer = list->ptr[i];

        list->ptr[i] = list->ptr[list->size - 1 - i];
        list->ptr[list->size - 1 - i] = newer;
    }
    return list->size > 0 || error_set(error, ERROR_NOT_FOUND, "no job has the label \"%s\"",
                                       client_option(client, OPTION_LABEL));
}

static bool select_id(struct group *group, struct client *client, const char *word,
                      struct error *error)
{
    struct buffer params;
    msgpack_packer *packer = buffer_init(&params);
    uint64_t id;

    if (!arguments_count(word, strlen(word), "a job's id", &id, error))
        return false;
    msgpack_pack_array(packer, 1);
    msgpack_pack_uint64(packer, id);

    const msgpack_object *job = ask(group, client, "job", &params, error);
    return job && append(group, job, 1, error);
}

bool group_select(struct group *group, struct client *client, struct words words,
                  struct error *error)
{
    if (client_has(client, OPTION_LABEL) == (words.count > 0))
        return error_set(error, ERROR_BAD_ARGUMENT, "give either a job's id or --label");
    if (words.count == 0)
        return select_label(group, client, error);
    group->list.type = MSGPACK_OBJECT_ARRAY;
    for (size_t i = 0; i < words.count; i++)
        if (!select_id(group, client, words.items[i], error))
            return false;
    return true;
}

void group_close(struct group *group)
{
    free(group->list.via.array.ptr);
    msgpack_zone_free(group->zone);
}
