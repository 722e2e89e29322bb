/* Copies a linked tree to nodes that name each other by index, as a client without sharing must. */
#include "tests/bench/programs/contender.h"

#include <stdint.h>

struct linked {
    uint64_t left, right;
    int64_t key, value;
};

struct flat {
    int32_t left, right;
    int64_t key, value;
};

/* The pointers are another process's, in which the tree begins at `address`. */
struct copy {
    const struct linked *tree;
    uint64_t address, root;
    struct flat *nodes;
    int32_t count;
};

static int32_t flatten(struct copy *copy, uint64_t pointer)
{
    if (!pointer)
        return -1;

    const struct linked *node = &copy->tree[(pointer - copy->address) / sizeof *node];
    int32_t index = copy->count++;
    int32_t left = flatten(copy, node->left);
    copy->nodes[index] = (struct flat){left, flatten(copy, node->right), node->key, node->value};
    return index;
}

static void repeat(void *context, size_t count)
{
    struct copy *copy = context;

    for (size_t i = 0; i < count; i++) {
        copy->count = 0;
        flatten(copy, copy->root);
    }
}

int main(int argc, char **argv)
{
    require(argc == 6, "takes NODES TREE_FD FLAT_FD ADDRESS ROOT");
    size_t count = parse_count(argv[1]);
    struct copy copy = {.tree = contender_map(argv[2], count * sizeof(struct linked)),
                        .nodes = contender_map(argv[3], count * sizeof(struct flat)),
                        .address = parse_count(argv[4]),
                        .root = parse_count(argv[5])};

    contender_serve("flattened and copied", repeat, &copy);
    return 0;
}
