/*
 * limiter: the collector's side of a meter (bpf/meter.h). One thread arms it and waits for its
 * alarm; any thread may wake that one.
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

struct limiter;

int limiter_open(struct wire_meter *meter, const struct bpf_map *alarms, struct limiter **limiter);
void limiter_close(struct limiter *limiter); /* NULL is fine */

/* Starts the meter from zero, before any probe is in. */
void limiter_prepare(struct limiter *limiter, pid_t pid, struct hit_costs costs,
		     struct allowance allowance);

/* Hits count only while it is armed. */
void limiter_arm(struct limiter *limiter);
void limiter_disarm(struct limiter *limiter);

/* Returns at an alarm, at limiter_wake(), after the timeout, or once the pidfd (or -1) has ended.
 */
void limiter_wait(struct limiter *limiter, int pidfd, double timeout_s);
void limiter_wake(struct limiter *limiter);

/*
 * While probes are in, the calling thread goes ahead of the busy threads that they slow, given
 * CAP_SYS_NICE. It does little but wait.
 */
void limiter_set_urgent(bool urgent);

#endif
