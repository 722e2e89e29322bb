#include "kernels/runtime/memory.h"

#include "kernels/runtime/coherence.h"
#include "kernels/runtime/pool.h"
#include "kernels/runtime/segment.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* Bytes a second. They only have to tell a negligible delay from a sizeable one. */
#define FIRST_TOUCH_RATE 2e9
#define PINNING_RATE 1e10

struct memory {
    struct device *device;
    cl_command_queue setup; /* for commands that must not wait behind any order */
    uint64_t largest_wrap, guard_bytes;
    struct segment *segments;
    struct allocation **blocks; /* by id */
    size_t block_capacity;
    struct pool pool;
    uint64_t wrapped_bytes, pinned_bytes;
};

/* Bytes `start` to `end` of a segment. */
struct span {
    struct segment *segment;
    uint64_t start, end;
};

static enum memory_mode settle_mode(struct device *device)
{
    const struct device_info *info = &device->info;
    bool is_free_choice = info->memory_mode == MEMORY_AUTO || info->memory_mode == MEMORY_ZERO_COPY;

    if (is_free_choice && info->shares_host_memory && coherence_test(device))
        return MEMORY_ZERO_COPY;
    return info->memory_mode != MEMORY_BUFFER && info->has_svm ? MEMORY_SVM : MEMORY_BUFFER;
}

struct memory *memory_open(struct device *device, struct error *error)
{
    struct device_info *info = &device->info;
    struct memory *memory = calloc(1, sizeof *memory);

    if (!memory) {
        (void)error_no_memory(error);
        return NULL;
    }
    memory->device = device;
    memory->largest_wrap = info->max_allocation;
    memory->setup = device_new_queue(device, error);
    if (!memory->setup) {
        free(memory);
        return NULL;
    }

    bool is_svm_forced = info->memory_mode == MEMORY_SVM && info->has_svm;
    info->memory_mode = settle_mode(device);
    uint64_t limit =
        info->memory_mode == MEMORY_SVM ? ROUND_DOWN(info->svm_bytes, SEGMENT_PAGE_BYTES) : 0;
    if (is_svm_forced)
        info->memory_bytes = MIN(info->memory_bytes, limit);
    if (info->memory_mode == MEMORY_ZERO_COPY)
        info->max_allocation -= SEGMENT_PAGE_BYTES; /* a span is widened to its page's start */
    else
        info->max_allocation = MIN(info->max_allocation, info->memory_bytes);
    pool_init(&memory->pool, device, memory->setup, limit, is_svm_forced);
    return memory;
}

void memory_close(struct memory *memory)
{
    struct segment *segment = memory->segments;

    HASH_CLEAR(hh, memory->segments);
    for (struct segment *next; segment; segment = next) {
        next = segment->hh.next;
        segment_close(segment);
    }
    for (uint32_t id = 0; id < memory->block_capacity; id++)
        memory_free_block(memory, id);
    pool_trim(&memory->pool);
    clReleaseCommandQueue(memory->setup);
    free(memory->blocks);
    free(memory);
}

/* Segments */

static struct segment *find_segment(const struct memory *memory, int number)
{
    struct segment *segment;

    HASH_FIND_INT(memory->segments, &number, segment);
    return segment;
}

void memory_guard_segments(struct memory *memory, uint64_t bytes)
{
    memory->guard_bytes = bytes;
}

bool memory_add_segment(struct memory *memory, int number, int fd, struct error *error)
{
    if (find_segment(memory, number))
        return error_set(error, ERROR_EXISTS, "segment %d was shared twice", number);
    struct segment *segment = segment_open(number, fd, memory->guard_bytes);
    if (!segment)
        return error_no_memory(error);
    HASH_ADD_INT(memory->segments, number, segment);
    if (memory->device->info.memory_mode == MEMORY_ZERO_COPY)
        memory->wrapped_bytes += segment->size;
    return true;
}

void memory_forget_segment(struct memory *memory, int number)
{
    struct segment *segment = find_segment(memory, number);

    if (!segment)
        return;
    HASH_DEL(memory->segments, segment);
    if (memory->device->info.memory_mode == MEMORY_ZERO_COPY)
        memory->wrapped_bytes -= segment->size;
    if (segment->pinning)
        memory->pinned_bytes -= segment->size;
    segment_close(segment);
}

/* Finds and checks `bytes` at `offset` from an array's home. */
static bool locate(const struct memory *memory, const struct home *home, uint64_t offset,
                   uint64_t bytes, bool will_write, struct span *span, struct error *error)
{
    struct segment *segment = find_segment(memory, home->segment);

    if (!segment)
        return error_set(error, ERROR_NOT_FOUND, "segment %d was not shared", home->segment);
    if (segment->failure) {
        errno = segment->failure;
        return error_errno(error, ERROR_SYSTEM, "mapping an array of %s",
                           text_bytes(segment->size).text);
    }
    if (will_write && !segment->is_writable)
        return error_set(error, ERROR_DENIED, "an output lies in read-only memory");
    span->segment = segment;
    if (__builtin_add_overflow(home->base, offset, &span->start) ||
        __builtin_add_overflow(span->start, bytes, &span->end) || span->end > segment->size)
        return error_set(error, ERROR_BAD_SHAPE,
                         "%" PRIu64 " bytes at %" PRIu64 " reach past a segment of %" PRIu64, bytes,
                         span->start, segment->size);
    return true;
}

bool memory_visit(struct memory *memory, const struct visit *visit, struct host_operand *operand,
                  struct error *error)
{
    struct span span;

    *operand = (struct host_operand){visit->operand, visit->access, .view = visit->view,
                                     .stamp = visit->stamp};
    if (view_count(&visit->view) == 0)
        return true;
    if (!locate(memory, &visit->home, 0, 0, visit->access & ACCESS_WRITE, &span, error))
        return false;
    operand->segment = span.segment;
    operand->bytes = span.segment->bytes + span.start;
    return view_check(&visit->view, span.segment->size - span.start, error);
}

/* Blocks */

static bool reserve_id(struct memory *memory, uint32_t id, struct error *error)
{
    if (id < memory->block_capacity)
        return true;
    size_t capacity = 2 * (size_t)id + 16;
    struct allocation **blocks =
        reallocarray(memory->blocks, capacity, sizeof(struct allocation *));
    if (!blocks)
        return error_no_memory(error);
    memory->blocks = blocks;
    while (memory->block_capacity < capacity)
        blocks[memory->block_capacity++] = NULL;
    return true;
}

static bool admit_block(struct memory *memory, const struct block *block,
                        struct admission *admission, struct error *error)
{
    if (!reserve_id(memory, block->id, error))
        return false;
    struct allocation *allocation = memory->blocks[block->id];
    if (allocation)
        return allocation->bytes == block->bytes ||
               error_set(error, ERROR_BAD_SHAPE, "block %u has %" PRIu64 " bytes, not %" PRIu64,
                         block->id, allocation->bytes, block->bytes);

    allocation = memory->blocks[block->id] = pool_take(&memory->pool, block->bytes, error);
    if (!allocation)
        return false;
    if (allocation->is_new && (allocation->svm || memory->device->info.shares_host_memory))
        admission->cold_seconds += (double)block->bytes / FIRST_TOUCH_RATE;
    return true;
}

void memory_free_block(struct memory *memory, uint32_t id)
{
    if (id >= memory->block_capacity || !memory->blocks[id])
        return;
    pool_give(&memory->pool, memory->blocks[id]);
    memory->blocks[id] = NULL;
}

/* Transfers */

/* From a region's first byte to its last, or UINT64_MAX if it is malformed. */
static uint64_t extent(const struct region *region, uint64_t pitch)
{
    uint64_t bytes;

    if (region->width == 0 || region->rows == 0 || (region->rows > 1 && pitch < region->width) ||
        __builtin_mul_overflow(region->rows - 1, pitch, &bytes) ||
        __builtin_add_overflow(bytes, region->width, &bytes))
        return UINT64_MAX;
    return bytes;
}

static bool admit_transfer(struct memory *memory, const struct transfer *transfer,
                           struct admission *admission, struct error *error)
{
    const struct region *region = &transfer->region;
    const struct block *block = &transfer->block;
    uint64_t bytes = region->width * region->rows;
    struct span span;

    if (!locate(memory, &transfer->home, region->offset, extent(region, region->pitch),
                !transfer->is_upload, &span, error))
        return false;
    if (transfer->block_offset > block->bytes ||
        extent(region, transfer->block_pitch) > block->bytes - transfer->block_offset)
        return error_set(error, ERROR_BAD_SHAPE,
                         "a transfer at %" PRIu64 " reaches past a block of %" PRIu64 " bytes",
                         transfer->block_offset, block->bytes);
    if (!admit_block(memory, block, admission, error))
        return false;

    struct segment *segment = span.segment;
    if (!memory->device->info.shares_host_memory &&
        segment_consider_pinning(segment, memory->device, memory->setup, bytes)) {
        memory->pinned_bytes += segment->size;
        admission->cold_seconds += (double)segment->size / PINNING_RATE;
    }
    if (!segment->pinning)
        admission->cold_seconds += (double)segment_touch(segment, bytes) / FIRST_TOUCH_RATE;
    return true;
}

static cl_int copy_run(const struct transfer *transfer, const struct allocation *block, char *host,
                       cl_command_queue queue, const struct wait_list *after, cl_event *event)
{
    size_t bytes = transfer->region.width * transfer->region.rows;
    const cl_event *events = wait_list_events(after);

    if (block->svm) {
        char *svm = (char *)block->svm + transfer->block_offset;
        return clEnqueueSVMMemcpy(queue, CL_FALSE, transfer->is_upload ? svm : host,
                                  transfer->is_upload ? host : svm, bytes, after->count, events,
                                  event);
    }
    if (transfer->is_upload)
        return clEnqueueWriteBuffer(queue, block->memory, CL_FALSE, transfer->block_offset, bytes,
                                    host, after->count, events, event);
    return clEnqueueReadBuffer(queue, block->memory, CL_FALSE, transfer->block_offset, bytes, host,
                               after->count, events, event);
}

static cl_int copy_rectangle(const struct transfer *transfer, const struct allocation *block,
                             char *host, cl_command_queue queue, const struct wait_list *after,
                             cl_event *event)
{
    size_t pitch = transfer->block_pitch;
    size_t origin[3] = {transfer->block_offset % pitch, transfer->block_offset / pitch, 0};
    size_t host_origin[3] = {0};
    size_t shape[3] = {transfer->region.width, transfer->region.rows, 1};
    const cl_event *events = wait_list_events(after);

    if (transfer->is_upload)
        return clEnqueueWriteBufferRect(queue, block->memory, CL_FALSE, origin, host_origin, shape,
                                        pitch, 0, transfer->region.pitch, 0, host, after->count,
                                        events, event);
    return clEnqueueReadBufferRect(queue, block->memory, CL_FALSE, origin, host_origin, shape,
                                   pitch, 0, transfer->region.pitch, 0, host, after->count, events,
                                   event);
}

/* So many rows and columns of a transfer, from that row and column. */
static struct transfer part_of(const struct transfer *whole, uint64_t row, uint64_t rows,
                               uint64_t column, uint64_t columns)
{
    struct transfer part = *whole;

    part.region.offset += row * whole->region.pitch + column;
    part.block_offset += row * whole->block_pitch + column;
    part.region.rows = rows;
    part.region.width = columns;
    return part;
}

/*
 * NVIDIA's driver refuses rectangles that others take. So one is cut until no row straddles a
 * multiple of the block's pitch, and the gap after its last row lies within memory too. The larger
 * part goes last, since only that one is timed.
 */
static bool cut_rectangle(const struct transfer *transfer, const struct segment *segment,
                          struct transfer parts[2])
{
    const struct region *region = &transfer->region;
    uint64_t row_rest = transfer->block_pitch - transfer->block_offset % transfer->block_pitch;

    if (transfer->block_offset + region->rows * transfer->block_pitch > transfer->block.bytes ||
        transfer->home.base + region->offset + region->rows * region->pitch > segment->size) {
        parts[0] = part_of(transfer, region->rows - 1, 1, 0, region->width);
        parts[1] = part_of(transfer, 0, region->rows - 1, 0, region->width);
        return true;
    }
    if (region->width <= row_rest)
        return false;

    bool is_left_larger = 2 * row_rest > region->width;
    parts[is_left_larger] = part_of(transfer, 0, region->rows, 0, row_rest);
    parts[!is_left_larger] = part_of(transfer, 0, region->rows, row_rest, region->width - row_rest);
    return true;
}

bool memory_transfer(struct memory *memory, const struct transfer *transfer, cl_command_queue queue,
                     const struct wait_list *after, cl_event *event, struct error *error)
{
    const struct region *region = &transfer->region;
    const struct allocation *block = memory->blocks[transfer->block.id];
    const struct segment *segment = find_segment(memory, transfer->home.segment);
    char *host = segment->bytes + transfer->home.base + region->offset;
    bool is_run = region->rows == 1 ||
                  (region->pitch == region->width && transfer->block_pitch == region->width);
    struct transfer parts[2];

    if (!is_run && cut_rectangle(transfer, segment, parts))
        return memory_transfer(memory, &parts[0], queue, after, NULL, error) &&
               memory_transfer(memory, &parts[1], queue, &(struct wait_list){0}, event, error);

    cl_int status = is_run ? copy_run(transfer, block, host, queue, after, event)
                           : copy_rectangle(transfer, block, host, queue, after, event);

    return opencl_check(status, transfer->is_upload ? "uploading" : "downloading", error);
}

/* Operands */

/* Leaves a span for an operand that the device reaches at its home. */
static bool admit_operand(struct memory *memory, const struct binding *binding, int index,
                          struct admission *admission, struct span *span, struct error *error)
{
    const struct operand *operand = &admission->call.operands[index];

    if (binding->block.id != 0) {
        if (!view_check(&operand->view, binding->block.bytes, error) ||
            !admit_block(memory, &binding->block, admission, error))
            return false;
        admission->operands[index] = memory->blocks[binding->block.id]->memory;
        return true;
    }
    if (binding->span_bytes == 0)
        return true;
    if (!locate(memory, &binding->home, binding->span_offset, binding->span_bytes,
                operand->access & ACCESS_WRITE, span, error) ||
        !view_check(&operand->view, binding->span_offset + binding->span_bytes, error))
        return false;
    if (binding->home.base % dtype_size(operand->view.dtype) != 0)
        return error_set(error, ERROR_BAD_ARGUMENT, "an array of %s cannot start at byte %" PRIu64,
                         dtype_name(operand->view.dtype), binding->home.base);
    admission->cold_seconds +=
        (double)segment_touch(span->segment, view_bytes(&operand->view)) / FIRST_TOUCH_RATE;
    span->start = ROUND_DOWN(span->start, SEGMENT_PAGE_BYTES);
    return true;
}

/* Overlapping buffers are undefined in one launch, so spans that overlap become equal. */
static void merge_spans(struct span spans[LIMIT_OPERANDS])
{
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (struct span *a = spans; a < spans + LIMIT_OPERANDS; a++)
            for (struct span *b = spans; b < a; b++) {
                if (a->segment != b->segment || a->start >= b->end || b->start >= a->end ||
                    (a->start == b->start && a->end == b->end))
                    continue;
                a->start = b->start = MIN(a->start, b->start);
                a->end = b->end = MAX(a->end, b->end);
                has_changed = true;
            }
    }
}

static cl_mem wrap_span(const struct memory *memory, struct span *spans, int index,
                        struct admission *admission, struct error *error)
{
    struct span *span = &spans[index];

    if (span->segment->size <= memory->largest_wrap) {
        span->start = 0;
        return segment_whole(span->segment, memory->device, error);
    }
    for (int earlier = 0; earlier < index; earlier++)
        if (spans[earlier].segment == span->segment && spans[earlier].start == span->start)
            return admission->operands[earlier];
    admission->wraps[index] =
        segment_wrap(span->segment, memory->device, span->start, span->end - span->start, error);
    return admission->wraps[index];
}

static bool is_unused(const struct order *order, int operand)
{
    return order->errand.stay && order->call.operands[operand].access == ACCESS_NONE;
}

static bool admit_task(struct memory *memory, const struct order *order,
                       struct admission *admission, struct error *error)
{
    int count = order->errand.stay ? LIMIT_OPERANDS : op_get(order->call.op)->operand_count;
    struct span spans[LIMIT_OPERANDS] = {0};

    admission->call = order->call;
    for (int i = 0; i < count; i++)
        if (!is_unused(order, i) &&
            !admit_operand(memory, &order->bindings[i], i, admission, &spans[i], error))
            return false;
    merge_spans(spans);
    for (int i = 0; i < count; i++) {
        struct view *view = &admission->call.operands[i].view;

        if (!spans[i].segment)
            continue;
        admission->operands[i] = wrap_span(memory, spans, i, admission, error);
        if (!admission->operands[i])
            return false;
        view->offset += ((int64_t)order->bindings[i].home.base - (int64_t)spans[i].start) /
                        (int64_t)dtype_size(view->dtype);
    }
    admission->scratch_bytes = pool_allow_scratch(&memory->pool, order->scratch_bytes);
    return true;
}

bool memory_admit(struct memory *memory, const struct order *order,
                  const struct transfer *transfers, struct admission *admission,
                  struct error *error)
{
    *admission = (struct admission){0};
    for (size_t i = 0; i < order->transfer_count; i++)
        if (!admit_transfer(memory, &transfers[i], admission, error))
            return false;
    return (!order->has_task && !order->errand.stay) || admit_task(memory, order, admission, error);
}

void admission_release(struct admission *admission)
{
    for (size_t i = 0; i < LIMIT_OPERANDS; i++)
        if (admission->wraps[i])
            clReleaseMemObject(admission->wraps[i]);
}

void memory_make_room(struct memory *memory, uint64_t bytes)
{
    pool_make_room(&memory->pool, bytes);
}

bool memory_wants_growth(const struct memory *memory)
{
    return pool_wants_growth(&memory->pool);
}

void memory_grow(struct memory *memory, double idle_seconds)
{
    pool_grow(&memory->pool, idle_seconds);
}

void memory_trim(struct memory *memory)
{
    pool_trim(&memory->pool);
}

struct memory_usage memory_usage(const struct memory *memory)
{
    return (struct memory_usage){
        .bytes = {[MEMORY_ZERO_COPY] = memory->wrapped_bytes,
                  [MEMORY_SVM] = memory->pool.used_bytes[MEMORY_SVM],
                  [MEMORY_BUFFER] = memory->pool.used_bytes[MEMORY_BUFFER]},
        .pool_bytes = memory->pool.svm_bytes,
        .pinned_bytes = memory->pinned_bytes,
    };
}
