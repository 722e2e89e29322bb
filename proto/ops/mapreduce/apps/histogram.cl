/*
 * Counts all the elements in bins of equal width, each under its lower edge. The last bin takes in
 * `high` too. Where an end of the range is not given, a first round finds it.
 */
#pragma hcd input rows
#pragma hcd key float64
#pragma hcd value float64[3]
#pragma hcd result uint64
#pragma hcd param bins uint32 = 0
#pragma hcd state low float64 = nan
#pragma hcd state high float64 = nan

#pragma OPENCL FP_CONTRACT OFF

enum { COUNT, LEAST, MOST };

#define DEFAULT_BINS 10

typedef struct {
    uint count;
    double low, high;
} binning;

/* Left to itself, each value of a byte has a bin. */
binning binning_of(hcd_emitter *out)
{
    binning bins = {hcd_param(out, bins), hcd_param(out, low), hcd_param(out, high)};
    double least_byte = (hcd_element)-1 < 0 ? -128 : 0;

    if (sizeof(hcd_element) == 1 && bins.count == 0 && isnan(bins.low) && isnan(bins.high))
        return (binning){256, least_byte, least_byte + 256};
    if (bins.count == 0)
        bins.count = DEFAULT_BINS;
    return bins;
}

bool lacks_range(binning bins)
{
    return isnan(bins.low) || isnan(bins.high);
}

double edge(binning bins, uint bin)
{
    return bin * ((bins.high - bins.low) / bins.count) + bins.low;
}

/* The edges decide, where rounding makes them differ from the quotient. */
uint bin_of(binning bins, double x)
{
    uint last = bins.count - 1;
    uint bin = min((uint)((x - bins.low) / (bins.high - bins.low) * bins.count), last);

    if (x < edge(bins, bin))
        return bin - 1;
    return bin + (bin < last && x >= edge(bins, bin + 1));
}

void map(hcd_emitter *out, hcd_row row)
{
    binning bins = binning_of(out);

    if (!lacks_range(bins) && !(bins.low < bins.high && isfinite(bins.high - bins.low))) {
        hcd_fail(out, "low must be below high, and the range finite");
        return;
    }
    if (!lacks_range(bins) && hcd_record_number(out) == 0)
        for (uint bin = 0; bin < bins.count; bin++)
            hcd_emit(out, edge(bins, bin), (hcd_value){{0, INFINITY, -INFINITY}});

    for (uint i = 0; i < row.size; i++) {
        double x = row.data[i];

        if (lacks_range(bins) ? isfinite(x) : x >= bins.low && x <= bins.high)
            hcd_emit(out, lacks_range(bins) ? 0 : edge(bins, bin_of(bins, x)),
                     (hcd_value){{1, x, x}});
    }
}

hcd_value combine(hcd_value a, hcd_value b)
{
    return (hcd_value){
        {a.at[COUNT] + b.at[COUNT], min(a.at[LEAST], b.at[LEAST]), max(a.at[MOST], b.at[MOST])}};
}

bool iterate(hcd_emitter *out, hcd_pairs pairs)
{
    binning bins = binning_of(out);
    bool was_survey = lacks_range(bins);
    hcd_value all = {{0, 0, 1}};
    double key;

    hcd_next_pair(&pairs, &key, &all);
    double low = isnan(bins.low) ? all.at[LEAST] : bins.low;
    double high = isnan(bins.high) ? all.at[MOST] : bins.high;
    double margin = low != high ? 0 : fabs(low) < 0x1p40 ? 0.5 : fabs(low) * 0x1p-20;

    *hcd_state(out, low) = low - margin;
    *hcd_state(out, high) = high + margin;
    return was_survey;
}

void reduce(hcd_emitter *out, double lower_edge, hcd_values values)
{
    hcd_yield(out, (ulong)hcd_value_of(values, 0).at[COUNT]);
}
