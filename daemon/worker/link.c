#include "daemon/worker/link.h"

#include "proto/value.h"

#include <stdio.h>
#include <string.h>

#define NOTIFICATION 2

static const struct {
    const char *method;
    size_t size;
} kinds[LINK_KIND_COUNT] = {
    [LINK_ORDER] = {"order", sizeof(struct order)},
    [LINK_ERRAND] = {"errand", sizeof(struct order)},
    [LINK_END] = {"end", sizeof(uint64_t)},
    [LINK_FREE] = {"free", sizeof(uint32_t)},
    [LINK_SHARE] = {"share", sizeof(int)},
    [LINK_FORGET] = {"forget", sizeof(int)},
    [LINK_PREPARE] = {"prepare", sizeof(struct call)},
    [LINK_TRIM] = {"trim", 0},
    [LINK_START] = {"start", sizeof(struct link_start)},
    [LINK_REPORT] = {"report", sizeof(struct report)},
    [LINK_ANSWER] = {"answer", sizeof(struct report)},
    [LINK_ASIDE] = {"aside", sizeof(struct report)},
    [LINK_ENDED] = {"ended", sizeof(struct link_usage)},
    [LINK_USAGE] = {"usage", sizeof(struct link_usage)},
    [LINK_PREPARED] = {"prepared", sizeof(struct link_prepared)},
    [LINK_HELLO] = {"hello", sizeof(struct phrase)},
    [LINK_DEVICE] = {"device", sizeof(struct device_info)},
    [LINK_READY] = {"ready", sizeof(struct device_info)},
    [LINK_FAILED] = {"failed", sizeof(struct error)},
};

struct phrase link_build(void)
{
    struct phrase build = {""};
    uint32_t layout = sizeof(struct transfer) * CALL_KIND_COUNT + sizeof(struct visit);

    for (size_t i = 0; i < LINK_KIND_COUNT; i++)
        layout = layout * 8191 + (uint32_t)kinds[i].size;
    snprintf(build.text, sizeof build.text, "%s (%08x)", HCD_VERSION, layout);
    return build;
}

bool link_are_twins(const struct device_info *a, const struct device_info *b)
{
    return strcmp(a->platform, b->platform) == 0 && strcmp(a->name, b->name) == 0 &&
           strcmp(a->pci, b->pci) == 0 && strcmp(a->uuid, b->uuid) == 0;
}

static msgpack_packer *begin(struct channel *channel, enum link_kind kind, const void *body,
                             size_t param_count)
{
    msgpack_packer *packer = channel_packer(channel);

    msgpack_pack_array(packer, 3);
    msgpack_pack_int(packer, NOTIFICATION);
    pack_text(packer, kinds[kind].method);
    msgpack_pack_array(packer, param_count);
    pack_bytes(packer, body, kinds[kind].size);
    return packer;
}

void link_send(struct channel *channel, enum link_kind kind, const void *body)
{
    begin(channel, kind, body, 1);
}

void link_send_order(struct channel *channel, const struct order *order,
                     const struct transfer *transfers)
{
    pack_bytes(begin(channel, LINK_ORDER, order, 2), transfers,
               order->transfer_count * sizeof *transfers);
}

void link_send_errand(struct channel *channel, const struct order *order,
                      const struct transfer *transfers, const struct errand_baggage *baggage)
{
    msgpack_packer *packer = begin(channel, LINK_ERRAND, order, 2);
    size_t transfer_bytes = order->transfer_count * sizeof *transfers;
    size_t visit_bytes = order->errand.visit_count * sizeof *baggage->visits;

    msgpack_pack_bin(packer, transfer_bytes + visit_bytes + order->errand.brief_size);
    msgpack_pack_bin_body(packer, transfers, transfer_bytes);
    msgpack_pack_bin_body(packer, baggage->visits, visit_bytes);
    msgpack_pack_bin_body(packer, baggage->brief, order->errand.brief_size);
}

void link_send_answer(struct channel *channel, enum link_kind kind, const struct report *report,
                      const void *answer, size_t size)
{
    pack_bytes(begin(channel, kind, report, 2), answer, size);
}

void link_send_segment(struct channel *channel, int number, int fd)
{
    channel_attach_fd(channel, fd);
    msgpack_packer *packer = begin(channel, LINK_SHARE, &number, 2);
    msgpack_pack_map(packer, 1);
    pack_bool_field(packer, "fd", true);
}

static bool unpack(const msgpack_object *root, struct link_message *received)
{
    if (root->type != MSGPACK_OBJECT_ARRAY || root->via.array.size != 3 ||
        root->via.array.ptr[2].type != MSGPACK_OBJECT_ARRAY)
        return false;
    const msgpack_object_array *params = &root->via.array.ptr[2].via.array;
    enum link_kind kind = 0;
    while (kind < LINK_KIND_COUNT && !value_is(&root->via.array.ptr[1], kinds[kind].method))
        kind++;
    if (kind == LINK_KIND_COUNT || params->size == 0 || params->ptr[0].type != MSGPACK_OBJECT_BIN ||
        params->ptr[0].via.bin.size != kinds[kind].size)
        return false;

    bool has_tail = params->size > 1 && params->ptr[1].type == MSGPACK_OBJECT_BIN;
    received->kind = kind;
    if (kinds[kind].size > 0)
        memcpy(&received->body, params->ptr[0].via.bin.ptr, kinds[kind].size);
    received->tail = has_tail ? params->ptr[1].via.bin.ptr : NULL;
    received->tail_size = has_tail ? params->ptr[1].via.bin.size : 0;
    return true;
}

enum channel_status link_next(struct channel *channel, struct link_message *received,
                              struct error *error)
{
    enum channel_status status = channel_next(channel, &received->message, error);

    if (status != CHANNEL_OK || unpack(&received->message.root, received))
        return status;
    message_close(&received->message);
    error_format(error, ERROR_BAD_MESSAGE,
                 "a malformed message came between hcd and hcd-worker; are they of one build?");
    return CHANNEL_FAILED;
}
