/*
 * unreserved: keeps a process's profile from when its balance was furthest above its pools, and
 * names the stacks in it that no pool covers. For the loop's thread.
 */
#ifndef ACCOUNTD_GATE_UNRESERVED_H
#define ACCOUNTD_GATE_UNRESERVED_H

#include "base/periodic.h"
#include "gate/checks.h"
#include "gate/inventory.h"
#include "gate/result.h"
#include "model/process.h"

/* All zero is a new one. */
struct unreserved_peak {
	int64_t bytes, reserved_bytes;
	double time_s;
	struct profile *nearest; /* in time; or NULL */

	struct periodic profiles;
	double started_s;
	GQueue recent; /* struct profile, since a --pool command tells of a peak afterwards */
};

/* Takes in a reading. It profiles only while the limit may be passed. */
void unreserved_read(struct unreserved_peak *peak, const struct process *process,
		     int64_t limit_bytes);
void unreserved_clear(struct unreserved_peak *peak);

/* Explains a finding of so many bytes, given the process's last inventory. */
void unreserved_blame(struct gate_finding *finding, const struct unreserved_peak *peak,
		      int64_t bytes, const struct inventory *last, const struct checks *checks);

#endif
