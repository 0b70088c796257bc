/*
 * format: the segment, a sealed memfd in which a shim publishes its counts.
 *
 * Only the shim writes it, and any number of readers may read it at the same time. Integers are in
 * the host's byte order. A new field takes spare room and reads as 0 in older segments; any other
 * change needs a new version. The file is sparse, and by default is laid out like this:
 *
 *   0        header, 1,024 thread slots, 256 pools (struct format_head)
 *   161 KiB  the latest calls that mapped or unmapped memory (struct format_mappings)
 *   192 KiB  the regions: modules (2 MiB), marks (4 MiB), stacks (256 MiB), samples (1 GiB)
 *
 * Example: one thread allocates 100 bytes and another frees them. Their slots have nets of +100 and
 * -100, and a reader adds up all slots to get the balance, 0.
 */
#ifndef ACCOUNTD_FORMAT_H
#define ACCOUNTD_FORMAT_H

#include <assert.h>
#include <stdint.h>

#define FORMAT_NAME "accountd"
#define FORMAT_MAGIC UINT64_C(0x64746e756f636361) /* "accountd" */

enum {
	FORMAT_VERSION = 1,
	/*
	 * For light mode and for an injected shim, so that a reader that knows only version 1 takes
	 * neither an estimate nor a part of the heap for the exact balance.
	 */
	FORMAT_VERSION_LIGHT = 2,
	FORMAT_SLOTS = 1024,
	FORMAT_SHARES = 8,
	FORMAT_POOLS = 256,
	FORMAT_MARKS = 65536,
	FORMAT_FRAMES = 64,
	FORMAT_MODULES_MAX_BYTES = 1 << 21,
	FORMAT_SAMPLES_MAX_BYTES = 1 << 30,
	FORMAT_STACKS_MAX_BYTES = 1 << 28,
};

enum format_flag {
	FORMAT_FORKED = 1,
	FORMAT_PRELOADED = 2,
	FORMAT_BYPASSED = 4,
	FORMAT_UNHOOKED =
		8, /* a hook on one of the allocator's own functions could not be applied */
	FORMAT_INJECTED = 16, /* loaded into a running process: it counts only since hooked_ns */
	FORMAT_MAPPINGS = 32, /* it keeps the struct format_mappings */
	FORMAT_PYTHON_MIMALLOC = 64, /* PYTHONMALLOC chooses the mimalloc that CPython bundles */
};

/* How the program has restricted its own system calls. */
enum format_confinement {
	FORMAT_CONFINED_NO_NEW_PRIVS = 1,
	FORMAT_CONFINED_FILTER,
	FORMAT_CONFINED_STRICT,
};

enum format_handoff_cause {
	FORMAT_HANDOFF_CONFINED = -1,
	FORMAT_HANDOFF_SHELL = -2, /* system() or popen() got an environment without the shim */
};

/* Whether stacks have Python's frames. */
enum format_python {
	FORMAT_PYTHON_NONE, /* the process has no interpreter */
	FORMAT_PYTHON_READ,
	FORMAT_PYTHON_NO_READER, /* libaccountd-python.so could not be loaded */
	FORMAT_PYTHON_UNKNOWN,	 /* it does not know this release or build */
};

enum format_region_id {
	FORMAT_REGION_MODULES,
	FORMAT_REGION_MARKS,
	FORMAT_REGION_STACKS,
	FORMAT_REGION_SAMPLES,
	FORMAT_REGIONS,
};

/* A part of the file that the shim maps more of as it fills. */
struct format_region {
	uint64_t offset;
	uint64_t capacity_bytes;
	uint64_t used_bytes;
	uint64_t window; /* where the shim has it mapped, plus log2 of the mapping's size */
};

enum { FORMAT_WINDOW_ORDER_MASK = 63 };

/*
 * Sums over one share's live samples. A sample of s requested and r rounded bytes, taken with
 * chance p, stands for x = s / p and y = r / p. Variances are in units of mean_bytes, so that they
 * fit.
 */
struct format_estimate {
	int64_t requested_bytes;    /* the sum of x */
	int64_t rounded_bytes;	    /* of y */
	int64_t requested_variance; /* of (1 - p) x x */
	int64_t covariance;	    /* of (1 - p) x y */
	int64_t rounded_variance;   /* of (1 - p) y y */
};

/* In light mode the balance is the net of the slots, which is exact, plus these estimates. */
struct format_light {
	int64_t mean_bytes; /* between two samples */
	int64_t allocs;	    /* a rough count of those that the slots do not have */
	/* The requested_variance of the samples that are gone, but for the short-lived. It wraps.
	 */
	int64_t retired_variance;
	uint8_t measured_shares; /* a bit for each share whose rounded sizes are known */
	uint8_t sized_shares;	 /* and for each that the slots count */
	uint8_t inline_share;	 /* the one that has whatever remains of the slots' net */
	uint8_t spare[37];
	struct format_estimate shares[FORMAT_SHARES];
};

/* A thread in light mode sets this bit of its count of calls. It is no part of the count. */
#define FORMAT_CALLS_LIGHT (UINT64_C(1) << 63)

struct format_header {
	uint64_t magic;
	uint32_t version;
	uint32_t flags;
	uint64_t id;
	int32_t pid;
	int32_t ppid;
	int64_t inherited_bytes;
	int64_t sample_bytes;
	int64_t min_size_bytes;
	int64_t giant_bytes;
	int64_t calls_tls_offset;
	uint64_t next_malloc;
	uint64_t
		owner_address; /* of a word that holds the id in this process, and 0 in its child */
	uint64_t table_address; /* of the struct layout_root */
	uint32_t table_version;
	uint32_t python; /* enum format_python; it changes if an interpreter is loaded later */
	uint64_t spare1[2];
	uint64_t opened_ns; /* by CLOCK_MONOTONIC */

	/* The rest changes while the process runs. */
	int64_t peak_balance_bytes;
	int64_t untracked_calls;
	int64_t unknown_frees;
	int64_t lost_samples;
	int64_t lost_handoffs;
	int64_t lost_pools;
	int64_t exit_peak_rss_bytes;
	uint64_t marks;
	uint32_t slots_used;
	uint32_t pools_used;
	uint32_t has_second_libc; /* the loader has opened another namespace, as dlmopen() does */
	uint32_t spare2;
	int64_t mapped_bytes; /* by the logged calls, less what they unmapped; it may be negative */
	uint64_t hooked_ns;   /* when an injected shim's hooks last went in; 0 while they are out */
	int64_t unseen_frees; /* likewise injected: blocks whose address was handed out again */
	int64_t lost_underflows; /* of closed pools whose entries were used again */
	int64_t lost_overruns;
	uint32_t confinement;	    /* the strictest enum format_confinement so far */
	int32_t lost_handoff_cause; /* of the latest: an errno, or enum format_handoff_cause */
	struct format_region regions[FORMAT_REGIONS];
	char share_names[FORMAT_SHARES][32];
	struct format_light light; /* zero in version 1 */
};
static_assert(sizeof(struct format_header) == 1024, "wire format");

/*
 * A packed counter, with which the fast path counts a call and its bytes in one addition.
 *
 * Example: calls for 100 and for 28 bytes leave sum = 2 * 2^30 + 128. After a third call, for 2^30
 * bytes, sum = 4 * 2^30 + 128, which could also mean four calls for 128 bytes. The coarse totals,
 * which are never far behind, say that there are about 2^30 bytes, so there were three calls.
 */
struct format_flow {
	uint64_t sum;	 /* of the bytes, plus FORMAT_FLOW_CALL for each call; it wraps */
	uint64_t coarse; /* the totals of a moment ago: bytes less their low 28 bits, calls >> 32 */
};

enum { FORMAT_FLOW_SHIFT = 30, FORMAT_FLOW_CALL = 1 << FORMAT_FLOW_SHIFT };
enum { FORMAT_COARSE_CALLS = (1 << 28) - 1 };

struct format_total {
	uint64_t bytes;
	uint64_t calls;
};

/* Unpacks a counter: of all the totals that give its sum, the nearest to the coarse ones. */
static inline struct format_total format_flow_total(struct format_flow flow)
{
	uint64_t bytes = flow.coarse & ~(uint64_t)FORMAT_COARSE_CALLS;
	uint64_t calls = (flow.coarse & FORMAT_COARSE_CALLS) << 32;
	uint64_t rest = flow.sum - bytes - (calls << FORMAT_FLOW_SHIFT);
	int64_t more_bytes =
		(int64_t)(rest << (64 - FORMAT_FLOW_SHIFT)) >> (64 - FORMAT_FLOW_SHIFT);

	return (struct format_total){ bytes + more_bytes,
				      calls + ((int64_t)(rest - more_bytes) >> FORMAT_FLOW_SHIFT) };
}

static inline uint64_t format_flow_coarse(struct format_total total)
{
	return (total.bytes & ~(uint64_t)FORMAT_COARSE_CALLS) |
	       (total.calls >> 32 & FORMAT_COARSE_CALLS);
}

/*
 * The counts of every thread that has held this slot. Slot 0 counts for threads that have no slot,
 * and holds the balance inherited at a fork. The fast path counts in the flows, and the slow path
 * in the four fields before them.
 */
struct format_slot {
	int64_t net_bytes;
	int64_t allocated_bytes;
	int64_t allocs;
	int64_t frees;
	struct format_flow in;
	struct format_flow out;
	int64_t share_bytes[FORMAT_SHARES]; /* parts of the net; share 0 is whatever remains */
};
static_assert(sizeof(struct format_slot) == 128, "wire format");

/* These are unsigned because one slot's net may wrap around; only the sum of all is meaningful. */
struct format_counts {
	uint64_t net_bytes; /* over all slots, this is the balance */
	uint64_t allocated_bytes;
	uint64_t allocs;
	uint64_t frees;
};

static inline void format_add_slot(struct format_counts *counts, const struct format_slot *slot)
{
	struct format_total in = format_flow_total(slot->in), out = format_flow_total(slot->out);

	counts->net_bytes += slot->net_bytes + in.bytes - out.bytes;
	counts->allocated_bytes += slot->allocated_bytes + in.bytes;
	counts->allocs += slot->allocs + in.calls;
	counts->frees += slot->frees + out.calls;
}

enum format_pool_state {
	FORMAT_POOL_UNUSED,
	FORMAT_POOL_CHANGING,
	FORMAT_POOL_OPEN,
	FORMAT_POOL_CLOSED
};

struct format_pool {
	uint64_t state;
	int64_t reserved_bytes;
	int64_t peak_bytes;
	int64_t limit_bytes;
	int64_t underflows;
	int64_t overruns;
	uint64_t spare[2];
	char name[64];
};
static_assert(sizeof(struct format_pool) == 128, "wire format");

/* The start of the file. The regions follow. */
struct format_head {
	struct format_header header;
	struct format_slot slots[FORMAT_SLOTS];
	struct format_pool pools[FORMAT_POOLS];
};

enum { FORMAT_MAPPING_CALLS = 960 };

/*
 * A call that mapped or unmapped memory. Call n, from 1, is entry (n - 1) modulo their number. With
 * no stack, the addresses were unmapped. With no bytes, a thread was created, and the address is
 * its pthread_t, which lies in its stack.
 */
struct format_mapping_call {
	uint32_t number; /* its low bits; 0 while the rest is written */
	uint32_t stack_id;
	uint64_t address;
	uint64_t bytes;
	uint64_t time_ns; /* after a call that maps, and before one that unmaps */
};
static_assert(sizeof(struct format_mapping_call) == 32, "wire format");

/* The latest calls. They follow the struct format_head. */
struct format_mappings {
	uint64_t count;
	struct format_mapping_call calls[FORMAT_MAPPING_CALLS];
};

struct format_module {
	uint64_t start; /* written last */
	uint64_t end;
	uint64_t bias;
	uint32_t build_id_bytes;
	uint8_t build_id[20];
	char path[256];
	uint64_t only_loaded; /* 1: it explains no frame, and is listed again if a stack names it */
	uint64_t spare;
};
static_assert(sizeof(struct format_module) == 320, "wire format");

/* Mark n, from 1, is entry (n - 1) modulo the region's capacity. */
struct format_mark {
	uint64_t number; /* 0 while the rest is written */
	uint64_t time_ns;
	int64_t balance_bytes;
	char label[40];
};
static_assert(sizeof(struct format_mark) == 64, "wire format");

enum format_stack_kind {
	FORMAT_STACK_SAMPLED,
	FORMAT_STACK_INHERITED,
	FORMAT_STACK_GIANT,
	FORMAT_STACK_FAILED,
	FORMAT_STACK_BYPASSED, /* it was sampled, until a block of its was freed past the hooks */
	FORMAT_STACK_MAPPING,  /* of a struct format_mapping_call; its counts are all 0 */
	FORMAT_STACK_SCRIPT_FRAME = 128, /* no stack, but a union format_script_frame */
};

enum {
	FORMAT_STACK_TAG =
		0xacc0,		  /* no address has these top bits, so a reader can resynchronise */
	FORMAT_WEIGHT_UNIT = 256, /* counts of blocks are in 256ths */
};

/* Stacks lie end to end. One's id is 1 + its offset in the region / 8. */
struct format_stack {
	union {
		struct {
			uint32_t id;
			uint8_t kind;
			uint8_t depth;
			uint16_t tag;
		};
		uint64_t opening; /* written last */
	};
	int64_t allocated_bytes;
	int64_t allocs;
	int64_t live_bytes;
	int64_t live_blocks;
	int64_t peak_bytes;
	uint64_t peak_ns;
	uint64_t frames[];
};
static_assert(sizeof(struct format_stack) == 56, "wire format");

/*
 * A frame of an interpreted language. It lies among the stacks, ahead of all that have it, and a
 * stack has FORMAT_SCRIPT_FRAME plus its id in place of a return address.
 */
union format_script_frame {
	struct {
		int32_t line; /* 0 if not known */
		/* The function and the file, in UTF-8, each ending in a zero byte. */
		char names[FORMAT_FRAMES * sizeof(uint64_t) - sizeof(int32_t)];
	};
	uint64_t words[FORMAT_FRAMES]; /* only as many as the names need */
};

#define FORMAT_SCRIPT_FRAME (UINT64_C(1) << 62)

struct format_sample {
	uint64_t address; /* written last; 0 in an empty entry */
	int64_t bytes;
	uint64_t birth_ns;
	uint32_t stack_id;
	float weight;
};
static_assert(sizeof(struct format_sample) == 32, "wire format");

#endif
