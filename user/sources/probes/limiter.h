/*
 * guard: the collector's side of a meter (bpf/meter.h). One thread arms it and waits for its alarm;
 * any thread may wake that one.
 */
#ifndef ACCOUNTD_SOURCES_PROBES_LIMITER_H
#define ACCOUNTD_SOURCES_PROBES_LIMITER_H

#include <bpf/libbpf.h>
#include <sys/types.h>

#include "bpf/wire.h"

struct hit_costs {
	double emulated_s;
	double stepped_s;
};

/* The debt is the cost of the hits less a share of the time since. Either may be INFINITY. */
struct allowance {
	double share;
	double max_debt_s;
};

struct guard;

int guard_open(struct wire_meter *meter, const struct bpf_map *alarms, struct guard **guard);
void guard_close(struct guard *guard); /* NULL is fine */

/* Starts the meter from zero, before any probe is in. */
void guard_prepare(struct guard *guard, pid_t pid, struct hit_costs costs,
		   struct allowance allowance);

/* Hits count only while it is armed. */
void guard_arm(struct guard *guard);
void guard_disarm(struct guard *guard);

/* Returns at an alarm, at guard_wake(), after the timeout, or once the pidfd (or -1) has ended. */
void guard_wait(struct guard *guard, int pidfd, double timeout_s);
void guard_wake(struct guard *guard);

/*
 * While probes are in, the calling thread goes ahead of the busy threads that they slow, given
 * CAP_SYS_NICE. It does little but wait.
 */
void guard_set_urgent(bool urgent);

#endif
