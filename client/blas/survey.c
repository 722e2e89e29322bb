#include "client/blas/survey.h"

#include "client/blas/predict.h"
#include "proto/value.h"

#include <math.h>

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

static double best_flops(const msgpack_object *devices)
{
    double best = 0;

    for (size_t i = 0; devices->type == MSGPACK_OBJECT_ARRAY && i < devices->via.array.size; i++)
        best = fmax(best, device_flops(&devices->via.array.ptr[i]));
    return best;
}

enum hcd_status survey_devices(struct hcd *hcd, double *flops, struct hcd_error *error)
{
    struct hcd_result *result;
    msgpack_unpacked reply;
    size_t size;

    if (hcd_request(hcd, "devices", NULL, 0, &result, error) != HCD_OK)
        return error->code;

    const char *bytes = hcd_result_packed(result, &size);
    msgpack_unpacked_init(&reply);
    *flops = msgpack_unpack_next(&reply, bytes, size, NULL) == MSGPACK_UNPACK_SUCCESS
                 ? best_flops(&reply.data)
                 : 0;
    msgpack_unpacked_destroy(&reply);
    hcd_result_free(result);
    return HCD_OK;
}
