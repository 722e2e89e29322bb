/* What a device can do. Plain data, filled in by a worker and adjusted by the configuration. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum device_class { CLASS_CPU, CLASS_GPU, CLASS_DSP, CLASS_COUNT };

/* How a device gets at arrays. MEMORY_AUTO is only ever a request. */
enum memory_mode { MEMORY_ZERO_COPY, MEMORY_SVM, MEMORY_BUFFER, MEMORY_AUTO };
#define MEMORY_MODE_COUNT MEMORY_AUTO

struct device_info {
    char id[16]; /* "gpu0"; given by the daemon */
    char name[128];
    char vendor[64];
    char platform[64];
    char driver[64];
    char pci[16];  /* "0000:65:00.0", or empty */
    char uuid[40]; /* or empty */
    enum device_class class;
    enum memory_mode memory_mode;
    int opencl_version; /* 120 for 1.2 */
    int address_bits;
    int compute_units;
    int clock_mhz;
    int vector_floats; /* the native vector width for float */
    bool has_doubles;
    bool has_svm;
    bool shares_host_memory;
    uint64_t memory_bytes; /* what hcd may use of it */
    uint64_t svm_bytes;    /* of that, what may be SVM */
    uint64_t max_allocation;
    uint64_t local_memory_bytes;
    uint64_t max_work_group;
};

static inline const char *device_class_name(enum device_class class)
{
    return (const char *const[]){"cpu", "gpu", "dsp"}[class];
}

static inline const char *memory_mode_name(enum memory_mode mode)
{
    return (const char *const[]){"zero-copy", "svm", "buffer", "auto"}[mode];
}
