/* A checked spmv or spmm, and the sizes into which it is cut for a device. */
#pragma once

#include "proto/ops/spmv.h"
#include "scheduler/plans/director.h"

/* The procedure's detail. */
struct sparse_product {
    int a, x, y;                /* among its operands */
    int64_t rows, inner, count; /* y is rows x count, and x is inner x count */
    int64_t entries;
    struct spmv_brief brief; /* what all errands have in common */
};

/* They depend on the job's shapes and the device alone, so that later jobs find the same bands. */
struct cutting {
    int64_t band_count;
    int64_t panel_columns;
};

bool sparse_product_check(struct procedure *procedure, struct error *error);

/* The bytes that the kernels move for that part of the rows, and that many columns. */
double sparse_product_traffic(const struct sparse_product *product, double part, int64_t columns);

struct cutting cutting_for(const struct procedure *procedure, const struct device_info *device);

/* The device memory for `bands` of `band_count` bands, which have that many rows together. */
uint64_t cutting_bytes(const struct sparse_product *product, int64_t band_count, int64_t bands,
                       int64_t rows);

bool cutting_demand(const struct procedure *procedure, const struct device_info *device,
                    struct demand *demand, struct error *error);

/* Some rows and columns of x or y, which may be vectors. */
struct view dense_part(const struct view *view, int64_t row, int64_t rows, int64_t column,
                       int64_t columns);
