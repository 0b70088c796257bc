/* validity: checks that the tracer's counts are consistent with having seen every call. Pure. */
#ifndef ACCOUNTD_SOURCES_PROBES_VALIDITY_H
#define ACCOUNTD_SOURCES_PROBES_VALIDITY_H

#include "bpf/wire.h"

/* tracer_read() replaces it for a process that --inject would not help. */
#define REMEDY_USE_THE_SHIM "add --inject to 'accountd --pid', or start it under 'accountd run'"

/* Why the counts are permanently wrong, and the remedy, as a clause to g_free(); or NULL. */
char *validity_fault(const struct wire_totals *totals, unsigned max_blocks);

/* The same for a reason that may pass, so that the probes stay attached. */
char *validity_suspicion(const struct wire_totals *totals);

#endif
