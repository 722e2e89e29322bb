/* The kernels of by_hand.c. Each work-item takes a row, and `terms` are for the host to add up. */
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#define CSR(a) \
    global const int *a##_starts, global const int *a##_columns, global double *a##_values

kernel void add_terms(int n, global const double *terms, global double *sums)
{
    double sum = 0;
    for (int i = get_global_id(0); i < n; i += get_global_size(0))
        sum += terms[i];
    sums[get_global_id(0)] = sum;
}

kernel void multiply(global const double *x, global const double *y, global double *terms)
{
    size_t i = get_global_id(0);
    terms[i] = x[i] * y[i];
}

kernel void combine(global double *z, global const double *x, double scale, global const double *y)
{
    size_t i = get_global_id(0);
    z[i] = x[i] + scale * y[i];
}

kernel void product(CSR(a), global const double *x, global double *y)
{
    size_t i = get_global_id(0);
    double sum = 0;
    for (int e = a_starts[i]; e < a_starts[i + 1]; e++)
        sum += a_values[e] * x[a_columns[e]];
    y[i] = sum;
}

kernel void precondition(CSR(a), global const double *r, global double *z)
{
    size_t i = get_global_id(0);
    for (int e = a_starts[i]; e < a_starts[i + 1]; e++)
        if (a_columns[e] == i)
            z[i] = r[i] / a_values[e];
}

kernel void strand(CSR(a), global const double *rank, global double *share, global double *terms)
{
    size_t i = get_global_id(0);
    int links = a_starts[i + 1] - a_starts[i];
    share[i] = links ? rank[i] / links : 0;
    terms[i] = links ? 0 : rank[i];
}

kernel void spread(CSR(t), double base, double damping, global const double *share,
                   global double *rank, global double *terms)
{
    size_t i = get_global_id(0);
    double next = base;
    for (int e = t_starts[i]; e < t_starts[i + 1]; e++)
        next += damping * share[t_columns[e]];
    terms[i] = fabs(next - rank[i]);
    rank[i] = next;
}

kernel void reach(CSR(t), global const double *level, global double *next, global double *terms)
{
    size_t i = get_global_id(0);
    next[i] = level[i];
    for (int e = t_starts[i]; e < t_starts[i + 1]; e++)
        next[i] = fmin(next[i], level[t_columns[e]] + 1);
    terms[i] = next[i] < level[i];
}

kernel void relax(CSR(t), global const double *distance, global double *next, global double *terms)
{
    size_t i = get_global_id(0);
    next[i] = distance[i];
    for (int e = t_starts[i]; e < t_starts[i + 1]; e++)
        next[i] = fmin(next[i], distance[t_columns[e]] + t_values[e]);
    terms[i] = next[i] < distance[i];
}

kernel void relabel(CSR(a), CSR(t), global const double *label, global double *next,
                    global double *terms)
{
    size_t i = get_global_id(0);
    next[i] = label[(int)label[i]];
    for (int e = a_starts[i]; e < a_starts[i + 1]; e++)
        next[i] = fmin(next[i], label[a_columns[e]]);
    for (int e = t_starts[i]; e < t_starts[i + 1]; e++)
        next[i] = fmin(next[i], label[t_columns[e]]);
    terms[i] = next[i] != label[i];
}

kernel void sample(CSR(a), int width, global const double *u, global const double *v)
{
    size_t i = get_global_id(0);
    for (int e = a_starts[i]; e < a_starts[i + 1]; e++) {
        double sum = 0;
        for (int k = 0; k < width; k++)
            sum += u[i * width + k] * v[(size_t)a_columns[e] * width + k];
        a_values[e] *= sum;
    }
}
