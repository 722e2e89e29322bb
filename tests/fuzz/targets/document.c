/* Job documents in files, as JSON or as MessagePack, and printing them again. */
#include "client/cli/document.h"

#include "client/formats/json.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static FILE *nowhere;
    msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    struct error error = {0};
    msgpack_object job;
    bool was_read = document_read(fuzz_file(data, size, ".json"), zone, &job, &error);

    if (!nowhere)
        nowhere = fopen("/dev/null", "w");
    fuzz_expect(was_read, &error);
    if (was_read) {
        json_print(nowhere, &job);
        fuzz_job(&job);
    }
    msgpack_zone_free(zone);
    return 0;
}
