#include "daemon/envelope.h"

#include "proto/value.h"

enum { RPC_REQUEST, RPC_RESPONSE, RPC_NOTIFICATION };

bool envelope_open(struct envelope *envelope, const msgpack_object *root, struct error *error)
{
    *envelope = (struct envelope){0};
    if (root->type != MSGPACK_OBJECT_ARRAY)
        return error_set(error, ERROR_BAD_MESSAGE,
                         "a request is the list [0, msgid, method, params], not %s",
                         value_type_name(root));

    const msgpack_object *items = root->via.array.ptr;
    uint32_t count = root->via.array.size;
    bool has_type = count > 0 && items[0].type == MSGPACK_OBJECT_POSITIVE_INTEGER;
    bool has_msgid = count > 1 && items[1].type == MSGPACK_OBJECT_POSITIVE_INTEGER;
    bool is_request = has_type && items[0].via.u64 == RPC_REQUEST && count == 4 && has_msgid;
    bool is_notification = has_type && items[0].via.u64 == RPC_NOTIFICATION && count == 3;

    if (has_msgid)
        envelope->msgid = items[1].via.u64;
    if (!is_request && !is_notification)
        return error_set(error, ERROR_BAD_MESSAGE,
                         "this list of %u is not [0, msgid, method, params]", count);
    envelope->method = &items[count - 2];
    envelope->params = &items[count - 1];
    if (envelope->method->type != MSGPACK_OBJECT_STR ||
        envelope->params->type != MSGPACK_OBJECT_ARRAY)
        return error_set(
            error, ERROR_BAD_MESSAGE,
            "a request has a string for its method and a list of params, not %s and %s",
            value_type_name(envelope->method), value_type_name(envelope->params));
    envelope->is_notification = is_notification;
    return true;
}

uint64_t envelope_peek_msgid(const char *bytes, size_t size)
{
    enum { LIST_OF_4 = 0x94, LAST_FIXINT = 0x7f, UINT_8 = 0xcc, UINT_64 = 0xcf };
    const uint8_t *head = (const uint8_t *)bytes;
    uint64_t msgid = 0;

    if (size < 3 || head[0] != LIST_OF_4 || head[1] != RPC_REQUEST)
        return 0;
    if (head[2] < UINT_8 || head[2] > UINT_64)
        return head[2] <= LAST_FIXINT ? head[2] : 0;

    size_t end = 3 + ((size_t)1 << (head[2] - UINT_8));
    for (size_t i = 3; i < end && end <= size; i++)
        msgid = msgid << 8 | head[i];
    return msgid;
}

void envelope_pack_reply(msgpack_packer *packer, uint64_t msgid)
{
    msgpack_pack_array(packer, 4);
    msgpack_pack_int(packer, RPC_RESPONSE);
    msgpack_pack_uint64(packer, msgid);
}
