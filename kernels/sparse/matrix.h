/*
 * Sparse matrices on a device, and launching the kernels that traverse them.
 *
 * A matrix is made aside, once for each version and form, and then found on the shelf. Programs
 * traverse it by including "walk.cl", which says how. They do not depend on its format.
 */
#pragma once

#include "kernels/sparse/csr.h"
#include "proto/matrix_form.h"

enum matrix_buffer {
    BUFFER_PLAN,
    BUFFER_ROWS,    /* CSR: a uint start for each row, and the end. COO: a uint for each entry. */
    BUFFER_COLUMNS, /* CSR and COO: a uint for each entry, in canonical order */
    BUFFER_VALUES,  /* CSR and COO: likewise. FORMAT_DIAGONAL: one for each row. */
    BUFFER_PARTIALS,
    MATRIX_BUFFERS
};

/* As in sparse.cl. */
struct walk_header {
    cl_uint format;
    cl_uint tables; /* where they begin in the plan, in units */
    cl_uint shares; /* where the first work-group finds its own, in the tables */
    cl_uint pass, long_rows;
    cl_uint hubs, hub_count; /* where the tables list them */
    cl_uint first_hub;       /* the column that stands for it */
    cl_uint hub_values;      /* where they go in the partials, in values */
};

struct sparse_matrix {
    int64_t rows, columns; /* of this form; its rows are numbered from 0 */
    struct row_statistics statistics;
    enum matrix_format format; /* as chosen */
    enum matrix_partition partition;
    size_t group_items;
    size_t groups;                  /* that finish rows: at least 1 */
    cl_mem buffers[MATRIX_BUFFERS]; /* NULL where there is nothing to hold */
    uint64_t bytes;
    uint64_t partial_bytes; /* of BUFFER_PARTIALS */

    size_t piece_groups;
    struct walk_header header;
    const uint64_t *work; /* before each group, and of all; and then likewise for the pieces */
};

/* NULL if it is not on the shelf. Quick enough for an errand in line. The stay holds it. */
const struct sparse_matrix *sparse_matrix_find(struct stay *stay, const struct csr_source *source,
                                               const struct matrix_form *form);

/* Finds it, or else reads, makes and shelves it. Only aside. */
const struct sparse_matrix *sparse_matrix_get(struct engine_call *call,
                                              const struct csr_source *source,
                                              const struct matrix_form *form, struct error *error);

/*
 * The steps of sparse_matrix_get. `csr` holds at least the form's rows, and its row 0 is row
 * `first_row` of the whole. If the form is transposed or holds places, it holds them all.
 */
bool csr_read_form(struct csr *csr, int64_t *first_row, const struct csr_source *source,
                   const struct matrix_form *form, struct error *error);
struct sparse_matrix *sparse_matrix_make(struct engine_call *call, const struct csr *csr,
                                         int64_t first_row, const struct matrix_form *form,
                                         struct error *error);
const struct sparse_matrix *sparse_matrix_shelve(struct stay *stay, const struct csr_source *source,
                                                 const struct matrix_form *form,
                                                 struct sparse_matrix *matrix, struct error *error);

/* For one that was made and not shelved. */
void sparse_matrix_free(struct stay *stay, struct sparse_matrix *matrix);

/* Programs */

/* Whether each work-item walks alone, as suits a CPU, rather than in a team. */
bool walk_is_solo(const struct device *device);

/* Whether its local memory holds a form's hubs. */
bool walk_takes_hubs(const struct device *device);

/* The work-group size that a wish, or 0, comes to on the device: a power of two. */
size_t walk_group_items(const struct device *device, int wish);

/*
 * The text with sparse.cl before it, and the device's traversal in place of each line
 * `#include "walk.cl"`. The caller frees it. NULL if memory is short.
 */
char *walk_splice(const struct device *device, const char *text);

/* What walk_splice puts together: the device's settings, sparse.cl, and walk.cl in two parts. */
#define WALK_SOURCES 4
void walk_sources(const struct device *device, const char *sources[WALK_SOURCES]);

/*
 * Enqueues a kernel whose parameters are MATRIX_PARAMETERS and then `arguments`, in work-groups of
 * matrix->group_items. If there are long rows it runs twice, and only the second pass finishes
 * rows. Only in line, since the jobs that share a matrix take turns with its partial sums.
 */
bool walk_launch(struct launch *launch, cl_kernel kernel, const struct sparse_matrix *matrix,
                 const struct argument *arguments, size_t count, struct error *error);

/*
 * The same in steps, each of one launch and about 1 / `slices` of the work, unless a work-group has
 * more. Where they fall in several errands, use a copy of the struct with a BUFFER_PARTIALS of your
 * own. `finishing_groups`, counted from 0 in each step, is 0 for the pieces of long rows.
 */
size_t walk_steps(const struct sparse_matrix *matrix, size_t slices);
bool walk_launch_step(struct launch *launch, cl_kernel kernel, const struct sparse_matrix *matrix,
                      size_t step, size_t slices, const struct argument *arguments, size_t count,
                      size_t *finishing_groups, struct error *error);

/* Enqueues such a kernel once, on a grid that is its own affair. */
bool walk_launch_grid(struct launch *launch, cl_kernel kernel, const struct sparse_matrix *matrix,
                      const struct grid *grid, const struct argument *arguments, size_t count,
                      struct error *error);

/* kernel_warm for such a kernel. Its traversal does nothing, but the rest of it runs. */
bool walk_warm(struct device *device, cl_kernel kernel, size_t group_items,
               const struct argument *arguments, size_t count, struct error *error);
