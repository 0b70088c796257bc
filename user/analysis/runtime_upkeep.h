/* runtime_upkeep: the growth that a healthy runtime causes by itself, which is no finding. */
#ifndef ACCOUNTD_ANALYSIS_RUNTIME_UPKEEP_H
#define ACCOUNTD_ANALYSIS_RUNTIME_UPKEEP_H

#include "analysis/evidence.h"

/* Takes that growth out of the evidence. A steady verdict still tells of it, as drift. */
void runtime_discount_upkeep(struct evidence *evidence);

/* The entry of ledger->files that is the Java heap, as ZGC has it; or NULL. */
const struct ledger_region *runtime_shared_heap(const struct ledger *ledger);

/* Whether the site is in a runtime's own code, which keeps what it takes as it warms up. */
bool runtime_warms_up_at(const struct process *process, const struct site *site);

#endif
