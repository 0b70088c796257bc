/* ledger: a process's RSS, split into rows that sum to it. Immutable once a process holds it. */
#ifndef ACCOUNTD_LEDGER_H
#define ACCOUNTD_LEDGER_H

#include <glib.h>

#include "model/figure.h"
#include "model/runtime.h"

/* How well the pages that blocks of one size pin are used. */
struct ledger_class {
	int64_t block_bytes; /* the largest size in the class */
	int64_t blocks;
	int64_t used_bytes;
	int64_t held_bytes;
};

/* One of the largest parts of other_anon_bytes. */
struct ledger_mapping {
	uint64_t start;
	int64_t resident_bytes;
	char name[64];
};

/* A sampled stack whose blocks hold mostly empty pages. */
struct ledger_pin {
	uint32_t stack_id; /* the segment's, as in struct site */
	int64_t live_bytes;
	int64_t pinned_bytes;
};

enum ledger_region_kind {
	/* Of ledger->regions. */
	LEDGER_ANONYMOUS, /* mappings of one size or of one name, such as "anonymous 256 KiB" */
	LEDGER_STACKS,	  /* LEDGER_THREAD_STACKS; the count includes stacks of ended threads */
	LEDGER_ALLOCATOR, /* LEDGER_ALLOCATOR_HEAP: inferred to be an unreadable heap */
	LEDGER_RUNTIME,	  /* a managed heap, or another part of a runtime */
	/* Of ledger->files. */
	LEDGER_FILE,
	LEDGER_LIBRARY, /* the count is of loads, each of which has several mappings */
	LEDGER_SHARED,	/* shared memory; mapped_bytes bounds it while the count stands still */
};

#define LEDGER_THREAD_STACKS "thread-stacks"
#define LEDGER_ANONYMOUS_CODE "anonymous code"
#define LEDGER_STATIC_DATA "static data of " /* and the name of a file */
#define LEDGER_ALLOCATOR_HEAP "allocator-heap"

/* Mappings that belong together. A `*` in a path stands for the part in which its files differ. */
struct ledger_region {
	char name[160];
	enum ledger_region_kind kind;
	int64_t bytes; /* resident */
	figure count;
	figure mapped_bytes;
	figure lazy_free_bytes; /* the part of `bytes` that the kernel may drop */
	figure used_bytes;	/* of a managed heap, as its runtime reports */
	figure limit_bytes;	/* likewise */
	figure surviving_bytes; /* the part of used_bytes that has outlived a collection */
	figure peak_used_bytes; /* the most lately, or in its cycles; absent at first */

	/* Growth that still goes on, else 0. Absent while the history is too short to tell. */
	figure growth_bytes_per_s;
	figure mapped_growth_bytes_per_s;
	figure surviving_growth_bytes_per_s;
	figure count_growth; /* by how many the count rose during that growth */

	/* These are not recorded. "Meanwhile" is while `bytes` grew, or else in the last minute. */
	int64_t guarded;     /* so many of its mappings lie just above a guard page */
	int64_t stack_bytes; /* of a Go heap: its goroutines' stacks, which used_bytes leaves out */
	int64_t surviving_rise_bytes; /* meanwhile, less what a cycle gives back */
	bool was_collected;	      /* meanwhile, as far as its figures show */
	double surviving_growth_span_s;
	/* What survivors have gained at two or more collections in a row; 0 once the heap rests. */
	int64_t surviving_climb_bytes;

	/* The file whose code is known to have mapped the most of an anonymous region, or empty. */
	char library[64];
	figure library_bytes; /* how much of `bytes` that is */
};

/* The addresses of one mapping of a LEDGER_ANONYMOUS region. */
struct ledger_span {
	uint64_t start, end;
	const char *region; /* its name, in the ledger's span_names */
};

/* ledger_fields says what each figure means. */
struct ledger {
	double time_s;
	double cpu_s; /* what it cost the collector; 0 if not measured */
	/*
	 * Static: "census" (requested sizes), "heap" (rounded sizes), or "maps" if no heap could be
	 * read. Then live, slack, retained and other_anon are absent, and the regions cover them
	 * all.
	 */
	const char *source;
	const char *allocator; /* static: the name of a backend, or "other" */
	figure rss_bytes;

	figure live_bytes;
	figure slack_bytes;
	figure retained_bytes;
	figure other_anon_bytes;
	figure file_bytes;
	figure shmem_bytes;
	figure own_bytes;

	figure untouched_bytes;
	figure swapped_bytes;
	figure lazy_free_bytes;
	figure huge_page_bytes;
	figure rounding_bytes;
	figure pinned_bytes;
	figure stack_bytes;
	figure trimmable_bytes;
	figure arena_top_bytes;
	figure arenas;
	figure arena_spread_bytes;
	figure thread_cache_bytes;
	figure inferred_retained_bytes;
	figure heap_swapped_bytes;
	figure lazy_retained_bytes;
	figure huge_waste_bytes;
	figure huge_waste_live_bytes;
	figure largest_block_bytes;
	figure largest_block_resident_bytes;
	figure largest_block_growths;
	figure threads;
	figure unexamined_bytes;
	struct runtime runtime; /* for process_set_ledger() to hand on */

	GArray *classes;  /* struct ledger_class, by rising size */
	GArray *mappings; /* struct ledger_mapping, largest first */
	GArray *pins;	  /* struct ledger_pin, largest pinned_bytes first */
	/* Both hold the largest and the fastest-growing struct ledger_region, largest first. */
	GArray *regions; /* the named parts of other anonymous memory */
	GArray *files;	 /* mapped files and shared memory, with the pages that it has written */

	/* Only until ledger_name_libraries(). */
	GArray *spans; /* struct ledger_span, by address */
	GStringChunk *span_names;
};

/* The first LEDGER_ROWS fields are the rows that sum to rss_bytes. */
enum { LEDGER_ROWS = 7 };
extern const struct figure_field ledger_fields[];

/* Every figure starts absent, and every list empty. */
struct ledger *ledger_new(void);
void ledger_free(struct ledger *ledger);

/* The part of RSS that belongs to absent rows. */
figure ledger_unsplit_bytes(const struct ledger *ledger);

/* As JSON and recordings spell enum ledger_region_kind; the list ends with NULL. */
extern const char *const ledger_region_kinds[];

/* A region of no bytes, whose figures are all absent. The name must be clean text. */
struct ledger_region ledger_region_new(const char *name, enum ledger_region_kind kind);

/* Whether it is many mappings above guard pages, as stacks are; and whether it is a .bss. */
bool ledger_region_is_guarded(const struct ledger_region *region);
bool ledger_region_is_static(const struct ledger_region *region);

/* Makes it a ledger of source "maps", whose heap is one region that was not looked into. */
void ledger_fold_heap(struct ledger *ledger);

/* Gives the regions their libraries from struct site_range, which may be NULL. Call it once. */
void ledger_name_libraries(struct ledger *ledger, const GArray *site_ranges);

/* Orders struct ledger_region, largest first. */
int ledger_compare_regions(const void *left, const void *right);

/* The entry of ledger->regions with this name, or NULL. */
struct ledger_region *ledger_find_region(const struct ledger *ledger, const char *name);

json_t *ledger_to_json(const struct ledger *ledger);

#endif
