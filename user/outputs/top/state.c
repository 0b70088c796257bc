#include "outputs/top/state.h"

#include <string.h>

#include "outputs/top/terminal.h"

#define CONTROL(letter) ((letter)&0x1f)

enum { ESCAPE = 27, DELETE = 127, MAX_FILTER_BYTES = 200, FAR = 1 << 24 };

const char top_state_help[] =
	"Moving\n"
	"  Up Down, k j      a line\n"
	"  PgUp PgDn, Space  a page\n"
	"  Home End          first, last\n"
	"  Enter, Right      open a process, or fold a group\n"
	"  Esc, Left         go back, or clear the filter\n"
	"  q                 go back, or quit\n"
	"\n"
	"The list\n"
	"  < >, s            sort by the column to the left or right\n"
	"  M B G V N         sort by RSS, balance, growth, verdict, pid\n"
	"  r                 reverse the order\n"
	"  /                 filter by name, title, pid, cgroup or verdict\n"
	"  a                 hide or show the processes with RSS alone\n"
	"  g                 group by cgroup, container or tree, or not\n"
	"  - +               fold or unfold every group\n"
	"  e                 exact sizes, in bytes\n"
	"\n"
	"One process\n"
	"  s                 order call sites by live bytes, growth, total or age\n"
	"  t                 show or hide their stacks\n"
	"\n"
	"Columns\n"
	"  BALANCE           requested bytes outstanding, unless it follows a sign:\n"
	"                    ~ the allocator's rounded sizes, read from outside\n"
	"                    ^ net since the probes attached\n"
	"                    ? light mode's estimate: open the process for its bound\n"
	"                    ! partial: open the process to see why\n"
	"  PSS               RSS with each shared page divided among its users, so that it adds "
	"up;\n"
	"                    < at most: RSS stands in where PSS was not read\n"
	"  GAP               RSS minus balance\n"
	"  RESERVED          bytes reserved in the program's pools\n"
	"  GROWTH/s          of the heap, or of whatever else grows fastest\n"
	"  -                 not measured: preload the shim, or use --match\n";

static const struct top_row *selected(const struct top_state *state)
{
	const GPtrArray *lines = state->rows ? state->rows->lines : NULL;

	return lines && state->cursor < (int)lines->len ? lines->pdata[state->cursor] : NULL;
}

static void move_cursor(struct top_state *state, int line)
{
	state->cursor = MAX(0, MIN(line, (int)state->rows->lines->len - 1));
}

static void rebuild(struct top_state *state)
{
	struct top_rows *before = state->rows;
	const struct top_row *was = state->following ? selected(state) : NULL;

	state->view.filter = state->filter->str;
	state->rows = top_rows_new(state->processes, &state->view);
	move_cursor(state, state->cursor);
	for (guint i = 0; was && i < state->rows->lines->len; i++) {
		const struct top_row *row = state->rows->lines->pdata[i];

		if (row->process == was->process &&
		    (row->process || strcmp(row->name, was->name) == 0))
			state->cursor = (int)i;
	}
	top_rows_free(before);
}

/* After a new order or filter, the user wants to see what comes first. */
static void rebuild_from_top(struct top_state *state)
{
	state->following = false;
	state->cursor = 0;
	rebuild(state);
}

void top_state_init(struct top_state *state, const struct top_view *view)
{
	g_autofree char *filter = g_utf8_make_valid(view->filter ? view->filter : "", -1);

	*state = (struct top_state){
		.view = *view,
		.filter = g_string_new(filter),
		.processes = g_ptr_array_new(),
	};
	state->view.excepted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	rebuild(state);
}

static void go_back(struct top_state *state)
{
	if (state->helping)
		state->helping = false;
	else
		g_clear_pointer(&state->opened, process_unref);
	state->text_line = 0;
}

void top_state_clear(struct top_state *state)
{
	g_clear_pointer(&state->opened, process_unref);
	top_rows_free(state->rows);
	g_ptr_array_unref(state->processes);
	g_hash_table_unref(state->view.excepted);
	g_string_free(state->filter, TRUE);
}

void top_state_update(struct top_state *state, const GPtrArray *processes)
{
	/* The old rows point into these until they are rebuilt. */
	g_autoptr(GPtrArray) before = g_ptr_array_ref(state->processes);

	top_rows_hold(&state->processes, processes);
	rebuild(state);
}

/* Other keys that people's hands know for the same thing. */
static int usual_key(int key)
{
	static const int aliases[][2] = {
		{ 'k', TOP_KEY(KEY_UP) },
		{ 'j', TOP_KEY(KEY_DOWN) },
		{ ' ', TOP_KEY(KEY_NPAGE) },
		{ CONTROL('f'), TOP_KEY(KEY_NPAGE) },
		{ CONTROL('b'), TOP_KEY(KEY_PPAGE) },
		{ TOP_KEY(KEY_RIGHT), '\r' },
		{ TOP_KEY(KEY_ENTER), '\r' },
		{ '\n', '\r' },
		{ TOP_KEY(KEY_LEFT), ESCAPE },
		{ TOP_KEY(KEY_BACKSPACE), ESCAPE },
		{ 'h', '?' },
		{ TOP_KEY(KEY_F(1)), '?' },
		{ TOP_KEY(KEY_F(4)), '/' },
		{ TOP_KEY(KEY_F(6)), '>' },
		{ TOP_KEY(KEY_F(10)), 'q' },
		{ 'R', 'r' },
		{ 'I', 'r' },
		{ '=', '+' },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(aliases); i++) {
		if (aliases[i][0] == key)
			return aliases[i][1];
	}
	return key;
}

/* How many lines the key moves by, if any. */
static int motion(const struct top_state *state, int key)
{
	switch (key) {
	case TOP_KEY(KEY_UP):
		return -1;
	case TOP_KEY(KEY_DOWN):
		return 1;
	case TOP_KEY(KEY_PPAGE):
		return -state->page_lines;
	case TOP_KEY(KEY_NPAGE):
		return state->page_lines;
	case TOP_KEY(KEY_HOME):
		return -FAR;
	case TOP_KEY(KEY_END):
		return FAR;
	default:
		return 0;
	}
}

static void type(struct top_state *state, int key)
{
	GString *filter = state->filter;

	if (key == TOP_KEY(KEY_BACKSPACE) || key == DELETE || key == '\b') {
		const char *last = g_utf8_find_prev_char(filter->str, filter->str + filter->len);

		g_string_truncate(filter, last ? last - filter->str : 0);
	} else if (key == ESCAPE || key == CONTROL('u')) {
		g_string_truncate(filter, 0);
		state->typing = key != ESCAPE;
	} else if (key > 0 && g_unichar_isprint(key)) {
		if (filter->len < MAX_FILTER_BYTES)
			g_string_append_unichar(filter, key);
	} else if (usual_key(key) == '\r' || motion(state, key)) {
		state->typing = false;
	}
	rebuild_from_top(state);
}

static void enter(struct top_state *state)
{
	const struct top_row *row = selected(state);

	if (!row)
		return;
	state->following = true;
	if (row->process)
		state->opened = process_ref((struct process *)row->process);
	else if (!g_hash_table_remove(state->view.excepted, row->name))
		g_hash_table_add(state->view.excepted, g_strdup(row->name));
	rebuild(state);
}

/* Returns false for a key that does not change the view. */
static bool change_view(struct top_view *view, int key)
{
	static const char sort_keys[TOP_COLUMN_COUNT] = {
		[TOP_PID] = 'N',    [TOP_RSS] = 'M',	 [TOP_BALANCE] = 'B',
		[TOP_GROWTH] = 'G', [TOP_VERDICT] = 'V',
	};
	const char *sort_key =
		key > 0 && key < DELETE ? memchr(sort_keys, key, sizeof(sort_keys)) : NULL;

	if (sort_key) {
		view->sort = sort_key - sort_keys;
		view->reverse = false;
	} else if (key == '<' || key == '>' || key == 's') {
		view->sort =
			(view->sort + (key == '<' ? TOP_COLUMN_COUNT - 1 : 1)) % TOP_COLUMN_COUNT;
	} else if (key == 'r') {
		view->reverse = !view->reverse;
	} else if (key == 'a') {
		view->measured_only = !view->measured_only;
	} else if (key == 'g') {
		view->grouping = (view->grouping + 1) % TOP_GROUPING_COUNT;
	} else if (key == '-' || key == '+') {
		view->folded = key == '-';
		g_hash_table_remove_all(view->excepted);
	} else {
		return false;
	}
	return true;
}

static void press_in_list(struct top_state *state, int key)
{
	if (motion(state, key)) {
		move_cursor(state, state->cursor + motion(state, key));
		state->following = key != TOP_KEY(KEY_HOME);
	} else if (key == '\r') {
		enter(state);
	} else if (key == '/') {
		state->typing = true;
	} else if (key == 'q') {
		state->quitting = true;
	} else if (key == 'e') {
		state->view.exact = !state->view.exact;
	} else if (key == ESCAPE) {
		g_string_truncate(state->filter, 0);
		rebuild(state);
	} else if (change_view(&state->view, key)) {
		rebuild_from_top(state);
	}
}

static void press_in_text(struct top_state *state, int key)
{
	if (key == ESCAPE || key == 'q' || (state->helping && key == '?'))
		go_back(state);
	else if (key == 's')
		state->detail.sites_order = (state->detail.sites_order + 1) % SITES_ORDER_COUNT;
	else if (key == 't')
		state->detail.stacks = !state->detail.stacks;
	else
		state->text_line = CLAMP(state->text_line + motion(state, key), 0, FAR);
}

void top_state_press(struct top_state *state, int key)
{
	if (key == TOP_KEY_HANGUP) {
		state->quitting = true;
	} else if (state->typing) {
		type(state, key);
	} else if (usual_key(key) == '?' && !state->helping) {
		state->helping = true;
		state->text_line = 0;
	} else if (state->helping || state->opened) {
		press_in_text(state, usual_key(key));
	} else {
		press_in_list(state, usual_key(key));
	}
}
