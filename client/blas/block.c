#include "client/blas/block.h"

#include "client/blas/host.h"
#include "proto/limits.h"
#include "proto/macros.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#define TILE_BYTES (2 * MIB)   /* a huge page, so that threads seldom fault on the same one */
#define THREAD_BYTES (2 * MIB) /* of copying, to repay starting a thread */
#define PAGE_BYTES (4 * KIB)   /* the smallest that there is */

enum pass { PASS_GATHER, PASS_TOUCH, PASS_SCATTER };

/* A pass over a block, cut into tiles that threads take in turn. */
struct transfer {
    const struct block *block;
    char *staged;
    enum pass pass;
    int64_t element_bytes, tile_rows, tile_columns, tiles_down, tiles;
    atomic_int_fast64_t next;
};

int64_t block_count(const struct block *block)
{
    return block->packing ? block->rows * (block->rows + 1) / 2 : block->rows * block->columns;
}

uint64_t block_bytes(const struct block *block)
{
    return (uint64_t)block_count(block) * hcd_dtype_size(block->dtype);
}

struct hcd_view block_view(const struct block *block, struct hcd_view room)
{
    room.shape[0] = block_count(block);
    if (block->is_vector || block->packing)
        return room;
    room.rank = 2;
    room.shape[0] = room.strides[1] = block->rows;
    room.shape[1] = block->columns;
    return block->is_transposed ? hcd_transposed(room) : room;
}

/* In a triangle of order n that is packed by columns. */
static int64_t packed_index(int64_t n, bool is_upper, int64_t i, int64_t j)
{
    return i + (is_upper ? j * (j + 1) : j * (2 * n - j - 1)) / 2;
}

static int64_t staged_index(const struct block *block, int64_t i, int64_t j)
{
    return block->packing ? packed_index(block->rows, block->is_upper, i, j) : i + j * block->rows;
}

static int64_t program_index(const struct block *block, int64_t i, int64_t j)
{
    if (block->packing == PACKING_ROWS)
        return packed_index(block->rows, !block->is_upper, j, i);
    if (block->packing == PACKING_COLUMNS)
        return staged_index(block, i, j);
    return block->origin + i * block->step + j * block->lead;
}

/* Writes to each page without changing it. A read and then a write would fault twice. */
static void touch(volatile char *memory, size_t bytes)
{
    for (size_t offset = 0; offset < bytes; offset += PAGE_BYTES)
        __atomic_fetch_or(memory + offset, 0, __ATOMIC_RELAXED);
}

static void copy_run(const struct transfer *transfer, int64_t i, int64_t j, int64_t count)
{
    const struct block *block = transfer->block;
    char *program = block->memory + program_index(block, i, j) * transfer->element_bytes;
    int64_t offset = staged_index(block, i, j) * transfer->element_bytes;
    size_t bytes = count * transfer->element_bytes;

    if (transfer->pass == PASS_GATHER)
        memcpy(transfer->staged + offset, program, bytes);
    else if (transfer->pass == PASS_SCATTER)
        memcpy(program, transfer->staged + offset, bytes);
    else if (bytes >= PAGE_BYTES)
        touch(program, bytes);
}

static void copy_tile(const struct transfer *transfer, int64_t tile)
{
    const struct block *block = transfer->block;
    bool has_runs = block->packing ? block->packing == PACKING_COLUMNS : block->step == 1;
    int64_t top = tile % transfer->tiles_down * transfer->tile_rows;
    int64_t bottom = MIN(top + transfer->tile_rows, block->rows);
    int64_t left = tile / transfer->tiles_down * transfer->tile_columns;
    int64_t right = MIN(left + transfer->tile_columns, block->columns);

    for (int64_t j = left; j < right; j++) {
        int64_t first = MAX(top, block->first + j * block->first_slope);
        int64_t end = MIN(bottom, block->end + j * block->end_slope);
        int64_t run = has_runs ? end - first : 1;

        for (int64_t i = first; i < end; i += run)
            copy_run(transfer, i, j, run);
    }
}

static void *copy_tiles(void *context)
{
    struct transfer *transfer = context;
    int64_t tile;

    while ((tile = atomic_fetch_add(&transfer->next, 1)) < transfer->tiles)
        copy_tile(transfer, tile);
    return NULL;
}

/* Starts as many as it can. They take none of the program's signals, but their own faults. */
static size_t start_helpers(struct transfer *transfer, pthread_t *helpers, size_t wanted)
{
    sigset_t blocked, previous;
    size_t count = 0;

    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    while (count < wanted && pthread_create(&helpers[count], NULL, copy_tiles, transfer) == 0)
        count++;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return count;
}

static void copy(const struct block *block, void *staged, enum pass pass)
{
    if (block_count(block) == 0)
        return;

    int64_t element_bytes = (int64_t)hcd_dtype_size(block->dtype);
    int64_t tile_elements = (int64_t)TILE_BYTES / element_bytes;
    struct transfer transfer = {.block = block,
                                .staged = staged,
                                .pass = pass,
                                .element_bytes = element_bytes,
                                .tile_rows = MIN(block->rows, tile_elements)};
    size_t threads = block_bytes(block) / THREAD_BYTES;
    pthread_t helpers[HOST_MOST_CORES];
    size_t helper_count = 0;

    transfer.tile_columns = tile_elements / transfer.tile_rows;
    transfer.tiles_down = CEIL_DIV(block->rows, transfer.tile_rows);
    transfer.tiles = transfer.tiles_down * CEIL_DIV(block->columns, transfer.tile_columns);
    if (threads > 1)
        helper_count = start_helpers(&transfer, helpers, MIN(threads, host_cores()) - 1);
    copy_tiles(&transfer);
    while (helper_count > 0)
        pthread_join(helpers[--helper_count], NULL);
}

void block_gather(const struct block *block, void *staged)
{
    copy(block, staged, PASS_GATHER);
}

void block_prepare(const struct block *block)
{
    if (block->is_written && !block->is_read && block->step == 1)
        copy(block, NULL, PASS_TOUCH);
}

void block_scatter(const struct block *block, void *staged)
{
    copy(block, staged, PASS_SCATTER);
}
