#include "daemon/network/tokens.h"

#include "proto/openssl.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#define SECRET_PREFIX "hcd_" /* by which people and scanners know one that has strayed */
#define HEX_DIGITS "0123456789abcdef"

/* After the heading, each line is "UID CREATED DIGEST". */
#define FILE_NAME "tokens"
#define DRAFT_NAME "tokens.new"
#define HEADING "hcd tokens "
#define FILE_VERSION 1

static_assert(TOKEN_BYTES == SHA256_DIGEST_LENGTH, "a digest fills its field");

void tokens_init(struct tokens *tokens)
{
    *tokens = (struct tokens){0};
    list_init(&tokens->changes);
}

void tokens_free(struct tokens *tokens)
{
    free(tokens->all);
}

static struct phrase hex_of(const unsigned char *bytes, size_t size)
{
    struct phrase hex = {""};

    for (size_t i = 0; i < size; i++)
        text_append(hex.text, sizeof hex.text, "%02x", bytes[i]);
    return hex;
}

struct phrase token_id(const struct token *token)
{
    return hex_of(token->digest, 4);
}

static bool hash(const char *secret, size_t length, unsigned char *digest, struct error *error)
{
    return openssl_load(error) &&
           (openssl.SHA256((const unsigned char *)secret, length, digest) ||
            error_set(error, ERROR_SYSTEM, "hashing a token: %s", openssl_reason().text));
}

bool tokens_prepare(struct error *error)
{
    unsigned char digest[TOKEN_BYTES];

    return hash("", 0, digest, error);
}

bool tokens_identify(const struct tokens *tokens, const char *secret, size_t length, uid_t *uid,
                     struct error *error)
{
    unsigned char digest[TOKEN_BYTES];
    const struct token *match = NULL;

    if (!hash(secret, length, digest, error))
        return false;
    for (size_t i = 0; i < tokens->count; i++)
        if (openssl.CRYPTO_memcmp(digest, tokens->all[i].digest, sizeof digest) == 0)
            match = &tokens->all[i];
    if (!match)
        return error_set(error, ERROR_DENIED, "the token is wrong, or has been revoked");
    *uid = match->uid;
    return true;
}

bool token_make(struct token *token, uid_t uid, struct phrase *secret, struct error *error)
{
    unsigned char bytes[TOKEN_BYTES];

    if (getentropy(bytes, sizeof bytes) < 0)
        return error_errno(error, ERROR_SYSTEM, "getting random bytes");
    *token = (struct token){.uid = uid, .created = time(NULL)};
    *secret = (struct phrase){SECRET_PREFIX};
    text_append(secret->text, sizeof secret->text, "%s", hex_of(bytes, sizeof bytes).text);
    return hash(secret->text, strlen(secret->text), token->digest, error);
}

/* The file */

/* Digits, and then `end`. Gives what follows that, or NULL. */
static const char *read_number(const char *text, char end, uint64_t *number)
{
    size_t length = strspn(text, "0123456789");

    *number = strtoull(text, NULL, 10);
    return length > 0 && length < 19 && text[length] == end ? text + length + 1 : NULL;
}

static bool parse_token(const char *line, struct token *token)
{
    uint64_t uid, created;

    if (!(line = read_number(line, ' ', &uid)) || uid >= (uid_t)-1 ||
        !(line = read_number(line, ' ', &created)) || strspn(line, HEX_DIGITS) != 2 * TOKEN_BYTES ||
        line[2 * TOKEN_BYTES] != '\n')
        return false;
    *token = (struct token){.uid = (uid_t)uid, .created = (int64_t)created};
    for (size_t i = 0; i < TOKEN_BYTES; i++)
        token->digest[i] = strtoul((char[]){line[2 * i], line[2 * i + 1], '\0'}, NULL, 16);
    return true;
}

static bool damaged(size_t line, struct error *error)
{
    return error_set(error, ERROR_STORE_FAILED,
                     "line %zu is damaged; remove the file, and create the tokens again", line);
}

static bool read_tokens(struct tokens *tokens, FILE *file, struct error *error)
{
    char line[128];
    uint64_t version;

    if (!fgets(line, sizeof line, file) || strncmp(line, HEADING, strlen(HEADING)) != 0 ||
        !read_number(line + strlen(HEADING), '\n', &version))
        return damaged(1, error);
    if (version != FILE_VERSION)
        return error_set(error, ERROR_STORE_FAILED,
                         "it has version %" PRIu64 ", and this hcd reads only %d", version,
                         FILE_VERSION);
    if (!(tokens->all = malloc(MAX_TOKENS * sizeof *tokens->all)))
        return error_no_memory(error);
    for (; fgets(line, sizeof line, file); tokens->count++)
        if (tokens->count == MAX_TOKENS || !parse_token(line, &tokens->all[tokens->count]))
            return damaged(tokens->count + 2, error);
    return !ferror(file) || error_errno(error, ERROR_STORE_FAILED, "reading it");
}

bool tokens_load(struct tokens *tokens, const char *folder, struct error *error)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/" FILE_NAME, folder);

    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT || error_errno(error, ERROR_STORE_FAILED, "cannot open %s", path);

    bool was_read = read_tokens(tokens, file, error);
    fclose(file);
    return was_read || error_context(error, "%s", path);
}

static bool write_tokens(int fd, const struct token *all, size_t count)
{
    bool is_written = dprintf(fd, HEADING "%d\n", FILE_VERSION) > 0;

    for (size_t i = 0; is_written && i < count; i++)
        is_written = dprintf(fd, "%u %" PRId64 " %s\n", all[i].uid, all[i].created,
                             hex_of(all[i].digest, TOKEN_BYTES).text) > 0;
    return is_written && fsync(fd) == 0;
}

bool tokens_save(const struct token *all, size_t count, const char *folder, struct error *error)
{
    int at = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (at < 0)
        return error_errno(error, ERROR_STORE_FAILED, "cannot open %s", folder);

    int fd = openat(at, DRAFT_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool is_saved = fd >= 0 && write_tokens(fd, all, count) &&
                    renameat(at, DRAFT_NAME, at, FILE_NAME) == 0 && fsync(at) == 0;
    if (!is_saved) {
        error_format_errno(error, ERROR_STORE_FAILED, "cannot write %s/" FILE_NAME, folder);
        unlinkat(at, DRAFT_NAME, 0);
    }
    if (fd >= 0)
        close(fd);
    close(at);
    return is_saved;
}
