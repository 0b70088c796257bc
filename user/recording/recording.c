#include "recording/recording.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/diag.h"
#include "base/outfile.h"
#include "base/progress.h"
#include "base/units.h"
#include "recording/claim.h"
#include "recording/comet.h"
#include "recording/snapshot.h"

static void recorded_free(void *data)
{
	process_unref(((struct recorded *)data)->process);
	g_free(data);
}

struct recorded *recording_find(const struct recording *recording, int64_t process_id)
{
	return g_hash_table_lookup(recording->by_id, GSIZE_TO_POINTER(process_id));
}

int recording_check(const struct recording *recording)
{
	if (!store_error(recording->store))
		return 0;
	diag_error("cannot read %s: %s", recording->name, store_error(recording->store));
	return -EIO;
}

static void load_lists(struct store *store, const struct table_list *list, int64_t owner,
		       void *record)
{
	for (; list->table; list++) {
		struct store_query query =
			store_select(store, list->table, TABLE_SELECT_OWNED, owner);
		g_autofree void *row = g_malloc0(list->table->row_bytes);

		while (query_next(&query, row))
			g_array_append_vals(table_list_of(list, record), row, 1);
	}
}

struct ledger *recording_load_ledger(struct recording *recording, figure id)
{
	struct ledger *ledger = ledger_new();

	if (!store_get(recording->store, &table_ledgers, id, ledger)) {
		ledger_free(ledger);
		return NULL;
	}
	load_lists(recording->store, ledger_lists, id, ledger);
	return ledger;
}

static void load_details(struct recording *recording, struct recorded *recorded)
{
	struct process *process = recorded->process;
	int64_t id = (int64_t)process->id;
	struct store_query audits =
		store_select(recording->store, &table_audits, TABLE_SELECT_OWNED, id);
	struct audit_row audit = { .audit = process->audit };

	while (query_next(&audits, NULL))
		;
	if (audits.id)
		store_get(recording->store, &table_audits, audits.id, &audit);
	process->audit = audit.audit;
	load_lists(recording->store, process_lists, id, process);
	process->ledger = recording_load_ledger(recording, recorded->row.ledger_id);
	for (guint i = 0; i < process->warnings->len; i++) {
		struct warning *warning = &g_array_index(process->warnings, struct warning, i);

		warning->key = warning->key ? warning->key : g_strdup("");
		warning->text =
			warning->text ? warning->text : g_strdup("Its text was not recorded.");
	}
}

static void load_processes(struct recording *recording)
{
	struct store_query query =
		store_select(recording->store, &table_processes, TABLE_SELECT_ALL, 0);

	while (query_next(&query, NULL)) {
		struct recorded *recorded = g_new0(struct recorded, 1);
		struct process *process = process_new(0, ROLE_NAMED);

		/* The row overlays the plain members of a new process, and keeps its lists. */
		recorded->process = process;
		recorded->row.process = *process;
		table_load(&table_processes, query.statement, &recorded->row);
		*process = recorded->row.process;
		process->id = query.id;
		process->unreserved_history.max_span_s = INFINITY;
		if (recording_find(recording, query.id)) {
			store_fail(recording->store, "two processes have one id");
			recorded_free(recorded);
			return;
		}
		g_hash_table_insert(recording->by_id, GSIZE_TO_POINTER(query.id), recorded);
		g_ptr_array_add(recording->processes, process);
		load_details(recording, recorded);
	}
}

static void load_groups(struct recording *recording)
{
	struct store_query query =
		store_select(recording->store, &table_groups, TABLE_SELECT_ALL, 0);

	while (query_next(&query, NULL)) {
		struct group *group = group_new(GROUP_TREE, "");

		table_load(&table_groups, query.statement, group);
		group->id = query.id;
		group->ended = true;
		load_lists(recording->store, group_lists, query.id, group);
		g_ptr_array_add(recording->groups, group);
	}
}

/* Finds where each process's readings start and end, and loads the last. */
static void index_readings(struct recording *recording)
{
	struct store *store = recording->store;

	if (store_has(store, &table_readings, NULL))
		recording->last_reading_id = store_ask(store, "SELECT max(rowid) FROM readings");

	struct progress progress = progress_start("opening", recording->last_reading_id);
	struct store_query query =
		store_select(store, &table_indexed_readings, TABLE_SELECT_ALL, 0);
	struct reading_row row;

	while (query_next(&query, &row)) {
		struct recorded *recorded = recording_find(recording, query.owner);

		progress_update(&progress, query.id);
		if (!recorded)
			continue;
		if (!recorded->readings++)
			recorded->first_reading_s = row.reading.time_s;
		recorded->last_reading_id = query.id;
		if (row.reading.time_s >= recorded->row.image_start_s)
			series_add(&recorded->process->unreserved_history, row.reading.time_s,
				   row.reading.unreserved_bytes);
	}
	progress_end(&progress);
	for (guint i = 0; i < recording->processes->len; i++) {
		struct process *process = recording->processes->pdata[i];

		if (store_get(store, &table_readings,
			      recording_find(recording, (int64_t)process->id)->last_reading_id,
			      &row))
			process->now = row.reading;
	}
}

/* As in a live --summary: those asked for by discovery, then the others as they ended. */
static int by_summary_order(const void *a, const void *b, void *recording)
{
	uint64_t ranks[2];

	for (int i = 0; i < 2; i++) {
		const struct process *process = *(struct process *const *)(i ? b : a);

		/* Unsigned, an absent order is after every other. */
		ranks[i] = process_is_principal(process)
				   ? 0
				   : recording_find(recording, (int64_t)process->id)->row.end_order;
	}
	return ranks[0] == ranks[1] ? process_compare_ids(a, b) : ranks[0] < ranks[1] ? -1 : 1;
}

static bool has_known_version(struct store *store, const char *name)
{
	int64_t application = store_ask(store, "PRAGMA application_id");
	int64_t version = store_ask(store, "PRAGMA user_version");

	if (store_error(store)) {
		diag_error("cannot read %s: %s", name, store_error(store));
	} else if (application != RECORDING_APPLICATION_ID || version < 1) {
		diag_error("%s is a SQLite database, but no recording of accountd's", name);
	} else if (version > RECORDING_VERSION_ESTIMATED) {
		diag_error("%s is a recording of version %lld, and this accountd reads version %d",
			   name, (long long)version, RECORDING_VERSION_ESTIMATED);
		diag_hint("read it with a newer accountd");
	} else {
		return true;
	}
	return false;
}

struct recording *recording_of_store(struct store *store, const char *name)
{
	struct recording *recording = g_new0(struct recording, 1);

	recording->name = g_strdup(name);
	recording->store = store;
	recording->processes = g_ptr_array_new();
	recording->groups = g_ptr_array_new_with_free_func((GDestroyNotify)group_free);
	recording->by_id = g_hash_table_new_full(NULL, NULL, NULL, recorded_free);
	if (has_known_version(store, name)) {
		store_get(store, &table_recording, 1, &recording->header);
		load_processes(recording);
		load_groups(recording);
		index_readings(recording);
		g_ptr_array_sort_with_data(recording->processes, by_summary_order, recording);
		if (!recording->processes->len)
			store_fail(store, "it holds no process");
		if (recording_check(recording) == 0)
			return recording;
	}
	recording_close(recording);
	return NULL;
}

struct recording *recording_open(const char *path)
{
	FILE *file = fopen(strcmp(path, "-") == 0 ? "/dev/stdin" : path, "re");

	if (!file) {
		diag_error("cannot read %s: %s", path, strerror(errno));
		return NULL;
	}

	bool database = strcmp(path, "-") != 0 && outfile_is_database(fileno(file));
	bool growing = claim_is_held(fileno(file));
	struct store *store = database ? NULL : comet_import(file, path);

	fclose(file);
	if (database)
		store = store_open(path);

	struct recording *recording = store ? recording_of_store(store, path) : NULL;

	if (recording) {
		recording->growing = growing;
		recording->temporary = !database;
	}
	return recording;
}

void recording_close(struct recording *recording)
{
	if (!recording)
		return;
	store_close(recording->store);
	g_ptr_array_unref(recording->processes);
	g_ptr_array_unref(recording->groups);
	g_hash_table_unref(recording->by_id);
	g_free(recording->name);
	g_free(recording);
}

/* Figures and texts show their own absence. Any other column would pass for a 0. */
static void append_missing_columns(GString *text, const struct store *store,
				   const struct table *table)
{
	for (const struct column *column = table->columns; column->name; column++) {
		if (!column_can_be_absent(column) && store_has(store, table, NULL) &&
		    !store_has(store, table, column->name))
			g_string_append_printf(
				text, "The recording lacks %s.%s, so ignore what is shown for it. ",
				table->name, column->name);
	}
}

char *recording_caveat(const struct recording *recording)
{
	const struct recording_row *header = &recording->header;
	GString *text = g_string_new(NULL);

	for (const struct table_list *const *lists = all_tables; *lists; lists++) {
		for (const struct table_list *list = *lists; list->table; list++)
			append_missing_columns(text, recording->store, list->table);
	}
	if (!header->complete && store_has(recording->store, &table_recording, "complete"))
		g_string_append(text, recording->growing
					      ? "The recording was still being written. "
					      : "The recording was cut short: its collector was "
						"killed, or its disk was full. ");
	if (header->lost_readings)
		g_string_append_printf(
			text,
			"%s readings were lost: the collector was stopped or held up, "
			"or the disk could not take them in time. ",
			units_count(header->lost_readings).text);
	g_strchomp(text->str);
	return g_string_free(text, !text->len);
}

static figure snapshot_at(struct recording *recording, const struct process *process,
			  figure first_id, double time_s)
{
	struct store_query query = store_select(recording->store, &table_snapshots,
						TABLE_SELECT_OWNED, (int64_t)process->id);
	struct sites header;
	figure id = first_id;

	/* Those before the first are of earlier images. A peak that was inferred is no observation.
	 */
	while (query_next(&query, &header)) {
		if (figure_known(id) && query.id > id && header.time_s <= time_s &&
		    !figure_known(header.inferred_peak_bytes))
			id = query.id;
	}
	return id;
}

int recording_load_sites(struct recording *recording, const struct process *process,
			 struct snapshot_choice which, struct sites **sites)
{
	const struct process_row *row = &recording_find(recording, (int64_t)process->id)->row;
	const figure ids[] = {
		[SNAPSHOT_AT_START] = row->first_snapshot_id,
		[SNAPSHOT_AT_END] = row->last_snapshot_id,
		[SNAPSHOT_AT_PEAK] = row->largest_snapshot_id,
	};

	*sites = snapshot_get(
		recording->store,
		which.kind == SNAPSHOT_AT_TIME
			? snapshot_at(recording, process, row->first_snapshot_id, which.time_s)
			: ids[which.kind]);

	int err = recording_check(recording);

	if (err)
		g_clear_pointer(sites, sites_unref);
	return err;
}

int recording_fill_sites(struct recording *recording, struct process *process,
			 struct snapshot_choice which)
{
	int err = recording_load_sites(recording, process, which, &process->sites);

	if (err)
		return err;
	return recording_load_sites(recording, process, SNAPSHOT_LARGEST, &process->peak_sites);
}

int recording_scan(struct recording *recording, const struct table *columns,
		   void (*visit)(void *context, const struct process *process,
				 const struct reading_row *row, const GArray *pools),
		   void *context)
{
	struct store *store = recording->store;
	struct progress progress = progress_start("reading", recording->last_reading_id);
	struct store_query readings = store_select(store, columns, TABLE_SELECT_ALL, 0);
	struct store_query pool_rows =
		store_select(store, &table_pool_readings, TABLE_SELECT_ALL, 0);
	g_autoptr(GArray) pools = g_array_new(FALSE, FALSE, sizeof(struct pool));
	struct reading_row row;
	struct pool pool = { .peak_bytes = FIGURE_ABSENT };
	bool has_pool = query_next(&pool_rows, &pool);

	/* Both tables are in the order of the readings, so they are walked side by side. */
	while (query_next(&readings, &row)) {
		const struct recorded *recorded = recording_find(recording, readings.owner);

		g_array_set_size(pools, 0);
		for (; has_pool && pool_rows.owner <= readings.id;
		     has_pool = query_next(&pool_rows, &pool)) {
			if (pool_rows.owner == readings.id)
				g_array_append_val(pools, pool);
		}
		if (recorded)
			visit(context, recorded->process, &row, pools);
		progress_update(&progress, readings.id);
	}
	progress_end(&progress);
	return recording_check(recording);
}
