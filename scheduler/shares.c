/*
 * Fair shares of a device's time: among users, and then among each user's flows.
 *
 * At both levels, whoever has had the least time for their weight goes next. A flow is charged the
 * predicted time when a task leaves, and the difference when the real time is known.
 */
#include "scheduler/nominal.h"
#include "scheduler/state.h"

#include <math.h>
#include <stdlib.h>

/* How far behind the others one who has been away may start, and so how much can be saved up. */
#define CREDIT_SECONDS (3 * SLICE_SECONDS)

/* A client that has sent more this soon after its last results, twice running, is waited for. */
#define RETURN_SECONDS 2e-3
#define QUICK_RETURNS 2

/* A task this short is in nobody's way. */
#define HARMLESS_SECONDS 0.25e-3

static const struct {
    double weight, credit;
} priorities[PRIORITY_COUNT] = {
    [PRIORITY_LOW] = {0.25, 0},
    [PRIORITY_NORMAL] = {1, CREDIT_SECONDS},
    [PRIORITY_HIGH] = {4, 2 * CREDIT_SECONDS},
};

/* Clients */

static struct sched_user *find_user(struct scheduler *scheduler, uint32_t id)
{
    list_for_each (user, &scheduler->users, struct sched_user, link)
        if (user->id == id)
            return user;

    struct sched_user *user = calloc(1, sizeof *user);
    if (user) {
        user->id = id;
        list_append(&scheduler->users, &user->link);
    }
    return user;
}

struct sched_client *scheduler_client_open(struct scheduler *scheduler, uint32_t user,
                                           double user_weight, struct error *error)
{
    struct sched_user *owner = find_user(scheduler, user);
    struct sched_client *client = owner ? malloc(sizeof *client) : NULL;

    if (!client) {
        error_no_memory(error);
        return NULL;
    }
    owner->weight = user_weight;
    *client = (struct sched_client){.references = 1, .user = owner, .weight = 1};
    for (int i = 0; i < 2 * PRIORITY_COUNT; i++) {
        list_init(&client->lines[i % 2][i / 2].rest);
        list_init(&client->lines[i % 2][i / 2].starved_link);
    }
    list_append(&scheduler->clients, &client->link);
    return client;
}

void scheduler_client_set_weight(struct sched_client *client, double weight)
{
    client->weight = weight;
}

double scheduler_client_seconds(const struct sched_client *client)
{
    return client->device_seconds;
}

void client_free(struct sched_client *client)
{
    for (int i = 0; i < LIMIT_DEVICES; i++) {
        for (int priority = 0; priority < PRIORITY_COUNT && client->flows[i]; priority++) {
            struct flow *flow = &client->flows[i][priority];

            list_remove(&flow->expected_link);
            if (flow->device->held_for == flow)
                flow->device->held_for = NULL;
        }
        free(client->flows[i]);
    }
    list_remove(&client->link);
    free(client);
}

void client_release(struct sched_client *client)
{
    if (--client->references == 0)
        client_free(client);
}

void scheduler_client_close(struct scheduler *scheduler, struct sched_client *client)
{
    for (int i = 0; i < scheduler->device_count; i++) {
        for (int priority = 0; priority < PRIORITY_COUNT && client->flows[i]; priority++) {
            client->flows[i][priority].quick_returns = 0;
            list_remove(&client->flows[i][priority].expected_link);
        }
        if (scheduler->devices[i]->held_for)
            scheduler->stirred |= device_bit(scheduler->devices[i]);
    }
    client_release(client);
}

struct flow *client_flow(struct sched_client *client, struct sched_device *device,
                         enum priority priority)
{
    struct flow *flows = client->flows[device->index];

    if (flows)
        return &flows[priority];
    flows = client->flows[device->index] = malloc(PRIORITY_COUNT * sizeof *flows);
    if (!flows)
        return NULL;
    for (enum priority each = 0; each < PRIORITY_COUNT; each++) {
        flows[each] = (struct flow){
            .contender.node.key = -INFINITY, .client = client, .device = device, .priority = each};
        list_init(&flows[each].expected_link);
    }
    return &flows[priority];
}

/* Contests */

/* Credit is scaled by the mean weight, so that only the ratios of weights matter. */
static void contest_join(struct contest *contest, struct contender *contender, double weight,
                         double credit)
{
    contest->count++;
    contest->weight += weight;

    double start = contest->entry_time - credit * (double)contest->count / contest->weight;
    contender->weight = weight;
    contender->is_active = true;
    contender->is_newcomer = contender->node.key <= start;
    contender->node.key = MAX(contender->node.key, start);
    heap_insert(&contest->heap, &contender->node);
}

static void contest_leave(struct contest *contest, struct contender *contender)
{
    heap_remove(&contest->heap, &contender->node);
    contender->is_active = false;
    contest->weight = --contest->count > 0 ? contest->weight - contender->weight : 0;
}

/* A newcomer's turn moves the entry time on, or an endless line of them would starve the rest. */
static void contest_note_turn(struct contest *contest, struct contender *contender, double seconds)
{
    contest->entry_time = MAX(contest->entry_time, contender->node.key);
    if (contender->is_newcomer)
        contest->entry_time += seconds / contest->weight;
    contender->is_newcomer = false;
}

static void contest_charge(struct contest *contest, struct contender *contender, double amount)
{
    if (contender->is_active)
        heap_remove(&contest->heap, &contender->node);
    contender->node.key += amount;
    if (contender->is_active)
        heap_insert(&contest->heap, &contender->node);
}

static struct contender *user_contender(const struct flow *flow)
{
    return &flow->client->user->contenders[flow->device->index];
}

static struct contest *user_flows(const struct flow *flow)
{
    return &flow->client->user->flows[flow->device->index];
}

static void charge(struct flow *flow, double seconds)
{
    double weight = flow->client->weight * priorities[flow->priority].weight;

    contest_charge(user_flows(flow), &flow->contender, seconds / weight);
    contest_charge(&flow->device->users, user_contender(flow),
                   seconds / flow->client->user->weight);
}

/* Queues */

/* A flow that was waited for pays for at least half of the time that it kept the others out. */
static void note_return(struct flow *flow, double now)
{
    double away = MIN(now - flow->landed, RETURN_SECONDS);

    flow->quick_returns = away < RETURN_SECONDS ? MIN(flow->quick_returns + 1, QUICK_RETURNS) : 0;
    if (flow->device->held_for == flow && flow->flight_count == 0)
        charge(flow, MAX((flow->last_elapsed + away) / 2 - flow->last_worked, 0));
}

void shares_enqueue(struct scheduler *scheduler, struct seat *seat)
{
    struct flow *flow = seat->flow;
    struct sched_device *device = flow->device;

    if (!flow->seats.least) {
        if (flow->landed > 0)
            note_return(flow, scheduler->now);
        list_remove(&flow->expected_link);
        if (user_flows(flow)->count == 0)
            contest_join(&device->users, user_contender(flow), flow->client->user->weight,
                         CREDIT_SECONDS);
        contest_join(user_flows(flow), &flow->contender, flow->client->weight,
                     priorities[flow->priority].credit);
        device->active_flows++;
    }
    seat->node.key = (double)seat->job->number;
    heap_insert(&flow->seats, &seat->node);
    seat->is_queued = true;
    scheduler->stirred |= device_bit(device);
}

void shares_dequeue(struct seat *seat)
{
    struct flow *flow = seat->flow;
    struct sched_device *device = flow->device;

    list_remove(&seat->wait_link);
    if (!seat->is_queued)
        return;
    heap_remove(&flow->seats, &seat->node);
    seat->is_queued = false;
    if (device->stalled == seat)
        device->stalled = NULL;
    if (flow->seats.least)
        return;

    contest_leave(user_flows(flow), &flow->contender);
    if (user_flows(flow)->count == 0)
        contest_leave(&device->users, user_contender(flow));
    device->active_flows--;
    if (flow->quick_returns == QUICK_RETURNS)
        list_append(&device->expected, &flow->expected_link);
}

struct seat *shares_next(const struct sched_device *device)
{
    if (!device->users.heap.least)
        return NULL;

    struct contender *contender = CONTAINER_OF(device->users.heap.least, struct contender, node);
    struct sched_user *user =
        CONTAINER_OF(contender - device->index, struct sched_user, contenders);
    struct flow *flow =
        CONTAINER_OF(user->flows[device->index].heap.least, struct flow, contender.node);
    return CONTAINER_OF(flow->seats.least, struct seat, node);
}

static bool comes_before(const struct flow *a, const struct flow *b)
{
    if (a->client->user == b->client->user)
        return a->contender.node.key < b->contender.node.key;
    return user_contender(a)->node.key < user_contender(b)->node.key;
}

/*
 * A client that sends short jobs one after another has an empty queue whenever the device chooses,
 * and would get one short job in for each long task of the others. So a long task waits a moment
 * for such a client, if the turn is really that client's.
 */
bool shares_hold_back(struct scheduler *scheduler, const struct seat *seat, double seconds)
{
    struct sched_device *device = seat->flow->device;

    device->held_for = NULL;
    list_for_each (flow, &device->expected, struct flow, expected_link) {
        double deadline = flow->landed + RETURN_SECONDS;

        if (seconds < HARMLESS_SECONDS)
            break;
        if (flow->flight_count == 0 && scheduler->now >= deadline) {
            list_remove(&flow->expected_link);
        } else if (comes_before(flow, seat->flow)) {
            device->held_for = flow;
            if (flow->flight_count == 0)
                device->wake_at = deadline;
            return true;
        }
    }
    return false;
}

/* A wild prediction must not push the entry time out of reach. */
static double advance_payment(double predicted)
{
    return MIN(predicted, 2 * SLICE_SECONDS);
}

/* Nobody waits for the return of an errand that is not in line, since it may take for ever. */
void shares_sent(const struct flight *flight)
{
    struct flow *flow = flight->seat->flow;
    double seconds = advance_payment(flight->predicted_seconds);

    contest_note_turn(user_flows(flow), &flow->contender, seconds);
    contest_note_turn(&flow->device->users, user_contender(flow), seconds);
    charge(flow, seconds);
    flow->flight_count += flight_is_in_line(flight);
}

void shares_landed(struct scheduler *scheduler, const struct flight *flight, double seconds)
{
    struct flow *flow = flight->seat->flow;

    charge(flow, seconds - advance_payment(flight->predicted_seconds));
    flow->client->device_seconds += seconds;
    flow->flight_count -= flight_is_in_line(flight);
    flow->landed = scheduler->now;
    flow->last_worked = seconds;
    flow->last_elapsed = flight->was_alone ? scheduler->now - flight->sent : seconds;
}
