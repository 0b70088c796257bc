/*
 * events: sends the collector a tracer's events, with a copy of the thread's registers and of the
 * top of its stack. Most code has no frame pointers, so the collector does the unwinding.
 */
#ifndef ACCOUNTD_BPF_EVENTS_H
#define ACCOUNTD_BPF_EVENTS_H

#include "bpf/meter.h"

/* A copy fails whole, so the stack is copied in pieces that never cross a page. */
enum { STACK_PIECE_BYTES = 1024 };

/* The collector sets its size. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} events SEC(".maps");

/* How full the ring is, from 0 to 16. */
static __always_inline __u64 events_sixteenths(void)
{
	return 16 * bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) /
	       bpf_ringbuf_query(&events, BPF_RB_RING_SIZE);
}

/* For memory that is freed or unmapped. */
static __always_inline void events_send_end(struct wire_tracer *tracer, struct wire_event *event)
{
	if (bpf_ringbuf_output(&events, event, sizeof(*event), 0))
		count(&tracer->stacks.lost_ends, 1);
}

static __always_inline void copy_stack(struct wire_stack_event *sent, __u64 stack)
{
	sent->stack_start = stack & -(__u64)STACK_PIECE_BYTES;
	sent->stack_bytes = 0;
	for (__u64 at = 0; at < WIRE_STACK_BYTES; at += STACK_PIECE_BYTES) {
		if (bpf_probe_read_user(sent->stack + at, STACK_PIECE_BYTES,
					(const void *)(sent->stack_start + at)))
			return;
		sent->stack_bytes += STACK_PIECE_BYTES;
	}
}

/*
 * For memory that is new. The last sixteenth of the ring is kept for ends, since a lost one would
 * look like a leak. The time that the copy takes is charged to the budget.
 */
static __always_inline bool events_send_stack(struct wire_tracer *tracer,
					      const struct wire_event *event,
					      const struct pt_regs *regs, bool has_returned)
{
	__u64 start_ns = bpf_ktime_get_ns();
	__u64 register_bytes = tracer->stacks.register_bytes;
	struct wire_stack_event *sent;

	if (register_bytes > sizeof(sent->registers))
		return false;
	sent = events_sixteenths() < 15 ? bpf_ringbuf_reserve(&events, sizeof(*sent), 0) : NULL;
	if (!sent) {
		count(&tracer->stacks.lost_stacks, 1);
		return false;
	}
	sent->event = *event;
	sent->event.time_ns = start_ns;
	sent->has_returned = has_returned;
	bpf_probe_read_kernel(sent->registers, register_bytes, regs);
	copy_stack(sent, machine_stack(regs));
	bpf_ringbuf_submit(sent, 0);
	meter_charge(&tracer->meter, bpf_ktime_get_ns() - start_ns);
	return true;
}

#endif
