#include "daemon/sharing.h"

#include "daemon/connection.h"
#include "daemon/server.h"
#include "daemon/user.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define LINGER_SECONDS 5.0
#define LINGER_COUNT 12 /* for each connection */

static bool remember(struct array *array, struct inode inode, struct error *error)
{
    array->inode = inode;
    HASH_ADD(by_inode, array->user->arrays.by_inode, inode, sizeof inode, array);
    return array->by_inode.tbl || error_no_memory(error);
}

void sharing_forget(struct array *array)
{
    if (!array->by_inode.tbl)
        return;
    HASH_DELETE(by_inode, array->user->arrays.by_inode, array);
    array->by_inode.tbl = NULL;
}

/* A memfd that has grown, or is now writable, starts afresh if nothing is using it. */
static struct array *recognise(struct user *user, struct inode inode, const struct segment *segment)
{
    struct array *array;

    HASH_FIND(by_inode, user->arrays.by_inode, &inode, sizeof inode, array);
    if (!array)
        return NULL;

    const struct segment *known = &array->backing->own;
    if (array->lingers_for && array->references == 1 &&
        (known->size != segment->size || known->is_writable != segment->is_writable)) {
        sharing_end_lingering(array);
        return NULL;
    }
    return array_hold(array);
}

static struct array *adopt(struct user *user, int *fd, const struct segment *segment,
                           struct inode inode, struct error *error)
{
    struct array *array = array_new(user, &(struct view){0}, segment->size, error);

    if (array && backing_adopt(array->backing, segment, error)) {
        *fd = -1;
        scheduler_array_set_home(array->sched, backing_home(array->backing));
        if (remember(array, inode, error))
            return array;
    }
    array_drop(array);
    return NULL;
}

struct array *sharing_import(struct request *request, size_t index, const struct view *view,
                             bool *is_writable, struct error *error)
{
    struct message *message = &request->message;
    struct segment segment;
    struct inode inode;

    if (index >= message->fd_count) {
        error_format(error, ERROR_BAD_ARGUMENT,
                     "descriptor %zu is needed, but %zu came with the message's first byte",
                     index + 1, message->fd_count);
        return NULL;
    }
    if (!segment_examine(&segment, message->fds[index], &inode, error) ||
        !view_check(view, segment.size, error))
        return NULL;
    *is_writable = segment.is_writable;

    struct array *array = recognise(request->user, inode, &segment);
    if (!array)
        return adopt(request->user, &message->fds[index], &segment, inode, error);
    if (!view_check(view, array->backing->size, error)) {
        error_format_context(error, "the memfd has grown while in use");
        array_drop(array);
        return NULL;
    }
    return array;
}

bool sharing_export(struct request *request, struct array *array, struct error *error)
{
    struct backing *backing = array->backing;
    struct segment segment;
    struct inode inode;
    char path[32];

    if (!backing->is_shared) {
        if (!segment_examine(&segment, backing->own.fd, &inode, error) ||
            !remember(array, inode, error))
            return false;
        backing->is_shared = true;
    }
    if (array->kind == ARRAY_VOLATILE) {
        channel_attach_fd(request_channel(request), backing->own.fd);
        return true;
    }

    snprintf(path, sizeof path, "/proc/self/fd/%d", backing->own.fd);
    int read_only = open(path, O_RDONLY | O_CLOEXEC);
    if (read_only < 0)
        return error_errno(error, ERROR_SYSTEM, "opening %s for reading", array_title(array).text);
    channel_attach_fd(request_channel(request), read_only);
    close(read_only);
    if (!request->connection->is_mapper && !request->connection->is_closed) {
        request->connection->is_mapper = true;
        request->user->arrays.mappers++;
    }
    return true;
}

/* Lingering */

void sharing_end_lingering(struct array *array)
{
    if (!array->lingers_for)
        return;
    array->lingers_for->lingering_count--;
    array->lingers_for = NULL;
    list_remove(&array->keeper);
    array_drop(array);
}

static void limit_lingering(struct connection *connection, size_t count)
{
    list_for_each (array, &connection->user->arrays.lingering, struct array, keeper) {
        if (connection->lingering_count <= count)
            return;
        if (array->lingers_for == connection)
            sharing_end_lingering(array);
    }
}

void sharing_linger(struct array *array, struct connection *connection)
{
    struct server *server = connection->server;

    if (array->is_listed || array->kind != ARRAY_VOLATILE || connection->is_closed)
        return;
    sharing_end_lingering(array_hold(array));
    array->lingers_for = connection;
    array->expiry = server_now(server) + LINGER_SECONDS;
    list_append(&array->user->arrays.lingering, &array->keeper);
    connection->lingering_count++;
    limit_lingering(connection, LINGER_COUNT);
    dispatcher_sweep_soon(&server->dispatcher);
}

void sharing_disconnect(struct connection *connection)
{
    limit_lingering(connection, 0);
    connection->user->arrays.mappers -= connection->is_mapper;
}

bool sharing_sweep(struct server *server, double now)
{
    bool has_more = false;

    list_for_each (user, &server->users, struct user, link) {
        list_for_each (array, &user->arrays.lingering, struct array, keeper)
            if (array->expiry <= now)
                sharing_end_lingering(array);
        has_more |= !list_empty(&user->arrays.lingering);
    }
    return has_more;
}
