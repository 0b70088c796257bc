#include "model/ledger_history.h"

#include "model/growth.h"

enum {
	HISTORY_POINTS = 32,
	HISTORY_SPAN_S = 3600,
	/* Of each list, so many of the largest stay, and so many others that grow. */
	LISTED = 8,
	LEAST_LISTED_BYTES = 256 * 1024,
	LEAST_GROWTH_BYTES = 256 * 1024,
	LEAST_GROWTH_COUNT = 4,
};

static const double MIN_SPAN_S = 2, MIN_SHARE = 0.01, PEAK_SPAN_S = 60, REST_SPAN_S = 2;

struct region_history {
	struct series bytes, mapped_bytes, count, used_bytes, surviving_bytes;
	unsigned last_ledger;
	int64_t last_used_bytes, last_surviving_bytes;
	int64_t climbs, climb_bytes; /* the latest collections that each left more survivors */
};

static void region_history_free(void *data)
{
	struct region_history *past = data;

	series_clear(&past->bytes);
	series_clear(&past->mapped_bytes);
	series_clear(&past->count);
	series_clear(&past->used_bytes);
	series_clear(&past->surviving_bytes);
	g_free(past);
}

static struct region_history *history_of(struct ledger_history *history,
					 const struct ledger_region *region)
{
	char key[sizeof(region->name) + 16];
	struct region_history *past;

	g_snprintf(key, sizeof(key), "%d %s", region->kind, region->name);
	past = g_hash_table_lookup(history->regions, key);
	if (!past) {
		past = g_new0(struct region_history, 1);
		series_init(&past->bytes, HISTORY_POINTS, HISTORY_SPAN_S);
		past->mapped_bytes = past->count = past->bytes;
		past->used_bytes = past->surviving_bytes = past->bytes;
		g_hash_table_insert(history->regions, g_strdup(key), past);
	}
	past->last_ledger = history->ledgers;
	return past;
}

/* Most regions stand still, which is far cheaper to see than to measure. */
static struct growth extend(struct series *series, double time_s, figure value, int64_t least)
{
	series_add(series, time_s, value);
	if (!figure_known(value) || series->count < GROWTH_MIN_POINTS ||
	    series_span_s(series) < MIN_SPAN_S)
		return (struct growth){ .state = GROWTH_UNKNOWN };
	if (figure_minus(value, series_swing(series, HISTORY_SPAN_S).low) < least)
		return (struct growth){ .state = GROWTH_NONE };
	return growth_ongoing(series, (struct growth_query){ .min_span_s = MIN_SPAN_S,
							     .min_bytes = least,
							     .min_share = MIN_SHARE,
							     .sparse = true });
}

static figure rate_of(struct growth growth)
{
	return growth.state == GROWTH_UNKNOWN ? FIGURE_ABSENT
					      : (figure)MIN(growth.bytes_per_s, 0x1p62);
}

static bool is_at_rest(const struct series *used)
{
	struct swing lately = series_swing(used, REST_SPAN_S);

	return lately.high - lately.low < LEAST_GROWTH_BYTES;
}

/* A collected heap fills and empties. Only once it has come to rest is its present use typical. */
static int64_t peak_use(const struct series *used)
{
	return series_swing(used, is_at_rest(used) ? REST_SPAN_S : PEAK_SPAN_S).high;
}

static void follow_climb(struct region_history *past, struct ledger_region *region)
{
	figure rise = figure_minus(region->surviving_bytes, past->last_surviving_bytes);

	if (!figure_known(rise))
		return;
	if (past->surviving_bytes.count > 1 && rise > 0) {
		past->climbs++;
		past->climb_bytes += rise;
	} else if (rise < 0 || region->used_bytes < past->last_used_bytes) {
		past->climbs = past->climb_bytes = 0;
	}
	past->last_used_bytes = region->used_bytes;
	past->last_surviving_bytes = region->surviving_bytes;
	if (past->climbs >= 2 && !is_at_rest(&past->used_bytes))
		region->surviving_climb_bytes = past->climb_bytes;
}

/* Survivors include garbage until a full collection. After one or two, their rise was only that. */
static void measure_survivors(struct region_history *past, struct ledger_region *region,
			      double time_s)
{
	struct series *series = &past->surviving_bytes;
	struct growth growth = extend(series, time_s, region->surviving_bytes, LEAST_GROWTH_BYTES);
	struct swing since = series_swing(series, growth.span_s);

	if (growth.bytes && since.high - since.last > growth.bytes / 4 &&
	    growth_count_teeth(series, growth.bytes / 4) <= 2)
		growth = (struct growth){ .state = GROWTH_NONE };
	region->surviving_growth_bytes_per_s = rate_of(growth);
	region->surviving_growth_span_s = growth.span_s;
}

/* Survivors rise in steps, one for each collection, which can be too few to show a trend. */
static void follow_collections(const struct region_history *past, struct ledger_region *region,
			       double span_s)
{
	struct swing used = series_swing(&past->used_bytes, span_s);
	struct swing surviving = series_swing(&past->surviving_bytes, span_s);

	region->surviving_rise_bytes = surviving.last - surviving.first - surviving.rebound_bytes;
	region->was_collected =
		used.last < used.high || used.rebound_bytes > 0 || surviving.low < surviving.high;
}

static void measure_region(struct ledger_history *history, struct ledger_region *region,
			   double time_s)
{
	struct region_history *past = history_of(history, region);
	struct growth count = extend(&past->count, time_s, region->count, LEAST_GROWTH_COUNT);
	struct growth bytes = extend(&past->bytes, time_s, region->bytes, LEAST_GROWTH_BYTES);

	region->count_growth = count.state == GROWTH_UNKNOWN ? FIGURE_ABSENT : count.bytes;
	region->growth_bytes_per_s = rate_of(bytes);
	region->mapped_growth_bytes_per_s = rate_of(
		extend(&past->mapped_bytes, time_s, region->mapped_bytes, LEAST_GROWTH_BYTES));
	measure_survivors(past, region, time_s);
	series_add(&past->used_bytes, time_s, region->used_bytes);
	if (past->used_bytes.count > 1)
		region->peak_used_bytes = peak_use(&past->used_bytes);
	follow_climb(past, region);
	follow_collections(past, region, bytes.bytes ? bytes.span_s : PEAK_SPAN_S);
}

static bool grows(const struct ledger_region *region)
{
	return region->growth_bytes_per_s > 0 || region->mapped_growth_bytes_per_s > 0 ||
	       region->count_growth > 0;
}

static int by_falling_growth(const void *left, const void *right)
{
	const struct ledger_region *a = left, *b = right;

	if (grows(a) != grows(b))
		return grows(a) ? -1 : 1;
	return (a->growth_bytes_per_s < b->growth_bytes_per_s) -
	       (a->growth_bytes_per_s > b->growth_bytes_per_s);
}

/* The list comes largest first, and is left so. */
static void measure_list(struct ledger_history *history, GArray *list, double time_s)
{
	g_autoptr(GArray) small = g_array_new(FALSE, FALSE, sizeof(struct ledger_region));
	struct ledger_region *all = (struct ledger_region *)list->data;
	size_t kept = 0;

	for (size_t i = 0; i < list->len; i++) {
		measure_region(history, &all[i], time_s);
		if ((i < LISTED && all[i].bytes >= LEAST_LISTED_BYTES) ||
		    all[i].kind == LEDGER_STACKS || all[i].kind == LEDGER_RUNTIME)
			all[kept++] = all[i];
		else if (grows(&all[i]))
			g_array_append_val(small, all[i]);
	}
	g_array_set_size(list, kept);
	g_array_sort(small, by_falling_growth);
	g_array_append_vals(list, small->data, MIN(small->len, LISTED));
	g_array_sort(list, ledger_compare_regions);
}

/* A buffer that is resized stays the largest block, whatever its address. */
static void follow_largest_block(struct ledger_history *history, struct ledger *ledger)
{
	int64_t bytes = figure_or_zero(ledger->largest_block_bytes);

	if (bytes < history->largest_block_bytes)
		history->largest_block_growths = 0;
	else if (bytes > history->largest_block_bytes && history->largest_block_bytes)
		history->largest_block_growths++;
	history->largest_block_bytes = bytes;
	if (bytes)
		ledger->largest_block_growths = history->largest_block_growths;
}

static gboolean is_gone(void *key, void *past, void *history)
{
	(void)key;
	return ((struct region_history *)past)->last_ledger !=
	       ((struct ledger_history *)history)->ledgers;
}

void ledger_history_add(struct ledger_history *history, struct ledger *ledger)
{
	if (!history->regions)
		history->regions =
			g_hash_table_new_full(g_str_hash, g_str_equal, g_free, region_history_free);
	history->ledgers++;
	measure_list(history, ledger->regions, ledger->time_s);
	measure_list(history, ledger->files, ledger->time_s);
	g_hash_table_foreach_remove(history->regions, is_gone, history);
	follow_largest_block(history, ledger);
}

void ledger_history_clear(struct ledger_history *history)
{
	g_clear_pointer(&history->regions, g_hash_table_unref);
	*history = (struct ledger_history){ 0 };
}
