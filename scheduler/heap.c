#include "scheduler/heap.h"

#include <stddef.h>

/* Of equal keys, `a` stays on top. */
static struct heap_node *meld(struct heap_node *a, struct heap_node *b)
{
    if (!a || !b)
        return a ? a : b;

    struct heap_node *top = b->key < a->key ? b : a;
    struct heap_node *under = top == a ? b : a;

    under->next = top->child;
    under->back = top;
    if (top->child)
        top->child->back = under;
    top->child = under;
    return top;
}

/* Melds siblings in pairs from the left, and then the pairs from the right. */
static struct heap_node *meld_siblings(struct heap_node *first)
{
    struct heap_node *pairs = NULL;
    struct heap_node *top = NULL;

    while (first) {
        struct heap_node *second = first->next;
        struct heap_node *rest = second ? second->next : NULL;
        struct heap_node *pair = meld(first, second);

        pair->next = pairs;
        pairs = pair;
        first = rest;
    }
    while (pairs) {
        struct heap_node *rest = pairs->next;

        top = meld(top, pairs);
        pairs = rest;
    }
    return top;
}

void heap_insert(struct heap *heap, struct heap_node *node)
{
    node->child = NULL;
    heap->least = meld(heap->least, node);
}

void heap_remove(struct heap *heap, struct heap_node *node)
{
    struct heap_node *children = meld_siblings(node->child);

    if (node == heap->least) {
        heap->least = children;
        return;
    }
    *(node->back->child == node ? &node->back->child : &node->back->next) = node->next;
    if (node->next)
        node->next->back = node->back;
    heap->least = meld(heap->least, children);
}
