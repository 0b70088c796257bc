#include "outputs/html/data.h"

#include <math.h>

#include "outputs/report/annotations.h"
#include "outputs/report/layers.h"
#include "outputs/report/overview.h"
#include "outputs/terminal/answer.h"
#include "outputs/terminal/panel.h"

/*
 * To bound the report's size, only the first processes are in full detail, and share one budget.
 * The runs of a gate divide these numbers among them.
 */
enum { MAX_FEATURED = 20, MAX_LISTED = 500, MAX_GROUPS = 4, MAX_GROUP_ROWS = 2000 };

struct budget {
	int values;
	guint layers;
	guint annotations;
	guint snapshots;
	size_t site_bytes;
	bool featured;
};

static struct budget budget_for(guint rank, guint count, guint runs)
{
	guint featured = MIN(count, MAX(MAX_FEATURED / runs, 1));
	guint sharers = MAX(featured * runs, 4);

	if (rank >= featured)
		return (struct budget){
			.values = 500, .layers = 12, .annotations = 4, .site_bytes = 1500
		};
	return (struct budget){
		.values = 240000 / (int)sharers,
		.layers = 4000 / sharers,
		.annotations = 1000 / sharers,
		.snapshots = 400 / sharers,
		.site_bytes = 1200000 / sharers,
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

static bool names_every_pin(const struct sites *sites, const struct ledger *ledger)
{
	for (guint i = 0; i < ledger->pins->len; i++) {
		if (!sites_find(sites, g_array_index(ledger->pins, struct ledger_pin, i).stack_id))
			return false;
	}
	return true;
}

/* The last ledger, and the notable ones that are not the same. */
static json_t *censuses_of(struct recording *recording, const struct process *process,
			   const struct notable_ledgers *notable)
{
	figure last_id = recording_find(recording, (int64_t)process->id)->row.ledger_id;
	const figure ids[] = { last_id, notable->largest_id, notable->wasteful_id };
	const char *const labels[] = { "Last", "Largest", "Most waste" };
	struct sites *snapshots[2] = { NULL, NULL };
	json_t *censuses = json_array();

	for (size_t i = 0; i < G_N_ELEMENTS(ids); i++) {
		bool repeats = (i > 0 && ids[i] == ids[0]) || (i > 1 && ids[i] == ids[1]);
		struct ledger *ledger = repeats ? NULL : recording_load_ledger(recording, ids[i]);

		if (!ledger)
			continue;
		if (ledger->pins->len && !snapshots[0])
			recording_load_sites(recording, process, SNAPSHOT_LAST, &snapshots[0]);
		if (snapshots[0] && !snapshots[1] && !names_every_pin(snapshots[0], ledger))
			recording_load_sites(recording, process, SNAPSHOT_LARGEST, &snapshots[1]);
		json_array_append_new(censuses, census_to_json(ledger, labels[i], snapshots));
		ledger_free(ledger);
	}
	sites_unref(snapshots[0]);
	sites_unref(snapshots[1]);
	return censuses;
}

static void add_ledgers(json_t *entry, struct recording *recording, const struct process *process,
			const struct timeline *timeline, struct budget budget)
{
	struct notable_ledgers notable;
	g_autoptr(GArray) all = layers_load(recording, process, timeline, budget.layers, &notable);
	json_t *array = json_array();

	for (guint i = 0; i < all->len; i++) {
		const struct layers *layers = &g_array_index(all, struct layers, i);

		json_array_append_new(array,
				      json_pack("{sb so sb so}", "measured", layers->measured,
						"time_s", seconds_to_json(layers->time_s),
						"follows", layers->follows, "bytes",
						figures_of(layers->bytes, LAYERS)));
	}
	if (!budget.featured)
		notable = (struct notable_ledgers){ FIGURE_ABSENT, FIGURE_ABSENT };
	json_object_del(entry, "ledger");
	json_object_set_new(entry, "layers", array);
	json_object_set_new(entry, "censuses", censuses_of(recording, process, &notable));
}

/* The causes that the process had and no longer has. */
static json_t *past_episodes(struct recording *recording, const struct process *process)
{
	struct store_query query = store_select(recording->store, &table_episodes,
						TABLE_SELECT_OWNED, (int64_t)process->id);
	json_t *array = json_array();
	struct episode_row row = { 0 };

	while (json_array_size(array) < FINDING_CAUSES && query_next(&query, &row)) {
		if (findings_find(process->findings, row.finding.cause))
			continue;

		json_t *episode = finding_to_json(&row.finding);

		json_object_update_new(episode, json_pack("{ss so so so}", "verdict",
							  verdict_names[row.finding.verdict],
							  "time_s", seconds_to_json(row.time_s),
							  "first_s", seconds_to_json(row.first_s),
							  "last_s", seconds_to_json(row.last_s)));
		json_array_append_new(array, episode);
	}
	return array;
}

static void add_sentences(json_t *entry, struct recording *recording, const struct process *process)
{
	g_autoptr(GString) title = g_string_new(NULL);
	g_autofree char *headline = overview_headline(process);
	g_autofree char *earlier = overview_earlier(recording, process);
	g_autofree char *headroom = overview_headroom(process);

	panel_append_title(title, process);
	json_object_update_new(entry,
			       json_pack("{ss? ss ss ss? ss? so}", "earlier", earlier, "title",
					 title->str, "finding", headline, "headroom", headroom,
					 "problem", answer_problem(process), "episodes",
					 past_episodes(recording, process)));
}

static json_t *entry_of(struct recording *recording, const struct process *process,
			const struct timeline *timeline, GHashTable *snapshots,
			struct budget budget)
{
	json_t *entry = process_to_json(process, false);

	json_object_set_new(entry, "id", json_integer((json_int_t)process->id));
	json_object_set_new(entry, "shown_peak_error_bytes",
			    json_integer(process_peak_error_bytes(process)));
	json_object_set_new(entry, "timeline", timeline_to_json(timeline));
	json_object_set_new(
		entry, "profile",
		data_of_sites(recording, process, snapshots, budget.snapshots, budget.site_bytes));
	add_sentences(entry, recording, process);
	add_annotations(entry, recording, process, budget);
	add_ledgers(entry, recording, process, timeline, budget);
	return entry;
}

static json_t *groups_of(struct recording *recording, guint runs)
{
	json_t *array = json_array();

	for (guint i = 0; i < MIN(recording->groups->len, MAX_GROUPS); i++) {
		const struct group *group = recording->groups->pdata[i];
		struct timeline *timeline =
			timeline_of_group(recording, group, MAX_GROUP_ROWS / (int)runs);
		json_t *entry = group_to_json(group);

		json_object_update_new(entry,
				       json_pack("{sb so}", "leads",
						 !group->implied || group_has_own_finding(group),
						 "timeline", timeline_to_json(timeline)));
		json_array_append_new(array, entry);
		timeline_free(timeline);
	}
	return array;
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

static json_t *charge_rows_to_json(void)
{
	static const char *const reclaims[] = {
		[RECLAIM_NO] = "no", [RECLAIM_YES] = "yes", [RECLAIM_UNKNOWN] = "not known"
	};
	json_t *array = json_array();

	for (int row = 0; row < CHARGE_ROWS; row++)
		json_array_append_new(array,
				      json_pack("{ss ss ss ss}", "name", charge_row_names[row],
						"field", charge_row_fields[row].name, "label",
						charge_row_fields[row].help, "reclaimable",
						reclaims[charge_row_reclaim(row)]));
	return array;
}

/* NULL after reporting a failure to read. */
static json_t *run_to_json(const struct html_run *run, guint runs)
{
	struct recording *recording = run->recording;
	void **ranked = run->ranked->pdata;
	guint listed = MIN(run->ranked->len, MAX(MAX_LISTED / runs, 1));
	g_autoptr(GHashTable) timelines =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)timeline_free);
	g_autoptr(GHashTable) snapshots = data_index_snapshots(recording);
	g_autofree char *caveat = recording_caveat(recording);

	for (guint i = 0; i < listed; i++)
		g_hash_table_insert(
			timelines, ranked[i],
			timeline_new(recording, ranked[i], budget_for(i, listed, runs).values));
	if (timelines_fill(recording, timelines))
		return NULL;

	json_auto_t *entries = json_array(), *groups = groups_of(recording, runs);

	for (guint i = 0; i < listed; i++)
		json_array_append_new(entries, entry_of(recording, ranked[i],
							g_hash_table_lookup(timelines, ranked[i]),
							snapshots, budget_for(i, listed, runs)));
	if (recording_check(recording))
		return NULL;
	return json_pack("{ss? ss sI sb ss? si sO sO}", "label", run->label, "host",
			 recording->header.host, "start_unix_s",
			 (json_int_t)recording->header.start_unix_s, "recorded",
			 !recording->temporary, "caveat", caveat, "omitted_processes",
			 (int)(run->ranked->len - listed), "groups", groups, "processes", entries);
}

json_t *data_of_runs(const struct html_run *runs, guint count)
{
	json_auto_t *array = json_array();

	for (guint i = 0; i < count; i++) {
		if (json_array_append_new(array, run_to_json(&runs[i], count)))
			return NULL;
	}
	return json_pack("{so so sO}", "layer_names", layer_names_to_json(), "charge_rows",
			 charge_rows_to_json(), "runs", array);
}
