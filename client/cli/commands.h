/* The subcommands of `hcd` that talk to a running daemon. */
#pragma once

/* Takes main's own arguments, and returns the exit status. */
int commands_main(int argc, char **argv);
