/*
 * wire: what the collector and the BPF programs share.
 *
 * Each program keeps its state in one global struct, which the collector maps. The collector
 * writes the settings, then arms the meter; from then on the programs write the counts.
 */
#ifndef ACCOUNTD_WIRE_H
#define ACCOUNTD_WIRE_H

#include <linux/types.h>

enum {
	WIRE_MAX_ALLOCATORS = 8,
	WIRE_MAX_THREADS = 16384,
	WIRE_MAX_CALLERS = 16,
	WIRE_MAX_RANGES = 4,
	WIRE_MAX_SLEEPERS = 128,
};

enum wire_effect {
	WIRE_ALLOC,	      /* returns a block */
	WIRE_ALLOC_INTO,      /* stores a block through the block argument, and returns 0 */
	WIRE_REALLOC,	      /* returns the block's new address */
	WIRE_REALLOC_OR_FREE, /* likewise, and frees the block if that fails */
	WIRE_RESIZE, /* in place, to a size and up to count bytes more; returns the real size */
	WIRE_FREE,
	WIRE_FORK,   /* no allocator call: the child will inherit the breakpoints */
	WIRE_RETURN, /* a return instruction of a call that may throw */
	/* The rest are no allocator calls. Their results are read at a WIRE_RETURN. */
	WIRE_MAP,
	WIRE_UNMAP,
	WIRE_REMAP,  /* the size is the old one, and the count is the new */
	WIRE_THREAD, /* stores a pthread_t through the block argument */
};

enum wire_flags {
	WIRE_THROWS = 1,  /* it may leave by an exception */
	WIRE_STEPPED = 2, /* the kernel single-steps the instruction under the probe */
	WIRE_COMMON = 4,  /* among the few entry points that take most calls */
};

enum { WIRE_NO_ARGUMENT = 0xff };

/* The cookie of one probe. An argument is named by its register's byte offset in pt_regs. */
union wire_probe {
	__u64 cookie;
	struct {
		__u8 effect;
		__u8 flags;
		__u8 block;
		__u8 size;
		__u8 count;
		__u8 allocator; /* below WIRE_MAX_ALLOCATORS */
		__u16 entry;	/* from 1; tells one allocator's entry points apart */
	};
};
_Static_assert(sizeof(union wire_probe) == 8, "wire format");

/* Says whose hits count, and raises the alarm when they have cost too much. */
struct wire_meter {
	__u32 armed;
	__u32 pid;	     /* in the collector's pid namespace */
	__u32 pid_namespace; /* its inode */
	__u32 host_pid;	     /* 0 until the first hit */
	__u64 hit_ns;
	__u64 stepped_hit_ns;
	__u64 budget_ppm; /* how fast the debt is paid off, in millionths of real time */
	__u64 max_debt_ns;
	__u64 debt_ns;
	__u64 paid_at_ns;
	__u64 spent_ns;
	__u64 unarmed_ns; /* spent while the probes went in and came out */
	__u64 overdrawn;
	__u64 forks;
	__u64 cleared_forks; /* the collector has cleared the breakpoints from this many children */
	__u64 abandoned;     /* the keeper detached the probes while the collector was stopped */
	__u64 calls[WIRE_MAX_ALLOCATORS];
};
_Static_assert(sizeof(struct wire_meter) == 176, "wire format");

struct wire_range {
	__u64 start;
	__u64 end;
};

struct wire_caller {
	__u64 return_address;
	__u64 calls;
};

struct wire_comparison {
	__u64 matched;	  /* calls that both the shim and a probe counted */
	__u64 bypassed;	  /* only a probe */
	__u64 unseen;	  /* only the shim */
	__u64 unreadable; /* hits at which the shim's counter could not be read */
	struct wire_caller callers[WIRE_MAX_CALLERS]; /* of the bypassed */
};

/* The shim's count of a thread's calls, at a moment when the thread was making none. */
struct wire_sleeper {
	__u64 thread; /* in the collector's pid namespace */
	__u64 counter_address;
	__u64 forwarded;
};

struct wire_window {
	struct wire_meter meter;
	__u64 number; /* differs from window to window */
	__s64 calls_tls_offset;
	__u64 compared; /* a bit for each allocator whose calls the shim should have counted */
	struct wire_range inner_code[WIRE_MAX_RANGES]; /* the shim's and the allocators' own */
	struct wire_sleeper sleepers[WIRE_MAX_SLEEPERS];
	struct wire_comparison comparison;
};
_Static_assert(sizeof(struct wire_window) == 3624, "wire format");

struct wire_totals {
	__s64 balance_bytes;
	__s64 peak_bytes;
	__u64 allocated_bytes;
	__u64 allocs;
	__u64 frees;
	__u64 failed_calls;
	__u64 unknown_frees;  /* of blocks that no probe saw allocated */
	__u64 repeated_frees; /* of an address already freed: its allocation was missed */
	__u64 missed_frees;   /* allocations at an address still live: its free was missed */
	__u64 lost_blocks;    /* no room in the map */
	__u64 lost_calls;     /* whose result could not be learned */
	__u64 execs;
};

enum {
	WIRE_MAX_REGISTERS = 34,
	WIRE_STACK_BYTES = 16 * 1024,
	WIRE_LEAST_SAMPLE_BYTES = 1024,
};

/*
 * What a tracer tells the collector through its ring. The effect is WIRE_ALLOC or WIRE_FREE for a
 * sampled block, or else WIRE_MAP, WIRE_UNMAP or WIRE_THREAD.
 */
struct wire_event {
	__u64 effect;
	__u64 time_ns;
	__u64 address;
	__u64 bytes;
	__u64 sample;	  /* from 1; an address would not do, as another thread may reuse it */
	__u64 mean_bytes; /* the block's chance of being sampled was bytes / mean_bytes, up to 1 */
};

/* An event that adds memory comes with the state of its thread, for the collector to unwind. */
struct wire_stack_event {
	struct wire_event event;
	__u64 has_returned; /* else the thread is at the call's return instruction */
	__u64 registers[WIRE_MAX_REGISTERS]; /* the start of pt_regs */
	__u64 stack_start;
	__u64 stack_bytes;
	__u8 stack[WIRE_STACK_BYTES];
};

struct wire_stacks {
	__u64 register_bytes;	     /* to copy; 0 if no stacks are wanted */
	struct wire_range libc_code; /* its own mappings are the heap's, or stacks; may be empty */
	__u64 samples;
	__u64 lost_stacks; /* no room in the ring */
	__u64 lost_ends;   /* likewise, for the freeing or unmapping of what has a stack */
};

struct wire_tracer {
	struct wire_meter meter;
	__u64 image; /* 1 + the kernel's count of the target's execs; 0 until the first hit */
	struct wire_totals totals;
	struct wire_stacks stacks;
};
_Static_assert(sizeof(struct wire_tracer) == 328, "wire format");

#endif
