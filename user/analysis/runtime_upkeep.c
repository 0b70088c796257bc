#include "analysis/runtime_upkeep.h"

#include "analysis/phrases.h"

/* What a just-in-time compiler and a collector's threads take as they warm up. */
enum { WARM_UP_BYTES = 12 * MIB };

/* Card tables and mark bitmaps grow in step with a heap, by at most this share of it. */
static const double COLLECTOR_TABLES_SHARE = 0.15;

const struct ledger_region *runtime_shared_heap(const struct ledger *ledger)
{
	for (guint i = 0; ledger && i < ledger->files->len; i++) {
		const struct ledger_region *file =
			&g_array_index(ledger->files, struct ledger_region, i);

		if (g_str_has_prefix(file->name, LEDGER_ZGC_FILE))
			return file;
	}
	return NULL;
}

static bool warms_up(const struct process *process)
{
	return g_str_equal(process->runtime.name, "jvm") ||
	       g_str_equal(process->runtime.name, "node");
}

bool runtime_warms_up_at(const struct process *process, const struct site *site)
{
	return warms_up(process) && site_is_runtimes(site);
}

/* Whether a call site grows that lies outside the runtime's own code. */
static bool has_foreign_leak(const struct process *process)
{
	const struct site *site = sites_leaking(process->sites);

	return site && site->frames->len && site_never_frees(site) &&
	       site->growth_bytes >= 2 * MIB && !site_is_runtimes(site);
}

void runtime_discount_upkeep(struct evidence *evidence)
{
	static const enum part warming[] = { PART_LIVE,	  PART_PINNED,	PART_RETAINED, PART_CACHED,
					     PART_MAPPED, PART_RUNTIME, PART_UNSPLIT };
	static const struct growth none = { .state = GROWTH_NONE };
	const struct process *process = evidence->process;
	struct growth *parts = evidence->parts;
	/* A Go program seldom has a malloc heap, and its other mappings are then not split. */
	enum part tables = g_str_equal(process->runtime.name, "go") && !parts[PART_MAPPED].bytes
				   ? PART_UNSPLIT
				   : PART_MAPPED;

	if (parts[PART_SHARED].bytes && runtime_shared_heap(process->ledger)) {
		parts[PART_RUNTIME] = parts[PART_SHARED];
		parts[PART_SHARED] = none;
	}
	if (parts[tables].bytes_per_s < COLLECTOR_TABLES_SHARE * parts[PART_RUNTIME].bytes_per_s)
		parts[tables] = none;
	if (!warms_up(process))
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(warming); i++) {
		if (parts[warming[i]].bytes < WARM_UP_BYTES)
			parts[warming[i]] = none;
	}
	if (evidence->heap.bytes < WARM_UP_BYTES && !has_foreign_leak(process))
		evidence->heap = none;
}
