#include "outputs/html/data.h"

#include <math.h>

#include "outputs/report/annotations.h"
#include "outputs/report/layers.h"
#include "outputs/report/overview.h"
#include "outputs/terminal/panel.h"

/* To bound the report's size, only the first processes are in full detail, and share one budget. */
enum { MAX_FEATURED = 20, MAX_LISTED = 500 };

struct budget {
	int values;
	guint layers;
	guint annotations;
	size_t site_bytes; /* of one snapshot */
	bool featured;
};

static struct budget budget_for(guint rank, guint count)
{
	guint sharers = CLAMP(count, 4, MAX_FEATURED);

	if (rank >= MAX_FEATURED)
		return (struct budget){
			.values = 500, .layers = 12, .annotations = 4, .site_bytes = 1500
		};
	return (struct budget){
		.values = 240000 / (int)sharers,
		.layers = 4000 / sharers,
		.annotations = 1000 / sharers,
		.site_bytes = 600000 / sharers,
		.featured = true,
	};
}

static json_t *seconds_to_json(double seconds)
{
	return json_real(round(seconds * 1e6) / 1e6);
}

static json_t *figures_of(const figure *values, guint count)
{
	json_t *array = json_array();

	for (guint i = 0; i < count; i++)
		json_array_append_new(array, figure_to_json(values[i]));
	return array;
}

static json_t *timeline_to_json(const struct timeline *timeline)
{
	json_t *times = json_array(), *curves = json_object(), *pools = json_array();

	for (guint i = 0; i < timeline->times->len; i++)
		json_array_append_new(times,
				      seconds_to_json(g_array_index(timeline->times, double, i)));
	for (guint i = 0; i < timeline->curves->len; i++) {
		const struct curve *curve = timeline_curve(timeline, i);

		if (!figure_known(curve->highest))
			continue;

		json_t *values = figures_of((figure *)curve->values->data, curve->values->len);

		if (i < TIMELINE_POOLS)
			json_object_set_new(curves, curve->name, values);
		else
			json_array_append_new(pools, json_pack("{ss so so}", "name", curve->name,
							       "limit_bytes",
							       figure_to_json(curve->limit_bytes),
							       "values", values));
	}
	return json_pack("{ss so so so sf sb}", "balance_name", timeline_balance_name(timeline),
			 "times", times, "curves", curves, "pools", pools, "bucket_s",
			 timeline->bucket_s, "lacks_pools", timeline->lacks_pools);
}

static void add_annotations(json_t *entry, struct recording *recording,
			    const struct process *process, struct budget budget)
{
	int64_t omitted = 0;
	g_autoptr(GArray) notes =
		annotations_load(recording, process, budget.annotations, &omitted);
	json_t *array = json_array();

	for (guint i = 0; i < notes->len; i++) {
		const struct annotation *note = &g_array_index(notes, struct annotation, i);

		json_array_append_new(array, json_pack("{so ss ss}", "time_s",
						       seconds_to_json(note->time_s), "kind",
						       note->kind, "text", note->text));
	}
	json_object_set_new(entry, "annotations", array);
	json_object_set_new(entry, "omitted_annotations", json_integer(omitted));
}

/* Names each pin from the first of the snapshots that knows its stack. */
static json_t *census_to_json(const struct ledger *ledger, const char *label,
			      struct sites *const snapshots[2])
{
	json_t *census = ledger_to_json(ledger);

	json_object_set_new(census, "label", json_string(label));
	json_object_set_new(census, "unsplit_bytes", figure_to_json(ledger_unsplit_bytes(ledger)));
	for (guint i = 0; i < ledger->pins->len; i++) {
		uint32_t stack_id = g_array_index(ledger->pins, struct ledger_pin, i).stack_id;
		const struct site *site = NULL;

		for (int j = 0; j < 2 && !site; j++)
			site = snapshots[j] ? sites_find(snapshots[j], stack_id) : NULL;

		g_autofree char *title = site ? site_title(site) : NULL;

		json_object_set_new(json_array_get(json_object_get(census, "pins"), i), "title",
				    json_string(title ? title : "(a site too small to list)"));
	}
	return census;
}

static void add_ledgers(json_t *entry, struct recording *recording, const struct process *process,
			const struct timeline *timeline, struct budget budget,
			struct sites *const snapshots[2])
{
	figure wasteful_id;
	g_autoptr(GArray) all =
		layers_load(recording, process, timeline, budget.layers, &wasteful_id);
	struct ledger *wasteful =
		budget.featured ? recording_load_ledger(recording, wasteful_id) : NULL;
	json_t *array = json_array(), *censuses = json_array();

	for (guint i = 0; i < all->len; i++) {
		const struct layers *layers = &g_array_index(all, struct layers, i);

		json_array_append_new(array,
				      json_pack("{sb so sb so}", "measured", layers->measured,
						"time_s", seconds_to_json(layers->time_s),
						"follows", layers->follows, "bytes",
						figures_of(layers->bytes, LAYERS)));
	}
	if (process->ledger)
		json_array_append_new(censuses, census_to_json(process->ledger, "Last", snapshots));
	if (wasteful && (!process->ledger || wasteful->time_s != process->ledger->time_s))
		json_array_append_new(censuses, census_to_json(wasteful, "Most waste", snapshots));
	ledger_free(wasteful);
	json_object_del(entry, "ledger");
	json_object_set_new(entry, "layers", array);
	json_object_set_new(entry, "censuses", censuses);
}

static void add_snapshots(json_t *entry, struct sites *const snapshots[2], struct budget budget)
{
	json_t *array = json_array();

	for (int i = 0; i < 2 && snapshots[i]; i++) {
		json_t *snapshot = data_of_sites(snapshots[i], budget.site_bytes);

		json_object_set_new(snapshot, "label", json_string(i ? "Largest" : "Last"));
		json_array_append_new(array, snapshot);
	}
	json_object_set_new(entry, "snapshots", array);
}

static void add_sentences(json_t *entry, struct recording *recording, const struct process *process)
{
	g_autoptr(GString) title = g_string_new(NULL);
	g_autofree char *headline = overview_headline(process);
	g_autofree char *earlier = overview_earlier(recording, process);
	g_autofree char *headroom = overview_headroom(process);

	panel_append_title(title, process);
	json_object_update_new(entry,
			       json_pack("{ss? ss ss ss?}", "earlier", earlier, "title", title->str,
					 "finding", headline, "headroom", headroom));
}

/* NULL after reporting a failure to read. */
static json_t *entry_of(struct recording *recording, const struct process *process,
			const struct timeline *timeline, struct budget budget)
{
	const struct process_row *row = &recording_find(recording, (int64_t)process->id)->row;
	struct sites *snapshots[2] = { NULL, NULL };
	json_t *entry = process_to_json(process, false);
	int err = recording_load_sites(recording, process, SNAPSHOT_LAST, &snapshots[0]);

	if (!err && budget.featured && row->largest_snapshot_id != row->last_snapshot_id)
		err = recording_load_sites(recording, process, SNAPSHOT_LARGEST, &snapshots[1]);
	add_sentences(entry, recording, process);
	json_object_set_new(entry, "timeline", timeline_to_json(timeline));
	add_annotations(entry, recording, process, budget);
	add_ledgers(entry, recording, process, timeline, budget, snapshots);
	add_snapshots(entry, snapshots, budget);
	sites_unref(snapshots[0]);
	sites_unref(snapshots[1]);
	if (!err && recording_check(recording) == 0)
		return entry;
	json_decref(entry);
	return NULL;
}

static json_t *layer_names_to_json(void)
{
	json_t *array = json_array();

	for (int i = 0; i < LAYERS; i++) {
		bool is_row = i < LEDGER_ROWS;

		json_array_append_new(
			array, json_pack("{ss ss ss ss}", "key", layer_names[i].key, "label",
					 layer_names[i].label, "field",
					 is_row ? ledger_fields[i].name : "unsplit_bytes", "help",
					 is_row ? ledger_fields[i].help
						: "RSS that belongs to the rows that could not be "
						  "measured."));
	}
	return array;
}

json_t *data_of_recording(struct recording *recording, const GPtrArray *ranked)
{
	guint listed = MIN(ranked->len, MAX_LISTED);
	g_autoptr(GHashTable) timelines =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)timeline_free);
	json_auto_t *entries = json_array();
	g_autofree char *caveat = recording_caveat(recording);

	for (guint i = 0; i < listed; i++)
		g_hash_table_insert(
			timelines, ranked->pdata[i],
			timeline_new(recording, ranked->pdata[i], budget_for(i, listed).values));
	if (timelines_fill(recording, timelines))
		return NULL;
	for (guint i = 0; i < listed; i++) {
		json_t *entry = entry_of(recording, ranked->pdata[i],
					 g_hash_table_lookup(timelines, ranked->pdata[i]),
					 budget_for(i, listed));

		if (!entry)
			return NULL;
		json_array_append_new(entries, entry);
	}
	return json_pack("{ss sI ss? si so sO}", "host", recording->header.host, "start_unix_s",
			 (json_int_t)recording->header.start_unix_s, "caveat", caveat,
			 "omitted_processes", (int)(ranked->len - listed), "layer_names",
			 layer_names_to_json(), "processes", entries);
}
