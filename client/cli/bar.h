/* A progress bar on standard error. It appears only on a terminal, and only for long work. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define BAR_PERIOD 0.1 /* seconds from one drawing to the next */

struct bar {
    bool is_on_terminal, is_drawn;
    double start, next_drawing;
};

struct bar bar_begin(void);

/* May be called often: it draws only when it is time to. */
void bar_show(struct bar *bar, const char *title, double fraction);
void bar_clear(struct bar *bar);

/* A bar for a file that is read or written. */
struct file_bar {
    struct bar bar;
    const char *path;
};

/* As `struct progress` wants it. A `total` of 0 is unknown. */
void bar_report(void *file_bar, uint64_t done, uint64_t total);
