/*
 * A compiled sparse program, and what its director and its engine tell each other. Plain data.
 *
 * Array statements are gathered into *passes*, each a kernel. All else is in the kernel `steer`,
 * which follows every launch of a pass: it adds up the pass's reductions, runs the scalar
 * statements and conditions that follow, and notes in the state which pass is due. A pass that is
 * not due does nothing, so the host may enqueue whichever it expects without waiting.
 */
#pragma once

#include "proto/matrix_form.h"

#define HSP_BLOCKS 32 /* nested in a program */
#define HSP_PASSES 512
#define HSP_BUFFERS 512
#define HSP_KERNEL_ARRAYS 96 /* OpenCL promises a kernel 128 pointers, and some are taken */

/* What is due, besides a pass. */
enum { HSP_STEER = -1, HSP_ENDED = -2 };

/* The start of the state, as in language.cl. Sizes follow it, and then scalars. */
struct hsp_control {
    int32_t due;
    int32_t label;       /* where steer goes on */
    int32_t fault;       /* the number of the check that failed, from 1 */
    int32_t has_paused;  /* a work-item of the patient pass that is due has more to do */
    int32_t is_resuming; /* so that pass starts from its frames */
    int32_t stage;       /* how many outermost loops have begun */
    int64_t launches;    /* that were due */
    int64_t fuel;        /* the work that steer may do before the host looks again */
    int64_t culprit;     /* the bits of the real number that failed the check */
    struct {
        int64_t count, done;
    } turns[HSP_BLOCKS]; /* of the loop at each depth */
};

/* Buffer 0 is the state. The others hold an array each. */
struct hsp_buffer {
    uint64_t bytes;
    bool is_cleared; /* it may be longer than what is assigned */
};

struct hsp_matrix {
    struct matrix_form form;
    int operand; /* the first of its three, which are visited in a row */
    int64_t most_entries;
    int64_t rows, columns;
    char name[64];
};

enum hsp_part { HSP_BUFFER, HSP_STARTS, HSP_COLUMNS, HSP_VALUES };

/* A buffer, or a part of a matrix. */
struct hsp_memory {
    enum hsp_part part;
    int number;
    bool is_written;
};

enum hsp_mode {
    HSP_INLINE,  /* so small that steer runs it */
    HSP_PLAIN,   /* over a range of elements, none of which takes long */
    HSP_PATIENT, /* each work-item pauses when its fuel is spent, and keeps its place in a frame */
    HSP_WALK,    /* around a product, by the traversal that suits the matrix */
};

#define HSP_FRAME_BYTES 16 /* for a work-item and a loop */

struct hsp_kernel {
    enum hsp_mode mode;
    int first_argument, argument_count; /* beyond those that its mode takes */
    int group_items;                    /* a wish, or 0 */
    int first_fold, fold_count;         /* in steer's table of reductions */
    int matrix;       /* that it walks, or whose entries are its elements; or -1 */
    int successor;    /* what is likely to be due after it */
    bool is_shared;   /* a walk of which each device takes some rows */
    bool is_unused;   /* on this device */
    int frame_count;  /* for each work-item */
    int64_t elements; /* unless it has a matrix */
    double work;      /* of all its elements, counted in simple operations */
};

/* The tables follow it in this order, each aligned to 8 bytes, and then the state and the text. */
struct hsp_plan {
    enum dtype dtype;
    int buffer_count, matrix_count, argument_count;
    int pass_count; /* steer is one more kernel, the last */
    uint64_t partial_bytes, frame_bytes;
    double quantum, item_quantum; /* some milliseconds of work for the device; for a work-item */
    uint64_t text_bytes;
};

struct hsp_tables {
    struct hsp_plan *plan;
    struct hsp_buffer *buffers;
    struct hsp_matrix *matrices;
    struct hsp_kernel *kernels;
    struct hsp_memory *arguments;
    char *state; /* as it begins */
    char *text;  /* terminated */
};

size_t hsp_plan_bytes(const struct hsp_plan *plan, uint64_t state_bytes);

/* The plan's first buffer, which directly follows it, must be filled in. */
struct hsp_tables hsp_plan_tables(struct hsp_plan *plan);

/* Copies between a visited operand and the device. */
struct hsp_move {
    int operand;
    bool is_upload;
    bool is_converted; /* all of any view, to the plan's type; else `bytes` of a gapless one */
    struct hsp_memory memory;
    uint64_t offset, host_offset, bytes;
};

enum hsp_action {
    HSP_PREPARE, /* loads the plan, which follows the moves, and then makes the moves */
    HSP_MOVE,
    HSP_RUN,   /* until the time is up, the program has ended or a shared pass is due */
    HSP_SHARE, /* works on this device's rows of the shared pass that is due */
};

/* Its moves follow it. */
struct hsp_brief {
    enum hsp_action action;
    int pass; /* to share; or, for HSP_RUN, one that has just been shared, or HSP_STEER */
    size_t move_count;
};

/* The answer to HSP_RUN and HSP_SHARE. That to HSP_PREPARE is each matrix's entries, as int64. */
struct hsp_report {
    struct hsp_control control;
    bool is_complete;                 /* the share */
    uint8_t changed[HSP_BUFFERS / 8]; /* buffers that may have been written, as bits */
};
