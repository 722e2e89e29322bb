#include "proto/ops/procedures.h"

const struct procedure_spec sparse_spec = {
    "sparse",
    "run a program in the sparse language",
    (const struct procedure_argument[]){
        {"source", "the program", NULL},
        {"file", "its name in messages", NULL},
        {"inputs", "its inputs, by name", "*"},
        {"params", "values for its params, by name", NULL},
        {0},
    },
};
