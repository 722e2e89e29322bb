#include "proto/tls.h"

#include "proto/openssl.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static_assert(CIPHER_RECORD_BYTES == SSL3_RT_MAX_PLAIN_LENGTH, "a read must take a whole record");

struct tls_identity {
    SSL_CTX *context;
};

struct tls {
    struct cipher cipher;
    pthread_mutex_t lock; /* the channel's two halves may be on two threads */
    SSL *session;
    BIO_METHOD *method;
    int socket;       /* during a call */
    int socket_errno; /* of that call; 0 at the end of the stream */
    bool is_sound;    /* the handshake is over, and nothing has failed since */
};

/* The socket. OpenSSL's own way of writing to one would raise SIGPIPE. */

static int note_outcome(BIO *bio, ssize_t size, int direction)
{
    struct tls *tls = openssl.BIO_get_data(bio);

    tls->socket_errno = size < 0 ? errno : 0;
    openssl.BIO_clear_flags(bio, BIO_FLAGS_RWS | BIO_FLAGS_SHOULD_RETRY);
    if (tls->socket_errno == EAGAIN)
        openssl.BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
    return (int)size;
}

static int read_socket(BIO *bio, char *bytes, int size)
{
    const struct tls *tls = openssl.BIO_get_data(bio);

    return note_outcome(bio, recv(tls->socket, bytes, size, MSG_DONTWAIT), BIO_FLAGS_READ);
}

static int write_socket(BIO *bio, const char *bytes, int size)
{
    const struct tls *tls = openssl.BIO_get_data(bio);

    return note_outcome(bio, send(tls->socket, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL),
                        BIO_FLAGS_WRITE);
}

static long control_socket(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static bool attach_socket(struct tls *tls)
{
    BIO_METHOD *method = tls->method = openssl.BIO_meth_new(BIO_TYPE_SOURCE_SINK, "hcd");
    BIO *bio;

    if (!method || !openssl.BIO_meth_set_read(method, read_socket) ||
        !openssl.BIO_meth_set_write(method, write_socket) ||
        !openssl.BIO_meth_set_ctrl(method, control_socket) || !(bio = openssl.BIO_new(method)))
        return false;
    openssl.BIO_set_data(bio, tls);
    openssl.BIO_set_init(bio, true);
    openssl.SSL_set_bio(tls->session, bio, bio);
    return true;
}

/* The cipher */

static struct tls *enter(struct channel *channel)
{
    struct tls *tls = CONTAINER_OF(channel->cipher, struct tls, cipher);

    pthread_mutex_lock(&tls->lock);
    tls->socket = channel->socket;
    openssl.ERR_clear_error();
    return tls;
}

/* `result` is that of OpenSSL's last call. */
static enum channel_status leave(struct tls *tls, int result, struct error *error)
{
    int kind = openssl.SSL_get_error(tls->session, result);
    enum channel_status status = CHANNEL_CLOSED;

    if (kind == SSL_ERROR_NONE) {
        status = CHANNEL_OK;
    } else if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE) {
        status = CHANNEL_AGAIN;
    } else if (kind == SSL_ERROR_SSL) {
        status = CHANNEL_FAILED;
        error_format(error, ERROR_DISCONNECTED, "TLS failed: %s", openssl_reason().text);
    } else if (kind == SSL_ERROR_SYSCALL && tls->socket_errno) {
        errno = tls->socket_errno;
        error_format_errno(error, ERROR_DISCONNECTED, "the connection broke");
    } else {
        error_format(error, ERROR_DISCONNECTED, "the connection was closed");
    }
    if (status == CHANNEL_CLOSED || status == CHANNEL_FAILED) {
        tls->is_sound = false;
        openssl.ERR_clear_error();
    }
    pthread_mutex_unlock(&tls->lock);
    return status;
}

static enum channel_status receive_records(struct channel *channel, char *bytes, size_t room,
                                           size_t *size, struct error *error)
{
    struct tls *tls = enter(channel);
    int result = 1;
    size_t step;

    for (*size = 0; room - *size >= CIPHER_RECORD_BYTES; *size += step)
        if (!(result = openssl.SSL_read_ex(tls->session, bytes + *size, room - *size, &step)))
            break;

    enum channel_status status = leave(tls, result, error);
    return *size > 0 && status != CHANNEL_FAILED ? CHANNEL_OK : status;
}

static enum channel_status send_record(struct channel *channel, const char *bytes, size_t size,
                                       size_t *sent, struct error *error)
{
    struct tls *tls = enter(channel);

    return leave(tls, openssl.SSL_write_ex(tls->session, bytes, size, sent), error);
}

static void free_tls(struct channel *channel)
{
    struct tls *tls = enter(channel);

    if (tls->is_sound)
        openssl.SSL_shutdown(tls->session);
    openssl.SSL_free(tls->session);
    openssl.BIO_meth_free(tls->method);
    openssl.ERR_clear_error();
    pthread_mutex_unlock(&tls->lock);
    pthread_mutex_destroy(&tls->lock);
    free(tls);
}

/* Starting */

static bool failed_setup(struct error *error)
{
    return error_set(error, ERROR_SYSTEM, "setting up TLS: %s", openssl_reason().text);
}

static SSL_CTX *new_context(struct error *error)
{
    const long mode = SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                      SSL_MODE_RELEASE_BUFFERS;

    if (!openssl_load(error))
        return NULL;
    openssl.ERR_clear_error();

    SSL_CTX *context = openssl.SSL_CTX_new(openssl.TLS_method());
    if (context &&
        openssl.SSL_CTX_ctrl(context, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_3_VERSION, NULL) &&
        openssl.SSL_CTX_ctrl(context, SSL_CTRL_MODE, mode, NULL) &&
        openssl.SSL_CTX_set_num_tickets(context, 0))
        return context;
    failed_setup(error);
    openssl.SSL_CTX_free(context);
    return NULL;
}

/* The channel frees whatever this leaves. */
static SSL *new_session(struct channel *channel, SSL_CTX *context, struct error *error)
{
    struct tls *tls = malloc(sizeof *tls);

    if (!tls) {
        (void)error_no_memory(error);
        return NULL;
    }
    *tls = (struct tls){.cipher = {receive_records, send_record, free_tls},
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .session = openssl.SSL_new(context)};
    channel->cipher = &tls->cipher;
    return (tls->session && attach_socket(tls)) || failed_setup(error) ? tls->session : NULL;
}

static bool use_files(SSL_CTX *context, const char *certificate, const char *key,
                      struct error *error)
{
    static char no_passphrase[] = ""; /* rather than a prompt for one */

    openssl.SSL_CTX_set_default_passwd_cb_userdata(context, no_passphrase);
    if (!openssl.SSL_CTX_use_certificate_chain_file(context, certificate))
        return error_set(error, ERROR_BAD_ARGUMENT, "cannot use %s as a PEM certificate: %s",
                         certificate, openssl_reason().text);
    if (!openssl.SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) ||
        !openssl.SSL_CTX_check_private_key(context))
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "cannot use %s as the unencrypted PEM key of %s: %s", key, certificate,
                         openssl_reason().text);
    return true;
}

struct tls_identity *tls_identity_load(const char *certificate, const char *key,
                                       struct error *error)
{
    struct tls_identity *identity = calloc(1, sizeof *identity);

    if ((identity || error_no_memory(error)) && (identity->context = new_context(error)) &&
        use_files(identity->context, certificate, key, error))
        return identity;
    tls_identity_free(identity);
    return NULL;
}

void tls_identity_free(struct tls_identity *identity)
{
    if (identity && identity->context)
        openssl.SSL_CTX_free(identity->context);
    free(identity);
}

bool tls_accept(struct channel *channel, struct tls_identity *identity, struct error *error)
{
    SSL *session = new_session(channel, identity->context, error);

    if (session)
        openssl.SSL_set_accept_state(session);
    return session;
}

static bool trust(SSL_CTX *context, const char *trusted, struct error *error)
{
    openssl.SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    if (!trusted)
        return openssl.SSL_CTX_set_default_verify_paths(context) || failed_setup(error);
    return openssl.SSL_CTX_load_verify_file(context, trusted) ||
           error_set(error, ERROR_BAD_FILE, "cannot read certificates from %s: %s", trusted,
                     openssl_reason().text);
}

static bool expect_host(SSL *session, const char *host, struct error *error)
{
    openssl.SSL_set_connect_state(session);
    if (openssl.X509_VERIFY_PARAM_set1_ip_asc(openssl.SSL_get0_param(session), host))
        return true;
    return (openssl.SSL_set1_host(session, host) &&
            openssl.SSL_ctrl(session, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
                             (void *)host)) ||
           failed_setup(error);
}

bool tls_connect(struct channel *channel, const char *host, const char *trusted,
                 struct error *error)
{
    SSL_CTX *context = new_context(error);
    SSL *session;

    if (!context)
        return false;

    bool is_ready = trust(context, trusted, error) &&
                    (session = new_session(channel, context, error)) &&
                    expect_host(session, host, error);
    openssl.SSL_CTX_free(context); /* the session has a reference of its own */
    return is_ready;
}

enum channel_status tls_handshake(struct channel *channel, bool *wants_room, struct error *error)
{
    struct tls *tls = enter(channel);
    int result = openssl.SSL_do_handshake(tls->session);
    long verdict = openssl.SSL_get_verify_result(tls->session);

    tls->is_sound = result == 1;
    *wants_room = openssl.SSL_get_error(tls->session, result) == SSL_ERROR_WANT_WRITE;

    enum channel_status status = leave(tls, result, error);
    if (status == CHANNEL_FAILED && verdict != X509_V_OK)
        error_format(error, ERROR_DENIED, "its certificate is not to be trusted: %s",
                     openssl.X509_verify_cert_error_string(verdict));
    return status;
}
