#include "analysis/runtime_upkeep.h"

#include <string.h>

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

/* Whether a call site grows that lies outside the runtime's own code. */
static bool has_foreign_leak(const struct process *process)
{
	const struct site *site = sites_leaking(process->sites);
	const char *module =
		site && site->frames->len
			? g_array_index(site->frames, struct frame, site_caller(site)).module
			: NULL;

	return module && site_never_frees(site) && site->growth_bytes >= 2 * MIB &&
	       !strstr(module, "/libjvm.so") && !strstr(module, "/libnode.so") &&
	       !g_str_has_suffix(module, "/node");
}

void runtime_discount_upkeep(struct evidence *evidence)
{
	static const enum part warming[] = { PART_LIVE,	  PART_PINNED,	PART_RETAINED, PART_CACHED,
					     PART_MAPPED, PART_RUNTIME, PART_UNSPLIT };
	static const struct growth none = { .state = GROWTH_NONE };
	const struct process *process = evidence->process;
	struct growth *parts = evidence->parts;

	if (parts[PART_SHARED].bytes && runtime_shared_heap(process->ledger)) {
		parts[PART_RUNTIME] = parts[PART_SHARED];
		parts[PART_SHARED] = none;
	}
	if (parts[PART_MAPPED].bytes_per_s <
	    COLLECTOR_TABLES_SHARE * parts[PART_RUNTIME].bytes_per_s)
		parts[PART_MAPPED] = none;
	if (!g_str_equal(process->runtime.name, "jvm") &&
	    !g_str_equal(process->runtime.name, "node"))
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(warming); i++) {
		if (parts[warming[i]].bytes < WARM_UP_BYTES)
			parts[warming[i]] = none;
	}
	if (evidence->heap.bytes < WARM_UP_BYTES && !has_foreign_leak(process))
		evidence->heap = none;
}
