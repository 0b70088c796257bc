#include "recording/snapshot.h"

/* Sites share stacks, so a small forged file could otherwise describe an enormous snapshot. */
enum { MAX_SNAPSHOT_FRAMES = 4 * 1000 * 1000 };

/* Positive, so that it is never 0 or absent. */
static int64_t id_of_hash(uint64_t hash)
{
	return (int64_t)(hash >> 1) | 1;
}

static int64_t put_stack(struct store *store, const GArray *frames)
{
	uint64_t hash = 0;

	for (guint i = 0; i < frames->len; i++)
		hash = table_hash(&table_frames, &g_array_index(frames, struct frame, i), hash);

	int64_t stack = id_of_hash(hash);
	struct store_query stored =
		store_select(store, &table_stack_frames, TABLE_SELECT_OWNED, stack);

	if (query_next(&stored, NULL))
		return stack;
	for (guint i = 0; i < frames->len; i++) {
		const struct frame *frame = &g_array_index(frames, struct frame, i);
		struct stack_frame_row row = { (int32_t)i,
					       id_of_hash(table_hash(&table_frames, frame, 0)) };

		if (!store_get(store, &table_frames, row.frame_id, NULL))
			store_put(store, &table_frames, row.frame_id, 0, frame);
		store_put(store, &table_stack_frames, 0, stack, &row);
	}
	return stack;
}

void snapshot_put(struct store *store, int64_t id, int64_t process_id, const struct sites *sites)
{
	store_put(store, &table_snapshots, id, process_id, sites);
	for (guint i = 0; i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);
		struct site_row row = { *site, put_stack(store, site->frames) };

		store_put(store, site->kind == SITE_MMAP ? &table_mapping_sites : &table_sites, 0,
			  id, &row);
	}
}

void snapshot_get_stack(struct store *store, int64_t stack, struct sites *sites, struct site *site)
{
	struct store_query query =
		store_select(store, &table_stack_frames, TABLE_SELECT_OWNED, stack);
	struct stack_frame_row row;

	while (query_next(&query, &row)) {
		struct frame frame = { 0 }; /* nameless, if the file lacks it */

		store_get(store, &table_frames, row.frame_id, &frame);
		sites_add_frame(sites, site, &frame);
		table_free_strings(&table_frames, &frame);
	}
}

static void get_sites(struct store *store, const struct table *table, figure id,
		      struct sites *sites)
{
	struct store_query query = store_select(store, table, TABLE_SELECT_OWNED, id);
	struct site_row row;
	size_t frames = 0;

	while (query_next(&query, &row)) {
		struct site *site = sites_add(sites, row.site.kind);

		row.site.frames = site->frames;
		*site = row.site;
		snapshot_get_stack(store, row.stack, sites, site);
		frames += site->frames->len;
		if (frames > MAX_SNAPSHOT_FRAMES)
			store_fail(store, "a snapshot has over 4,000,000 frames");
	}
}

struct sites *snapshot_get(struct store *store, figure id)
{
	struct sites *sites = sites_new();

	if (!store_get(store, &table_snapshots, id, sites)) {
		sites_unref(sites);
		return NULL;
	}
	for (const struct table *const *table = site_tables; *table; table++)
		get_sites(store, *table, id, sites);
	if (sites_have_mappings(sites))
		sites_sort(sites);
	return sites;
}
