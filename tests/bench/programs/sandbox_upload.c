/* A sandbox's upload of a read-only shared array: the same one, or a new one each time. */
#include "tests/bench/programs/contender.h"
#include "tests/unit/errand_rig.h"

#include <string.h>

#define PIECE_BYTES (64 * MIB)

struct upload {
    struct rig rig;
    struct shared array;
    bool is_fresh;
};

static void upload_array(void *context, size_t count)
{
    struct upload *upload = context;
    struct trip trip = {.way = WAY_SANDBOX,
                        .script = {ACT_UPLOAD, PIECE_BYTES, 0, ""},
                        .visits = {visit_of(&upload->array, ACCESS_READ)}};

    while (count--) {
        if (upload->is_fresh)
            fleet_forget_segment(upload->rig.fleet, upload->array.fd);
        trip_make_last(&upload->rig, &trip, ERROR_NONE);
    }
}

int main(int argc, char **argv)
{
    static struct upload upload;

    require(argc == 5, "takes DEVICE_ID BYTES FD same|fresh");
    upload.rig = (struct rig){.id = argv[1], .mode = MEMORY_BUFFER};
    upload.array = (struct shared){.size = parse_count(argv[2]), .fd = (int)parse_count(argv[3])};
    upload.is_fresh = strcmp(argv[4], "fresh") == 0;
    puppets_open(&upload.rig);
    contender_serve("a sandbox", upload_array, &upload);
    rig_close(&upload.rig);
    return 0;
}
