#include "client/formats/mtx.h"

#include "client/formats/census.h"
#include "client/formats/decimal.h"
#include "client/formats/element.h"
#include "client/formats/walk.h"

#include <inttypes.h>

struct survey_sink {
    struct mtx_sink sink;
    struct census census;
};

struct dense_sink {
    struct mtx_sink sink;
    const struct view *view;
    void *memory;
    bool exact; /* whether a sum may not be rounded */
};

static bool survey_add(struct mtx_sink *sink, int64_t row, int64_t column,
                       long double complex value, struct error *error)
{
    struct census *census = &CONTAINER_OF(sink, struct survey_sink, sink)->census;

    (void)row;
    (void)column;
    census_add(census, creall(value));
    return census_is_exact(census) ||
           error_set(error, ERROR_BAD_FILE,
                     "none of float64, int64 and uint64 holds all the integers up to here");
}

/* An integer file takes a reading of its own to tell whether float64 keeps its digits. */
static bool choose_dtype(struct input *input, const struct mtx_header *header, enum dtype *dtype,
                         struct error *error)
{
    struct survey_sink survey = {.sink = {.dtype = DTYPE_INT64, .add = survey_add}};

    if (input->request->dtype) {
        *dtype = *input->request->dtype;
        return true;
    }
    if (header->field != MTX_INTEGER) {
        *dtype = header->field == MTX_COMPLEX ? DTYPE_COMPLEX128 : DTYPE_FLOAT64;
        return true;
    }
    if (!input_mark(input, error) || !mtx_parse_entries(input, header, &survey.sink, error))
        return false;
    *dtype = census_dtype(&survey.census);
    return input_rewind(input, 1, error);
}

static bool add_duplicate(struct dense_sink *dense, int64_t index, long double complex previous,
                          long double complex value, struct error *error)
{
    enum dtype dtype = dense->view->dtype;
    long double complex sum = previous + value;

    /* A sum in long double would be rounded twice on its way to a double. */
    if (dtype_is_double(dtype) && !dense->exact)
        sum = (double complex)previous + (double complex)value;
    if (!element_set(dtype, dense->memory, index, sum, error))
        return error_context(error, "summing duplicate entries");
    if (dense->exact && element_get(dtype, dense->memory, index) != sum)
        return error_set(error, ERROR_BAD_FILE,
                         "duplicate entries sum to %.0Lf, which %s would round", creall(sum),
                         dtype_name(dtype));
    return true;
}

static bool dense_add(struct mtx_sink *sink, int64_t row, int64_t column, long double complex value,
                      struct error *error)
{
    struct dense_sink *dense = CONTAINER_OF(sink, struct dense_sink, sink);
    int64_t index = row * dense->view->strides[0] + column * dense->view->strides[1];
    long double complex previous = element_get(sink->dtype, dense->memory, index);

    /* Storing the first value, rather than adding it to zero, keeps -0. */
    if (previous == 0)
        return element_set(sink->dtype, dense->memory, index, value, error);
    return add_duplicate(dense, index, previous, value, error);
}

bool mtx_read(struct input *input, struct view *view, struct error *error)
{
    struct mtx_header header;
    struct dense_sink dense = {.sink.add = dense_add, .view = view};

    if (!mtx_parse_header(input, &header, error) ||
        !choose_dtype(input, &header, &dense.sink.dtype, error))
        return false;
    if (header.layout == MTX_COORDINATE && input->request->sparse) {
        *view = (struct view){dense.sink.dtype, .rank = ARRAY_FILE_SPARSE};
        return mtx_read_sparse(input, &header, dense.sink.dtype, error);
    }

    const int64_t shape[] = {header.rows, header.columns};
    if (!view_dense(view, dense.sink.dtype, 2, shape, ORDER_F, error))
        return input_fail(input, error, "%s", error->message);
    dense.exact = header.field == MTX_INTEGER && !input->request->dtype;
    return input_allocate(input, view, &dense.memory, error) &&
           mtx_parse_entries(input, &header, &dense.sink, error);
}

const char *mtx_field_name(const struct view *view, const void *memory)
{
    if (dtype_is_complex(view->dtype))
        return "complex";
    if (dtype_kind(view->dtype) == KIND_FLOAT)
        return "real";

    /* SciPy's extension, which other readers lack, is used only where SciPy needs it. */
    if (view->dtype == DTYPE_UINT64)
        for (struct walk walk = walk_start(view, ORDER_F); walk.remaining > 0; walk_step(&walk))
            if (creall(element_get(view->dtype, memory, walk.offset)) > INT64_MAX)
                return "unsigned-integer";
    return "integer";
}

void mtx_write_value(FILE *stream, enum dtype dtype, const void *memory, int64_t index)
{
    if (dtype_is_complex(dtype)) {
        long double complex value = element_get(dtype, memory, index);
        fputs(decimal_text((double)creall(value), dtype).text, stream);
        putc(' ', stream);
        fputs(decimal_text((double)cimagl(value), dtype).text, stream);
    } else {
        fputs(element_text(dtype, memory, index).text, stream);
    }
    putc('\n', stream);
}

void mtx_write(struct output *output, const struct view *view, const void *memory)
{
    fprintf(output->stream, "%%%%MatrixMarket matrix array %s general\n%" PRId64 " %" PRId64 "\n",
            mtx_field_name(view, memory), view->shape[0], view->shape[1]);
    for (struct walk walk = walk_start(view, ORDER_F); output_goes_on(output, walk.remaining);
         walk_step(&walk))
        mtx_write_value(output->stream, view->dtype, memory, walk.offset);
}
