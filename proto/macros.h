/* Small generic helpers that C lacks. Arguments may be evaluated more than once. */
#pragma once

#include <stddef.h>
#include <sys/param.h> /* MIN and MAX */

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CEIL_DIV(value, divisor) (((value) + (divisor)-1) / (divisor))
#define ROUND_UP(value, unit) (CEIL_DIV(value, unit) * (unit))
#define ROUND_DOWN(value, unit) ((value) / (unit) * (unit))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, format_index + 1)))
