/* hcd: `serve` is the daemon, `check` stands alone, and the other commands are its clients. */
#include "client/cli/commands.h"
#include "daemon/check.h"
#include "daemon/config.h"
#include "daemon/log.h"
#include "daemon/server.h"

#include <stdio.h>
#include <string.h>

enum { EXIT_STOPPED, EXIT_FAILED, EXIT_USAGE };

static int serve(int count, char *const *arguments)
{
    struct config config;
    struct error error;
    int status = EXIT_STOPPED;

    if (!config_load(&config, count, arguments, &error)) {
        log_line("%s", error.message);
        return EXIT_USAGE;
    }
    if (config.wants_help) {
        fputs(config_help, stdout);
    } else if (!server_run(&config, &error)) {
        log_line("%s", error.message);
        status = error.code == ERROR_BAD_ARGUMENT ? EXIT_USAGE : EXIT_FAILED;
    }
    config_free(&config);
    return status;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "serve") == 0)
        return serve(argc - 2, argv + 2);
    if (argc > 1 && strcmp(argv[1], "check") == 0)
        return check_main(argc - 2, argv + 2);
    return commands_main(argc, argv);
}
