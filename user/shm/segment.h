/*
 * segment: reads the segment that a shim publishes. It is untrusted and may change at any time.
 *
 * A handle is reference-counted and safe from any thread. Errors are negative errnos: -EPROTO for a
 * malformed segment, -EPROTONOSUPPORT for a newer version. Strings are sanitised, except paths.
 */
#ifndef ACCOUNTD_SHM_SEGMENT_H
#define ACCOUNTD_SHM_SEGMENT_H

#include "model/loaded_module.h"
#include "model/process.h"
#include "model/script_frames.h"
#include "target/target.h"

struct segment;

/* Takes over a descriptor that a shim handed to its launcher, also on failure. */
int segment_adopt(int fd, struct segment **segment);

/* Finds the target's own segment in its mappings; -ENOENT if it has none. */
int segment_find(struct target *target, struct segment **segment);

struct segment *segment_ref(struct segment *segment); /* NULL is fine */
void segment_unref(struct segment *segment);	      /* NULL is fine */

/* What is fixed for the life of a segment. */
struct segment_info {
	uint64_t id;	    /* differs between any two segments */
	pid_t pid;	    /* in its own namespace */
	pid_t ppid;	    /* likewise */
	bool forked;	    /* opened by a forked child, not at an exec */
	uint64_t opened_ns; /* by CLOCK_MONOTONIC; 0 from an older shim */
	int64_t inherited_bytes;
	int64_t sample_bytes;
	int64_t min_size_bytes;
	int64_t giant_bytes;
	/* Each thread counts the calls that it forwards in a uint64_t at thread pointer + this. */
	int64_t calls_tls_offset;
	uint64_t next_malloc; /* where malloc forwards to; 0 if the shim is only linked */
	bool light;	      /* it has no side table */
	bool preloaded;	      /* false if the shim is only linked */
	bool injected;	      /* then it counts as preloaded, but only since hooked_ns */
	uint64_t hooked_ns;
	bool logs_mappings;
	bool bypassed;	      /* malloc resolves to something ahead of the shim */
	bool unhooked;	      /* the allocator's own new, delete or mallocx may go uncounted */
	bool python_mimalloc; /* PYTHONMALLOC chooses it; an injected shim does not look */
};

const struct segment_info *segment_info(const struct segment *segment);

/* Whether an injected shim's hooks have come out since, so that its figures no longer move. */
bool segment_is_abandoned(const struct segment *segment);

/*
 * Returns 0 if the target still runs the image that opened this segment, -ESTALE if it has called
 * exec since, or why its memory cannot be read.
 */
int segment_check_image(const struct segment *segment, const struct target *target);

enum { SEGMENT_MAX_SHARES = 8 };

/* What one pass over the slots found. A zeroed one stands for the time before the first call. */
struct segment_pass {
	uint32_t slots;
	uint64_t in_bytes, out_bytes;
};

struct segment_totals {
	struct segment_pass pass; /* the latest */
	int64_t balance_bytes;	  /* in light mode, from the samples alone */
	int64_t error_bytes;	  /* 0 when the reading is exact */
	int64_t peak_balance_bytes;
	/* Light mode counts these three only if every free brings its size. */
	figure allocs;
	figure frees;
	figure allocated_bytes;
	struct estimate_samples samples;
	int64_t untracked_calls; /* allocations that the shim could not record */
	int64_t unknown_frees;
	int64_t unseen_frees; /* that an injected shim noticed later */
	int64_t lost_samples;
	int64_t lost_handoffs;	/* messages, its own or its children's, that the launcher missed */
	int64_t lost_pools;	/* opened when the segment had no room for one */
	int lost_handoff_cause; /* of the latest: an errno, enum format_handoff_cause, or 0 */
	unsigned python;	/* enum format_python */
	unsigned confinement;	/* enum format_confinement, or 0 */
	bool has_second_libc;
	int64_t lost_underflows; /* of closed pools that are no longer listed */
	int64_t lost_overruns;
	int64_t peak_threads; /* the most at once; each adds 64 KiB to the peak's error */
	int64_t mapped_bytes; /* by mmap and its kin, net; below 0 if it unmapped what it inherited
			       */
	uint64_t marks;
	bool has_pools;
	figure exit_peak_rss_bytes; /* the kernel's high-water mark, if the process called exit() */
	size_t share_count;
	struct share shares[SEGMENT_MAX_SHARES];
};

int segment_read_totals(const struct segment *segment, struct segment_totals *totals);

/* The same, in half the system calls if nothing has moved since an earlier pass. */
int segment_read_totals_since(const struct segment *segment, struct segment_pass earlier,
			      struct segment_totals *totals);

/* Appends struct pool, one for each name. A closed pool is listed if it has something to report. */
int segment_read_pools(const struct segment *segment, GArray *pools);

/* Appends each struct mark after the first *seen that the segment still holds; advances it. */
int segment_read_marks(const struct segment *segment, uint64_t *seen, GArray *marks);

/* Appends struct loaded_module: the executable first, then every library that a stack may name. */
int segment_read_modules(const struct segment *segment, GArray *modules);

/* The same as a new array, which is empty if they cannot be read. */
GArray *segment_list_modules(const struct segment *segment);

/* Names Python's frames in the stacks that have been read or visited. It is the segment's. */
struct script_frames *segment_script_frames(const struct segment *segment);

enum { SEGMENT_MAX_FRAMES = 64 };

struct segment_stack {
	uint32_t id;
	enum site_kind kind;
	int64_t allocated_bytes; /* estimated bytes ever requested here */
	int64_t allocs;		 /* likewise, calls */
	/* The sums over its samples. The inherited stack has these, and no samples. */
	int64_t live_bytes;
	int64_t live_blocks;
	int64_t peak_bytes; /* the highest that live_bytes has been */
	uint64_t peak_ns;   /* when that last rose, by CLOCK_MONOTONIC */
	size_t depth;
	uint64_t
		frames[SEGMENT_MAX_FRAMES]; /* return addresses, innermost first, less the shim's */
};

struct segment_sample {
	uint64_t address;
	int64_t bytes;
	double weight; /* how many blocks it stands for: 1 over the chance that it was sampled */
	uint64_t birth_ns; /* CLOCK_MONOTONIC */
	uint32_t stack_id;
};

/* Reads the stack with this id. One that the segment does not list has no frames. */
int segment_read_stack(const struct segment *segment, uint32_t id, struct segment_stack *stack);

/* A visitor returns false to stop the walk, which then returns -ECANCELED. */
int segment_visit_stacks(const struct segment *segment,
			 bool (*visit)(void *context, const struct segment_stack *stack),
			 void *context);
int segment_visit_samples(const struct segment *segment,
			  bool (*visit)(void *context, const struct segment_sample *sample),
			  void *context);

#endif
