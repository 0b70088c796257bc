#include "recording/recorder.h"

#include <errno.h>
#include <math.h>

#include "base/clock.h"
#include "base/diag.h"
#include "base/text.h"
#include "base/units.h"

/* A group's lists change at every reading and can be long, so they are stored less often. */
static const double GROUP_LISTS_PERIOD_S = 1;

/* What the recording holds of a running process. */
struct stored {
	struct process_row row;
	uint64_t row_hash;
	uint64_t list_hashes[MAX_PROCESS_LISTS];
	uint64_t audit_hash;
	double ledger_s;
	double snapshot_s;
	double warning_s;
	double peak_snapshot_s;
	GArray *episodes; /* struct episode_row */
	uint32_t causes;  /* a bit for each cause that the previous reading found */
};

struct recorder {
	struct row_writer *writer;
	struct recording_row header;
	GHashTable *by_id; /* a process's id to its struct stored */
	int64_t readings;
	int64_t ledgers;
	int64_t snapshots;
	int64_t ends;
	double group_lists_due_s;
	int64_t stored_lost_readings;
	int64_t dropped_readings; /* those of the lost that the disk could not take in time */
};

static void stored_free(void *stored)
{
	g_array_unref(((struct stored *)stored)->episodes);
	g_free(stored);
}

struct recorder *recorder_new(const char *path, struct claim *claim, double interval_s)
{
	struct recorder *recorder = g_new0(struct recorder, 1);

	recorder->writer = writer_start(path, claim);
	recorder->header = (struct recording_row){
		.accountd_version = ACCOUNTD_VERSION,
		.start_unix_s = clock_start_unix_s(),
		.interval_s = interval_s,
	};
	text_copy(recorder->header.host, sizeof(recorder->header.host), g_get_host_name(), -1);
	recorder->by_id = g_hash_table_new_full(NULL, NULL, NULL, stored_free);
	return recorder;
}

static void put_header(struct recorder *recorder)
{
	writer_put(recorder->writer, &table_recording, 1, 0, &recorder->header);
	recorder->stored_lost_readings = recorder->header.lost_readings;
}

static void put_all(struct recorder *recorder, const struct table *table, int64_t owner,
		    const GArray *rows)
{
	for (guint i = 0; i < rows->len; i++)
		writer_put(recorder->writer, table, 0, owner, rows->data + i * table->row_bytes);
}

static void put_event(struct recorder *recorder, const struct process *process, double time_s,
		      enum event_kind kind, const char *text)
{
	struct event_row event = { time_s, kind, (char *)text };

	writer_put(recorder->writer, &table_events, 0, (int64_t)process->id, &event);
}

/* The process's own row keeps only the latest of these. */
static void put_events(struct recorder *recorder, struct stored *stored,
		       const struct process *process)
{
	const struct process *before = &stored->row.process;
	double stored_s = stored->warning_s;

	if (before->image && process->image != before->image)
		put_event(recorder, process, process->now.time_s, EVENT_EXEC, process->comm);
	if (process->verdict.kind != before->verdict.kind && process->verdict.kind) {
		g_autofree char *text = g_strdup_printf(
			"%s: %s", verdict_names[process->verdict.kind], process->verdict.finding);

		put_event(recorder, process, process->now.time_s, EVENT_VERDICT, text);
	}
	for (guint i = 0; i < process->warnings->len; i++) {
		const struct warning *warning =
			&g_array_index(process->warnings, struct warning, i);

		if (warning->time_s > stored_s)
			put_event(recorder, process, warning->time_s, EVENT_WARNING, warning->text);
		stored->warning_s = MAX(stored->warning_s, warning->time_s);
	}
}

static struct episode_row *episode_of(GArray *episodes, enum finding_cause cause, double time_s)
{
	struct episode_row first = { .finding = { .cause = cause, .bytes = FIGURE_ABSENT },
				     .first_s = time_s };
	guint at = 0;

	while (at < episodes->len &&
	       g_array_index(episodes, struct episode_row, at).finding.cause != cause)
		at++;
	if (at == episodes->len)
		g_array_append_val(episodes, first);
	return &g_array_index(episodes, struct episode_row, at);
}

/* The list of findings has only the latest. This keeps each cause as it was when largest. */
static void put_episodes(struct recorder *recorder, struct stored *stored,
			 const struct process *process)
{
	double time_s = process->now.time_s;
	uint32_t causes = 0;

	G_STATIC_ASSERT(FINDING_CAUSES <= 32);
	for (guint i = 0; i < process->findings->len; i++) {
		const struct finding *finding =
			&g_array_index(process->findings, struct finding, i);
		struct episode_row *episode = episode_of(stored->episodes, finding->cause, time_s);

		causes |= 1U << finding->cause;
		episode->last_s = time_s;
		if (finding->bytes > episode->finding.bytes || !episode->finding.message[0]) {
			episode->finding = *finding;
			episode->time_s = time_s;
		}
	}
	if (causes != stored->causes || (causes && process->state != PROCESS_RUNNING)) {
		writer_delete_owned(recorder->writer, &table_episodes, (int64_t)process->id);
		put_all(recorder, &table_episodes, (int64_t)process->id, stored->episodes);
	}
	stored->causes = causes;
}

static void put_lists(struct recorder *recorder, struct stored *stored,
		      const struct process *process)
{
	for (int i = 0; process_lists[i].table; i++) {
		const struct table *table = process_lists[i].table;
		const GArray *rows = table_list_of(&process_lists[i], process);
		uint64_t hash = 0;

		for (guint j = 0; j < rows->len; j++)
			hash = table_hash(table, rows->data + j * table->row_bytes, hash);
		if (hash == stored->list_hashes[i])
			continue;
		stored->list_hashes[i] = hash;
		writer_delete_owned(recorder->writer, table, (int64_t)process->id);
		put_all(recorder, table, (int64_t)process->id, rows);
	}
}

static void put_audit(struct recorder *recorder, struct stored *stored,
		      const struct process *process)
{
	struct audit_row row = { .audit = process->audit };
	uint64_t hash = table_hash(&table_audits, &row, 0);

	if (hash == stored->audit_hash)
		return;
	stored->audit_hash = hash;
	row.time_s = process->now.time_s;
	writer_put(recorder->writer, &table_audits, 0, (int64_t)process->id, &row);
}

static void put_ledger(struct recorder *recorder, struct stored *stored,
		       const struct process *process)
{
	const struct ledger *ledger = process->ledger;

	if (!ledger)
		stored->row.ledger_id = FIGURE_ABSENT;
	if (!ledger || (figure_known(stored->row.ledger_id) && ledger->time_s == stored->ledger_s))
		return;
	stored->ledger_s = ledger->time_s;
	stored->row.ledger_id = ++recorder->ledgers;
	writer_put(recorder->writer, &table_ledgers, recorder->ledgers, (int64_t)process->id,
		   ledger);
	for (const struct table_list *list = ledger_lists; list->table; list++)
		put_all(recorder, list->table, recorder->ledgers, table_list_of(list, ledger));
}

static int64_t add_snapshot(struct recorder *recorder, const struct process *process,
			    struct sites *sites)
{
	writer_put_snapshot(recorder->writer, ++recorder->snapshots, (int64_t)process->id, sites);
	return recorder->snapshots;
}

static void put_snapshot(struct recorder *recorder, struct stored *stored,
			 const struct process *process)
{
	struct process_row *row = &stored->row;
	struct sites *sites = process->sites, *peak = process->peak_sites ?: sites;

	if (!sites || process->image != row->process.image)
		row->first_snapshot_id = row->largest_snapshot_id = row->last_snapshot_id =
			FIGURE_ABSENT;
	if (!sites || (figure_known(row->last_snapshot_id) && sites->time_s == stored->snapshot_s))
		return;
	stored->snapshot_s = sites->time_s;
	row->last_snapshot_id = add_snapshot(recorder, process, sites);
	if (!figure_known(row->first_snapshot_id))
		row->first_snapshot_id = row->last_snapshot_id;
	if (!figure_known(row->largest_snapshot_id) || peak->time_s != stored->peak_snapshot_s)
		row->largest_snapshot_id = peak == sites ? row->last_snapshot_id
							 : add_snapshot(recorder, process, peak);
	stored->peak_snapshot_s = peak->time_s;
}

static void put_process(struct recorder *recorder, struct stored *stored,
			const struct process *process)
{
	if (process->image != stored->row.process.image)
		stored->row.image_start_s = process->now.time_s;
	stored->row.process = *process;
	stored->row.end_order =
		process->state == PROCESS_RUNNING ? FIGURE_ABSENT : ++recorder->ends;

	uint64_t hash = table_hash(&table_processes, &stored->row, 0);

	if (hash != stored->row_hash)
		writer_put(recorder->writer, &table_processes, (int64_t)process->id, 0,
			   &stored->row);
	stored->row_hash = hash;
}

static void put_reading(struct recorder *recorder, const struct process *process)
{
	void *key = GSIZE_TO_POINTER(process->id);
	struct stored *stored = g_hash_table_lookup(recorder->by_id, key);

	if (!stored) {
		stored = g_new0(struct stored, 1);
		stored->row.ledger_id = FIGURE_ABSENT;
		stored->warning_s = -INFINITY;
		stored->episodes = g_array_new(FALSE, FALSE, sizeof(struct episode_row));
		g_hash_table_insert(recorder->by_id, key, stored);
	}
	recorder->header.lost_readings +=
		process->lost_readings - stored->row.process.lost_readings;
	if (!recorder->readings || recorder->header.lost_readings != recorder->stored_lost_readings)
		put_header(recorder);
	writer_put(recorder->writer, &table_readings, ++recorder->readings, (int64_t)process->id,
		   &(struct reading_row){ process->now, process->source });
	put_all(recorder, &table_pool_readings, recorder->readings, process->pools);
	put_all(recorder, &table_marks, (int64_t)process->id, process->new_marks);
	put_events(recorder, stored, process);
	put_episodes(recorder, stored, process);
	put_lists(recorder, stored, process);
	put_audit(recorder, stored, process);
	put_ledger(recorder, stored, process);
	put_snapshot(recorder, stored, process);
	put_process(recorder, stored, process); /* last: the others compare with the row before */
	writer_submit(recorder->writer);
}

bool recorder_is_behind(struct recorder *recorder)
{
	return writer_is_behind(recorder->writer);
}

void recorder_add(struct recorder *recorder, const struct process *process)
{
	if (recorder_is_behind(recorder)) {
		recorder->header.lost_readings++;
		recorder->dropped_readings++;
	} else {
		put_reading(recorder, process);
	}
	if (process->state != PROCESS_RUNNING)
		g_hash_table_remove(recorder->by_id, GSIZE_TO_POINTER(process->id));
}

void recorder_add_group(struct recorder *recorder, const struct group *group)
{
	int64_t id = (int64_t)group->id;

	if (!recorder->readings || (recorder_is_behind(recorder) && !group->ended))
		return;
	if (!group->at_peak)
		writer_put(recorder->writer, &table_group_readings, 0, id, group);
	if (group->ended || group->now.time_s >= recorder->group_lists_due_s) {
		recorder->group_lists_due_s = group->now.time_s + GROUP_LISTS_PERIOD_S;
		writer_put(recorder->writer, &table_groups, id, 0, group);
		for (const struct table_list *list = group_lists; list->table; list++) {
			writer_delete_owned(recorder->writer, list->table, id);
			put_all(recorder, list->table, id, table_list_of(list, group));
		}
	}
	writer_submit(recorder->writer);
}

int recorder_finish(struct recorder *recorder, struct store **store)
{
	recorder->header.complete = true;
	if (recorder->readings)
		put_header(recorder);

	int err = writer_finish(recorder->writer, store);

	if (!err && recorder->dropped_readings) {
		diag_error("the recording lacks %s readings, which its disk could not take in time",
			   units_count(recorder->dropped_readings).text);
		err = -ENOBUFS;
	}
	g_hash_table_unref(recorder->by_id);
	g_free(recorder);
	return err;
}
