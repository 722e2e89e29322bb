/* An intrusive, circular, doubly linked list. A link that is in no list points at itself. */
#pragma once

#include "proto/macros.h"

#include <assert.h>
#include <stdbool.h>

struct list {
    struct list *prev, *next;
};

static inline void list_init(struct list *list)
{
    list->prev = list->next = list;
}

/* Of a head: whether the list has no items. Of a link: whether it is in no list. */
static inline bool list_empty(const struct list *list)
{
    return list->next == list;
}

static inline void list_append(struct list *list, struct list *link)
{
    link->prev = list->prev;
    link->next = list;
    list->prev->next = link;
    list->prev = link;
}

static inline void list_prepend(struct list *list, struct list *link)
{
    list_append(list->next, link);
}

/* Harmless on a link that is in no list. */
static inline void list_remove(struct list *link)
{
    link->prev->next = link->next;
    link->next->prev = link->prev;
    list_init(link);
}

static inline void *list_item_or_null(const struct list *list, struct list *link, size_t offset)
{
    assert(link); /* or the list was never initialised */
    return link == list ? NULL : (char *)link - offset;
}

/* The first, last or following item, or NULL. */
#define list_first(list, type, member) \
    ((type *)list_item_or_null(list, (list)->next, offsetof(type, member)))
#define list_last(list, type, member) \
    ((type *)list_item_or_null(list, (list)->prev, offsetof(type, member)))
#define list_next(list, item, type, member) \
    ((type *)list_item_or_null(list, (item)->member.next, offsetof(type, member)))

/* Declares `item` and walks the list. The body may remove or free `item`, but no other. */
#define list_for_each(item, list, type, member)                     \
    for (type *item = list_first(list, type, member), *item##_next; \
         item && (item##_next = list_next(list, item, type, member), true); item = item##_next)
