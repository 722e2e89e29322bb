/* The engine of spmv and spmm. proto/ops/spmv.h has its steps. */
#include "kernels/sparse/spmv_kernel.h"
#include "kernels/sparse/turn.h"

#include <stdlib.h>

struct state {
    struct sparse_matrix *streamed; /* the current band */
    struct csr transposed;          /* which all bands come from, so it is made only once */
};

struct survey_key {
    struct csr_key source;
    int64_t is_transposed, band_count;
};

static bool answer(struct engine_call *call, const void *bytes, size_t size, struct error *error)
{
    return msgpack_sbuffer_write(&call->answer, bytes, size) == 0 || error_no_memory(error);
}

static bool answer_missing(struct engine_call *call, struct error *error)
{
    return answer(call, "", 1, error);
}

/* Where each band ends. The caller frees them. */
static uint32_t *cut_bands(const struct csr_source *source, const struct spmv_brief *brief,
                           struct error *error)
{
    int64_t rows = brief->form.is_transposed ? source->columns : source->rows;
    uint64_t *weights = csr_survey(source, brief->form.is_transposed, error);
    uint64_t count = (uint64_t)brief->band_count;

    if (!weights)
        return NULL;
    for (int64_t row = 0; row <= rows; row++)
        weights[row] += SPMV_ROW_WEIGHT * (uint64_t)row;

    uint32_t *ends = calloc(count, sizeof *ends);
    if (!ends)
        error_no_memory(error);
    for (uint64_t band = 0; ends && band < count; band++)
        ends[band] = (uint32_t)starts_search(weights, rows, weights[rows] * (band + 1) / count);
    free(weights);
    return ends;
}

static bool survey(struct engine_call *call, const struct csr_source *source, struct error *error)
{
    const struct spmv_brief *brief = call->brief;
    struct survey_key key = {csr_key(source), brief->form.is_transposed, brief->band_count};
    const uint32_t *ends = shelf_take(call->stay, &key, sizeof key);

    if (!ends && !call->is_aside)
        return answer_missing(call, error);
    if (!ends) {
        struct goods goods = {.data = cut_bands(source, brief, error), .free = free};

        ends = goods.data ? shelf_put(call->stay, &key, sizeof key, &goods, error) : NULL;
    }
    return ends && answer(call, ends, (size_t)brief->band_count * sizeof *ends, error);
}

static struct sparse_matrix *make_band(struct engine_call *call, const struct csr_source *source,
                                       const struct matrix_form *form, struct error *error)
{
    struct state *state = call->stay->state;
    struct csr plain = {0}, *csr = form->is_transposed ? &state->transposed : &plain;
    int64_t first_row = 0;

    if (!csr->starts && !csr_read_form(csr, &first_row, source, form, error))
        return NULL;

    struct sparse_matrix *band = sparse_matrix_make(call, csr, first_row, form, error);
    csr_free(&plain);
    return band;
}

static bool make(struct engine_call *call, const struct csr_source *source, struct error *error)
{
    const struct spmv_brief *brief = call->brief;
    const uint32_t *ends = (const uint32_t *)(brief + 1);
    struct stay *stay = call->stay;
    struct matrix_form form = brief->form;

    if (!stay->state && !(stay->state = calloc(1, sizeof(struct state))))
        return error_no_memory(error);

    struct state *state = stay->state;
    if (brief->is_streamed) {
        sparse_matrix_free(stay, state->streamed);
        return (state->streamed = make_band(call, source, &form, error));
    }
    for (int64_t i = 0; i < brief->band_count; form.first_row = ends[i++]) {
        form.row_count = ends[i] - form.first_row;
        if (stay->is_abandoned)
            return error_set(error, ERROR_CANCELLED, "the job was stopped");
        if (sparse_matrix_find(stay, source, &form))
            continue;

        struct sparse_matrix *band = make_band(call, source, &form, error);
        if (!band || !sparse_matrix_shelve(stay, source, &form, band, error))
            return false;
    }
    csr_free(&state->transposed);
    return true;
}

static bool multiply(struct engine_call *call, const struct csr_source *source, struct error *error)
{
    const struct spmv_brief *brief = call->brief;
    const struct state *state = call->stay->state;
    const struct spmv_kernels *kernels = spmv_kernel_find(call->stay, brief);
    const struct sparse_matrix *band =
        brief->is_streamed ? state->streamed : sparse_matrix_find(call->stay, source, &brief->form);

    if (!kernels || !band)
        return answer_missing(call, error);
    return spmv_kernel_launch(call->launch, kernels, brief, band, error);
}

static bool run(struct engine_call *call, struct error *error)
{
    const struct spmv_brief *brief = call->brief;
    struct csr_source source = {call->visits, brief->rows, brief->columns, "a"};
    struct turn turn;

    if (!call->is_aside)
        return (brief->step == SPMV_SURVEY ? survey : multiply)(call, &source, error);

    /* First, since a form has hubs only if their kernels build. */
    if (brief->step != SPMV_SURVEY && !spmv_kernel_make(call->stay, brief, error))
        return false;
    turn_take(&turn, &source);

    bool is_done = (brief->step == SPMV_SURVEY ? survey : make)(call, &source, error);
    turn_end(&turn);
    return is_done;
}

static void end(struct stay *stay)
{
    struct state *state = stay->state;

    sparse_matrix_free(stay, state->streamed);
    csr_free(&state->transposed);
    free(state);
}

const struct engine spmv_engine = {run, end};
