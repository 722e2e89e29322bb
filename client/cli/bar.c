#include "client/cli/bar.h"

#include "proto/clock.h"
#include "proto/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define QUIET_SECONDS 0.5
#define CELLS 24
#define ERASE_LINE "\r\033[K"

struct bar bar_begin(void)
{
    const char *terminal = getenv("TERM");
    double start = clock_seconds();

    return (struct bar){
        .is_on_terminal = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0),
        .start = start,
        .next_drawing = start + QUIET_SECONDS,
    };
}

static size_t terminal_columns(void)
{
    struct winsize size;

    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void bar_show(struct bar *bar, const char *title, double fraction)
{
    char cells[CELLS + 1] = "";
    char line[256];

    if (!bar->is_on_terminal || clock_seconds() < bar->next_drawing)
        return;
    fraction = fmin(fmax(fraction, 0), 1);
    memset(cells, '.', CELLS);
    memset(cells, '#', (size_t)(fraction * CELLS));

    /* A line that wrapped could not be erased. */
    snprintf(line, MIN(sizeof line, terminal_columns()), "[%s] %3.0f%% %3.0f s  %s", cells,
             floor(100 * fraction), clock_seconds() - bar->start, title);
    text_sanitize(line);
    fprintf(stderr, ERASE_LINE "%s", line);
    bar->is_drawn = true;
    bar->next_drawing = clock_seconds() + BAR_PERIOD;
}

void bar_clear(struct bar *bar)
{
    if (bar->is_drawn)
        fputs(ERASE_LINE, stderr);
    bar->is_drawn = false;
}

void bar_report(void *file_bar, uint64_t done, uint64_t total)
{
    struct file_bar *file = file_bar;

    /* What goes to standard output may be on the same terminal, and must not be erased. */
    if (file->bar.is_on_terminal &&
        !(strcmp(file->path, "/dev/stdout") == 0 && isatty(STDOUT_FILENO)))
        bar_show(&file->bar, file->path, total ? (double)done / (double)total : 0);
}
