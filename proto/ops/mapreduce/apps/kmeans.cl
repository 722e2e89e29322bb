/*
 * Lloyd's algorithm, until the centres rest. Unless `centers` is given, k rounds of k-means++ first
 * pick a row each. The picks depend on the seed and the rows alone.
 */
#pragma hcd input rows
#pragma hcd key uint32
#pragma hcd value float64[2 + columns]
#pragma hcd result float64[columns]
#pragma hcd param k uint32
#pragma hcd param seed uint64 = 0
#pragma hcd param limit uint32 = 300
#pragma hcd param tolerance float64 = 1e-9
#pragma hcd state centers float64[k, columns] = nan
#pragma hcd state sizes uint64[k]
#pragma hcd state inertia float64
#pragma hcd state steps uint32
#pragma hcd state converged bool

/* A value sums up rows; or if its COUNT is CANDIDATE, it is one row with a score. */
enum { COUNT, SQUARES, POINT, SCORE = SQUARES };
#define CANDIDATE (-1)

uint count_picked(hcd_emitter *out)
{
    uint k = hcd_param(out, k);

    return isnan(hcd_param(out, centers)[(k - 1) * HCD_COLUMNS]) ? hcd_round(out) : k;
}

/* In (0, 1), and the same for a row wherever it is mapped. */
double draw(hcd_emitter *out)
{
    ulong bits = hcd_mix(hcd_param(out, seed), (ulong)hcd_round(out) << 32 | hcd_input_number(out));

    return ((hcd_mix(hcd_mix(bits, hcd_record_number(out)), 0) >> 12) + 0.5) * 0x1p-52;
}

double squared_distance(global const double *center, const double *point)
{
    double sum = 0;

    for (uint i = 0; i < HCD_COLUMNS; i++)
        sum += (point[i] - center[i]) * (point[i] - center[i]);
    return sum;
}

void map(hcd_emitter *out, hcd_row row)
{
    uint k = hcd_param(out, k), picked = count_picked(out), nearest = 0;
    hcd_value value = {{1, INFINITY}};

    for (uint i = 0; i < HCD_COLUMNS; i++) {
        value.at[POINT + i] = row.data[i];
        if (!isfinite(value.at[POINT + i]))
            hcd_fail(out, "a coordinate is not finite");
    }
    for (uint i = 0; i < picked; i++) {
        double distance =
            squared_distance(hcd_param(out, centers) + i * HCD_COLUMNS, value.at + POINT);

        nearest = distance < value.at[SQUARES] ? i : nearest;
        value.at[SQUARES] = fmin(distance, value.at[SQUARES]);
    }
    if (picked < k) {
        /* The best of weight / exponential variate falls to each row in proportion to weight. */
        value.at[COUNT] = CANDIDATE;
        value.at[SCORE] = (picked > 0 ? value.at[SQUARES] : 1) / -log(draw(out));
        nearest = picked;
    } else if (hcd_record_number(out) == 0) {
        for (uint i = 0; i < k; i++)
            hcd_emit(out, i, (hcd_value){{0}}); /* so that an empty cluster has a key too */
    }
    hcd_emit(out, nearest, value);
}

hcd_value combine(hcd_value a, hcd_value b)
{
    if (a.at[COUNT] == CANDIDATE)
        return a.at[SCORE] >= b.at[SCORE] ? a : b;
    for (uint i = 0; i < POINT + HCD_COLUMNS; i++)
        a.at[i] += b.at[i];
    return a;
}

/* Whether the centre moved beyond the tolerance of its cluster's spread, and beyond rounding. */
bool move_center(hcd_emitter *out, uint cluster, const hcd_value *sum)
{
    global double *center = hcd_state(out, centers) + cluster * HCD_COLUMNS;
    double count = fabs(sum->at[COUNT]);
    double allowed = hcd_param(out, tolerance) * sqrt(sum->at[SQUARES] / count);
    bool has_moved = false;

    for (uint i = 0; i < HCD_COLUMNS; i++) {
        double mean = sum->at[POINT + i] / count;

        has_moved |= fabs(mean - center[i]) > allowed + 4 * sqrt(count) * DBL_EPSILON * fabs(mean);
        center[i] = mean;
    }
    return has_moved;
}

bool iterate(hcd_emitter *out, hcd_pairs pairs)
{
    uint cluster;
    hcd_value sum;
    bool has_moved = false;

    if (pairs.count == 0) {
        hcd_fail(out, "there are no points");
        return false;
    }
    if (hcd_round(out) == 0)
        for (uint i = 0; i < hcd_length(out, centers); i++)
            if (isfinite(hcd_param(out, centers)[i]) != (count_picked(out) > 0))
                hcd_fail(out, "centers holds a number that is not finite");

    *hcd_state(out, inertia) = 0;
    while (hcd_next_pair(&pairs, &cluster, &sum)) {
        if (sum.at[COUNT] != 0)
            has_moved |= move_center(out, cluster, &sum);
        if (sum.at[COUNT] == CANDIDATE) {
            if (sum.at[SCORE] == 0)
                hcd_fail(out, "there are fewer than k distinct points");
            return true;
        }
        hcd_state(out, sizes)[cluster] = sum.at[COUNT];
        *hcd_state(out, inertia) += sum.at[SQUARES];
    }
    *hcd_state(out, converged) = !has_moved;
    return ++*hcd_state(out, steps) < hcd_param(out, limit) && has_moved;
}

void reduce(hcd_emitter *out, uint cluster, hcd_values sums)
{
    hcd_result center;

    for (uint i = 0; i < HCD_COLUMNS; i++)
        center.at[i] = hcd_param(out, centers)[cluster * HCD_COLUMNS + i];
    hcd_yield(out, center);
}
