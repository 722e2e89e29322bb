/* The driver's own upload of a shared array that is not pinned. */
#include "tests/bench/programs/contender.h"
#include "tests/bench/programs/opencl.h"

struct upload {
    struct opencl opencl;
    size_t bytes;
    const void *from;
    cl_mem to;
};

static void upload_array(void *context, size_t count)
{
    struct upload *upload = context;

    while (count--)
        require(!clEnqueueWriteBuffer(upload->opencl.queue, upload->to, CL_FALSE, 0, upload->bytes,
                                      upload->from, 0, NULL, NULL),
                "cannot write a buffer");
    opencl_finish(&upload->opencl);
}

int main(int argc, char **argv)
{
    require(argc == 4, "takes DEVICE BYTES FROM_FD");
    struct upload upload = {.opencl = opencl_open(argv[1]), .bytes = parse_count(argv[2])};

    upload.from = contender_map(argv[3], upload.bytes);
    upload.to = opencl_buffer(&upload.opencl, upload.bytes, NULL);
    contender_serve("clEnqueueWriteBuffer", upload_array, &upload);
    opencl_close(&upload.opencl);
    return 0;
}
