#include "scheduler/nominal.h"

struct rates {
    double launch_seconds;
    double flops; /* in single precision */
    double memory_bytes, transfer_bytes;
    double unknown_seconds; /* for each unknown of trsv, which waits for the one before */
};

static struct rates rates_of(const struct device_info *device)
{
    double units = MAX(device->compute_units, 1);
    double cycles = units * 1e6 * (device->clock_mhz >= 100 ? device->clock_mhz : 2000);

    if (device->class == CLASS_CPU)
        return (struct rates){10e-6, cycles * 3 * MAX(device->vector_floats, 4),
                              MIN(units * 15e9, 100e9), 8e9, 5e-9};
    if (device->class == CLASS_GPU)
        return (struct rates){10e-6, cycles * 192, units * 20e9, 25e9, 50e-9};

    /* Accelerators range from emulators up. A low guess costs little, and a high one hours. */
    return (struct rates){20e-6, 5e6, 5e6, 1e9, 1e-6};
}

double nominal_traffic(const struct device_info *device, double bytes)
{
    struct rates rates = rates_of(device);

    return rates.launch_seconds + bytes / rates.memory_bytes;
}

double nominal_compute(const struct device_info *device, const struct call *call)
{
    struct rates rates = rates_of(device);
    double seconds = nominal_traffic(device, call_traffic(call));

    if (call_family(call) == FAMILY_TRSV)
        seconds += (double)call->form.rows * rates.unknown_seconds;
    if (op_get(call->op)->computes)
        seconds += call_work(call) * (dtype_is_double(call->dtype) ? 2 : 1) / rates.flops;
    return seconds;
}

double nominal_transfer(const struct device_info *device, uint64_t bytes)
{
    struct rates rates = rates_of(device);

    return bytes > 0 ? rates.launch_seconds + (double)bytes / rates.transfer_bytes : 0;
}
