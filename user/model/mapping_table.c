#include "model/mapping_table.h"

/* No address space is larger, so a call that goes past it is forged. */
static const uint64_t ADDRESS_LIMIT = UINT64_C(1) << 57;

struct mapping_totals {
	double mapped_bytes, unmapped_bytes;
};

struct mapping_table {
	GMutex lock;
	GTree *mappings;    /* struct mapped_range, each its own key; none overlap */
	GTree *threads;	    /* likewise */
	GHashTable *totals; /* struct mapping_totals, by stack id */
	uint64_t calls;
	double seen_share;
	char *caveat;
};

static int by_start(const void *left, const void *right, void *unused)
{
	const struct mapped_range *a = left, *b = right;

	(void)unused;
	return (a->start > b->start) - (a->start < b->start);
}

struct mapping_table *mapping_table_new(void)
{
	struct mapping_table *table = g_new0(struct mapping_table, 1);

	g_mutex_init(&table->lock);
	table->mappings = g_tree_new_full(by_start, NULL, g_free, NULL);
	table->threads = g_tree_new_full(by_start, NULL, g_free, NULL);
	table->totals = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	table->seen_share = 1;
	return table;
}

void mapping_table_free(struct mapping_table *table)
{
	g_tree_unref(table->mappings);
	g_tree_unref(table->threads);
	g_hash_table_unref(table->totals);
	g_mutex_clear(&table->lock);
	g_free(table->caveat);
	g_free(table);
}

static struct mapping_totals *totals_of(struct mapping_table *table, uint32_t stack_id)
{
	void *key = GUINT_TO_POINTER(stack_id);

	if (!g_hash_table_contains(table->totals, key))
		g_hash_table_insert(table->totals, key, g_new0(struct mapping_totals, 1));
	return g_hash_table_lookup(table->totals, key);
}

static void insert(GTree *tree, struct mapped_range range)
{
	struct mapped_range *copy = g_memdup2(&range, sizeof(range));

	g_tree_replace(tree, copy, copy);
}

/* The part keeps its share of what was measured, until it is measured itself. */
static void insert_part(GTree *tree, struct mapped_range whole, uint64_t start, uint64_t end)
{
	if (start >= end)
		return;

	double share = (double)(end - start) / (double)(whole.end - whole.start);

	whole.start = start;
	whole.end = end;
	whole.resident_bytes = (int64_t)(share * (double)whole.resident_bytes);
	whole.swapped_bytes = (int64_t)(share * (double)whole.swapped_bytes);
	insert(tree, whole);
}

/* The first range that ends past the address, or NULL. */
static const struct mapped_range *next_range(GTree *tree, uint64_t address)
{
	GTreeNode *after = g_tree_upper_bound(tree, &(struct mapped_range){ .start = address });
	GTreeNode *before = after ? g_tree_node_previous(after) : g_tree_node_last(tree);
	const struct mapped_range *range = before ? g_tree_node_key(before) : NULL;

	if (range && range->end > address)
		return range;
	return after ? g_tree_node_key(after) : NULL;
}

/* Another thread may have mapped the addresses again before the munmap was reported. */
static void unmap(struct mapping_table *table, uint64_t start, uint64_t end, double time_s)
{
	const struct mapped_range *found;

	for (uint64_t at = start;
	     (found = next_range(table->mappings, at)) && found->start < end;) {
		struct mapped_range range = *found;

		at = range.end;
		if (range.birth_s > time_s)
			continue;
		totals_of(table, range.stack_id)->unmapped_bytes +=
			(double)(MIN(end, range.end) - MAX(start, range.start));
		g_tree_remove(table->mappings, &range);
		insert_part(table->mappings, range, range.start, start);
		insert_part(table->mappings, range, end, range.end);
	}
}

static bool has_room(struct mapping_table *table)
{
	if (g_tree_nnodes(table->mappings) + g_tree_nnodes(table->threads) <
		    MAPPING_TABLE_MAX_RANGES &&
	    g_hash_table_size(table->totals) < MAPPING_TABLE_MAX_RANGES)
		return true;
	if (!table->caveat)
		table->caveat = g_strdup_printf("It has more than %d mappings, and the call sites "
						"leave out the later ones.",
						MAPPING_TABLE_MAX_RANGES);
	return false;
}

void mapping_table_apply(struct mapping_table *table, struct mapping_call call)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&table->lock);
	struct mapped_range range = { call.address, call.address + call.bytes, call.stack_id,
				      .birth_s = call.time_s };

	table->calls++;
	if (call.address >= ADDRESS_LIMIT || call.bytes >= ADDRESS_LIMIT)
		return;
	if (call.bytes)
		unmap(table, range.start, range.end, call.stack_id ? G_MAXDOUBLE : call.time_s);
	if (!call.stack_id || !has_room(table))
		return;
	totals_of(table, call.stack_id)->mapped_bytes += (double)call.bytes;
	insert(call.bytes ? table->mappings : table->threads, range);
}

static gboolean append_range(void *range, void *unused, void *ranges)
{
	(void)unused;
	g_array_append_vals(ranges, range, 1);
	return FALSE;
}

void mapping_table_note_gap(struct mapping_table *table, double seen_share)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&table->lock);
	g_autoptr(GArray) ranges = g_array_new(FALSE, FALSE, sizeof(struct mapped_range));

	table->seen_share = seen_share;
	g_tree_foreach(table->mappings, append_range, ranges);
	for (guint i = 0; i < ranges->len; i++) {
		const struct mapped_range *range = &g_array_index(ranges, struct mapped_range, i);
		const struct mapping_totals *totals = totals_of(table, range->stack_id);

		if (totals->unmapped_bytes > 0.75 * totals->mapped_bytes)
			g_tree_remove(table->mappings, range);
	}
}

void mapping_table_clear(struct mapping_table *table)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&table->lock);

	table->calls += g_tree_nnodes(table->mappings) || g_tree_nnodes(table->threads);
	g_tree_remove_all(table->mappings);
	g_tree_remove_all(table->threads);
}

void mapping_table_set_caveat(struct mapping_table *table, const char *format, ...)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&table->lock);
	va_list args;

	g_free(table->caveat);
	va_start(args, format);
	table->caveat = g_strdup_vprintf(format, args);
	va_end(args);
}

char *mapping_table_caveat(struct mapping_table *table)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&table->lock);

	return g_strdup(table->caveat);
}

double mapping_table_seen_share(struct mapping_table *table)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&table->lock);

	return table->seen_share;
}

uint64_t mapping_table_calls(struct mapping_table *table)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&table->lock);

	return table->calls;
}

int64_t mapping_table_total(struct mapping_table *table, uint32_t stack_id)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&table->lock);

	return (int64_t)MIN(totals_of(table, stack_id)->mapped_bytes, (double)SITE_MOST_BYTES);
}

GArray *mapping_table_list(struct mapping_table *table)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&table->lock);
	GArray *ranges = g_array_new(FALSE, FALSE, sizeof(struct mapped_range));

	g_tree_foreach(table->threads, append_range, ranges);
	g_tree_foreach(table->mappings, append_range, ranges);
	return ranges;
}

void mapping_table_keep_measurements(struct mapping_table *table, const GArray *ranges)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&table->lock);

	for (guint i = 0; i < ranges->len; i++) {
		const struct mapped_range *range = &g_array_index(ranges, struct mapped_range, i);
		GTree *tree = range->start == range->end ? table->threads : table->mappings;
		struct mapped_range *kept = g_tree_lookup(tree, range);

		if (!kept || kept->end != range->end || kept->birth_s != range->birth_s)
			continue;
		if (range->is_gone)
			g_tree_remove(tree, range);
		else
			*kept = *range;
	}
}
