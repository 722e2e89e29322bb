#include "daemon/durable/digest.h"

#include "daemon/durable/record.h"
#include "proto/value.h"

#include <assert.h>

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

struct subject {
    const struct operands *operands;
    const struct job_input *inputs;
    XXH128_hash_t values[LIMIT_PROCEDURE_OPERANDS]; /* of the inputs that have one */
};

/* Hashes all that is packed. */
struct hasher {
    XXH3_state_t state;
    msgpack_packer packer;
};

static int hash_bytes(void *state, const char *bytes, size_t size)
{
    XXH3_128bits_update(state, bytes, size);
    return 0;
}

static msgpack_packer *hasher_open(struct hasher *hasher)
{
    XXH3_INITSTATE(&hasher->state);
    XXH3_128bits_reset(&hasher->state);
    msgpack_packer_init(&hasher->packer, &hasher->state, hash_bytes);
    return &hasher->packer;
}

static void pack_hash(msgpack_packer *packer, XXH128_hash_t hash)
{
    msgpack_pack_uint64(packer, hash.high64);
    msgpack_pack_uint64(packer, hash.low64);
}

static void hash_operand(const struct subject *subject, int index, msgpack_packer *packer)
{
    const struct operands *operands = subject->operands;
    const struct job_operand *operand = &operands->all[index];
    int first = operands_index(operands, operands_first_use(operands, operand));
    const struct job_input *input = &subject->inputs[first];

    if (!operand->descriptor) {
        msgpack_pack_nil(packer);
        return;
    }
    if (!input->snapshot && value_get(operand->descriptor, "ref")) {
        msgpack_pack_object(packer, *operand->descriptor); /* its contents may have moved on */
        return;
    }
    array_pack_layout(packer, &operand->view);
    if (input->value)
        pack_hash(packer, subject->values[first]);
    else
        msgpack_pack_uint64(packer, operand->array->id);
}

static void hash_marked(const struct subject *subject, int index, msgpack_packer *packer)
{
    const struct procedure_operand *first = &subject->operands->procedure->operands[index];

    msgpack_pack_int64(packer, first->columns);
    for (int i = 0; i < (first->part == CSR_NONE ? 1 : CSR_PARTS); i++)
        hash_operand(subject, index + i, packer);
}

static void hash_argument(const struct subject *subject, const msgpack_object *value,
                          msgpack_packer *packer);

/* A sum of the entries' hashes, which is the same in any order. */
static void hash_map(const struct subject *subject, const msgpack_object_map *map,
                     msgpack_packer *packer)
{
    XXH128_hash_t sum = {0};

    for (uint32_t i = 0; i < map->size; i++) {
        struct hasher entry;

        msgpack_pack_object(hasher_open(&entry), map->ptr[i].key);
        hash_argument(subject, &map->ptr[i].val, &entry.packer);

        XXH128_hash_t hash = XXH3_128bits_digest(&entry.state);
        sum.high64 += hash.high64;
        sum.low64 += hash.low64;
    }
    msgpack_pack_map(packer, map->size);
    pack_hash(packer, sum);
}

static void hash_argument(const struct subject *subject, const msgpack_object *value,
                          msgpack_packer *packer)
{
    if (procedure_marked(value) >= 0) {
        hash_marked(subject, procedure_marked(value), packer);
    } else if (value->type == MSGPACK_OBJECT_MAP) {
        hash_map(subject, &value->via.map, packer);
    } else if (value->type == MSGPACK_OBJECT_ARRAY) {
        msgpack_pack_array(packer, value->via.array.size);
        for (uint32_t i = 0; i < value->via.array.size; i++)
            hash_argument(subject, &value->via.array.ptr[i], packer);
    } else {
        msgpack_pack_object(packer, *value);
    }
}

static void hash_call(const struct subject *subject, const struct call *call,
                      msgpack_packer *packer)
{
    record_pack_params(call, packer);
    for (int i = 0; i < subject->operands->count; i++) {
        msgpack_pack_uint64(packer, call->operands[i].array);
        hash_operand(subject, i, packer);
    }
}

void digest_job(const struct draft *draft, const struct job_input *inputs,
                uint8_t digest[STORE_DIGEST_BYTES])
{
    static const char *const keys[] = {"op", "device", "timeout", "label", "after"};
    struct subject subject = {.operands = &draft->operands, .inputs = inputs};
    struct hasher hasher;
    msgpack_packer *packer = hasher_open(&hasher);
    XXH128_canonical_t canonical;

    for (int i = 0; i < draft->operands.count; i++)
        if (inputs[i].value)
            subject.values[i] = XXH3_128bits(backing_bytes(inputs[i].value), inputs[i].value->size);
    msgpack_pack_int(packer, draft->document.priority);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        pack_copied_field(packer, draft->document.map, keys[i]);
    if (draft->operands.procedure)
        hash_argument(&subject, draft->operands.procedure->args, packer);
    else
        hash_call(&subject, &draft->call, packer);
    XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(&hasher.state));
    static_assert(sizeof canonical == STORE_DIGEST_BYTES, "the store takes it whole");
    memcpy(digest, &canonical, sizeof canonical);
}
