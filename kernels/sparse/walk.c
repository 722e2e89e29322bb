/* The host's side of walk.cl: putting programs together, and launching their kernels. */
#include "kernels/sparse/layout.h"
#include "kernels/warm.h"

#include <stdio.h>
#include <stdlib.h>

#define DEFAULT_TEAM_ITEMS 128

/* The sums of so many items fit the least local memory that OpenCL promises. */
#define MOST_GROUP_ITEMS 512

#define MATRIX_ARGUMENTS (1 + MATRIX_BUFFERS)

/* As in sparse.cl. */
enum walk_pass { PASS_NONE, PASS_PIECES, PASS_ROWS };

extern const char sparse_cl[], walk_cl[], walk_solo_cl[], walk_team_cl[];

bool walk_is_solo(const struct device *device)
{
    return (device_is_cpu(device) && device->info.class == CLASS_CPU) ||
           device->info.max_work_group < TEAM_HEIGHT;
}

/* NVIDIA's cards for data centres have over 160 KiB, of which OpenCL admits to 48. */
bool walk_takes_hubs(const struct device *device)
{
    return device_is_for_data_centres(device) && !device->refuses_hubs;
}

size_t walk_group_items(const struct device *device, int wish)
{
    size_t items = walk_is_solo(device) ? 1 : TEAM_HEIGHT;
    uint64_t wanted = wish > 0 ? (uint64_t)wish : walk_is_solo(device) ? 1 : DEFAULT_TEAM_ITEMS;
    uint64_t most = MIN(MIN(MOST_GROUP_ITEMS, device->info.max_work_group),
                        device->info.local_memory_bytes / MATRIX_SUM_BYTES);

    while (2 * items <= MIN(wanted, most))
        items *= 2;
    return items;
}

void walk_sources(const struct device *device, const char *sources[WALK_SOURCES])
{
    static const char solo[] = "#define WALK_SOLO 1\n#define WALK_PTX 0\n";
    static const char team[] = "#define WALK_SOLO 0\n#define WALK_PTX 0\n";
    static const char nvidia[] = "#define WALK_SOLO 0\n#define WALK_PTX 1\n";

    sources[0] = walk_is_solo(device) ? solo : device->nvidia_capability > 0 ? nvidia : team;
    sources[1] = sparse_cl;
    sources[2] = walk_is_solo(device) ? walk_solo_cl : walk_team_cl;
    sources[3] = walk_cl;
}

char *walk_splice(const struct device *device, const char *text)
{
    static const char include[] = "\n#include \"walk.cl\"";
    const char *sources[WALK_SOURCES];
    char *spliced = NULL;
    size_t size, line = 1;
    FILE *stream = open_memstream(&spliced, &size);

    if (!stream)
        return NULL;
    walk_sources(device, sources);
    fprintf(stream, "%s%s#line 1 \"program\"\n", sources[0], sources[1]);
    for (const char *found; (found = strstr(text, include)); text = found + strlen(include)) {
        for (; text <= found; text++) {
            line += *text == '\n';
            fputc(*text, stream);
        }
        fprintf(stream, "%s%s#line %zu \"program\"\n", sources[2], sources[3], line);
    }
    fputs(text, stream);

    bool has_failed = ferror(stream);
    if (fclose(stream) == 0 && !has_failed)
        return spliced;
    free(spliced);
    return NULL;
}

/* The matrix's arguments and then the others, for the caller to free. */
static struct argument *join_arguments(const struct walk_header *header, const cl_mem *buffers,
                                       const struct argument *arguments, size_t count,
                                       struct error *error)
{
    struct argument *all = calloc(MATRIX_ARGUMENTS + count, sizeof *all);

    if (!all) {
        error_no_memory(error);
        return NULL;
    }
    all[0] = ARG(*header);
    for (int i = 0; i < MATRIX_BUFFERS; i++)
        all[1 + i] = ARG(buffers[i]);
    for (size_t i = 0; i < count; i++)
        all[MATRIX_ARGUMENTS + i] = arguments[i];
    return all;
}

static bool launch_pass(struct launch *launch, cl_kernel kernel, const struct sparse_matrix *matrix,
                        const struct walk_header *header, const struct grid *grid,
                        const struct argument *arguments, size_t count, struct error *error)
{
    if (grid->groups[0] == 0)
        return true;

    struct argument *all = join_arguments(header, matrix->buffers, arguments, count, error);
    bool is_launched =
        all && launch_kernel(launch, kernel, grid, all, MATRIX_ARGUMENTS + count, error);
    free(all);
    return is_launched;
}

bool walk_launch_grid(struct launch *launch, cl_kernel kernel, const struct sparse_matrix *matrix,
                      const struct grid *grid, const struct argument *arguments, size_t count,
                      struct error *error)
{
    return launch_pass(launch, kernel, matrix, &matrix->header, grid, arguments, count, error);
}

/* The work-groups of one pass. */
struct pass {
    enum walk_pass kind;
    size_t first, groups; /* in the table of shares, and in the matrix's `work` */
    size_t steps;
};

static struct pass pass_of(const struct sparse_matrix *matrix, enum walk_pass kind, size_t slices)
{
    struct pass rows = {PASS_ROWS, 0, matrix->groups, 0};
    struct pass pieces = {PASS_PIECES, matrix->groups + 1, matrix->piece_groups, 0};
    uint64_t row_work = matrix->work[rows.groups];
    uint64_t piece_work = pieces.groups > 0 ? matrix->work[pieces.first + pieces.groups] : 0;
    struct pass pass = kind == PASS_ROWS ? rows : pieces;
    uint64_t steps = CEIL_DIV((kind == PASS_ROWS ? row_work : piece_work) * MIN(slices, UINT16_MAX),
                              MAX(row_work + piece_work, 1));

    pass.steps = MIN(MAX(steps, 1), pass.groups);
    return pass;
}

static size_t step_group(const struct sparse_matrix *matrix, const struct pass *pass, size_t step)
{
    const uint64_t *work = matrix->work + pass->first;

    if (step == pass->steps)
        return pass->groups;
    return (size_t)starts_search(work, (int64_t)pass->groups,
                                 work[pass->groups] * step / MAX(pass->steps, 1));
}

size_t walk_steps(const struct sparse_matrix *matrix, size_t slices)
{
    return pass_of(matrix, PASS_PIECES, slices).steps + pass_of(matrix, PASS_ROWS, slices).steps;
}

bool walk_launch_step(struct launch *launch, cl_kernel kernel, const struct sparse_matrix *matrix,
                      size_t step, size_t slices, const struct argument *arguments, size_t count,
                      size_t *finishing_groups, struct error *error)
{
    struct pass pass = pass_of(matrix, PASS_PIECES, slices);
    struct walk_header header = matrix->header;

    if (step >= pass.steps) {
        step -= pass.steps;
        pass = pass_of(matrix, PASS_ROWS, slices);
    }

    size_t first = step_group(matrix, &pass, step);
    size_t groups = step_group(matrix, &pass, step + 1) - first;
    *finishing_groups = pass.kind == PASS_ROWS ? groups : 0;
    header.pass = pass.kind;
    header.shares += (cl_uint)(pass.first + first);
    return launch_pass(launch, kernel, matrix, &header,
                       &(struct grid){{groups}, {matrix->group_items}}, arguments, count, error);
}

bool walk_launch(struct launch *launch, cl_kernel kernel, const struct sparse_matrix *matrix,
                 const struct argument *arguments, size_t count, struct error *error)
{
    bool is_followed = launch->is_followed;
    size_t steps = walk_steps(matrix, 1), groups;

    for (size_t step = 0; step < steps; step++) {
        launch->is_followed = is_followed || step + 1 < steps;
        if (!walk_launch_step(launch, kernel, matrix, step, 1, arguments, count, &groups, error))
            return false;
    }
    return true;
}

bool walk_warm(struct device *device, cl_kernel kernel, size_t group_items,
               const struct argument *arguments, size_t count, struct error *error)
{
    struct walk_header header = {.pass = PASS_NONE};
    cl_mem buffers[MATRIX_BUFFERS] = {0};
    struct argument *all = join_arguments(&header, buffers, arguments, count, error);
    bool is_warm =
        all && kernel_warm(device, kernel, group_items, all, MATRIX_ARGUMENTS + count, error);

    free(all);
    return is_warm;
}
