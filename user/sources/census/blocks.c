#include "sources/census/blocks.h"

enum {
	PAGE = RESIDENCY_PAGE_BYTES,
	CANCEL_POLL_BLOCKS = 1024,

	/* glibc's chunks. */
	SIZE_FIELD_BYTES = 8,
	HEADER_BYTES = 16,
	MIN_CHUNK_BYTES = 32,
	CHUNK_FLAGS = 7,
	CHUNK_MAPPED = 2,
	MMAP_THRESHOLD_BYTES = 128 * 1024,
	/* One header may disagree with the table because the block was just freed. */
	BRK_TRIES = 16,
};

/* No process can have an address, or hold bytes, beyond this. */
#define MOST_BYTES (INT64_C(1) << 56)

struct chunk_header {
	uint64_t previous_size, size;
};

/* Blocks like the one before them, in a span that is all resident, need only be added up. */
struct run {
	struct table_block like;
	enum owner owner;
	uint64_t stride;       /* the size of a footprint */
	uint64_t next_address; /* the lowest that does not overlap */
	uint64_t last_address; /* the highest that fits the span; 0 if there is no run */
	int64_t blocks, bytes;
};

struct walk {
	const struct job *job;
	struct terrain *terrain;
	struct holders *holders;
	struct block_totals totals;
	struct run run;
	uint64_t seen;

	enum ground ground;
	uint64_t ground_end;
	int brk_misses; /* negative once a header has matched */

	struct range span;
	int64_t span_resident, span_footprints;
	bool span_is_resident; /* all of it */
	uint64_t counted;      /* the end of the last footprint */
};

static int64_t resident_in_span(struct walk *walk, uint64_t start, uint64_t end)
{
	if (start >= end)
		return 0;
	return walk->span_is_resident ? (int64_t)(end - start)
				      : residency_count(walk->terrain->residency, start, end);
}

static void close_span(struct walk *walk)
{
	/* A large block may be resident at one look and not at the next. */
	int64_t held = MAX(walk->span_resident, walk->span_footprints);

	holders_close_span(walk->holders, held, walk->span_footprints);
	walk->totals.footprint_bytes += walk->span_footprints;
	walk->totals.held_bytes += held;
	walk->span_footprints = 0;
}

/* Opens the span in which the rest of a footprint begins. Pages that it fills make one span. */
static void open_span(struct walk *walk, struct range rest)
{
	const struct jemalloc_extent *extent = &walk->terrain->extent;
	struct range span = { rest.start / PAGE * PAGE, rest.start / PAGE * PAGE + PAGE };

	close_span(walk);
	if (extent->state == JEMALLOC_ACTIVE && extent->start <= rest.start &&
	    rest.start < extent->end)
		span = (struct range){ MAX(extent->start, walk->span.end), extent->end };
	else if (span.start == rest.start && rest.end > span.end)
		span.end = rest.end / PAGE * PAGE;
	terrain_claim(walk->terrain, span);
	walk->span = span;
	walk->span_resident = residency_count(walk->terrain->residency, span.start, span.end);
	walk->span_is_resident = walk->span_resident == (int64_t)(span.end - span.start);
}

static uint64_t chunk_bytes_for(int64_t bytes)
{
	return MAX(MIN_CHUNK_BYTES, ((uint64_t)bytes + SIZE_FIELD_BYTES + 15) / 16 * 16);
}

static bool read_header(struct walk *walk, uint64_t address, struct chunk_header *header)
{
	return residency_read(walk->terrain->residency, address - HEADER_BYTES, header,
			      sizeof(*header));
}

/* tcmalloc, and others, also take their memory from [heap]. */
static bool doubts_brk(const struct walk *walk, const struct table_block *block)
{
	return walk->brk_misses >= 0 && walk->brk_misses < BRK_TRIES &&
	       block->address >= walk->terrain->brk.start &&
	       block->address < walk->terrain->brk.end;
}

static void check_brk(struct walk *walk, const struct table_block *block)
{
	struct chunk_header header;

	if (!read_header(walk, block->address, &header))
		return;
	if ((header.size & ~(uint64_t)CHUNK_FLAGS) - chunk_bytes_for(block->bytes) <=
	    MIN_CHUNK_BYTES)
		walk->brk_misses = -1;
	else
		walk->brk_misses++;
}

/* A block that glibc gave a mapping of its own. */
static bool place_mapped_chunk(struct walk *walk, const struct table_block *block,
			       struct range *footprint)
{
	struct chunk_header header;
	struct range chunk;

	if ((block->address % PAGE != HEADER_BYTES && block->bytes < MMAP_THRESHOLD_BYTES) ||
	    !read_header(walk, block->address, &header) ||
	    (header.size & CHUNK_FLAGS) != CHUNK_MAPPED || header.size > MOST_BYTES ||
	    header.previous_size > block->address - HEADER_BYTES)
		return false;
	chunk.start = block->address - HEADER_BYTES - header.previous_size;
	chunk.end = block->address - HEADER_BYTES + header.size - CHUNK_MAPPED;
	if (chunk.start % PAGE || chunk.end % PAGE || chunk.end < footprint->end)
		return false;
	*footprint = chunk;
	return true;
}

static void place_in_extent(const struct jemalloc_extent *extent, struct range *footprint)
{
	if (extent->state != JEMALLOC_ACTIVE)
		return;
	if (!extent->region_bytes)
		*footprint = (struct range){ extent->start, MAX(extent->end, footprint->end) };
	else
		footprint->end = MAX(footprint->end, footprint->start + extent->region_bytes);
}

/* Says whose a block is, and widens its bytes to its footprint. */
static enum owner place(struct walk *walk, const struct table_block *block, struct range *footprint)
{
	if (block->address >= walk->ground_end)
		walk->ground = terrain_locate(walk->terrain, block->address, &walk->ground_end);
	if (block->noted)
		return walk->ground == GROUND_MAPPED ? OWNER_OTHER : OWNER_UNTOLD;

	switch (walk->ground) {
	case GROUND_EXTENT:
		place_in_extent(&walk->terrain->extent, footprint);
		walk->totals.jemalloc_rounded_bytes +=
			MIN(footprint->end, walk->terrain->extent.end) - footprint->start;
		return OWNER_JEMALLOC;
	case GROUND_ARENA:
		if (doubts_brk(walk, block))
			check_brk(walk, block);
		footprint->start -= SIZE_FIELD_BYTES;
		footprint->end = footprint->start + chunk_bytes_for(block->bytes);
		return OWNER_GLIBC;
	case GROUND_MAPPED:
		return place_mapped_chunk(walk, block, footprint) ? OWNER_GLIBC : OWNER_OTHER;
	default:
		return OWNER_UNTOLD;
	}
}

static void add_requested(struct walk *walk, enum owner owner, size_t class, int64_t blocks,
			  int64_t bytes)
{
	int64_t *requested = &walk->totals.requested_bytes[owner];

	*requested = MIN(*requested + bytes, MOST_BYTES);
	walk->holders->classes[class].blocks += blocks;
}

static void add_resident(struct walk *walk, const struct table_block *block, size_t class,
			 int64_t live, int64_t footprint)
{
	walk->totals.live_bytes += live;
	walk->span_footprints += footprint;
	holders_add(walk->holders, block, class, live, footprint);
}

static void start_run(struct walk *walk, const struct table_block *block, enum owner owner,
		      struct range footprint)
{
	uint64_t stride = footprint.end - footprint.start, tail = footprint.end - block->address;
	bool in_slab =
		owner == OWNER_JEMALLOC && stride == (uint64_t)walk->terrain->extent.region_bytes;
	bool in_arena =
		owner == OWNER_GLIBC && walk->ground == GROUND_ARENA && !doubts_brk(walk, block);

	if ((in_slab || in_arena) && walk->span_is_resident && walk->counted == footprint.end)
		walk->run = (struct run){
			.like = { .bytes = block->bytes },
			.owner = owner,
			.stride = stride,
			.next_address = block->address + stride,
			.last_address = MIN(walk->span.end, walk->ground_end) - tail,
		};
}

static void end_run(struct walk *walk)
{
	struct run *run = &walk->run;
	size_t class = holders_class_of(run->like.bytes);
	int64_t footprints = run->blocks * (int64_t)run->stride;

	run->last_address = 0;
	if (!run->blocks)
		return;
	add_requested(walk, run->owner, class, run->blocks, run->bytes);
	add_resident(walk, &run->like, class, run->bytes, footprints);
	walk->counted = run->next_address;
	if (run->owner == OWNER_JEMALLOC)
		walk->totals.jemalloc_rounded_bytes += footprints;
	else
		walk->counted -= SIZE_FIELD_BYTES;
	run->blocks = 0;
}

/* Blocks overlap if one was noted inside another, or replaced during the walk; bytes count once. */
__attribute__((noinline)) static bool count_block(struct walk *walk,
						  const struct table_block *block)
{
	const struct range bytes = { block->address, block->address + block->bytes };
	size_t class = holders_class_of(block->bytes);
	struct range footprint = bytes;
	enum owner owner;

	end_run(walk);
	owner = place(walk, block, &footprint);
	add_requested(walk, owner, class, 1, block->bytes);
	for (uint64_t at = MAX(footprint.start, walk->counted); at < footprint.end;) {
		uint64_t stop;
		int64_t live, resident;

		if (at >= walk->span.end)
			open_span(walk, (struct range){ at, footprint.end });
		stop = MIN(footprint.end, walk->span.end);
		live = resident_in_span(walk, MAX(at, bytes.start), MIN(stop, bytes.end));
		resident = resident_in_span(walk, at, stop);
		add_resident(walk, block, class, MIN(live, resident), resident);
		walk->counted = at = stop;
	}
	start_run(walk, block, owner, footprint);
	return ++walk->seen % CANCEL_POLL_BLOCKS || !job_cancelled(walk->job);
}

/* Sizes that round up to the same multiple of 8 have the same class and footprint. */
static bool visit_block(void *context, const struct table_block *block)
{
	struct walk *walk = context;
	struct run *run = &walk->run;

	if (block->address > run->last_address || block->address < run->next_address ||
	    (block->bytes + 7) >> 3 != (run->like.bytes + 7) >> 3 || block->sampled || block->noted)
		return count_block(walk, block);
	run->blocks++;
	run->bytes += block->bytes;
	run->next_address = block->address + run->stride;
	return true;
}

int blocks_count(const struct target *target, const struct segment *segment, const struct job *job,
		 struct terrain *terrain, struct holders *holders, struct block_totals *totals)
{
	struct walk walk = { .job = job, .terrain = terrain, .holders = holders };
	int err = table_visit_blocks(segment, target, job, visit_block, &walk);

	end_run(&walk);
	close_span(&walk);
	*totals = walk.totals;
	totals->brk_is_foreign = walk.brk_misses > 1;
	return err;
}
