/*
 * meter: the first step of every hit. It checks that the hit is the target's, charges its cost, and
 * wakes the collector when the probes must go.
 */
#ifndef ACCOUNTD_BPF_METER_H
#define ACCOUNTD_BPF_METER_H

#include <stdbool.h>

#include "bpf/wire.h"
#include MACHINE_HEADER

/* The few fields that are read; libbpf finds them in the running kernel's own layout. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct xol_area {
	unsigned long vaddr;
};

struct uprobes_state {
	struct xol_area *xol_area;
};

struct mm_struct {
	struct uprobes_state uprobes_state;
};

struct task_struct {
	struct mm_struct *mm;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	__u64 self_exec_id;
	struct thread_struct thread;
};
#pragma clang attribute pop

enum { MAX_PID_NAMESPACE_LEVEL = 32, MILLION = 1000000 };

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} alarms SEC(".maps");

/* Atomic, because threads hit probes at once; no order between counters is implied. */
static __always_inline void count(__u64 *counter, __u64 amount)
{
	__sync_fetch_and_add(counter, amount);
}

static __always_inline struct task_struct *current_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

/* The record carries nothing, and if the ring is full the collector has been woken already. */
static __always_inline void raise_alarm(void)
{
	__u64 nothing = 0;

	bpf_ringbuf_output(&alarms, &nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP);
}

/* An id as the collector knows it, or 0. The collector need not be in the host's namespace. */
static __always_inline __u32 collectors_id(const struct wire_meter *meter, struct pid *pid)
{
	unsigned int deepest = BPF_CORE_READ(pid, level);
	const char *numbers = (const char *)pid + bpf_core_field_offset(pid->numbers);

	for (unsigned int level = 0; level <= MAX_PID_NAMESPACE_LEVEL && level <= deepest;
	     level++) {
		const struct upid *number =
			(const void *)(numbers + level * bpf_core_type_size(struct upid));

		if (BPF_CORE_READ(number, ns, ns.inum) == meter->pid_namespace)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

static __always_inline bool is_target(struct wire_meter *meter)
{
	__u32 host_pid = bpf_get_current_pid_tgid() >> 32;
	struct task_struct *task = current_task();

	if (!meter->host_pid &&
	    collectors_id(meter, BPF_CORE_READ(task, group_leader, thread_pid)) == meter->pid)
		meter->host_pid = host_pid;
	return meter->host_pid == host_pid;
}

/*
 * A leaky bucket. Threads update it without a lock, and a lost update forgets one hit, so a very
 * busy target exceeds its budget a little before the alarm is raised.
 */
static __always_inline void meter_charge(struct wire_meter *meter, __u64 cost_ns)
{
	__u64 paid_at_ns = meter->paid_at_ns;
	/* A debt that is never paid off needs no clock. */
	__u64 now_ns = meter->budget_ppm ? bpf_ktime_get_ns() : 0;
	__u64 elapsed_ns = now_ns > paid_at_ns ? now_ns - paid_at_ns : 0;
	__u64 paid_ns = elapsed_ns / MILLION * meter->budget_ppm +
			elapsed_ns % MILLION * meter->budget_ppm / MILLION;
	__u64 debt_ns = meter->debt_ns;

	debt_ns = (debt_ns > paid_ns ? debt_ns - paid_ns : 0) + cost_ns;
	meter->debt_ns = debt_ns;
	meter->paid_at_ns = now_ns;
	count(&meter->spent_ns, cost_ns);
	if (debt_ns > meter->max_debt_ns && !meter->overdrawn) {
		meter->overdrawn = 1;
		raise_alarm();
	}
}

/* Charges a hit, and returns whether it counts. */
static __always_inline bool meter_accept(struct wire_meter *meter, union wire_probe probe)
{
	__u64 cost_ns = probe.flags & WIRE_STEPPED ? meter->stepped_hit_ns : meter->hit_ns;

	if (!is_target(meter))
		return false;
	if (!meter->armed) {
		count(&meter->unarmed_ns, cost_ns);
		return false;
	}
	meter_charge(meter, cost_ns);
	return true;
}

static __always_inline void meter_count_call(struct wire_meter *meter, union wire_probe probe)
{
	count(&meter->calls[probe.allocator % WIRE_MAX_ALLOCATORS], 1);
}

#endif
