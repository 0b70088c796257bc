/*
 * window: compares, thread by thread, the calls that reach an allocator with those that the shim
 * says it forwarded.
 *
 * The shim counts a call just before it makes it. So between two hits of one thread its counter
 * must rise by exactly one, whatever other threads do and wherever the window begins and ends.
 * A thread's first hit is checked against the count that the collector read while it slept.
 */
#include "bpf/meter.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct wire_window window;

/* A thread's last call that was not made by the allocator itself. */
struct last_call {
	__u64 window;
	__u64 forwarded; /* the shim's counter */
	__u64 stack;
	__u64 return_address;
	__u64 cookie;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, WIRE_MAX_THREADS);
	__type(key, __u32);
	__type(value, struct last_call);
} last_calls SEC(".maps");

/* Whether one entry point reached another: realloc(NULL, n) jumps to malloc. */
static __always_inline bool is_nested(const struct last_call *call, const struct last_call *last)
{
	for (int i = 0; i < WIRE_MAX_RANGES; i++) {
		const struct wire_range *code = &window.inner_code[i];

		if (call->return_address >= code->start && call->return_address < code->end)
			return true;
	}
	/* A return probe on this file, even for another process, replaces the return address. */
	struct task_struct *task = current_task();
	__u64 trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);

	if (trampoline && call->return_address == trampoline)
		return true;
	return call->stack == last->stack && call->return_address == last->return_address &&
	       call->cookie != last->cookie;
}

static __always_inline void note_bypass(__u64 return_address)
{
	count(&window.comparison.bypassed, 1);
	for (int i = 0; i < WIRE_MAX_CALLERS; i++) {
		struct wire_caller *caller = &window.comparison.callers[i];
		/* Atomic, so that two callers never claim one slot. */
		__u64 owner =
			__sync_val_compare_and_swap(&caller->return_address, 0, return_address);

		if (!owner || owner == return_address) {
			count(&caller->calls, 1);
			return;
		}
	}
}

/* The top bit of a thread's counter only says that it is in light mode. */
#define COUNT_MASK (~0ULL >> 1)

/* A count that any later forwarded call of this thread must exceed. */
static __always_inline __u64 starting_count(__u64 counter_address)
{
	struct task_struct *task = current_task();

	for (int i = 0; i < WIRE_MAX_SLEEPERS; i++) {
		const struct wire_sleeper *sleeper = &window.sleepers[i];

		if (sleeper->counter_address != counter_address)
			continue;
		/* A new thread may have taken over the memory of one that ended. */
		return sleeper->thread ==
				       collectors_id(&window.meter, BPF_CORE_READ(task, thread_pid))
			       ? sleeper->forwarded & COUNT_MASK
			       : 0;
	}
	return 0;
}

static __always_inline void compare(const struct last_call *call, struct last_call *last)
{
	if (call->forwarded > last->forwarded) {
		count(&window.comparison.matched, 1);
		if (call->forwarded - last->forwarded > 1)
			count(&window.comparison.unseen, call->forwarded - last->forwarded - 1);
	} else if (call->forwarded == last->forwarded) {
		if (is_nested(call, last))
			return;
		note_bypass(call->return_address);
	}
	/* A counter that fell belongs to a new thread with an old id. */
	*last = *call;
}

SEC("uprobe")
int on_call(struct pt_regs *regs)
{
	union wire_probe probe = { .cookie = bpf_get_attach_cookie(regs) };
	__u32 thread = bpf_get_current_pid_tgid();

	if (!meter_accept(&window.meter, probe))
		return 0;
	meter_count_call(&window.meter, probe);
	if (!window.compared)
		return 0;

	struct last_call call = { .window = window.number,
				  .stack = machine_stack(regs),
				  .return_address = machine_return_address(regs),
				  .cookie = probe.cookie };
	__u64 counter = machine_thread_pointer(&current_task()->thread) + window.calls_tls_offset;

	if (bpf_probe_read_user(&call.forwarded, sizeof(call.forwarded), (const void *)counter)) {
		count(&window.comparison.unreadable, 1);
		bpf_map_delete_elem(&last_calls, &thread);
		return 0;
	}
	call.forwarded &= COUNT_MASK;

	struct last_call *last = bpf_map_lookup_elem(&last_calls, &thread);
	bool compared = window.compared >> probe.allocator & 1;
	bool is_first = !last || last->window != call.window;

	/* A higher count proves nothing, since calls may have been made before the window. */
	if (is_first && compared && !is_nested(&call, &(struct last_call){ 0 }) &&
	    call.forwarded == starting_count(counter))
		note_bypass(call.return_address);
	if (!last)
		bpf_map_update_elem(&last_calls, &thread, &call, BPF_ANY);
	else if (!is_first && compared)
		compare(&call, last);
	else
		*last = call;
	return 0;
}
