#include "kernels/blas/gpu/ptx.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define TARGET ".target sm_90"
#define MARK "//sm_90a "

char *ptx_retarget(const char *binary, size_t size, size_t *new_size)
{
    size_t length = strnlen(binary, size);
    const char *target = memmem(binary, length, TARGET, strlen(TARGET));

    if (length >= INT_MAX || !target || !memmem(binary, length, MARK, strlen(MARK)))
        return NULL;

    int head = (int)(target - binary + strlen(TARGET));
    char *text;
    if (asprintf(&text, "%.*sa%.*s", head, binary, (int)length - head, binary + head) < 0)
        return NULL;
    for (char *mark = text; (mark = strstr(mark, MARK));)
        memset(mark, ' ', strlen(MARK));
    *new_size = strlen(text) + 1;
    return text;
}
