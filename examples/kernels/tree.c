/*
 * Builds a binary search tree with ordinary pointers in a shared array, and has a device search it.
 * Nothing is serialised: tree.cl follows the same pointers.
 *
 * usage: tree tree.cl [DEVICE]
 */
#include <hcd.h>

#include <stdio.h>

#define NODES 10000
#define QUERIES (2 * NODES)

struct node {
    struct node *left, *right;
    int64_t key, value;
};

/* The tree maps each even number to its square. The array's first node is the root. */
static bool plant(struct hcd_view memory, struct hcd_error *error)
{
    struct hcd_lease *lease = hcd_acquire(memory, HCD_WRITE, error);
    struct node *nodes = memory.data;
    struct node *root = NULL;

    for (int64_t i = 0; lease && i < NODES; i++) {
        int64_t key = 2 * (i * 6181 % NODES);
        struct node **link = &root;

        while (*link)
            link = key < (*link)->key ? &(*link)->left : &(*link)->right;
        nodes[i] = (struct node){.key = key, .value = key * key};
        *link = &nodes[i];
    }
    return lease && hcd_release(lease, error) == HCD_OK;
}

static bool search(struct hcd *hcd, const char *source, const char *device, struct hcd_view tree,
                   struct hcd_error *error)
{
    static int64_t keys[QUERIES], values[QUERIES];
    struct hcd_job *job = hcd_job_new("kernel");
    int found = 0;

    for (int i = 0; i < QUERIES; i++)
        keys[i] = i;
    hcd_job_device(job, device);
    hcd_job_text(job, "source", source);
    hcd_job_text(job, "entry", "search");
    hcd_job_integer(job, "global", QUERIES);
    hcd_kernel_array(job, 0, "nodes", tree, HCD_READ);
    hcd_kernel_integer(job, 1, HCD_UINT64, (intptr_t)tree.data);
    hcd_kernel_array(job, 2, "keys", hcd_vector(HCD_INT64, QUERIES, keys), HCD_READ);
    hcd_kernel_array(job, 3, "values", hcd_vector(HCD_INT64, QUERIES, values), HCD_WRITE);

    enum hcd_status status = hcd_run(hcd, job, NULL, error);
    hcd_job_free(job);
    for (int i = 0; i < QUERIES; i++)
        found += values[i] == keys[i] * keys[i];
    if (status == HCD_OK)
        printf("found %d of %d keys\n", found, QUERIES);
    return status == HCD_OK;
}

int main(int argc, char **argv)
{
    static char source[1 << 16];
    FILE *file = argc > 1 ? fopen(argv[1], "r") : NULL;

    if (!file || fread(source, 1, sizeof source - 1, file) == 0) {
        fputs("usage: tree tree.cl [DEVICE]\n", stderr);
        return 2;
    }
    fclose(file);

    const int64_t bytes = NODES * sizeof(struct node);
    struct hcd_error error;
    struct hcd *hcd = hcd_connect(NULL, &error);
    struct hcd_array *tree =
        hcd ? hcd_array_create(hcd, HCD_UINT8, 1, &bytes, HCD_ROW_MAJOR, &error) : NULL;
    bool searched = tree && plant(hcd_array_view(tree), &error) &&
                    search(hcd, source, argc > 2 ? argv[2] : "auto", hcd_array_view(tree), &error);

    if (!searched)
        fprintf(stderr, "%s\n", error.message);
    hcd_array_close(tree);
    hcd_close(hcd);
    return !searched;
}
