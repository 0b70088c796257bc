#include "collector/planner.h"

#include <unistd.h>

#include "allocators/coverage.h"
#include "allocators/unread.h"
#include "base/clock.h"
#include "inject/visit.h"
#include "shm/segment.h"

/* A census still gives the ledger while the heaps that it cannot see hold less than this. */
static const double UNSEEN_SHARE_OF_BALANCE = 0.05;

/* The members that a group has by then get their first figures at once; later ones may be brief. */
static const double FIRST_MEMBERS_S = 1;

static const enum attention attentions[] = {
	[ROLE_NAMED] = ATTENTION_PRINCIPAL,	  [ROLE_LAUNCHED] = ATTENTION_PRINCIPAL,
	[ROLE_DESCENDANT] = ATTENTION_BACKGROUND, [ROLE_CHOSEN] = ATTENTION_CHOSEN,
	[ROLE_OPENED] = ATTENTION_CHOSEN,	  [ROLE_HOST] = ATTENTION_GLANCE,
	[ROLE_MEMBER] = ATTENTION_BACKGROUND,
};

/* The members that were there at the start do not wait their turn, nor do those that have grown. */
static enum attention choose_attention(const struct process *process)
{
	bool is_chosen = process->first_seen_s < FIRST_MEMBERS_S ||
			 process->plan.attention == ATTENTION_CHOSEN;

	for (guint i = 0; i < process->findings->len; i++)
		is_chosen |=
			g_array_index(process->findings, struct finding, i).growth_bytes_per_s > 0;
	return process->role == ROLE_MEMBER && is_chosen ? ATTENTION_CHOSEN
							 : attentions[process->role];
}

/* Naming stacks costs time and memory, so it is done only for someone to see. */
static bool sites_are_wanted(const struct process *process, const struct settings *settings)
{
	if (process->role == ROLE_CHOSEN || process->role == ROLE_OPENED)
		return settings->sample_bytes != 0;
	if (settings->jsonl_path && process_is_principal(process))
		return true;
	return process->role != ROLE_HOST && (!settings->quiet || settings_store_sites(settings));
}

/* Only a preloaded shim sees the calls that map memory. Beside any other, probes need consent. */
static enum source_kind choose_mappings(const struct process *process,
					const struct settings *settings)
{
	const struct segment_info *info = process->segment ? segment_info(process->segment) : NULL;
	bool is_attached = process->role == ROLE_NAMED || process->role == ROLE_CHOSEN;

	if (!sites_are_wanted(process, settings))
		return SOURCE_PROC;
	if (info && info->logs_mappings)
		return SOURCE_SHIM;
	if (settings->sites_at_kill || settings->sample_bytes == 0)
		return SOURCE_PROC;
	if (is_attached && !info)
		return SOURCE_PROBES;
	return settings->audit != AUDIT_MODE_OFF && (is_attached || process->role == ROLE_LAUNCHED)
		       ? SOURCE_PROBES
		       : SOURCE_PROC;
}

static void warn_if_uncovered(struct process *process, guint index,
			      const struct allocator *allocator)
{
	const struct allocator_instance *instance = coverage_instance(process->coverage, index);
	g_autofree char *key = g_strdup_printf("allocator:%u", index);
	/* With no balance at all, another warning gives the remedy for an ordinary malloc. */
	bool said_elsewhere = process->source < SOURCE_PROBES && instance_is_library(instance);

	if (instance->bypassed) {
		process_warn(process, key, WARNING_BALANCE_PARTIAL,
			     "The %s in %s is also linked by its own names, such as %smalloc, and "
			     "those calls are not covered by the balance: have the program call "
			     "plain malloc and free, which the shim sees.",
			     allocator->name, allocator->path,
			     families[instance->implementation->family].prefix);
		return;
	}
	if (allocator->covered || allocator->use == ALLOCATOR_IDLE || said_elsewhere) {
		process_unwarn(process, key);
		return;
	}

	const char *setting = coverage_switched_off_by(instance);

	if (setting && process->plan.from_birth && allocator->use != ALLOCATOR_SERVING) {
		process_warn(
			process, key, WARNING_NOTE,
			"The %s in %s is taken to be idle, as %s is set. If the program's code "
			"picks it all the same, the balance lacks those blocks.",
			allocator->name, allocator->path, setting);
		return;
	}

	g_autofree char *prefix =
		allocator->prefix[0] ? g_strdup_printf(" (%s)", allocator->prefix) : g_strdup("");

	process_warn(process, key, WARNING_BALANCE_PARTIAL,
		     "The %s%s%s%s in %s %s and is not covered by the balance: %s.",
		     instance_has_entries(instance) ? "" : instance_obstacle(instance),
		     instance_has_entries(instance) ? "" : " ", allocator->name, prefix,
		     allocator->path,
		     allocator->use == ALLOCATOR_SERVING ? "serves calls" : "may be in use",
		     coverage_remedy(instance, process->segment));
}

static bool shim_misses_second_libc(const struct process *process)
{
	return process->has_second_libc && process->segment &&
	       segment_info(process->segment)->preloaded;
}

static void plan_allocators(struct process *process)
{
	/* Probes may still be going in, and a descendant with no segment may be just forked. */
	bool is_settled = process->segment || process->role == ROLE_LAUNCHED ||
			  coverage_was_probed(process->coverage);

	coverage_list(process->coverage, process, process->allocators);
	for (guint i = 0; is_settled && i < process->allocators->len; i++)
		warn_if_uncovered(process, i,
				  &g_array_index(process->allocators, struct allocator, i));
	if (shim_misses_second_libc(process))
		process_warn(
			process, "allocator:second-libc", WARNING_BALANCE_PARTIAL,
			"A library that it loaded by dlmopen or LD_AUDIT has a libc of its own, "
			"whose malloc is not covered by the balance: load it by dlopen.");
}

/*
 * A census knows only the blocks that the shim saw, and takes the rest of a heap for free memory.
 * So wherever the shim misses a real part of the heap, the heap reader gives the ledger, just as it
 * would with no shim. The threshold is halved on the way back, so that the choice does not flap.
 */
static enum source_kind choose_ledger(const struct process *process)
{
	if (!process->segment || shim_misses_second_libc(process))
		return SOURCE_HEAP;

	const struct segment_info *info = segment_info(process->segment);
	double unseen_bytes = 0;
	double tolerated_bytes =
		MAX(COVERAGE_IDLE_HEAP_BYTES,
		    UNSEEN_SHARE_OF_BALANCE * (double)figure_or_zero(process->now.balance_bytes));

	if (!info->preloaded && !process->shares->len)
		return SOURCE_HEAP;
	if (!process->allocators->len || !figure_known(process->now.allocator_bytes))
		return SOURCE_SHIM;
	for (guint i = 0; i < process->heaps->len; i++) {
		const struct heap *heap = &g_array_index(process->heaps, struct heap, i);
		const struct allocator *allocator = process_allocator_of(process, heap);

		if (!allocator || !allocator->covered)
			unseen_bytes += (double)figure_or_zero(heap->allocator_bytes);
	}
	if (process->plan.shim_misses_heap)
		tolerated_bytes /= 2;
	return unseen_bytes > tolerated_bytes ? SOURCE_HEAP : SOURCE_SHIM;
}

/*
 * An obstacle may come and go, and looking takes milliseconds, so it looks ever more rarely. The
 * advice is to use sudo, so what another user finds would prove nothing.
 */
static struct foresight foresee_injection(const struct process *process)
{
	struct foresight last = process->plan.injection;
	double now_s = clock_now_s();
	struct target *target; /* of its own, as this follows an exec */
	struct objection objection;
	bool has_filter;

	if (last.image == process->image &&
	    now_s - last.time_s < MAX(last.time_s - process->first_seen_s, 1))
		return last;
	if (geteuid() || !target_alive(process->target) || target_open(process->pid, &target) != 0)
		return last;

	bool refuses = !visit_foresee(target, &has_filter, &objection);

	target_unref(target);
	return (struct foresight){ refuses, now_s, process->image };
}

bool planner_update(struct process *process, const struct settings *settings)
{
	enum process_role role = process->role;
	bool has_shim = process->segment != NULL;
	bool may_trace = role == ROLE_NAMED || role == ROLE_CHOSEN;
	bool may_audit = role != ROLE_HOST && role != ROLE_OPENED && role != ROLE_MEMBER &&
			 settings->audit != AUDIT_MODE_OFF;
	struct plan plan = {
		.attention = choose_attention(process),
		.from_birth = role == ROLE_LAUNCHED || role == ROLE_DESCENDANT,
		.balance = has_shim    ? SOURCE_SHIM
			   : may_trace ? SOURCE_PROBES
				       : SOURCE_PROC,
		.mappings = choose_mappings(process, settings),
		.audit = may_audit ? SOURCE_PROBES : SOURCE_PROC,
		.injected = has_shim && segment_info(process->segment)->injected,
		.light = has_shim && segment_info(process->segment)->light,
	};

	if (!has_shim && !plan.from_birth && plan.attention >= ATTENTION_CHOSEN)
		plan.injection = foresee_injection(process);
	plan.sites = sites_are_wanted(process, settings) ? plan.balance : SOURCE_PROC;
	/* Probes pay for a stack as it is taken, so none is taken only in case of a kill. */
	if (plan.sites == SOURCE_PROBES && settings->sites_at_kill)
		plan.sites = SOURCE_PROC;
	if (has_shim || figure_known(process->now.balance_bytes))
		process->source = plan.injected ? SOURCE_INJECTED : plan.balance;
	else
		process->source =
			figure_known(process->now.allocator_bytes) ? SOURCE_HEAP : SOURCE_PROC;
	if (process->coverage)
		plan_allocators(process);
	unread_name_ledger(process);
	if (plan.attention != ATTENTION_GLANCE) {
		plan.shim_misses_heap = choose_ledger(process) == SOURCE_HEAP;
		plan.ledger = plan.shim_misses_heap || plan.light || plan.injected ? SOURCE_HEAP
										   : SOURCE_SHIM;
	}
	/* One walk that gives no figure must not break the history of those before it. */
	plan.heap_unread = plan.light && !plan.injected &&
			   !figure_known(process->now.allocator_bytes) &&
			   (process->plan.heap_unread || !process->heaps->len);

	bool ledger_changed = plan.ledger != process->plan.ledger;

	if (ledger_changed)
		g_clear_pointer(&process->ledger, ledger_free);
	process->plan = plan;
	return ledger_changed;
}
