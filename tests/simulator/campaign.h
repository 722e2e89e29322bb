/* A large workload: many clients submit chains of products at once, to 16 unequal devices. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct campaign {
    uint64_t seed;
    int clients, jobs_each;
    bool is_round_robin; /* each job is pinned to the next device in turn */
};

struct campaign_outcome {
    double makespan;
    /* All devices compute all the time, and nothing is transferred, launched or built. */
    double lower_bound;
    double decision_seconds; /* of real processor time, the simulator's own included */
};

struct campaign_outcome campaign_run(struct campaign campaign);
