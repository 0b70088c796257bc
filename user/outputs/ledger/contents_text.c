#include "outputs/ledger/contents_text.h"

#include "base/text.h"
#include "base/units.h"

enum { LISTED_LARGE = 5, LISTED_MOST = 8, NOTABLE_BYTES = 1 << 20, NOTABLE_PERCENT = 2 };

static void put_runtime(GString *out, const struct process *process, int columns)
{
	g_autoptr(GString) text = g_string_new(NULL);

	if (!process->runtime.name[0])
		return;
	g_string_printf(text, "Runtime: %s%s%s.", process->runtime.name,
			process->runtime.version[0] ? " " : "", process->runtime.version);
	if (figure_known(process->room.peak_bytes))
		g_string_append_printf(text,
				       " Above -Xmx (%s)%s, a container needs at least %s: the "
				       "most that any ledger showed.",
				       units_bytes(process->room.heap_limit_bytes).text,
				       process->pools->len ? " and the reservations" : "",
				       units_bytes(process->room.peak_bytes).text);
	text_wrap(out, "", text->str, columns);
}

static void put_heading(struct text_table table, const struct process *process, double age_s)
{
	if (age_s < 0.001)
		text_row(table, "What the heaps hold");
	else
		text_row(table, "What the heaps hold, as it was %s %s", units_seconds(age_s).text,
			 process->state == PROCESS_RUNNING ? "ago" : "before the last reading");
}

static void put_content(struct text_table table, const struct content *content)
{
	g_autoptr(GString) what = g_string_new(content->type[0] ? content->type : "(untyped)");

	if (!g_str_equal(content->heap, CONTENT_MALLOC))
		g_string_append_printf(what, " in %s", content->heap);
	if (content->error_bytes > content->bytes / 100)
		g_string_append_printf(what, "; +/- %s", units_bytes(content->error_bytes).text);
	if (content->growth_bytes > MAX(content->error_bytes, NOTABLE_BYTES / 4))
		g_string_append_printf(what, "; +%s in %s", units_bytes(content->growth_bytes).text,
				       units_seconds(content->growth_span_s).text);
	text_row(table, "%s\t%s\t%s\t%s", units_bytes(content->bytes).text,
		 units_count(content->blocks).text, units_bytes(content->block_bytes).text,
		 what->str);
}

void contents_text_append(GString *out, const struct process *process, int columns)
{
	struct text_table table = { out, columns, (const int[]){ 13, 11, 9, 0 } };
	int64_t notable = MAX(NOTABLE_BYTES, process->now.rss_bytes / 100 * NOTABLE_PERCENT);
	int shown = 0;

	put_runtime(out, process, columns);
	for (guint i = 0; i < process->contents->len && shown < LISTED_MOST; i++) {
		const struct content *content =
			&g_array_index(process->contents, struct content, i);

		if (content->growth_bytes < NOTABLE_BYTES &&
		    (shown >= LISTED_LARGE || content->bytes < notable))
			continue;
		if (!shown++) {
			put_heading(table, process, process->now.time_s - content->time_s);
			text_row(table, "bytes\tblocks\teach\ttype");
		}
		put_content(table, content);
	}
}
