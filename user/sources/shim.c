/* source_shim: the figures that a shim publishes in its segment. */
#include <errno.h>
#include <string.h>

#include "base/units.h"
#include "model/source.h"
#include "shim/format.h"
#include "shim/python.h"
#include "shm/segment.h"

struct shim {
	struct segment_totals last; /* the warnings state these counts */
	GArray *pools;
};

static void *shim_open(struct process *process, const struct settings *settings)
{
	(void)settings;
	if (process->plan.balance != SOURCE_SHIM)
		return NULL;

	const struct segment_info *info = segment_info(process->segment);
	struct shim *shim = g_new0(struct shim, 1);

	shim->pools = g_array_new(FALSE, TRUE, sizeof(struct pool));
	process->mode = info->light ? "light" : "exact";
	process->inherited_bytes = info->inherited_bytes;
	if (info->unhooked)
		process_warn(process, "shim-unhooked", WARNING_BALANCE_PARTIAL,
			     "The shim could not hook the allocator's own new, delete or mallocx, "
			     "so the balance may miss those calls.");
	if (info->bypassed)
		process_warn(
			process, "shim-bypassed", WARNING_BALANCE_PARTIAL,
			"Its malloc resolves to code ahead of the shim, so the balance may miss "
			"calls. Put the shim first in LD_PRELOAD, or link with libaccountd.a.");
	return shim;
}

static char *explain_lost_handoff(const struct segment_totals *totals)
{
	int cause = totals->lost_handoff_cause;

	if (cause == FORMAT_HANDOFF_SHELL)
		return g_strdup("It called system() or popen() after the shim was taken out of "
				"LD_PRELOAD, or ACCOUNTD_RUN was unset");
	if (cause == FORMAT_HANDOFF_CONFINED)
		return g_strdup(
			totals->confinement == FORMAT_CONFINED_NO_NEW_PRIVS
				? "It set no_new_privs, after which the shim opens no socket, "
				  "in case a seccomp filter would kill for that"
				: "It is under seccomp, where the shim opens no socket, in case "
				  "that would kill it");
	if (cause > 0)
		return g_strdup_printf("Sending the latest one failed: %s", strerror(cause));
	return g_strdup("The cause is not known");
}

/* NULL if the stacks have Python's frames, or the process has no Python. */
static const char *why_no_python_frames(const struct segment_totals *totals)
{
	if (totals->python == FORMAT_PYTHON_NO_READER)
		return "it could not load " PYTHON_LIBRARY ", which belongs beside libaccountd.so";
	if (totals->python == FORMAT_PYTHON_UNKNOWN)
		return "accountd reads those of CPython 3.9 to 3.15, and not of a free-threaded "
		       "build";
	if (totals->python == FORMAT_PYTHON_READ && totals->confinement)
		return "it has set no_new_privs or a seccomp filter, after which the shim cannot "
		       "check what it reads";
	return NULL;
}

static void warn_of_losses(struct shim *shim, struct process *process,
			   const struct segment_totals *totals)
{
	const char *no_python = why_no_python_frames(totals);

	if (no_python && no_python != why_no_python_frames(&shim->last))
		process_warn(process, "python-frames", WARNING_NOTE,
			     "Its stacks lack Python's frames: %s.", no_python);
	if (totals->untracked_calls != shim->last.untracked_calls)
		process_warn(
			process, "shim-untracked", WARNING_BALANCE_PARTIAL,
			"The shim had no memory to record %s allocations, so the balance is too "
			"low. %s.",
			units_count(totals->untracked_calls).text,
			totals->confinement == FORMAT_CONFINED_STRICT
				? "Strict seccomp mode lets it map none"
				: "Raise the process's address-space limit");
	if (totals->lost_handoffs != shim->last.lost_handoffs) {
		g_autofree char *cause = explain_lost_handoff(totals);

		process_warn(process, "shim-handoffs", WARNING_BALANCE_PARTIAL,
			     "%s of its messages did not reach the launcher, so descendants may be "
			     "missing. %s.",
			     units_count(totals->lost_handoffs).text, cause);
	}
	if (totals->unseen_frees != shim->last.unseen_frees)
		process_warn(process, "shim-unseen-frees", WARNING_BALANCE_PARTIAL,
			     "Some frees bypass the hooks, as they do through an address of free() "
			     "that was copied before the injection, so the net since attach is too "
			     "high. To see every call, start it under 'accountd run'.");
	/* To an injected shim, every older block is unknown. */
	if (totals->unknown_frees != shim->last.unknown_frees && !process->plan.injected)
		process_warn(
			process, "shim-unknown-frees", WARNING_NOTE,
			"It freed %s blocks that the shim never saw allocated; they were never in "
			"the balance.",
			units_count(totals->unknown_frees).text);
	if (totals->lost_pools != shim->last.lost_pools)
		process_warn(
			process, "shim-pools", WARNING_BALANCE_PARTIAL,
			"%s pools could not be opened, as the shim's segment had no room, so the "
			"reserved bytes are too low. Open fewer pools at a time.",
			units_count(totals->lost_pools).text);
	process->has_second_libc |= totals->has_second_libc;
	shim->last = *totals;
}

static void warn_of_pool(struct process *process, const struct pool *pool)
{
	char key[96];

	if (pool->underflows) {
		g_snprintf(key, sizeof(key), "pool-underflow:%s", pool->name);
		process_warn(process, key, WARNING_NOTE,
			     "Pool '%s' was shrunk below zero %s times.", pool->name,
			     units_count(pool->underflows).text);
	}
	if (pool->overruns) {
		g_snprintf(key, sizeof(key), "pool-overrun:%s", pool->name);
		process_warn(process, key, WARNING_NOTE,
			     "Pool '%s' exceeded its limit of %s: it peaked at %s.", pool->name,
			     units_bytes(pool->limit_bytes).text,
			     units_bytes(pool->peak_bytes).text);
	}
}

static int read_pools(struct shim *shim, struct process *process,
		      const struct segment_totals *totals)
{
	/* A forged segment could name new pools for ever, each with its warning. */
	enum { MAX_WARNINGS = 200 };

	g_array_set_size(shim->pools, 0);

	int err = totals->has_pools ? segment_read_pools(process->segment, shim->pools) : 0;

	while (process->pools->len && !g_array_index(process->pools, struct pool, 0).external)
		g_array_remove_index(process->pools, 0);
	g_array_prepend_vals(process->pools, shim->pools->data, shim->pools->len);
	for (guint i = 0; i < shim->pools->len && process->warnings->len < MAX_WARNINGS; i++)
		warn_of_pool(process, &g_array_index(shim->pools, struct pool, i));
	if (totals->lost_overruns || totals->lost_underflows)
		process_warn(
			process, "closed-pools", WARNING_NOTE,
			"Closed pools that are no longer listed exceeded their limits %s times, "
			"and were shrunk below zero %s times.",
			units_count(totals->lost_overruns).text,
			units_count(totals->lost_underflows).text);
	return err;
}

static int read_marks(struct process *process)
{
	uint64_t seen = process->marks_seen;
	guint held = process->new_marks->len;
	int err = segment_read_marks(process->segment, &process->marks_seen, process->new_marks);

	process->lost_marks +=
		(int64_t)(process->marks_seen - seen) - (process->new_marks->len - held);
	if (process->lost_marks)
		process_warn(
			process, "shim-marks", WARNING_NOTE,
			"%s of its %s marks were overwritten before they were read, as the shim "
			"keeps only the latest. Mark less often, or shorten --interval.",
			units_count(process->lost_marks).text,
			units_count((int64_t)process->marks_seen).text);
	return err;
}

static void set_totals(struct process *process, const struct segment_totals *totals)
{
	struct reading *now = &process->now;

	/* An estimate's balance and peak are refined once every source has been read. */
	process->estimate.samples = totals->samples;
	now->balance_bytes = totals->balance_bytes;
	now->balance_error_bytes = totals->error_bytes;
	now->peak_balance_bytes = MAX(now->peak_balance_bytes, totals->peak_balance_bytes);
	process->peak_lag_bytes = MAX(totals->peak_threads, 1) * PEAK_LAG_BYTES;
	now->allocs = totals->allocs;
	now->frees = totals->frees;
	now->allocated_bytes = totals->allocated_bytes;
	now->peak_rss_bytes = MAX(now->peak_rss_bytes, totals->exit_peak_rss_bytes);
	g_array_set_size(process->shares, 0);
	g_array_append_vals(process->shares, totals->shares, totals->share_count);
}

static void lose_segment(struct process *process, int err)
{
	struct reading *now = &process->now;

	now->balance_bytes = now->balance_error_bytes = FIGURE_ABSENT;
	now->allocs = now->frees = now->allocated_bytes = FIGURE_ABSENT;
	g_array_set_size(process->shares, 0);
	process_warn(process, "shim-page", WARNING_BALANCE_PARTIAL,
		     "The shim's segment cannot be read (%s), so there is no balance.",
		     err == -EPROTO ? "it is corrupt" : strerror(-err));
}

static int read_segment(struct shim *shim, struct process *process, struct segment_totals *totals)
{
	int err = segment_read_totals_since(process->segment, shim->last.pass, totals);

	if (err)
		return err;
	set_totals(process, totals);
	warn_of_losses(shim, process, totals);
	if (totals->marks != process->marks_seen)
		err = read_marks(process);
	return err ? err : read_pools(shim, process, totals);
}

static void shim_read(void *state, struct process *process)
{
	struct segment_totals totals;
	int err = read_segment(state, process, &totals);

	/* A segment read through the process goes with it, and the end is about to be noticed. */
	if (err && err != -ESRCH)
		lose_segment(process, err);
	else if (!err)
		process_unwarn(process, "shim-page");
}

static bool shim_finish(void *state, struct process *process)
{
	struct segment_totals totals;
	int err = read_segment(state, process, &totals);

	if (err == -ESRCH && figure_known(process->now.balance_bytes))
		process_warn(process, "shim-final", WARNING_BALANCE_PARTIAL,
			     "Its segment went with it, so the figures are those of the last "
			     "reading and "
			     "not of its end. 'accountd run', or root, keeps the segment.");
	else if (err)
		lose_segment(process, err);
	else if (process_is_dead(process) && !figure_known(totals.exit_peak_rss_bytes) &&
		 figure_known(process->now.peak_rss_bytes))
		process_warn(process, "peak-rss", WARNING_NOTE,
			     "It ended without calling exit(), so its peak RSS is as of the last "
			     "reading.");
	return true;
}

static void shim_close(void *state)
{
	struct shim *shim = state;

	g_array_unref(shim->pools);
	g_free(shim);
}

const struct source source_shim = {
	.open = shim_open,
	.read = shim_read,
	.finish = shim_finish,
	.close = shim_close,
};
