#include "daemon/draft.h"

#include "daemon/excerpt.h"
#include "daemon/server.h"
#include "daemon/user.h"
#include "proto/value.h"
#include "scheduler/plans/director.h"

struct reader {
    struct draft *draft;
    struct user *user;
    draft_binder *bind;
    void *context;
};

static void drop_given(const struct given *given)
{
    for (int i = 0; i < CSR_PARTS; i++)
        array_drop(given->parts[i].array);
}

/* To a call or a procedure, an array goes by its first operand's number, counted from 1. */
static uint64_t array_number(const struct operands *operands, const struct job_operand *operand)
{
    return operands_index(operands, operands_first_use(operands, operand)) + 1;
}

static bool make_array(struct job_operand *operand, struct user *user, struct error *error)
{
    operand->array = array_new(user, &operand->view, view_bytes(&operand->view), error);
    return operand->array;
}

/* Calls */

static bool bind_to_call(const struct reader *reader, int index, const msgpack_object *descriptor,
                         struct error *error)
{
    struct draft *draft = reader->draft;
    struct job_operand *operand = &draft->operands.all[index];
    struct given given = {0};

    if (!reader->bind(reader->context, descriptor, &given, error) ||
        (given.is_sparse &&
         !error_set(error, ERROR_BAD_TYPE, "%s takes no sparse matrix; spmv, spmm and sparse do",
                    draft->document.name))) {
        drop_given(&given);
        return false;
    }
    *operand = given.parts[0];
    draft->call.operands[index].view = operand->view;
    return true;
}

static bool read_argument(const struct reader *reader, const msgpack_object_kv *argument,
                          struct error *error)
{
    struct call *call = &reader->draft->call;
    const struct op *op = op_get(call->op);
    const msgpack_object_str *name = &argument->key.via.str;
    bool is_given = argument->val.type != MSGPACK_OBJECT_NIL;
    int index = op_operand_index(op, name->ptr, name->size);

    if (index >= 0)
        return !is_given || bind_to_call(reader, index, &argument->val, error) ||
               error_context(error, "%s", op->operands[index].name);

    const struct param_spec *param = op_param(op, name->ptr, name->size, error);
    return param && (!is_given || call_set_param(call, param, &argument->val, error));
}

static bool complete_call_operand(const struct reader *reader, int index, struct error *error)
{
    struct draft *draft = reader->draft;
    const struct operand_spec *spec = &op_get(draft->call.op)->operands[index];
    struct operand *checked = &draft->call.operands[index];
    struct job_operand *operand = &draft->operands.all[index];

    operand->name = spec->name;
    operand->access = checked->access;
    operand->output = operand_is_written(operand) ? spec->name : NULL;
    if (operand->array)
        return true;
    operand->view = checked->is_transposed ? view_transposed(&checked->view) : checked->view;
    if (checked->array) {
        const struct job_operand *lender = &draft->operands.all[checked->array - 1];

        operand->array = array_hold(lender->array);
        operand->origin = lender->origin;
        operand->is_read_only = lender->is_read_only;
        operand->is_copy = lender->is_copy;
        return true;
    }
    operand->origin = spec->is_value ? ORIGIN_VALUE : ORIGIN_PRIVATE;
    checked->array = index + 1;
    return make_array(operand, reader->user, error);
}

/* Another tuning may need a build, for which everybody's jobs on the device wait. */
static bool read_tuning(const struct reader *reader, struct error *error)
{
    const msgpack_object *map = value_get(reader->draft->document.map, "tuning");

    if (map && !user_is_admin(reader->user))
        return error_set(error, ERROR_DENIED, "tuning is for root and the daemon's owner, not %s",
                         reader->user->name);
    return !map || tuning_read(&reader->draft->call.tuning, map, error);
}

static bool read_call(const struct reader *reader, struct error *error)
{
    struct draft *draft = reader->draft;
    struct operands *operands = &draft->operands;
    const msgpack_object_map *args = &draft->document.args->via.map;

    call_init(&draft->call, draft->document.op);
    if (!read_tuning(reader, error) ||
        !operands_grow(operands, op_get(draft->call.op)->operand_count, error))
        return false;
    for (uint32_t i = 0; i < args->size; i++)
        if (!read_argument(reader, &args->ptr[i], error))
            return false;
    for (int i = 0; i < operands->count; i++)
        if (operands->all[i].array)
            draft->call.operands[i].array = array_number(operands, &operands->all[i]);
    if (!call_check(&draft->call, error))
        return false;
    for (int i = 0; i < operands->count; i++)
        if (!complete_call_operand(reader, i, error))
            return false;
    return true;
}

/* Procedures */

static bool check_sparse(const struct given *given, struct error *error)
{
    struct csr csr = {.rows = given->rows, .columns = given->columns};

    for (int i = 0; i < CSR_PARTS; i++)
        csr.parts[i] = given->parts[i].view;
    return !given->is_sparse || csr_check(&csr, error);
}

static bool bind_to_procedure(void *context, struct procedure *procedure, const char *path,
                              const msgpack_object *descriptor, struct error *error)
{
    const struct reader *reader = context;
    struct operands *operands = &reader->draft->operands;
    int first = operands->count;
    struct given given = {0};

    /* A mark is about to take the descriptor's place, and the operands will point to it. */
    msgpack_object *kept = msgpack_zone_malloc(procedure->zone, sizeof *kept);
    if (!kept)
        return error_no_memory(error);
    *kept = *descriptor;
    if (!reader->bind(reader->context, kept, &given, error) || !check_sparse(&given, error) ||
        !operands_grow(operands, first + (given.is_sparse ? CSR_PARTS : 1), error)) {
        drop_given(&given);
        return false;
    }
    memcpy(operands->all + first, given.parts, (operands->count - first) * sizeof *given.parts);
    for (int i = first; i < operands->count; i++) {
        struct procedure_operand added = {
            .source = OPERAND_GIVEN,
            .view = operands->all[i].view,
            .array = array_number(operands, &operands->all[i]),
            .part = given.is_sparse ? CSR_INDPTR + (i - first) : CSR_NONE,
            .rows = given.rows,
            .columns = given.columns,
        };

        text_append(added.path, sizeof added.path, "%s", path);
        if (procedure_add(procedure, &added, error) < 0)
            return false;
    }
    return true;
}

static bool complete_procedure_operand(const struct reader *reader, int index, struct error *error)
{
    const struct operands *operands = &reader->draft->operands;
    const struct procedure_operand *checked = &operands->procedure->operands[index];
    const struct procedure_operand *head =
        checked->part == CSR_NONE ? checked : checked - (checked->part - CSR_INDPTR);
    struct job_operand *operand = &operands->all[index];

    operand->name = checked->path[0] ? checked->path : head->output[0] ? head->output : "scratch";
    operand->access = checked->access;
    operand->part = checked->part;
    operand->output = operand_is_written(operand) && head->output[0] ? head->output : NULL;
    if (checked->source == OPERAND_GIVEN)
        return true;
    operand->origin = checked->is_value ? ORIGIN_VALUE : ORIGIN_PRIVATE;
    operand->view = checked->view;
    return checked->source == OPERAND_LATE || make_array(operand, reader->user, error);
}

static bool check_trust(const struct procedure *procedure, const struct user *user,
                        struct error *error)
{
    const struct server *server = user->server;

    if (!procedure->is_user_code || !procedure->is_sandboxed || user_is_admin(user) ||
        server->config->allow_unconfined || !server->fleet ||
        fleet_can_confine(server->fleet, error))
        return true;
    error->code = ERROR_DENIED;
    return error_context(error, "this system cannot confine users' code, so only the daemon's "
                                "owner may run any unless allow_unconfined is set");
}

static bool read_procedure(struct reader *reader, struct error *error)
{
    struct document *document = &reader->draft->document;
    struct operands *operands = &reader->draft->operands;
    struct procedure *procedure = operands->procedure =
        procedure_read(document->procedure, document->args, bind_to_procedure, reader, error);

    if (!procedure || !procedure_check(procedure, error) ||
        !check_trust(procedure, reader->user, error) ||
        !operands_grow(operands, (int)procedure->operand_count, error))
        return false;
    for (int i = 0; i < operands->count; i++)
        if (!complete_procedure_operand(reader, i, error))
            return false;
    if (procedure->is_user_code && document->timeout == 0)
        document->timeout = reader->user->server->config->user_code_timeout;
    return true;
}

bool draft_read(struct draft *draft, const msgpack_object *map, struct user *user,
                draft_binder *bind, void *context, struct error *error)
{
    struct reader reader = {draft, user, bind, context};

    if (!document_parse(&draft->document, map, &user->server->devices, error) ||
        !after_parse(&draft->after, user, draft->document.after, error))
        return false;
    return draft->document.is_procedure ? read_procedure(&reader, error)
                                        : read_call(&reader, error);
}

char *draft_log(const struct draft *draft)
{
    return draft->operands.procedure ? excerpt_log(draft->operands.procedure->log) : NULL;
}

void draft_free(struct draft *draft)
{
    operands_free(&draft->operands);
    after_free(&draft->after);
}
