#include "analysis/runtime_upkeep.h"

#include "analysis/interpreters.h"
#include "analysis/phrases.h"

/* What a just-in-time compiler and a collector's threads take as they warm up. */
enum { WARM_UP_BYTES = 12 * MIB };

/* After a watch of this length, an interpreter's collections are taken to show as teeth. */
static const double COLLECTED_WITHIN_S = 600;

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

/* How far its memory can rise with nothing wrong; 0 for most programs. */
static int64_t allowance_bytes(const struct process *process)
{
	const struct interpreter_traits *interpreter = interpreter_of(process, NULL);

	if (g_str_equal(process->runtime.name, "jvm") || g_str_equal(process->runtime.name, "node"))
		return WARM_UP_BYTES;
	if (!interpreter || series_span_s(&process->rss_history) > COLLECTED_WITHIN_S)
		return 0;
	return MAX(interpreter->garbage_bytes,
		   (int64_t)(interpreter->garbage_share *
			     (double)figure_or_zero(process->now.rss_anon_bytes)));
}

bool runtime_warms_up_at(const struct process *process, const struct site *site)
{
	return allowance_bytes(process) &&
	       (site_is_runtimes(site) || interpreter_of(process, site));
}

/* Whether a call site grows that lies outside the runtime's own code. */
static bool has_foreign_leak(const struct process *process)
{
	const struct site *site = sites_leaking(process->sites);

	return site && site->frames->len && site_never_frees(site) &&
	       site->growth_bytes >= 2 * MIB && !runtime_warms_up_at(process, site);
}

static bool may_have_growing_region(const struct ledger *ledger)
{
	for (guint i = 0; i < ledger->regions->len; i++) {
		const struct ledger_region *region =
			&g_array_index(ledger->regions, struct ledger_region, i);

		if (region->kind == LEDGER_RUNTIME && region->growth_bytes_per_s != 0)
			return true;
	}
	return false;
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

	/* A heap that is given more room in a lump or two has no trend. */
	if (parts[PART_RUNTIME].bytes && !may_have_growing_region(process->ledger))
		parts[PART_RUNTIME] = none;
	if (parts[PART_SHARED].bytes && runtime_shared_heap(process->ledger)) {
		parts[PART_RUNTIME] = parts[PART_SHARED];
		parts[PART_SHARED] = none;
	}
	if (parts[tables].bytes_per_s < COLLECTOR_TABLES_SHARE * parts[PART_RUNTIME].bytes_per_s)
		parts[tables] = none;

	int64_t allowance = allowance_bytes(process);

	if (!allowance)
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(warming); i++) {
		if (parts[warming[i]].bytes < allowance)
			parts[warming[i]] = none;
	}
	if (evidence->heap.bytes < allowance && !has_foreign_leak(process))
		evidence->heap = none;
}
