#include "outputs/report/layers.h"

#include <math.h>

/* Places in ledger_fields. */
enum { LAYER_LIVE, LAYER_SLACK, LAYER_RETAINED, LAYER_ANON, LAYER_UNSPLIT = LEDGER_ROWS };

/* A fall to less than this share is too large to spread over the rows. */
static const double FAR_FALL = 0.75;

const struct layer_name layer_names[LAYERS] = {
	{ "live", "live" },	    { "slack", "slack" },
	{ "retained", "retained" }, { "anon", "other anonymous" },
	{ "file", "files" },	    { "shmem", "shared" },
	{ "own", "accountd" },	    { "unsplit", "not split" },
};

static struct layers layers_of(const struct ledger *ledger)
{
	struct layers layers = {
		.time_s = ledger->time_s,
		.measured = true,
		.rss_bytes = ledger->rss_bytes,
		.balance_bytes =
			figure_minus(ledger->live_bytes, figure_minus(0, ledger->untouched_bytes)),
	};
	bool split = true;

	for (int i = 0; i < LEDGER_ROWS; i++) {
		layers.bytes[i] = figure_get(ledger, &ledger_fields[i]);
		split = split && figure_known(layers.bytes[i]);
	}
	layers.bytes[LAYER_UNSPLIT] = split ? FIGURE_ABSENT : ledger_unsplit_bytes(ledger);
	if (g_strcmp0(ledger->source, "census") != 0)
		layers.balance_bytes = FIGURE_ABSENT;
	return layers;
}

static double size_of(figure bytes)
{
	return (double)MAX(bytes, 0);
}

static double blend(figure before, figure after, double toward)
{
	return (1 - toward) * size_of(before) + toward * size_of(after);
}

static double distance(const struct layers *census, const struct layers *reading)
{
	bool compares = figure_known(census->balance_bytes) && figure_known(reading->balance_bytes);

	return 1 + fabs(size_of(census->rss_bytes) - size_of(reading->rss_bytes)) +
	       (compares ? fabs(size_of(census->balance_bytes) - size_of(reading->balance_bytes))
			 : 0);
}

/*
 * Slack, retained and other anonymous memory share the room that the other rows leave. Each keeps
 * between the least and the most that the two censuses found, except that new live bytes may have
 * used up free ones. If the room is far too small even for the least, nothing tells which row fell.
 * What they do not take is not split.
 */
static void share_room(double bytes[LAYERS], double room, double live_gain,
		       const struct layers *before, const struct layers *after)
{
	double spare[LAYERS], wanted = 1 + bytes[LAYER_UNSPLIT], all_spare = 1;

	for (int i = LAYER_SLACK; i <= LAYER_ANON; i++)
		wanted += bytes[i];
	for (int i = LAYER_SLACK; i <= LAYER_ANON; i++) {
		double most = size_of(MAX(before->bytes[i], after->bytes[i]));
		double least = size_of(MIN(before->bytes[i], after->bytes[i])) -
			       (i == LAYER_ANON ? 0 : MAX(live_gain, 0));

		spare[i] = (room > wanted ? most : MAX(least, 0)) - bytes[i];
		all_spare += fabs(spare[i]);
	}

	double moved = MIN(fabs(room - wanted), all_spare);
	double scale = room < wanted ? MIN(room / MAX(wanted - moved, 1), 1) : 1;

	for (int i = LAYER_SLACK; i <= LAYER_ANON; i++) {
		bytes[i] = scale < FAR_FALL ? 0 : scale * (bytes[i] + spare[i] * moved / all_spare);
		room -= bytes[i];
	}
	bytes[LAYER_UNSPLIT] = MAX(room, 0);
}

/*
 * Blends two censuses by how much the reading resembles each, so that a sudden change stays sudden.
 * Live bytes follow the balance.
 */
static void fit(struct layers *reading, const struct layers *before, const struct layers *after)
{
	double toward = 1 / (1 + pow(distance(after, reading) / distance(before, reading), 3));
	double bytes[LAYERS], room = size_of(reading->rss_bytes), live_gain = 0;
	bool is_split = true;

	for (int i = 0; i < LAYERS; i++)
		bytes[i] = blend(before->bytes[i], after->bytes[i], toward);
	if (figure_known(reading->balance_bytes) && figure_known(before->balance_bytes) &&
	    figure_known(after->balance_bytes)) {
		live_gain = size_of(reading->balance_bytes) -
			    blend(before->balance_bytes, after->balance_bytes, toward);
		bytes[LAYER_LIVE] += live_gain;
	} else if (room < FAR_FALL * size_of(MIN(before->rss_bytes, after->rss_bytes))) {
		/* With no balance, live bytes too may be what fell. */
		for (int i = LAYER_LIVE; i <= LAYER_ANON; i++)
			bytes[i] = 0;
		is_split = false;
	}
	for (int i = LEDGER_ROWS; i-- > 0;) {
		if (i < LAYER_SLACK || i > LAYER_ANON) {
			bytes[i] = CLAMP(bytes[i], 0, room);
			room -= bytes[i];
		}
	}
	if (is_split)
		share_room(bytes, room, live_gain, before, after);
	else
		bytes[LAYER_UNSPLIT] = room;
	for (int i = 0; i < LAYERS; i++)
		reading->bytes[i] = llround(bytes[i]);
}

/* From the first census on. After the last, that one alone is fitted. */
static GArray *fit_between(const GArray *censuses, const struct timeline *timeline, guint most)
{
	const struct layers *census = (const struct layers *)censuses->data;
	const GArray *rss = timeline_curve(timeline, TIMELINE_RSS)->values;
	const GArray *balance = timeline_curve(timeline, TIMELINE_BALANCE)->values;
	GArray *all = g_array_new(FALSE, FALSE, sizeof(struct layers));
	guint rows = timeline->times->len, stride = rows / most + 1, next = 0;

	/* The stride is counted from the end, so that the areas reach the last reading. */
	for (guint row = (rows - 1) % stride; row < rows; row += stride) {
		struct layers reading = {
			.time_s = g_array_index(timeline->times, double, row),
			.rss_bytes = g_array_index(rss, figure, row),
			.balance_bytes = g_array_index(balance, figure, row),
		};

		for (; next < censuses->len && census[next].time_s <= reading.time_s; next++)
			g_array_append_val(all, census[next]);
		if (next == 0 || !figure_known(reading.rss_bytes))
			continue;
		fit(&reading, &census[next - 1], &census[MIN(next, censuses->len - 1)]);
		g_array_append_val(all, reading);
	}
	g_array_append_vals(all, census + next, censuses->len - next);
	return all;
}

static void mark_gaps(GArray *all, const GArray *gaps)
{
	guint gap = 0;

	for (guint i = 0; i < all->len; i++) {
		struct layers *layers = &g_array_index(all, struct layers, i);

		layers->follows = i > 0;
		for (; gap < gaps->len && g_array_index(gaps, double, gap) < layers->time_s; gap++)
			layers->follows = false;
	}
}

GArray *layers_load(struct recording *recording, const struct process *process,
		    const struct timeline *timeline, guint most, struct notable_ledgers *notable)
{
	struct store_query query = store_select(recording->store, &table_ledgers,
						TABLE_SELECT_OWNED, (int64_t)process->id);
	GArray *all = g_array_new(FALSE, FALSE, sizeof(struct layers));
	const struct recorded *recorded = recording_find(recording, (int64_t)process->id);
	double stretch_s = (process->now.time_s - recorded->first_reading_s) / most;
	double opened_s = -INFINITY, most_waste_bytes = 0;
	figure highest_bytes = FIGURE_ABSENT, largest_bytes = FIGURE_ABSENT;
	struct ledger ledger;

	*notable = (struct notable_ledgers){ FIGURE_ABSENT, FIGURE_ABSENT };
	while (query_next(&query, &ledger)) {
		struct layers layers = layers_of(&ledger);
		double waste_bytes = size_of(ledger.slack_bytes) + size_of(ledger.retained_bytes);

		if (ledger.time_s >= recorded->row.image_start_s) {
			if (waste_bytes >= most_waste_bytes)
				notable->wasteful_id = query.id;
			if (ledger.rss_bytes >= largest_bytes)
				notable->largest_id = query.id;
			most_waste_bytes = MAX(most_waste_bytes, waste_bytes);
			largest_bytes = MAX(largest_bytes, ledger.rss_bytes);
		}
		/* The first and the last are always kept, so that the areas span the run. */
		if (all->len < 2 || query.id == recorded->row.ledger_id ||
		    (ledger.time_s - opened_s > stretch_s && all->len < 2 * most)) {
			g_array_append_val(all, layers);
			opened_s = ledger.time_s;
			highest_bytes = ledger.rss_bytes;
		} else if (ledger.rss_bytes > highest_bytes) {
			g_array_index(all, struct layers, all->len - 1) = layers;
			highest_bytes = ledger.rss_bytes;
		}
	}
	if (all->len && all->len < most / 2) {
		g_autoptr(GArray) censuses = all;

		all = fit_between(censuses, timeline, most);
	}
	mark_gaps(all, timeline->gaps);
	return all;
}
