#include "proto/openssl.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define LIBRARY "libssl.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION)

struct openssl openssl;

static struct error failure;

static bool find_functions(void *library)
{
    static const struct {
        const char *name;
        void *slot;
    } functions[] = {
#define DESCRIBE(name) {#name, &openssl.name},
        OPENSSL_FUNCTIONS(DESCRIBE)
#undef DESCRIBE
    };

    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        void *address = dlsym(library, functions[i].name);

        if (!address)
            return false;
        memcpy(functions[i].slot, &address, sizeof address);
    }
    return true;
}

/* It is never torn down, since a program may close its connections at any stage of its exit. */
static void load(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);

    if (!library || !find_functions(library))
        error_format(&failure, ERROR_SYSTEM, "TLS and tokens need OpenSSL: %s", dlerror());
    else if (!openssl.OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_LOAD_SSL_STRINGS,
                                       NULL))
        error_format(&failure, ERROR_SYSTEM, "starting OpenSSL: %s", openssl_reason().text);
}

bool openssl_load(struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    if (failure.code)
        *error = failure;
    return !failure.code;
}

struct phrase openssl_reason(void)
{
    unsigned long code = openssl.ERR_get_error();
    const char *reason = ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code))
                                                : openssl.ERR_reason_error_string(code);
    struct phrase phrase;

    snprintf(phrase.text, sizeof phrase.text, "%s", reason ? reason : "no reason was given");
    openssl.ERR_clear_error();
    return phrase;
}
