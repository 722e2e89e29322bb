/* The checks of operations: what they refuse and why, and the normal forms that they make. */
#include "proto/op.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* "f3x4": a BLAS letter for the type, with f for s and h for float16, then a shape in C order. */
static struct view parse_view(const char *text)
{
    static const enum dtype dtypes[] = {['f'] = DTYPE_FLOAT32,
                                        ['d'] = DTYPE_FLOAT64,
                                        ['c'] = DTYPE_COMPLEX64,
                                        ['h'] = DTYPE_FLOAT16,
                                        ['i'] = DTYPE_INT32};
    int64_t shape[LIMIT_RANK];
    int rank = 0;
    struct error error;
    struct view view;

    for (char *end = (char *)text; *end;)
        shape[rank++] = strtoll(end + 1, &end, 10);
    assert_true(view_dense(&view, dtypes[(int)text[0]], rank, shape, ORDER_C, &error));
    return view;
}

/* A word, an integer, or integers with commas between. */
static msgpack_object parse_value(char *text, msgpack_object *items)
{
    uint32_t count = 0;

    if (text[0] >= 'A')
        return (msgpack_object){MSGPACK_OBJECT_STR, {.str = {(uint32_t)strlen(text), text}}};
    for (char *item; (item = strsep(&text, ","));) {
        int64_t number = strtoll(item, NULL, 10);

        items[count++] = (msgpack_object){number < 0 ? MSGPACK_OBJECT_NEGATIVE_INTEGER
                                                     : MSGPACK_OBJECT_POSITIVE_INTEGER,
                                          {.i64 = number}};
    }
    return count == 1 ? items[0]
                      : (msgpack_object){MSGPACK_OBJECT_ARRAY, {.array = {count, items}}};
}

/* Checks a call written as "gemv a=f3x4 x=f4 trans=N". */
static bool try_call(const char *line, struct call *call, struct error *error)
{
    char words[128] = "";
    char *rest = words;
    enum op_id id;

    text_append(words, sizeof words, "%s", line);
    char *name = strsep(&rest, " ");
    if (!op_find(name, strlen(name), &id, error))
        return false;
    call_init(call, id);
    while ((name = strsep(&rest, "="))) {
        char *text = strsep(&rest, " ");
        int operand = op_operand_index(op_get(id), name, strlen(name));
        msgpack_object items[8];

        if (operand >= 0) {
            call->operands[operand] = (struct operand){parse_view(text), .array = operand + 1};
            continue;
        }

        const struct param_spec *param = op_param(op_get(id), name, strlen(name), error);
        msgpack_object value = parse_value(text, items);
        if (!param || !call_set_param(call, param, &value, error))
            return false;
    }
    return call_check(call, error);
}

static struct call checked(const char *line)
{
    struct error error;
    struct call call;

    if (!try_call(line, &call, &error))
        fail_msg("%s: %s", line, error.message);
    return call;
}

static void refusals_name_the_cause(void **state)
{
    static const struct {
        const char *call;
        enum error_code code;
        const char *words;
    } cases[] = {
        {"sgemm", ERROR_UNKNOWN_OP, "trsm, gemm_batched"},
        {"axpy x=f3", ERROR_BAD_ARGUMENT, "\"y\" is missing"},
        {"axpy x=f3 y=f4", ERROR_BAD_SHAPE, "y has length 4, but x calls for 3"},
        {"axpy x=f3 y=d3", ERROR_BAD_TYPE, "x is float32 but y is float64"},
        {"axpy x=f3 y=f3 alpha=1,1", ERROR_BAD_TYPE, "alpha is complex"},
        {"scal x=f2x2", ERROR_BAD_SHAPE, "x must be a vector"},
        {"scal x=i2", ERROR_BAD_TYPE, "x is int32"},
        {"dot x=c3 y=c3", ERROR_BAD_TYPE, "dotu or dotc"},
        {"nrm2 x=f3 value=f8", ERROR_BAD_ARGUMENT, "no argument \"value\""},
        {"dsdot x=d3 y=d3", ERROR_BAD_TYPE, "the types are float32"},
        {"rot x=f3 y=f3 c=1", ERROR_BAD_ARGUMENT, "\"s\" is required"},
        {"rotm x=f3 y=f3 param=1,2", ERROR_BAD_ARGUMENT, "a list of 5"},
        {"rotm x=f3 y=f3 param=2,0,0,0,0", ERROR_BAD_ARGUMENT, "flag of -2, -1, 0 or 1, not 2"},
        {"gemv a=f3x4 x=f4 trans=T", ERROR_BAD_SHAPE, "x has length 4, but a calls for 3"},
        {"gemv a=f3x4 x=f4 beta=1", ERROR_BAD_ARGUMENT, "\"y\" is needed"},
        {"gbmv a=f3x4 x=f4 kl=1", ERROR_BAD_ARGUMENT, "\"ku\" is required"},
        {"gbmv a=f3x4 x=f4 kl=-1", ERROR_BAD_ARGUMENT, "kl must be from 0"},
        {"gbmv a=f3x4 x=f4 kl=1 ku=2", ERROR_BAD_SHAPE, "4 rows"},
        {"gbmv a=f3x4 x=f4 y=f5 kl=1 ku=1 m=6", ERROR_BAD_SHAPE, "the result has shape 6"},
        {"symv a=f3x3 x=f3", ERROR_BAD_ARGUMENT, "\"uplo\" is required"},
        {"trsv a=f3x4 x=f3 uplo=U", ERROR_BAD_SHAPE, "a must be square"},
        {"spmv ap=f7 x=f3 uplo=U", ERROR_BAD_SHAPE, "ap has length 7"},
        {"her x=c3 a=c3x3 uplo=U alpha=1,1", ERROR_BAD_TYPE, "alpha must be real"},
        {"her2k a=c3x2 b=c3x2 c=c3x3 uplo=U beta=1,1", ERROR_BAD_TYPE, "beta must be real"},
        {"herk a=c3x2 uplo=U trans=T", ERROR_BAD_ARGUMENT, "N or C"},
        {"syrk a=c3x2 uplo=U trans=C", ERROR_BAD_ARGUMENT, "N or T"},
        {"syr2k a=f3x2 b=f2x3 uplo=U", ERROR_BAD_SHAPE, "their shapes must agree"},
        {"trsm a=f3x3 b=f3x4 uplo=U side=R", ERROR_BAD_SHAPE, "b must have 3 columns"},
        {"symm a=h3x3 b=h3x4 uplo=U", ERROR_BAD_TYPE, "a is float16"},
        {"gemm a=h3x3 b=h3x4 c=d3x4", ERROR_BAD_TYPE, "c is float64"},
        {"gemm_batched a=f2x3x3 b=f4x3x3", ERROR_BAD_SHAPE, "a batch of 2, but b is one of 4"},
        {"gemm_batched a=f3x3 b=f3x3", ERROR_BAD_SHAPE, "3 dimensions"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error = {0};
        struct call call;

        if (try_call(cases[i].call, &call, &error) || error.code != cases[i].code ||
            !strstr(error.message, cases[i].words))
            fail_msg("%s: \"%s\"", cases[i].call, error.message);
    }
}

static int64_t position(const struct call *call, int64_t i, int64_t j)
{
    struct layout layout = form_layout(&call->form, &call->operands[call_matrix(call)].view);

    assert_true(form_references(&call->form, i, j));
    return layout_at(&layout, i, j);
}

static void elements_lie_where_reference_blas_has_them(void **state)
{
    struct call band = checked("gbmv a=f5x6 x=f7 kl=1 ku=2 trans=T");
    struct call upper = checked("tpmv ap=f21 x=f6 uplo=U");
    struct call lower = checked("tpsv ap=f21 x=f6 uplo=L trans=T");

    (void)state;
    for (int64_t j = 0; j < 6; j++) {
        for (int64_t i = MAX(j - 2, 0); i <= j + 1; i++)
            assert_int_equal(position(&band, j, i), (2 + i - j) * 6 + j);
        for (int64_t i = 0; i <= j; i++) {
            assert_int_equal(position(&upper, i, j), i + j * (j + 1) / 2);
            assert_int_equal(position(&lower, i, j), j + i * (11 - i) / 2);
        }
    }
    assert_true(form_count(&band.form) == 21 && form_count(&lower.form) == 21);
}

static void side_and_trans_are_folded_away(void **state)
{
    struct call call = checked("trsm a=c3x3 b=c5x3 uplo=U side=R transa=C");

    (void)state;
    assert_true(call.form.is_upper && call.operands[GEMM_A].is_conjugated);
    assert_true(call.extents[0] == 3 && call.extents[1] == 5);
    assert_true(call.operands[GEMM_B].is_transposed && !call.operands[GEMM_B].is_conjugated);
    assert_int_equal(checked("hemv a=f3x3 x=f3x1 uplo=L").form.structure, STRUCTURE_SYMMETRIC);
    assert_int_equal(
        checked("gemm_batched a=f3x2 b=f7x3x4 transa=T").operands[GEMM_A].view.strides[0], 0);
}

static void only_what_counts_is_read(void **state)
{
    struct call call = checked("symm a=f3x3 b=f3x4 c=f3x4 uplo=U alpha=0");

    (void)state;
    assert_int_equal(view_count(&call.operands[GEMM_A].view), 0);
    assert_int_equal(view_count(&call.operands[GEMM_B].view), 0);
    assert_int_equal(call.operands[GEMM_C].access, ACCESS_WRITE);
    assert_true(checked("axpy x=f3 y=f3 alpha=0").is_idle);
    assert_false(checked("iamax x=f0").is_idle);
    assert_true(checked("syrk a=f3x2 uplo=U").params.fills_both);

    /* The other triangle must travel with it. */
    assert_int_equal(checked("syrk a=f3x2 c=f3x3 uplo=U").operands[1].access, ACCESS_UPDATE);
}

static void work_is_counted_past_32_bits(void **state)
{
    struct call gemm = checked("gemm a=f2048x2048 b=f2048x2048");
    struct call gemv = checked("gemv a=f65536x65536 x=f65536");

    (void)state;
    assert_true(call_work(&gemm) == 0x1p34 && call_work(&gemv) == 0x1p33);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refusals_name_the_cause),
        cmocka_unit_test(elements_lie_where_reference_blas_has_them),
        cmocka_unit_test(side_and_trans_are_folded_away),
        cmocka_unit_test(only_what_counts_is_read),
        cmocka_unit_test(work_is_counted_past_32_bits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
