/*
 * Nominal times: what a device should need, going only by its description.
 *
 * They are rough, but they rise with the work in the right way and never change. So they stand in
 * until there are measurements, are the unit that those are kept in, and decide whatever must not
 * depend on load.
 */
#pragma once

#include "proto/device.h"
#include "proto/op.h"

/* What a task should take. Short enough for a newcomer or a cancel to get in between. */
#define SLICE_SECONDS 0.010

/* For the operands' own shapes. */
double nominal_compute(const struct device_info *device, const struct call *call);

/* For kernels that read and write so many bytes. */
double nominal_traffic(const struct device_info *device, double bytes);

/* One way, between an array's home and a copy. */
double nominal_transfer(const struct device_info *device, uint64_t bytes);
