/*
 * tracer: the net requested bytes of a process with no shim, from the arguments and results of its
 * allocator calls. It also sends the collector the stacks of a sample of the blocks. A second copy
 * of this object runs only on_mapping(), for the calls that map memory and create threads.
 *
 * A block leaves the map before the allocator may reuse its address, and enters it after the
 * allocator has returned it, so two threads never hold one key.
 */
#include "bpf/events.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum {
	FREED_SLOTS = 1024,
	FORK_COST_NS = 1000000, /* the copy of the breakpoints, and the work of clearing them */
	LEAST_PAGE_BYTES = 4096,
	SAMPLES_PER_BALANCE = 4096,
};

struct wire_tracer tracer;

/* Some addresses whose last event was a free, by hash. */
__u64 freed[FREED_SLOTS];

struct block {
	__s64 bytes;  /* requested; negative if the block is unknown */
	__u64 sample; /* 0 unless its stack was sent */
};

/* A call that has not returned. */
struct call {
	__u64 stack; /* at its entry; 0 if there is no call */
	union wire_probe probe;
	__u64 block;
	__u64 bytes;
	__u64 extra_bytes;
	struct block old; /* the one that a resize was given */
};

struct traced_thread {
	struct call plain;    /* calls made before it returns are internal to the allocator */
	struct call throwing; /* may never return, and may run the program's new_handler */
	__u64 throwing_return_address;
	__u64 throwing_has_called; /* it called another entry point, as throwing does */
	__u64 last_allocated;
	__u64 last_freed;
	union wire_probe last_free;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, WIRE_MAX_THREADS);
	__type(key, __u32);
	__type(value, struct traced_thread);
} threads SEC(".maps");

/* By address. The collector sets its size. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, __u64);
	__type(value, struct block);
} blocks SEC(".maps");

/* A call that maps memory or creates a thread, and has not returned. */
struct pending_mapping {
	__u64 effect;
	__u64 time_ns;
	__u64 address;
	__u64 bytes;
	__u64 new_bytes;
	__u64 is_libcs;
};

/* By the stack pointer, which is the same at the call's entry and at its return instruction. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, WIRE_MAX_THREADS);
	__type(key, __u64);
	__type(value, struct pending_mapping);
} pending_mappings SEC(".maps");

/* Counts something after which the balance cannot be trusted. */
static __always_inline void count_fault(__u64 *counter)
{
	count(counter, 1);
	raise_alarm();
}

static __always_inline __u64 *freed_slot(__u64 block)
{
	return &freed[(block * 0x9e3779b97f4a7c15ULL >> 32) % FREED_SLOTS];
}

static __always_inline void move_balance(__s64 bytes)
{
	/* Atomic, so that each sum is one that the balance really had. */
	__s64 balance = __sync_fetch_and_add(&tracer.totals.balance_bytes, bytes) + bytes;

	for (int attempt = 0; attempt < 8; attempt++) {
		__s64 peak = tracer.totals.peak_bytes;

		if (balance <= peak ||
		    __sync_val_compare_and_swap(&tracer.totals.peak_bytes, peak, balance) == peak)
			return;
	}
}

static __always_inline void put_block(__u64 block, struct block value)
{
	__u64 *slot = freed_slot(block);

	if (*slot == block)
		*slot = 0;
	if (bpf_map_lookup_elem(&blocks, &block))
		count_fault(&tracer.totals.missed_frees);
	else if (bpf_map_update_elem(&blocks, &block, &value, BPF_NOEXIST))
		count_fault(&tracer.totals.lost_blocks);
}

static __always_inline struct block take_block(__u64 block)
{
	const struct block *found = bpf_map_lookup_elem(&blocks, &block);

	if (!found)
		return (struct block){ .bytes = -1 };

	struct block value = *found;

	bpf_map_delete_elem(&blocks, &block);
	return value;
}

/* Returns how many bytes leave the balance. */
static __always_inline __s64 count_free(__u64 block, struct block value)
{
	__u64 *slot = freed_slot(block);

	count(&tracer.totals.frees, 1);
	if (value.sample)
		events_send_end(&tracer, &(struct wire_event){ .effect = WIRE_FREE,
							       .sample = value.sample });
	if (value.bytes >= 0)
		return value.bytes;
	count(&tracer.totals.unknown_frees, 1);
	if (*slot == block)
		count(&tracer.totals.repeated_frees, 1);
	*slot = block;
	return 0;
}

/*
 * Returns the number of the block's sample, or 0. Each sample brings the chance that it had, so the
 * rate may change at any time without a bias. It halves with each sixteenth of the ring that the
 * collector has yet to read, and falls as the balance grows, which bounds the samples that are
 * live.
 */
static __always_inline __u64 sample_block(__u64 block, __u64 bytes, const struct pt_regs *regs,
					  bool has_returned)
{
	if (!tracer.stacks.register_bytes)
		return 0;

	__s64 balance = tracer.totals.balance_bytes;
	__u64 mean = balance > 0 ? (__u64)balance / SAMPLES_PER_BALANCE : 0;
	__u64 least = (__u64)WIRE_LEAST_SAMPLE_BYTES << events_sixteenths();
	struct wire_event event = { WIRE_ALLOC, .address = block, .bytes = bytes,
				    .mean_bytes = mean > least ? mean : least };

	if (bpf_get_prandom_u32() % event.mean_bytes >= bytes)
		return 0;
	event.sample = __sync_fetch_and_add(&tracer.stacks.samples, 1) + 1;
	return events_send_stack(&tracer, &event, regs, has_returned) ? event.sample : 0;
}

static __always_inline void count_alloc(struct traced_thread *thread, __u64 block, __u64 bytes,
					__u64 sample)
{
	put_block(block, (struct block){ bytes, sample });
	count(&tracer.totals.allocs, 1);
	count(&tracer.totals.allocated_bytes, bytes);
	thread->last_allocated = block;
	thread->last_freed = 0;
}

static __always_inline __u64 argument(const struct pt_regs *regs, __u8 offset, __u64 otherwise)
{
	__u64 value = otherwise;

	if (offset != WIRE_NO_ARGUMENT)
		bpf_probe_read_kernel(&value, sizeof(value), (const char *)regs + offset);
	return value;
}

static __always_inline void enter_free(struct traced_thread *thread, union wire_probe probe,
				       __u64 block)
{
	if (!block)
		return;

	struct block value = take_block(block);

	/* A free has no return probe, so a nested one (delete to free) is known by its block. */
	if (value.bytes < 0 && block == thread->last_freed &&
	    probe.cookie != thread->last_free.cookie)
		return;
	move_balance(-count_free(block, value));
	thread->last_freed = block;
	thread->last_free = probe;
}

static __always_inline void enter_alloc(struct traced_thread *thread, union wire_probe probe,
					const struct pt_regs *regs)
{
	struct call *call = probe.flags & WIRE_THROWS ? &thread->throwing : &thread->plain;
	__u64 size = argument(regs, probe.size, 0);
	__u64 number = argument(regs, probe.count, 1);

	call->stack = machine_stack(regs);
	call->probe = probe;
	call->block = argument(regs, probe.block, 0);
	call->bytes = probe.effect == WIRE_RESIZE ? size : size * number;
	call->extra_bytes = number;
	call->old = (struct block){ .bytes = -1 };
	/* A product that wraps to zero fails, and must not pass for realloc(block, 0). */
	if (!call->bytes && size && number)
		call->bytes = ~0ULL;
	if (call->block && probe.effect != WIRE_ALLOC_INTO)
		call->old = take_block(call->block);
	thread->last_allocated = 0;
	thread->throwing_has_called = call == &thread->plain;
	if (call == &thread->throwing)
		thread->throwing_return_address = machine_return_address(regs);
}

/* Returns the block that the call gave, or 0 if it failed. */
static __always_inline __u64 resulting_block(struct call *call, __u64 result)
{
	__u64 block = 0;

	if (call->probe.effect == WIRE_RESIZE) {
		if (result < call->bytes)
			return 0;
		call->bytes += result - call->bytes < call->extra_bytes ? result - call->bytes
									: call->extra_bytes;
		return call->block;
	}
	if (call->probe.effect != WIRE_ALLOC_INTO)
		return result;
	if ((int)result == 0 && bpf_probe_read_user(&block, sizeof(block), (void *)call->block))
		count_fault(&tracer.totals.lost_calls);
	return block;
}

static __always_inline void leave(struct traced_thread *thread, struct call *call,
				  const struct pt_regs *regs, bool has_returned)
{
	__u64 block = resulting_block(call, machine_result(regs));
	bool resizes = call->block && call->probe.effect != WIRE_ALLOC_INTO;
	bool frees =
		resizes && (block || !call->bytes || call->probe.effect == WIRE_REALLOC_OR_FREE);
	__s64 change = 0;

	call->stack = 0;
	/* An operator new that called malloc has been counted there. */
	if (block && block == thread->last_allocated)
		return;
	if (frees)
		change -= count_free(call->block, call->old);
	else if (call->old.bytes >= 0)
		put_block(call->block, call->old);
	if (block) {
		count_alloc(thread, block, call->bytes,
			    sample_block(block, call->bytes, regs, has_returned));
		change += call->bytes;
	} else if (call->bytes && call->probe.effect != WIRE_RESIZE) {
		count(&tracer.totals.failed_calls, 1);
	}
	move_balance(change);
}

/* Whether a new call is nested in a pending one: it is deeper in the stack, or a tail call. */
static __always_inline bool encloses(const struct call *call, __u64 stack, union wire_probe probe)
{
	return stack < call->stack || (stack == call->stack && probe.cookie != call->probe.cookie);
}

/* Forgets calls that ended without a hit. That loses a result, unless the call threw. */
static __always_inline void drop_ended_calls(struct traced_thread *thread, __u64 stack,
					     union wire_probe probe)
{
	if (thread->plain.stack) {
		thread->plain.stack = 0;
		count_fault(&tracer.totals.lost_calls);
	}
	if (thread->throwing.stack &&
	    (!encloses(&thread->throwing, stack, probe) ||
	     machine_frame_is_gone(thread->throwing.stack, thread->throwing_return_address))) {
		thread->throwing.stack = 0;
		if (!thread->throwing_has_called)
			count_fault(&tracer.totals.lost_calls);
	}
}

/* Charges a hit, and returns whether it counts. */
static __always_inline bool accept_hit(union wire_probe probe)
{
	if (!meter_accept(&tracer.meter, probe))
		return false;

	struct task_struct *task = current_task();
	__u64 image = BPF_CORE_READ(task, self_exec_id) + 1;

	/* Probes outlive an exec, and blocks do not. */
	if (!tracer.image)
		tracer.image = image;
	if (tracer.image != image) {
		count_fault(&tracer.totals.execs);
		return false;
	}
	if (probe.effect != WIRE_FORK)
		return true;
	meter_charge(&tracer.meter, FORK_COST_NS);
	count(&tracer.meter.forks, 1);
	raise_alarm();
	return false;
}

/* Returns the calling thread's state, or NULL if the hit does not count. */
static __always_inline struct traced_thread *thread_of_hit(union wire_probe probe)
{
	if (!accept_hit(probe))
		return NULL;

	__u32 id = bpf_get_current_pid_tgid();
	struct traced_thread *thread = bpf_map_lookup_elem(&threads, &id);

	if (!thread) {
		struct traced_thread fresh = { 0 };

		bpf_map_update_elem(&threads, &id, &fresh, BPF_NOEXIST);
		thread = bpf_map_lookup_elem(&threads, &id);
	}
	if (!thread)
		count_fault(&tracer.totals.lost_calls);
	return thread;
}

SEC("uprobe")
int on_instruction(struct pt_regs *regs)
{
	union wire_probe probe = { .cookie = bpf_get_attach_cookie(regs) };
	struct traced_thread *thread = thread_of_hit(probe);
	__u64 stack = machine_stack(regs);

	if (!thread)
		return 0;
	if (probe.effect == WIRE_RETURN) {
		/* A new that jumped to malloc shares its return, and is counted there. */
		if (thread->throwing.stack == stack && thread->plain.stack == stack)
			thread->throwing.stack = 0;
		else if (thread->throwing.stack == stack)
			leave(thread, &thread->throwing, regs, false);
		return 0;
	}
	if (encloses(&thread->plain, stack, probe))
		return 0;
	drop_ended_calls(thread, stack, probe);
	meter_count_call(&tracer.meter, probe);
	if (probe.effect == WIRE_FREE)
		enter_free(thread, probe, argument(regs, probe.block, 0));
	else
		enter_alloc(thread, probe, regs);
	return 0;
}

SEC("uretprobe")
int on_return(struct pt_regs *regs)
{
	struct traced_thread *thread = thread_of_hit((union wire_probe){ 0 });

	if (thread && thread->plain.stack == machine_stack(regs) - MACHINE_RETURN_POP_BYTES)
		leave(thread, &thread->plain, regs, true);
	return 0;
}

static __always_inline void send_unmap(__u64 address, __u64 bytes, __u64 time_ns)
{
	if (bytes)
		events_send_end(&tracer, &(struct wire_event){ WIRE_UNMAP, time_ns, address,
							       .bytes = bytes });
}

static __always_inline void leave_mapping(const struct pending_mapping *call,
					  const struct pt_regs *regs)
{
	struct wire_event event = { WIRE_MAP, .address = machine_result(regs),
				    .bytes = call->effect == WIRE_REMAP ? call->new_bytes
									: call->bytes };

	if (call->effect == WIRE_THREAD) {
		event.effect = WIRE_THREAD;
		if ((int)event.address != 0 ||
		    bpf_probe_read_user(&event.address, sizeof(event.address),
					(void *)call->address))
			return;
	} else if (event.address == ~0ULL) {
		return;
	}
	if (call->effect == WIRE_REMAP)
		send_unmap(call->address, call->bytes, call->time_ns);
	/* Whatever was known to be at these addresses is there no longer. */
	if (call->is_libcs || !events_send_stack(&tracer, &event, regs, false))
		send_unmap(event.address, event.bytes, bpf_ktime_get_ns());
}

/* The results are read at the return instructions, so no return address is ever replaced. */
SEC("uprobe")
int on_mapping(struct pt_regs *regs)
{
	union wire_probe probe = { .cookie = bpf_get_attach_cookie(regs) };
	__u64 stack = machine_stack(regs);

	if (!accept_hit(probe))
		return 0;
	if (probe.effect == WIRE_RETURN) {
		const struct pending_mapping *call = bpf_map_lookup_elem(&pending_mappings, &stack);

		if (call)
			leave_mapping(call, regs);
		bpf_map_delete_elem(&pending_mappings, &stack);
		return 0;
	}

	struct wire_range libc = tracer.stacks.libc_code;
	__u64 caller = machine_return_address(regs);
	struct pending_mapping call = {
		.effect = probe.effect,
		.time_ns = bpf_ktime_get_ns(),
		.address = argument(regs, probe.block, 0),
		.bytes = argument(regs, probe.size, 0),
		.new_bytes = argument(regs, probe.count, 0),
		.is_libcs =
			probe.effect != WIRE_THREAD && caller >= libc.start && caller < libc.end,
	};

	/* To save a hit, munmap is taken to succeed unless its address is misaligned. */
	if (probe.effect != WIRE_UNMAP)
		bpf_map_update_elem(&pending_mappings, &stack, &call, BPF_ANY);
	else if (call.address % LEAST_PAGE_BYTES == 0)
		send_unmap(call.address, call.bytes, call.time_ns);
	return 0;
}

/* Attached only to be detached: see clear_breakpoints() in the collector. */
SEC("uprobe")
int on_clear(void)
{
	return 0;
}
