/* The framework goes first, so that the user's macros cannot reach it. */
#include "kernels/mapreduce/assembly.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

extern const char mapreduce_contract_cl[], mapreduce_bytes_cl[], mapreduce_text_cl[],
    mapreduce_fields_cl[], mapreduce_producer_cl[], mapreduce_functions_cl[], mapreduce_heap_cl[],
    mapreduce_own_table_cl[], mapreduce_common_table_cl[], mapreduce_emitter_cl[],
    mapreduce_map_cl[], mapreduce_sort_cl[], mapreduce_reduce_cl[];

/* Oclgrind lacks an intrinsic that is left behind by inlining a function that returns a struct. */
static bool can_inline(const struct session *session)
{
    return strcmp(session->call->stay->device->info.platform, "Oclgrind") != 0;
}

static void write_constants(FILE *text, const struct session *session)
{
    const struct mapreduce_setup *setup = session->setup;
    const struct mapreduce_program *program = &setup->program;
    const struct {
        const char *name;
        uint64_t value;
    } constants[] = {
        {"IS_CPU", session->form.is_cpu},
        {"IS_NVIDIA", session->call->stay->device->nvidia_capability > 0},
        {"CAN_INLINE", can_inline(session)},
        {"LANES", session->form.lanes},
        {"LOCAL_CELLS", session->form.local_cells},
        {"HAS_TABLE", session->form.has_table},
        {"READS_LINES", program->input == INPUT_LINES},
        {"READS_WORDS", program->input == INPUT_WORDS},
        {"READS_ROWS", program->input == INPUT_ROWS},
        {"DELIMITER", program->delimiter},
        {"COLUMNS", (uint64_t)setup->columns},
        {"UNIT_BYTES", setup->unit_bytes},
        {"WANTS_NUMBERS", program->wants_numbers},
        {"SCRATCH_BYTES", (uint64_t)program->scratch_bytes},
        {"KEY_BYTES", setup->key.bytes},
        {"KEY_IS_FLOAT", dtype_kind(setup->key.dtype) == KIND_FLOAT},
        {"VALUE_BYTES", setup->value.bytes},
        {"HAS_COMBINE", program->has_combine},
        {"COMBINE_ADDS", program->combine_adds},
        {"HAS_REDUCE", program->has_reduce},
        {"HAS_COMPARE", program->has_compare},
        {"HAS_ITERATE", program->has_iterate},
        {"DESCENDS", program->order == KEYS_DESCENDING},
        {"IS_DISTINCT", program->is_distinct},
    };

    for (size_t i = 0; i < COUNT_OF(constants); i++)
        fprintf(text, "#define HCD_%s %llu\n", constants[i].name,
                (unsigned long long)constants[i].value);
}

static void write_field(FILE *text, const char *name, struct mapreduce_field field)
{
    const char *scalar = mapreduce_scalar_name(field.dtype);

    if (field.length > 0)
        fprintf(text, "typedef struct { %s at[%u]; } %s;\n", scalar, field.length, name);
    else
        fprintf(text, "typedef %s %s;\n", field.bytes > 0 ? scalar : "hcd_bytes", name);
    fprintf(text, "HCD_%s_FIELD(%s, %s)\n", field.bytes > 0 ? "FIXED" : "VARYING", name, scalar);
}

static void write_types(FILE *text, const struct mapreduce_setup *setup)
{
    struct mapreduce_field value = setup->value, result = setup->result;

    fprintf(text, "typedef %s hcd_element;\ntypedef %s hcd_key_element;\n",
            mapreduce_scalar_name(setup->element), mapreduce_scalar_name(setup->key.dtype));
    write_field(text, "hcd_key", setup->key);
    write_field(text, "hcd_value", value);
    if (value.length > 0 && result.length == value.length && result.dtype == value.dtype)
        fprintf(text, "typedef hcd_value hcd_result;\nHCD_FIXED_FIELD(hcd_result, %s)\n",
                mapreduce_scalar_name(result.dtype));
    else
        write_field(text, "hcd_result", result);
}

static void write_params(FILE *text, const struct mapreduce_program *program)
{
    for (int i = 0; i < program->param_count; i++) {
        const struct mapreduce_param *param = &program->params[i];
        const char *scalar = mapreduce_scalar_name(param->type.dtype);
        const char *kind = param->type.is_bytes   ? "BYTES"
                           : param->type.is_array ? "ARRAY"
                                                  : "NUMBER";

        fprintf(text, "HCD_%s_PARAM(%s, %s, %d)\n", kind, param->name, scalar, i);
        if (param->is_state)
            fprintf(text, "HCD_STATE(%s, %s, %d)\n", param->name, scalar, i);
    }
}

static void write_framework(FILE *text, const struct session *session)
{
    const struct mapreduce_program *program = &session->setup->program;

    write_constants(text, session);
    fputs(mapreduce_contract_cl, text);
    fputs(mapreduce_bytes_cl, text);
    fputs(mapreduce_text_cl, text);
    fputs(mapreduce_fields_cl, text);
    write_types(text, session->setup);
    fputs(mapreduce_producer_cl, text);
    fputs(mapreduce_functions_cl, text);
    if (session->form.has_table) {
        fputs(mapreduce_heap_cl, text);
        fputs(session->form.is_table_common ? mapreduce_common_table_cl : mapreduce_own_table_cl,
              text);
    }
    fputs(mapreduce_emitter_cl, text);
    write_params(text, program);
    fputs(mapreduce_map_cl, text);
    if (program->order != KEYS_UNSORTED)
        fputs(mapreduce_sort_cl, text);
    fputs(mapreduce_reduce_cl, text);

    fputs("#line 1 \"", text);
    for (const char *c = program->file; *c; c++)
        fprintf(text, strchr("\"\\?", *c) ? "\\%c" : "%c", *c);
    fputs("\"\n", text);
}

bool assembly_build(struct session *session, struct error *error)
{
    const char *source = (const char *)(session->setup + 1);
    char *framework = NULL;
    size_t size;
    FILE *text = open_memstream(&framework, &size);

    if (!text)
        return error_no_memory(error);
    write_framework(text, session);
    if (fclose(text) != 0) {
        free(framework);
        return error_no_memory(error);
    }

    const char *sources[] = {framework,
                             source + (strncmp(source, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0)};
    session->program =
        engine_build(session->call, sources, COUNT_OF(sources),
                     can_inline(session) ? "-cl-std=CL1.2" : "-cl-std=CL1.2 -fno-inline", error);
    free(framework);
    return session->program;
}
