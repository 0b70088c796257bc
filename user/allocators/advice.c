#include "allocators/advice.h"

#include "allocators/backend.h"
#include "allocators/coverage.h"
#include "base/units.h"

#define SEPARATE_LIFETIMES                                                                         \
	"Allocate the long-lived blocks apart from the short-lived ones, or copy the survivors "   \
	"together."

/* The memory that advice is wanted on. */
struct waste {
	const struct process *process;
	const struct ledger *ledger;
	struct units_text size;
	struct allocator allocator; /* zeroed if discovery has not found it */
};

static bool is_redis(const struct process *process)
{
	return g_str_has_prefix(process->comm, "redis-server") ||
	       g_str_has_prefix(process->comm, "valkey-server");
}

static char *on_huge_pages(const struct waste *waste)
{
	return g_strdup_printf(
		"Turn huge pages off for it, with prctl(PR_SET_THP_DISABLE, 1) in the program or "
		"in what starts it: that should save about %s. For single buffers, use "
		"madvise(MADV_NOHUGEPAGE).",
		waste->size.text);
}

static char *on_glibc_retention(const struct waste *waste)
{
	const struct ledger *ledger = waste->ledger;
	struct units_text trimmable = units_bytes(ledger->trimmable_bytes);

	/* Freeing a large block raises glibc's thresholds, unless one of them has been set. */
	if (ledger->arena_top_bytes > figure_or_zero(ledger->trimmable_bytes))
		return g_strdup_printf(
			"Start it with MALLOC_MMAP_THRESHOLD_=131072, so that large blocks go back "
			"when they are freed: that should save about %s. malloc_trim does not "
			"shrink the tops of threads' arenas, where this lies.",
			units_bytes(ledger->arena_top_bytes).text);
	if (ledger->arenas > 2 && ledger->arena_spread_bytes > ledger->retained_bytes / 2)
		return g_strdup_printf(
			"Each of %s arenas keeps free pages of its own. Start it with "
			"MALLOC_ARENA_MAX=1, so that its threads share them: that should save "
			"about %s if their bursts do not coincide, but they will share a lock. Or "
			"call malloc_trim(0) after a burst: that should return about %s.",
			units_count(ledger->arenas).text,
			units_bytes(ledger->arena_spread_bytes).text, trimmable.text);
	return g_strdup_printf("Call malloc_trim(0) after a burst: that should return about %s.",
			       figure_known(ledger->trimmable_bytes) ? trimmable.text
								     : waste->size.text);
}

static char *on_glibc(const struct waste *waste, enum finding_cause cause)
{
	switch (cause) {
	case FINDING_RETENTION:
		return on_glibc_retention(waste);
	case FINDING_FRAGMENTATION:
		return g_strdup(SEPARATE_LIFETIMES " malloc_trim cannot return these pages.");
	case FINDING_THREAD_CACHES:
		return g_strdup_printf(
			"Start it with GLIBC_TUNABLES=glibc.malloc.tcache_count=0, which makes "
			"small allocations slower: that should save about %s.",
			waste->size.text);
	default:
		return NULL;
	}
}

static char *on_redis(const struct waste *waste, enum finding_cause cause)
{
	if (cause == FINDING_RETENTION)
		return g_strdup_printf("Run MEMORY PURGE: that should return about %s. With CONFIG "
				       "SET jemalloc-bg-thread yes, Redis does it by itself.",
				       waste->size.text);
	if (cause != FINDING_FRAGMENTATION)
		return NULL;
	/* Defragmentation needs the patched jemalloc that comes with Redis's source. */
	return g_strdup(
		waste->allocator.settings_prefix[0]
			? "Run CONFIG SET activedefrag yes, and lower "
			  "active-defrag-ignore-bytes if this is under 100 MB. A purge "
			  "cannot return these pages."
			: "Restart it from its snapshot, or fail over to a replica. A purge "
			  "cannot return these pages, and this Redis has the system's "
			  "jemalloc, with which activedefrag does not work.");
}

static char *on_jemalloc(const struct waste *waste, enum finding_cause cause)
{
	const struct ledger *ledger = waste->ledger;
	/* A jemalloc that was built with a prefix ignores plain MALLOC_CONF. */
	g_autofree char *variable = g_ascii_strup(waste->allocator.settings_prefix, -1);
	const char *prefix = waste->allocator.prefix;
	bool purge_fails = figure_known(ledger->trimmable_bytes) &&
			   ledger->trimmable_bytes < ledger->retained_bytes / 2;
	char *own;

	if (cause == FINDING_RETENTION && purge_fails)
		return ledger->huge_page_bytes > 0
			       ? on_huge_pages(waste)
			       : g_strdup("jemalloc has purged these pages, yet they are resident, "
					  "as happens when memory is locked. Do without mlockall.");
	if (is_redis(waste->process) && (own = on_redis(waste, cause)))
		return own;
	switch (cause) {
	case FINDING_RETENTION:
		return g_strdup_printf(
			"Start it with %sMALLOC_CONF=background_thread:true,dirty_decay_ms:1000, "
			"so "
			"that free pages go back even while it is idle, or call "
			"%smallctl(\"arena.4096.purge\") after a burst: either should return about "
			"%s.",
			variable, prefix, waste->size.text);
	case FINDING_FRAGMENTATION:
		return g_strdup(SEPARATE_LIFETIMES " A purge cannot return these pages.");
	case FINDING_THREAD_CACHES:
		return g_strdup_printf(
			"Start it with %sMALLOC_CONF=tcache:false, or have each thread call "
			"%smallctl(\"thread.tcache.flush\") before it idles: either should save "
			"about %s. A purge does not reach these caches.",
			variable, prefix, waste->size.text);
	case FINDING_LAZY_FREE:
		if (ledger->lazy_retained_bytes <= ledger->lazy_free_bytes / 2)
			return NULL;
		return g_strdup_printf("Nothing needs doing. To have RSS fall at once, start it "
				       "with %sMALLOC_CONF=muzzy_decay_ms:0: that should save "
				       "about %s.",
				       variable, waste->size.text);
	default:
		return NULL;
	}
}

static char *on_tcmalloc(const struct waste *waste, enum finding_cause cause)
{
	if (cause != FINDING_RETENTION)
		return NULL;
	return g_strdup_printf("Start it with TCMALLOC_AGGRESSIVE_DECOMMIT=true, or call "
			       "MallocExtension_ReleaseFreeMemory() after a burst: either should "
			       "return about %s.",
			       waste->size.text);
}

static char *on_mimalloc(const struct waste *waste, enum finding_cause cause)
{
	if (cause != FINDING_RETENTION)
		return NULL;
	return g_strdup_printf("Start it with MIMALLOC_PURGE_DELAY=0 (before mimalloc 2.1, "
			       "MIMALLOC_DECOMMIT_DELAY=0), so that free pages go back at once: "
			       "that should save about %s.",
			       waste->size.text);
}

static char *on_any(const struct waste *waste, enum finding_cause cause)
{
	switch (cause) {
	case FINDING_HUGE_PAGES:
		return on_huge_pages(waste);
	case FINDING_LAZY_FREE:
		return g_strdup_printf("Nothing needs doing. To have RSS fall at once, give pages "
				       "back with MADV_DONTNEED: that should save about %s.",
				       waste->size.text);
	case FINDING_FRAGMENTATION:
		return g_strdup(SEPARATE_LIFETIMES);
	default:
		return g_strdup("See the allocator's own settings for returning free pages to the "
				"kernel.");
	}
}

/* Each gives NULL where it has nothing to add to on_any(). */
static const struct adviser {
	const char *allocator;
	char *(*advise)(const struct waste *waste, enum finding_cause cause);
} advisers[] = {
	{ "glibc", on_glibc },
	{ "jemalloc", on_jemalloc },
	{ "tcmalloc", on_tcmalloc },
	{ "mimalloc", on_mimalloc },
};

static int64_t held_bytes(const struct process *process, const struct allocator *allocator)
{
	for (guint i = 0; i < process->heaps->len; i++) {
		const struct heap *heap = &g_array_index(process->heaps, struct heap, i);

		if (g_str_equal(heap->name, allocator->name) &&
		    g_str_equal(heap->path, allocator->path))
			return figure_or_zero(heap->allocator_bytes);
	}
	return 0;
}

/* Of several copies of the ledger's allocator, the one that holds the most. */
static struct allocator allocator_of(const struct process *process)
{
	struct allocator best = { 0 };
	int64_t most = -1;

	for (guint i = 0; i < process->allocators->len; i++) {
		const struct allocator *allocator =
			&g_array_index(process->allocators, struct allocator, i);

		if (allocator->use != ALLOCATOR_IDLE &&
		    !g_strcmp0(allocator->name, process->ledger->allocator) &&
		    held_bytes(process, allocator) > most) {
			best = *allocator;
			most = held_bytes(process, allocator);
		}
	}
	return best;
}

const char *advice_allocator_name(const struct ledger *ledger)
{
	return backend_named(ledger->allocator) == &backend_other ? "its allocator"
								  : ledger->allocator;
}

char *advice_on_idle(const struct process *process, enum finding_cause cause, int64_t bytes)
{
	const struct waste waste = { process, process->ledger, units_bytes(bytes),
				     allocator_of(process) };
	char *advice = NULL;

	/* The tops of arenas go back by munmap, which a lock does not prevent. */
	if (cause == FINDING_RETENTION && process_is_locked(process) &&
	    waste.ledger->arena_top_bytes < bytes / 2)
		return g_strdup("Do without mlockall, or mlock only the buffers that need it: no "
				"trim or purge can return a locked page.");
	for (size_t i = 0; i < G_N_ELEMENTS(advisers); i++) {
		if (!g_strcmp0(advisers[i].allocator, process->ledger->allocator))
			advice = advisers[i].advise(&waste, cause);
	}
	return advice ? advice : on_any(&waste, cause);
}

const char *advice_on_growth(const struct process *process, bool peers_stall)
{
	if (g_str_equal(process->comm, "memcached") && !peers_stall)
		return "memcached takes memory for items until it reaches its -m, and then evicts. "
		       "'stats' gives that as limit_maxbytes: if there is no room for so much, "
		       "lower it with -m or 'cache_memlimit'. Connections and the hash table come "
		       "on top.";
	if (!is_redis(process))
		return NULL;
	if (peers_stall)
		return "Run CONFIG SET client-output-buffer-limit, so that Redis drops a client "
		       "that "
		       "does not read; CLIENT LIST shows it by its omem. If MEMORY STATS shows "
		       "that "
		       "it is keys instead, set maxmemory.";
	return "If keys are piling up, let them expire, or run CONFIG SET maxmemory with a "
	       "maxmemory-policy such as allkeys-lru. MEMORY STATS shows whether it is keys, "
	       "clients' buffers or lua.caches. Those are EVAL's scripts: run SCRIPT FLUSH, and "
	       "pass what varies as arguments.";
}

const char *advice_on_shim(const struct process *process)
{
	bool has_library = false;

	for (guint i = 0; process->coverage && i < process->allocators->len; i++) {
		const struct allocator_instance *instance = coverage_instance(process->coverage, i);
		const struct allocator *allocator =
			&g_array_index(process->allocators, struct allocator, i);

		has_library |= instance_is_library(instance);
		if (allocator->use != ALLOCATOR_SERVING || instance_is_library(instance) ||
		    (allocator->covered && process->segment))
			continue;
		return instance->implementation->family == FAMILY_GLIBC
			       ? "link the program with the shared libc, since the shim cannot "
				 "enter a static one"
			       : "link the program with libaccountd.a, since its allocator is "
				 "built in, where a preloaded shim cannot reach it";
	}
	if (process->plan.balance == SOURCE_SHIM && !process->plan.shim_misses_heap)
		return NULL;
	if (process->segment || process->plan.from_birth)
		return "the shim must see its allocator, and a warning says why it does not";
	return has_library ? "start the program with 'accountd run'" : NULL;
}

bool advice_offers_injection(const struct process *process)
{
	bool has_library = false;

	if (process->segment || process->plan.from_birth || process->plan.injection.refuses ||
	    (process->state != PROCESS_RUNNING && process->state != PROCESS_LEFT))
		return false;
	for (guint i = 0; process->coverage && i < process->allocators->len; i++) {
		const struct allocator_instance *instance = coverage_instance(process->coverage, i);

		if (instance_is_library(instance))
			has_library = true;
		else if (instance->serves_malloc ||
			 g_array_index(process->allocators, struct allocator, i).use ==
				 ALLOCATOR_SERVING)
			return false;
	}
	return has_library;
}
