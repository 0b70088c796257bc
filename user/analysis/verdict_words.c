#include "analysis/verdict_words.h"

#include "allocators/backend.h"
#include "base/units.h"

__attribute__((format(printf, 3, 4))) static struct verdict
say(enum verdict_kind kind, const char *remedy, const char *format, ...)
{
	struct verdict verdict = { .kind = kind };
	va_list args;

	va_start(args, format);
	g_vsnprintf(verdict.finding, sizeof(verdict.finding), format, args);
	va_end(args);
	g_strlcpy(verdict.remedy, remedy, sizeof(verdict.remedy));
	return verdict;
}

struct phrase {
	char text[112];
};

static struct phrase grew(struct growth growth)
{
	struct phrase phrase;

	g_snprintf(phrase.text, sizeof(phrase.text), "grew by %s in %s (%s/s)",
		   units_bytes(growth.bytes).text, units_seconds(growth.span_s).text,
		   units_bytes((int64_t)MIN(growth.bytes_per_s, 1e18)).text);
	return phrase;
}

static const char *heap_remedy(const struct process *process)
{
	if (process->plan.balance == SOURCE_SHIM && process->plan.shim_misses_heap)
		return "It is a leak, or a cache or queue that has not reached its bound. The shim "
		       "does "
		       "not see that allocator's calls: 'accountd doctor --pid' says how to cover "
		       "it.";
	if (process->plan.balance == SOURCE_SHIM)
		return "It is a leak, or a cache or queue that has not reached its bound. The call "
		       "sites that grow say which. No trim or allocator setting helps.";
	return "It is a leak, or a cache or queue that has not reached its bound. Start the "
	       "program with 'accountd run' to see which call sites grow.";
}

static const char *retention_remedy(const struct process *process)
{
	return backend_named(process->ledger->allocator)->retention_remedy(process->ledger);
}

static const char *fragmentation_remedy(const struct process *process)
{
	return backend_named(process->ledger->allocator)->fragmentation_remedy;
}

static const char *mapped_remedy(const struct process *process)
{
	if (process->ledger->stack_bytes > process->ledger->other_anon_bytes / 2)
		return "Most of it is stacks: look for threads that pile up or are never joined, "
		       "and for deep recursion.";
	for (size_t i = 0; i < process->allocators->len; i++) {
		const struct allocator *allocator =
			&g_array_index(process->allocators, struct allocator, i);

		if (process->plan.ledger == SOURCE_SHIM && !allocator->covered &&
		    allocator->use == ALLOCATOR_SERVING)
			return "It may be the heap of an allocator that the balance does not "
			       "cover: 'accountd doctor --pid' names it. Otherwise look for an "
			       "mmap with no munmap.";
	}
	return "Look for an mmap with no munmap, or a runtime with a heap of its own; the ledger "
	       "lists the largest mappings. No trim or allocator setting helps.";
}

struct verdict verdict_of_balance(const struct process *process, struct growth growth)
{
	bool requested = plan_judges_balance(&process->plan);
	figure level = requested ? process->now.balance_bytes : process->now.allocator_bytes;

	if (requested && process_is_estimated(process))
		return say(VERDICT_HEAP_GROWTH, heap_remedy(process),
			   "The estimated balance %s, to %s +/- %s.", grew(growth).text,
			   units_bytes(level).text,
			   units_bytes(process->now.balance_error_bytes).text);
	return say(VERDICT_HEAP_GROWTH, heap_remedy(process), "%s %s, to %s.",
		   requested ? "The balance" : "What the allocator holds in use", grew(growth).text,
		   units_bytes(level).text);
}

struct verdict verdict_of_growing(const struct process *process, enum cause cause,
				  struct growth growth)
{
	const struct ledger *ledger = process->ledger;
	struct units_text live = units_bytes(ledger->live_bytes);

	switch (cause) {
	case CAUSE_PINNED:
		return say(VERDICT_FRAGMENTATION, fragmentation_remedy(process),
			   "Free space pinned beside live blocks %s, while %s is live.",
			   grew(growth).text, live.text);
	case CAUSE_RETAINED:
		return say(VERDICT_RETENTION, retention_remedy(process),
			   "Free pages that %s keeps resident %s, to %s, while %s is live.",
			   ledger->allocator, grew(growth).text,
			   units_bytes(ledger->retained_bytes).text, live.text);
	case CAUSE_MAPPED:
		return say(VERDICT_NON_HEAP_GROWTH, mapped_remedy(process),
			   "Anonymous memory outside the heap %s, to %s, while %s is live.",
			   grew(growth).text, units_bytes(ledger->other_anon_bytes).text,
			   live.text);
	case CAUSE_SHARED:
		return say(VERDICT_NON_HEAP_GROWTH,
			   "Look for shared mappings, memfds or tmpfs files that are never "
			   "unmapped. Other processes may hold the same pages.",
			   "Shared memory %s, to %s.", grew(growth).text,
			   units_bytes(ledger->shmem_bytes).text);
	default:
		return say(VERDICT_HEAP_GROWTH,
			   ledger->untouched_bytes > 0
				   ? "If the balance is flat, the program is touching blocks that "
				     "it allocated earlier, and this ends when none is untouched."
				   : heap_remedy(process),
			   "The resident part of live blocks %s, to %s.", grew(growth).text,
			   live.text);
	}
}

struct verdict verdict_of_large(const struct process *process, enum cause cause, int64_t bytes)
{
	const struct ledger *ledger = process->ledger;
	double percent = 100.0 * (double)bytes / (double)MAX(ledger->rss_bytes, 1);

	if (cause == CAUSE_PINNED)
		return say(VERDICT_FRAGMENTATION, fragmentation_remedy(process),
			   "%s (%.0f%% of RSS) is free space in pages that %s of live blocks pin.",
			   units_bytes(bytes).text, percent, units_bytes(ledger->live_bytes).text);
	return say(VERDICT_RETENTION, retention_remedy(process),
		   "%s (%.0f%% of RSS) is free pages that %s keeps resident, while %s is live.",
		   units_bytes(bytes).text, percent, ledger->allocator,
		   units_bytes(ledger->live_bytes).text);
}

struct verdict verdict_of_steady(const struct process *process)
{
	return say(VERDICT_STEADY, "",
		   "Nothing keeps growing, and no large part of the %s of RSS lies idle in the "
		   "allocator.",
		   units_bytes(process->now.rss_bytes).text);
}

struct verdict verdict_of_cycling(int64_t reused_bytes)
{
	return say(VERDICT_STEADY, "",
		   "Nothing keeps growing: the heap rises and falls, and uses %s of its free space "
		   "by turns.",
		   units_bytes(reused_bytes).text);
}

struct verdict verdict_of_creep(const char *what, struct growth growth)
{
	return say(VERDICT_STEADY, "", "%s %s, which is too little so far to tell from drift.",
		   what, grew(growth).text);
}

struct verdict verdict_of_youth(void)
{
	return say(VERDICT_UNKNOWN, "", "A verdict needs four readings, over %.0f s or more.",
		   VERDICT_MIN_SPAN_S);
}

struct verdict verdict_of_movement(int64_t bytes)
{
	return say(VERDICT_UNKNOWN, "Watch for a few seconds more.",
		   "Memory has just moved by %s, too lately to tell a trend.",
		   units_bytes(bytes).text);
}

static const char *explaining_remedy(const struct process *process)
{
	if (process->plan.attention == ATTENTION_GLANCE)
		return "Watch this process with 'accountd --pid', which takes a census.";
	if (process->plan.heap_unread)
		return "Its heap has not been read from outside, which light mode needs for a "
		       "ledger. In exact mode a census splits its RSS.";
	if (process->ledger && !backend_can_walk(process->ledger->allocator))
		return "The ledger can tell free pages from other memory only "
		       "for " BACKENDS_WALKABLE ". See the allocator's own statistics.";
	if (process->ledger && !figure_known(process->ledger->retained_bytes))
		return "Under the allocator's present options, the ledger cannot tell its free "
		       "pages from other memory. See the allocator's own statistics.";
	if (process->plan.balance != SOURCE_SHIM && !process->ledger)
		return "Start the program with 'accountd run', which lets a census split its RSS.";
	return "Watch for longer: the censuses of a large heap are far apart, to keep them cheap.";
}

struct verdict verdict_of_unexplained_growth(const struct process *process, struct growth growth)
{
	return say(VERDICT_UNKNOWN, explaining_remedy(process),
		   "RSS %s, and no census shows which row did.", grew(growth).text);
}

struct verdict verdict_of_unexplained_size(const struct process *process, int64_t bytes)
{
	return say(VERDICT_UNKNOWN, explaining_remedy(process),
		   "Nothing keeps growing, but no current census says what %s of RSS holds.",
		   units_bytes(bytes).text);
}
