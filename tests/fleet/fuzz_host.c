/* A name and a cgroup, which any user chooses, through to top's lines and the metrics. */
#include <string.h>

#include "base/text.h"
#include "collector/host_match.h"
#include "outputs/metrics/exposition.h"
#include "outputs/metrics/listener.h"
#include "outputs/top/table.h"

static void draw(const GPtrArray *processes, size_t variant)
{
	struct top_view view = { .sort = variant % TOP_COLUMN_COUNT,
				 .grouping = variant % TOP_GROUPING_COUNT };
	struct top_rows *rows = top_rows_new(processes, &view);
	struct top_layout layout = top_table_layout(&view, (int)(variant % 140));

	for (guint i = 0; i < rows->lines->len; i++) {
		g_autofree char *line = top_table_line(&layout, rows->lines->pdata[i]);

		g_assert(g_utf8_validate(line, -1, NULL) && !strchr(line, '\n'));
	}
	top_rows_free(rows);
}

static void expose(const GPtrArray *processes)
{
	static GRegex *bad_line;
	struct snapshot *snapshot = snapshot_take(processes, 2, &(struct host_health){ 0 });

	snapshot->cgroups = g_array_new(FALSE, FALSE, 1);

	struct exposition *exposition = exposition_open(snapshot);
	g_autoptr(GString) text = g_string_new(NULL);
	char buffer[512];

	if (!bad_line)
		bad_line = g_regex_new(
			"^(?!# |\\w+(\\{(\\w+=\"([^\"\\\\\\n]++|\\\\[\"\\\\])*+\",?)+\\})?"
			" [-+.e\\d]+$)",
			G_REGEX_MULTILINE | G_REGEX_NEWLINE_LF, 0, NULL);
	for (size_t bytes; (bytes = exposition_read(exposition, buffer, sizeof(buffer)));)
		g_string_append_len(text, buffer, (ssize_t)bytes);
	g_assert(g_utf8_validate(text->str, -1, NULL));
	g_assert(!g_regex_match(bad_line, text->str, 0, NULL));
	exposition_close(exposition);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	g_autoptr(GPtrArray) processes =
		g_ptr_array_new_with_free_func((GDestroyNotify)process_unref);
	union listener_address address;

	for (pid_t pid = 1; pid <= 3; pid++) {
		struct process *process = process_new(pid, ROLE_HOST);

		text_copy(process->comm, sizeof(process->comm), text, 15);
		process->cgroup = text_clean(text, -1);
		if (size >= sizeof(figure))
			memcpy(&process->now.balance_bytes, data, sizeof(figure));
		g_ptr_array_add(processes, process);
	}
	host_match_cgroup(text, "/system.slice/a.service");
	draw(processes, size);
	expose(processes);
	if (listener_parse(text, &address)) {
		g_autofree char *name = listener_name(&address);

		g_assert(listener_parse(name, &address));
	}
	return 0;
}
