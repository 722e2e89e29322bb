#include "client/cli/tally.h"

#include "client/cli/document.h"
#include "proto/value.h"

#include <inttypes.h>
#include <stdio.h>

void tally_begin(struct tally *tally, const struct client *client, bool is_list)
{
    *tally = (struct tally){.client = client, .is_list = is_list};
    buffer_init(&tally->json);
}

static void pack_entry(msgpack_packer *packer, uint64_t id, const char *key, const char *state,
                       const struct error *failure)
{
    msgpack_pack_map(packer, failure ? 4 : 3);
    if (id)
        pack_uint_field(packer, "id", id);
    else
        pack_text_field(packer, "id", NULL);
    pack_text_field(packer, "key", key[0] ? key : NULL);
    pack_text_field(packer, "state", state);
    if (failure) {
        pack_text(packer, "error");
        pack_error(packer, failure);
    }
}

void tally_add(struct tally *tally, uint64_t id, const char *key, const char *state,
               const struct error *failure)
{
    FILE *stream = failure ? stderr : stdout;

    tally->count++;
    tally->failures += failure != NULL;
    tally->has_failed_job |= failure && !client_is_bad_input(failure->code);
    if (client_has(tally->client, OPTION_JSON)) {
        pack_entry(&tally->json.packer, id, key, state, failure);
    } else if (!failure && client_has(tally->client, OPTION_DETACH)) {
        printf("%" PRIu64 "\n", id);
    } else {
        fputs("job", stream);
        if (id)
            fprintf(stream, " %" PRIu64, id);
        if (key[0])
            fprintf(stream, " (%s)", key);
        fprintf(stream, " %s%s%s\n", state, failure ? ": " : "", failure ? failure->message : "");
    }
    fflush(stream);
}

void tally_fail(struct tally *tally, uint64_t id, const char *key, const struct error *failure)
{
    tally_add(tally, id, key, failure->code == ERROR_CANCELLED ? "cancelled" : "failed", failure);
}

static bool print_json(struct tally *tally, struct error *error)
{
    return tally->is_list ? document_print_list(&tally->json, tally->count, error)
                          : document_print(&tally->json, error);
}

bool tally_end(struct tally *tally, bool is_whole, struct error *error)
{
    is_whole = is_whole && (!client_has(tally->client, OPTION_JSON) || print_json(tally, error));
    buffer_close(&tally->json);
    return is_whole &&
           (tally->failures == 0 ||
            error_set(error, tally->has_failed_job ? ERROR_DEPENDENCY_FAILED : ERROR_BAD_ARGUMENT,
                      "%u of %u jobs did not succeed", tally->failures, tally->count));
}
