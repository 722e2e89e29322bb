/*
 * The director of spmv and spmm.
 *
 * The first post surveys the matrix, which finds any fault before y is touched, and says where the
 * bands end. Each post then takes its share of them. A job of one band needs no survey, and if the
 * band is likely to be on the shelf, it is a single errand.
 */
#include "scheduler/plans/spmv/product.h"

#include <assert.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

/* Enough for the shares to be followed roughly. */
#define BANDS_FOR_A_POST 4

struct briefing {
    struct spmv_brief brief;
    uint32_t ends[];
};
static_assert(offsetof(struct briefing, ends) == sizeof(struct spmv_brief), "no gap");

struct duty {
    size_t band, end_band;
    int64_t column;
    bool is_streamed;
    bool is_made; /* or likely to be found on the shelf */
    struct briefing *briefing;
};

struct run {
    const struct procedure *procedure;
    const struct sparse_product *product;
    const struct post *posts;
    size_t post_count;
    struct cutting cutting;
    struct assigned_operand visited[3];

    bool is_surveyed, may_find_survey;
    uint32_t *cuts; /* where each band begins, and the end; none is empty */
    size_t band_count;
    double done; /* of the bands, in parts of one */
    struct duty duties[];
};

static void end(void *state)
{
    struct run *run = state;

    for (size_t i = 0; i < run->post_count; i++)
        free(run->duties[i].briefing);
    free(run->cuts);
    free(run);
}

/* Every post gets a band if there are enough. */
static void share_bands(struct run *run)
{
    size_t band = 0;
    double share = 0;

    for (size_t i = 0; i < run->post_count; i++) {
        struct duty *duty = &run->duties[i];
        size_t most = run->band_count - MIN(run->post_count - 1 - i, run->band_count);

        share += run->posts[i].share;

        size_t fair = (size_t)(share * (double)run->band_count + 0.5);
        duty->band = band;
        band = i + 1 == run->post_count ? run->band_count : MAX(MIN(fair, most), band + 1);
        duty->end_band = band = MIN(band, run->band_count);
        duty->is_streamed =
            band - duty->band > 1 &&
            cutting_bytes(run->product, run->cutting.band_count, (int64_t)(band - duty->band),
                          run->cuts[band] - run->cuts[duty->band]) > run->posts[i].grant_bytes;
        duty->is_made = run->posts[i].has_shelved && !duty->is_streamed;
    }
    run->is_surveyed = true;
}

static struct cutting common_cutting(const struct run *run)
{
    struct cutting common = {
        .band_count = run->post_count > 1 ? BANDS_FOR_A_POST * (int64_t)run->post_count : 1,
        .panel_columns = run->product->count,
    };

    for (size_t i = 0; i < run->post_count; i++) {
        struct cutting own = cutting_for(run->procedure, run->posts[i].device);

        common.band_count = MAX(common.band_count, own.band_count);
        common.panel_columns = MIN(common.panel_columns, own.panel_columns);
    }
    return common;
}

static void *start(const struct procedure *procedure, const struct post *posts, size_t count,
                   struct error *error)
{
    const struct sparse_product *product = procedure->detail;
    struct run *run = calloc(1, sizeof *run + count * sizeof *run->duties);

    if (!run) {
        error_no_memory(error);
        return NULL;
    }
    *run = (struct run){procedure, product, posts, count, .may_find_survey = posts->has_shelved};
    run->cutting = common_cutting(run);
    for (int i = 0; i < 3; i++)
        run->visited[i] = (struct assigned_operand){product->a + i, ACCESS_READ,
                                                    procedure->operands[product->a + i].view};

    size_t cut_bytes = ((size_t)run->cutting.band_count + 1) * sizeof *run->cuts;
    bool has_memory = (run->cuts = calloc(1, cut_bytes));
    for (size_t i = 0; i < count && has_memory; i++)
        has_memory = (run->duties[i].briefing = malloc(sizeof(struct briefing) + cut_bytes));
    if (!has_memory) {
        end(run);
        error_no_memory(error);
        return NULL;
    }
    if (run->cutting.band_count == 1 && product->rows > 0 && product->count > 0) {
        run->cuts[++run->band_count] = (uint32_t)product->rows;
        share_bands(run);
    }
    return run;
}

static int64_t panel_columns(const struct run *run, const struct duty *duty)
{
    return MIN(run->cutting.panel_columns, run->product->count - duty->column);
}

static void assign_making(const struct run *run, struct duty *duty, struct assignment *assignment)
{
    size_t count = duty->is_streamed ? 1 : duty->end_band - duty->band;

    duty->briefing->brief.step = SPMV_MAKE;
    duty->briefing->brief.band_count = (int64_t)count;
    memcpy(duty->briefing->ends, &run->cuts[duty->band + 1], count * sizeof *run->cuts);
    assignment->brief_size += count * sizeof *run->cuts;
    assignment->is_aside = true;
}

static void assign_product(const struct run *run, struct duty *duty, struct assignment *assignment)
{
    const struct sparse_product *product = run->product;
    const struct procedure_operand *x = &run->procedure->operands[product->x];
    const struct procedure_operand *y = &run->procedure->operands[product->y];
    const struct matrix_form *form = &duty->briefing->brief.form;
    int64_t columns = panel_columns(run, duty);

    duty->briefing->brief.step = SPMV_MULTIPLY;
    assignment->placed[SPMV_X] = (struct assigned_operand){
        product->x, ACCESS_READ, dense_part(&x->view, 0, product->inner, duty->column, columns)};
    assignment->placed[SPMV_Y] = (struct assigned_operand){
        product->y, y->access,
        dense_part(&y->view, form->first_row, form->row_count, duty->column, columns)};
    assignment->traffic = sparse_product_traffic(product, 1 / (double)run->band_count, columns);
}

static enum cue next(void *state, size_t post, struct assignment *assignment)
{
    struct run *run = state;
    struct duty *duty = &run->duties[post];
    struct spmv_brief *brief = &duty->briefing->brief;

    if (!run->is_surveyed && post > 0)
        return CUE_WAIT;
    if (run->is_surveyed && duty->band == duty->end_band)
        return CUE_DONE;

    memcpy(brief, &run->product->brief, sizeof *brief);
    assignment->brief = brief;
    assignment->brief_size = sizeof *brief;
    assignment->visited = run->visited;
    assignment->visited_count = COUNT_OF(run->visited);
    if (!run->is_surveyed) {
        brief->step = SPMV_SURVEY;
        brief->band_count = run->cutting.band_count;
        assignment->is_aside = !run->may_find_survey;
        return CUE_ERRAND;
    }

    brief->is_streamed = duty->is_streamed;
    brief->form.first_row = run->cuts[duty->band];
    brief->form.row_count = run->cuts[duty->band + 1] - run->cuts[duty->band];
    if (duty->is_made)
        assign_product(run, duty, assignment);
    else
        assign_making(run, duty, assignment);
    return CUE_ERRAND;
}

static bool take_survey(struct run *run, const char *answer, size_t size, struct error *error)
{
    bool is_sound = size == (size_t)run->cutting.band_count * sizeof *run->cuts;
    uint32_t end_row = 0;

    for (size_t at = 0; at < size && is_sound; at += sizeof end_row) {
        memcpy(&end_row, answer + at, sizeof end_row);
        is_sound = end_row <= run->product->rows;
        if (end_row > run->cuts[run->band_count] && run->product->count > 0)
            run->cuts[++run->band_count] = end_row;
    }
    if (!is_sound || end_row != run->product->rows)
        return error_set(error, ERROR_DEVICE_FAILED, "a worker cut the matrix's rows wrongly");
    share_bands(run);
    return true;
}

static void pass_panel(struct run *run, struct duty *duty)
{
    int64_t columns = panel_columns(run, duty);

    run->done += (double)columns / (double)run->product->count;
    duty->column += columns;
    if (duty->column < run->product->count)
        return;
    duty->column = 0;
    duty->band++;
    duty->is_made = !duty->is_streamed;
}

static bool take(void *state, size_t post, const void *answer, size_t size, struct error *error)
{
    struct run *run = state;
    struct duty *duty = &run->duties[post];
    bool has_missed = size == 1;

    if (!run->is_surveyed) {
        run->may_find_survey = false;
        return has_missed || take_survey(run, answer, size, error);
    }
    if (duty->is_made && !has_missed)
        pass_panel(run, duty);
    else
        duty->is_made = !has_missed;
    return true;
}

static double progress(const void *state)
{
    const struct run *run = state;

    return MIN(run->done / (double)MAX(run->band_count, 1), 1);
}

static bool is_one_errand(const struct procedure *procedure, const struct device_info *device)
{
    const struct sparse_product *product = procedure->detail;
    struct cutting cutting = cutting_for(procedure, device);

    return product->rows > 0 && product->count > 0 && cutting.band_count == 1 &&
           cutting.panel_columns == product->count;
}

const struct director spmv_director = {
    sparse_product_check, cutting_demand, start, next, take, progress, end, is_one_errand,
};
