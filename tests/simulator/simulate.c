/* Runs the large simulated workload, and prints its figures as JSON for the benchmark. */
#include "tests/simulator/campaign.h"

#include <stdio.h>

#define SEED 1
#define CLIENTS 1000
#define JOBS_EACH 100
#define TURNS 7 /* in which a short and a long queue alternate */

int main(void)
{
    struct campaign_outcome outcome = {0};

    printf("{\"queued\": [%d, %d], \"decision_seconds\": [", CLIENTS, CLIENTS * JOBS_EACH);
    for (int turn = 0; turn < TURNS; turn++) {
        struct campaign_outcome brief = campaign_run((struct campaign){SEED, CLIENTS, 1, false});

        outcome = campaign_run((struct campaign){SEED, CLIENTS, JOBS_EACH, false});
        printf("%s[%g, %g]", turn > 0 ? ", " : "", brief.decision_seconds,
               outcome.decision_seconds);
    }
    printf("], \"makespan\": %g, \"lower_bound\": %g, \"round_robin\": %g}\n", outcome.makespan,
           outcome.lower_bound,
           campaign_run((struct campaign){SEED, CLIENTS, JOBS_EACH, true}).makespan);
    return 0;
}
