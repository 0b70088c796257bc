/* Says whose code mapped a ledger's anonymous regions, from the call sites of mappings. */
#include "base/text.h"
#include "model/ledger.h"
#include "model/sites.h"

/* The kernel joins neighbouring mappings, and a heap may lie among them, so only overlap counts. */
static int64_t bytes_within(const struct site_range *range, const struct ledger_span *span)
{
	uint64_t overlap = MIN(range->end, span->end) - MAX(range->start, span->start);

	return (int64_t)((double)range->resident_bytes * (double)overlap /
			 (double)(range->end - range->start));
}

static void name_library(const struct ledger *ledger, const GArray *site_ranges,
			 struct ledger_region *region)
{
	g_autoptr(GHashTable) bytes_by_library = g_hash_table_new(NULL, NULL);
	const struct site_range *ranges = (const struct site_range *)site_ranges->data;

	for (guint i = 0, first = 0; i < ledger->spans->len; i++) {
		const struct ledger_span *span =
			&g_array_index(ledger->spans, struct ledger_span, i);

		if (!g_str_equal(span->region, region->name))
			continue;
		while (first < site_ranges->len && ranges[first].end <= span->start)
			first++;
		for (guint at = first; at < site_ranges->len && ranges[at].start < span->end;
		     at++) {
			void *library = (void *)ranges[at].library;
			int64_t bytes = (int64_t)GPOINTER_TO_SIZE(
						g_hash_table_lookup(bytes_by_library, library)) +
					bytes_within(&ranges[at], span);

			g_hash_table_insert(bytes_by_library, library, GSIZE_TO_POINTER(bytes));
			if (bytes <= figure_or_zero(region->library_bytes))
				continue;
			region->library_bytes = bytes;
			text_copy(region->library, sizeof(region->library), library, -1);
		}
	}
	/* The two were measured at different moments. */
	region->library_bytes = MIN(region->library_bytes, region->bytes);
}

void ledger_name_libraries(struct ledger *ledger, const GArray *site_ranges)
{
	for (guint i = 0; site_ranges && ledger->spans && i < ledger->regions->len; i++)
		name_library(ledger, site_ranges,
			     &g_array_index(ledger->regions, struct ledger_region, i));
	g_clear_pointer(&ledger->spans, g_array_unref);
	g_clear_pointer(&ledger->span_names, g_string_chunk_free);
}
