#include "proto/ops/procedures.h"

const struct procedure_spec mapreduce_spec = {
    "mapreduce",
    "map records to pairs, group them by key and reduce each group",
    (const struct procedure_argument[]){
        {"source", "the program, in OpenCL C", NULL},
        {"app", "a built-in program, in place of source", NULL},
        {"file", "the source's name in messages", NULL},
        {"inputs", "text as uint8 arrays, or arrays of records", "*"},
        {"sizes", "cuts one input into many, of that many bytes or records each", NULL},
        {"params", "numbers, strings and read-only arrays for the program, by name", "*"},
        {0},
    },
};
