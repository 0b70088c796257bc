/* validity: whether a tracer's counts can be believed. Pure functions. */
#ifndef ACCOUNTD_SOURCES_PROBES_VALIDITY_H
#define ACCOUNTD_SOURCES_PROBES_VALIDITY_H

#include "bpf/wire.h"

#define REMEDY_USE_THE_SHIM "start it under 'accountd run', or with the shim preloaded or linked"

/* Why the counts are wrong for good, and the remedy, as a clause to g_free(); or NULL. */
char *validity_fault(const struct wire_totals *totals, unsigned max_blocks);

/* Likewise, why they mean nothing for now. */
char *validity_suspicion(const struct wire_totals *totals);

#endif
