/*
 * Tokens: random secrets, each of which stands for a Unix user over TCP.
 *
 * Only their SHA-256 digests are kept, in the file `tokens` of the state folder. A secret has 256
 * random bits, so its digest needs no salt or stretching.
 */
#pragma once

#include "proto/error.h"
#include "proto/list.h"
#include "proto/text.h"

#include <sys/types.h>

#define TOKEN_BYTES 32
#define MAX_TOKENS 4096

struct token {
    uid_t uid;
    int64_t created; /* seconds since 1970 */
    unsigned char digest[TOKEN_BYTES];
};

struct tokens {
    struct token *all;
    size_t count;
    bool is_unsaved;     /* the file still has tokens that were revoked */
    struct list changes; /* the first is being written; see methods/tokens.c */
};

void tokens_init(struct tokens *tokens);
void tokens_free(struct tokens *tokens);

/* Loads what hashing needs, so that no client has to wait for that. */
bool tokens_prepare(struct error *error);

/* Its time depends on neither the secret nor the digests. */
bool tokens_identify(const struct tokens *tokens, const char *secret, size_t length, uid_t *uid,
                     struct error *error);

/* The rest may block, and any thread may call it. */

bool token_make(struct token *token, uid_t uid, struct phrase *secret, struct error *error);

/* The start of its digest: a name for it that gives nothing away. */
struct phrase token_id(const struct token *token);

/* A file that is damaged, or of a later version, is refused and left as it is. */
bool tokens_load(struct tokens *tokens, const char *folder, struct error *error);

/* Replaces the file, whole or not at all. On success it is on disk. */
bool tokens_save(const struct token *all, size_t count, const char *folder, struct error *error);
