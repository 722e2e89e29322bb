/* Looks keys up in a binary search tree that its client linked with ordinary pointers. */
#include <hcd/memory.cl>

struct node {
    hcd_pointer left, right;
    long key, value;
};

kernel void search(HCD_SHARED, global const void *nodes, hcd_pointer root, global const long *keys,
                   global long *values)
{
    hcd_memory memory = HCD_MEMORY;
    long key = keys[get_global_id(0)];
    long value = -1;

    for (hcd_pointer at = root; at;) {
        global const struct node *node = hcd_read(&memory, struct node, at);

        if (node->key == key) {
            value = node->value;
            break;
        }
        at = key < node->key ? node->left : node->right;
    }
    values[get_global_id(0)] = value;
}
