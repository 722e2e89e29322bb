#include "proto/ops/procedures.h"

const struct procedure_spec kernel_spec = {
    "kernel",
    "run a kernel of your own",
    (const struct procedure_argument[]){
        {"source", "the program", NULL},
        {"file", "its name in messages", NULL},
        {"language", "opencl, c++, spir-v or binary; by default, told from source and file", NULL},
        {"options", "for the compiler, such as -DN=4", NULL},
        {"entry", "the kernel's name", NULL},
        {"global", "the number of work-items in each dimension", NULL},
        {"local", "the size of a work-group; by default, the driver's choice", NULL},
        {"params", "the kernel's arguments, in order", "*.array"},
        {0},
    },
};
