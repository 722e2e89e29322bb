#include "client/cli/screen.h"

#include "client/cli/table.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define ENTER "\033[?1049h\033[?25l" /* the other screen, without a cursor */
#define LEAVE "\033[m\033[?25h\033[?1049l"

/* Signal handlers need these. */
static struct termios usual_mode;
static bool has_keyboard;

bool screen_is_possible(void)
{
    const char *terminal = getenv("TERM");

    return isatty(STDOUT_FILENO) && terminal && strcmp(terminal, "dumb") != 0;
}

static void send_codes(const char *codes)
{
    while (write(STDOUT_FILENO, codes, strlen(codes)) < 0 && errno == EINTR)
        continue;
}

static void enter(void)
{
    struct termios mode = usual_mode;

    mode.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    if (has_keyboard)
        tcsetattr(STDIN_FILENO, TCSANOW, &mode);
    send_codes(ENTER);
}

void screen_close(void)
{
    send_codes(LEAVE);
    if (has_keyboard)
        tcsetattr(STDIN_FILENO, TCSANOW, &usual_mode);
}

/* A change of size only has to interrupt the wait. */
static void on_signal(int number)
{
    int saved = errno;

    if (number == SIGTSTP) {
        screen_close();
        raise(SIGSTOP);
        enter();
    } else if (number != SIGWINCH) {
        screen_close();
        signal(number, SIG_DFL);
        raise(number);
    }
    errno = saved;
}

void screen_open(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};

    has_keyboard = tcgetattr(STDIN_FILENO, &usual_mode) == 0;
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        sigaction(numbers[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART},
                  NULL);
    enter();
}

struct screen_size screen_size(void)
{
    struct winsize size;

    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || size.ws_row == 0 || size.ws_col == 0)
        return (struct screen_size){24, 80};
    return (struct screen_size){size.ws_row, size.ws_col};
}

/* Each line is erased just before it is drawn, so nothing flickers. */
void screen_draw(char *text)
{
    struct screen_size size = screen_size();

    for (int row = 1; row <= size.rows; row++) {
        char *line = strsep(&text, "\n");
        bool is_reversed = line && line[0] == SCREEN_REVERSE;

        printf("\033[%d;1H\033[K", row);
        if (!line)
            continue;

        int width = table_clip(line + is_reversed, size.columns);
        if (is_reversed)
            printf("\033[7m%s%*s\033[m", line + 1, size.columns - width, "");
        else
            fputs(line, stdout);
    }
    fflush(stdout);
}

bool screen_wait(double seconds)
{
    struct pollfd keyboard = {has_keyboard ? STDIN_FILENO : -1, POLLIN, 0};
    char key;

    if (poll(&keyboard, 1, (int)(1000 * seconds)) <= 0)
        return true;
    return read(STDIN_FILENO, &key, 1) == 1 && key != 'q' && key != 'Q';
}
