#include "outputs/post_mortem.h"

#include <string.h>
#include <unistd.h>

#include "analysis/group.h"
#include "analysis/group_members.h"
#include "base/diag.h"
#include "recording/recorder.h"
#include "sources/cgroup/monitor.h"
#include "target/cgroup_names.h"

enum { BUDGET_BYTES = 6 << 20, LEAST_READINGS = 10, MOST_READINGS = 300 };
enum { KEPT_FILES = 20, MAX_WAITING_FILES = 4 };

static const double KEPT_S = 300;

struct past_reading {
	struct reading reading;
	enum source_kind source;
	figure charged_bytes, limit_bytes, unreclaimable_bytes,
		working_set_bytes; /* of its cgroup */
};

struct post_mortem {
	struct sink sink;
	char *folder;
	double interval_s;
	GHashTable *pasts; /* a process's id to its array of struct past_reading, oldest first */
	GThreadPool *writer;
};

struct unfinished_file {
	char *path;
	struct claim *claim;
	struct recorder *recorder;
};

/* The more processes are chosen, the further apart their readings are kept. */
static void remember(struct sink *sink, const struct process *process)
{
	struct post_mortem *self = (struct post_mortem *)sink;
	void *key = GSIZE_TO_POINTER(process->id);

	if (process->role != ROLE_CHOSEN || process->state != PROCESS_RUNNING)
		return;

	GArray *past = g_hash_table_lookup(self->pasts, key);
	struct past_reading fresh = { process->now,  process->source, FIGURE_ABSENT,
				      FIGURE_ABSENT, FIGURE_ABSENT,   FIGURE_ABSENT };
	const struct cgroup_monitor *monitor = monitor_find(process->cgroup);

	if (!past) {
		past = g_array_new(FALSE, FALSE, sizeof(fresh));
		g_hash_table_insert(self->pasts, key, past);
	}
	if (monitor) {
		const struct charge *charge =
			&(monitor->binding ? monitor->binding : monitor)->charge;

		fresh.charged_bytes = charge->charged_bytes;
		fresh.limit_bytes = charge->limit_bytes;
		fresh.unreclaimable_bytes = charge->unreclaimable_bytes;
		fresh.working_set_bytes = charge->working_set_bytes;
	}

	size_t room = CLAMP(BUDGET_BYTES / sizeof(fresh) / g_hash_table_size(self->pasts),
			    LEAST_READINGS, MOST_READINGS);
	const struct past_reading *kept = (struct past_reading *)past->data;

	/* The last entry is always the latest reading, until it is far enough from the one before.
	 */
	if (past->len > 1 &&
	    kept[past->len - 1].reading.time_s - kept[past->len - 2].reading.time_s <
		    0.9 * KEPT_S / (double)room)
		g_array_set_size(past, past->len - 1);
	if (past->len >= room)
		g_array_remove_range(past, 0, past->len - room + 1);
	g_array_append_val(past, fresh);
}

static void record_past(struct recorder *recorder, const struct process *process,
			struct group *group, const GArray *past)
{
	struct process then = *process;

	then.state = PROCESS_RUNNING;
	then.verdict = (struct verdict){ 0 };
	then.ledger = NULL;
	then.sites = then.peak_sites = NULL;
	for (guint i = 0; i < past->len; i++) {
		const struct past_reading *entry = &g_array_index(past, struct past_reading, i);

		then.now = entry->reading;
		then.source = entry->source;
		recorder_add(recorder, &then);
		group->now.time_s = entry->reading.time_s;
		group->now.charge.charged_bytes = entry->charged_bytes;
		group->now.charge.limit_bytes = entry->limit_bytes;
		group->now.charge.unreclaimable_bytes = entry->unreclaimable_bytes;
		group->now.charge.working_set_bytes = entry->working_set_bytes;
		recorder_add_group(recorder, group);
	}
}

static void record(struct recorder *recorder, struct process *process, const GArray *past)
{
	struct group *group = group_new(GROUP_CGROUP, process->oom_kill->cgroup);
	g_autoptr(GPtrArray) members = g_ptr_array_new();

	group->id = 1;
	group->labels = cgroup_labels_of(group->name);
	record_past(recorder, process, group, past);
	recorder_add(recorder, process);

	g_ptr_array_add(members, process);
	members_list(group->members, members);
	members_lift_kill(group->findings, process, 1);
	group_put_kill_first(group);
	group->now.charge = process->oom_kill->before;
	group->ended = group->at_peak = true;
	if (group->name[0])
		recorder_add_group(recorder, group);
	group_free(group);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* The names begin with the time, so the oldest sort first. */
static void delete_oldest(const char *folder)
{
	g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

	for (const char *name; entries && (name = g_dir_read_name(entries));) {
		if (g_regex_match_simple("^oom-\\d{8}T\\d{6}Z-\\d+\\.db$", name, 0, 0))
			g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
	}
	g_ptr_array_sort(paths, by_name);
	for (guint i = 0; i + KEPT_FILES < paths->len; i++)
		unlink(paths->pdata[i]);
}

static void finish_file(void *data, void *folder)
{
	struct unfinished_file *file = data;
	struct store *store;
	int err = recorder_finish(file->recorder, &store);

	if (store)
		store_close(store);
	claim_release(file->claim);
	if (!err)
		diag_print("accountd: ", "wrote the post-mortem; read it with: accountd report %s",
			   file->path);
	delete_oldest(folder);
	g_free(file->path);
	g_free(file);
}

static void write_file(struct post_mortem *self, struct process *process, const GArray *past)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *stamp = g_date_time_format(now, "%Y%m%dT%H%M%SZ");
	g_autofree char *path =
		g_strdup_printf("%s/oom-%s-%d.db", self->folder, stamp, process->pid);

	if (g_thread_pool_unprocessed(self->writer) >= MAX_WAITING_FILES) {
		diag_warning("pid %d gets no post-mortem, as too many wait to be written",
			     process->pid);
		return;
	}
	g_mkdir_with_parents(self->folder, 0700); /* the claim reports a failure */

	struct claim *claim = claim_take(path, false);

	if (!claim)
		return;

	struct unfinished_file *file = g_new(struct unfinished_file, 1);

	*file = (struct unfinished_file){ g_steal_pointer(&path), claim, NULL };
	file->recorder = recorder_new(file->path, claim, self->interval_s);
	record(file->recorder, process, past);
	g_thread_pool_push(self->writer, file, NULL);
}

static void note_end(struct sink *sink, struct process *process)
{
	struct post_mortem *self = (struct post_mortem *)sink;
	const struct finding *kill = findings_find(process->findings, FINDING_OOM_KILL);
	const GArray *past = g_hash_table_lookup(self->pasts, GSIZE_TO_POINTER(process->id));

	if (kill)
		diag_print("accountd: ", "%s (pid %d) was %s", process->comm, process->pid,
			   kill->message);
	if (kill && past && !process->oom_kill->larger_is_chosen)
		write_file(self, process, past);
	g_hash_table_remove(self->pasts, GSIZE_TO_POINTER(process->id));
}

static int post_mortem_close(struct sink *sink)
{
	struct post_mortem *self = (struct post_mortem *)sink;

	g_thread_pool_free(self->writer, FALSE, TRUE);
	g_hash_table_unref(self->pasts);
	g_free(self->folder);
	g_free(self);
	return 0;
}

struct sink *post_mortem_sink_open(const char *folder, double interval_s)
{
	struct post_mortem *self = g_new(struct post_mortem, 1);

	*self = (struct post_mortem){
		.sink = { .reading = remember, .ended = note_end, .close = post_mortem_close },
		.folder = g_strdup(folder),
		.interval_s = interval_s,
		.pasts = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
	};
	self->writer = g_thread_pool_new(finish_file, self->folder, 1, FALSE, NULL);
	return &self->sink;
}
