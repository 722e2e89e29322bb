/*
 * The compiler of the sparse language (docs/sparse-language.md). It is pure, and quick whatever it
 * is given.
 *
 *   lexer, parser   text to syntax                              hsp_read
 *   checker         names, indices, sizes and assignment
 *   lower           to the intermediate form, in ir.h           hsp_compile, once sizes are known
 *   hoist, fuse     the optimiser
 *   generator       OpenCL, and the plan that an engine runs
 */
#pragma once

#include "proto/device.h"
#include "scheduler/plans/sparse/ir.h"

struct hsp_program {
    struct source source; /* the caller's, which must outlast this */
    const struct syntax *syntax;
    msgpack_zone *zone;
};

bool hsp_read(struct hsp_program *program, const struct source *source,
              struct diagnostic *diagnostic);
void hsp_program_free(struct hsp_program *program);

struct target {
    enum device_class class;
    int compute_units;
    int device, device_count; /* device 0 runs the program, and the others help with products */
    const double *shares;     /* of each, if there are several */
};

/* What a device must be able to hold. */
struct footprint {
    uint64_t bytes, largest_bytes;
};

struct compiled {
    struct hsp_tables tables;
    size_t plan_bytes;
    struct footprint footprint;
    double traffic; /* a guess, in bytes */
    int shared_count;

    const struct ir *ir;
    const struct pass **passes;
    int patterns[HSP_NAMES]; /* for each sparse output, the matrix that has its pattern */
    uint64_t scalars_offset; /* in the state */
    msgpack_zone *zone;
};

/* The program and the facts must outlast the result. */
bool hsp_compile(struct compiled *compiled, const struct hsp_program *program,
                 const struct facts *facts, const struct target *target,
                 struct diagnostic *diagnostic);
void compiled_free(struct compiled *compiled);

/* For a program that has no inputs yet: large float64 ones. */
void facts_suppose(struct facts *facts, const struct syntax *syntax);

/* The first of a shared pass's rows that a device takes. The next device's is their end. */
int64_t hsp_first_row(const struct ir *ir, const struct pass *pass, const struct target *target,
                      int device);

/* Tells what the check that failed was about. */
void compiled_explain(const struct compiled *compiled, const struct hsp_program *program,
                      const struct hsp_control *control, struct error *error);
