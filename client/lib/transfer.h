/* Moving the elements of a held lease to or from local memory, in pipelined chunks. */
#pragma once

#include "client/lib/connection.h"
#include "proto/view.h"

struct transfer {
    struct hcd *hcd;
    uint64_t lease;
    struct view view; /* the lease's, of `memory` */
    char *memory;
    bool skips_zeros; /* of a dense upload: the daemon has zeros already */
};

bool transfer_download(const struct transfer *transfer, struct error *error);
bool transfer_upload(const struct transfer *transfer, struct error *error);

bool transfer_is_zero(const char *bytes, size_t size);
