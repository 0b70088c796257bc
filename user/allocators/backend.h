/*
 * backend: all that accountd knows of one allocator. Code outside allocators/ names no allocator;
 * it asks a backend. To add one, write a struct backend, list it in backend.c, and give its entry
 * points to discovery/family.c. Backends are constant, and safe from any thread.
 *
 * A backend finds its allocator in the target's memory, without symbols, and serves two readers.
 * The heap walk asks it to add up the allocator's own structures. The census knows the live blocks
 * from the shim, and asks it only which addresses the allocator owns and how much room a block
 * takes. The target keeps running throughout, and its memory may hold anything.
 */
#ifndef ACCOUNTD_ALLOCATORS_BACKEND_H
#define ACCOUNTD_ALLOCATORS_BACKEND_H

#include "target/ledger_builder.h"

/* What a heap walk found of one copy of an allocator. Only figures leave the walk, never memory. */
struct heap_usage {
	const char *path;    /* raw; borrowed from the reader's maps */
	const char *failure; /* static: why there are no figures; else NULL */
	int64_t used_bytes;
	int64_t error_bytes; /* could not be told in use or free */
	bool unplaced;	     /* some blocks were not found in pages, so the ledger lacks them */
	/* Static: why some of its resident pages would pass for other memory; else NULL. */
	const char *opaque_reason;
};

typedef void usage_visitor(void *context, const struct heap_usage *usage);

/* What becomes of the pages of a region that hold no live block. */
enum region_kind {
	REGION_TRIMMABLE, /* a trim or a purge returns each of them */
	REGION_ACTIVE,	  /* they can go back only when the whole region is free */
	REGION_TOP,	  /* the top of a thread's arena, which a trim leaves */
	REGION_RELEASED,  /* the allocator believes that it has returned them already */
};

/* Whole pages that an allocator owns. */
struct heap_region {
	uint64_t start, end;
	enum region_kind kind;
	int64_t slot_bytes; /* the size of each block, if it is a slab; else 0 */
	int64_t used_bytes; /* handed out, also to thread caches; only if tells_used_bytes */
};

/* A pass over one allocator's regions. The caller sets memory, and zeroes the rest. */
struct region_cursor {
	struct memory *memory;
	struct heap_region region; /* the latest */
	bool mistaken;		   /* the blocks show that a region is another allocator's */
	bool opaque;		   /* it holds resident pages outside its regions */
	void *state;		   /* the backend's */
};

enum block_fit {
	BLOCK_FOREIGN,	 /* it is not this allocator's */
	BLOCK_PLACED,	 /* it is */
	BLOCK_REPEATING, /* and blocks of its size in this region all take the same room */
};

struct backend {
	const char *name; /* as in struct allocator, struct heap and struct ledger */

	/*
	 * Visits each copy of the allocator that the target has started, after claiming its pages
	 * and adding them to the ledger's rows. If this is NULL, so are the next four.
	 */
	void (*walk)(struct ledger_builder *builder, usage_visitor *visit, void *context);

	/* Regions come in address order and never overlap. An unreadable allocator has none. */
	void (*open_regions)(struct region_cursor *cursor);
	bool (*next_region)(struct region_cursor *cursor);
	void (*close_regions)(struct region_cursor *cursor);

	/*
	 * Widens a live block to its footprint, which includes its header and rounding. The block
	 * lies in the cursor's region if in_region is set, and otherwise in no allocator's.
	 */
	enum block_fit (*place_block)(struct region_cursor *cursor, bool in_region,
				      struct address_range *block);

	/* For one that cannot be walked: whether an anonymous mapping looks like its own. */
	bool (*seems_to_own)(const struct mapping *mapping);

	/* Why a heap walk may miss a copy that discovery found. NULL if only an unused one is. */
	const char *missed_reason;
	/* How much a busy thread's cache may hold, which a heap walk counts as in use. */
	int64_t thread_cache_bytes;
	/* Whether a census can tell the blocks that bypassed the shim from free space. */
	bool tells_used_bytes;

	/* The most that its own records, outside its heap, add to a growth of that heap. */
	double metadata_share;

	const char *trim_action; /* the subject of a sentence */
};

/* Where the regions of two overlap, the address belongs to the one that is listed first. */
enum { BACKEND_COUNT = 4 };
extern const struct backend *const backends[BACKEND_COUNT];
extern const struct backend backend_glibc, backend_jemalloc, backend_other;

/* For messages: the names of the backends that can be walked, and of them all. */
#define BACKENDS_WALKABLE "glibc and jemalloc"
#define BACKENDS_KNOWN "glibc, jemalloc, mimalloc and tcmalloc"

/* Never NULL: an unknown name, or NULL, gives backend_other, which cannot be walked. */
const struct backend *backend_named(const char *name);

/* Whether a heap walk and a census can read the structures of the allocator of this name. */
bool backend_can_walk(const char *name);

/* Adds resident free space in a region of this kind to the ledger's rows. */
void region_add_free(struct ledger *ledger, enum region_kind kind, int64_t bytes);

/* Adds freed blocks in thread caches to the ledger, unless the figure is absent. */
void backend_add_cached(struct ledger *ledger, figure bytes);

#endif
