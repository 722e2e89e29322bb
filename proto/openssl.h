/*
 * OpenSSL, loaded at its first use and called through a table.
 *
 * Nothing links it. So local clients do not pay for loading it, and the drop-in BLAS brings none
 * of its symbols into a program that has an OpenSSL of its own.
 */
#pragma once

#include "proto/error.h"
#include "proto/text.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

/* clang-format off */
#define OPENSSL_FUNCTIONS(X) \
    X(BIO_clear_flags) X(BIO_get_data) X(BIO_meth_new) X(BIO_meth_free) X(BIO_meth_set_ctrl) \
    X(BIO_meth_set_read) X(BIO_meth_set_write) X(BIO_new) X(BIO_set_data) X(BIO_set_flags) \
    X(BIO_set_init) X(CRYPTO_memcmp) X(ERR_clear_error) X(ERR_get_error) \
    X(ERR_reason_error_string) X(OPENSSL_init_ssl) X(SHA256) X(SSL_CTX_check_private_key) \
    X(SSL_CTX_ctrl) X(SSL_CTX_free) X(SSL_CTX_load_verify_file) X(SSL_CTX_new) \
    X(SSL_CTX_set_default_passwd_cb_userdata) X(SSL_CTX_set_default_verify_paths) \
    X(SSL_CTX_set_num_tickets) X(SSL_CTX_set_verify) X(SSL_CTX_use_PrivateKey_file) \
    X(SSL_CTX_use_certificate_chain_file) X(SSL_ctrl) X(SSL_do_handshake) X(SSL_free) \
    X(SSL_get0_param) X(SSL_get_error) X(SSL_get_verify_result) X(SSL_new) X(SSL_read_ex) \
    X(SSL_set1_host) X(SSL_set_accept_state) X(SSL_set_bio) X(SSL_set_connect_state) \
    X(SSL_shutdown) X(SSL_write_ex) X(TLS_method) X(X509_VERIFY_PARAM_set1_ip_asc) \
    X(X509_verify_cert_error_string)
/* clang-format on */

struct openssl {
#define DECLARE(name) __typeof__(name) *name;
    OPENSSL_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* Usable once openssl_load has succeeded. */
extern struct openssl openssl;

/* Any thread may call it, any number of times. */
bool openssl_load(struct error *error);

/* Why the last call on this thread failed. Empties the queue, which the program may share. */
struct phrase openssl_reason(void);
