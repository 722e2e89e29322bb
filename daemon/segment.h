/* Segments: the memfds that hold arrays. None can shrink, so no mapping of one can fault. */
#pragma once

#include "proto/error.h"

#include <stdint.h>

struct server;

/* What a memfd is known by, whichever descriptor names it. */
struct inode {
    uint64_t device, number;
};

struct segment {
    int fd;
    uint64_t size;
    bool is_writable;
    char *mapping; /* NULL until segment_map */
};

/* Zeroed, and without pages until it is touched. */
bool segment_create(struct segment *segment, uint64_t size, struct error *error);

/* Checks a client's descriptor and describes it, without taking it. */
bool segment_examine(struct segment *segment, int fd, struct inode *inode, struct error *error);

bool segment_map(struct segment *segment, struct error *error);

/*
 * Through the descriptor, so that no new page is faulted in. A long write takes huge pages if it
 * can, which halves its time. Any thread.
 */
bool segment_write(const struct segment *segment, uint64_t offset, const char *bytes, size_t size);

/* No order may be using it. */
void segment_close(struct server *server, struct segment *segment);
