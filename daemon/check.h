/* `hcd check`: checks a sparse program, or prints its OpenCL. It needs no daemon. */
#pragma once

/* Takes the arguments after the command's name, and returns the exit status. */
int check_main(int count, char *const *arguments);
