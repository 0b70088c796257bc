#include <math.h>
#include <string.h>

#include "outputs/html/data.h"
#include "outputs/sites/table.h"
#include "recording/snapshot.h"

/* About what each takes as JSON. */
enum { SITE_BYTES = 80, FRAME_BYTES = 4, FIGURES_BYTES = 48 };

struct snapshot_entry {
	int64_t id;
	double time_s;
};

/* One call site through the chosen snapshots. */
struct site_history {
	int64_t stack;
	enum site_kind kind;
	/* One for each snapshot, with no frames; all zero where the site is not listed. */
	struct site *figures;
	/* The highest that it reached in each order, and then its steepest rise. */
	double weights[SITES_ORDER_COUNT + 1];
	bool packed;
};

struct packer {
	struct store *store;
	guint snapshots;
	json_t *sites;
	json_t *frames;	     /* each distinct one as [name, the rest of its title] */
	GHashTable *numbers; /* a frame's title to its place in frames, plus one */
	size_t bytes;
};

GHashTable *data_index_snapshots(struct recording *recording)
{
	GHashTable *index = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	struct store_query query =
		store_select(recording->store, &table_snapshots, TABLE_SELECT_ALL, 0);
	struct sites header;

	while (query_next(&query, &header)) {
		const struct recorded *recorded = recording_find(recording, query.owner);
		GArray *entries = g_hash_table_lookup(index, GSIZE_TO_POINTER(query.owner));
		struct snapshot_entry entry = { query.id, header.time_s };

		if (!recorded || query.id < recorded->row.first_snapshot_id ||
		    !figure_known(recorded->row.first_snapshot_id))
			continue;
		if (!entries) {
			entries = g_array_new(FALSE, FALSE, sizeof(entry));
			g_hash_table_insert(index, GSIZE_TO_POINTER(query.owner), entries);
		}
		g_array_append_val(entries, entry);
	}
	return index;
}

static int by_time(const void *left, const void *right)
{
	const struct snapshot_entry *a = left, *b = right;

	return (a->time_s > b->time_s) - (a->time_s < b->time_s);
}

static GArray *choose_snapshots(const GArray *all, const struct process_row *row, guint most)
{
	GArray *chosen = g_array_new(FALSE, FALSE, sizeof(struct snapshot_entry));
	guint stride = all && most ? (all->len - 1) / most + 1 : 0;

	for (guint i = 0; all && i < all->len; i++) {
		const struct snapshot_entry *entry = &g_array_index(all, struct snapshot_entry, i);

		if ((stride && i % stride == 0) || entry->id == row->last_snapshot_id ||
		    entry->id == row->largest_snapshot_id)
			g_array_append_vals(chosen, entry, 1);
	}
	g_array_sort(chosen, by_time);
	return chosen;
}

static void history_free(void *data)
{
	g_free(((struct site_history *)data)->figures);
	g_free(data);
}

static guint history_hash(const void *key)
{
	return g_int64_hash(&((const struct site_history *)key)->stack);
}

static gboolean history_equal(const void *left, const void *right)
{
	const struct site_history *a = left, *b = right;

	return a->stack == b->stack && a->kind == b->kind;
}

static figure sum_known(figure a, figure b)
{
	return figure_minus(a, figure_minus(0, b));
}

static void add_row(struct site_history *history, guint at, const struct site *site)
{
	struct site *sum = &history->figures[at];

	/* Two sites can have the same frames, as when neither has any. */
	if (sum->live_bytes || sum->allocated_bytes) {
		sum->live_bytes = figure_or_zero(sum_known(sum->live_bytes, site->live_bytes));
		sum->live_blocks = figure_or_zero(sum_known(sum->live_blocks, site->live_blocks));
		sum->error_bytes = figure_or_zero(sum_known(sum->error_bytes, site->error_bytes));
		sum->allocated_bytes = sum_known(sum->allocated_bytes, site->allocated_bytes);
		sum->growth_bytes = sum_known(sum->growth_bytes, site->growth_bytes);
		sum->resident_bytes = sum_known(sum->resident_bytes, site->resident_bytes);
	} else {
		*sum = *site;
	}

	/* A giant or failed allocation matters whatever is left of it. */
	bool notable = site->kind == SITE_GIANT || site->kind == SITE_FAILED;
	double rise_bytes = (double)sum->live_bytes - (at ? (double)sum[-1].live_bytes : 0);

	for (int order = 0; order < SITES_ORDER_COUNT; order++)
		history->weights[order] =
			MAX(history->weights[order], notable ? INFINITY : site_figure(sum, order));
	history->weights[SITES_ORDER_COUNT] = MAX(history->weights[SITES_ORDER_COUNT], rise_bytes);
}

/* Reads the figures alone. A stack takes a query for each frame, and only the leaders need one. */
static void load_table(struct store *store, const struct table *table, const GArray *snapshots,
		       GPtrArray *histories)
{
	g_autoptr(GHashTable) known = g_hash_table_new(history_hash, history_equal);
	struct site_row row = { 0 };

	for (guint at = 0; at < snapshots->len; at++) {
		struct store_query query =
			store_select(store, table, TABLE_SELECT_OWNED,
				     g_array_index(snapshots, struct snapshot_entry, at).id);

		while (query_next(&query, &row)) {
			struct site_history key = { .stack = row.stack, .kind = row.site.kind };
			struct site_history *history = g_hash_table_lookup(known, &key);

			if (!history) {
				key.figures = g_new0(struct site, snapshots->len);
				history = g_memdup2(&key, sizeof(key));
				g_hash_table_add(known, history);
				g_ptr_array_add(histories, history);
			}
			add_row(history, at, &row.site);
		}
	}
}

static GPtrArray *load_histories(struct store *store, const GArray *snapshots)
{
	GPtrArray *histories = g_ptr_array_new_with_free_func(history_free);

	for (const struct table *const *table = site_tables; *table; table++)
		load_table(store, *table, snapshots, histories);
	return histories;
}

static json_t *counted(const char *text, struct packer *packer)
{
	packer->bytes += strlen(text) + FRAME_BYTES;
	return json_string(text);
}

static json_t *number_of(struct packer *packer, const struct frame *frame)
{
	g_autofree char *title = frame_full_title(frame);
	size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(packer->numbers, title));

	if (!number) {
		g_autofree char *name = frame_name(frame);
		const char *place = g_str_has_prefix(title, name) ? title + strlen(name) : "";

		json_array_append_new(packer->frames, json_pack("[oo]", counted(name, packer),
								counted(place, packer)));
		number = json_array_size(packer->frames);
		g_hash_table_insert(packer->numbers, g_strdup(title), GSIZE_TO_POINTER(number));
	}
	packer->bytes += FRAME_BYTES;
	return json_integer((json_int_t)number - 1);
}

/* A list and not an object, as there is one for each site in each snapshot. */
static json_t *figures_of(struct packer *packer, const struct site *site)
{
	if (!site->live_bytes && !site->allocated_bytes && !site->growth_bytes)
		return json_null();
	packer->bytes += FIGURES_BYTES;
	return json_pack("[IIIooof]", (json_int_t)site->live_bytes, (json_int_t)site->error_bytes,
			 (json_int_t)site->live_blocks, figure_to_json(site->allocated_bytes),
			 figure_to_json(site->growth_bytes), figure_to_json(site->resident_bytes),
			 round(site->age_s * 1e3) / 1e3);
}

static void pack(struct packer *packer, struct site_history *history)
{
	struct sites *owner = sites_new();
	struct site *site = sites_add(owner, history->kind);
	json_t *stack = json_array(), *figures = json_array();

	snapshot_get_stack(packer->store, history->stack, owner, site);
	for (guint i = 0; i < site->frames->len; i++)
		json_array_append_new(
			stack, number_of(packer, &g_array_index(site->frames, struct frame, i)));
	for (guint at = 0; at < packer->snapshots; at++)
		json_array_append_new(figures, figures_of(packer, &history->figures[at]));

	g_autofree char *title = site_title(site);

	packer->bytes += SITE_BYTES;
	json_array_append_new(packer->sites,
			      json_pack("{so ss so sb so}", "title", counted(title, packer), "kind",
					site_kind_name(site->kind), "stack", stack, "cut",
					site_is_cut(site), "figures", figures));
	history->packed = true;
	sites_unref(owner);
}

static int by_weight(const void *left, const void *right, void *order)
{
	double a = (*(struct site_history *const *)left)->weights[GPOINTER_TO_INT(order)];
	double b = (*(struct site_history *const *)right)->weights[GPOINTER_TO_INT(order)];

	return (a < b) - (a > b);
}

/* Takes the next of each order in turn. */
static void pack_leaders(struct packer *packer, GPtrArray *histories, size_t max_bytes)
{
	enum { ORDERS = SITES_ORDER_COUNT + 1 };
	GPtrArray *orders[ORDERS];

	for (int order = 0; order < ORDERS; order++) {
		orders[order] = g_ptr_array_new();
		g_ptr_array_extend(orders[order], histories, NULL, NULL);
		g_ptr_array_sort_with_data(orders[order], by_weight, GINT_TO_POINTER(order));
	}
	for (guint i = 0; i < histories->len * ORDERS && packer->bytes < max_bytes; i++) {
		struct site_history *history = orders[i % ORDERS]->pdata[i / ORDERS];

		if (!history->packed)
			pack(packer, history);
	}
	for (int order = 0; order < ORDERS; order++)
		g_ptr_array_unref(orders[order]);
}

static json_t *snapshot_to_json(struct store *store, const GPtrArray *histories, guint at,
				int64_t id)
{
	struct sites header = { 0 };
	double live_bytes = 0, allocated_bytes = 0, growth_bytes = 0;

	store_get(store, &table_snapshots, id, &header);
	for (guint i = 0; i < histories->len; i++) {
		const struct site_history *history = histories->pdata[i];

		if (history->packed)
			continue;
		live_bytes += (double)history->figures[at].live_bytes;
		allocated_bytes += (double)MAX(history->figures[at].allocated_bytes, 0);
		growth_bytes += (double)MAX(history->figures[at].growth_bytes, 0);
	}
	return json_pack(
		"{sb sb sf sf sI sI sb s{sf sf sf}}", "since_attach", header.since_attach,
		"mappings_since_attach", header.mappings_since_attach, "time_s", header.time_s,
		"growth_span_s", header.growth_span_s, "sample_bytes",
		(json_int_t)header.sample_bytes, "lost_samples", (json_int_t)header.lost_samples,
		"inferred", figure_known(header.inferred_peak_bytes), "omitted", "live_bytes",
		live_bytes, "allocated_bytes", allocated_bytes, "growth_bytes", growth_bytes);
}

json_t *data_of_sites(struct recording *recording, const struct process *process, GHashTable *index,
		      guint max_snapshots, size_t max_bytes)
{
	const struct process_row *row = &recording_find(recording, (int64_t)process->id)->row;
	g_autoptr(GArray) chosen = choose_snapshots(
		g_hash_table_lookup(index, GSIZE_TO_POINTER(process->id)), row, max_snapshots);
	g_autoptr(GPtrArray) histories = load_histories(recording->store, chosen);
	g_autoptr(GHashTable) numbers =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct packer packer = { recording->store, chosen->len, json_array(),
				 json_array(),	   numbers,	0 };
	json_t *snapshots = json_array();
	int last = (int)chosen->len - 1, peak = last;

	pack_leaders(&packer, histories, max_bytes);
	for (guint at = 0; at < chosen->len; at++) {
		int64_t id = g_array_index(chosen, struct snapshot_entry, at).id;

		json_array_append_new(snapshots,
				      snapshot_to_json(recording->store, histories, at, id));
		last = id == row->last_snapshot_id ? (int)at : last;
		peak = id == row->largest_snapshot_id ? (int)at : peak;
	}
	return json_pack("{so si si si so so}", "snapshots", snapshots, "last", last, "peak", peak,
			 "omitted_sites", (int)(histories->len - json_array_size(packer.sites)),
			 "sites", packer.sites, "frames", packer.frames);
}
