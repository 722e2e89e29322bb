#include "kernels/blas/gpu/ptx.h"

#include <stdlib.h>
#include <string.h>

#define TARGET ".target sm_90"
#define MARK "//sm_90a "

char *ptx_retarget(const char *binary, size_t size, size_t *new_size)
{
    size_t length = strnlen(binary, size);
    const char *target = memmem(binary, length, TARGET, strlen(TARGET));

    if (!target || !memmem(binary, length, MARK, strlen(MARK)))
        return NULL;

    size_t head = (size_t)(target - binary) + strlen(TARGET);
    char *text = calloc(length + 2, 1);
    if (!text)
        return NULL;
    memcpy(text, binary, head);
    text[head] = 'a';
    memcpy(text + head + 1, binary + head, length - head);
    for (char *mark = text; (mark = strstr(mark, MARK));)
        memset(mark, ' ', strlen(MARK));
    *new_size = length + 2;
    return text;
}
