/*
 * Least squares for the last column from the others: their slopes, then the intercept. Products are
 * summed about the means, so data far from 0 loses no digits.
 */
#pragma hcd input rows
#pragma hcd key uint32
#pragma hcd value float64[1 + columns + columns *(columns + 1) / 2]
#pragma hcd result float64[columns]

#define Y (HCD_COLUMNS - 1)
#define COUNT 0
#define MEAN(i) (1 + (i))
#define PRODUCT(i, j) (1 + HCD_COLUMNS + (i) * ((i) + 1) / 2 + (j)) /* for j <= i */

/* A column counts as dependent if the others leave no more than this of its variance. */
#define DEPENDENT 1e-12

void map(hcd_emitter *out, hcd_row row)
{
    hcd_value moments = {{1}};

    if (HCD_COLUMNS < 2)
        hcd_fail(out, "a row needs at least an x and a y");
    for (int i = 0; i < HCD_COLUMNS; i++) {
        moments.at[MEAN(i)] = row.data[i];
        if (!isfinite(moments.at[MEAN(i)]))
            hcd_fail(out, "a number is not finite");
    }
    hcd_emit(out, 0, moments);
}

hcd_value combine(hcd_value a, hcd_value b)
{
    double share = b.at[COUNT] / (a.at[COUNT] + b.at[COUNT]);
    double gaps[HCD_COLUMNS];

    for (int i = 0; i < HCD_COLUMNS; i++) {
        gaps[i] = b.at[MEAN(i)] - a.at[MEAN(i)];
        a.at[MEAN(i)] += gaps[i] * share;
        for (int j = 0; j <= i; j++)
            a.at[PRODUCT(i, j)] += b.at[PRODUCT(i, j)] + gaps[i] * gaps[j] * a.at[COUNT] * share;
    }
    a.at[COUNT] += b.at[COUNT];
    return a;
}

bool iterate(hcd_emitter *out, hcd_pairs pairs)
{
    if (pairs.count == 0)
        hcd_fail(out, "there are no rows");
    return false;
}

/* Cholesky's method in place. Taking y's row along does the forward substitution. */
bool factor(hcd_value *moments)
{
    for (int j = 0; j < Y; j++) {
        double variance = moments->at[PRODUCT(j, j)];

        for (int i = j; i <= Y; i++) {
            double rest = moments->at[PRODUCT(i, j)];

            for (int k = 0; k < j; k++)
                rest -= moments->at[PRODUCT(i, k)] * moments->at[PRODUCT(j, k)];
            if (i == j && !(rest > DEPENDENT * variance))
                return false;
            moments->at[PRODUCT(i, j)] = i == j ? sqrt(rest) : rest / moments->at[PRODUCT(j, j)];
        }
    }
    return true;
}

void reduce(hcd_emitter *out, uint key, hcd_values values)
{
    hcd_value moments = hcd_value_of(values, 0);
    hcd_result fit;

    if (!factor(&moments)) {
        hcd_fail(out, "no one fit is best: a column is constant, or follows from the others");
        return;
    }
    fit.at[Y] = moments.at[MEAN(Y)];
    for (int j = Y - 1; j >= 0; j--) {
        double rest = moments.at[PRODUCT(Y, j)];

        for (int i = j + 1; i < Y; i++)
            rest -= moments.at[PRODUCT(i, j)] * fit.at[i];
        fit.at[j] = rest / moments.at[PRODUCT(j, j)];
        fit.at[Y] -= fit.at[j] * moments.at[MEAN(j)];
    }
    hcd_yield(out, fit);
}
