#include "proto/ops/procedures.h"

const struct procedure_spec kernel_spec = {
    "kernel",
    "run a kernel of your own",
    (const struct procedure_argument[]){
        {"source", "the program", NULL},
        {"entry", "the kernel's name", NULL},
        {"global", "the number of work-items in each dimension", NULL},
        {"params", "the kernel's arguments, in order", "*.array"},
        {0},
    },
};
