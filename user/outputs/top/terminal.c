#include "outputs/top/terminal.h"

#include <fcntl.h>
#include <glib-unix.h>
#include <locale.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/text.h"

enum { ESCAPE_DELAY_MS = 50 };

struct top_terminal {
	SCREEN *screen;
	WINDOW *keys; /* a pad, since reading from a window would also refresh it */
	void (*on_key)(void *context, int key);
	void (*draw)(void *context);
	void *context;
	GThreadPool *sender;
	bool sending;
	bool stale; /* the screen needs another frame */
	bool resized;
	bool hung_up;
	guint input_source;
	guint resize_source;
	int real_stderr; /* -1 if messages are not held back */
	int held_stderr;
};

/* A style's number is also that of its colour pair. */
static const struct {
	attr_t attributes;
	short colour; /* -1 is the terminal's own */
} styles[TOP_STYLE_COUNT] = {
	[TOP_STYLE_PLAIN] = { A_NORMAL, -1 },
	[TOP_STYLE_TITLE] = { A_BOLD, -1 },
	[TOP_STYLE_BAR] = { A_REVERSE, COLOR_CYAN },
	[TOP_STYLE_SORTED] = { A_BOLD | A_UNDERLINE, COLOR_CYAN },
	[TOP_STYLE_SELECTED] = { A_REVERSE, -1 },
	[TOP_STYLE_NOTICE] = { A_NORMAL, COLOR_YELLOW },
	[TOP_STYLE_ALARM] = { A_BOLD, COLOR_RED },
};

static bool is_coloured;
static bool has_utf8;

static short pair_of(enum top_style style)
{
	return (short)(is_coloured && styles[style].colour >= 0 ? style : 0);
}

static void start_colours(void)
{
	const char *refused = g_getenv("NO_COLOR");

	is_coloured = !(refused && *refused) && has_colors() && start_color() == OK &&
		      use_default_colors() == OK;
	for (enum top_style style = 0; style < TOP_STYLE_COUNT; style++) {
		if (pair_of(style))
			init_pair(pair_of(style), styles[style].colour, -1);
	}
}

static gboolean on_input(int fd, GIOCondition condition, void *data);

/* Does whatever had to wait for the last frame, and starts the next if one is needed. */
static void catch_up(struct top_terminal *terminal)
{
	struct winsize size;
	wint_t key;

	if (terminal->sending || terminal->hung_up)
		return;
	if (terminal->resized && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) {
		resize_term(size.ws_row, size.ws_col);
		clearok(curscr, TRUE);
	}
	terminal->resized = false;
	for (int kind; (kind = wget_wch(terminal->keys, &key)) != ERR; terminal->stale = true) {
		if (key == '\f')
			clearok(curscr, TRUE);
		terminal->on_key(terminal->context,
				 kind == KEY_CODE_YES ? TOP_KEY((int)key) : (int)key);
	}
	if (terminal->stale) {
		erase();
		terminal->draw(terminal->context);
		terminal->stale = false;
		terminal->sending = true;
		g_clear_handle_id(&terminal->input_source, g_source_remove);
		g_thread_pool_push(terminal->sender, terminal, NULL);
	} else if (!terminal->input_source) {
		terminal->input_source =
			g_unix_fd_add(STDIN_FILENO, G_IO_IN | G_IO_HUP, on_input, terminal);
	}
}

void top_terminal_redraw(struct top_terminal *terminal)
{
	terminal->stale = true;
	catch_up(terminal);
}

static gboolean on_sent(void *data)
{
	((struct top_terminal *)data)->sending = false;
	catch_up(data);
	return G_SOURCE_REMOVE;
}

static void send_frame(void *data, void *unused)
{
	(void)unused;
	refresh();
	g_idle_add_full(G_PRIORITY_DEFAULT, on_sent, data, NULL);
}

static gboolean on_input(int fd, GIOCondition condition, void *data)
{
	struct top_terminal *terminal = data;

	(void)fd;
	terminal->input_source = 0;
	terminal->hung_up = condition & (G_IO_HUP | G_IO_ERR);
	if (terminal->hung_up)
		terminal->on_key(terminal->context, TOP_KEY_HANGUP);
	catch_up(terminal);
	return G_SOURCE_REMOVE;
}

static gboolean on_resize(void *data)
{
	((struct top_terminal *)data)->resized = true;
	top_terminal_redraw(data);
	return G_SOURCE_CONTINUE;
}

/* The messages wait in a file in memory. */
static void hold_stderr(struct top_terminal *terminal)
{
	terminal->real_stderr = -1;
	terminal->held_stderr =
		isatty(STDERR_FILENO) ? memfd_create("accountd-messages", MFD_CLOEXEC) : -1;
	if (terminal->held_stderr < 0)
		return;
	terminal->real_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	dup2(terminal->held_stderr, STDERR_FILENO);
}

static void release_stderr(const struct top_terminal *terminal)
{
	char text[4096];

	if (terminal->real_stderr < 0)
		return;
	dup2(terminal->real_stderr, STDERR_FILENO);
	close(terminal->real_stderr);
	lseek(terminal->held_stderr, 0, SEEK_SET);
	for (ssize_t bytes; (bytes = read(terminal->held_stderr, text, sizeof(text))) > 0;)
		fwrite(text, 1, bytes, stderr);
	close(terminal->held_stderr);
}

struct top_terminal *top_terminal_open(void (*on_key)(void *context, int key),
				       void (*draw)(void *context), void *context)
{
	/* All of accountd's text is UTF-8, also where sudo or ssh dropped the locale. */
	has_utf8 = setlocale(LC_CTYPE, "C.UTF-8");

	SCREEN *screen = newterm(NULL, stdout, stdin);

	if (!screen || !tigetstr("cup")) {
		if (screen) {
			endwin();
			delscreen(screen);
		}
		diag_error("cannot draw on a terminal of type '%s'",
			   g_getenv("TERM") ? g_getenv("TERM") : "");
		diag_hint("set TERM, or use --once");
		return NULL;
	}

	struct top_terminal *terminal = g_new(struct top_terminal, 1);

	cbreak();
	noecho();
	nonl();
	curs_set(0);
	set_escdelay(ESCAPE_DELAY_MS);
	start_colours();
	*terminal = (struct top_terminal){
		.screen = screen,
		.on_key = on_key,
		.context = context,
		.draw = draw,
		.keys = newpad(1, 1),
		.sender = g_thread_pool_new(send_frame, NULL, 1, TRUE, NULL),
		.resize_source = g_unix_signal_add(SIGWINCH, on_resize, terminal),
	};
	keypad(terminal->keys, TRUE);
	nodelay(terminal->keys, TRUE);
	hold_stderr(terminal);
	return terminal;
}

void top_terminal_close(struct top_terminal *terminal)
{
	g_thread_pool_free(terminal->sender, FALSE, TRUE);
	g_clear_handle_id(&terminal->input_source, g_source_remove);
	g_source_remove(terminal->resize_source);
	g_idle_remove_by_data(terminal);
	diag_stop_queueing();
	endwin();
	delscreen(terminal->screen);
	release_stderr(terminal);
	g_free(terminal);
}

/* For a host with no locale files, where ncurses would spell out each byte of the character. */
static char stand_in(gunichar character)
{
	static const char drawn[] = "▁▂▃▄▅▆▇█░│─±…", plain[] = "__--==##.|-~.";
	const char *found = g_utf8_strchr(drawn, -1, character);

	if (character < 0x80)
		return (char)character;
	return found ? plain[g_utf8_pointer_to_offset(drawn, found)] : '?';
}

void top_terminal_line(int y, enum top_style style, const char *text)
{
	if (move(y, 0) == ERR)
		return;
	clrtoeol();

	const char *end = text_fit(text, COLS);

	if (has_utf8)
		addnstr(text, (int)(end - text));
	for (; !has_utf8 && text < end; text = g_utf8_next_char(text))
		addch(stand_in(g_utf8_get_char(text)));
	top_terminal_restyle(y, 0, -1, style);
}

void top_terminal_restyle(int y, int x, int width, enum top_style style)
{
	mvchgat(y, x, width, styles[style].attributes, pair_of(style), NULL);
}
