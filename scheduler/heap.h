/* An intrusive pairing heap: it never allocates, and each operation is logarithmic, amortised. */
#pragma once

struct heap_node {
    double key; /* must not change while the node is in a heap */
    struct heap_node *child, *next;
    struct heap_node *back; /* the previous sibling, or the parent of a first child */
};

/* Zeroed, it is empty. */
struct heap {
    struct heap_node *least;
};

void heap_insert(struct heap *heap, struct heap_node *node);
void heap_remove(struct heap *heap, struct heap_node *node);
