#include "outputs/terminal/screen.h"

#include <glib.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/outfile.h"

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define WHOLE_SCREEN_SCROLLS "\033[r"
#define ERASE_BELOW "\033[J"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

enum { PLAIN_COLUMNS = 100, FOOTER_ROWS = 9, TALL_FOOTER_ROWS = 20 };

/* What Ctrl-Z must write, so that the shell gets its whole screen back. */
static char footer_undo[48];
static int footer_fd;
static volatile sig_atomic_t was_suspended;
static struct sigaction suspend_action;

static struct winsize terminal_size(FILE *out)
{
	struct winsize size = { 0 };

	if (ioctl(fileno(out), TIOCGWINSZ, &size) != 0 || !size.ws_col || !size.ws_row)
		size = (struct winsize){ .ws_row = 24, .ws_col = PLAIN_COLUMNS };
	if (outfile_columns(out))
		size.ws_col = MIN(size.ws_col, outfile_columns(out));
	return size;
}

static void on_suspend(int signal)
{
	was_suspended = write(footer_fd, footer_undo, strlen(footer_undo)) != 0;
	(void)raise(signal); /* SA_RESETHAND has put the default back */
}

static bool in_background(int fd)
{
	pid_t group = tcgetpgrp(fd);

	return group > 0 && group != getpgrp();
}

/* Line editors, pagers and password prompts all turn off one of these. */
static bool program_wants_terminal(int fd)
{
	struct termios modes;

	return tcgetattr(fd, &modes) != 0 || (~modes.c_lflag & (ICANON | ECHO));
}

struct screen_size screen_measure(struct screen *screen)
{
	struct winsize size = terminal_size(screen->out);
	int fd = fileno(screen->out);

	if (!screen->footer)
		return (struct screen_size){ in_background(fd) ? 0 : size.ws_row - 1, size.ws_col };
	screen->yielded |= was_suspended || in_background(fd) || program_wants_terminal(fd);
	if (screen->yielded || size.ws_row != screen->terminal_rows)
		screen_erase(screen);
	screen->terminal_rows = size.ws_row;

	int rows = size.ws_row >= 5 * TALL_FOOTER_ROWS / 2 ? TALL_FOOTER_ROWS : FOOTER_ROWS;

	return (struct screen_size){ screen->yielded || size.ws_row < 2 * rows ? 0 : rows,
				     size.ws_col };
}

static void place_footer(struct screen *screen, GString *out, int rows)
{
	struct sigaction action = { .sa_handler = on_suspend,
				    .sa_flags = SA_RESETHAND | SA_RESTART };
	int top = screen->terminal_rows - rows + 1;

	/* Index, unlike a newline, keeps the column of a line that the program has begun. */
	for (int i = 0; i < rows; i++)
		g_string_append(out, "\033D");
	g_string_append_printf(out, "\033[%dA" SAVE_CURSOR "\033[1;%dr" RESTORE_CURSOR, rows,
			       top - 1);
	g_snprintf(footer_undo, sizeof(footer_undo),
		   SAVE_CURSOR WHOLE_SCREEN_SCROLLS "\033[%d;1H" ERASE_BELOW RESTORE_CURSOR, top);
	footer_fd = fileno(screen->out);
	sigaction(SIGTSTP, NULL, &suspend_action);
	if (suspend_action.sa_handler != SIG_IGN)
		sigaction(SIGTSTP, &action, NULL);
}

void screen_draw(struct screen *screen, const char *text, struct screen_size size)
{
	g_autoptr(GString) out = g_string_new(NULL);
	int rows = 0;

	if (screen->footer && !screen->drawn_rows)
		place_footer(screen, out, size.rows);
	if (screen->footer)
		g_string_append_printf(out, SAVE_CURSOR "\033[%d;1H\033[m",
				       screen->terminal_rows - size.rows + 1);
	else if (screen->drawn_rows)
		g_string_append_printf(out, "\r\033[%dA", screen->drawn_rows);
	g_string_append(out, WRAP_OFF);
	for (; *text && rows < size.rows; rows++) {
		size_t length = strcspn(text, "\n");
		bool last = screen->footer && rows == size.rows - 1;

		g_string_append_printf(out, "\033[K%.*s%s", (int)length, text, last ? "" : "\r\n");
		text += length + (text[length] != '\0');
	}
	if (rows < size.rows || !screen->footer)
		g_string_append(out, ERASE_BELOW);
	g_string_append(out, screen->footer ? WRAP_ON RESTORE_CURSOR : WRAP_ON);
	screen->drawn_rows = screen->footer ? size.rows : rows;
	/* One write, so that the program's own output cannot land inside it. */
	outqueue_write(screen->queue, out->str);
}

void screen_erase(struct screen *screen)
{
	if (!screen->drawn_rows)
		return;
	if (screen->footer)
		sigaction(SIGTSTP, &suspend_action, NULL);

	g_autofree char *upward = g_strdup_printf("\r\033[%dA" ERASE_BELOW, screen->drawn_rows);

	if (!screen->footer || !was_suspended)
		outqueue_write(screen->queue, screen->footer ? footer_undo : upward);
	screen->drawn_rows = 0;
}
