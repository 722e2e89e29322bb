/*
 * Blobs: from a caller's content to a row, and away again when no input, output or array names it.
 *
 * blobs_attach is for the loop; the rest are for a request's `run`.
 */
#pragma once

#include "daemon/store/request.h"

enum cap { WITHIN_CAP, BEYOND_CAP };

/* Makes the content, if there is any, that part of the request, and gives it a blob id. */
void blobs_attach(struct store_request *request, struct part *part, struct store_content *content,
                  enum cap cap);

/* Fails, before anything is written, if a part's file failed or the cap leaves no room. */
bool blobs_admit(struct store_request *request, struct database *database, enum cap cap,
                 struct error *error);

/* Gives the blob its row unless it has one, and gives what is to name it. */
bool blobs_record(struct database *database, struct part *part, struct store_content *content,
                  struct error *error);

/* Deletes the blob unless something still names it. Comes after all recording. 0 is no blob. */
bool blobs_collect(struct store_request *request, struct database *database, uint64_t blob,
                   struct error *error);

/* Deletes one job's or array's rows, and collects the blobs that `selection` finds in them. */
bool blobs_release(struct store_request *request, struct database *database,
                   const struct query *selection, const struct query *deletion,
                   struct error *error);
