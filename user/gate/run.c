#include "gate/run.h"

#include <string.h>

#include "gate/evaluator.h"
#include "gate/footprint.h"
#include "gate/identity.h"

#define CHECK "measurement"

enum { MAX_UNMEASURED = 10, COMM_BYTES = 15, NOTABLE_OUTSIDE_BYTES = 8 << 20 };

struct gate_run {
	const struct checks *checks;
	struct gate_result *result;
	struct evaluator *evaluator;
	GTree *footprint;
	GHashTable *running; /* struct process, to its struct statistics */
	char command_name[256];
	int64_t iteration; /* the furthest that any process has marked */
	bool has_processes;
	bool held;	    /* the load is over */
	struct ruling tree; /* on the causes that only the whole tree shows */

	unsigned audited, unaudited; /* counts of processes */
	figure unaudited_allocs;     /* of the busiest that was not audited */
	char *unaudited_reason;	     /* with that one's name */
};

struct gate_run *gate_run_new(const struct checks *checks, struct gate_result *result)
{
	struct gate_run *run = g_new0(struct gate_run, 1);

	run->checks = checks;
	run->result = result;
	run->evaluator = evaluator_new(checks);
	run->footprint = footprint_new();
	run->running = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)statistics_unref);
	return run;
}

void gate_run_free(struct gate_run *run)
{
	if (!run)
		return;
	evaluator_free(run->evaluator);
	g_tree_unref(run->footprint);
	g_hash_table_unref(run->running);
	g_free(run->unaudited_reason);
	g_free(run);
}

static struct statistics *statistics_of(struct gate_run *run, const struct process *process)
{
	struct statistics *stats = g_hash_table_lookup(run->running, process);

	if (!stats) {
		stats = statistics_new(run->checks);
		g_hash_table_insert(run->running, (void *)process, stats);
	}
	return stats;
}

void gate_run_read(struct gate_run *run, const struct process *process)
{
	struct statistics *stats = statistics_of(run, process);

	statistics_read(stats, process, run->iteration);

	const struct samples *marks = statistics_marks(stats);

	if (marks->balance.count)
		run->iteration = MAX(run->iteration,
				     marks->iteration.points[marks->iteration.count - 1].high);
}

void gate_run_read_group(struct gate_run *run, const struct group *group)
{
	struct fail_on own = { .causes =
				       run->checks->fail_on.causes & 1U << FINDING_COPY_ON_WRITE };

	if (!run->held)
		run->tree = fail_on_findings(own, group->findings);
}

static bool is_ignored(const struct gate_run *run, const struct process *process,
		       const struct statistics *stats)
{
	const GPtrArray *names = run->checks->ignored;
	bool is_whole = !g_str_equal(stats->program, process->comm);

	for (unsigned i = 0; names && i < names->len; i++) {
		g_autofree char *name = identity_without_hash(names->pdata[i]);

		if (g_str_equal(name, stats->program) || g_str_equal(name, process->comm) ||
		    (!is_whole && strncmp(name, process->comm, COMM_BYTES) == 0))
			return true;
	}
	return false;
}

/* Returns the finding, or NULL if this run or an earlier one gave enough like it. */
static struct gate_finding *report_unmeasured(struct gate_run *run, const struct process *process,
					      const char *why)
{
	g_autofree char *name = identity_of_process(process);
	g_autofree char *start = g_strconcat(name, " (pid ", NULL);
	const GPtrArray *findings = run->result->findings;

	for (unsigned i = 0, reported = 0; i < findings->len; i++) {
		const struct gate_finding *old = findings->pdata[i];

		if (g_str_equal(old->check, CHECK) &&
		    (++reported == MAX_UNMEASURED ||
		     (g_str_has_prefix(old->text, start) && g_str_has_suffix(old->text, why))))
			return NULL;
	}

	struct gate_finding *finding = gate_result_add(run->result, CHECK, STATUS_UNMEASURED,
						       "%s (pid %d): %s", name, process->pid, why);

	if (process->role != ROLE_LAUNCHED)
		gate_finding_advise(finding, "If it is not under test, add --ignore '%s'.", name);
	return finding;
}

static bool judges_only_rss(const struct checks *checks)
{
	return !checks->judges_balance && !fail_on_is_set(checks->fail_on);
}

/* What the balance does cover is still exact, so the process is judged on that. */
static void report_uncovered(struct gate_run *run, const struct process *process, const char *why)
{
	struct gate_finding *finding = NULL;

	if (run->checks->allow_uncovered || judges_only_rss(run->checks)) {
		gate_result_note(run->result, "Left out of the heap and the stacks of %s: %s",
				 process->comm, why);
		run->result->overrides_quiet |= !judges_only_rss(run->checks);
	} else {
		finding = report_unmeasured(run, process, why);
	}
	if (finding)
		gate_finding_advise(finding, "--allow-uncovered lets the rest pass without it.");
}

static bool has_balance(struct gate_run *run, const struct process *process)
{
	bool is_needed = !judges_only_rss(run->checks), partial = false;

	for (unsigned i = 0; i < process->warnings->len; i++) {
		const struct warning *warning =
			&g_array_index(process->warnings, struct warning, i);

		if (warning->effect != WARNING_BALANCE_PARTIAL)
			continue;
		if (g_str_has_prefix(warning->key, "allocator:")) {
			report_uncovered(run, process, warning->text);
			continue;
		}
		if (is_needed)
			report_unmeasured(run, process, warning->text);
		partial = true;
	}
	if (partial)
		return false;
	if (process->source == SOURCE_SHIM && process->segment &&
	    figure_known(process->now.balance_bytes))
		return true;
	if (is_needed)
		report_unmeasured(run, process, "It ran without the shim, so there is no balance.");
	return false;
}

/* With stacks missing, the balance is still whole and can fail a check. Suppressions, though, need
 * every stack. */
static bool has_sites_enough(struct gate_run *run, const struct process *process,
			     const struct statistics *stats)
{
	bool inexact = run->checks->suppressions && !stats->last->profile->exact;

	if (stats->last->profile->lost_samples)
		report_unmeasured(
			run, process,
			"The shim had no room for the stacks of all its blocks. Raise --sample, "
			"or its limits on file size and address space.");
	else if (inexact)
		report_unmeasured(
			run, process,
			"Its environment turned exact sampling off, which suppressions need. "
			"Leave ACCOUNTD_SAMPLE and ACCOUNTD_MIN_SIZE as the gate sets them.");
	return !inexact;
}

/* A runtime's own heap can leak without limit while the balance stays flat. */
static void note_memory_outside(struct gate_run *run, const struct process *process)
{
	const struct ledger *ledger = process->ledger;
	figure bytes = ledger ? figure_minus(ledger->other_anon_bytes, ledger->stack_bytes) : 0;

	if (!figure_known(bytes))
		bytes = ledger->unexamined_bytes;
	if (run->checks->judges_balance && bytes >= NOTABLE_OUTSIDE_BYTES &&
	    bytes >= ledger->rss_bytes / 10)
		gate_result_note(
			run->result,
			"%s holds much memory that is not in the balance, such as a runtime's "
			"own heap. Only --max-rss and --fail-on non-heap-growth judge that.",
			process->comm);
}

/* PHP frees its whole heap before it exits, so even a large leak in it leaves no trace. */
static void note_interpreter(struct gate_run *run, const struct statistics *stats)
{
	if (!run->checks->judges_balance)
		return;
	if (g_str_has_prefix(stats->program, "ruby"))
		gate_result_note(run->result,
				 "Ruby keeps small objects in a heap of its own, which "
				 "is not in the balance. Only --max-rss and --fail-on "
				 "non-heap-growth judge that.");
	if (!g_str_has_prefix(stats->program, "php") ||
	    g_strcmp0(g_getenv("USE_ZEND_ALLOC"), "0") == 0)
		return;
	gate_result_note(run->result,
			 "PHP's objects are in the balance only with USE_ZEND_ALLOC=0. "
			 "Without it, a leak of them passes.");
	run->result->overrides_quiet = true;
}

static void count_audit(struct gate_run *run, const struct process *process, const char *name)
{
	run->audited += process->audit.status == AUDIT_MATCH;
	if (process->audit.status != AUDIT_UNAVAILABLE)
		return;
	if (run->unaudited++ && process->now.allocs <= run->unaudited_allocs)
		return;
	run->unaudited_allocs = process->now.allocs;
	g_free(run->unaudited_reason);
	run->unaudited_reason = g_strdup_printf("%s, as %s", name, process->audit.detail);
}

/* A short process may end before its turn, so --audit always requires only one audited process. */
static void report_audit(const struct gate_run *run)
{
	if (!run->unaudited)
		return;
	if (run->audited) {
		gate_result_note(run->result, "The audit missed %u of %u processes, such as %s.",
				 run->unaudited, run->unaudited + run->audited,
				 run->unaudited_reason);
	} else if (run->checks->needs_audit) {
		gate_result_add(run->result, "--audit", STATUS_UNMEASURED, "no audit ran on %s",
				run->unaudited_reason);
	} else {
		gate_result_note(
			run->result,
			"No audit ran on %s. Calls that bypass the shim would go unnoticed.",
			run->unaudited_reason);
		run->result->overrides_quiet = true;
	}
}

/* These leave the balance whole, but a pass is worth less with them. */
static void note_losses(struct gate_run *run, const struct process *process)
{
	for (unsigned i = 0; i < process->warnings->len; i++) {
		const struct warning *warning =
			&g_array_index(process->warnings, struct warning, i);

		if (g_str_equal(warning->key, "execs-unseen"))
			gate_result_note(run->result, "%s", warning->text);
		else if (g_str_equal(warning->key, "shim-marks") ||
			 (warning->effect == WARNING_NOTE &&
			  g_str_has_prefix(warning->key, "allocator:")))
			gate_result_note(run->result, "%s: %s", process->comm, warning->text);
	}
}

static void consider(struct gate_run *run, const struct process *process, struct statistics *stats)
{
	bool is_command = process->role == ROLE_LAUNCHED;

	run->has_processes = true;
	note_memory_outside(run, process);
	note_interpreter(run, stats);
	note_losses(run, process);
	count_audit(run, process, stats->name);
	if (stats->live_is_estimate && !process_is_estimated(process))
		gate_result_note(
			run->result,
			"A fork of %s freed inherited blocks, so what it had live at exit is "
			"estimated from samples; --sample 1 is exact.",
			process->comm);
	if (process_is_estimated(process) && run->checks->update_baseline)
		report_unmeasured(
			run, process,
			"Its balance is an estimate, and a baseline must be exact. Write it "
			"with --mode exact.");
	else if (process_is_estimated(process) && run->checks->judges_balance)
		gate_result_note(
			run->result,
			"The balance of %s is light mode's estimate, and its bounds hold 95%% "
			"of the time. --mode exact judges to the byte.",
			process->comm);
	evaluator_consider(run->evaluator, stats);
	if (run->checks->sizes || run->checks->baseline_path)
		footprint_add(run->footprint, is_command ? FOOTPRINT_COMMAND : stats->program,
			      stats, bounds_minus(stats->image_peak, process->inherited_bytes));
}

void gate_run_end(struct gate_run *run, const struct process *process)
{
	struct statistics *stats = statistics_of(run, process);

	statistics_name(stats, process);
	if (process->role == ROLE_LAUNCHED)
		g_strlcpy(run->command_name, stats->program, sizeof(run->command_name));
	if (is_ignored(run, process, stats)) {
		gate_result_note(run->result, "%s was ignored.", stats->program);
	} else if (!has_balance(run, process)) {
		evaluator_consider_rss(run->evaluator, stats);
		run->has_processes |= figure_known(run->checks->max_rss_bytes);
	} else if (!stats->symbols || !statistics_end(stats, process)) {
		report_unmeasured(run, process, "The shim's shared memory is corrupt.");
	} else if (has_sites_enough(run, process, stats)) {
		consider(run, process, stats);
	}
	g_hash_table_remove(run->running, process);
}

void gate_run_restart(struct gate_run *run)
{
	GHashTableIter each;
	void *stats;

	g_hash_table_iter_init(&each, run->running);
	while (g_hash_table_iter_next(&each, NULL, &stats))
		statistics_restart(stats);
}

void gate_run_pause(struct gate_run *run, bool last)
{
	GHashTableIter each;
	void *process, *stats;

	g_hash_table_iter_init(&each, run->running);
	while (g_hash_table_iter_next(&each, &process, &stats))
		statistics_pause(stats, process, last);
	run->held = last;
}

struct growth_check gate_run_suspect_growth(struct gate_run *run)
{
	const struct checks *checks = run->checks;
	struct growth_check worst = { .outcome = GROWTH_WITHIN };
	GHashTableIter each;
	void *process, *value;

	/* A baseline and --scale compare fixed amounts of work. */
	if (checks->growth.axis == AXIS_NONE || checks->no_confirm || checks->sizes ||
	    checks->baseline_path)
		return worst;
	g_hash_table_iter_init(&each, run->running);
	while (g_hash_table_iter_next(&each, &process, &value)) {
		struct statistics *stats = value;
		struct growth_check growth = growth_check(stats);

		statistics_name(stats, process);
		if (growth.outcome != GROWTH_OVER || is_ignored(run, process, stats))
			continue;
		stats->is_suspect = true;
		if (growth.rate > worst.rate)
			worst = growth;
	}
	return worst;
}

bool gate_run_has_processes(const struct gate_run *run)
{
	return run->has_processes;
}

void gate_run_evaluate(const struct gate_run *run)
{
	evaluator_report(run->evaluator, run->result);
	if (run->tree.outcome == RULING_FAILS)
		gate_result_add(run->result, "--fail-on", STATUS_CHECK_FAILED,
				"the tree has %s. %s", run->tree.name, run->tree.verdict.finding)
			->remedy = g_strdup(run->tree.verdict.remedy);
	report_audit(run);
}

GTree *gate_run_footprint(const struct gate_run *run)
{
	footprint_name_command(run->footprint, run->command_name);
	return run->footprint;
}
