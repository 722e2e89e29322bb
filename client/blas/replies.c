#include "client/blas/replies.h"

#include "client/blas/predict.h"
#include "proto/value.h"

#include <stdio.h>

/* The root is nil if that fails. */
static void unpack(const struct hcd_result *result, msgpack_unpacked *reply)
{
    size_t size;
    const char *bytes = hcd_result_packed(result, &size);

    msgpack_unpacked_init(reply);
    if (msgpack_unpack_next(reply, bytes, size, NULL) != MSGPACK_UNPACK_SUCCESS)
        reply->data.type = MSGPACK_OBJECT_NIL;
}

static double device_flops(const msgpack_object *device)
{
    struct error ignored;
    uint64_t units;
    char class[16];

    if (!value_is(value_get(device, "state"), "ready") ||
        !value_text(value_get(device, "class"), "class", class, sizeof class, &ignored) ||
        !value_uint(value_get(device, "compute_units"), "compute_units", &units, &ignored))
        return 0;
    return predict_device_flops(class, units);
}

double reply_best_flops(const struct hcd_result *devices)
{
    msgpack_unpacked reply;
    double best = 0;

    unpack(devices, &reply);
    for (size_t i = 0; reply.data.type == MSGPACK_OBJECT_ARRAY && i < reply.data.via.array.size;
         i++)
        best = MAX(best, device_flops(&reply.data.via.array.ptr[i]));
    msgpack_unpacked_destroy(&reply);
    return best;
}

enum hcd_status reply_value(const struct hcd_result *result, double complex *value,
                            struct hcd_error *error)
{
    msgpack_unpacked reply;
    struct error cause;
    double re, im = 0;

    unpack(result, &reply);

    const msgpack_object *number = value_get(value_get(&reply.data, "outputs"), "value");
    bool is_pair = number && number->type == MSGPACK_OBJECT_ARRAY && number->via.array.size == 2;
    bool is_read = is_pair ? value_number(&number->via.array.ptr[0], "value", &re, &cause) &&
                                 value_number(&number->via.array.ptr[1], "value", &im, &cause)
                           : value_number(number, "value", &re, &cause);

    msgpack_unpacked_destroy(&reply);
    if (!is_read) {
        snprintf(error->message, sizeof error->message, "%s", cause.message);
        return error->code = HCD_BAD_MESSAGE;
    }
    *value = __builtin_complex(re, im);
    return HCD_OK;
}
