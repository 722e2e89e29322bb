/* The search of examples/kernels/tree.cl, over nodes that name each other by index. */
struct node {
    int left, right;
    long key, value;
};

kernel void search(global const struct node *nodes, int root, global const long *keys,
                   global long *values)
{
    long key = keys[get_global_id(0)];
    long value = -1;

    for (int at = root; at >= 0;) {
        if (nodes[at].key == key) {
            value = nodes[at].value;
            break;
        }
        at = key < nodes[at].key ? nodes[at].left : nodes[at].right;
    }
    values[get_global_id(0)] = value;
}
