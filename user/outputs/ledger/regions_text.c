#include "outputs/ledger/regions_text.h"

#include "base/text.h"
#include "base/units.h"

enum { LISTED_LARGE = 5, LARGE_BYTES = 2 << 20, LARGE_PERCENT = 2 };

static bool grows(const struct ledger_region *region)
{
	return region->growth_bytes_per_s > 0 || region->mapped_growth_bytes_per_s > 0 ||
	       region->count_growth > 0;
}

static bool is_large(const struct ledger_region *region, figure rss_bytes)
{
	return region->bytes >= MAX(LARGE_BYTES, rss_bytes / 100 * LARGE_PERCENT);
}

static void add_note(GString *notes, const char *before, figure bytes, const char *after)
{
	if (bytes > 0)
		g_string_append_printf(notes, "; %s%s%s", before, units_bytes(bytes).text, after);
}

static void put_region(struct text_table table, const struct ledger_region *region)
{
	g_autoptr(GString) notes = g_string_new(NULL);

	add_note(notes, "+", region->growth_bytes_per_s, "/s");
	if (region->growth_bytes_per_s <= 0)
		add_note(notes, "+", region->mapped_growth_bytes_per_s, "/s mapped");
	if (region->count_growth > 0)
		g_string_append_printf(notes, "; the count rose by %s",
				       units_count(region->count_growth).text);
	if (region->library_bytes > 0)
		g_string_append_printf(notes, "; %s mapped by %s",
				       units_bytes(region->library_bytes).text, region->library);
	add_note(notes, "", region->used_bytes, " in use");
	add_note(notes, "limit ", region->limit_bytes, "");
	add_note(notes, "", region->lazy_free_bytes, " lazily freed");
	if (region->kind == LEDGER_ALLOCATOR)
		g_string_append(notes, "; inferred to be the allocator's");
	text_row(table, "%s\t%s\t%s\t%s%s", units_bytes(region->bytes).text,
		 units_bytes(region->mapped_bytes).text, units_count(region->count).text,
		 region->name, notes->str);
}

void regions_text_append(GString *out, const char *title, const GArray *regions, figure rss_bytes,
			 int columns)
{
	struct text_table table = { out, columns, (const int[]){ 13, 11, 7, 0 } };
	int shown = 0;

	for (guint i = 0; i < regions->len; i++) {
		const struct ledger_region *region =
			&g_array_index(regions, struct ledger_region, i);

		if (!grows(region) && (shown >= LISTED_LARGE || !is_large(region, rss_bytes)))
			continue;
		if (!shown++) {
			text_wrap(out, "", title, columns);
			text_row(table, "resident\tmapped\tcount\tname");
		}
		put_region(table, region);
	}
}
