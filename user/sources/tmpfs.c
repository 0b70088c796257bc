/*
 * source_tmpfs: what a process writes, beside the files in each tmpfs that it sees. A file that it
 * has closed is still memory, but the kernel does not say who wrote it.
 */
#include "model/source.h"

#include "base/periodic.h"
#include "target/held_files.h"
#include "target/proc_stat.h"

/* The files are counted again once the process has written so much more. */
enum { LEAST_WRITTEN_BYTES = 128 * 1024 };

static const double PERIOD_S = 0.4, DUTY = 0.002;

struct tmpfs_watch {
	struct periodic periodic;
	figure written_bytes; /* when the files were last counted */
	GArray *holders;      /* struct charge_holder, as they were then; or NULL */
};

struct tmpfs_job {
	struct target *target;
	figure written_bytes;
	GArray *holders; /* NULL if it has written too little to count them */
};

static figure read_written_bytes(const struct target *target)
{
	g_autofree char *text = NULL;

	if (target_read_proc(target, "io", &text))
		return FIGURE_ABSENT;

	const char *at = text;
	figure all = proc_next_number(&at, "\nwchar:");

	return figure_minus(all, proc_next_number(&at, "\nwrite_bytes:"));
}

static void work(void *data, const struct job *job)
{
	struct tmpfs_job *run = data;
	figure before = run->written_bytes;

	run->written_bytes = read_written_bytes(run->target);
	if (!figure_known(run->written_bytes) ||
	    (figure_known(before) && run->written_bytes - before < LEAST_WRITTEN_BYTES))
		return;
	run->holders = g_array_new(FALSE, FALSE, sizeof(struct charge_holder));
	held_files_in_tmpfs(target_pid(run->target), job, run->holders);
}

static void destroy(void *data)
{
	struct tmpfs_job *run = data;

	target_unref(run->target);
	g_clear_pointer(&run->holders, g_array_unref);
	g_free(run);
}

static bool is_unchanged(const GArray *before, const struct charge_holder *holder)
{
	for (guint i = 0; before && i < before->len; i++) {
		const struct charge_holder *old = &g_array_index(before, struct charge_holder, i);

		if (old->bytes == holder->bytes && g_str_equal(old->name, holder->name))
			return true;
	}
	return false;
}

static void publish(struct tmpfs_watch *watch, struct tmpfs_job *run, struct process *process)
{
	struct side_effects *effects = &process->side_effects;
	int64_t total_bytes = 0, most_bytes = 0;

	series_add(&effects->written, process->now.time_s, run->written_bytes);
	if (!run->holders)
		return;
	for (guint i = 0; i < run->holders->len; i++) {
		const struct charge_holder *holder =
			&g_array_index(run->holders, struct charge_holder, i);

		total_bytes += holder->bytes;
		if (holder->bytes > most_bytes && !is_unchanged(watch->holders, holder)) {
			most_bytes = holder->bytes;
			g_strlcpy(effects->tmpfs_place, holder->name, sizeof(effects->tmpfs_place));
		}
	}
	series_add(&effects->tmpfs, process->now.time_s, total_bytes);
	watch->written_bytes = run->written_bytes;
	g_clear_pointer(&watch->holders, g_array_unref);
	watch->holders = g_steal_pointer(&run->holders);
}

static void *tmpfs_open(struct process *process, const struct settings *settings)
{
	(void)settings;
	if (process->plan.attention != ATTENTION_PRINCIPAL)
		return NULL;

	struct tmpfs_watch *watch = g_new0(struct tmpfs_watch, 1);

	watch->written_bytes = FIGURE_ABSENT;
	periodic_rest(&watch->periodic, PERIOD_S);
	return watch;
}

static void tmpfs_read(void *state, struct process *process)
{
	static const struct periodic_kind kind = { QUEUE_DESCRIPTORS, sizeof(struct tmpfs_job),
						   work, destroy };
	struct tmpfs_watch *watch = state;
	struct tmpfs_job *run = periodic_collect(&watch->periodic);

	if (run) {
		publish(watch, run, process);
		periodic_rest(&watch->periodic, MAX(PERIOD_S, watch->periodic.cpu_s / DUTY));
	}
	if (periodic_is_due(&watch->periodic))
		periodic_start(&watch->periodic, &kind, JOB_PACED,
			       &(struct tmpfs_job){ target_ref(process->target),
						    watch->written_bytes, NULL });
}

static void tmpfs_close(void *state)
{
	struct tmpfs_watch *watch = state;

	periodic_clear(&watch->periodic);
	g_clear_pointer(&watch->holders, g_array_unref);
	g_free(watch);
}

const struct source source_tmpfs = {
	.open = tmpfs_open,
	.read = tmpfs_read,
	.close = tmpfs_close,
};
