#include "proto/endpoint.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct endpoint_path endpoint_for_user(void)
{
    const char *runtime = secure_getenv("XDG_RUNTIME_DIR");
    struct endpoint_path path;

    if (runtime && runtime[0] == '/' && access(runtime, W_OK) == 0)
        snprintf(path.text, sizeof path.text, "%s/hcd/hcd.sock", runtime);
    else
        snprintf(path.text, sizeof path.text, "/tmp/hcd-%u/hcd.sock", geteuid());
    return path;
}

bool endpoint_address(const char *path, struct sockaddr_un *address, struct error *error)
{
    size_t length = strlen(path);

    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (length == 0 || length >= sizeof address->sun_path)
        return error_set(error, ERROR_BAD_ARGUMENT,
                         "a socket's path takes 1 to %zu bytes, but \"%s\" has %zu",
                         sizeof address->sun_path - 1, path, length);
    memcpy(address->sun_path, path, length);
    return true;
}
