#include "kernels/user/signature.h"

#include "kernels/user/mmu.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct declaration {
    cl_kernel_arg_address_qualifier space;
    char name[64], type[64];
};

static bool read_declaration(cl_kernel kernel, cl_uint index, struct declaration *declared)
{
    *declared = (struct declaration){0};
    clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_NAME, sizeof declared->name - 1, declared->name,
                       NULL);
    clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_TYPE_NAME, sizeof declared->type - 1,
                       declared->type, NULL);
    return clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER,
                              sizeof declared->space, &declared->space, NULL) == CL_SUCCESS;
}

/* The element type and the number of a built-in scalar or vector. Signs make no difference. */
static bool parse_type(const char *name, enum dtype *dtype, size_t *lanes)
{
    static const struct {
        const char *name;
        enum dtype dtype;
    } types[] = {{"char", DTYPE_INT8},     {"short", DTYPE_INT16},  {"int", DTYPE_INT32},
                 {"long", DTYPE_INT64},    {"half", DTYPE_FLOAT16}, {"float", DTYPE_FLOAT32},
                 {"double", DTYPE_FLOAT64}};
    size_t length = strcspn(name += name[0] == 'u', "0123456789*");
    char *end;

    *lanes = strtoul(name + length, &end, 10);
    *lanes = *lanes == 3 ? 4 : MAX(*lanes, 1);
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        *dtype = types[i].dtype;
        if (text_equals(name, length, types[i].name))
            return true;
    }
    return false;
}

/* Bytes, on either side, stand for anything. */
static bool types_agree(const struct kernel_param *param, const char *type)
{
    enum dtype given = dtype_real(param->dtype);
    enum dtype declared;
    size_t lanes;

    if (!parse_type(type, &declared, &lanes))
        return true;
    if (param->kind == KERNEL_VALUE && param->size != lanes * dtype_size(declared))
        return false;
    if (given == DTYPE_UINT8 || declared == DTYPE_INT8)
        return true;
    return dtype_size(given) == dtype_size(declared) &&
           (dtype_is_half(given) ||
            (dtype_kind(given) == KIND_FLOAT) == (dtype_kind(declared) == KIND_FLOAT));
}

static bool check_param(const struct kernel_param *param, const struct declaration *declared,
                        struct error *error)
{
    static const char *const kinds[] = {
        [KERNEL_ARRAY] = "an array", [KERNEL_VALUE] = "a value", [KERNEL_LOCAL] = "local memory"};
    enum kernel_param_kind wanted = declared->space == CL_KERNEL_ARG_ADDRESS_PRIVATE ? KERNEL_VALUE
                                    : declared->space == CL_KERNEL_ARG_ADDRESS_LOCAL ? KERNEL_LOCAL
                                                                                     : KERNEL_ARRAY;

    if (param->kind != wanted)
        return error_set(error, ERROR_BAD_ARGUMENT, "the kernel's %s %s needs %s, not %s",
                         declared->type, declared->name, kinds[wanted], kinds[param->kind]);
    if (param->kind != KERNEL_LOCAL && !types_agree(param, declared->type))
        return error_set(error, ERROR_BAD_TYPE, "the kernel's %s %s is given %" PRIu64 " of %s",
                         declared->type, declared->name, param->size / dtype_size(param->dtype),
                         dtype_name(param->dtype));
    return true;
}

static bool check_count(cl_kernel kernel, const struct kernel_brief *brief, cl_uint *first,
                        struct error *error)
{
    struct declaration declared;
    cl_uint count;

    if (!opencl_check(clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL),
                      "counting the kernel's parameters", error))
        return false;

    bool is_shared = count == brief->param_count + MMU_ARGUMENTS ||
                     (count > 0 && read_declaration(kernel, 0, &declared) &&
                      strcmp(declared.name, "hcd_record") == 0);
    *first = is_shared && count >= MMU_ARGUMENTS ? MMU_ARGUMENTS : 0;
    if (count - *first != brief->param_count)
        return error_set(error, ERROR_BAD_ARGUMENT, "%s has %u parameters, but params has %zu",
                         brief->entry, count - *first, brief->param_count);
    if (is_shared && (mmu_array_count(brief) == 0 || mmu_array_count(brief) > MMU_ARRAYS))
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "a kernel that follows pointers needs 1 to %d arrays with an address, "
                         "not %zu",
                         MMU_ARRAYS, mmu_array_count(brief));
    return true;
}

/* Some drivers end the process for too much local memory. */
static bool check_resources(const struct device *device, cl_kernel kernel,
                            const struct kernel_brief *brief, struct error *error)
{
    uint64_t local_bytes = 0;
    size_t group = 1, most = SIZE_MAX;

    for (size_t i = 0; i < brief->param_count; i++)
        if (brief->params[i].kind == KERNEL_LOCAL)
            local_bytes += MIN(brief->params[i].size, LIMIT_ARRAY_BYTES);
    if (local_bytes > device->info.local_memory_bytes)
        return error_set(error, ERROR_TOO_LARGE,
                         "%s has %" PRIu64 " bytes of local memory, not %" PRIu64, device->info.id,
                         device->info.local_memory_bytes, local_bytes);
    for (int i = 0; i < brief->rank; i++)
        group *= brief->local[i];
    clGetKernelWorkGroupInfo(kernel, device->id, CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most,
                             NULL);
    return group <= most || error_set(error, ERROR_TOO_LARGE,
                                      "%s runs %s in groups of at most %zu work-items, not %zu",
                                      device->info.id, brief->entry, most, group);
}

bool signature_check(const struct device *device, cl_kernel kernel,
                     const struct kernel_brief *brief, cl_uint *first, struct error *error)
{
    if (!check_count(kernel, brief, first, error))
        return false;
    for (cl_uint i = 0; i < brief->param_count; i++) {
        struct declaration declared;

        if (read_declaration(kernel, *first + i, &declared) &&
            !check_param(&brief->params[i], &declared, error))
            return error_context(error, "params.%u", i);
    }
    return check_resources(device, kernel, brief, error);
}
