#include "client/lib/beacon.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

void beacon_init(struct beacon *beacon, int socket)
{
    *beacon = (struct beacon){.epoll = -1, .flag = -1, .socket = socket};
}

static bool watch(const struct beacon *beacon, int operation, int fd, uint32_t events)
{
    return epoll_ctl(beacon->epoll, operation, fd, &(struct epoll_event){.events = events}) == 0;
}

bool beacon_open(struct beacon *beacon, struct error *error)
{
    if (beacon->epoll >= 0)
        return true;
    if ((beacon->epoll = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
        (beacon->flag = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) >= 0 &&
        watch(beacon, EPOLL_CTL_ADD, beacon->flag, EPOLLIN) &&
        watch(beacon, EPOLL_CTL_ADD, beacon->socket, EPOLLIN))
        return true;
    error_format_errno(error, ERROR_SYSTEM, "making a descriptor to poll");
    beacon_close(beacon);
    return false;
}

void beacon_close(struct beacon *beacon)
{
    if (beacon->epoll >= 0)
        close(beacon->epoll);
    if (beacon->flag >= 0)
        close(beacon->flag);
    beacon_init(beacon, beacon->socket);
}

void beacon_update(struct beacon *beacon, bool raised, bool sending)
{
    eventfd_t count;

    if (beacon->epoll < 0)
        return;
    if (raised && !beacon->is_raised)
        eventfd_write(beacon->flag, 1);
    if (!raised && beacon->is_raised)
        eventfd_read(beacon->flag, &count);
    beacon->is_raised = raised;
    if (sending != beacon->watches_room &&
        watch(beacon, EPOLL_CTL_MOD, beacon->socket, EPOLLIN | (sending ? EPOLLOUT : 0)))
        beacon->watches_room = sending;
}
