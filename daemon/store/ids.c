#include "daemon/store/ids.h"

#include "daemon/store/state.h"

#define RESERVED_IDS 1000000

static const char *const names[STORE_SEQUENCE_COUNT] = {
    [STORE_JOB_IDS] = "job",
    [STORE_ARRAY_IDS] = "array",
};

struct reservation {
    struct store_request request;
    enum store_sequence which;
    uint64_t bound;
};

static bool save_bound(struct database *database, enum store_sequence which, uint64_t bound,
                       struct error *error)
{
    return database_run(
        database,
        QUERY("REPLACE INTO sequences VALUES (?, ?)", SQL_TEXT(names[which]), SQL_INTEGER(bound)),
        error);
}

bool ids_open(struct store *store, struct error *error)
{
    struct error ignored;

    for (enum store_sequence which = 0; which < STORE_SEQUENCE_COUNT; which++) {
        struct sequence *sequence = &store->sequences[which];

        if (!database_integer(
                &store->database,
                QUERY("SELECT next FROM sequences WHERE name = ?", SQL_TEXT(names[which])),
                &sequence->next, error))
            return false;
        sequence->next = MAX(sequence->next, 1);
        sequence->bound = sequence->next;

        /* Without new ids it still starts, so that results can be fetched from a full disk. */
        if (save_bound(&store->database, which, sequence->next + RESERVED_IDS, &ignored))
            sequence->bound += RESERVED_IDS;
    }
    return true;
}

static bool run_reservation(struct store_request *request, struct database *database,
                            struct error *error)
{
    const struct reservation *reservation = (struct reservation *)request;

    return save_bound(database, reservation->which, reservation->bound, error);
}

static void reply_reservation(struct store_request *request, const struct error *error)
{
    const struct reservation *reservation = (struct reservation *)request;
    struct sequence *sequence = &request->store->sequences[reservation->which];

    sequence->is_reserving = false;
    if (!error)
        sequence->bound = reservation->bound;
}

/* A failure leaves the old bound, which is safe, and the next id that is taken tries again. */
static void reserve(struct store *store, enum store_sequence which, uint64_t bound)
{
    struct error ignored;
    struct reservation *reservation =
        store_request_new(store, sizeof *reservation, run_reservation, NULL, NULL, &ignored);

    if (!reservation)
        return;
    reservation->request.reply = reply_reservation;
    reservation->which = which;
    reservation->bound = bound;
    store->sequences[which].is_reserving = store_request_send(&reservation->request, &ignored);
}

bool store_take_id(struct store *store, enum store_sequence which, uint64_t *id,
                   struct error *error)
{
    struct sequence *sequence = &store->sequences[which];

    if (store->phase == STORE_RETURNING_IDS)
        return error_set(error, ERROR_STOPPING, "the daemon is stopping");
    if (sequence->bound - sequence->next <= RESERVED_IDS / 2 && !sequence->is_reserving)
        reserve(store, which, sequence->next + RESERVED_IDS);
    if (sequence->next == sequence->bound)
        return error_set(error, ERROR_STORE_FAILED,
                         "%s cannot be written, so there are no new %s ids; is the disk full?",
                         store->database.path, names[which]);
    *id = sequence->next++;
    return true;
}

void ids_return(struct store *store)
{
    for (enum store_sequence which = 0; which < STORE_SEQUENCE_COUNT; which++)
        reserve(store, which, store->sequences[which].next);
}
