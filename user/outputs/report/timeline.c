#include "outputs/report/timeline.h"

#include <math.h>
#include <string.h>

enum { MIN_POOLS = 8, MAX_POOLS = 64, MIN_BUCKETS = 4, MAX_NARROW_GAPS = 100 };

/* Readings further apart than both of these have a gap between them. */
static const double GAP_INTERVALS = 3, MIN_GAP_S = 0.5;
static const double STALE_SHARE = 0.01, STALE_BYTES = 1 << 20;

#define FIELD(member) FIGURE_FIELD(struct reading, member, NULL)

static const struct figure_field fields[TIMELINE_POOLS] = {
	[TIMELINE_BALANCE] = FIELD(balance_bytes),
	[TIMELINE_PEAK] = FIELD(peak_balance_bytes),
	[TIMELINE_ALLOCATOR] = FIELD(allocator_bytes),
	[TIMELINE_RSS] = FIELD(rss_bytes),
	[TIMELINE_RESERVED] = FIELD(reserved_bytes),
	[TIMELINE_UNRESERVED] = FIELD(unreserved_bytes),
	[TIMELINE_ALLOCS] = FIELD(allocs_per_s),
	[TIMELINE_ALLOCATED] = FIELD(allocated_bytes_per_s),
};

static struct curve *add_curve(struct timeline *timeline, const char *name)
{
	struct curve curve = {
		.limit_bytes = FIGURE_ABSENT,
		.values = g_array_new(FALSE, FALSE, sizeof(figure)),
		.highest = FIGURE_ABSENT,
		.low = FIGURE_ABSENT,
		.high = FIGURE_ABSENT,
	};

	g_strlcpy(curve.name, name, sizeof(curve.name));
	while (curve.values->len < timeline->times->len)
		g_array_append_val(curve.values, curve.low);
	g_array_append_val(timeline->curves, curve);
	return timeline_curve(timeline, timeline->curves->len - 1);
}

#define GROUP_FIELD(name, member)                                                                  \
	{                                                                                          \
		name, offsetof(struct group_reading, member), NULL                                 \
	}

static const struct figure_field group_curves[] = {
	GROUP_FIELD("pss_bytes", pss_bytes),
	GROUP_FIELD("pss_error_bytes", pss_error_bytes),
	GROUP_FIELD("private_bytes", private_bytes),
	GROUP_FIELD("charged_bytes", charge.charged_bytes),
	GROUP_FIELD("limit_bytes", charge.limit_bytes),
	GROUP_FIELD("working_set_bytes", charge.working_set_bytes),
	GROUP_FIELD("unreclaimable_bytes", charge.unreclaimable_bytes),
};

/* The readings that a timeline will be given. */
struct extent {
	int64_t readings;
	double first_s, last_s;
};

static struct timeline *empty_timeline(const struct recording *recording, struct extent extent,
				       int max_rows)
{
	struct timeline *timeline = g_new0(struct timeline, 1);
	double interval_s = recording->header.interval_s;
	int buckets = MAX(max_rows / 2, MIN_BUCKETS);

	timeline->times = g_array_new(FALSE, FALSE, sizeof(double));
	timeline->gaps = g_array_new(FALSE, FALSE, sizeof(double));
	timeline->curves = g_array_new(FALSE, FALSE, sizeof(struct curve));
	timeline->gap_s = interval_s > 0 ? MAX(GAP_INTERVALS * interval_s, MIN_GAP_S) : INFINITY;
	timeline->latest_s = extent.first_s;
	if (extent.readings > 2 * buckets)
		timeline->bucket_s = MAX((extent.last_s - extent.first_s) / buckets, 1e-6);
	return timeline;
}

struct timeline *timeline_new(const struct recording *recording, const struct process *process,
			      int max_values)
{
	const struct recorded *recorded = recording_find(recording, (int64_t)process->id);
	struct extent extent = { recorded->readings, recorded->first_reading_s,
				 process->now.time_s };
	int columns = 1 + TIMELINE_POOLS + (int)MIN(process->pools->len, MAX_POOLS);
	struct timeline *timeline = empty_timeline(recording, extent, max_values / columns);

	timeline->max_pools = CLAMP(process->pools->len, MIN_POOLS, MAX_POOLS);
	for (int i = 0; i < TIMELINE_POOLS; i++)
		add_curve(timeline, fields[i].name);
	return timeline;
}

void timeline_free(struct timeline *timeline)
{
	for (guint i = 0; i < timeline->curves->len; i++)
		g_array_unref(timeline_curve(timeline, i)->values);
	g_array_unref(timeline->curves);
	g_array_unref(timeline->gaps);
	g_array_unref(timeline->times);
	g_free(timeline);
}

static void add_row(struct timeline *timeline, double time_s, bool first)
{
	g_array_append_val(timeline->times, time_s);
	for (guint i = 0; i < timeline->curves->len; i++) {
		struct curve *curve = timeline_curve(timeline, i);

		g_array_append_vals(curve->values,
				    curve->falls == first ? &curve->high : &curve->low, 1);
	}
}

static void close_bucket(struct timeline *timeline)
{
	if (timeline->in_bucket > 1)
		add_row(timeline, timeline->opened_s, true);
	if (timeline->in_bucket)
		add_row(timeline, timeline->latest_s, false);
	timeline->in_bucket = 0;
	for (guint i = 0; i < timeline->curves->len; i++) {
		struct curve *curve = timeline_curve(timeline, i);

		curve->highest = MAX(curve->highest, curve->high);
		curve->low = curve->high = FIGURE_ABSENT;
	}
}

static void widen(struct curve *curve, figure value)
{
	if (!figure_known(value))
		return;
	if (!figure_known(curve->low) || value < curve->low) {
		curve->low = value;
		curve->falls = true;
	}
	if (value > curve->high) {
		curve->high = value;
		curve->falls = false;
	}
}

/* Pools may share a name: the second of that name in a reading takes the second curve. */
static struct curve *curve_of_pool(struct timeline *timeline, const char *name, uint64_t *taken)
{
	guint pools = timeline->curves->len - TIMELINE_POOLS, i = 0;

	while (i < pools && ((*taken >> i & 1) ||
			     strcmp(timeline_curve(timeline, TIMELINE_POOLS + i)->name, name) != 0))
		i++;
	if (i == timeline->max_pools) {
		timeline->lacks_pools = true;
		return NULL;
	}
	*taken |= UINT64_C(1) << i;
	return i < pools ? timeline_curve(timeline, TIMELINE_POOLS + i) : add_curve(timeline, name);
}

/*
 * A reading repeats allocator_bytes until the heap is read again. Once the balance has moved far
 * from where it then stood, the figure is out of date, and its line breaks.
 */
static bool is_allocator_stale(struct timeline *timeline, const struct reading *reading)
{
	if (reading->allocator_bytes != timeline->allocator_bytes) {
		timeline->allocator_bytes = reading->allocator_bytes;
		timeline->allocator_balance_bytes = reading->balance_bytes;
	}

	figure moved_bytes =
		figure_minus(reading->balance_bytes, timeline->allocator_balance_bytes);

	return figure_known(moved_bytes) &&
	       fabs((double)moved_bytes) >
		       MAX(STALE_BYTES, STALE_SHARE * (double)reading->allocator_bytes);
}

/* Opens the bucket that a reading at this time belongs to, after a gap if there was one. */
static void advance(struct timeline *timeline, double reading_s)
{
	double time_s = MAX(reading_s, timeline->latest_s);
	double silence_s = time_s - timeline->latest_s;

	if (silence_s > timeline->gap_s &&
	    (silence_s > timeline->bucket_s || timeline->gaps->len < MAX_NARROW_GAPS)) {
		double middle_s = time_s - silence_s / 2;

		close_bucket(timeline);
		add_row(timeline, middle_s, false);
		g_array_append_val(timeline->gaps, middle_s);
	} else if (time_s - timeline->opened_s >= timeline->bucket_s) {
		close_bucket(timeline);
	}
	if (!timeline->in_bucket++)
		timeline->opened_s = time_s;
	timeline->latest_s = time_s;
}

static void add_reading(void *timelines, const struct process *process,
			const struct reading_row *row, const GArray *pools)
{
	const struct reading *reading = &row->reading;
	struct timeline *timeline = g_hash_table_lookup(timelines, process);
	uint64_t taken = 0;

	if (!timeline)
		return;
	advance(timeline, reading->time_s);
	timeline->shimmed |= row->source == SOURCE_SHIM;
	timeline->probed |= source_is_since_attach(row->source);
	for (int i = 0; i < TIMELINE_POOLS; i++) {
		if (i != TIMELINE_ALLOCATOR || !is_allocator_stale(timeline, reading))
			widen(timeline_curve(timeline, i), figure_get(reading, &fields[i]));
	}
	for (guint i = 0; i < pools->len; i++) {
		const struct pool *pool = &g_array_index(pools, struct pool, i);
		struct curve *curve = curve_of_pool(timeline, pool->name, &taken);

		if (curve) {
			widen(curve, pool->reserved_bytes);
			curve->limit_bytes = pool->limit_bytes;
		}
	}
}

int timelines_fill(struct recording *recording, GHashTable *timelines)
{
	int err = recording_scan(recording, &table_charted_readings, add_reading, timelines);
	GHashTableIter each;
	void *timeline;

	g_hash_table_iter_init(&each, timelines);
	while (g_hash_table_iter_next(&each, NULL, &timeline))
		close_bucket(timeline);
	return err;
}

static struct store_query select_readings(struct recording *recording, const struct group *group)
{
	return store_select(recording->store, &table_group_readings, TABLE_SELECT_OWNED,
			    (int64_t)group->id);
}

struct timeline *timeline_of_group(struct recording *recording, const struct group *group,
				   int max_rows)
{
	struct store_query query = select_readings(recording, group);
	struct extent extent = { 0 };
	struct group row = { 0 };

	while (query_next(&query, &row)) {
		extent.last_s = row.now.time_s;
		if (!extent.readings++)
			extent.first_s = row.now.time_s;
	}

	struct timeline *timeline = empty_timeline(recording, extent, max_rows);

	for (size_t i = 0; i < G_N_ELEMENTS(group_curves); i++)
		add_curve(timeline, group_curves[i].name);
	for (query = select_readings(recording, group); query_next(&query, &row);) {
		advance(timeline, row.now.time_s);
		for (guint i = 0; i < G_N_ELEMENTS(group_curves); i++)
			widen(timeline_curve(timeline, i), figure_get(&row.now, &group_curves[i]));
	}
	close_bucket(timeline);
	return timeline;
}

const char *timeline_balance_name(const struct timeline *timeline)
{
	if (!timeline->probed)
		return "balance";
	return timeline->shimmed ? "balance (in part net since attach)" : "net since attach";
}
