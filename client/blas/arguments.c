#include "client/blas/arguments.h"

#include "proto/macros.h"

#include <string.h>

#define ROTM_PARAMS 5
#define ROTM_IDENTITY (-2)
#define ELEMENT_LIMIT 0x1p58 /* no memory is as large, and bytes cannot overflow below it */

static double part(const struct blas_arguments *given, const void *parts, int index)
{
    return type_is_double(given->dtype) ? ((const double *)parts)[index]
                                        : ((const float *)parts)[index];
}

static double complex value_of(const struct blas_arguments *given, struct number number)
{
    bool has_two_parts = type_is_complex(given->dtype) && !number.is_real;

    return __builtin_complex(part(given, number.address, 0),
                             has_two_parts ? part(given, number.address, 1) : 0);
}

static bool equals(const struct blas_arguments *given, struct number number, double value)
{
    return number.address && value_of(given, number) == value;
}

static bool ignores_inputs(const struct blas_arguments *given)
{
    return equals(given, given->alpha, 0);
}

static int64_t extent(const struct blas_arguments *given, const struct role *role, int dimension)
{
    const char flips[] = {[FLIP_NEVER] = 'N',
                          [FLIP_TRANS] = given->trans,
                          [FLIP_TRANSA] = given->transa,
                          [FLIP_TRANSB] = given->transb};

    switch (role->shape[dimension ^ (flips[role->flip] != 'N')]) {
    case 'm':
        return given->m;
    case 'n':
        return given->n;
    case 'k':
        return given->k;
    default:
        return given->side == 'L' ? given->m : given->n;
    }
}

/* Sets the block's memory, and returns its leading dimension or increment. */
static int64_t locate(const struct blas_arguments *given, struct block *block)
{
    const struct {
        void *memory;
        int64_t spacing;
    } arrays[] = {{given->a, given->lda},
                  {given->b, given->ldb},
                  {given->c, given->ldc},
                  {given->x, given->incx},
                  {given->y, given->incy}};
    const char *names = "abcxy";
    size_t index = strchr(names, block->name[0]) - names;

    block->memory = arrays[index].memory;
    return arrays[index].spacing;
}

static void keep_triangle(struct block *block, bool is_upper)
{
    block->is_upper = is_upper;
    if (is_upper)
        block->end = block->end_slope = 1;
    else
        block->first_slope = 1;
}

/* Each of these turns a whole column-major matrix into its layout, and tells if that is valid. */

static bool shape_vector(struct block *block, int64_t increment)
{
    block->is_vector = true;
    block->columns = 1;
    block->step = increment;
    block->origin = increment < 0 ? (1 - block->rows) * increment : 0;
    return increment != 0;
}

static bool shape_matrix(struct block *block, bool is_row_major)
{
    int64_t rows = block->rows;

    if (is_row_major) {
        block->is_transposed = true;
        block->rows = block->end = block->columns;
        block->columns = rows;
    }
    return block->lead >= MAX(block->rows, 1);
}

/* Row r of column j of the band is the matrix's element (r + j - above, j). */
static bool shape_band(struct block *block, bool is_row_major, int64_t below, int64_t above)
{
    block->first = above;
    block->end = above + block->rows;
    block->first_slope = block->end_slope = -1;
    block->rows = below + above + 1;
    if (is_row_major) {
        block->step = block->lead - 1;
        block->origin = below - above * block->step;
    }
    return block->lead >= block->rows;
}

static bool describe(const struct blas_arguments *given, const struct role *role,
                     struct block *block)
{
    bool is_row_major = given->order == 'R', is_upper = given->uplo == 'U';

    *block = (struct block){.name = role->name,
                            .dtype = given->dtype,
                            .is_read = role->use == USE_UPDATE ||
                                       (role->use == USE_READ && !ignores_inputs(given)) ||
                                       (role->use == USE_SCALED && !equals(given, given->beta, 0)),
                            .is_written = role->use != USE_READ,
                            .rows = extent(given, role, 0),
                            .columns = extent(given, role, 1),
                            .step = 1};
    block->end = block->rows;
    block->lead = locate(given, block);

    switch (role->layout) {
    case LAYOUT_VECTOR:
        return shape_vector(block, block->lead) || routines[given->routine].level == 1;
    case LAYOUT_MATRIX:
        return shape_matrix(block, is_row_major);
    case LAYOUT_BAND:
        return shape_band(block, is_row_major, given->kl, given->ku);
    case LAYOUT_HALF_BAND:
        return shape_band(block, is_row_major, is_upper ? 0 : given->k, is_upper ? given->k : 0);
    case LAYOUT_TRIANGLE: {
        bool is_valid = shape_matrix(block, is_row_major);

        keep_triangle(block, is_upper != is_row_major);
        return is_valid;
    }
    default:
        block->packing = is_row_major ? PACKING_ROWS : PACKING_COLUMNS;
        keep_triangle(block, is_upper);
        return true;
    }
}

static bool has_valid_options(const struct blas_arguments *given)
{
    const char letters[] = {given->order,  given->side,   given->uplo, given->trans,
                            given->transa, given->transb, given->diag};
    const int64_t sizes[] = {given->m, given->n, given->k, given->kl, given->ku};
    char allowed = routines[given->routine].complex_trans;

    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (sizes[i] < 0 || (double)sizes[i] > ELEMENT_LIMIT)
            return false;
    if (allowed && type_is_complex(given->dtype) && given->trans != 'N' && given->trans != allowed)
        return false;
    return !memchr(letters, LETTER_INVALID, sizeof letters);
}

/* Whether the call only adds nothing to its output. */
static bool adds_nothing(const struct blas_arguments *given, const struct blocks *blocks)
{
    if (given->beta.address)
        return equals(given, given->beta, 1) &&
               (ignores_inputs(given) || block_count(&blocks->items[0]) == 0);

    /* Without beta, alpha scales either the one array that is written or else the inputs. */
    return ignores_inputs(given) && blocks->count > 1 && routines[given->routine].level < 3;
}

static bool returns_at_once(const struct blas_arguments *given, const struct blocks *blocks)
{
    const struct routine *routine = &routines[given->routine];

    for (int i = 0; i < blocks->count; i++) {
        const struct block *block = &blocks->items[i];

        if (block_count(block) == 0 && (block->is_written || routine->level < 3))
            return true;
    }
    if (routine->needs_positive_increment && given->incx <= 0)
        return true;
    if (given->param && part(given, given->param, 0) == ROTM_IDENTITY)
        return true;
    return adds_nothing(given, blocks);
}

enum verdict arguments_describe(const struct blas_arguments *given, struct blocks *blocks)
{
    const struct routine *routine = &routines[given->routine];
    bool is_sequential = false;

    if (!routine->op || (routine->level == 1 && given->n <= 0))
        return VERDICT_TOO_SMALL;
    if (!has_valid_options(given))
        return VERDICT_INVALID;
    for (blocks->count = 0; blocks->count < ROUTINE_ARRAYS && routine->roles[blocks->count].name;
         blocks->count++) {
        struct block *block = &blocks->items[blocks->count];

        if (!describe(given, &routine->roles[blocks->count], block) ||
            (double)block->rows * (double)block->columns > ELEMENT_LIMIT)
            return VERDICT_INVALID;
        is_sequential |= block->is_written && block->step == 0 && block->rows > 1;
    }
    if (returns_at_once(given, blocks))
        return VERDICT_TOO_SMALL;
    return is_sequential ? VERDICT_SEQUENTIAL : VERDICT_OFFLOADED;
}

/* Jobs */

static void add_letter(struct hcd_job *job, const char *name, char letter)
{
    if (letter)
        hcd_job_text(job, name, (char[]){letter, '\0'});
}

static void add_trans(struct hcd_job *job, const struct blas_arguments *given, const char *name,
                      char letter)
{
    add_letter(job, name, (char)(letter == 'C' && !type_is_complex(given->dtype) ? 'T' : letter));
}

static void add_number(struct hcd_job *job, const struct blas_arguments *given, const char *name,
                       struct number number)
{
    if (!number.address)
        return;

    double complex value = value_of(given, number);
    if (cimag(value) == 0)
        hcd_job_number(job, name, creal(value));
    else
        hcd_job_complex(job, name, creal(value), cimag(value));
}

static void add_param(struct hcd_job *job, const struct blas_arguments *given)
{
    double values[ROTM_PARAMS];

    for (int i = 0; i < ROTM_PARAMS; i++)
        values[i] = part(given, given->param, i);
    hcd_job_numbers(job, "param", values, ROTM_PARAMS);
}

struct hcd_job *arguments_job(const struct blas_arguments *given, const char *precision)
{
    const struct routine *routine = &routines[given->routine];
    struct hcd_job *job = hcd_job_new(routine->op);

    add_letter(job, "side", given->side);
    add_letter(job, "uplo", given->uplo);
    add_letter(job, "diag", given->diag);
    add_trans(job, given, "trans", given->trans);
    add_trans(job, given, "transa", given->transa);
    add_trans(job, given, "transb", given->transb);
    add_number(job, given, "alpha", given->alpha);
    add_number(job, given, "beta", given->beta);
    add_number(job, given, "sb", given->sb);
    add_number(job, given, "c", given->cosine);
    add_number(job, given, "s", given->sine);
    if (given->param)
        add_param(job, given);
    if (routine->roles[0].layout == LAYOUT_BAND) {
        hcd_job_integer(job, "kl", given->kl);
        hcd_job_integer(job, "ku", given->ku);
    }
    if (routine->roles[0].layout == LAYOUT_HALF_BAND)
        hcd_job_integer(job, "k", given->k);
    if (routine->level == 3 && precision)
        hcd_job_text(job, "precision", precision);
    return job;
}
