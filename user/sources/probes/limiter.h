/*
 * limiter: the overhead limiter. The BPF programs charge each hit to a meter (bpf/meter.h), which
 * raises an alarm when the probes have cost too much. One thread arms the meter and waits for the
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

/*
 * A leaky bucket: each hit adds its cost to a debt, each second takes share seconds off it, and
 * the alarm is raised when it passes max_debt_s. Either may be INFINITY.
 */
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

/* Gives the calling thread real-time priority, if permitted, so that it detaches on time. */
void limiter_set_urgent(bool urgent);

#endif
