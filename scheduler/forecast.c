/* Forecasts: how long a job would wait, transfer and compute on a device. */
#include "scheduler/nominal.h"
#include "scheduler/state.h"

#include <math.h>

#define START_SECONDS 0.3 /* for a new worker */
#define BUILD_SECONDS 1.0

/* An array that has been read this often unchanged is expected to be read as often again. */
#define MOST_EXPECTED_READS 64

/* The bytes that a job would have to move. */
struct traffic {
    double uploads, replicated_uploads, downloads;
    double write_back_seconds; /* on other devices */
};

double forecast_transfer(const struct sched_device *device, int direction, uint64_t bytes)
{
    if (bytes == 0)
        return 0;

    double nominal = nominal_transfer(&device->info, bytes);
    return nominal * curve_ratio(&device->curves[direction], nominal);
}

/* Transfers hide behind kernels, if there are several tasks, but never the first or last. */
double forecast_busy(double transfer, double compute)
{
    double hidden = transfer > OVERLAP_SECONDS ? MIN(transfer, compute) / 2 : 0;

    return transfer + compute - hidden;
}

double forecast_run(const struct forecast *forecast)
{
    return forecast->trip + forecast_busy(forecast->transfer, forecast->compute);
}

double forecast_finish(const struct forecast *forecast)
{
    return forecast->queue + forecast_run(forecast);
}

/* Flights that are overdue are expected to take as long again. */
double forecast_flights(const struct scheduler *scheduler, const struct sched_device *device)
{
    const struct flight *first = list_first(&device->flights, struct flight, link);

    if (!first)
        return 0;

    double elapsed = scheduler->now - MAX(first->sent, device->landed);
    return device->flight_seconds - first->predicted_seconds +
           fabs(first->predicted_seconds - elapsed);
}

/* A job waits for all of its own flow, but each other flow only gets as much time as that. */
static double forecast_queue(const struct scheduler *scheduler, const struct sched_job *job,
                             const struct sched_device *device, double busy)
{
    const struct flow *flows = job->client->flows[device->index];
    const struct flow *flow = flows ? &flows[job->priority] : NULL;
    double own = flow ? MAX(flow->backlog_seconds, 0) : 0;
    size_t rivals = device->active_flows - (flow && flow->contender.is_active);
    double others = MIN(device->backlog_seconds - own, (own + busy) * (double)rivals);

    return forecast_flights(scheduler, device) + own + MAX(others, 0);
}

static void count_traffic(const struct sched_job *job, size_t operand,
                          const struct sched_device *device, struct traffic *traffic)
{
    const struct claim *claim = &job->claims[operand];
    uint64_t bytes = region_bytes(claim->region);
    bool is_shelved = job->procedure && job->procedure->operands[operand].is_shelved &&
                      (claim->array->shelved_on & device_bit(device));
    uint64_t held = is_shelved ? bytes : 0;

    list_for_each (copy, &claim->array->copies, struct copy, array_link) {
        if (copy->device == device)
            held += region_set_common_bytes(&copy->valid, claim->region);
        else
            traffic->write_back_seconds += forecast_transfer(
                copy->device, CURVE_DOWNLOAD, region_set_common_bytes(&copy->dirty, claim->region));
    }
    if (device->info.memory_mode == MEMORY_ZERO_COPY)
        return;
    if ((claim->access & ACCESS_WRITE) && !job->keep)
        traffic->downloads += (double)bytes;
    if (!(claim->access & ACCESS_READ))
        return;

    /* Otherwise an array in constant use would never be worth its one upload. */
    double sharers = (double)MIN(MAX(claim->array->reads, 1), MOST_EXPECTED_READS);
    double uploads = (double)(bytes - MIN(held, bytes)) / sharers;
    traffic->uploads += uploads;
    if (work_replicates(job, operand))
        traffic->replicated_uploads += uploads;
}

static void forecast_transfers(const struct sched_job *job, struct forecast *forecast)
{
    const struct sched_device *device = forecast->device;
    struct traffic traffic = {0};

    for (size_t i = 0; i < job->claim_count; i++)
        if (job->claims[i].array)
            count_traffic(job, i, device, &traffic);

    double upload = forecast_transfer(device, CURVE_UPLOAD, (uint64_t)traffic.uploads);
    double download = forecast_transfer(device, CURVE_DOWNLOAD, (uint64_t)traffic.downloads);
    double nominal =
        nominal_transfer(&device->info, (uint64_t)(traffic.uploads + traffic.downloads));
    int trip = upload + download > 0 ? CURVE_LADEN_TRIP : CURVE_BARE_TRIP;

    forecast->transfer = traffic.write_back_seconds + upload + download;
    forecast->write_back = traffic.write_back_seconds;
    forecast->replicated = traffic.write_back_seconds +
                           (upload > 0 ? upload * traffic.replicated_uploads / traffic.uploads : 0);
    forecast->trip =
        NOMINAL_TRIP_SECONDS * curve_ratio(&device->curves[trip], NOMINAL_TRIP_SECONDS);
    forecast->hoped = MIN(forecast->trip, NOMINAL_TRIP_SECONDS) +
                      forecast_busy(traffic.write_back_seconds + MIN(upload + download, nominal),
                                    MIN(forecast->compute, forecast->nominal));
}

bool forecast_job(const struct scheduler *scheduler, const struct sched_job *job,
                  struct sched_device *device, struct forecast *forecast)
{
    struct kind *kind = device_kind(device, work_kind(job));

    if (!kind)
        return false;
    *forecast = (struct forecast){
        .device = device,
        .kind = kind,
        .nominal = work_nominal(job, &device->info),
        .setup = (device->is_up ? 0 : START_SECONDS) +
                 (kind->programs == PROGRAM_READY ? 0 : BUILD_SECONDS),
    };
    forecast->compute = forecast->nominal * curve_ratio(&kind->curve, forecast->nominal);
    forecast_transfers(job, forecast);
    forecast->queue =
        forecast->setup + forecast_queue(scheduler, job, device,
                                         forecast_busy(forecast->transfer, forecast->compute));
    return true;
}
