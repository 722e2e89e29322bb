/* What the core asks about a job's work, which is a call with its plan or else a procedure. */
#include "scheduler/nominal.h"
#include "scheduler/state.h"

int work_kind(const struct sched_job *job)
{
    return job->procedure ? CALL_KIND_COUNT + (int)job->procedure->id : call_kind(job_call(job));
}

struct phrase work_kind_name(int kind)
{
    struct phrase name = {""};

    if (kind < CALL_KIND_COUNT)
        return call_kind_name(kind);
    text_append(name.text, sizeof name.text, "%s", procedure_get(kind - CALL_KIND_COUNT)->name);
    return name;
}

double work_nominal(const struct sched_job *job, const struct device_info *device)
{
    return job->procedure ? nominal_traffic(device, job->procedure->traffic)
                          : nominal_compute(device, job_call(job));
}

const char *work_operand_name(const struct sched_job *job, size_t operand)
{
    return job->procedure ? job->procedure->operands[operand].path
                          : op_get(job_call(job)->op)->operands[operand].name;
}

bool work_is_empty(const struct sched_job *job)
{
    return !job->procedure && plan_is_empty(&job->plan);
}

bool work_is_repeatable(const struct sched_job *job)
{
    return job->procedure ? procedure_is_repeatable(job->procedure)
                          : plan_is_repeatable(&job->plan);
}

bool work_replicates(const struct sched_job *job, size_t operand)
{
    return job->procedure ? job->procedure->operands[operand].is_replicated
                          : plan_replicates(&job->plan, (int)operand);
}

enum spread work_spread(const struct sched_job *job)
{
    enum spread spread = job->procedure               ? job->procedure->spread
                         : plan_can_split(&job->plan) ? SPREAD_IF_FASTER
                                                      : SPREAD_NEVER;

    return job->force_split && spread != SPREAD_NEVER ? SPREAD_ALWAYS : spread;
}

size_t work_most_devices(const struct sched_job *job)
{
    return job->procedure && job->procedure->most_devices ? job->procedure->most_devices
                                                          : LIMIT_DEVICES;
}
