/*
 * The programs of examples/sparse/ in plain OpenCL, to count the lines that the language saves.
 *
 * They are written to be short rather than fast. They trust their input, are given its transpose,
 * and leave it to the process's end to release what they make.
 */
#include "tests/bench/programs/contender.h"

#include <CL/cl.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#define ARG(value) sizeof(__typeof__(value)), ((__typeof__(value)[]){value})
#define CSR(matrix) ARG((matrix)[0]), ARG((matrix)[1]), ARG((matrix)[2])
#define RUN(name, items, ...) launch(name, items, __VA_ARGS__, (size_t)0)
#define UPLOAD(m)                                                      \
    buffer(4 * (n + 1), (m).starts), buffer(4 * entries, (m).columns), \
        buffer(8 * entries, (m).values)

struct csr {
    void *starts, *columns, *values;
};

struct problem {
    struct csr a, transposed;
    double *b, *u, *result;
    int width;
};

static size_t n;
static size_t entries;
static cl_context context;
static cl_command_queue queue;
static cl_program program;

static void open_device(const char *source)
{
    cl_platform_id platform;
    cl_device_id device;
    require(!clGetPlatformIDs(1, &platform, NULL), "no platform");
    require(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "no device");
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    require(queue && !clBuildProgram(program, 1, &device, "", NULL, NULL), "cannot build");
}

static cl_mem buffer(size_t bytes, void *values)
{
    cl_mem memory = clCreateBuffer(context, values ? CL_MEM_COPY_HOST_PTR : 0, bytes, values, NULL);
    require(memory, "cannot allocate");
    return memory;
}

static void fetch(cl_mem from, size_t count, double *to)
{
    require(!clEnqueueReadBuffer(queue, from, 1, 0, 8 * count, to, 0, NULL, NULL), "cannot read");
}

static void launch(const char *name, size_t items, ...)
{
    cl_kernel handle = clCreateKernel(program, name, NULL);
    va_list list;
    va_start(list, items);
    for (size_t i = 0, size; (size = va_arg(list, size_t)); i++)
        require(!clSetKernelArg(handle, i, size, va_arg(list, void *)), name);
    va_end(list);
    require(!clEnqueueNDRangeKernel(queue, handle, 1, NULL, &items, NULL, 0, NULL, NULL), name);
    clReleaseKernel(handle);
}

static double total(cl_mem terms)
{
    double parts[1024], all = 0;
    cl_mem sums = buffer(sizeof parts, NULL);
    RUN("add_terms", 1024, ARG((int)n), ARG(terms), ARG(sums));
    fetch(sums, 1024, parts);
    clReleaseMemObject(sums);
    for (int i = 0; i < 1024; i++)
        all += parts[i];
    require(!isnan(all), "a sum is NaN");
    return all;
}

static double dot(cl_mem x, cl_mem y, cl_mem terms)
{
    RUN("multiply", n, ARG(x), ARG(y), ARG(terms));
    return total(terms);
}

static void cg(const struct problem *in)
{
    cl_mem a[] = {UPLOAD(in->a)}, x = buffer(8 * n, memset(in->result, 0, 8 * n));
    cl_mem r = buffer(8 * n, in->b), p = buffer(8 * n, in->b);
    cl_mem q = buffer(8 * n, NULL), terms = buffer(8 * n, NULL);
    double rr = dot(r, r, terms), stop = 1e-20 * rr;
    for (int turn = 0; rr > stop; turn++) {
        require(turn < 100000, "not converged");
        RUN("product", n, CSR(a), ARG(p), ARG(q));
        double alpha = rr / dot(p, q, terms), last = rr;
        RUN("combine", n, ARG(x), ARG(x), ARG(alpha), ARG(p));
        RUN("combine", n, ARG(r), ARG(r), ARG(-alpha), ARG(q));
        rr = dot(r, r, terms);
        RUN("combine", n, ARG(p), ARG(r), ARG(rr / last), ARG(p));
    }
    fetch(x, n, in->result);
}

static void pcg(const struct problem *in)
{
    cl_mem a[] = {UPLOAD(in->a)}, x = buffer(8 * n, memset(in->result, 0, 8 * n));
    cl_mem r = buffer(8 * n, in->b), p = buffer(8 * n, NULL), z = buffer(8 * n, NULL);
    cl_mem q = buffer(8 * n, NULL), terms = buffer(8 * n, NULL);
    RUN("precondition", n, CSR(a), ARG(r), ARG(p));
    double rz = dot(r, p, terms), stop = 1e-20 * dot(r, r, terms);
    for (int turn = 0; dot(r, r, terms) > stop; turn++) {
        require(turn < 100000, "not converged");
        RUN("product", n, CSR(a), ARG(p), ARG(q));
        double alpha = rz / dot(p, q, terms), last = rz;
        RUN("combine", n, ARG(x), ARG(x), ARG(alpha), ARG(p));
        RUN("combine", n, ARG(r), ARG(r), ARG(-alpha), ARG(q));
        RUN("precondition", n, CSR(a), ARG(r), ARG(z));
        rz = dot(r, z, terms);
        RUN("combine", n, ARG(p), ARG(z), ARG(rz / last), ARG(p));
    }
    fetch(x, n, in->result);
}

static void bicgstab(const struct problem *in)
{
    cl_mem a[] = {UPLOAD(in->a)}, x = buffer(8 * n, memset(in->result, 0, 8 * n));
    cl_mem b = buffer(8 * n, in->b), r = buffer(8 * n, in->b), p = buffer(8 * n, in->b);
    cl_mem v = buffer(8 * n, NULL), t = buffer(8 * n, NULL), terms = buffer(8 * n, NULL);
    double rho = dot(r, r, terms), stop = 1e-20 * rho;
    for (int turn = 0; dot(r, r, terms) > stop; turn++) {
        require(turn < 100000, "not converged");
        RUN("product", n, CSR(a), ARG(p), ARG(v));
        double bv = dot(b, v, terms), alpha = rho / bv;
        RUN("combine", n, ARG(r), ARG(r), ARG(-alpha), ARG(v));
        RUN("product", n, CSR(a), ARG(r), ARG(t));
        double tt = dot(t, t, terms), omega = tt == 0 ? 0 : dot(t, r, terms) / tt;
        RUN("combine", n, ARG(x), ARG(x), ARG(alpha), ARG(p));
        RUN("combine", n, ARG(x), ARG(x), ARG(omega), ARG(r));
        RUN("combine", n, ARG(r), ARG(r), ARG(-omega), ARG(t));
        rho = dot(b, r, terms);
        RUN("combine", n, ARG(p), ARG(p), ARG(-omega), ARG(v));
        RUN("combine", n, ARG(p), ARG(r), ARG(rho / bv / omega), ARG(p));
    }
    fetch(x, n, in->result);
}

static void pagerank(const struct problem *in)
{
    for (size_t i = 0; i < n; i++)
        in->result[i] = 1 / (double)n;
    cl_mem a[] = {UPLOAD(in->a)}, t[] = {UPLOAD(in->transposed)}, rank = buffer(8 * n, in->result);
    cl_mem share = buffer(8 * n, NULL), terms = buffer(8 * n, NULL);
    for (int turn = 0; turn == 0 || total(terms) > 1e-10; turn++) {
        require(turn < 10000, "not converged");
        RUN("strand", n, CSR(a), ARG(rank), ARG(share), ARG(terms));
        double base = (0.15 + 0.85 * total(terms)) / (double)n;
        RUN("spread", n, CSR(t), ARG(base), ARG(0.85), ARG(share), ARG(rank), ARG(terms));
    }
    fetch(rank, n, in->result);
}

static void settle(const struct problem *in, const char *step)
{
    for (size_t i = 0; i < n; i++)
        in->result[i] = i == 0 ? 0 : INFINITY;
    cl_mem t[] = {UPLOAD(in->transposed)}, terms = buffer(8 * n, NULL);
    cl_mem x[] = {buffer(8 * n, in->result), buffer(8 * n, NULL)};
    for (size_t turn = 0; turn == 0 || total(terms) > 0; turn++) {
        require(turn < n, "not converged");
        RUN(step, n, CSR(t), ARG(x[turn % 2]), ARG(x[1 - turn % 2]), ARG(terms));
    }
    fetch(x[0], n, in->result);
}

static void bfs(const struct problem *in)
{
    settle(in, "reach");
}

static void sssp(const struct problem *in)
{
    settle(in, "relax");
}

static void components(const struct problem *in)
{
    for (size_t i = 0; i < n; i++)
        in->result[i] = (double)i;
    cl_mem a[] = {UPLOAD(in->a)}, t[] = {UPLOAD(in->transposed)}, terms = buffer(8 * n, NULL);
    cl_mem x[] = {buffer(8 * n, in->result), buffer(8 * n, NULL)};
    for (size_t turn = 0; turn == 0 || total(terms) > 0; turn++)
        RUN("relabel", n, CSR(a), CSR(t), ARG(x[turn % 2]), ARG(x[1 - turn % 2]), ARG(terms));
    fetch(x[0], n, in->result);
}

static void sddmm(const struct problem *in)
{
    cl_mem a[] = {UPLOAD(in->a)}, u = buffer(8 * n * in->width, in->u);
    RUN("sample", n, CSR(a), ARG(in->width), ARG(u), ARG(u));
    fetch(a[2], entries, in->result);
}

/* What follows stands for the user's own input and output, and is not counted. */

static struct csr map_matrix(char **fds)
{
    return (struct csr){contender_map(fds[0], 4 * (n + 1)), contender_map(fds[1], 4 * entries),
                        contender_map(fds[2], 8 * entries)};
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*solve)(const struct problem *);
    } examples[] = {
        {"cg", cg},   {"pcg", pcg},   {"bicgstab", bicgstab},     {"pagerank", pagerank},
        {"bfs", bfs}, {"sssp", sssp}, {"components", components}, {"sddmm", sddmm}};

    require(argc == 15, "takes KERNELS EXAMPLE N WIDTH ENTRIES, six parts of matrices, B U RESULT");
    n = parse_count(argv[3]);
    entries = parse_count(argv[5]);

    size_t width = parse_count(argv[4]);
    struct problem problem = {
        .a = map_matrix(argv + 6),
        .transposed = map_matrix(argv + 9),
        .b = contender_map(argv[12], 8 * n),
        .u = contender_map(argv[13], 8 * n * width),
        .result = contender_map(argv[14], 8 * (n > entries ? n : entries)),
        .width = (int)width,
    };
    open_device(argv[1]);
    for (size_t i = 0; i < sizeof examples / sizeof *examples; i++)
        if (strcmp(examples[i].name, argv[2]) == 0)
            examples[i].solve(&problem);
    return 0;
}
