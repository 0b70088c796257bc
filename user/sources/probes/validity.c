#include "sources/probes/validity.h"

#include <glib.h>

#include "base/units.h"

enum {
	/* A few may come from allocations that were under way as the probes were attached. */
	MAX_REPEATED_FREES = 16,
	MAX_FREES_WITHOUT_ALLOCS = 100,
};

char *validity_fault(const struct wire_totals *totals, unsigned max_blocks)
{
	if (totals->execs)
		return g_strdup("the process has replaced its program");
	if (totals->lost_blocks)
		return g_strdup_printf("the map of %s live blocks is full: raise "
				       "ACCOUNTD_PROBE_BLOCKS, or " REMEDY_USE_THE_SHIM,
				       units_count(max_blocks).text);
	if (totals->lost_calls)
		return g_strdup("the result of an allocation was lost, as it left by a path that "
				"no probe is on: " REMEDY_USE_THE_SHIM);
	if (totals->missed_frees)
		return g_strdup(
			"a live block's address was allocated again, so some frees are inlined or "
			"done in bulk where no probe sees them: " REMEDY_USE_THE_SHIM);
	if (totals->repeated_frees > MAX_REPEATED_FREES)
		return g_strdup_printf("%s frees of blocks that were never seen allocated, often "
				       "at one address, show that allocation is inlined where no "
				       "probe sees it: " REMEDY_USE_THE_SHIM,
				       units_count(totals->unknown_frees).text);
	return NULL;
}

char *validity_suspicion(const struct wire_totals *totals)
{
	if (totals->allocs || totals->frees <= MAX_FREES_WITHOUT_ALLOCS)
		return NULL;
	return g_strdup_printf("the probes saw %s frees and no allocation, which may be inlined "
			       "where no probe sees it: " REMEDY_USE_THE_SHIM,
			       units_count(totals->frees).text);
}
