#include "kernels/mapreduce/run.h"

#include "proto/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* From here on a tape is a mapping, in huge pages: touching small ones costs more than filling. */
#define MAPPED_BYTES (2 * MIB)

static void *grow(const struct tape *tape, size_t capacity)
{
    if (capacity < MAPPED_BYTES)
        return realloc(tape->bytes, capacity);

    bool is_mapped = tape->capacity >= MAPPED_BYTES;
    void *bytes = is_mapped ? mremap(tape->bytes, tape->capacity, capacity, MREMAP_MAYMOVE)
                            : mmap(NULL, capacity, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return NULL;
    madvise(bytes, capacity, MADV_HUGEPAGE);
    if (!is_mapped && tape->bytes) {
        memcpy(bytes, tape->bytes, tape->size);
        free(tape->bytes);
    }
    return bytes;
}

void *tape_extend(struct tape *tape, size_t size, struct error *error)
{
    if (!tape->bytes || size > tape->capacity - tape->size) {
        size_t wanted = MAX(tape->size + size, tape->capacity + tape->capacity / 2 + 64);
        size_t capacity = wanted < MAPPED_BYTES ? wanted : ROUND_UP(wanted, MAPPED_BYTES);
        char *bytes = grow(tape, capacity);

        if (!bytes) {
            error_format(error, ERROR_OUT_OF_MEMORY, "there is no host memory for %s of pairs",
                         text_bytes(wanted).text);
            return NULL;
        }
        tape->bytes = bytes;
        tape->capacity = capacity;
    }
    tape->size += size;
    return tape->bytes + tape->size - size;
}

bool tape_add(struct tape *tape, const void *bytes, size_t size, struct error *error)
{
    char *room = tape_extend(tape, size, error);

    if (room && size > 0)
        memcpy(room, bytes, size);
    return room;
}

void tape_clear(struct tape *tape)
{
    if (tape->capacity >= MAPPED_BYTES)
        munmap(tape->bytes, tape->capacity);
    else
        free(tape->bytes);
    *tape = (struct tape){0};
}

void column_adopt(struct column *column, uint64_t count)
{
    uint64_t *ends = (uint64_t *)column->ends.bytes;
    uint64_t base = column_offset(column, column->count);

    for (uint64_t i = 0; column->width == 0 && base > 0 && i < count; i++)
        ends[column->count + i] += base;
    column->count += count;
}

static void column_clear(struct column *column)
{
    tape_clear(&column->bytes);
    tape_clear(&column->ends);
    column->count = 0;
}

void run_clear(struct run *run)
{
    column_clear(&run->keys);
    column_clear(&run->values);
    tape_clear(&run->group_ends);
}

static bool column_append(struct column *column, const struct column *more, struct error *error)
{
    if (!tape_add(&column->bytes, more->bytes.bytes, more->bytes.size, error) ||
        !tape_add(&column->ends, more->ends.bytes, more->ends.size, error))
        return false;
    column_adopt(column, more->count);
    return true;
}

bool run_append(struct run *run, const struct run *more, struct error *error)
{
    run->largest = MAX(run->largest, more->largest);
    return column_append(&run->keys, &more->keys, error) &&
           column_append(&run->values, &more->values, error);
}

static bool repeats(const struct column *column, uint64_t index)
{
    uint64_t before = column_offset(column, index - 1), start = column_offset(column, index);
    uint64_t size = start - before;

    return column_offset(column, index + 1) - start == size &&
           (size == 0 ||
            memcmp(column->bytes.bytes + before, column->bytes.bytes + start, size) == 0);
}

static bool copy_item(struct column *to, const struct column *from, uint64_t index,
                      struct error *error)
{
    uint64_t start = column_offset(from, index), size = column_offset(from, index + 1) - start;
    uint64_t end = to->bytes.size + size;

    to->count++;
    return tape_add(&to->bytes, from->bytes.bytes + start, size, error) &&
           (to->width > 0 || tape_add(&to->ends, &end, sizeof end, error));
}

bool run_group(struct run *groups, struct run *run, uint64_t begin, uint64_t end, bool is_distinct,
               struct error *error)
{
    for (uint64_t i = begin; i < end; i++) {
        bool is_first = i == 0 || !repeats(&run->keys, i);

        if (is_first && (!copy_item(&groups->keys, &run->keys, i, error) ||
                         !tape_extend(&groups->group_ends, sizeof(uint64_t), error)))
            return false;
        if (is_distinct && (is_first || !repeats(&run->values, i)) &&
            !copy_item(&groups->values, &run->values, i, error))
            return false;
        ((uint64_t *)groups->group_ends.bytes)[groups->keys.count - 1] =
            is_distinct ? groups->values.count : i + 1;
    }
    if (end < run->keys.count)
        return true;
    if (!is_distinct) {
        groups->values = run->values;
        run->values = (struct column){0};
    }
    run_clear(run);
    return true;
}

#define PACKED_TAPES 4

struct packed_run {
    struct origin origin;
    uint64_t largest, count;
    uint64_t sizes[PACKED_TAPES];
};

bool run_pack(const struct run *run, struct tape *parcel, struct error *error)
{
    const struct tape *tapes[PACKED_TAPES] = {&run->keys.bytes, &run->keys.ends, &run->values.bytes,
                                              &run->values.ends};
    struct packed_run head = {run->origin, run->largest, run->keys.count, {0}};

    for (int i = 0; i < PACKED_TAPES; i++)
        head.sizes[i] = tapes[i]->size;

    bool succeeded = tape_add(parcel, &head, sizeof head, error);
    for (int i = 0; succeeded && i < PACKED_TAPES; i++)
        succeeded = tape_add(parcel, tapes[i]->bytes, tapes[i]->size, error);
    return succeeded;
}

static const char *take_bytes(const struct tape *parcel, size_t *at, size_t size,
                              struct error *error)
{
    if (size > parcel->size - *at) {
        error_format(error, ERROR_KERNEL_FAILED, "another device's pairs arrived damaged");
        return NULL;
    }
    *at += size;
    return parcel->bytes + *at - size;
}

bool run_unpack(struct run *run, const struct tape *parcel, size_t *at, struct error *error)
{
    struct tape *tapes[PACKED_TAPES] = {&run->keys.bytes, &run->keys.ends, &run->values.bytes,
                                        &run->values.ends};
    struct packed_run head;
    const char *bytes = take_bytes(parcel, at, sizeof head, error);

    if (!bytes)
        return false;
    memcpy(&head, bytes, sizeof head);
    run->origin = head.origin;
    run->largest = head.largest;
    run->keys.count = run->values.count = head.count;
    for (int i = 0; i < PACKED_TAPES; i++)
        if (!(bytes = take_bytes(parcel, at, head.sizes[i], error)) ||
            !tape_add(tapes[i], bytes, head.sizes[i], error))
            return false;
    return true;
}
