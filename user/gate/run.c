#include "gate/run.h"

#include <string.h>

#include "gate/evaluator.h"
#include "gate/footprint.h"

#define CHECK "measurement"

enum { MAX_UNMEASURED = 10, COMM_BYTES = 15, NOTABLE_OUTSIDE_BYTES = 8 << 20 };

struct trial {
	const struct checks *checks;
	struct ruling *ruling;
	struct judge *judge;
	GTree *footprint;
	GHashTable *running;	/* struct process, to its struct subject */
	GHashTable *unmeasured; /* each program and reason that was reported */
	char command_comm[64];
	int64_t iteration; /* the furthest that any process has marked */
	bool has_subjects;
};

struct trial *trial_new(const struct checks *checks, struct ruling *ruling)
{
	struct trial *trial = g_new0(struct trial, 1);

	trial->checks = checks;
	trial->ruling = ruling;
	trial->judge = judge_new(checks);
	trial->footprint = footprint_new();
	trial->running = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)subject_unref);
	trial->unmeasured = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	return trial;
}

void trial_free(struct trial *trial)
{
	if (!trial)
		return;
	judge_free(trial->judge);
	g_tree_unref(trial->footprint);
	g_hash_table_unref(trial->running);
	g_hash_table_unref(trial->unmeasured);
	g_free(trial);
}

void trial_read(struct trial *trial, const struct process *process)
{
	struct subject *subject = g_hash_table_lookup(trial->running, process);

	if (!subject) {
		subject = subject_new(trial->checks);
		g_hash_table_insert(trial->running, (void *)process, subject);
	}
	if (process->role == ROLE_LAUNCHED)
		g_strlcpy(trial->command_comm, process->comm, sizeof(trial->command_comm));
	subject_read(subject, process, trial->iteration);

	const struct track *marks = subject_marks(subject);

	if (marks->count)
		trial->iteration = MAX(trial->iteration, marks->points[marks->count - 1].iteration);
}

static bool is_ignored(const struct trial *trial, const struct process *process)
{
	const GPtrArray *names = trial->checks->ignored;

	for (unsigned i = 0; names && i < names->len; i++) {
		if (strncmp(names->pdata[i], process->comm, COMM_BYTES) == 0)
			return true;
	}
	return false;
}

static void report_unmeasured(struct trial *trial, const struct process *process, const char *why)
{
	if (g_hash_table_size(trial->unmeasured) >= MAX_UNMEASURED ||
	    !g_hash_table_add(trial->unmeasured, g_strconcat(process->comm, why, NULL)))
		return;

	struct finding *finding = ruling_add(trial->ruling, CHECK, STATUS_UNMEASURED,
					     "%s (pid %d): %s", process->comm, process->pid, why);

	if (process->role != ROLE_LAUNCHED)
		finding->remedy = g_strdup_printf("If it is not under test, add --ignore '%s'.",
						  process->comm);
}

static bool is_measured(struct trial *trial, const struct process *process)
{
	bool partial = false;

	for (unsigned i = 0; i < process->warnings->len; i++) {
		const struct warning *warning =
			&g_array_index(process->warnings, struct warning, i);

		if (warning->effect == WARNING_BALANCE_PARTIAL) {
			report_unmeasured(trial, process, warning->text);
			partial = true;
		}
	}
	if (partial)
		return false;
	if (process->source == SOURCE_SHIM && process->segment &&
	    figure_known(process->now.balance_bytes))
		return true;
	report_unmeasured(trial, process, "It ran without the shim, so there is no balance.");
	return false;
}

/* Without every stack the balance is whole and can fail a check, unless some is suppressed. */
static bool has_sites_enough(struct trial *trial, const struct process *process,
			     const struct subject *subject)
{
	bool inexact = trial->checks->suppressions && !subject->last->tally->exact;

	if (subject->last->tally->lost_samples)
		report_unmeasured(
			trial, process,
			"The shim had no room for the stacks of all its blocks. Raise --sample, "
			"or its limits on file size and address space.");
	else if (inexact)
		report_unmeasured(
			trial, process,
			"Its environment turned exact sampling off, which suppressions need. "
			"Leave ACCOUNTD_SAMPLE and ACCOUNTD_MIN_SIZE as the gate sets them.");
	return !inexact;
}

/* A runtime's own heap can leak without limit while the balance stays flat. */
static void note_memory_outside(struct trial *trial, const struct process *process)
{
	const struct ledger *ledger = process->ledger;
	figure bytes = ledger ? figure_minus(ledger->other_anon_bytes, ledger->stack_bytes) : 0;

	if (trial->checks->judges_balance && bytes >= NOTABLE_OUTSIDE_BYTES &&
	    bytes >= ledger->rss_bytes / 10)
		ruling_note(trial->ruling,
			    "%s holds much memory that is not in the balance, such as a runtime's "
			    "own heap. Only --max-rss and --fail-on non-heap-growth judge that.",
			    process->comm);
}

static void consider(struct trial *trial, const struct process *process, struct subject *subject)
{
	bool is_command = process->role == ROLE_LAUNCHED;

	trial->has_subjects = true;
	note_memory_outside(trial, process);
	if (subject->live_is_estimate)
		ruling_note(trial->ruling,
			    "A fork of %s freed inherited blocks, so what it had live at exit is "
			    "estimated from samples; --sample 1 is exact.",
			    process->comm);
	judge_consider(trial->judge, subject);
	if (trial->checks->sizes || trial->checks->baseline_path)
		footprint_add(
			trial->footprint, is_command ? FOOTPRINT_COMMAND : process->comm, subject,
			figure_minus(process->now.peak_balance_bytes, process->inherited_bytes));
}

void trial_end(struct trial *trial, const struct process *process)
{
	struct subject *subject = g_hash_table_lookup(trial->running, process);

	if (is_ignored(trial, process)) {
		ruling_note(trial->ruling, "%s was ignored.", process->comm);
	} else if (is_measured(trial, process)) {
		if (!subject || !subject_end(subject, process))
			report_unmeasured(trial, process, "The shim's page is corrupt.");
		else if (has_sites_enough(trial, process, subject))
			consider(trial, process, subject);
	}
	g_hash_table_remove(trial->running, process);
}

void trial_restart(struct trial *trial)
{
	GHashTableIter each;
	void *subject;

	g_hash_table_iter_init(&each, trial->running);
	while (g_hash_table_iter_next(&each, NULL, &subject))
		subject_restart(subject);
}

void trial_pause(struct trial *trial, bool last)
{
	GHashTableIter each;
	void *process, *subject;

	g_hash_table_iter_init(&each, trial->running);
	while (g_hash_table_iter_next(&each, &process, &subject))
		subject_pause(subject, process, last);
}

bool trial_has_subjects(const struct trial *trial)
{
	return trial->has_subjects;
}

void trial_rule(const struct trial *trial)
{
	judge_rule(trial->judge, trial->ruling);
}

GTree *trial_footprint(const struct trial *trial)
{
	footprint_name_command(trial->footprint, trial->command_comm);
	return trial->footprint;
}
