/* What a service manager hands down: sockets that already listen, and one to report to. */
#pragma once

#include "proto/error.h"

#include <stdint.h>

#define SYSTEMD_FIRST_SOCKET 3

struct systemd {
    int socket_count;
    uint32_t metrics_sockets; /* a bit for each that has FileDescriptorName=metrics */
    int notify;               /* or -1 */
};

/* Takes them out of the environment, and keeps them from workers. */
bool systemd_open(struct systemd *systemd, struct error *error);
void systemd_close(struct systemd *systemd);

/* Such as "READY=1". Does nothing without a service manager. */
void systemd_notify(const struct systemd *systemd, const char *state);
