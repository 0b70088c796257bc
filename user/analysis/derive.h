/* derive: the figures and histories that follow from a reading. For the loop's thread. */
#ifndef ACCOUNTD_DERIVE_H
#define ACCOUNTD_DERIVE_H

#include "model/process.h"

/* What it remembers of one image. A zeroed one is new. */
struct derive {
	bool started;
	bool had_balance;
	double rate_from_s;
	figure allocs;
	figure allocated_bytes;
	double growth_due_s;
	double room_ledger_s; /* the time of the last ledger that counted towards the room */
};

void derive_reading(struct derive *derive, struct process *process);

#endif
