/* Puts what a tracer has counted into the process, or says why there is nothing. */
#include <math.h>
#include <string.h>

#include "allocators/advice.h"
#include "base/units.h"
#include "sources/probes/tracer_state.h"
#include "sources/probes/validity.h"

static void publish_balance(struct process *process, const struct wire_totals *totals)
{
	process->now.balance_bytes = totals->balance_bytes;
	process->now.peak_balance_bytes = MAX(totals->peak_bytes, totals->balance_bytes);
	process->now.allocs = totals->allocs;
	process->now.frees = totals->frees;
	process->now.allocated_bytes = totals->allocated_bytes;
	process_unwarn(process, "probes");
	if (totals->unknown_frees)
		process_warn(process, "probes-frees", WARNING_NOTE,
			     "The balance is of blocks allocated since the probes were attached, "
			     "and leaves out %s %s.",
			     units_count(totals->unknown_frees).text,
			     totals->unknown_frees == 1 ? "free of an unknown, older block"
							: "frees of unknown, older blocks");
	if (totals->failed_calls)
		process_warn(process, "probes-failures", WARNING_NOTE,
			     "The allocator failed %s calls, which left the balance as it was.",
			     units_count(totals->failed_calls).text);
}

void tracer_clear_balance(struct process *process)
{
	process->now.balance_bytes = FIGURE_ABSENT;
	process->now.peak_balance_bytes = FIGURE_ABSENT;
	process->now.allocs = FIGURE_ABSENT;
	process->now.frees = FIGURE_ABSENT;
	process->now.allocated_bytes = FIGURE_ABSENT;
	process_unwarn(process, "probes-frees");
	process_unwarn(process, "probes-failures");
}

/* It is offered until the allocators are known, so that the usual warning is given only once. */
static const char *how_to_get_shim(const struct process *process)
{
	if (process->allocators->len ? advice_offers_injection(process)
				     : !process->plan.injection.refuses)
		return REMEDY_USE_THE_SHIM;
	return advice_on_shim(process) ?: "start it under 'accountd run'";
}

static void withdraw_balance(struct process *process, const char *failure)
{
	g_autoptr(GString) reason = g_string_new(failure);

	g_string_replace(reason, REMEDY_USE_THE_SHIM, how_to_get_shim(process), 1);
	tracer_clear_balance(process);
	process_warn(process, "probes", WARNING_BALANCE_PARTIAL,
		     "There is no balance, as no shim was found and %s.", reason->str);
}

/* A sample whose free was lost would look like a leak, so then no site can be trusted. */
static void vouch_for_sites(const struct tracer *tracer, struct process *process,
			    const struct wire_stacks *stacks)
{
	if (!tracer->log)
		return;
	site_log_vouch_for_heap(tracer->log, stacks && !stacks->lost_ends,
				stacks ? (int64_t)stacks->lost_stacks : 0);
	if (stacks && stacks->lost_ends)
		process_warn(
			process, "probes-sites", WARNING_SITES_PARTIAL,
			"The heap has no call sites, as it freed blocks faster than probes could "
			"report them: %s.",
			how_to_get_shim(process));
}

void tracer_read_mappings(struct tracer *tracer)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&tracer->lock);
	struct mapping_table *table = site_log_mappings(tracer->log);
	const struct wire_stacks *stacks = tracer->counts ? &tracer->counts->stacks : NULL;
	uint64_t lost = stacks ? stacks->lost_stacks + stacks->lost_ends : 0;

	if (tracer->failure) {
		/* What it unmaps from now on would look leaked. */
		if (target_alive(tracer->target))
			mapping_table_clear(table);
		mapping_table_set_caveat(table, "Its mappings have no call sites, as %s.",
					 tracer->failure);
	} else if (lost > tracer->lost_calls) {
		double seen = (double)mapping_table_calls(table);

		mapping_table_note_gap(
			table, fmin(mapping_table_seen_share(table), seen / (seen + (double)lost)));
		mapping_table_set_caveat(
			table,
			"It mapped memory faster than accountd could unwind, so the call sites of "
			"mappings lack %s calls.",
			units_count((int64_t)lost).text);
		tracer->lost_calls = lost;
	}
}

void tracer_read(struct tracer *tracer, struct process *process, struct coverage *coverage)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&tracer->lock);

	if (tracer->failure) {
		vouch_for_sites(tracer, process, NULL);
		withdraw_balance(process, tracer->failure);
		coverage_add_calls(coverage, tracer->discovery, tracer->calls);
		coverage_set_probed(coverage, tracer->discovery, 0);
	}
	if (!tracer->counts)
		return;

	/* The tracer's thread may not have woken yet, so the counts are checked here too. */
	struct wire_tracer counts = *tracer->counts;
	g_autofree char *invalid = tracer_find_failure(tracer, &counts);

	if (invalid || (invalid = validity_suspicion(&counts.totals)))
		withdraw_balance(process, invalid);
	else
		publish_balance(process, &counts.totals);
	vouch_for_sites(tracer, process, invalid ? NULL : &counts.stacks);
	memcpy(tracer->calls, counts.meter.calls, sizeof(tracer->calls));
	coverage_add_calls(coverage, tracer->discovery, tracer->calls);
	coverage_set_probed(coverage, tracer->discovery,
			    invalid ? 0 : tracer->probe_set.allocator_bits);
}
