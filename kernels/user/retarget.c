/*
 * The two targets differ in their calling conventions and in the numbers of two address spaces:
 * SPIR's generic (4) and constant (2) are NVIDIA's 0 and 4. The numbers are in mangled names too.
 */
#include "kernels/user/retarget.h"

#include <stdio.h>
#include <string.h>

#define NAME_BYTES 256

/* `new` must not be longer than `old`. */
static void replace_all(char *text, const char *old, const char *new)
{
    char *to = text;

    for (const char *found; (found = strstr(text, old)); text = (char *)found + strlen(old)) {
        to = (char *)memmove(to, text, (size_t)(found - text)) + (found - text);
        to = mempcpy(to, new, strlen(new));
    }
    memmove(to, text, strlen(text) + 1);
}

/* Only those that are declared, since the program's own functions may differ in nothing else. */
static void rename_built_ins(char *assembly, const char *old, const char *new)
{
    for (size_t index = 0;; index++) {
        const char *line = strstr(assembly, "\ndeclare ");
        char name[NAME_BYTES], renamed[NAME_BYTES];

        for (size_t i = 0; line && i < index; i++)
            line = strstr(line + 1, "\ndeclare ");
        if (!line || !(line = strchr(line, '@')))
            return;
        snprintf(name, sizeof name, "%.*s", (int)strcspn(line, "(") + 1, line);
        if (!strstr(name, old))
            continue;
        replace_all(memcpy(renamed, name, sizeof name), old, new);
        replace_all(assembly, name, renamed);
    }
}

size_t retarget_to_ptx(char *assembly)
{
    char *end = assembly;
    char *rest;

    rename_built_ins(assembly, "PU3AS4", "P");
    rename_built_ins(assembly, "PU3AS2", "PU3AS4");
    replace_all(assembly, " spir_func", "");
    replace_all(assembly, "spir_kernel", "ptx_kernel");
    replace_all(assembly, " addrspace(4)", "");
    replace_all(assembly, "addrspace(2)", "addrspace(4)");

    for (char *line = strtok_r(assembly, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (strncmp(line, "target ", strlen("target ")) == 0)
            continue;
        if (!strstr(line, "addrspace("))
            replace_all(line, "addrspacecast", "bitcast");

        size_t length = strlen(line);
        end = (char *)memmove(end, line, length + 1) + length;
        *end++ = '\n';
    }
    return (size_t)(end - assembly);
}
