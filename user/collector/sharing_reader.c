#include "collector/sharing_reader.h"

#include "base/clock.h"
#include "collector/title.h"
#include "target/sharing.h"

enum { EAGER_RUNS = 12, MANY_PROCESSES = 200 };
enum { FORKED_BYTES = 2 << 20 };

/*
 * The share of a core that it may take. The first runs get more, so that a short watch can show a
 * trend. A lone process gets less, unless it shares pages with a fork that it may come to copy. So
 * does a whole host, where the loop itself takes most of the budget.
 */
static const double GROUP_DUTY = 0.004, EAGER_DUTY = 0.015, LONE_DUTY = 0.0005, HOST_DUTY = 0.001;
static const double LEAST_REST_S = 0.4;

struct sharing_entry {
	uint64_t process_id;
	unsigned image;
	struct target *target;

	int error;
	struct sharing sharing;
	char *cmdline; /* or NULL */
};

struct sharing_job {
	GArray *entries;
	bool wants_cmdline;
	double time_s;
};

static void work(void *data, const struct job *job)
{
	struct sharing_job *run = data;

	run->time_s = clock_now_s();
	for (guint i = 0; i < run->entries->len && !job_cancelled(job); i++) {
		struct sharing_entry *entry = &g_array_index(run->entries, struct sharing_entry, i);

		entry->sharing.time_s = run->time_s;
		entry->error = sharing_read(entry->target, job, &entry->sharing);
		if (run->wants_cmdline)
			entry->cmdline = title_read(entry->target);
		g_clear_pointer(&entry->target, target_unref);
	}
}

static void clear_entry(void *data)
{
	struct sharing_entry *entry = data;

	target_unref(entry->target);
	g_free(entry->cmdline);
}

static void destroy(void *data)
{
	g_array_unref(((struct sharing_job *)data)->entries);
	g_free(data);
}

void sharing_reader_start(struct periodic *reader, const struct process_table *table,
			  const struct settings *settings)
{
	static const struct periodic_kind kind = { QUEUE_SHARING, sizeof(struct sharing_job), work,
						   destroy };
	const GPtrArray *watches = process_table_watches(table);
	GArray *entries = g_array_new(FALSE, FALSE, sizeof(struct sharing_entry));

	g_array_set_clear_func(entries, clear_entry);
	for (guint i = 0; i < watches->len; i++) {
		const struct process *process = ((struct watch *)watches->pdata[i])->process;
		struct sharing_entry entry = { .process_id = process->id,
					       .image = process->image,
					       .target = target_ref(process->target) };

		g_array_append_val(entries, entry);
	}
	if (entries->len)
		periodic_start(reader, &kind, JOB_NOW,
			       &(struct sharing_job){ entries, !settings->no_cmdline, 0 });
	else
		g_array_unref(entries);
}

static void publish(struct sharing_entry *entry, struct process *process)
{
	if (entry->cmdline) {
		g_free(process->cmdline);
		process->cmdline = g_steal_pointer(&entry->cmdline);
	}
	/* The last figures of a process that is ending stand. */
	if (entry->error)
		return;
	process->sharing = entry->sharing;
	process->now.pss_bytes = entry->sharing.pss_bytes;
	process->now.pss_error_bytes = entry->sharing.pss_error_bytes;
	process->now.private_bytes = entry->sharing.private_bytes;
}

static bool is_lone(const GPtrArray *watches)
{
	const struct sharing *first =
		watches->len == 1 ? &((struct watch *)watches->pdata[0])->process->sharing : NULL;

	return first && first->anon_bytes - first->pss_anon_bytes < FORKED_BYTES;
}

static double rest_s(const struct periodic *reader, const GPtrArray *watches)
{
	double duty = is_lone(watches)		      ? LONE_DUTY
		      : watches->len > MANY_PROCESSES ? HOST_DUTY
		      : reader->starts < EAGER_RUNS   ? EAGER_DUTY
						      : GROUP_DUTY;

	return MAX(LEAST_REST_S, reader->cpu_s / duty);
}

void sharing_reader_collect(struct periodic *reader, const struct process_table *table)
{
	const struct sharing_job *run = periodic_collect(reader), *last = reader->result;
	const GPtrArray *watches = process_table_watches(table);

	/* A fork ends a lone process's long rest. */
	if (last && last->entries->len == 1 && watches->len > 1)
		reader->due_s = MIN(reader->due_s, last->time_s + rest_s(reader, watches));
	if (!run)
		return;
	/* Both lists are in order of discovery. */
	for (guint i = 0, j = 0; i < run->entries->len && j < watches->len;) {
		struct sharing_entry *entry = &g_array_index(run->entries, struct sharing_entry, i);
		struct process *process = ((struct watch *)watches->pdata[j])->process;

		if (entry->process_id == process->id && entry->image == process->image)
			publish(entry, process);
		i += entry->process_id <= process->id;
		j += entry->process_id >= process->id;
	}
	periodic_rest(reader, rest_s(reader, watches));
}
