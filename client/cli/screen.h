/* The terminal as a screen that is drawn again and again, and given back as it was found. */
#pragma once

#include <stdbool.h>

struct screen_size {
    int rows, columns;
};

/* Whether standard output is a terminal that can do this. */
bool screen_is_possible(void);

/* Until screen_close, a signal that ends or stops the process gives the terminal back first. */
void screen_open(void);
void screen_close(void);

struct screen_size screen_size(void);

/* Shows as much of the lines as fits. A line that starts with \1 is shown in reverse. */
#define SCREEN_REVERSE '\1'
void screen_draw(char *text);

/* Waits that long, or until the size changes or a key is pressed. False if the key was q. */
bool screen_wait(double seconds);
