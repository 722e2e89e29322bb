/* Runs the large simulated workload, and prints its figures as JSON for the benchmark. */
#include "tests/simulator/campaign.h"

#include <stdio.h>

#define SEED 1
#define CLIENTS 1000
#define JOBS_EACH 100

int main(void)
{
    struct campaign_outcome outcome = {0};

    printf("{\"decision_seconds\": [");
    for (int jobs_each = 1; jobs_each <= JOBS_EACH; jobs_each *= 10) {
        outcome = campaign_run((struct campaign){SEED, CLIENTS, jobs_each, false});
        printf("%s[%d, %g]", jobs_each > 1 ? ", " : "", CLIENTS * jobs_each,
               outcome.decision_seconds);
    }
    printf("], \"makespan\": %g, \"lower_bound\": %g, \"round_robin\": %g}\n", outcome.makespan,
           outcome.lower_bound,
           campaign_run((struct campaign){SEED, CLIENTS, JOBS_EACH, true}).makespan);
    return 0;
}
