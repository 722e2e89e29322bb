#include "tests/unit/kernel_rig.h"

#include "kernels/warm.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DEVICES 16
#define GUARD_ELEMENTS 64
#define FAR_ELEMENTS (INT64_C(1) << 31)
#define AMPLE_SCRATCH (UINT64_C(32) << 20)

/* Makes kernels choose small tiles: a simulator would spend minutes on a large one's padding. */
#define SIMULATOR_WORK_GROUP 16

/* The first of NVIDIA's whose tensor cores are used. It has no wgmma. */
#define OLDER_CAPABILITY 80

static const struct disguise {
    const char *name;
    cl_device_type type;
    int vector_floats;
} disguises[] = {
    {"with 512-bit vectors", CL_DEVICE_TYPE_CPU, 16},
    {"with 256-bit vectors", CL_DEVICE_TYPE_CPU, 8},
    {"with 128-bit vectors", CL_DEVICE_TYPE_CPU, 4},
    {"as a GPU", CL_DEVICE_TYPE_GPU, 1},
};

static void choose_types(struct rig *rig)
{
    static const enum dtype all[] = {DTYPE_FLOAT32, DTYPE_COMPLEX128, DTYPE_COMPLEX64,
                                     DTYPE_FLOAT64};
    int wanted = rig->scale == SCALE_SIMULATOR ? 2 : COUNT_OF(all);

    if (rig->scale == SCALE_CPU)
        wanted /= (rig->is_disguised ? 2 : 1) * (rig->is_full ? 1 : 2);
    for (size_t i = 0; i < COUNT_OF(all) && rig->type_count < wanted; i++)
        if (!dtype_is_double(all[i]) || rig->device->info.has_doubles)
            rig->types[rig->type_count++] = all[i];
}

static int run_group(struct rig rig, const char *manner, const struct CMUnitTest *tests,
                     size_t count)
{
    struct CMUnitTest *group = calloc(count, sizeof *group);
    int failures;

    if (!group)
        return 1;
    choose_types(&rig);
    for (size_t i = 0; i < count; i++) {
        group[i] = tests[i];
        group[i].initial_state = &rig;
    }
    printf("%s, %s\n", rig.device->info.name, manner);
    failures = _cmocka_run_group_tests(manner, group, count, NULL, NULL);
    launch_drop_scratch(rig.device);
    free(group);
    return failures;
}

static int run_device(struct device *device, const struct CMUnitTest *tests, size_t count)
{
    struct rig rig = {.device = device,
                      .scale = SCALE_GPU,
                      .is_full = getenv("HCD_TEST_FULL"),
                      .seed = {1, 2, 3}};
    int native_floats = device->info.vector_floats;
    int failures;

    if (device->type & CL_DEVICE_TYPE_CPU)
        rig.scale = device_is_cpu(device) ? SCALE_CPU : SCALE_SIMULATOR;
    if (rig.scale == SCALE_SIMULATOR)
        device->info.max_work_group = SIMULATOR_WORK_GROUP;
    failures = run_group(rig, "as it is", tests, count);

    rig.is_disguised = true;
    if (device->nvidia_capability > OLDER_CAPABILITY) {
        device->nvidia_capability = OLDER_CAPABILITY;
        failures += run_group(rig, "as an older card", tests, count);
    }
    for (size_t i = 0; i < COUNT_OF(disguises) && rig.scale == SCALE_CPU; i++) {
        device->type = disguises[i].type;
        device->info.vector_floats = disguises[i].vector_floats;
        if (device->type == CL_DEVICE_TYPE_GPU ||
            (rig.is_full && disguises[i].vector_floats != native_floats))
            failures += run_group(rig, disguises[i].name, tests, count);
    }
    return failures;
}

int rig_run(const struct CMUnitTest *tests, size_t count)
{
    struct device_info infos[MAX_DEVICES];
    size_t devices = device_list(infos, MAX_DEVICES);
    int failures = 0;

    if (devices == 0) {
        fprintf(stderr, "there is no OpenCL device to test on; install PoCL\n");
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < devices; i++) {
        struct error error;
        struct device *device = device_open(i, NULL, &error);

        if (!device) {
            fprintf(stderr, "%s\n", error.message);
            return EXIT_FAILURE;
        }
        failures += run_device(device, tests, count);
        device_close(device);
    }
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

int64_t rig_random(struct rig *rig, int64_t limit)
{
    return (int64_t)(erand48(rig->seed) * (double)limit);
}

double rig_real(struct rig *rig)
{
    return (erand48(rig->seed) - 0.5) * (2 - erand48(rig->seed) / 4);
}

void rig_launch(struct rig *rig, struct launch *launch)
{
    static const int64_t whole_job[LIMIT_AXES] = {0};
    const struct launcher *launcher = launcher_get(launch->call->op);
    struct error error;
    double seconds;

    launch->device = rig->device;
    if (!launch->job)
        launch->job = ++rig->job;
    if (!launch->origin)
        launch->origin = whole_job;
    if (!launch->scratch_bytes)
        launch->scratch_bytes = MIN(AMPLE_SCRATCH * (rig->scale == SCALE_GPU ? 8 : 1),
                                    rig->device->info.max_allocation);
    if (!launcher->prepare(rig->device, launch->call, &error) ||
        !launcher->enqueue(launch, &error) || !launch_finish(launch, &seconds, &error))
        fail_msg("%s", error.message);
}

struct sample sample_new(struct rig *rig, enum dtype dtype, int64_t rows, int64_t columns,
                         enum arrangement arrangement)
{
    int64_t gap = 1 + rig_random(rig, 7);
    const int64_t strides[ARRANGEMENTS][2] = {
        [BY_ROWS] = {columns, 1},
        [BY_COLUMNS] = {1, rows},
        [PADDED_ROWS] = {columns + gap, 1},
        [PADDED_COLUMNS] = {1, rows + gap},
        [STRIDED] = {2, 2 * rows + gap},
        [REVERSED] = {-columns - gap, -1},
        [REPEATED_ROW] = {0, 1},
    };
    const int64_t *stride = strides[arrangement];
    int64_t reach = MAX(rows - 1, 0) * stride[0] + MAX(columns - 1, 0) * stride[1];
    int64_t before = GUARD_ELEMENTS + (arrangement > BY_COLUMNS ? gap : 0);
    struct sample sample = {
        .view = {dtype, 2, before + MAX(-reach, 0), {rows, columns}, {stride[0], stride[1]}},
        .size = (size_t)(before + llabs(reach) + 1 + GUARD_ELEMENTS) * dtype_size(dtype),
    };

    sample.bytes = malloc(sample.size);
    assert_non_null(sample.bytes);
    for (size_t i = 0; i < sample.size; i += sizeof(uint32_t)) {
        uint32_t bits = (uint32_t)jrand48(rig->seed);

        memcpy(sample.bytes + i, &bits, MIN(sizeof bits, sample.size - i));
    }
    return sample;
}

void sample_free(struct sample *sample)
{
    if (sample->memory)
        clReleaseMemObject(sample->memory);
    free(sample->bytes);
}

bool sample_move_far(const struct rig *rig, struct sample *sample)
{
    const struct device_info *info = &rig->device->info;
    uint64_t start = FAR_ELEMENTS * dtype_size(sample->view.dtype);

    if (start + sample->size > MIN(info->max_allocation, info->memory_bytes / 4))
        return false;
    sample->start = start;
    sample->view.offset += FAR_ELEMENTS;
    return true;
}

size_t sample_place(const struct sample *sample, int64_t row, int64_t column)
{
    const struct view *view = &sample->view;
    int64_t index = view->offset + row * view->strides[0] + column * view->strides[1];

    return (size_t)index * dtype_size(view->dtype) - sample->start;
}

double complex complex_from(double re, double im)
{
    union {
        double parts[2];
        double complex whole;
    } number = {{re, im}};

    return number.whole;
}

/* A 16-bit type has a sign, a biased exponent and a fraction. */
#define NARROW_SIGN 0x8000

struct narrow {
    int fraction_bits, bias;
};

static struct narrow narrow_of(enum dtype dtype)
{
    return dtype == DTYPE_FLOAT16 ? (struct narrow){10, 15} : (struct narrow){7, 127};
}

static double narrow_decode(struct narrow type, uint16_t bits)
{
    int one = 1 << type.fraction_bits, exponent = bits % NARROW_SIGN / one;
    double size =
        ldexp(bits % one + (exponent ? one : 0), MAX(exponent, 1) - type.bias - type.fraction_bits);

    if (exponent > 2 * type.bias)
        size = bits % one ? NAN : INFINITY;
    return bits & NARROW_SIGN ? -size : size;
}

static uint16_t narrow_encode(struct narrow type, double value)
{
    int one = 1 << type.fraction_bits, infinity = (2 * type.bias + 1) * one;
    int sign = signbit(value) ? NARROW_SIGN : 0;

    if (!isfinite(value))
        return (uint16_t)(sign + infinity + (isnan(value) ? one / 2 : 0));

    int power = MAX(ilogb(value), 1 - type.bias);
    int units = (int)nearbyint(ldexp(fabs(value), type.fraction_bits - power));
    return (uint16_t)(sign + MIN((power + type.bias - 1) * one + units, infinity));
}

union stored {
    uint16_t narrow;
    float floats[2];
    double doubles[2];
};

double complex sample_get(const struct sample *sample, const unsigned char *bytes, int64_t row,
                          int64_t column)
{
    enum dtype dtype = sample->view.dtype;
    union stored stored = {.doubles = {0}};

    memcpy(&stored, bytes + sample_place(sample, row, column), dtype_size(dtype));
    if (dtype_is_half(dtype))
        return narrow_decode(narrow_of(dtype), stored.narrow);
    if (dtype_is_double(dtype))
        return complex_from(stored.doubles[0], stored.doubles[1]);
    return complex_from(stored.floats[0], stored.floats[1]);
}

void sample_set(struct sample *sample, int64_t row, int64_t column, double complex value)
{
    enum dtype dtype = sample->view.dtype;
    union stored stored = {.doubles = {creal(value), cimag(value)}};

    if (dtype_is_half(dtype))
        stored.narrow = narrow_encode(narrow_of(dtype), creal(value));
    else if (!dtype_is_double(dtype))
        stored = (union stored){.floats = {(float)creal(value), (float)cimag(value)}};
    memcpy(sample->bytes + sample_place(sample, row, column), &stored, dtype_size(dtype));
}

void sample_upload(const struct rig *rig, struct sample *sample)
{
    if (view_count(&sample->view) == 0)
        return;
    if (!sample->memory)
        sample->memory = clCreateBuffer(rig->device->context, CL_MEM_READ_WRITE,
                                        sample->start + sample->size, NULL, NULL);
    assert_non_null(sample->memory);
    assert_int_equal(clEnqueueWriteBuffer(rig->device->compute, sample->memory, CL_TRUE,
                                          sample->start, sample->size, sample->bytes, 0, NULL,
                                          NULL),
                     CL_SUCCESS);
}

unsigned char *sample_download(const struct rig *rig, const struct sample *sample)
{
    unsigned char *bytes = malloc(sample->size);

    assert_non_null(bytes);
    assert_int_equal(clEnqueueReadBuffer(rig->device->compute, sample->memory, CL_TRUE,
                                         sample->start, sample->size, bytes, 0, NULL, NULL),
                     CL_SUCCESS);
    return bytes;
}

void sample_assert_held(const struct rig *rig, const struct sample *sample, const char *what)
{
    const struct view *view = &sample->view;
    unsigned char *held = sample_download(rig, sample);
    size_t same = 0;

    while (same < sample->size && held[same] == sample->bytes[same])
        same++;
    free(held);
    if (same < sample->size)
        fail_msg("%s (%s %s, offset %lld, strides %lld and %lld) is wrong at index %zu", what,
                 view_shape_text(view).text, dtype_name(view->dtype), (long long)view->offset,
                 (long long)view->strides[0], (long long)view->strides[1],
                 (sample->start + same) / dtype_size(view->dtype));
}
